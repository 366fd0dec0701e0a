"""Certified convex positive-unlabeled learning under prior shift and asymmetric costs."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.4.0"

# Each name is imported when first used: SciPy, CVXPY and scikit-learn take seconds to load.
_HOMES = {
    "data.errors": (
        "InfeasibleError",
        "InputError",
        "PucvxError",
        "PucvxWarning",
        "SolveError",
        "UnboundedError",
    ),
    "data.scenario": ("Scenario",),
    "data.samples_data": ("PUData",),
    "checks.checks": ("Checks",),
    "features.kernels": ("GaussianBasis",),
    "features.kernels_kernel": ("KernelBasis",),
    "program.own_loss": ("Loss",),
    "program.certificate_report": ("KKTReport",),
    "solvers.interface_protocol": ("QP", "Solver"),
    "problem.builders": ("ratio_problem", "risk_problem"),
    "problem.problem": ("Problem",),
    "problem.predictor": ("Predictor",),
    "problem.sensitivity": ("Sensitivity",),
    "problem.predictor_solution": ("Solution",),
    "estimators.pu": ("PUClassifier",),
    "estimators.risk": ("RiskClassifier",),
    "estimators.ratio": ("RatioClassifier",),
    "data.estimate": ("Estimate",),
    "diagnostics.priors": ("estimate_test_prior", "estimate_train_prior", "plan_audit"),
    "checks.audit": ("Audit",),
    "diagnostics.report": ("Report",),
    "checks.review": ("Review",),
    "diagnostics.drift": ("Drift",),
    "saving.archive": ("load", "save"),
}
_SUBMODULES = ("datasets", "metrics", "plot", "theory")

if TYPE_CHECKING:
    from . import datasets as datasets
    from . import metrics as metrics
    from . import plot as plot
    from . import theory as theory
    from .checks.audit import Audit as Audit
    from .checks.checks import Checks as Checks
    from .checks.review import Review as Review
    from .data.errors import InfeasibleError as InfeasibleError
    from .data.errors import InputError as InputError
    from .data.errors import PucvxError as PucvxError
    from .data.errors import PucvxWarning as PucvxWarning
    from .data.errors import SolveError as SolveError
    from .data.errors import UnboundedError as UnboundedError
    from .data.estimate import Estimate as Estimate
    from .data.samples_data import PUData as PUData
    from .data.scenario import Scenario as Scenario
    from .diagnostics.drift import Drift as Drift
    from .diagnostics.priors import estimate_test_prior as estimate_test_prior
    from .diagnostics.priors import estimate_train_prior as estimate_train_prior
    from .diagnostics.priors import plan_audit as plan_audit
    from .diagnostics.report import Report as Report
    from .estimators.pu import PUClassifier as PUClassifier
    from .estimators.ratio import RatioClassifier as RatioClassifier
    from .estimators.risk import RiskClassifier as RiskClassifier
    from .features.kernels import GaussianBasis as GaussianBasis
    from .features.kernels_kernel import KernelBasis as KernelBasis
    from .problem.builders import ratio_problem as ratio_problem
    from .problem.builders import risk_problem as risk_problem
    from .problem.predictor import Predictor as Predictor
    from .problem.predictor_solution import Solution as Solution
    from .problem.problem import Problem as Problem
    from .problem.sensitivity import Sensitivity as Sensitivity
    from .program.certificate_report import KKTReport as KKTReport
    from .program.own_loss import Loss as Loss
    from .saving.archive import load as load
    from .saving.archive import save as save
    from .solvers.interface_protocol import QP as QP
    from .solvers.interface_protocol import Solver as Solver
else:
    __all__ = sorted([*_SUBMODULES, *(name for names in _HOMES.values() for name in names)])

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f".{name}", __name__)
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
