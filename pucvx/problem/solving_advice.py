"""The errors of a failed solve: its true cause, and only remedies that the caller has."""

from collections.abc import Collection

from ..data.errors import InfeasibleError, UnboundedError
from ..program.program import Program
from ..solvers.interface import Result

#: What someone who calls the builders and `Problem.solve` can change.
MODELING_ARGUMENTS = frozenset(
    {"lam", "loss", "fit_intercept", "formulation", "subject_to", "columns"}
    | {"solver", "tol", "options", "check"}
)


def inaccuracy(solver: str, result: Result, lam: float, arguments: Collection[str]) -> str:
    """Return the message for an answer that the certificate rejected."""
    stop = result.candidate.stop
    remedies = [("options", f"raise options[{stop.option!r}]")] if stop.option else []
    remedies += [("solver", stop.remedy)] if stop.remedy else []
    remedies += [
        ("lam", "raise lam"),
        ("columns", "standardise the columns"),
        ("scale", "set scale=True"),
        ("tol", "loosen tol"),
        ("solver", "try another solver"),
    ]
    unchecked = " check=False returns the point as it is." * ("check" in arguments)
    return (
        f"The {solver} solver {stop.cause}, and its answer at lam={lam:g} is inaccurate."
        f"{_either(remedies, arguments)}{unchecked}\n{result.kkt}"
    )


def switch(result: Result, lam: float, arguments: Collection[str]) -> str:
    """Return the warning that Clarabel has answered for the native solver."""
    remedies = [
        ("columns", "standardise the columns"),
        ("scale", "set scale=True"),
        ("solver", "name a solver"),
    ]
    return (
        f"The native solver {result.candidate.stop.cause} at lam={lam:g}, so solver='auto' went on "
        f"to Clarabel, whose answer is certified.{_either(remedies, arguments)}"
    )


def unbounded(program: Program, by_intercept: bool, arguments: Collection[str]) -> UnboundedError:
    """Return the error for an objective that has no lower bound."""
    cause = "the model is flexible enough to drive the objective down without end"
    remedies = [("lam", "set lam above zero")]
    if by_intercept and program.loss.growth < 0:
        cause = f"{program.loss.title} has no lower bound, and no penalty holds the intercept"
        remedies = [("loss", "use a loss that is bounded below")]
        remedies += [("fit_intercept", "set fit_intercept=False")]
    elif program.loss.name == "kl" and program.lam == 0:
        cause = (
            "the mean features of the ratio's numerator (P, for p/u) lie outside the convex hull "
            "of those of its denominator (U), so no weighting of those rows can match them"
        )
    elif program.lam > 0:
        cause, remedies = "a penalty falls without end", [("subject_to", "bound it from below")]
    held = f"constrain the {'intercept' if by_intercept else 'coefficients'}"
    remedies += [("subject_to", held), ("constraints", held)]
    return UnboundedError(
        f"The problem is unbounded, to working precision: {cause}.{_either(remedies, arguments)}"
    )


def indefinite(lam: float) -> UnboundedError:
    """Return the error for a quadratic risk that curves downward."""
    return UnboundedError(
        f"The literal squared risk is unbounded at lam={lam:g}: its Hessian has a negative "
        "eigenvalue. Raise lam, or use formulation='convex'."
    )


def infeasible(arguments: Collection[str]) -> InfeasibleError:
    """Return the error for constraints that contradict each other."""
    source = "given to subject_to" if "subject_to" in arguments else "that constraints returns"
    return InfeasibleError(
        "The problem is infeasible: no coefficients meet all the constraints at once. "
        f"Loosen or remove one of those {source}."
    )


def _either(remedies: list[tuple[str, str]], arguments: Collection[str]) -> str:
    """Join into a sentence the remedies whose argument is at hand."""
    at_hand = [text for argument, text in remedies if argument in arguments]
    text = " or ".join(filter(None, [", ".join(at_hand[:-1]), *at_hand[-1:]]))
    return text and f" {text[0].upper()}{text[1:]}."
