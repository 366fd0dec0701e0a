"""PUClassifier against a random forest on everyday tables: time to fit and to predict, and AUC.

Each table is cut to at most 6,000 training rows, and 30% of their positives are marked. Both sides
run on one thread. Both start from the data frame: the forest is a pipeline that encodes it.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from common import print_header, print_row, timed
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from tables import TABLES_HELP, as_numbers, table_names, task
from threadpoolctl import threadpool_limits
from trees import random_forest

import pucvx

MOST_ROWS = 6000


def everyday(name, folder, seed):
    rows = task(name, folder, "one table", np.random.default_rng([seed, 0]))
    cut = {field: getattr(rows, field)[:MOST_ROWS] for field in ("X", "marked", "weight", "truth")}
    return rows._replace(**cut)


def forest_on_frames(X, seed):
    """Return the forest of trees.py, behind a pipeline that encodes a table as it is there."""
    numbers, dates = X.select_dtypes("number").columns, X.columns.intersection(["date"])
    levels = OneHotEncoder(max_categories=21, handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (SimpleImputer(strategy="median", add_indicator=True), numbers),
        (FunctionTransformer(as_numbers), dates),
        remainder=levels,
    )
    return make_pipeline(encoder, random_forest(seed))


def compared(rows, seed):
    """Return our figures and the forest's: seconds to fit, for a batch and for a row, and AUC."""
    ours = pucvx.PUClassifier(rows.prior, sampling="single_sample", random_state=seed)
    forest = forest_on_frames(rows.X, seed)
    fit = timed(
        lambda: ours.fit(rows.X, rows.marked), lambda: forest.fit(rows.X, rows.marked), repeats=2
    )

    def predicting(count, repeats):
        X = rows.X_test[:count]
        return timed(
            lambda: ours.predict_proba(X), lambda: forest.predict_proba(X), repeats=repeats
        )

    scores = ours.decision_function(rows.X_test), forest.predict_proba(rows.X_test)[:, 1]
    auc = [100 * roc_auc_score(rows.truth_test, each) for each in scores]
    return np.array([fit, predicting(MOST_ROWS, 3), predicting(1, 20), auc])


def cells(figures):
    *times, auc = figures
    pairs = (f"{1000 * own:.3g} ms, {own / theirs:.2g}×" for own, theirs in times[1:])
    return f"{times[0][0]:.2g} s, {times[0][0] / times[0][1]:.1f}×", *pairs, *np.round(auc, 1)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--tables", type=Path, help=TABLES_HELP)
    arguments.add_argument("--seeds", type=int, nargs=2, default=(0, 2), metavar=("FROM", "TO"))
    args = arguments.parse_args()
    print_header("table", "fit", "predict a batch", "predict one row", "AUC", "the forest's AUC")
    means = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in table_names(args.tables):
            runs = [compared(everyday(name, args.tables, s), s) for s in range(*args.seeds)]
            means.append(np.mean(runs, axis=0))
            print_row(name, *cells(means[-1]))
    print_row("mean", *cells(np.mean(means, axis=0)))
