"""Running SCS in its two phases, because it swallows a Ctrl-C that comes during the first."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS, dims_to_solver_dict

Outcome = TypeVar("Outcome")


def run_scs(
    data: dict[str, object], verbose: bool, settings: dict[str, object]
) -> dict[str, object]:
    """Return SCS's raw answer to the data that CVXPY compiled for it."""
    import scs

    matrices = {name: data[name] for name in ("P", "A", "b", "c") if name in data}
    cones, settings = dims_to_solver_dict(data["dims"]), SCS.parse_solver_options(settings)
    return _keeping_ctrl_c(partial(scs.SCS, matrices, cones, verbose=verbose, **settings)).solve()


def _keeping_ctrl_c(job: Callable[[], Outcome]) -> Outcome:
    """Run a job that takes over the handling of Ctrl-C, and keep taking it back."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        return job()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(job)
        while not wait([future], timeout=0.001).done:
            signal.signal(signal.SIGINT, handler)
    return future.result()
