"""From a `solver` argument to a method."""

from ..data.errors import InputError
from ..program.program import Program
from .interface import Method, Solver
from .native.solver import Native, native_obstacle
from .polish import Finished


def choose_method(solver: object, program: Program, polish: bool = True) -> Method:
    """Return the method that a `solver` argument names. CVXPY is loaded only if it is needed."""
    if not isinstance(solver, str):
        if isinstance(solver, type) or not isinstance(solver, Solver):
            raise InputError(
                "solver must be 'auto', 'native', the name of a CVXPY solver, or an object with "
                f"a method solve(qp, *, tol, options); got {solver!r}."
            )
        from .external import Plugin

        return Finished(Plugin(solver), polish)
    obstacle = native_obstacle(program)
    name = solver.lower()
    if name in ("auto", "native") and obstacle is None:
        return Native()
    from .external import General, alternatives

    if name == "native":
        raise InputError(
            f"solver='native' cannot take this problem: {obstacle}. {alternatives(program)}"
        )
    return Finished(General("clarabel" if name == "auto" else solver, program), polish)
