"""The paper's benchmark sets, and PU samples from any labelled set."""

import bz2
import io
import lzma
import os
import urllib.request
from collections.abc import Hashable
from http.client import HTTPException
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.datasets import fetch_openml, load_svmlight_file

from .data.arrays import Array, Matrix, to_dense
from .data.errors import InputError, PucvxError, warn
from .data.labels import label_values, positive_label
from .data.samples import PUData
from .data.tables.containers import TableLike
from .data.validation import (
    Seed,
    check_choice,
    check_count,
    check_matrix,
    check_random_state,
    check_share,
)
from .saving.files import replacing

__all__ = ["NAMES", "Split", "load", "sample_split"]

#: Where each set comes from: an OpenML id, or a file of the LIBSVM collection.
_ORIGINS: dict[str, int | str] = {
    "banana": 1460,
    "ijcnn1": "ijcnn1.bz2",
    "mnist": 554,
    "susy": "SUSY.xz",
    "cod-rna": "cod-rna",
    "magic": 1120,
}
#: The names that `load` knows.
NAMES = tuple(_ORIGINS)

#: LIBSVM publishes each set's shape, but no checksum. Its compressed files carry their own, and
#: scikit-learn checks those of OpenML.
_SHAPES = {"ijcnn1.bz2": (49_990, 22), "SUSY.xz": (5_000_000, 18), "cod-rna": (59_535, 8)}
_LIBSVM_URL = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary/"
#: SUSY has five million rows, far more than a PU experiment draws.
_MOST_ROWS = 100_000
#: SUSY's file is reported to hold a malformed line. Many more would mean another kind of file.
_MOST_MALFORMED = 10


def load(name: str, folder: str | os.PathLike[str] | None = None) -> tuple[Array, Array]:
    """Return the unscaled features of a benchmark set, and labels of 1 (positive) or 0.

    The positive classes are even digits for MNIST, gamma rays for magic, and otherwise the
    greater label. Of SUSY, the first 100,000 rows are fetched.

    Parameters
    ----------
    name : {"banana", "ijcnn1", "mnist", "susy", "cod-rna", "magic"}
        The set. With a `folder`, also the stem of any other two-class file in it.
    folder : path, optional
        Holds ``<name>.npz``, with the arrays `X` and `y` (the source's labels). A file that is
        missing is downloaded into it, from OpenML or LIBSVM. Defaults to the environment
        variable ``PUCVX_DATA``, or else ``~/.cache/pucvx``.
    """
    home = Path(folder or os.environ.get("PUCVX_DATA") or "~/.cache/pucvx").expanduser()
    path = home / f"{str(name).lower()}.npz"
    if not path.exists():
        _download(check_choice("name", path.stem, NAMES), path)
    try:
        with np.load(path, allow_pickle=False) as file:
            X = check_matrix("X", file["X"])
            y = file["y"].reshape(X.shape[0])
        return to_dense(X), _is_positive(path.stem, y).astype(int)
    except Exception as error:  # NumPy and zipfile fail in many ways on a damaged file
        raise InputError(
            f"{path} must hold a matrix X and its labels y ({error}). Replace or delete it."
        ) from error


class Split(NamedTuple):
    """PU training rows and labelled test rows.

    `y` is 1 for the known positives and 0 for the unlabeled rows, under two-sample sampling.
    `y_test` is 1 for positives and 0 for negatives.
    """

    X: Matrix
    y: Array
    X_test: Matrix
    y_test: Array

    @property
    def data(self) -> PUData:
        """The training rows as the builders take them."""
        return PUData.from_labels(self.X, self.y, sampling="two_sample")


