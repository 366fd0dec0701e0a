"""The five numbers that a certificate consists of."""

from dataclasses import dataclass

RESIDUALS = (
    "stationarity",
    "primal_feasibility",
    "dual_feasibility",
    "complementarity",
    "duality_gap",
)


@dataclass(frozen=True)
class KKTReport:
    """Relative optimality residuals of a point, recomputed in NumPy from the data.

    Attributes
    ----------
    stationarity : float
        The largest entry of the Lagrangian's gradient, relative to the terms that form it.
    primal_feasibility : float
        The largest violation of a constraint, relative to that constraint's size.
    dual_feasibility : float
        How far the multipliers lie outside their ranges.
    complementarity : float
        The objective minus the Lagrangian: zero when only active terms have multipliers.
    duality_gap : float
        How far the objective lies above a dual bound; `inf` if none could be computed.
    tol : float
        The tolerance that `ok` refers to.
    """

    stationarity: float
    primal_feasibility: float
    dual_feasibility: float
    complementarity: float
    duality_gap: float
    tol: float

    @property
    def ok(self) -> bool:
        """Whether every residual is within `tol`."""
        return all(getattr(self, name) <= self.tol for name in RESIDUALS)

    def __str__(self) -> str:
        lines = [f"KKT check {'passed' if self.ok else 'FAILED'} at tol {self.tol:g}"]
        for name in RESIDUALS:
            value = getattr(self, name)
            mark = "" if value <= self.tol else "  <- too large"
            lines.append(f"  {name.replace('_', ' '):<19}{value:.1e}{mark}")
        return "\n".join(lines)


def worst_residual(report: KKTReport) -> float:
    """Return the largest residual, by which two reports are compared."""
    return max(getattr(report, name) for name in RESIDUALS)
