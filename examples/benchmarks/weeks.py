"""Reviews that last, on real tables: rows that come and go, verdicts that are wrong, and refits.

`changing` follows a table through three weeks. Each brings new rows, with more positives among
them, and new marks, and loses the oldest rows. `mistakes` flips 5% of an audit's verdicts and gets
second opinions. `refits` times a warm start.
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from marks import WAYS, judged, task
from sklearn.metrics import roc_auc_score
from tables import TABLES_HELP, table_names
from threadpoolctl import threadpool_limits
from trust import MODELS, print_means, true_figures

import pucvx

HOW = {"sampling": "single_sample"}
#: Each week's table lies between these shares of all rows.
WEEKS = (0, 0.6), (0.05, 0.8), (0.1, 1)
#: In each week, this share of the unmarked positives gets a mark.
LATE = 0.08
WRONG, CHECKED, RECHECKED = 0.05, 500, 150


def reported(model, rows, prior):
    """Judge the prior, and the report at a tenth of the rows flagged."""
    found = judged("prior", model.train_prior_estimate_, prior, unit=prior)
    found["prior: squared error"] = (model.train_prior_ / prior - 1) ** 2
    model = model.retarget(alert_rate=0.1, test_prior=rows.prior)
    truths, report = true_figures(model.decision_function(rows.X_test), rows), model.report()
    for name in "recall", "precision", "false_positive_rate", "auc":
        found |= judged(name, getattr(report, name), *truths[name])
    return found


def changing(rows, model, seed, rng):
    order = np.argsort(rng.random(len(rows.X)) + 0.15 * rows.truth)
    X = rows.X.iloc[order].rename_axis("id")
    y, truth = (pd.Series(each[order], X.index) for each in (rows.marked, rows.truth))
    checks = None
    for start, end in WEEKS:
        now = rng.permutation(X.index[int(start * len(X)) : int(end * len(X))])
        if checks is None:
            plan = pucvx.plan_audit(X.loc[now], y[now], 200, random_state=seed, **HOW)
        else:
            model.fit(X.loc[now], y[now], checks=checks)
            plan = model.review(X.loc[now], y[now], 150, checks=checks, explore=0.5)
        verdicts = plan.record(truth[plan.to_frame().index])
        checks = verdicts if checks is None else checks + verdicts
        y[now] |= truth[now] & (rng.random(len(now)) < LATE)
    review = model.fit(X.loc[now], y[now], checks=checks).review(
        X.loc[now], y[now], 50, checks=checks
    )
    hidden = (truth & ~y)[now]
    left = hidden.drop(checks.to_frame().index, errors="ignore").sum()
    found = judged("remaining", model.report().remaining, left, unit=hidden.sum())
    found |= judged("hits", review.expected_hits, truth[now].iloc[review.rows].sum(), unit=50)
    return found | reported(model, rows, truth[now].mean())


def mistakes(rows, model, seed, rng):
    audit = pucvx.plan_audit(rows.X, rows.marked, CHECKED, random_state=seed, **HOW)
    right = rows.truth[audit.rows]
    said = right ^ (rng.random(CHECKED) < WRONG)
    found = {}
    for name, verdicts in ("perfect verdicts", right), ("first verdicts", said):
        prior = audit.estimate(verdicts)
        found |= judged(f"{name}, prior", prior, rows.prior, unit=rows.prior)
        found[f"{name}, prior: squared error"] = (prior / rows.prior - 1) ** 2
    checks = audit.record(said)
    again = checks.plan_recheck(RECHECKED, random_state=seed)
    checks += again.record(rows.truth[again.rows])
    review = model.fit(rows.X, rows.marked, checks=checks).review(
        rows.X, rows.marked, 50, checks=checks
    )
    hidden = rows.truth & ~rows.marked
    left = hidden.sum() - hidden[checks.to_frame().query("verdict")["row"]].sum()
    found |= judged("remaining", model.report().remaining, left, unit=hidden.sum())
    found |= judged("hits", review.expected_hits, rows.truth[review.rows].sum(), unit=50)
    return found | reported(model, rows, rows.prior)


def refits(rows, model, seed, rng):
    audit = pucvx.plan_audit(rows.X, rows.marked, 200, random_state=seed, **HOW)
    checks = audit.record(rows.truth[audit.rows])
    model.set_params(warm_start=True).fit(rows.X, rows.marked, checks=checks)
    review = model.review(rows.X, rows.marked, 100, checks=checks, explore=0.2)
    checks += review.record(rows.truth[review.rows])
    found = {}
    for name in "warm", "cold":
        start = time.process_time()
        model.set_params(warm_start=name == "warm").fit(rows.X, rows.marked, checks=checks)
        found[f"{name}: seconds"] = time.process_time() - start
        found[f"{name}: AUC %"] = roc_auc_score(
            rows.truth_test, model.decision_function(rows.X_test)
        )
    return found | {"warm over cold": found["warm: seconds"] / found["cold: seconds"]}


WORK = {each.__name__: each for each in (changing, mistakes, refits)}


def trial(seed, way, name, args):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([seed, *map(ord, way + name)])
    model = MODELS[args.model]("auto", random_state=seed)
    with threadpool_limits(1):
        found = WORK[args.work](task(name, way, args, rng), model, seed, rng)
    return {"setting": way, "table": name} | {key: float(value) for key, value in found.items()}


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("work", choices=WORK)
    arguments.add_argument("--tables", type=Path, help=TABLES_HELP)
    arguments.add_argument("--model", choices=MODELS, default="logistic")
    arguments.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    arguments.add_argument("--rare", action="store_true", help="thin the positives to 2%%")
    arguments.add_argument("--seeds", type=int, nargs=2, default=(0, 3), metavar=("FROM", "TO"))
    arguments.add_argument("--jobs", type=int, default=-1, help="worker processes")
    args = arguments.parse_args(namespace=argparse.Namespace(two_samples=False))
    keys = product(range(*args.seeds), args.ways, table_names(args.tables))
    runs = pd.DataFrame(Parallel(args.jobs)(delayed(trial)(*key, args) for key in keys))
    print_means(runs, "setting")
    print(runs.mean(numeric_only=True).round(3).to_string())
