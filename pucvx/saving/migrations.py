"""Bringing the JSON of an older file up to date, one version at a time, before it is decoded.

A step knows the two formats and none of the classes, so it never has to change.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

#: Whatever `json.loads` returns. A damaged file can hold anything anywhere.
Json: TypeAlias = Any


def upgraded(node: Json, version: int) -> Json:
    """Return the content of a file of `version` as the present version would have it."""
    for step in _STEPS[version - 1 :]:
        node = step(node)
    return node


def _record(name: str, /, **fields: Json) -> dict[str, Json]:
    return {"record": name, "fields": fields}


def _from_version_1(node: Json) -> Json:
    """Give the model a record of its own, and make the estimator one."""
    if "dict" not in node:
        return _predictor_from_1(node)
    estimator = node["dict"]
    attributes = estimator["fitted"]["dict"] | {"feature_names_in_": estimator["feature_names"]}
    if names := estimator["feature_names"]:  # those of an Arrow table were kept only there
        attributes["solution_"]["fields"]["inputs"]["fields"]["names"] = {"tuple": names["labels"]}
    attributes["solution_"] = _predictor_from_1(attributes["solution_"])
    gauge = attributes.pop("_gauge")["fields"]
    del gauge["train_prior"]  # the model's scenario has it
    models = {"tuple": [_model_from_1(model) for model in gauge["models"]["tuple"]]}
    fit = _record(
        "Fit",
        model=_model_from_1(attributes.pop("_predictor")),
        gauge=_record("PriorGauge", **gauge | {"models": models}),
    )
    name, params = estimator["estimator"], estimator["params"]
    return _record("Estimator", name=name, params=params, attributes={"dict": attributes}, fit=fit)


_MODEL_FIELDS_1 = ("coef", "intercept", "scenario", "basis", "inputs", "link")


def _predictor_from_1(node: Json) -> Json:
    rest = {name: value for name, value in node["fields"].items() if name not in _MODEL_FIELDS_1}
    if "variables" in rest:
        rest["variables"] = rest["variables"] or {"dict": {}}
    return _record(node["record"], model=_model_from_1(node), **rest)


def _model_from_1(node: Json) -> Json:
    fields = {name: node["fields"][name] for name in _MODEL_FIELDS_1}
    if isinstance(fields["link"], str):
        fields["link"] = _record("NoLink", reason=fields["link"])
    return _record("Model", **fields)


def _everywhere(change: Callable[[dict[str, Json]], None], node: Json) -> Json:
    """Return a copy of some JSON in which each object has been changed, from the leaves up."""
    if isinstance(node, list):
        return [_everywhere(change, item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _everywhere(change, item) for key, item in node.items()}
    change(node)
    return node


def _from_version_2(node: dict[str, Json]) -> None:
    """Say in fields what version 2 left to be inferred, and part the rows from their design."""
    match node:
        case {"record": "Scenario", "fields": dict(fields)}:
            train, test = (
                (fields[f"{when}_prior"], fields.get(f"{when}_estimate"))
                for when in ("train", "test")
            )
            fields["has_test_prior"] = train != test
        case {"record": "Estimate", "fields": dict(fields)}:
            kinds = (kind for start, kind in _KINDS_2 if fields["assumption"].startswith(start))
            fields["kind"] = next(kinds, "measured")
        case {"record": "HeldOut", "fields": {"rows": {"fields": dict(rows)}} as fields}:
            design = {name: rows.pop(name) for name in ("single_sample", "inflation", "propensity")}
            fields["fold"], rows["sampling"] = rows.pop("fold"), _record("Sampling", **design)


#: How the `assumption` of each kind of estimate began in version 2.
_KINDS_2 = (
    ("Given,", "given"),
    ("An upper bound,", "upper_bound"),
    ("The audit suggests biased marking", "biased_marks"),
    ("The training prior is only an upper bound", "best_case"),
    ("The training prior is suspect", "suspect"),
)


def _from_version_3(node: dict[str, Json]) -> None:
    """Give each risk's link its own numbers, and say what estimators and audits assumed.

    Up to version 3, a risk was made convex by moving k from c to a, and its loss was not tilted.
    """
    match node:
        case {"record": "RiskLink", "fields": dict(fields)}:
            scenario = fields["scenario"]["fields"]
            train, test = scenario["train_prior"], scenario["test_prior"]
            a = scenario["cost_fn"] * test
            d = scenario["cost_fp"] * (1 - test) / (1 - train)
            c = train * d
            lean = fields.pop("lean", None)
            k = max((c - a) / 2, 0) if lean is None else lean * (a + c)
            fields |= {"gain": (a + k) / d, "imbalance": (a + 2 * k - c) / d, "tilt": 0.5}
        case {"record": "Estimator", "fields": {"params": {"dict": dict(params)}}}:
            params["assume_random"] = True
        case {"record": "Column", "fields": dict(fields)}:
            fields |= _guard_from_3(fields)
        case {"record": "Identity", "fields": dict(fields)}:
            names, landmarks = fields["keys"], fields["landmarks"]
            fields["keys"] = names and _record("Keys", names=names)
            fields["landmarks"] = {"tuple": [landmarks] if landmarks else []}
        case {"record": "Setup", "fields": {"draft": draft, "rows": rows}}:
            is_single = rows["fields"]["sampling"]["fields"]["single_sample"]
            identity = draft["fields"]["identity"]["fields"]
            identity["sampling"] = "single_sample" if is_single else "two_sample"


def _guard_from_3(column: dict[str, Json]) -> dict[str, float]:
    """Return what the guard for batches needs, from what version 3 knew of a column."""
    at_midnight, term_rate = column.pop("at_midnight", 1.0), column.pop("term_rate", 0.0)
    strange, (least, *_) = column["strange"], column["span"]["tuple"] or [0.0]
    match column["kind"]:
        case "category":
            had_gaps = "" in column["levels"]["tuple"]
            return {"small": 0.0, "usual_gaps": 1.0 * had_gaps, "usual_odd": strange}
        case "text":
            return {"small": term_rate / 5, "usual_gaps": strange, "usual_odd": 0.02}
        case "date":
            return {"small": 0.0, "usual_gaps": strange, "usual_odd": at_midnight}
    return {"small": max(least, 0) / 3, "usual_gaps": strange, "usual_odd": 0.0}


#: The step from each version to the next, the first being from version 1.
_STEPS: list[Callable[[Json], Json]] = [
    _from_version_1,
    partial(_everywhere, _from_version_2),
    partial(_everywhere, _from_version_3),
]
