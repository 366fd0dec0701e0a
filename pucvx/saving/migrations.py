"""Bringing an older file up to date, one version at a time. Nothing else knows an old format.

A step changes the file's records before any object is made of them, so it outlives the classes.
Only checks are built anew from their rounds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..checks.checks import Checks
from ..checks.identity import Landmarks, Roster, ranks_of
from ..checks.rounds import Reach, Round
from ..data.names import Names
from ..data.sampling import POSITIVE, SAMPLINGS, UNCHECKED, UNSETTLED

#: The names that shared records had up to version 3.
SHARED_EARLIER = frozenset({"Model", "Inputs"})


@dataclass(eq=False)
class Record:
    """A record as a file has it. Its fields are checked only after the last step."""

    name: str
    fields: dict[str, Any]


def upgraded(content: object, version: int) -> object:
    """Return the decoded content of a file of `version` as the present version would have it."""
    if version == 1:
        content = _from_version_1(content)
    for last_version, change in _STEPS:
        if version <= last_version:
            _everywhere(change, content, set())
    return content


def _everywhere(change: Callable[[Record], None], value: object, seen: set[Record]) -> None:
    """Change each record in a value once, from the leaves up."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _everywhere(change, item, seen)
    elif isinstance(value, Record) and value not in seen:
        seen.add(value)
        _everywhere(change, value.fields, seen)
        change(value)


def _from_version_1(content: object) -> Record:
    """Give the model a record of its own, and make the estimator one."""
    if isinstance(content, Record):
        return _predictor_from_1(content)
    if not isinstance(content, dict):
        raise ValueError("no model")
    attributes = content["fitted"] | {"feature_names_in_": content["feature_names"]}
    if (names := content["feature_names"]) is not None:  # an Arrow table's were kept only there
        attributes["solution_"].fields["inputs"].fields["names"] = tuple(names.tolist())
    attributes["solution_"] = _predictor_from_1(attributes["solution_"])
    gauge = attributes.pop("_gauge")
    del gauge.fields["train_prior"]  # the model's scenario has it
    gauge.fields["models"] = tuple(map(_model_from_1, gauge.fields["models"]))
    fit = Record("Fit", {"model": _model_from_1(attributes.pop("_predictor")), "gauge": gauge})
    fields = {"name": content["estimator"], "params": content["params"], "fit": fit}
    return Record("Estimator", fields | {"attributes": attributes})


_MODEL_FIELDS_1 = ("coef", "intercept", "scenario", "basis", "inputs", "link")


def _predictor_from_1(old: Record) -> Record:
    rest = {name: value for name, value in old.fields.items() if name not in _MODEL_FIELDS_1}
    if "variables" in rest:
        rest["variables"] = rest["variables"] or {}
    return Record(old.name, rest | {"model": _model_from_1(old)})


def _model_from_1(old: Record) -> Record:
    fields = {name: old.fields[name] for name in _MODEL_FIELDS_1}
    if isinstance(fields["link"], str):
        fields["link"] = Record("NoLink", {"reason": fields["link"]})
    return Record("Model", fields)


def _from_version_2(record: Record) -> None:
    """Say in fields what version 2 left to be inferred, and part the rows from their design."""
    fields = record.fields
    match record.name:
        case "Scenario":
            train, test = (fields.get(f"{when}_estimate") for when in ("train", "test"))
            are_alike = (train and train.fields) == (test and test.fields)
            fields["has_test_prior"] = (
                fields["train_prior"] != fields["test_prior"] or not are_alike
            )
        case "Estimate":
            kinds = (kind for start, kind in _KINDS_2 if fields["assumption"].startswith(start))
            fields["kind"] = next(kinds, "measured")
        case "HeldOut":
            rows = fields["rows"].fields
            design = {name: rows.pop(name) for name in ("single_sample", "inflation", "propensity")}
            rows["sampling"] = Record("Sampling", design)
            fields["fold"] = rows.pop("fold")


