"""Model files: a zip archive of one JSON header and raw arrays, with no pickle in it."""

import json
import os
import uuid
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .._modeling.predictor import Predictor
from .._modeling.solution import Solution
from .._task.errors import InputError
from .codec import Encoder, checked, decode
from .estimate import Estimate
from .gauge import PriorGauge

_FORMAT, _VERSION, _HEADER = "pucvx-model", 1, "model.json"

_FITTED = {
    "classes_": np.ndarray,
    "pos_label_": (bool, int, float, str),
    "n_features_in_": int,
    "train_prior_": float,
    "train_prior_estimate_": (Estimate, type(None)),
    "cv_results_": dict,
    "best_params_": dict,
    "solution_": Solution,
    "_predictor": Predictor,
    "_gauge": PriorGauge,
}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a `Solution`, a `Predictor` or a fitted estimator to a file, atomically.

    A model that holds code (a transformer as basis; an estimator's own loss, solver, splitter
    or constraints) is refused.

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
    content = model if isinstance(model, Predictor) else _estimator_state(model)
    header = {"format": _FORMAT, "version": _VERSION, "model": encoder.encode(content, "model")}
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {target}: its folder does not exist.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(_HEADER, json.dumps(header, allow_nan=False))
                for buffer, number in encoder.buffers.items():
                    archive.writestr(f"arrays/{number}", buffer)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Loading runs no code from the file.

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
                f"{path} has format version {newer}, and this release reads version {_VERSION}. "
                "Upgrade pucvx."
            ) from None
        except Exception as error:  # a damaged file can trip any step, in any way
            raise InputError(
                f"{path} is not a pucvx model file, or is damaged or truncated "
                f"({type(error).__name__}: {error}). Restore it, or save the model again."
            ) from error


class _NewerFormatError(Exception):
    pass


def _estimator_classes() -> dict[str, Any]:
    from .pu_classifier import PUClassifier
    from .ratio_classifier import RatioClassifier
    from .risk_classifier import RiskClassifier

    return {kind.__name__: kind for kind in (PUClassifier, RiskClassifier, RatioClassifier)}


def _estimator_state(model: Any) -> dict[str, Any]:
    if type(model) not in _estimator_classes().values():
        raise InputError(
            f"A {type(model).__name__} cannot be saved: model must be a Solution, a Predictor or a "
            "pucvx estimator. Of a Pipeline, save the last step, and keep the others your own way."
        )
    if not model.__sklearn_is_fitted__():
        raise InputError(f"This {type(model).__name__} is not fitted. Call fit before save.")
    return {
        "estimator": type(model).__name__,
        "params": model.get_params(deep=False),
        "fitted": {name: getattr(model, name) for name in _FITTED},
        "feature_names": getattr(model, "feature_names_in_", None),
    }


def _read_model(archive: zipfile.ZipFile) -> Any:
    @cache
    def read(name: str) -> bytes:
        if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
            raise ValueError("a compressed member, which could expand without limit")
        return archive.read(name)

    header = json.loads(read(_HEADER))
    if header["format"] != _FORMAT or header["version"] < 1:
        raise ValueError("another format")
    if header["version"] > _VERSION:
        raise _NewerFormatError(header["version"])
    content = decode(header["model"], lambda number: read(f"arrays/{number}"))
    if isinstance(content, Predictor):
        _try_out(content)
        return content
    model = _estimator_classes()[content["estimator"]](**content["params"])
    vars(model).update(checked(content["fitted"], _FITTED))
    if content["feature_names"] is not None:
        model.feature_names_in_ = content["feature_names"].reshape(model.n_features_in_)
    for predictor in (model._predictor, model.solution_, *model._gauge.models):
        _try_out(predictor, model.n_features_in_)
    if model.classes_.shape != (2,) or model.pos_label_ not in model.classes_.tolist():
        raise ValueError("the labels do not match")
    return model


def _try_out(model: Predictor, n_inputs: int | None = None) -> None:
    """Score one row, so that parts that do not fit together fail now and not in use."""
    count = model._inputs.count
    if count != (n_inputs or count) or model.coef.shape != (model.basis.size,):
        raise ValueError("the shapes do not match")
    with np.errstate(all="ignore"):
        score = model.decision_function(sparse.csr_array((1, count)))
    if not (np.isfinite(score).all() and np.isfinite(model.coef).all()):
        raise ValueError("the model's numbers are not finite")
