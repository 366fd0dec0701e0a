"""Models as JSON plus raw arrays. Only the types listed here are ever built from a file."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .._modeling.links import RatioLink, RiskLink
from .._modeling.predictor import Inputs, Predictor
from .._modeling.solution import Solution
from .._program.report import RESIDUALS, KKTReport
from .._task import feature_maps as maps
from .._task.bases import GaussianBasis
from .._task.errors import InputError
from .._task.scenario import Scenario
from .estimate import Estimate
from .gauge import PriorGauge

_ARRAY, _NUMBER, _NONE = np.ndarray, (int, float), type(None)
_MATRIX = (np.ndarray, sparse.csr_array)
_MAP = (
    maps.LinearMap,
    maps.GaussianMap,
    maps.ScaleMap,
    maps.ProjectionMap,
    maps.ChainMap,
    maps.UnionMap,
)
_PREDICTOR = {
    "coef": _ARRAY,
    "intercept": _NUMBER,
    "scenario": Scenario,
    "basis": _MAP,
    "_inputs": Inputs,
    "_link": (RiskLink, RatioLink, str),
}

#: Format version 1: each record's class, and the types of its fields. These names are in
#: users' files, so a change needs a new version and a migration.
RECORDS: dict[str, tuple[type, dict[str, Any]]] = {
    "Scenario": (
        Scenario,
        dict.fromkeys(("train_prior", "test_prior", "cost_fn", "cost_fp"), _NUMBER),
    ),
    "LinearMap": (maps.LinearMap, {"size": int}),
    "GaussianMap": (
        maps.GaussianMap,
        {"centers": _MATRIX, "width": _NUMBER, "whitener": (_ARRAY, _NONE)},
    ),
    "ScaleMap": (maps.ScaleMap, {"shift": _ARRAY, "factor": _ARRAY}),
    "ProjectionMap": (maps.ProjectionMap, {"origin": _ARRAY, "axes": _ARRAY}),
    "ChainMap": (maps.ChainMap, {"first": _MAP, "second": _MAP}),
    "UnionMap": (maps.UnionMap, {"first": _MAP, "second": _MAP}),
    "Inputs": (Inputs, {"count": int, "names": (tuple, _NONE)}),
    "RiskLink": (RiskLink, {"loss": str, "scenario": Scenario}),
    "RatioLink": (RatioLink, {"direction": str, "train_prior": _NUMBER}),
    "KKTReport": (KKTReport, dict.fromkeys((*RESIDUALS, "tol"), _NUMBER)),
    "Predictor": (Predictor, _PREDICTOR),
    "Solution": (
        Solution,
        _PREDICTOR
        | {"objective": _NUMBER, "status": str, "kkt": KKTReport, "solver": str}
        | {"iterations": int, "solve_time": _NUMBER, "history": tuple, "_duals": dict}
        | {"_shadow_prices": tuple, "_variables": (dict, _NONE)},
    ),
    "GaussianBasis": (
        GaussianBasis,
        dict.fromkeys(("width", "n_centers", "centers", "whiten", "random_state"), object),
    ),
    "Estimate": (
        Estimate,
        {"value": _NUMBER, "standard_error": _NUMBER, "interval": tuple, "assumption": str},
    ),
    "PriorGauge": (
        PriorGauge,
        {"models": tuple, "tilts": _ARRAY, "means": _ARRAY, "covariances": _ARRAY}
        | {"train_prior": _NUMBER, "train_prior_error": _NUMBER},
    ),
}
_NAMES = {kind: name for name, (kind, _) in RECORDS.items()}


class Encoder:
    """Turns values into JSON, and collects the bytes of each distinct numeric array."""

    def __init__(self) -> None:
        self.buffers: dict[bytes, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        """Return the JSON for `value`; `where` names it if it cannot be stored."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple | range):
            items = [self.encode(item, where) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {"dict": {key: self.encode(item, key) for key, item in value.items()}}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value), where)
        if isinstance(value, sparse.csr_array):
            return {
                "csr": self.encode([value.data, value.indices, value.indptr, value.shape], where)
            }
        if name := _NAMES.get(type(value)):
            fields = {f.lstrip("_"): self.encode(getattr(value, f), f) for f in RECORDS[name][1]}
            return {"record": name, "fields": fields}
        kind = type(getattr(value, "transformer", value)).__name__
        raise InputError(
            f"This model cannot be saved: its {where} holds a {kind}, which is code and not data. "
            "Use pickle if you trust the file. For a setting that only fitting needs, you can "
            "instead reset it with set_params first."
        )

    def _array(self, array: np.ndarray, where: str) -> Any:
        if array.dtype.kind not in "biuf":
            return {"labels": self.encode(array.tolist(), where), "object": array.dtype == object}
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        number = self.buffers.setdefault(array.tobytes(), len(self.buffers))
        return {"array": number, "dtype": array.dtype.str, "shape": list(array.shape)}


def decode(node: Any, read_buffer: Callable[[int], bytes]) -> Any:
    """Return the value that a piece of JSON stands for."""
    match node:
        case list():
            return [decode(item, read_buffer) for item in node]
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(items, read_buffer))
        case {"dict": dict(items)}:
            return {key: decode(item, read_buffer) for key, item in items.items()}
        case {"labels": list(items), "object": bool(is_object)}:
            return np.array(items, dtype=object if is_object else None)
        case {"array": int(number), "dtype": str(dtype), "shape": list(shape)} if (
            np.dtype(dtype).kind in "biuf"
        ):
            # The bytes that are there decide the size, whatever the header claims.
            return np.frombuffer(read_buffer(number), dtype).reshape(shape).copy()
        case {"csr": list(parts)}:
            *arrays, shape = decode(parts, read_buffer)
            matrix = sparse.csr_array(tuple(arrays), shape)
            matrix.check_format(full_check=True)
            return matrix
        case {"record": str(name), "fields": dict(fields)}:
            kind, types = RECORDS[name]
            values = {field: decode(fields[field.lstrip("_")], read_buffer) for field in types}
            return kind(**checked(values, types))
        case dict():
            raise ValueError(f"unknown entry with keys {list(node)}")
    return node


def checked(values: dict[str, Any], types: dict[str, Any]) -> dict[str, Any]:
    """Return the fields named in `types`, each of which must have its type."""
    for field, kind in types.items():
        if not isinstance(values[field], kind):
            raise ValueError(f"{field.lstrip('_')} is a {type(values[field]).__name__}")
    return {field: values[field] for field in types}
