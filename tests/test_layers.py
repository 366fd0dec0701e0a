"""Imports run one way, and the heavy ones wait until they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import pucvx

ROOT = Path(pucvx.__file__).parent
MAY_IMPORT = {
    "_task": set(),
    "_program": {"_task"},
    "_solvers": {"_task", "_program"},
    "_modeling": {"_task", "_program", "_solvers"},
    "_learning": {"_task", "_program", "_modeling"},
}
MAY_NOT_KNOW = {
    "_program": {"_task.scenario"},
    "_solvers": {"_task.scenario", "_task.bases", "_task.feature_maps"},
}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_run_one_way(layer):
    imported = {
        node.module
        for path in (ROOT / layer).glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.level == 2
    }
    assert {name.split(".")[0] for name in imported} <= MAY_IMPORT[layer]
    assert not imported & MAY_NOT_KNOW.get(layer, set())


def test_a_native_solve_needs_neither_cvxpy_nor_scikit_learn():
    script = (
        "import sys, pucvx; assert 'scipy' not in sys.modules;"
        "pucvx.risk_problem(pucvx.PUData([[1.]], [[0.], [1.]]), pucvx.Scenario(.5)).solve();"
        "assert not {'cvxpy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_resolves_and_is_documented():
    assert all(getattr(pucvx, name).__doc__ for name in pucvx.__all__)
