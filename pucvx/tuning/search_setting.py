"""What tuning tries, and how each attempt turned out."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np

from ..data.errors import SolveError, UnboundedError
from ..features.maps import FeatureMap
from ..problem.predictor_solution import Solution
from ..problem.problem import Problem, statement_of
from ..problem.solving import Path, SolverChoice
from .held_out import HeldOut

if TYPE_CHECKING:
    import cvxpy as cp

#: Takes rows and the keywords `basis` and `lam`, as the builders do.
Builder: TypeAlias = Callable[..., Problem]
Constraints: TypeAlias = Callable[[Problem], "Sequence[cp.Constraint]"]
#: Scores held-out outputs. Greater is better.
Judge: TypeAlias = Callable[[HeldOut], float]


@dataclass(frozen=True, eq=False)
class Setting:
    """One choice of everything but `lam`.

    With `lams=None`, the grid is scaled to the data, and if the score `has_one_peak` along it, only
    the values near that peak are tried. If `basis` has seen the labels, `fold_bases` holds one for
    each fold that has not seen that fold's. With `names_features`, groups or constraints refer to
    the features by position.
    """

    params: dict[str, object]
    basis: FeatureMap
    build: Builder
    lams: Sequence[float] | None = None
    constraints: Constraints | None = None
    solver: SolverChoice = "auto"
    fold_bases: Mapping[int, FeatureMap] = field(default_factory=dict)
    names_features: bool = False
    has_one_peak: bool = False
    #: A fold's model is only scored, and scores are far noisier than its certificate.
    tol: float = 1e-4

    def path(
        self, problem: Problem, lams: Sequence[float], tol: float, arguments: Collection[str]
    ) -> Path:
        """Constrain a problem that `build` made, and start on its path."""
        if self.constraints is not None:
            problem = problem.subject_to(self.constraints(problem))
        return Path(statement_of(problem), lams, self.solver, tol, arguments=arguments)


@dataclass(frozen=True, eq=False)
class Trial:
    """A setting at one `lam`, with its held-out outputs or else the failure of a fold."""

    setting: Setting
    lam: float
    outcome: HeldOut | SolveError
    score: float = -np.inf

    @property
    def failed(self) -> bool:
        """Whether some fold could not be solved."""
        return isinstance(self.outcome, SolveError)

    @property
    def held_out(self) -> HeldOut:
        """The held-out outputs. A trial that failed raises its error."""
        if isinstance(self.outcome, SolveError):
            raise self.outcome
        return self.outcome

    @property
    def status(self) -> str:
        """The trial's entry in `cv_results_`."""
        if not self.failed:
            return "solved"
        return "unbounded" if isinstance(self.outcome, UnboundedError) else "inaccurate"


class Procedure(Protocol):
    """How an estimator comes by its model."""

    def tune(self) -> list[list[Trial]]:
        """Return the trials of each model that is tuned, best first. The first is reported."""

    def fit(self, tuned: list[list[Trial]]) -> tuple[Solution, HeldOut]:
        """Return the solution on all rows, and held-out outputs that speak for it."""


def results_table(trials: list[Trial]) -> dict[str, list | np.ndarray]:
    """Return `cv_results_`: a column for each setting, with the score, its rank and the status."""
    params = [trial.setting.params | {"lam": trial.lam} for trial in trials]
    return {
        "params": params,
        **{f"param_{name}": _column([row[name] for row in params]) for name in params[0]},
        "mean_test_score": _column([np.nan if trial.failed else trial.score for trial in trials]),
        "rank_test_score": np.arange(1, len(trials) + 1),
        "status": [trial.status for trial in trials],
    }


def _column(values: list[object]) -> list[object] | np.ndarray:
    return np.array(values) if all(isinstance(value, float) for value in values) else values