def sample_split(
    X: TableLike,
    y: ArrayLike,
    train_prior: float,
    test_prior: float,
    *,
    n_positive: int = 500,
    n_unlabeled: int = 2000,
    n_test: int = 1000,
    pos_label: Hashable = None,
    random_state: Seed = None,
) -> Split:
    """Draw disjoint positive, unlabeled and test rows, with exact class shares.

    Parameters
    ----------
    X, y
        A fully labelled set with two classes.
    train_prior, test_prior : float
        The share of positives among the unlabeled rows and among the test rows.
    n_positive, n_unlabeled, n_test : int
        The three sample sizes.
    pos_label : optional
        The positive class. Defaults to the greater number; required for text.
    random_state : int or None
        Seeds the draw.

    Examples
    --------
    >>> X, y = np.arange(100.0)[:, None], np.arange(100) % 2
    >>> split = sample_split(X, y, 0.7, 0.3, n_positive=10, n_unlabeled=20, n_test=10)
    >>> split.data, int(split.y_test.sum())
    (PUData(10 positive, 20 unlabeled, 1 features), 3)
    """
    rows = check_matrix("X", X)
    rng = check_random_state(random_state)
    labels, classes = label_values(y, rows.shape[0])
    positive = labels == positive_label(classes, pos_label)
    sizes = {"n_positive": n_positive, "n_unlabeled": n_unlabeled, "n_test": n_test}
    totals = np.array([check_count(name, size) for name, size in sizes.items()])
    shares = [1, check_share("train_prior", train_prior), check_share("test_prior", test_prior)]
    positives = np.round(totals * shares).astype(int)
    of_positives = _deal("positive", positive, positives, rng)
    of_negatives = _deal("negative", ~positive, totals - positives, rng)
    known, unlabeled, test = map(rng.permutation, map(np.append, of_positives, of_negatives))
    marks = np.repeat([1, 0], totals[:2])
    return Split(rows[np.append(known, unlabeled)], marks, rows[test], positive[test].astype(int))


def _deal(name: str, members: Array, counts: Array, rng: np.random.Generator) -> list[Array]:
    if counts.sum() > members.sum():
        raise InputError(
            f"These sizes and priors need {counts.sum()} {name} rows, but y has {members.sum()}. "
            "Lower n_positive, n_unlabeled or n_test."
        )
    return np.split(rng.permutation(np.flatnonzero(members)), np.cumsum(counts))[:-1]


def _is_positive(name: str, y: Array) -> Array:
    labels, classes = label_values(y)
    if name == "mnist":
        return labels.astype(int) % 2 == 0
    return labels == positive_label(classes, "g" if name == "magic" else classes.tolist()[-1])


def _download(name: str, path: Path) -> None:
    origin = _ORIGINS[name]
    url = f"https://www.openml.org/d/{origin}" if isinstance(origin, int) else _LIBSVM_URL + origin
    try:
        X, y = _from_openml(origin, path.parent) if isinstance(origin, int) else _from_libsvm(url)
    except (OSError, EOFError, HTTPException, ValueError, lzma.LZMAError) as error:
        raise PucvxError(
            f"Could not download {name} ({error}). Get it from {url}, and save its features and "
            f"labels with numpy.savez({str(path)!r}, X=X, y=y)."
        ) from error
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        np.savez_compressed(file, X=X, y=y)


def _from_openml(data_id: int, home: Path) -> tuple[Array, Array]:
    X, y = fetch_openml(
        data_id=data_id, data_home=str(home), return_X_y=True, as_frame=False, parser="liac-arff"
    )
    return X.astype(float), y.astype(str)


def _from_libsvm(url: str) -> tuple[Array, Array]:
    with urllib.request.urlopen(url, timeout=60) as response:
        opener = {".bz2": bz2.BZ2File, ".xz": lzma.LZMAFile}.get(Path(url).suffix)
        lines = list(islice(opener(response) if opener else response, _MOST_ROWS))
        if len(lines) < _MOST_ROWS and response.length:
            raise EOFError("the connection closed early")
    skipped: list[bytes] = []
    text = b"".join(_well_formed(lines, skipped))
    if not text:
        raise ValueError("the file is not in LIBSVM's format")
    X, y = _parsed(text)
    n_rows, n_features = _SHAPES[Path(url).name]
    if (len(lines), X.shape[1]) != (min(n_rows, _MOST_ROWS), n_features):
        raise ValueError(
            f"it has {len(lines):,} lines of {X.shape[1]} features, so it is another set"
        )
    if skipped:
        warn(f"{len(skipped)} of the lines of {url} are malformed, and were left out.")
    return to_dense(X), y


def _well_formed(lines: list[bytes], skipped: list[bytes]) -> list[bytes]:
    """Return the lines that can be parsed, by halving the runs that cannot."""
    try:
        X, y = _parsed(b"".join(lines))
        if np.isfinite(X.data).all() and np.isfinite(y).all():
            return lines
    except ValueError:
        pass
    if half := len(lines) // 2:
        return _well_formed(lines[:half], skipped) + _well_formed(lines[half:], skipped)
    skipped += lines
    if len(skipped) > _MOST_MALFORMED:
        raise ValueError("the file is not in LIBSVM's format")
    return []


def _parsed(text: bytes) -> tuple[Matrix, Array]:
    return load_svmlight_file(io.BytesIO(text), zero_based=False)
