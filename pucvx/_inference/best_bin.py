"""The training prior from held-out scores, by best-bin estimation (Garg et al., 2021)."""

import numpy as np

from .._task.arrays import Array
from .._task.rows import Rows
from .estimate import Estimate, normal_estimate

_ASSUMPTION = (
    "Assumes that the marked positives are a random sample of all positives and that some "
    "region holds positives only; without such a region this is an upper bound."
)


def best_bin(rows: Rows, scores: Array) -> Estimate:
    """Return ``E_U[h]/E_P[h]`` for the top bin ``h`` where its upper bound is least."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.diff(scores[order]) != 0, True)  # a bin cannot split tied scores
    in_p, in_u = (np.cumsum(w[order])[ends] for w in (rows.on_positive, rows.on_unlabeled))
    # 1/√n for each sample: the size of the largest error in any bin's share.
    slack = np.linalg.norm(rows.on_positive) + np.linalg.norm(rows.on_unlabeled)
    best = np.argmin((in_u + slack) / np.maximum(in_p, 1e-300))
    top = scores >= scores[order][ends][best]
    (p, u), covariance = rows.means(top, top)
    gradient = np.array([-u / p**2, 1 / p])
    value = np.clip(u / p, max(rows.marked_share, 0.001), 0.999)
    return normal_estimate(value, np.sqrt(gradient @ covariance @ gradient), _ASSUMPTION)
