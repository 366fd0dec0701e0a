"""The file format: values as JSON and raw arrays, and the way back.

A record is one of our dataclasses. It has its class's name, and its fields without any leading
underscore. So a change to a class in `RECORDS` is a change of format. It needs a new `VERSION` and
a step in `migrations.py`, and the test that compares `tests/saving/format.json` will say so.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from ..checks.audit import Audit, AuditPlan, Setup
from ..checks.checks import Checks, Recheck
from ..checks.findings import Bias, Findings, Progress
from ..checks.hits import Scored
from ..checks.identity import Landmarks, Roster
from ..checks.review import Review
from ..checks.rounds import Reach, Round
from ..data.arrays import Array
from ..data.errors import InputError
from ..data.estimate import Estimate, estimate_in, follows
from ..data.samples import PUData
from ..data.sampling import Ledger, Sampling
from ..data.scenario import Scenario
from ..data.tables.column import Column
from ..data.tables.schema import Schema
from ..data.tables.text import Vocabulary
from ..diagnostics.drift import Profile
from ..diagnostics.explain import Influence, StandIn
from ..diagnostics.priors import PriorGauge
from ..estimators.fit import Fit, Snapshot
from ..evaluation.shares import Share
from ..evaluation.thresholds import OperatingPoint
from ..features import encoding, maps
from ..features.forest import ForestMap
from ..features.kernels import GaussianBasis, KernelBasis, KernelMap
from ..features.mixtures import MixtureMap
from ..problem.links import NoLink, OddsLink, RatioLink, RiskLink
from ..problem.predictor import Predictor, Solution
from ..program.certificate import KKTReport
from ..program.losses import LinkTable
from ..tuning.held_out import HeldOut
from .migrations import SHARED_EARLIER, Record

VERSION = 4

#: All that a file can yield, beside plain values and scikit-learn's splitters.
RECORDS: dict[str, type] = {
    kind.__name__: kind
    for kinds in (
        (PUData, Sampling, Ledger, Schema, Column, Vocabulary, Scenario, Estimate),
        (maps.LinearMap, maps.SelectMap, maps.GaussianMap, maps.ScaleMap, maps.CapMap),
        (maps.ProjectionMap, maps.ChainMap, maps.UnionMap, maps.ScoreMap, maps.EitherMap),
        (encoding.TableMap, encoding.Terms, encoding.Curves, encoding.Indicators, encoding.Lookup),
        (maps.UnitMap, MixtureMap, ForestMap, KernelMap, GaussianBasis, KernelBasis),
        (Predictor, Solution, KKTReport, OperatingPoint),
        (RiskLink, RatioLink, OddsLink, NoLink, LinkTable),
        (Snapshot, Fit, HeldOut, PriorGauge, Profile, Influence, StandIn),
        (Checks, Round, Reach, Roster, Landmarks, Recheck, Review, Audit, Setup, AuditPlan, Share),
        (Findings, Scored, Progress, Bias),
    )
    for kind in kinds
}
#: The records that are written once, and then referred to. None can hold another of its kind, so a
#: small file cannot stand for a boundless model.
_SHARED = frozenset({"Predictor", "Schema", "TableMap", "Curves", "Indicators", "ForestMap"})
#: The lengths of vectors that may be written in short. The end bounds what a header can claim.
_LONG = range(2**14, 2**24 + 1)

Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None


@cache
def fields_of(kind: type) -> dict[str, object]:
    """Return the type of each field of a record, by the name that it has in the class."""
    if kind is Scenario:  # it is saved as it was given, since its priors remember how
        return {k: hint for k, hint in get_type_hints(kind.__init__).items() if k != "return"}  # type: ignore[misc]
    hints = get_type_hints(kind)
    return {each.name: hints[each.name] for each in fields(kind)}


class Encoder:
    """Turns values into JSON, and collects the bytes of each distinct numeric array."""

    def __init__(self) -> None:
        self.buffers: dict[bytes, int] = {}
        self._shared: dict[int, int] = {}

    def encode(self, value: object, where: str) -> Json:
        """Return the JSON for `value`; `where` names it if it cannot be stored."""
        if RECORDS.get(type(value).__name__) is type(value):
            return self._record(value)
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
            parts = [value.data, value.indices, value.indptr, value.shape]
            return {"csr": self.encode(parts, where)}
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

    def _record(self, value: object) -> Json:
        if id(value) in self._shared:
            return {"same": self._shared[id(value)]}
        name = type(value).__name__
        parts = {key: self.encode(part, key) for key, part in _apart(value).items()}
        node: dict[str, Json] = {"record": name, "fields": parts}
        if name not in _SHARED:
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


def _apart(value: object) -> dict[str, object]:
    """Return the fields of a record."""
    kind: type = type(value)
    parts = {name.lstrip("_"): getattr(value, name) for name in fields_of(kind)}
    if isinstance(value, Scenario):
        parts["train_prior"] = estimate_in(value.train_prior) or value.train_prior
        test_prior = estimate_in(value.test_prior) or value.test_prior
        parts["test_prior"] = None if follows(value.test_prior) else test_prior
    return parts


class Decoder:
    """Turns JSON into plain values and `Record`s, with `read_buffer` for the bytes of an array."""

    def __init__(self, read_buffer: Callable[[int], bytes]) -> None:
        self._read_buffer = read_buffer
        self._shared: dict[int, Record] = {}

    def decode(self, node: Json) -> object:
        """Return the value that a piece of JSON stands for."""
        match node:
            case list():
                return [*map(self.decode, node)]
            case {"float": "inf" | "-inf" | "nan" as text}:
                return float(str(text))
            case {"tuple": list(items)}:
                return tuple(map(self.decode, items))
            case {"dict": dict(items)}:
                return self._each(items)
            case {"record": str(name), "fields": dict(items), "id": int(number)} if (
                name in _SHARED | SHARED_EARLIER
            ):
                return self._shared.setdefault(number, Record(name, self._each(items)))
            case {"record": str(name), "fields": dict(items)}:
                return Record(name, self._each(items))
            case {"same": int(number)}:
                return self._shared[number]
            case {"splitter": str(name), "settings": {"dict": dict(kw)}} if kind := _splitter(name):
                return kind(**self._each(kw))
            case {"csr": [data, indices, starts, shape]}:
                parts = self._array(data), self._array(indices), self._array(starts)
                matrix = sparse.csr_array(parts, self.decode(shape))
                matrix.check_format(full_check=True)
                return matrix
            case dict():
                return self._array(node)
        return node

    def _each(self, items: Mapping[str, Json]) -> dict[str, object]:
        return {key: self.decode(item) for key, item in items.items()}

    def _array(self, node: Json) -> Array:
        match node:
            case {"labels": list(items), "object": bool(is_object)}:
                return np.array(items, dtype=object if is_object else None)
            case {"array": int(number), "dtype": str(dtype), "shape": list(shape)} if (
                np.dtype(dtype).kind in "biufc"
            ):
                # The bytes that are there decide the size, whatever the header claims.
                return np.frombuffer(self._read_buffer(number), dtype).reshape(shape).copy()
            case {"mostly": fill, "size": int(size), "at": at, "values": values} if size in _LONG:
                vector = np.full(size, self.decode(fill), float) if fill else np.zeros(size)
                vector[self._array(at)] = self._array(values)
                return vector
        raise ValueError(f"unknown entry {node!r:.60}")


def built(value: object, done: dict[Record, object]) -> object:
    """Return a decoded value with an object for each record. Those `done` are made only once."""
    match value:
        case list() | tuple():
            return type(value)(built(item, done) for item in value)
        case dict():
            return {key: built(item, done) for key, item in value.items()}
        case Record(name, found) if value not in done:
            parts = {key: built(item, done) for key, item in found.items()}
            done[value] = _together(RECORDS[name], parts)
    return done[value] if isinstance(value, Record) else value


def _together(kind: type, parts: dict[str, object]) -> object:
    """Return the object that has these fields, which must be just its own, each of its type."""
    hints = fields_of(kind)
    names = {name.lstrip("_"): name for name in hints}
    if parts.keys() != names.keys():
        raise ValueError(f"the fields {sorted(parts.keys() ^ names.keys())} are missing or unknown")
    for name, part in parts.items():
        if not _is_a(part, hints[names[name]]):
            raise ValueError(f"{name} is a {type(part).__name__}")
    make = PUData.of_fields if kind is PUData else kind
    return make(**{names[name]: part for name, part in parts.items()})


def _is_a(value: object, hint: object) -> bool:
    """Tell whether a value is of an annotated type, though not whether its items are."""
    origin = get_origin(hint) or hint
    if origin in (Union, UnionType):
        return any(_is_a(value, each) for each in get_args(hint))
    if origin is Literal:
        return value in get_args(hint)
    if hasattr(origin, "__value__"):  # one of NumPy's aliases
        return _is_a(value, origin.__value__)
    if origin is float:
        return isinstance(value, int | float)
    return isinstance(origin, type) and isinstance(value, origin)


def _splitter(name: str) -> type | None:
    """Return scikit-learn's own splitter of this name, or None. It is made of plain settings."""
    from sklearn import model_selection

    kind = getattr(model_selection, name) if name in model_selection.__all__ else None
    return kind if hasattr(kind, "get_n_splits") else None
