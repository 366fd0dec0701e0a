"""A table that stays on a Dask cluster, and is read one partition at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np

from .arrays import Array, Matrix, RowVector, is_dask, row_blocks
from .errors import InputError

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    from dask.delayed import Delayed

DaskCollection: TypeAlias = "da.Array | dd.DataFrame"

#: Of so many marked rows, and so many others, a model has all that it can use.
ENOUGH_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Parts:
    """The partitions of a Dask frame, or the blocks of rows of a Dask array, as they are."""

    whole: DaskCollection

    @cached_property
    def delayed(self) -> "list[Delayed]":
        """Each part. They are listed once, as Dask may cut a frame differently for each query."""
        return list(np.ravel(self.whole.to_delayed()))

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        """The number of rows in each part. Those of a frame take a pass to count."""
        import dask

        if not is_dask_frame(self.whole):
            return self.whole.chunks[0]
        return dask.compute(*map(dask.delayed(len), self.delayed))

    def take(self, positions: Array) -> Matrix:
        """Return the rows at some ascending positions, in memory."""
        import dask

        starts = np.cumsum([0, *self.lengths])
        wanted = np.split(positions, np.searchsorted(positions, starts[1:-1]))
        taken = dask.compute(
            *(
                dask.delayed(_rows_of)(part, index - start)
                for part, index, start in zip(self.delayed, wanted, starts, strict=False)
                if len(index)
            )
        )
        if not is_dask_frame(self.whole):
            return np.concatenate(taken)
        from dask.dataframe.dispatch import concat

        return concat(list(taken), uniform=True)  # unlike pandas', it keeps categories that differ


@dataclass(frozen=True, eq=False)
class Partitions:
    """Some `parts`, and how to `read` any of their rows as a matrix of so many columns.

    Indexing it by positions or a mask brings those rows into memory, as `read` makes them.
    """

    parts: Parts
    read: Callable[[Matrix], Matrix]
    width: int

    @classmethod
    def of_array(cls, X: "da.Array") -> "Partitions":
        """Return the chunks of a Dask array, which need no reading."""
        return cls(Parts(X), np.asarray, X.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return sum(self.parts.lengths), self.width

    def __getitem__(self, index: Array) -> Matrix:
        positions = np.flatnonzero(index) if index.dtype == bool else index
        ascending, order = np.unique(positions, return_inverse=True)
        return self.read(self.parts.take(ascending))[order]

    def map(self, function: Callable[[Matrix], Array]) -> RowVector:
        """Return a lazy Dask array of the one number that `function` gives each row."""
        import dask
        import dask.array as da

        # As a task of its own, a model is sent to each worker once, and not with every partition.
        job = dask.delayed(partial(_mapped, self.read, function), traverse=False)
        if not is_dask_frame(self.parts.whole):
            return self.parts.whole.map_blocks(_run, job, drop_axis=1, meta=np.empty(0))
        # In Dask 2025.1, `map_partitions` would hand over the task itself, and not its result.
        results = [dask.delayed(_run)(part, job) for part in self.parts.delayed]
        return da.concatenate([da.from_delayed(result, (np.nan,), float) for result in results])

    def at_most(self, size: int) -> Matrix:
        """Return a random sample of so many rows, or all if they are fewer, in memory."""
        if not (n_rows := self.shape[0]):
            raise InputError("The Dask collection is empty. Pass at least one row.")
        rng = np.random.default_rng(0)
        return self[np.sort(rng.choice(n_rows, min(size, n_rows), replace=False))]


def map_rows(function: Callable[[Matrix], Array], X: Matrix | Partitions, width: int) -> RowVector:
    """Give each row of `X` a number, a block at a time; lazily if `X` is on a cluster.

    `width` is how many numbers `function` holds for a row at once.
    """
    X = Partitions.of_array(X) if is_dask(X) else X
    if isinstance(X, Partitions):
        return X.map(partial(map_rows, function, width=width))
    result = np.empty(X.shape[0])
    for block in row_blocks(X.shape[0], width):
        result[block] = function(X[block])
    return result


def is_dask_frame(X: object) -> "TypeGuard[dd.DataFrame]":
    """Tell whether `X` is a Dask data frame."""
    return is_dask(X) and hasattr(X, "columns")


def _rows_of(part: Matrix, index: Array) -> Matrix:
    return part.iloc[index] if hasattr(part, "iloc") else part[index]


def _run(part: Matrix, job: Callable[[Matrix], Array]) -> Array:
    return job(part)


def _mapped(
    read: Callable[[Matrix], Matrix], function: Callable[[Matrix], Array], part: Matrix
) -> Array:
    return function(read(part)) if part.shape[0] else np.empty(0)
