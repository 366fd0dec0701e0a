"""Everything that a model offers, as plain JSON, so that two releases can be compared."""

import warnings
from dataclasses import astuple

import numpy as np
import pandas as pd

import pucvx

ROWS = np.random.default_rng(0).normal(0.2, 1, (12, 3)).round(2)
MOVE = {"test_prior": 0.45, "cost_fp": 1.5}


def answers(model):
    X = pd.DataFrame(ROWS, columns=list("abc")) if hasattr(model, "feature_names_in_") else ROWS
    with warnings.catch_warnings(action="ignore", category=pucvx.PucvxWarning):
        return plain(of_estimator(model, X) if hasattr(model, "fit") else of_predictor(model, X))


def of_predictor(model, X):
    found = {"coef": model.coef, "intercept": model.intercept, "scenario": astuple(model.scenario)}
    found |= {"scores": model.decision_function(X), "flags": model.predict(X)}
    try:
        found |= {"posterior": model.posterior(X), "ratio": model.density_ratio(X)}
        found |= {"retargeted": model.retarget(**MOVE).decision_function(X)}
    except pucvx.InputError as error:
        found["refusal"] = str(error)
    if isinstance(model, pucvx.Solution):
        names = "objective status solver iterations solve_time history shadow_prices variables"
        found |= {name: getattr(model, name) for name in names.split()}
        found |= {"kkt": astuple(model.kkt)}
        found |= {"duals": {name: [y.shape, y.sum()] for name, y in model.duals.items()}}
    return found


def of_estimator(model, X):
    names = "classes_ pos_label_ n_features_in_ train_prior_ cv_results_ best_params_"
    optional = "feature_names_in_ coef_ intercept_"
    found = {name: getattr(model, name) for name in names.split()}
    found |= {name: getattr(model, name, None) for name in optional.split()}
    found |= {"scores": model.decision_function(X), "flags": model.predict(X)}
    found |= {"score": model.score(X, np.resize(model.classes_, len(X)))}
    found |= {"solution": of_predictor(model.solution_, X), "scenario": astuple(model.scenario_)}
    estimates = {"test": model.estimate_test_prior(X), "train": model.train_prior_estimate_}
    found |= {key: e and [e.value, e.standard_error, e.interval] for key, e in estimates.items()}
    if hasattr(model, "predict_proba"):
        moved = model.retarget(**MOVE)
        found |= {"probabilities": model.predict_proba(X)}
        found |= {"retargeted": [moved.decision_function(X), moved.predict_proba(X)]}
    return found


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def leaves(value, path=""):
    """Return a nested answer as one flat mapping, which `pytest.approx` can compare."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in leaves(item, f"{path}/{key}").items()}
