"""PUClassifier against tree models on real tables, in AUC; and its time against the forest's.

30% of the positives among the training rows are marked. The trees learn marked against unmarked,
which ranks rows as the true labels would.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from common import print_header, print_row, timed
from joblib import Parallel, delayed
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from tables import MARKED, TABLES_HELP, as_numbers, table_names, task

import pucvx


def ours(rows, seed):
    model = pucvx.PUClassifier(rows.prior, sampling=rows.sampling, random_state=seed)
    return model.fit(rows.X, rows.marked).decision_function(rows.X_test)


def additive(rows, seed):
    settings = {"loss": "logistic", "basis": "additive", "random_state": seed}
    model = pucvx.RiskClassifier(rows.prior, sampling=rows.sampling, **settings)
    return model.fit(rows.X, rows.marked).decision_function(rows.X_test)


def random_forest(seed):
    return RandomForestClassifier(
        200, min_samples_leaf=20, max_features=0.25, max_samples=0.5, random_state=seed
    )


def forest(rows, seed):
    X, X_test = both(rows, as_numbers)
    return random_forest(seed).fit(X, rows.marked).predict_proba(X_test)[:, 1]


def boosting(rows, seed, labels="marked"):
    X, X_test = both(rows, as_numbers)
    model = HistGradientBoostingClassifier(
        learning_rate=0.05, max_iter=500, max_depth=4, early_stopping=True, random_state=seed
    )
    return model.fit(X, getattr(rows, labels)).decision_function(X_test)


def catboost(rows, seed):
    X, X_test = both(rows, with_levels_as_text)
    train, held = train_test_split(
        range(len(X)), test_size=0.2, stratify=rows.marked, random_state=seed
    )
    model = CatBoostClassifier(
        cat_features=list(X.select_dtypes(exclude="number")),
        early_stopping_rounds=50,
        random_seed=seed,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    y = rows.marked.astype(int)
    model.fit(X.iloc[train], y[train], eval_set=(X.iloc[held], y[held]))
    return model.predict_proba(X_test)[:, 1]


def with_levels_as_text(frame):
    frame = frame.assign(**as_numbers(frame[["date"]])) if "date" in frame else frame
    return frame.fillna(dict.fromkeys(frame.select_dtypes(exclude="number"), "missing"))


def both(rows, encode):
    X = encode(pd.concat([rows.X, rows.X_test]))
    return X.iloc[: len(rows.X)], X.iloc[len(rows.X) :]


METHODS = {
    "`PUClassifier`": ours,
    "`RiskClassifier`, additive": additive,
    "random forest": forest,
    "CatBoost": catboost,
    "histogram boosting": boosting,
    "the same, given every label": lambda rows, seed: boosting(rows, seed, "truth"),
}


def auc(method, name, seed, folder):
    rows = task(name, folder, "one table", np.random.default_rng([seed, 0]))
    with warnings.catch_warnings(action="ignore"):
        return 100 * roc_auc_score(rows.truth_test, METHODS[method](rows, seed))


def print_times():
    X, truth = make_classification(20_000, 100, n_informative=20, weights=[0.8], random_state=0)
    marked = (truth == 1) & (np.random.default_rng(0).random(len(X)) < MARKED)
    model = pucvx.PUClassifier(truth.mean(), sampling="single_sample")
    own, theirs = timed(lambda: model.fit(X, marked), lambda: random_forest(0).fit(X, marked))
    print(f"\n20,000 × 100: {own:.1f} s, {own / theirs:.1f} times the forest's {theirs:.1f} s")


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--tables", type=Path, help=TABLES_HELP)
    arguments.add_argument("--seeds", type=int, nargs=2, default=(0, 4), metavar=("FROM", "TO"))
    arguments.add_argument("--jobs", type=int, default=-1, help="worker processes")
    args = arguments.parse_args()
    names, seeds = table_names(args.tables), range(*args.seeds)
    print_header("method", *names, "mean")
    for method in METHODS:
        jobs = (delayed(auc)(method, *key, args.tables) for key in product(names, seeds))
        table = np.reshape(Parallel(args.jobs)(jobs), (len(names), -1))
        print_row(method, *(f"{mean:.1f}" for mean in (*table.mean(axis=1), table.mean())))
    print_times()
