"""Every Python block of the README and the docs, and every example, runs."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted(set((ROOT / "examples").glob("*.py")) - {ROOT / "examples/reproduce_paper.py"})


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def code_of(page):
    return "\n".join(BLOCK.findall(page.read_text(encoding="utf-8")))


@pytest.mark.filterwarnings("error::pucvx.PucvxWarning")
@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_page(page):
    exec(compile(code_of(page), str(page), "exec"), {"__name__": "page"})


@pytest.mark.filterwarnings("error::pucvx.PucvxWarning")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, capsys, tmp_path):
    runpy.run_path(str(example), run_name="__main__")
    output = capsys.readouterr().out
    assert output or list(tmp_path.glob("*.png"))
    if example.stem == "quickstart":
        ignored, handled = map(float, re.findall(r"shift \w+: ([\d.]+)%", output))
        assert handled > ignored
        assert output.count("KKT check passed") >= 3


def test_the_index_lists_every_example():
    listed = re.findall(r"^\| `(\w+\.py)`", (ROOT / "docs/index.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(path.name for path in (ROOT / "examples").glob("*.py"))


def test_the_reproduction_resumes(tmp_path):
    """All but one of the quick mode's runs are on file already, the last of them cut short."""
    rng, truth = np.random.default_rng(0), np.arange(6000) % 2
    np.savez("magic.npz", X=rng.normal(truth[:, None] * 3.0), y=np.where(truth, "g", "h"))
    risks = ["DH-Lin", "DH-Ker", "Sq-Lin", "Sq-Ker"]
    done = [
        f'["0.3", "{name}", "{method}", {seed}, 50.0]'
        for method in ["u/p-uLSIF", "p/u-uLSIF", *(f"{m} literal" for m in risks), *risks]
        for name in ("banana", "magic")
        for seed in (0, 1)
    ]
    Path("log").write_text("\n".join(done)[:-3])
    script = [sys.executable, "-X", "utf8", ROOT / "examples/reproduce_paper.py"]
    options = ["--quick", "--jobs", "1", "--data", tmp_path, "--results", "log"]
    output = subprocess.run(
        script + options, check=True, capture_output=True, encoding="utf-8"
    ).stdout
    assert "| DH-Lin | 50.0 (0.0) [70.2] | 50.0 (0.0) [72.7] |" in output
    assert re.search(r"\| Sq-Ker \| 50.0 \(0.0\) \[83.4\] \| 7\d\.\d \(2\d\.\d\) \[72.9\]", output)
