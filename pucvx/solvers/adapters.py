"""What we know of each CVXPY solver: its names for things, and how it says why it stopped."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, TypeAlias

from .adapters_scs_run import run_scs
from .interface import ITERATION_LIMIT, Stop

#: A solver's own result, which has another shape for each of them.
RawAnswer: TypeAlias = Any


@dataclass(frozen=True)
class Adapter:
    """A solver's settings. One that has no adapter runs once, at its defaults."""

    tolerances: tuple[str, ...] = ()
    #: Its tolerance in each attempt, as a multiple of the certificate's.
    attempts: tuple[float, ...] = (1e-2, 1e-4, 1e-6)
    #: Factors on the objective; the next is tried when the solver breaks down.
    weights: tuple[float, ...] = (1, 1e-2, 1e-1)
    iteration_limits: tuple[str, ...] = ("max_iter",)
    time_limit: str | None = None
    always: Mapping[str, object] = field(default_factory=dict)
    #: Reads its own status, as text, off its raw answer. CVXPY's tells no limit from another.
    status: Callable[[RawAnswer], object] = lambda raw: ""
    #: Takes CVXPY's data, `verbose` and the settings, where CVXPY's own call will not do.
    run: Callable[[dict[str, object], bool, dict[str, object]], RawAnswer] | None = None

    def settings(self, tol: float, options: Mapping[str, object]) -> dict[str, Any]:
        """Return the settings for one attempt; the user's `options` have the last word."""
        chosen = {**dict.fromkeys(self.tolerances, max(tol, 1e-14)), **self.always}
        if "max_iter" in options:
            chosen |= dict.fromkeys(self.iteration_limits, options["max_iter"])
        return chosen | {name: value for name, value in options.items() if name != "max_iter"}

    def check_interrupt(self, raw: RawAnswer) -> None:
        """Pass on a Ctrl-C that the solver caught."""
        if "interrupt" in str(self.status(raw)).lower():
            raise KeyboardInterrupt

    def limit_reached(
        self, raw: RawAnswer, settings: Mapping[str, Any], iterations: int, seconds: float
    ) -> Stop | None:
        """Return the limit that ended a run short of optimal, if one did.

        A solver that is nearly done at its limit says only that, so the counts are read too.
        """
        status, out_of_time = (
            str(self.status(raw)).lower(),
            Stop("reached its time limit", self.time_limit),
        )
        if "time" in status:
            return out_of_time
        if "iter" in status or iterations >= settings.get(self.iteration_limits[0], inf):
            return ITERATION_LIMIT
        return out_of_time if seconds >= (settings.get(self.time_limit or "") or inf) else None


UNKNOWN = Adapter(attempts=(1,), weights=(1,))

ADAPTERS = {
    "CLARABEL": Adapter(
        ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        time_limit="time_limit",
        status=lambda raw: raw.status,
    ),
    "ECOS": Adapter(
        ("abstol", "reltol", "feastol"),
        # Its line search fails on a few logistic problems in a hundred, others at each factor.
        weights=(1, 1e-3, 1e-2, 3e-4, 1e-1, 3e-3, 3e-1, 1e-4),
        iteration_limits=("max_iters",),
        always={"max_iters": 300},
        status=lambda raw: {-1: "iterations", -4: "interrupted"}.get(raw["info"]["exitFlag"]),
    ),
    "HIGHS": Adapter(
        ("qp_regularization_value",),
        attempts=(1e-3, 1e-5),
        iteration_limits=("qp_iteration_limit", "simplex_iteration_limit", "ipm_iteration_limit"),
        time_limit="time_limit",
        status=lambda raw: raw["model_status"],
    ),
    "OSQP": Adapter(
        ("eps_abs", "eps_rel"),
        attempts=(10, 1e-1, 1e-3),
        time_limit="time_limit",
        always={"polishing": True, "max_iter": 200_000},
        status=lambda raw: raw.info.status,
    ),
    "PIQP": Adapter(
        ("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"),
        status=lambda raw: raw.info.status.name,
    ),
    "SCS": Adapter(
        ("eps_abs", "eps_rel"),
        attempts=(1e-1, 1e-3, 1e-5),
        iteration_limits=("max_iters",),
        time_limit="time_limit_secs",
        status=lambda raw: raw["info"]["status"],
        run=run_scs,
    ),
}
