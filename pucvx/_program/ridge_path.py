"""The certificate of an unconstrained squared-loss program, for many values of `lam` at once.

It computes what `certificate.certify` does in this case, with two matrix products in place of
two passes over the rows for each `lam`.
"""

import numpy as np

from .._task.arrays import Array
from .program import Program
from .report import KKTReport


def certify_ridge_path(
    program: Program, lams: Array, thetas: Array, tol: float
) -> list[tuple[float, KKTReport]]:
    """Return the objective and the KKT report of each column of `thetas`, at its positive `lam`."""
    design, (risk,), (weights,) = program.design, program.risks, program.row_weights
    slopes = (design.scores(thetas) - 1) / 2  # the loss is the square of its slope
    ridge = program.penalised[:, None] * thetas * lams
    values = (
        weights @ slopes**2 + risk.linear @ thetas + risk.constant + (ridge * thetas).sum(0) / 2
    )
    gradient = design.adjoint(weights[:, None] * slopes) + risk.linear[:, None] + ridge

    pull = program.unit + weights @ np.abs(slopes)
    magnitude = np.abs(risk.linear[:, None]) + np.abs(ridge) + pull * program.scale_at(lams)
    stationarity = (np.abs(gradient) / magnitude).max(axis=0)

    total = risk.shares.sum()
    shift = gradient[-1] / total * design.has_intercept
    balanced = (gradient - np.outer(design.mean(risk.shares), shift))[: design.n_features]
    gaps = total * shift**2 + (balanced**2).sum(axis=0) / (2 * lams)
    gaps /= np.maximum(np.abs(values), program.unit)
    rows = zip(values.tolist(), stationarity.tolist(), gaps.tolist(), strict=True)
    return [(value, KKTReport(first, 0.0, 0.0, 0.0, gap, tol)) for value, first, gap in rows]
