"""Imports run one way, and the heavy ones wait until they are needed."""

import ast
import inspect
import subprocess
import sys
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import pucvx

ROOT = Path(pucvx.__file__).parent
#: Imports run toward the top of this list only. The public submodules come after all of it.
LAYERS = [
    *("data", "features", "program", "solvers", "evaluation", "cvxpy_terms", "problem"),
    *("tuning", "checks", "diagnostics", "estimators", "saving"),
]
MAY_NOT_KNOW = {
    "solvers": ("data.scenario", "features"),
    "evaluation": ("features", "program", "solvers"),
    **dict.fromkeys(LAYERS[7:], ("solvers",)),
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in ROOT.rglob("*.py")
    if path != ROOT / "__init__.py"
}


def imports(module, tree):
    """Yield the package's modules that `tree` imports, be it late or only for type checking."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = [*module.split(".")[: -node.level], *filter(None, [node.module])]
            for alias in node.names:
                options = [*source, alias.name], source, [*source, "__init__"]
                yield next(name for parts in options if (name := ".".join(parts)) in MODULES)


def rank(module):
    layer = module.split(".")[0]
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    own = [module for module in MODULES if module.startswith(f"{layer}.")]
    assert own
    for module in own:
        for target in imports(module, MODULES[module]):
            assert rank(target) <= rank(module), (module, target)
            assert not target.startswith(MAY_NOT_KNOW.get(layer, ())), (module, target)


def test_no_import_runs_in_a_circle():
    """Within a folder, an annotation alone may name a class that imports the file in turn."""

    def runs(node):
        return not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING")

    graph = {
        module: set(imports(module, ast.Module([*filter(runs, tree.body)], [])))
        for module, tree in MODULES.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


def test_a_native_solve_needs_neither_cvxpy_nor_scikit_learn():
    script = (
        "import sys, pucvx; assert 'scipy' not in sys.modules;"
        "pucvx.risk_problem(pucvx.PUData([[1.]], [[0.], [1.]]), pucvx.Scenario(.5)).solve();"
        "assert not {'cvxpy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def has_its_own_docstring(thing):
    """A class's `__doc__` is never inherited, but a dataclass with none gets its signature."""
    text = vars(thing).get("__doc__") if isinstance(thing, type) else thing.__doc__
    return bool(text) and not text.startswith(f"{getattr(thing, '__name__', '')}(")


def test_every_public_name_and_method_has_its_own_docstring():
    @dataclass
    class Undocumented(pucvx.PucvxError):
        value: int

    assert not has_its_own_docstring(Undocumented)
    public = {name: getattr(pucvx, name) for name in pucvx.__all__ if name != "__version__"}
    for module in filter(inspect.ismodule, list(public.values())):
        public |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for owner, kind in list(public.items()):
        members = vars(kind).items() if isinstance(kind, type) else ()
        public |= {
            f"{owner}.{name}": member
            for name, member in members
            if inspect.isfunction(member) or isinstance(member, property | classmethod)
            if not name.startswith("_")
        }
    assert [name for name, thing in public.items() if not has_its_own_docstring(thing)] == []