#: How the `assumption` of each kind of estimate began in version 2.
_KINDS_2 = (
    ("Given,", "given"),
    ("An upper bound,", "upper_bound"),
    ("The audit suggests biased marking", "biased_marks"),
    ("The training prior is only an upper bound", "best_case"),
    ("The training prior is suspect", "suspect"),
)


def _meanings_from_3(record: Record) -> None:
    """Give each risk's link its own numbers, and say what estimators and audits assumed.

    Up to version 3, a risk was made convex by moving k from c to a, and its loss was not tilted.
    """
    fields = record.fields
    match record.name:
        case "RiskLink":
            scenario = fields["scenario"].fields
            a = scenario["cost_fn"] * scenario["test_prior"]
            d = scenario["cost_fp"] * (1 - scenario["test_prior"]) / (1 - scenario["train_prior"])
            c = scenario["train_prior"] * d
            lean = fields.pop("lean", None)
            k = max((c - a) / 2, 0) if lean is None else lean * (a + c)
            fields |= {"gain": (a + k) / d, "imbalance": (a + 2 * k - c) / d, "tilt": 0.5}
        case "Estimator":
            fields["params"]["assume_random"] = True
        case "Column":
            fields |= _guard_from_3(fields)
        case "Ledger":
            belief = 1.0 * (fields["verdict"] == POSITIVE)
            fields |= {"belief": belief, "label": belief, "blur": 0 * belief, "late": belief < 0}
        case "Scored":
            fields["guess"] = np.full(len(fields.pop("rows")), np.nan)
        case "Findings":
            fields |= {"unmeasured": 0, "errors": (None, None), "origin": None}


def _checks_from_3(record: Record) -> None:
    """Turn rounds that had an entry for each row of one table into checks that follow rows."""
    fields = record.fields
    match record.name:
        case "Checks":
            each = (_round_from_3(own.fields, fields["identity"]) for own in fields["rounds"])
            _become(record, reduce(add, each))
        case "Audit" | "Review":
            holder = fields["setup"] if record.name == "Audit" else record
            if holder is None or (draft := holder.fields.get("draft")) is None:
                return
            verdicts = np.full(len(draft.fields["marked"]), UNCHECKED, dtype=np.int8)
            verdicts[fields["rows"]] = UNSETTLED
            checks = _round_from_3(draft.fields | {"verdicts": verdicts}, draft.fields["identity"])
            checks = replace(checks, _labels=draft.fields["labels"])
            if record.name == "Audit":
                is_single = holder.fields["rows"].fields["sampling"].fields["single_sample"]
                checks = replace(checks, _sampling=SAMPLINGS[is_single])
            _become(draft, checks)


def _round_from_3(old: dict[str, Any], identity: Record) -> Checks:
    """Return the checks of one round, of the table that had this `identity`."""
    verdicts = old["verdicts"]
    words = old.get("words", ())
    marked = old.get("marked")
    rows = np.flatnonzero(np.array(words)[verdicts] != "" if words else verdicts != UNCHECKED)
    chances = old["chances"]
    own = Round(
        rows, verdicts[rows], None if chances is None else chances[rows], "own", None, words
    )
    if marked is not None:
        landmarks = identity.fields["landmarks"]
        if landmarks is not None:
            landmarks = Landmarks(
                **landmarks.fields | {"values": ranks_of(landmarks.fields["values"][rows])}
            )
        own = replace(own, kind="planned", landmarks=landmarks)
    marked = np.zeros(len(verdicts), dtype=bool) if marked is None else marked
    reach = Reach.of(marked, old["draws"], chances, identity.fields["guess"])
    names = identity.fields["keys"]
    if names is not None:
        names = (
            Names(names, False) if names.dtype.kind in "iu" else Names(names.astype(object), True)
        )
    return Checks((own,), Roster.of(names, len(verdicts)), reach)


def _become(record: Record, checks: Checks) -> None:
    record.name = "Checks"
    record.fields = {name.lstrip("_"): value for name, value in vars(checks).items()}


