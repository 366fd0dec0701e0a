"""A predictor together with the evidence that it is optimal."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from ..data.arrays import Array, read_only
from ..program.certificate_report import KKTReport
from .predictor import Predictor


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Predictor):
    """The answer to a `Problem`: a `Predictor` with its certificate. Immutable and picklable.

    Attributes
    ----------
    objective : float
        The objective at `coef` and `intercept`, recomputed from the data.
    status : {"optimal", "stationary", "inaccurate"}
        The certificate's verdict. "stationary" is the most that a non-convex problem gets.
    kkt : KKTReport
        The residuals behind that verdict.
    solver : str
        The solver's name, in lower case unless it is a user's own.
    method : str
        Which of the native solver's methods found the answer; empty for other solvers.
    lam, l1 : float
        The weights of the penalties at which it was solved. None in files before version 3.
    iterations : int
        The solver's iterations, over all attempts and subproblems.
    solve_time : float
        Seconds spent, the certificate included.
    history : tuple of float
        The objective after each round of the convex-concave procedure; otherwise empty.
    polished : bool
        Whether an active-set step finished the solver's answer, or found its multipliers.
    scenario_weights : ndarray
        The least favourable mix of a minimax's scenarios: the multipliers of the maximum, which sum
        to one. `scenario` is that mix. After `minimize`, they are those of the first maximum.
    """

    _duals: dict[str, Array]
    _shadow_prices: tuple[Array, ...]
    _variables: dict[str, Array]
    #: None if the solution comes from a version-1 file, which does not say.
    _active: tuple[str, ...] | None = None
    #: Why the native solver could not have taken the problem.
    _obstacle: str = ""
    _: KW_ONLY
    objective: float
    status: str
    kkt: KKTReport
    solver: str
    iterations: int
    solve_time: float
    history: tuple[float, ...]
    polished: bool
    method: str = ""
    lam: float | None = None
    l1: float | None = None
    scenario_weights: Array = field(default_factory=lambda: read_only(np.ones(1)))

    @property
    def duals(self) -> dict[str, Array]:
        """A copy of the multipliers by name, in the form that `Problem.certify` takes."""
        return {name: np.array(values) for name, values in self._duals.items()}

    @property
    def shadow_prices(self) -> tuple[Array, ...]:
        """The dual of each constraint given to `Problem.subject_to`, in order.

        For an inequality it is non-negative: the rate at which the objective falls as the
        constraint is loosened.
        """
        return tuple(np.array(price)[()] for price in self._shadow_prices)

    @property
    def variables(self) -> dict[str, Array]:
        """The values of the user's own CVXPY variables, by name.

        The second of two that are both named "t" is "t#2".
        """
        return {name: np.array(values)[()] for name, values in self._variables.items()}

    def __repr__(self) -> str:
        return f"Solution({self.status}, objective={self.objective:.8g}, solver={self.solver!r})"

    def __str__(self) -> str:
        notes = [f"active: {name}\n" for name in self._active or ()]
        if self._shadow_prices and self._active == ():
            notes = ["no constraint binds\n"]
        if len(self.scenario_weights) > 1:
            notes.insert(0, f"scenario weights: {self.scenario_weights.round(3)}\n")
        if self._obstacle:
            notes.insert(0, f"not for the native solver: {self._obstacle}\n")
        method = f" ({self.method})" if self.method else ""
        return (
            f"{self.status}: objective {self.objective:.8g}\n"
            f"{self.solver} solver{method}, "
            f"{self.iterations} iteration{'s' * (self.iterations != 1)}, "
            f"{'polished, ' * self.polished}{self.solve_time:.3g} s\n{''.join(notes)}{self.kkt}"
        )


def active_in(solution: Solution) -> tuple[str, ...] | None:
    """Return the names of the constraints that bind."""
    return solution._active


def obstacle_in(solution: Solution) -> str:
    """Return what kept the problem from the native solver."""
    return solution._obstacle
