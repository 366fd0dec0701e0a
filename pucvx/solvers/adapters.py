"""What we know of each CVXPY solver: its names for things, and how it says why it stopped."""

import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from math import inf
from numbers import Real

from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS, dims_to_solver_dict

from .interface import ITERATION_LIMIT, Stop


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
    status: Callable[..., object] = lambda raw: ""
    #: Takes CVXPY's data, `verbose` and the settings, where CVXPY's own call will not do.
    run: Callable[[dict[str, object], bool, dict[str, object]], object] | None = None

    def settings(self, tol: float, options: Mapping[str, object]) -> dict[str, object]:
        """Return the settings for one attempt; the user's `options` have the last word."""
        chosen = {**dict.fromkeys(self.tolerances, max(tol, 1e-14)), **self.always}
        if "max_iter" in options:
            chosen |= dict.fromkeys(self.iteration_limits, options["max_iter"])
        return chosen | {name: value for name, value in options.items() if name != "max_iter"}

    def check_interrupt(self, raw: object) -> None:
        """Pass on a Ctrl-C that the solver caught."""
        if "interrupt" in str(self.status(raw)).lower():
            raise KeyboardInterrupt

    def limit_reached(
        self, raw: object, settings: Mapping[str, object], iterations: int, seconds: float
    ) -> Stop | None:
        """Return the limit that ended a run short of optimal, if one did.

        A solver that is nearly done at its limit says only that, so the counts are read too.
        """
        status = str(self.status(raw)).lower()
        out_of_time = Stop("reached its time limit", self.time_limit)
        limits = {name: value for name, value in settings.items() if isinstance(value, Real)}
        if "time" in status:
            return out_of_time
        if "iter" in status or iterations >= float(limits.get(self.iteration_limits[0], inf)):
            return ITERATION_LIMIT
        return out_of_time if seconds >= float(limits.get(self.time_limit or "") or inf) else None


def _run_scs(
    data: dict[str, object], verbose: bool, settings: dict[str, object]
) -> dict[str, object]:
    """Return SCS's raw answer to the data that CVXPY compiled for it."""
    import scs

    matrices = {name: data[name] for name in ("P", "A", "b", "c") if name in data}
    cones = dims_to_solver_dict(data["dims"])
    settings = SCS.parse_solver_options(settings)
    set_up = partial(scs.SCS, matrices, cones, verbose=verbose, **settings)
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        return set_up().solve()
    # The set-up takes over the handling of Ctrl-C, so this thread keeps taking it back.
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(set_up)
        while not wait([future], timeout=0.001).done:
            signal.signal(signal.SIGINT, handler)
    return future.result().solve()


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
        run=_run_scs,
    ),
}
