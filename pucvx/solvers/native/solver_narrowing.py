"""A program without the columns that no row uses, such as most of those of hashed text."""

from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Array, few_used_columns
from ...program.design import Design
from ...program.program import Point, Program
from ...program.risks_risk import Block, Risk, SumOfMaxima
from ...program.sample import Sample


@dataclass(frozen=True, eq=False)
class Narrowed:
    """The `program` on the parameters `kept` of the `whole` one.

    The others meet only the linear term and the ridge, which settle each of them at once.
    """

    whole: Program
    program: Program
    kept: Array

    @classmethod
    def of(cls, whole: Program) -> "Narrowed | None":
        """Return the narrowed program, if nothing ties the columns and most of them are empty."""
        design = whole.design
        is_plain = whole.lam > 0 and whole.is_plain and not design.is_affine
        if not (is_plain and design.wide and all(sample.is_sparse for sample in design.samples)):
            return None
        if (used := few_used_columns([sample.rows for sample in design.samples])) is None:
            return None
        samples = [Sample(sample.rows[:, used], sample.weights) for sample in design.samples]
        kept, plain = np.append(used, np.arange(design.n_features, design.size)), whole.plain
        blocks = tuple(map(Block, samples, plain.shares, 0 * plain.shares, whole.tilts))
        narrow = Design.of(samples, design.has_intercept, None)
        program = replace(
            whole, base=narrow, objective=SumOfMaxima(Risk(blocks, plain.linear[kept]))
        )
        return cls(whole, program, kept)

    def cut(self, point: Point) -> Point:
        """Return a point of the whole program as one of the narrowed one."""
        return replace(point, theta=point.theta[self.kept])

    def filled(self, point: Point) -> Point:
        """Undo `cut`, with the other parameters at their optimum."""
        theta = 0.0 - self.whole.plain.linear / self.whole.lam
        theta[self.kept] = point.theta
        return replace(point, theta=theta)