def _guard_from_3(column: dict[str, Any]) -> dict[str, float]:
    """Return what the guard for batches needs, from what version 3 knew of a column."""
    at_midnight = column.pop("at_midnight", 1.0)
    term_rate = column.pop("term_rate", 0.0)
    strange = column["strange"]
    least, *_ = column["span"] or [0.0]
    match column["kind"]:
        case "category":
            had_gaps = "" in column["levels"]
            return {"small": 0.0, "usual_gaps": float(had_gaps), "usual_odd": strange}
        case "text":
            return {"small": term_rate / 5, "usual_gaps": strange, "usual_odd": 0.02}
        case "date":
            return {"small": 0.0, "usual_gaps": strange, "usual_odd": at_midnight}
    return {"small": max(least, 0) / 3, "usual_gaps": strange, "usual_odd": 0.0}


#: What a file of version 3 or earlier may leave out.
_LEFT_OUT_3: dict[str, dict[str, Any]] = {
    "Solution": {"polished": False, "scenario_weights": np.ones(1), "method": "", "obstacle": ""}
    | dict.fromkeys(("active", "lam", "l1")),
    "Fit": dict.fromkeys(
        ("held_out", "profile", "influence", "findings", "n_rows", "order", "finder")
    ),
    "Model": {"threshold": None, "point": None, "distortion": 0.0, "marked_share": 0.0},
    "Inputs": {"columns": None},
    "Column": {"apart": None, "zone": None, "vocabularies": ()},
    "Scenario": {"train_estimate": None, "test_estimate": None},
    "RatioLink": {"relative": 0.0, "is_log": False},
    "TableMap": {"is_sparse": False},
    "PriorGauge": {"squares": None, "of_negatives": False},
    "Profile": {"levels": ()},
    "Influence": {"stand_in": None},
    "Rows": {"origin": None},
    "Sampling": {"ledger": None, "mismatch": 0.0, "groups": None},
    "Review": {"obstacle": ""},
    "Audit": {"setup": None},
    "Share": {"caution": 1.0, "doubt": (0.0, 0.0), "side": 0},
}
_RENAMED_3 = {"Model": "Predictor", "Inputs": "Schema", "Rows": "PUData", "Estimator": "Snapshot"}


def _shapes_from_3(record: Record) -> None:
    """Give each record the name and the fields of its class."""
    record.fields = fields = _LEFT_OUT_3.get(record.name, {}) | record.fields
    match record.name:
        case "Estimate" if fields["kind"] == "unknown":
            fields["kind"] = "lower_bound"
        case "Scenario":
            fields["train_prior"] = fields.pop("train_estimate") or fields["train_prior"]
            test_prior = fields.pop("test_estimate") or fields["test_prior"]
            fields["test_prior"] = test_prior if fields.pop("has_test_prior") else None
        case "Model":
            match fields["scenario"].fields["train_prior"]:
                case Record(fields={"kind": "lower_bound", "interval": (share, _)}):
                    fields |= {"scenario": None, "marked_share": share}  # it had stood in for none
        case "Predictor" | "Solution":
            fields |= fields.pop("model").fields
        case "Rows":
            marked = fields.pop("marked")
            weights = fields["weights"]
            fields["kind"] = np.where(marked, 0, np.where(weights.get("N", 0) > 0, 2, 1))
            fields["columns"] = np.empty((len(marked), 0))
            fields["schema"] = Record("Schema", {"count": 0, "names": None, "columns": None})
        case "Estimator":
            fields |= fields.pop("attributes")
            prior = fields.pop("train_prior_")
            fields["fit"].fields["prior"] = fields.pop("train_prior_estimate_") or prior
            model = fields["fit"].fields["model"].fields
            # Before version 3, only the estimator said that an equal test prior had been given.
            if fields["params"]["test_prior"] is not None and model["scenario"]:
                given = model["scenario"].fields
                test_prior = given["test_prior"] or given["train_prior"]
                model["scenario"] = Record("Scenario", given | {"test_prior": test_prior})
    record.name = _RENAMED_3.get(record.name, record.name)


#: The changes in their order, each with the last version that needs it.
_STEPS = (2, _from_version_2), (3, _meanings_from_3), (3, _shapes_from_3), (3, _checks_from_3)
