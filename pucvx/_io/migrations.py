"""Bringing the JSON of an older file up to date, one version at a time, before it is decoded.

A step knows the two formats and none of the classes, so it never has to change.
"""

from collections.abc import Callable
from typing import Any


def upgraded(node: Any, version: int) -> Any:
    """Return the content of a file of `version` as the present version would have it."""
    for step in _STEPS[version - 1 :]:
        node = step(node)
    return node


def _record(name: str, /, **fields: Any) -> dict[str, Any]:
    return {"record": name, "fields": fields}


def _from_version_1(node: Any) -> Any:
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


def _predictor_from_1(node: Any) -> Any:
    rest = {name: value for name, value in node["fields"].items() if name not in _MODEL_FIELDS_1}
    if "variables" in rest:
        rest["variables"] = rest["variables"] or {"dict": {}}
    return _record(node["record"], model=_model_from_1(node), **rest)


def _model_from_1(node: Any) -> Any:
    fields = {name: node["fields"][name] for name in _MODEL_FIELDS_1}
    if isinstance(fields["link"], str):
        fields["link"] = _record("NoLink", reason=fields["link"])
    return _record("Model", **fields)


#: The step from each version to the next, the first being from version 1.
_STEPS: list[Callable[[Any], Any]] = [_from_version_1]
