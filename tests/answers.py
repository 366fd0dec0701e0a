"""Everything that a model offers, as plain JSON, so that two releases can be compared."""

import warnings
from dataclasses import astuple

import numpy as np
import pandas as pd
from scipy import sparse

import pucvx

ROWS = np.random.default_rng(0).normal(0.2, 1, (12, 3)).round(2)
MOVE = {"test_prior": 0.45, "cost_fp": 1.5}


def answers(model):
    X = pd.DataFrame(ROWS, columns=list("abc")) if hasattr(model, "feature_names_in_") else ROWS
    with warnings.catch_warnings(action="ignore", category=pucvx.PucvxWarning):
        return plain(of_estimator(model, X) if hasattr(model, "fit") else of_predictor(model, X))


def table(n_rows):
    """Return rows of every kind of column, by arithmetic that no library's generator can change."""
    i = np.arange(n_rows)
    columns = {
        "amount": np.where(i % 11 == 0, np.nan, np.sin(i) + 2 * (i % 3 == 0)),
        "price": [f"${k * 37 % 100}.50" for k in i],
        "shop": [f"shop {k * k % 23}" for k in i],
        "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(i * 7 % 90, "D")).strftime("%d.%m.%Y"),
    }
    return pd.DataFrame(columns)


def hashed(n_rows):
    i = np.arange(n_rows)
    words = np.column_stack([i % 3, 100 + i * i % 17, 9000 + i % 5]).ravel()
    return sparse.csr_array(
        (np.ones(3 * n_rows), words, 3 * np.arange(n_rows + 1)), (n_rows, 2**15)
    )


def later_answers(model):
    """Return what a file of version 2 or later offers."""
    with warnings.catch_warnings(action="ignore", category=pucvx.PucvxWarning):
        if isinstance(model, pucvx.Audit):
            # Those files were written when every audit took the marks for a random sample.
            prior = model.estimate(model.rows % 3 == 0, assume_random=True)
            return plain([model.rows, interval(prior)])
        if not hasattr(model, "fit"):
            return plain([of_predictor(model, ROWS), model.scenario_weights])
        X = {3: ROWS, 4: table(12), 2**15: hashed(12)}[model.n_features_in_]
        report, review = model.report(), model.review(X, None, 3)
        estimates = report.train_prior, report.recall, report.auc, review.expected_hits
        found = {"estimates": [*map(interval, (*estimates, model.estimate_test_prior(X)))]}
        found |= {"scores": model.decision_function(X), "drift": model.check_drift(X).p_value}
        found |= {"moved": model.retarget(alert_rate=0.2).decision_function(X)}
        found |= {"parts": model.explain(X).sum(axis=1), "top": model.feature_importances_.max()}
        return plain(found)


def notes(n_rows):
    """Return `table` with a column of free text, and the rows' true labels and biased marks."""
    words = "the pump was checked and found in good order on site today".split()  # noqa: SIM905
    texts = [
        " ".join([*(words[(k * k + j * k // 7 + j) % 12] for j in range(6)), f"unit {k % 50}"])
        + (" leaks" if k % 6 == 0 else "")
        for k in range(n_rows)
    ]
    truth = np.arange(n_rows) % 3 == 0
    return table(n_rows).assign(note=texts), truth, truth & (np.sin(np.arange(n_rows)) > 0)


def answers_with_checks(model):
    """Return what a file of version 3 or later offers."""
    X, truth, _ = notes(240)
    with warnings.catch_warnings(action="ignore", category=pucvx.PucvxWarning):
        match model:
            case pucvx.Checks():
                return plain(model.to_frame().astype(float).to_numpy())
            case pucvx.Audit() | pucvx.Review():
                is_audit, verdicts = isinstance(model, pucvx.Audit), truth[model.rows]
                figure = model.estimate(verdicts) if is_audit else model.expected_hits
                return [interval(figure), answers_with_checks(model.record(verdicts))]
            case pucvx.Solution():
                return plain([of_predictor(model, ROWS), model.lam, model.l1, model.method])
        report, batch = model.report(), X[:12]
        found = {"scores": model.decision_function(batch), "ratio": model.density_ratio(batch)}
        found |= {"parts": model.explain(batch), "leaks": model.terms("note")["leaks"]}
        found |= {"moved": model.retarget(recall=0.7).decision_function(batch)}
        found |= {"report": [interval(report.recall), interval(report.auc)]}
        found |= {"drift": model.check_drift(X[:60]).p_value}
        if model.train_prior is not None:
            estimates = report.remaining, model.estimate_test_prior(X[:60])
            found |= {"estimates": [*map(interval, estimates)]}
        return plain(found)


def export(n_rows):
    """Return `notes` under ids, in reverse order and without its first rows."""
    X, truth, marked = notes(n_rows)
    ids = pd.Index([f"case {k}" for k in range(n_rows)], name="id")
    parts = X.set_index(ids), pd.Series(truth, ids), pd.Series(marked, ids)
    return tuple(part.iloc[: n_rows // 20 : -1] for part in parts)


def spiral(n_rows):
    angle = np.arange(n_rows) * 0.618 % 1 * 9
    return np.column_stack([angle * np.sin(angle), angle * np.cos(angle), np.sin(angle * 400)])


def answers_by_name(model, checks):
    """Return what a file of version 4 or later offers, beside the `checks` saved with it."""
    X, truth, marked = export(400)
    match model:
        case pucvx.Checks():
            frame = model.to_frame().astype(float)
            return plain([list(frame.index), frame.to_numpy()])
        case pucvx.Audit() | pucvx.Review() | pucvx.Recheck():
            return answers_by_name(model.record(truth[model.to_frame().index]), checks)
        case pucvx.Predictor():
            return plain(of_predictor(model, ROWS))
        case _ if model.n_features_in_ == 3:
            return plain([model.decision_function(spiral(12)), model.explain(spiral(12))])
    report = model.report()
    found = {"scores": model.decision_function(X[:12]), "parts": model.explain(X[:12])}
    found |= {"report": [interval(report.recall), interval(report.auc)]}
    if model.train_prior is None:
        return plain(found | {"list": model.review(X, marked, 10).rows})
    review = model.review(X, marked, 10, checks=checks)
    estimates = report.train_prior, report.remaining, review.expected_hits
    return plain(found | {"list": review.rows, "estimates": [*map(interval, estimates)]})


def interval(estimate):
    return [estimate.value, *estimate.interval]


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
