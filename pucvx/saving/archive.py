"""Model files: a zip archive of one JSON header and raw arrays, with no pickle in it."""

import json
import os
import zipfile
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks.audit import Audit
from ..checks.checks import Checks, Recheck
from ..checks.review import Review
from ..data.errors import InputError
from ..data.estimate import Estimate
from ..estimators.fit import Snapshot
from ..problem.predictor import Predictor
from ..tuning.held_out import HeldOut
from .codec import VERSION, Decoder, Encoder, built
from .files import replacing
from .migrations import upgraded

if TYPE_CHECKING:
    from ..estimators.base import PUEstimator

_FORMAT = "pucvx-model"
_HEADER = "model.json"
#: What is saved as it is. Of an estimator, a snapshot is.
_PLAIN = Predictor, Audit, Review, Recheck, Checks, Estimate
_ATTRIBUTES = [each.name for each in fields(Snapshot) if each.name.endswith("_")]


def save(
    model: "PUEstimator | Predictor | Audit | Review | Recheck | Checks | Estimate",
    path: str | os.PathLike[str],
) -> None:
    """Write a model, rows to check, `Checks` or an `Estimate` to a file.

    It does so atomically. A file that is there keeps its mode, a link is followed, and a read-only
    file is refused. So is a model that holds code: a transformer or a function in its basis, or an
    estimator's own loss, solver or constraints.

    Parameters
    ----------
    model : object
        A fitted estimator, `Solution`, `Predictor`, `Audit`, `Review`, `Recheck`, `Checks` or
        `Estimate`.
    path : str or path-like
        The file to write. Any ending will do.

    Examples
    --------
    >>> import pathlib, tempfile, pucvx
    >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.pucvx")
    ...     save(pucvx.risk_problem(data, pucvx.Scenario(0.5)).solve(), path)
    ...     load(path).status
    'optimal'
    """
    encoder = Encoder()
    content = model if isinstance(model, _PLAIN) else _snapshot(model)
    header = {"format": _FORMAT, "version": VERSION, "model": encoder.encode(content, "model")}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_HEADER, json.dumps(header, allow_nan=False))
        for buffer, number in encoder.buffers.items():
            archive.writestr(f"arrays/{number}", buffer)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        A file from this release, or from any earlier one.

    Raises
    ------
    InputError
        If the file is damaged, is not a pucvx model, or comes from a newer release.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_model(archive)
        except _NewerFormatError as newer:
            raise InputError(
                f"{path} has format version {newer}, and this release reads up to {VERSION}. "
                "Upgrade pucvx."
            ) from None
        except Exception as error:  # a damaged file can trip any step, in any way
            raise InputError(
                f"{path} is not a pucvx model file, or is damaged or truncated "
                f"({type(error).__name__}: {error}). Restore it, or save the model again."
            ) from error


class _NewerFormatError(Exception):
    pass


def _estimator_classes() -> "dict[str, type[PUEstimator]]":
    from ..estimators.pu import PUClassifier
    from ..estimators.ratio import RatioClassifier
    from ..estimators.risk import RiskClassifier

    return {kind.__name__: kind for kind in (PUClassifier, RiskClassifier, RatioClassifier)}


def _snapshot(model: "PUEstimator") -> Snapshot:
    if type(model) not in _estimator_classes().values():
        raise InputError(
            f"A {type(model).__name__} cannot be saved: model must be a Solution, a Predictor, a "
            "pucvx estimator, an Audit, a Review, Checks or an Estimate. Of a Pipeline, save the "
            "last step, and keep the others your own way."
        )
    if not model.__sklearn_is_fitted__():
        raise InputError(f"This {type(model).__name__} is not fitted. Call fit before save.")
    fitted = dict(vars(model))
    fitted.setdefault("feature_names_in_", None)
    attributes = {name: fitted[name] for name in _ATTRIBUTES}
    return Snapshot(type(model).__name__, model.get_params(deep=False), model._fitted, **attributes)


def _read_model(archive: zipfile.ZipFile) -> object:
    @cache
    def read(name: str) -> bytes:
        if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
            raise ValueError("a compressed member, which could expand without limit")
        return archive.read(name)

    header = json.loads(read(_HEADER))
    if header["format"] != _FORMAT or header["version"] < 1:
        raise ValueError("another format")
    if header["version"] > VERSION:
        raise _NewerFormatError(header["version"])
    decoded = Decoder(lambda number: read(f"arrays/{number}")).decode(header["model"])
    content = built(upgraded(decoded, header["version"]), {})
    if isinstance(content, Snapshot):
        return _estimator(content)
    if not isinstance(content, _PLAIN):
        raise ValueError("no model")
    if isinstance(content, Predictor):
        _try_out(content)
    return content


def _estimator(snapshot: Snapshot) -> "PUEstimator":
    estimator = _estimator_classes()[snapshot.name](None).set_params(**snapshot.params)
    fit = snapshot.fit
    vars(estimator).update({name: getattr(snapshot, name) for name in _ATTRIBUTES}, _fit=fit)
    if snapshot.feature_names_in_ is None:  # scikit-learn goes by whether it is there
        del estimator.feature_names_in_
    width = estimator.n_features_in_
    for model in (fit.model, estimator.solution_, *fit.gauge.models):
        _try_out(model, width)
    if fit.held_out is not None:
        _check_held_out(fit.held_out, width)
    if fit.profile is not None:
        fit.drift(fit.model._inputs.typical_rows(1, {}))
    if estimator.classes_.shape != (2,) or estimator.pos_label_ not in estimator.classes_.tolist():
        raise ValueError("the labels do not match")
    if snapshot.feature_names_in_ is not None and snapshot.feature_names_in_.shape != (width,):
        raise ValueError("the column names do not match")
    return estimator


def _check_held_out(held_out: HeldOut, n_inputs: int) -> None:
    rows = held_out.rows
    columns = rows.is_marked, held_out.fold, rows.weights["P"], rows.weights["U"], held_out.outputs
    if any(column.shape != (len(rows),) for column in columns):
        raise ValueError("the held-out rows do not match")
    for model in held_out.models:
        _try_out(model, n_inputs)


def _try_out(model: Predictor, n_inputs: int | None = None) -> None:
    """Score one row, so that parts that do not fit together fail now and not in use."""
    count = model._inputs.count
    if count != (n_inputs or count) or model.coef.shape != (model.basis.size,):
        raise ValueError("the shapes do not match")
    with np.errstate(all="ignore"):
        score = model._decision(model._output(model._inputs.typical_rows(1, {})))
    if not (np.isfinite(score).all() and np.isfinite(model.coef).all()):
        raise ValueError("the model's numbers are not finite")
