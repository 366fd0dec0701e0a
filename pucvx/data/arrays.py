"""The matrices that rows come as, dense, sparse or on Dask, and the operations that they share.

A table becomes a `TableMatrix`: one number a cell, with a source for what no number can hold.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    NamedTuple,
    Protocol,
    Self,
    TypeAlias,
    TypeGuard,
    TypeVar,
    overload,
    runtime_checkable,
)

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .errors import InputError

if TYPE_CHECKING:
    import dask.array as da
    from typing_extensions import TypeIs

Array: TypeAlias = NDArray[Any]


@runtime_checkable
class Sparse(Protocol):
    """What we use of SciPy's CSR array, for which SciPy ships no types."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]
    dtype: np.dtype
    nnz: int
    size: int
    format: str
    T: Self

    def toarray(self) -> Array: ...
    def tocsr(self) -> Self: ...
    def copy(self) -> Self: ...
    def power(self, exponent: float, /) -> Self: ...
    def sum(self, axis: int) -> Array: ...
    def max(self, axis: int) -> Self: ...
    @overload
    def min(self) -> float: ...
    @overload
    def min(self, axis: int) -> Self: ...
    def mean(self, axis: int) -> Array: ...
    def argmax(self, axis: int) -> Array: ...
    def diagonal(self) -> Array: ...
    def count_nonzero(self) -> int: ...
    def __ne__(self, other: float, /) -> Self: ...  # type: ignore[override]
    def __abs__(self) -> Self: ...
    def __pow__(self, exponent: float, /) -> Self: ...
    def __getitem__(self, index: object, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __add__(self, other: "Matrix", /) -> Self: ...
    def __radd__(self, other: "Matrix", /) -> Self: ...
    def __sub__(self, other: "Matrix", /) -> Self: ...
    def __mul__(self, factor: "Numbers", /) -> Self: ...
    def __rmul__(self, factor: "Numbers", /) -> Self: ...
    def __truediv__(self, divisor: "Numbers", /) -> Self: ...
    def __rmatmul__(self, other: Array, /) -> Array: ...
    @overload
    def __matmul__(self, other: Array, /) -> Array: ...
    @overload
    def __matmul__(self, other: "Sparse", /) -> Self: ...


#: A Dask array has NumPy's interface, and passes for an `Array` wherever rows may be on a cluster.
Matrix: TypeAlias = Array | Sparse
#: One number a row, which is a Dask array when the rows are.
RowVector: TypeAlias = Array
#: A number, or an array of them.
Numbers: TypeAlias = float | Array
#: Either, for a formula that returns the one which it is given.
Number = TypeVar("Number", float, Array)

#: Entries in a row block: 4 MB, so that a block stays in cache between two uses.
_BLOCK_ENTRIES = 2**19
#: A block has at least so many rows, however wide they are, or matrix products would be slow.
_LEAST_HEIGHT = 512
#: A dense matrix of so many entries is quicker to use than any sparse one.
_SMALL_ENTRIES = 2**16
#: Stands in for zero where that would be divided by, or have its logarithm taken.
TINY = 1e-300


def is_dask(X: object) -> "TypeGuard[da.Array]":
    """Tell whether `X` is a Dask collection. An xarray has the method even if it is in memory."""
    return hasattr(X, "__dask_graph__") and (
        "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)
    )


def issparse(X: object) -> "TypeIs[Sparse]":
    """Tell whether `X` is a sparse matrix, as SciPy does, but so that mypy can follow."""
    return sparse.issparse(X)


def check_stable(name: str, X: object) -> None:
    """Refuse a Dask collection whose rows may come in another order in each pass."""
    if not is_dask(X):
        return
    from dask.utils import key_split

    graph = X.__dask_graph__()
    # Each kind of shuffle that leaves the order to chance waits for all rows at a barrier.
    if any("barrier" in key_split(key) for key in getattr(graph, "layers", graph)):
        raise InputError(
            f"{name} comes from a shuffle, such as a merge or set_index, so each pass over it "
            "gives the rows in another order. Call frame = frame.persist() before you take X and y "
            "from it, or write it to Parquet and read that."
        )


def array_of(values: object) -> Array:
    """Return values as an array. Text in lists stays as objects, since NumPy would pad it."""
    if isinstance(values, list | tuple):
        objects = np.array(values, dtype=object)
        if any(isinstance(value, str) for value in objects.flat):
            return objects
    return np.asarray(values)


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Yield slices that cut a matrix with `width` columns into blocks of rows."""
    height = max(_BLOCK_ENTRIES // max(width, 1), _LEAST_HEIGHT)
    for start in range(0, n_rows, height):
        yield slice(start, min(start + height, n_rows))


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """Put in-memory matrices on top of each other; the result is sparse if any part is."""
    if any(issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    dense = [known_dense(part) for part in parts]
    if not isinstance(first := dense[0], TableMatrix):
        return np.concatenate(dense)
    numbers = np.concatenate([np.asarray(part) for part in dense])
    alike = [p for p in dense if isinstance(p, TableMatrix) and p.source is first.source]
    if first.source is None or len(alike) < len(dense):
        return numbers
    return TableMatrix.of(numbers, first.source, np.concatenate([part.rows for part in alike]))


def masked_rows(X: Matrix, mask: Array) -> Matrix:
    """Return the rows where `mask` is true. Dense rows that lie together are not copied."""
    kept = np.flatnonzero(mask)
    if len(kept) == len(mask):
        return X
    is_run = len(kept) and kept[-1] - kept[0] < len(kept)
    return X[kept[0] : kept[-1] + 1] if is_run else X[mask]


def take_rows(X: Matrix, index: Array) -> Matrix:
    """Return a few rows of `X`, in memory."""
    return X[index].compute() if is_dask(X) else X[index]


def to_dense(X: Matrix | ArrayLike) -> Array:
    """Return a small product of matrices as a NumPy array."""
    return X.toarray() if issparse(X) else np.asarray(X)


def known_dense(X: Matrix) -> Array:
    """Return a matrix that is known to be dense as it is, with any source of its cells."""
    assert not issparse(X)
    return X


def is_small(shape: tuple[int, ...]) -> bool:
    """Tell whether a matrix costs less dense than any one operation on a sparse one does."""
    return shape[0] * shape[1] <= _SMALL_ENTRIES


def cheapest_form(X: Matrix) -> Matrix:
    """Return a sparse matrix as a dense one if it is small or mostly filled."""
    if issparse(X) and (is_small(X.shape) or 3 * X.nnz > X.shape[0] * X.shape[1]):
        return X.toarray()
    return X


def scaled_rows(X: Matrix, index: Array, factors: Array) -> Matrix:
    """Return some rows of a dense or CSR matrix, each times its factor."""
    if issparse(X):
        X = X[index]
        X.data *= np.repeat(factors, np.diff(X.indptr))
        return X
    return X.take(index, axis=0) * factors[:, None]


def scaled_columns(X: Matrix, factors: Array) -> Matrix:
    """Return a dense or CSR matrix with each column times its factor."""
    if not issparse(X):
        return X * factors
    parts = X.data * factors[X.indices], X.indices.copy(), X.indptr.copy()
    scaled = sparse.csr_array(parts, X.shape)
    scaled.eliminate_zeros()
    return scaled


def few_used_columns(parts: Sequence[Matrix]) -> Array | None:
    """Return the columns in use, if CSR matrices leave most of theirs empty, as hashing does."""
    used = np.zeros(parts[0].shape[1], dtype=bool)
    for part in parts:
        if not issparse(part):
            return None
        used[part.indices] = True
    return np.flatnonzero(used) if 0 < 2 * np.count_nonzero(used) < len(used) else None


def fullest_columns(X: Sparse, count: int) -> Array:
    """Return at most `count` columns of a CSR matrix, those with the most entries first."""
    used, entries = np.unique(X.indices, return_counts=True)
    return used[np.argsort(-entries, kind="stable")[:count]]


def squared_norms(X: Matrix) -> Array:
    """Return the squared length of each row."""
    return X.power(2).sum(axis=1) if issparse(X) else np.einsum("ij,ij->i", X, X)


def column_squares(X: Matrix) -> Array:
    """Return the squared length of each column."""
    if issparse(X) and X.format == "csr":
        return np.bincount(X.indices, X.data**2, X.shape[1])
    return squared_norms(X.T)


def column_moments(X: Matrix, weights: Array) -> tuple[Array, Array]:
    """Return the weighted mean and variance of each column."""
    weights = weights / weights.sum()
    mean = X.T @ weights
    if issparse(X):
        return mean, np.maximum(X.power(2).T @ weights - mean**2, 0)
    return mean, weights @ np.square(X - mean)


def read_only(values: ArrayLike) -> Array:
    """Return a view of `values` that cannot be written to."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


class ReadOnlyArrays:
    """Makes a dataclass's arrays read-only, however it comes into being.

    They are also put in C order, as in a file, since another order rounds products differently.
    """

    def __post_init__(self) -> None:
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        vars(self).update({k: read_only(np.asarray(v, order="C")) for k, v in arrays.items()})

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()


def gigabytes(n_entries: float) -> str:
    """Describe the size of so many float64 numbers."""
    return f"{8 * n_entries / 1e9:,.1f} GB"


class Source(NamedTuple):
    """The `Table` as it came, and the sparse block of `terms` of each column of text."""

    table: object
    terms: Mapping[int, sparse.csr_array]


class TableMatrix(np.ndarray):
    """A matrix whose rows were read from the `rows` of a `source`.

    Like the mask of a masked array, the source follows a selection of rows. Any other operation
    gives an array without it, and none may write to it, so its numbers are those of its cells.
    """

    source: Source | None = None
    rows: np.ndarray = np.arange(0)

    @classmethod
    def of(cls, numbers: np.ndarray, source: Source | None, rows: np.ndarray) -> "TableMatrix":
        """Return a view of the `numbers` that knows where they came from."""
        matrix = numbers.view(cls)
        if source is not None:
            matrix.flags.writeable = False
        matrix.source = source
        matrix.rows = rows
        return matrix

    def __getitem__(self, index: object) -> np.ndarray:  # type: ignore[override]
        numbers = np.asarray(self)[index]  # type: ignore[call-overload]
        if self.source is None or isinstance(index, tuple) or np.ndim(numbers) != 2:
            return numbers
        return self.of(numbers, self.source, self.rows[index])  # type: ignore[call-overload]

    def __array_wrap__(self, array: np.ndarray, _: object = None, scalar: bool = False) -> object:  # type: ignore[override]
        return array[()] if scalar else np.asarray(array)

    def __reduce__(self) -> tuple[object, ...]:
        return self.of, (np.asarray(self), self.source, self.rows)

    def __deepcopy__(self, _: object) -> "TableMatrix":
        return self.of(np.array(self), self.source, self.rows)


def text_columns(X: object) -> list[int]:
    """Return the positions of the columns that have a block of terms."""
    return list(X.source.terms) if isinstance(X, TableMatrix) and X.source else []


def terms_of(X: object, column: int) -> sparse.csr_array:
    """Return the block of terms of a column of text."""
    if not (isinstance(X, TableMatrix) and X.source and column in X.source.terms):
        raise InputError(
            f"The rows are a matrix of numbers, which cannot hold the text of column {column}. "
            "Pass the table itself."
        )
    return X.source.terms[column][X.rows]
