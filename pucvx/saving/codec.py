"""Models as JSON plus raw arrays. A file yields only `RECORDS` and scikit-learn's splitters."""

import inspect
import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..data.errors import InputError
from .codec_records import RECORDS, SHARED
from .migrations import Json

_NAMES = {record.kind: name for name, record in RECORDS.items()}
#: The lengths of vectors that may be written in short. The end bounds what a header can claim.
_LONG = range(2**14, 2**24 + 1)


class Encoder:
    """Turns values into JSON, and collects the bytes of each distinct numeric array."""

    def __init__(self) -> None:
        self.buffers: dict[bytes, int] = {}
        self._shared: dict[int, int] = {}

    def encode(self, value: object, where: str) -> Json:
        """Return the JSON for `value`; `where` names it if it cannot be stored."""
        if name := _NAMES.get(type(value)):
            return self._record(name, value)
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
        if hasattr(value, "__array__") or isinstance(value, complex):
            return self._array(np.asarray(value), where)
        if isinstance(value, sparse.csr_array):
            return {
                "csr": self.encode([value.data, value.indices, value.indptr, value.shape], where)
            }
        if hasattr(value, "get_n_splits") and type(value) is _splitter(type(value).__name__):
            given = vars(value) | getattr(value, "cvargs", {})
            settings = {name: given[name] for name in inspect.signature(type(value)).parameters}
            return {"splitter": type(value).__name__, "settings": self.encode(settings, where)}
        inner = getattr(value, "transformer", value)
        kind = type(getattr(inner, "learner", inner)).__name__
        raise InputError(
            f"This model cannot be saved: its {where} holds a {kind}, which is code and not data. "
            "Use pickle if you trust the file. For a setting that only fitting needs, you can "
            "instead reset it with set_params first."
        )

    def _record(self, name: str, value: object) -> Json:
        if id(value) in self._shared:
            return {"same": self._shared[id(value)]}
        fields = RECORDS[name].take_apart(value)
        node = {"record": name, "fields": {f: self.encode(v, f) for f, v in fields.items()}}
        if name not in SHARED:
            return node
        return node | {"id": self._shared.setdefault(id(value), len(self._shared))}

    def _array(self, array: np.ndarray, where: str) -> Json:
        if array.dtype.kind not in "biufc":
            return {"labels": self.encode(array.tolist(), where), "object": array.dtype == object}
        if array.dtype == float and array.ndim == 1 and len(array) in _LONG:
            at = np.flatnonzero(array != (fill := np.median(array[:: len(array) // 99][:99])))
            if 4 * len(at) < len(array):  # as are the coefficients of hashed text
                parts = {"mostly": fill, "size": len(array), "at": at, "values": array[at]}
                return {key: self.encode(part, where) for key, part in parts.items()}
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        number = self.buffers.setdefault(array.tobytes(), len(self.buffers))
        return {"array": number, "dtype": array.dtype.str, "shape": list(array.shape)}


def decode(node: Json, read_buffer: Callable[[int], bytes], shared: dict[int, object]) -> Json:
    """Return the value that a piece of JSON stands for. `shared` collects records by id."""
    match node:
        case list():
            return [decode(item, read_buffer, shared) for item in node]
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(items, read_buffer, shared))
        case {"dict": dict(items)}:
            return {key: decode(item, read_buffer, shared) for key, item in items.items()}
        case {"labels": list(items), "object": bool(is_object)}:
            return np.array(items, dtype=object if is_object else None)
        case {"array": int(number), "dtype": str(dtype), "shape": list(shape)} if (
            np.dtype(dtype).kind in "biufc"
        ):
            # The bytes that are there decide the size, whatever the header claims.
            return np.frombuffer(read_buffer(number), dtype).reshape(shape).copy()
        case {"mostly": fill, "size": int(size), "at": at, "values": values} if size in _LONG:
            fill, at, values = decode([fill, at, values], read_buffer, shared)
            vector = np.full(size, float(fill)) if fill else np.zeros(size)
            vector[at] = values
            return vector
        case {"csr": list(parts)}:
            *arrays, shape = decode(parts, read_buffer, shared)
            matrix = sparse.csr_array(tuple(arrays), shape)
            matrix.check_format(full_check=True)
            return matrix
        case {"record": str(name), "fields": dict(fields)}:
            value = RECORDS[name].put_together(decode({"dict": fields}, read_buffer, shared))
            return (
                shared.setdefault(node["id"], value) if name in SHARED and "id" in node else value
            )
        case {"splitter": str(name), "settings": dict(settings)} if kind := _splitter(name):
            return kind(**decode(settings, read_buffer, shared))
        case {"same": int(number)}:
            return shared[number]
        case dict():
            raise ValueError(f"unknown entry with keys {list(node)}")
    return node


def _splitter(name: str) -> type | None:
    """Return scikit-learn's own splitter of this name, or None. It is made of plain settings."""
    from sklearn import model_selection

    kind = getattr(model_selection, name) if name in model_selection.__all__ else None
    return kind if hasattr(kind, "get_n_splits") else None
