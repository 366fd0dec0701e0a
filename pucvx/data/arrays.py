"""Operations on rows that work alike for dense, sparse and Dask matrices."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .arrays_table_matrix import TableMatrix
from .errors import InputError

Array: TypeAlias = NDArray[Any]
#: A NumPy array, a CSR array or a Dask array.
Matrix: TypeAlias = Any
#: One number a row: a NumPy array, or a Dask array when the rows are.
RowVector: TypeAlias = Any
#: A number, or an array of them. NumPy's own annotations cannot follow a formula through both.
Numbers: TypeAlias = Any

#: Entries in a row block: 4 MB, so that a block stays in cache between two uses.
BLOCK_ENTRIES = 2**19
#: A block has at least so many rows, however wide they are, or matrix products would be slow.
_LEAST_HEIGHT = 512
#: A dense matrix of so many entries is quicker to use than any sparse one.
_SMALL_ENTRIES = 2**16
#: Stands in for zero where that would be divided by, or have its logarithm taken.
TINY = 1e-300


def is_dask(X: object) -> bool:
    """Tell whether `X` is a Dask collection. An xarray has the method even if it is in memory."""
    return hasattr(X, "__dask_graph__") and (
        "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)
    )


def check_stable(name: str, X: object) -> None:
    """Refuse a Dask collection whose rows may come in another order in each pass."""
    if not is_dask(X):
        return
    from dask.utils import key_split

    graph = X.__dask_graph__()  # type: ignore[attr-defined]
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
    height = max(BLOCK_ENTRIES // max(width, 1), _LEAST_HEIGHT)
    for start in range(0, n_rows, height):
        yield slice(start, min(start + height, n_rows))


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """Put in-memory matrices on top of each other; the result is sparse if any part is."""
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    if isinstance(parts[0], TableMatrix):
        return parts[0].above(parts[1:])
    return np.concatenate(parts)


def take_rows(X: Matrix, index: Array) -> Matrix:
    """Return a few rows of `X`, in memory."""
    return X[index].compute() if is_dask(X) else X[index]


def to_dense(X: Matrix) -> Array:
    """Return a small product of matrices as a NumPy array."""
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def is_small(shape: tuple[int, ...]) -> bool:
    """Tell whether a matrix costs less dense than any one operation on a sparse one does."""
    return shape[0] * shape[1] <= _SMALL_ENTRIES


def cheapest_form(X: Matrix) -> Matrix:
    """Return a sparse matrix as a dense one if it is small or mostly filled."""
    if sparse.issparse(X) and (is_small(X.shape) or 3 * X.nnz > X.shape[0] * X.shape[1]):
        return X.toarray()
    return X


def scaled_rows(X: Matrix, index: Array, factors: Array) -> Matrix:
    """Return some rows of a dense or CSR matrix, each times its factor."""
    if sparse.issparse(X):
        X = X[index]
        X.data *= np.repeat(factors, np.diff(X.indptr))
        return X
    return X.take(index, axis=0) * factors[:, None]


def scaled_columns(X: Matrix, factors: Array) -> Matrix:
    """Return a dense or CSR matrix with each column times its factor."""
    if not sparse.issparse(X):
        return X * factors
    parts = X.data * factors[X.indices], X.indices.copy(), X.indptr.copy()
    (scaled := sparse.csr_array(parts, X.shape)).eliminate_zeros()
    return scaled


def few_used_columns(parts: Sequence[Matrix]) -> Array | None:
    """Return the columns in use, if CSR matrices leave most of theirs empty, as hashing does."""
    if not all(map(sparse.issparse, parts)):
        return None
    used = np.zeros(parts[0].shape[1], dtype=bool)
    for part in parts:
        used[part.indices] = True
    return np.flatnonzero(used) if 0 < 2 * np.count_nonzero(used) < len(used) else None


def fullest_columns(X: Matrix, count: int) -> Array:
    """Return at most `count` columns of a CSR matrix, those with the most entries first."""
    used, entries = np.unique(X.indices, return_counts=True)
    return used[np.argsort(-entries, kind="stable")[:count]]


def squared_norms(X: Matrix) -> Array:
    """Return the squared length of each row."""
    return X.power(2).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def column_squares(X: Matrix) -> Array:
    """Return the squared length of each column."""
    if sparse.issparse(X) and X.format == "csr":
        return np.bincount(X.indices, X.data**2, X.shape[1])
    return squared_norms(X.T)


def column_moments(X: Matrix, weights: Array) -> tuple[Array, Array]:
    """Return the weighted mean and variance of each column."""
    weights = weights / weights.sum()
    mean = X.T @ weights
    if sparse.issparse(X):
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
