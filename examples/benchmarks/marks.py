"""What checked rows give, on real tables whose marks are random, biased or natural.

Each run audits some rows, fits with the verdicts, and is judged on labels that it was not shown.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from tables import MARKED, RARE, TABLES_HELP, Task, as_numbers, load_table, table_names
from trust import MODELS, covers, print_means, scorer, true_figures, true_rates

import pucvx
from pucvx import metrics

WAYS = ("random", "blatant", "against a column", "a blind spot", "a rule")
TRAINING_ROWS, TEST_ROWS = 6000, 10_000
FLOOR, LISTED, BATCH = 0.8, 50, 1000
#: The loop: an audit of so many rows, and then so many reviews.
FIRST_AUDIT, ROUNDS = 150, 5


def standing(values, rng):
    """Return each value's rank from 0 to 1, with ties in random order."""
    return (np.lexsort((rng.random(len(values)), values)).argsort() + 0.5) / len(values)


def marks(X, truth, way, rng):
    """Mark about 30% of the positives in one of the `WAYS`."""
    X = as_numbers(X)
    telling = X.corrwith(pd.Series(truth, X.index)).fillna(0).sort_values(key=abs, ascending=False)
    pointed = standing(np.sign(telling.iloc[0]) * X[telling.index[0]][truth].to_numpy(), rng)
    chance = np.full(truth.sum(), MARKED)
    if way == "blatant":
        forest = RandomForestClassifier(50, min_samples_leaf=10, oob_score=True, random_state=0)
        score = forest.fit(X, truth).oob_decision_function_[truth, 1]
        chance = 3 * MARKED * standing(score, rng) ** 2
    elif way == "against a column":
        chance = 3 * MARKED * (1 - pointed) ** 2
    elif way == "a blind spot":
        chance = (pointed < 0.6) * MARKED / 0.6
    elif way == "a rule":
        columns = X[telling.index[:2]]
        tree = DecisionTreeClassifier(max_depth=3, min_samples_leaf=20, random_state=0)
        score = tree.fit(columns, truth).predict_proba(columns)[truth, 1]
        chance = standing(score, rng) > 1 - MARKED
    elif way == "a sharp rule":  # it catches every positive beyond a value of one column
        pointing = (np.sign(telling[name]) * X[name][truth] for name in telling.index)
        caught = (column >= column.quantile(1 - MARKED) for column in pointing)
        chance = next(each for each in caught if each.mean() < 2 * MARKED).to_numpy()
    marked = truth.copy()
    marked[truth] = rng.random(len(chance)) < chance
    return marked


def task(name, way, args, rng):
    """Train on 60% of a table, at most 6,000 rows. A column 'marked' gives natural marks."""
    X, truth = load_table(name, args.tables)
    order = rng.permutation(len(truth))
    if args.rare:
        keep = RARE / (1 - RARE) * (~truth).sum() / truth.sum()
        order = order[~truth[order] | (rng.random(len(order)) < keep)]
    train, test = np.split(order, [min(int(0.6 * len(order)), TRAINING_ROWS)])
    if "marked" in X:
        X, marked = X.drop(columns="marked"), X["marked"].to_numpy()[train] == 1
    else:
        marked = marks(X.iloc[train], truth[train], way, rng)
    weight, test = np.ones(len(train)), test[:TEST_ROWS]
    if args.two_samples:  # P comes from one third of the rows, and U is the others
        weight = 1.0 * np.where(rng.random(len(train)) < 1 / 3, marked, -1)
        train, marked, weight = (
            train[weight != 0],
            weight[weight != 0] > 0,
            abs(weight[weight != 0]),
        )
    setting = "two samples" if args.two_samples else way
    return Task(X.iloc[train], marked, weight, truth[train], X.iloc[test], truth[test], setting, {})


def judged(name, estimate, truth, error=0.0, unit=1.0):
    """Return whether an interval covers, and its width in a `unit`."""
    width = np.ptp(estimate.interval) / unit
    return {f"{name}: covers %": covers(estimate, truth, error), f"{name}: width": width}


def floor(model, rows, score):
    try:
        promised = model.retarget(recall=FLOOR, confidence=0.95)
    except pucvx.InputError:
        return {"floor: refused %": True}
    rates = true_rates(score(promised), rows)
    return {
        "floor: refused %": False,
        "floor: holds %": rates["recall"][0] >= FLOOR,
        "floor: mean recall %": rates["recall"][0],
        "floor: mean alert rate %": rates["alert_rate"][0],
    }


