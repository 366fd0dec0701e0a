"""The mean loss of rows on a cluster, as a CVXPY atom that does not hold them."""

from collections.abc import Sequence
from typing import NoReturn

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom

from ..data.arrays import Array
from ..data.samples_data import dask_refusal
from ..program.losses import Surrogate
from ..program.sample import Sample


class RemoteLoss(Atom):
    """A convex function of `coef` and `intercept` that has a value, but no conic form."""

    def __init__(
        self, coef: cp.Expression, intercept: cp.Expression, sample: Sample, loss: Surrogate
    ) -> None:
        self.sample, self.loss = sample, loss
        super().__init__(coef, intercept)

    def get_data(self) -> list[Sample | Surrogate]:
        """Return what a copy needs, besides its arguments."""
        return [self.sample, self.loss]

    def numeric(self, values: Sequence[Array]) -> Array:
        """Return the mean loss, which takes one pass over the rows."""
        coef, intercept = np.ravel(values[0]), np.asarray(values[1]).item()
        return np.array(self.sample.mean_loss(self.loss, coef, intercept))

    def shape_from_args(self) -> tuple[()]:
        """Return the shape of a scalar."""
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        """Claim no sign, since a user's loss may have either."""
        return False, False

    def is_atom_convex(self) -> bool:
        """Tell that a mean of convex losses is convex."""
        return True

    def is_atom_concave(self) -> bool:
        """Tell that it is not concave."""
        return False

    def is_incr(self, idx: int) -> bool:
        """Tell that it is monotone in no argument."""
        return False

    is_decr = is_incr

    def graph_implementation(self, *_: object) -> NoReturn:
        """Refuse whatever would need the rows themselves."""
        raise dask_refusal("CVXPY's own form of a risk")

    _grad = graph_implementation
