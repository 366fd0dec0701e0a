"""From a `solver` argument to a method."""

from collections.abc import Collection

from ..data.errors import InputError
from ..program.program import Program
from .interface import Method
from .interface_protocol import Solver
from .native.solver import OPTIONS, Native, native_obstacle
from .polish import Finished


def choose_method(
    solver: object,
    program: Program,
    options: Collection[str] = (),
    has_users_terms: bool = False,
    polish: bool = True,
) -> Method:
    """Return the method that a `solver` argument names. CVXPY is loaded only if it is needed."""
    if not isinstance(solver, str):
        if isinstance(solver, type) or not isinstance(solver, Solver):
            raise InputError(
                "solver must be 'auto', 'native', the name of a CVXPY solver, or an object with "
                f"a method solve(qp, *, tol, options); got {solver!r}."
            )
        from .external_plugin import Plugin

        return Finished(Plugin(solver), polish)
    obstacle = native_obstacle(program)
    # Under users' terms, "auto" takes Clarabel's options, and so is Clarabel when it gets any.
    wants_clarabel = solver.lower() == "auto" and has_users_terms and not set(options) <= OPTIONS
    if solver.lower() in ("auto", "native") and obstacle is None and not wants_clarabel:
        return Native()
    from .external import General, alternatives

    if solver.lower() == "native":
        raise InputError(
            f"solver='native' cannot take this problem: {obstacle}. {alternatives(program)}"
        )
    return Finished(General("clarabel" if solver.lower() == "auto" else solver, program), polish)