def figures(model, rows, score):
    """Judge the report at the threshold that aims at a recall of 0.8, and the caps on the rates."""
    aimed, prior = model.retarget(recall=FLOOR), model.train_prior_estimate_
    found = {"prior: error %": abs(prior / rows.prior - 1)}
    found |= judged("prior", prior, rows.prior, unit=rows.prior)
    truths, report = true_figures(score(aimed), rows), aimed.report()
    for name in "recall", "precision", "false_positive_rate", "auc":
        found |= judged(name, getattr(report, name), *truths[name])
    capped = score(model.retarget(false_positive_rate=0.1, confidence=0.95))
    rate, error = true_rates(capped, rows)["false_positive_rate"]
    found["cap on false alarms: holds %"] = rate <= 0.1
    found["cap on false alarms: holds within the test rows' error %"] = rate <= 0.1 + error
    found["cap on false alarms: mean rate %"] = rate
    return found | {"called biased %": "biased." in str(report)}


def by_group(model, rows, score):
    """Judge the reports of two groups: the rows above and below the median of a varied column."""
    if not len(variety := rows.X.select_dtypes("number").nunique()):
        return {}
    column = variety.idxmax()
    train, test = (X[column].to_numpy() > rows.X[column].median() for X in (rows.X, rows.X_test))
    aimed, results = model.retarget(alert_rate=0.2), []
    for side, report in aimed.report(by=train).items():
        own, new = train == side, test == side
        part = Task(None, *(each[own] for each in rows[1:4]), None, rows.truth_test[new], *rows[6:])
        if len(set(part.truth_test)) == 2:
            truths = true_figures(score(aimed)[new], part) | {"train_prior": (part.prior,)}
            results += [covers(getattr(report, name), *truth) for name, truth in truths.items()]
    return {"groups: cover %": np.mean(results), "groups: width": np.ptp(report.recall.interval)}


def without_prior(model, rows):
    """Judge the report of a model that has neither a prior nor checks."""
    score = scorer(model.set_params(train_prior=None).fit(rows.X, rows.marked), rows)
    truths, report = true_figures(score(model), rows), model.report()
    found = {"no prior, AUC %": truths["auc"][0]}
    for name in "recall", "alert_rate", "auc":
        found |= judged(f"no prior, {name}", getattr(report, name), *truths[name])
    return found


def later_batch(model, rows, rng):
    prior, truth = rng.uniform(0.02, 0.6), rows.truth_test
    chances = np.where(truth, prior / truth.sum(), (1 - prior) / (~truth).sum())
    size = int(min(BATCH, 0.5 / chances.max()))
    count = rng.binomial(size, prior)
    groups = (rng.permutation(np.flatnonzero(each)) for each in (truth, ~truth))
    batch = np.append(next(groups)[:count], next(groups)[: size - count])
    return judged("test prior", model.estimate_test_prior(rows.X_test.iloc[batch]), prior)


def finding(model, rows, checks, explore=0.0):
    """Return a review, and how its expected hits and the count of those that remain did."""
    review = model.review(rows.X, rows.marked, LISTED, checks=checks, explore=explore)
    found = judged("hits", review.expected_hits, rows.truth[review.rows].sum(), unit=LISTED)
    hidden = (rows.truth & ~rows.marked).sum()
    left = hidden - checks.to_frame()["verdict"].sum()
    return review, found | judged("remaining", model.report().remaining, left, unit=max(hidden, 1))


def of_metrics(rows, checks, rng):
    """Judge the metrics of a rule that has seen no label: a noisy copy of the truth."""
    scores = rows.truth + rng.normal(size=len(rows.truth))
    inside = ~rows.marked | (rows.sampling == "single_sample")
    truth, flags = rows.truth[inside], scores[inside] > 0.5
    known = {"scenario": pucvx.Scenario(0.999), "sampling": rows.sampling, "checks": checks}
    results = [
        covers(metrics.recall(rows.marked, scores > 0.5, **known), flags[truth].mean()),
        covers(metrics.precision(rows.marked, scores > 0.5, **known), truth[flags].mean()),
        covers(metrics.auc(rows.marked, scores, **known), roc_auc_score(truth, scores[inside])),
    ]
    return {"metrics: cover %": np.mean(results)}


def audited(rows, model, n, seed):
    audit = pucvx.plan_audit(rows.X, rows.marked, n, sampling=rows.sampling, random_state=seed)
    checks = audit.record(rows.truth[audit.rows])
    return audit, checks, model.fit(rows.X, rows.marked, checks=checks)


def with_marks_alone(model, rows, prior):
    """Judge the model of a user who wrongly vouches for the marks."""
    model.set_params(train_prior=prior, assume_random=True).fit(rows.X, rows.marked)
    score = scorer(model, rows)
    found = {"AUC %": roc_auc_score(rows.truth_test, score(model))}
    found |= floor(model, rows, score) | by_group(model, rows, score)
    return {f"no checks, {key}": value for key, value in found.items()}


