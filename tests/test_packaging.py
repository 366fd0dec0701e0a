"""What an install asks for."""

import runpy
import sysconfig
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("libc", ["gnu", "musl"])
def test_ecos_is_not_compiled_on_musl(monkeypatch, libc):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    settings, metadata = project["tool"]["hatch"]["metadata"]["hooks"]["custom"], {}
    hook = runpy.run_path(str(ROOT / "hatch_build.py"))["Dependencies"](ROOT, settings)
    monkeypatch.setattr(sysconfig, "get_config_var", {"HOST_GNU_TYPE": f"x86_64-linux-{libc}"}.get)
    hook.update(metadata)
    names = {requirement.split(">")[0] for requirement in metadata["dependencies"]}
    assert "cvxpy" in names
    assert ("ecos" in names) == (libc == "gnu")
