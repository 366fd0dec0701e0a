# The public names. `lazy_loader` reads this list too, and imports each when it is first used.

from . import datasets as datasets
from . import metrics as metrics
from . import plot as plot
from . import theory as theory
from .checks.audit import Audit as Audit
from .checks.audit import plan_audit as plan_audit
from .checks.checks import Checks as Checks
from .checks.checks import Recheck as Recheck
from .checks.review import Review as Review
from .data.errors import InfeasibleError as InfeasibleError
from .data.errors import InputError as InputError
from .data.errors import PucvxError as PucvxError
from .data.errors import PucvxWarning as PucvxWarning
from .data.errors import SolveError as SolveError
from .data.errors import UnboundedError as UnboundedError
from .data.estimate import Estimate as Estimate
from .data.samples import PUData as PUData
from .data.scenario import Scenario as Scenario
from .diagnostics.drift import Drift as Drift
from .diagnostics.priors import estimate_test_prior as estimate_test_prior
from .diagnostics.priors import estimate_train_prior as estimate_train_prior
from .diagnostics.report import Report as Report
from .estimators.pu import PUClassifier as PUClassifier
from .estimators.ratio import RatioClassifier as RatioClassifier
from .estimators.risk import RiskClassifier as RiskClassifier
from .features.kernels import GaussianBasis as GaussianBasis
from .features.kernels import KernelBasis as KernelBasis
from .problem.builders import ratio_problem as ratio_problem
from .problem.builders import risk_problem as risk_problem
from .problem.predictor import Predictor as Predictor
from .problem.predictor import Solution as Solution
from .problem.problem import Problem as Problem
from .problem.sensitivity import Sensitivity as Sensitivity
from .program.certificate import KKTReport as KKTReport
from .program.own_loss import Loss as Loss
from .saving.archive import load as load
from .saving.archive import save as save
from .solvers.interface import QP as QP
from .solvers.interface import Solver as Solver

__version__: str