def once(rows, model, args, seed, rng):
    """Audit and fit once, beside the model that has only the audit's prior."""
    audit, checks, model = audited(rows, model, args.checks, seed)
    score = scorer(model, rows)
    found = {"AUC %": roc_auc_score(rows.truth_test, score(model))}
    found |= floor(model, rows, score) | figures(model, rows, score)
    found |= finding(model, rows, checks)[1] | later_batch(model, rows, rng)
    found |= of_metrics(rows, checks, rng) | by_group(model, rows, score)
    for flag in False, True:
        prior = audit.estimate(rows.truth[audit.rows], assume_random=flag)
        found |= judged(f"audit, assume_random={flag}", prior, rows.prior, unit=rows.prior)
    if args.unchecked:
        forest = RandomForestClassifier(200, min_samples_leaf=5, random_state=seed)
        X = as_numbers(pd.concat([rows.X, rows.X_test]))
        chances = forest.fit(X[: len(rows.X)], rows.truth).predict_proba(X[len(rows.X) :])
        found["a forest with every label, AUC %"] = roc_auc_score(rows.truth_test, chances[:, 1])
        try:
            found |= with_marks_alone(model, rows, prior) | {"no checks, refused %": False}
        except pucvx.InputError:  # the marks refute that prior, or a column gives them away
            return found | {"no checks, refused %": True}
        found |= without_prior(model, rows)
    return found


def forest_hits(rows, checked, seed):
    """Return the hits of a forest that takes marks and finds for positive, and is refitted."""
    X, hits = as_numbers(rows.X), 0
    for _ in range(ROUNDS):
        known = rows.marked | (checked & rows.truth)
        forest = RandomForestClassifier(200, min_samples_leaf=5, random_state=seed).fit(X, known)
        score = np.where(rows.marked | checked, -1, forest.predict_proba(X)[:, 1])
        listed = np.argsort(-score)[:LISTED]
        checked[listed], hits = True, hits + rows.truth[listed].sum()
    return hits


def loop(rows, model, args, seed, rng):
    """Audit, and then review and refit round after round."""
    audit, checks, model = audited(rows, model, FIRST_AUDIT, seed)
    rounds, hits = [], 0
    for _ in range(ROUNDS):
        review, found = finding(model, rows, checks, args.explore)
        rounds.append(found)
        checks, hits = (
            checks + review.record(rows.truth[review.rows]),
            hits + rows.truth[review.rows].sum(),
        )
        model.fit(rows.X, rows.marked, checks=checks)
    rival = forest_hits(rows, np.isin(np.arange(len(checks)), audit.rows), seed)
    score = scorer(model, rows)
    found = pd.DataFrame([*rounds, finding(model, rows, checks)[1]]).astype(float).mean().to_dict()
    found |= floor(model, rows, score) | figures(model, rows, score)
    return {"hits": hits, "hits of a forest": rival} | found


def trial(seed, way, name, args):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([seed, *map(ord, way + name)])
    rows = task(name, way, args, rng)
    model = MODELS[args.model]("auto", sampling=rows.sampling, random_state=seed)
    model.set_params(warm_start=args.loop)
    found = (loop if args.loop else once)(rows, model, args, seed, rng)
    key = {"setting": way, "table": name, "seed": seed}
    return key | {key: float(value) for key, value in found.items()}


def parser():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--tables", type=Path, help=TABLES_HELP)
    arguments.add_argument("--model", choices=MODELS, default="pu")
    arguments.add_argument("--ways", nargs="+", choices=(*WAYS, "natural"), default=WAYS)
    arguments.add_argument("--checks", type=int, default=300, help="rows in the audit")
    arguments.add_argument("--rare", action="store_true", help="thin the positives to 2%%")
    arguments.add_argument("--two-samples", action="store_true")
    arguments.add_argument(
        "--unchecked",
        action="store_true",
        help="also fit with no checks, no prior, and every label",
    )
    arguments.add_argument("--loop", action="store_true", help="five reviews after a small audit")
    arguments.add_argument("--explore", type=float, default=0.0, help="in each of those reviews")
    arguments.add_argument("--seeds", type=int, nargs=2, default=(0, 10), metavar=("FROM", "TO"))
    arguments.add_argument("--jobs", type=int, default=-1, help="worker processes")
    arguments.add_argument("--output", type=Path, help="a CSV file of the runs, to resume from")
    return arguments


def all_runs(args):
    """Return every run. Each goes to the output as it ends, and those already there are kept."""
    path = args.output
    runs = pd.read_csv(path).to_dict("records") if path and path.exists() else []
    done = {(run["seed"], run["setting"], run["table"]) for run in runs}
    keys = product(range(*args.seeds), args.ways, table_names(args.tables))
    jobs = (delayed(trial)(*key, args) for key in keys if key not in done)
    for run in Parallel(args.jobs, return_as="generator")(jobs):
        runs.append(run)
        if path:
            pd.DataFrame(runs).to_csv(path, index=False)
    return pd.DataFrame(runs).drop(columns="seed")


if __name__ == "__main__":
    runs = all_runs(parser().parse_args())
    print_means(runs, "setting")
    print_means(runs, "table")
    print(runs.mean(numeric_only=True).round(3).to_string())
