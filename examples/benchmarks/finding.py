"""How many rare positives a few lists find, against classifiers that are retrained on their finds.

Tables are thinned to 2.5% positives, of which about 30% are marked, and three lists of 100 are
reviewed. With `--abstracts`, screening goes from five known papers to a recall of 95%.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from marks import marks
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC
from tables import TABLES_HELP, as_numbers, load_table, table_names

import pucvx

WAYS = ("a sharp rule", "random", "a rule", "a blind spot")
ROWS, SHARE, LISTS, LISTED = 6000, 0.025, 3, 100
#: Abstracts are read in lists of this share of all, from so many known ones, up to this recall.
STEP, KNOWN, RECALL = 0.04, 5, 0.95


def thinned(name, folder, way, rng):
    X, truth = load_table(name, folder)
    keep = SHARE / (1 - SHARE) * (~truth).sum() / truth.sum()
    rows = rng.permutation(np.flatnonzero(~truth | (rng.random(len(X)) < keep)))[:ROWS]
    return X.iloc[rows], marks(X.iloc[rows], truth[rows], way, rng), truth[rows]


def our_lists(X, marked, truth, k, prior, seed):
    """Yield the rows of one list after another."""
    model = pucvx.PUClassifier(prior, sampling="single_sample", warm_start=True, random_state=seed)
    checks, n_open = None, np.count_nonzero(~marked)
    while n_open:
        review = model.fit(X, marked, checks=checks).review(
            X, marked, min(k, n_open), checks=checks
        )
        yield review.rows
        found = review.record(truth[review.rows])
        checks, n_open = found if checks is None else checks + found, n_open - len(review.rows)


def rival_lists(model, features, marked, truth, k):
    """Do the same for a classifier of the known positives against all other rows."""
    seen = marked.copy()
    while not seen.all():
        model.fit(features, seen & truth)
        is_forest = isinstance(model, RandomForestClassifier)
        scores = (
            model.predict_proba(features)[:, 1] if is_forest else model.decision_function(features)
        )
        rows = np.flatnonzero(~seen)[np.argsort(-scores[~seen], kind="stable")[:k]]
        yield rows
        seen[rows] = True


def hits(seed, way, name, args):
    warnings.simplefilter("ignore")
    X, marked, truth = thinned(
        name, args.tables, way, np.random.default_rng([seed, *map(ord, way + name)])
    )
    features = scale(as_numbers(X))
    forest = RandomForestClassifier(200, min_samples_leaf=5, random_state=seed)
    lists = {
        "pucvx": our_lists(X, marked, truth, LISTED, truth.mean(), seed),
        "forest": rival_lists(forest, features, marked, truth, LISTED),
        "logistic": rival_lists(LogisticRegression(max_iter=1000), features, marked, truth, LISTED),
    }
    found = {key: sum(truth[next(each)].sum() for _ in range(LISTS)) for key, each in lists.items()}
    return {"marks": way, "table": name} | found


def work_saved(lists, marked, truth):
    """Return the share of rows that a random order would have read more, to reach the recall."""
    order = np.flatnonzero(marked)
    needed = int(np.ceil(RECALL * truth.sum()))
    while truth[order].sum() < needed:
        order = np.append(order, next(lists))
    return RECALL - (np.flatnonzero(truth[order])[needed - 1] + 1) / len(truth)


def screening(seed, name, args):
    warnings.simplefilter("ignore")
    X, truth = load_table(name, args.abstracts)
    X = X[["title", "abstract"]].fillna("")
    known = np.random.default_rng(seed).choice(np.flatnonzero(truth), KNOWN, replace=False)
    marked, k = np.isin(np.arange(len(X)), known), int(STEP * len(X))
    # Of six settings that we tried, these served the SVM best.
    terms = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2, stop_words="english")
    features = terms.fit_transform(X["title"] + " " + X["abstract"])
    lists = {
        "pucvx": our_lists(X, marked, truth, k, None, seed),
        "SVM": rival_lists(LinearSVC(C=0.1, class_weight="balanced"), features, marked, truth, k),
    }
    return {"table": name} | {key: work_saved(each, marked, truth) for key, each in lists.items()}


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--tables", type=Path, help=TABLES_HELP)
    arguments.add_argument(
        "--abstracts", type=Path, help="folder of such files of titles and abstracts"
    )
    arguments.add_argument("--seeds", type=int, nargs=2, default=(0, 3), metavar=("FROM", "TO"))
    arguments.add_argument("--jobs", type=int, default=-1, help="worker processes")
    args = arguments.parse_args()
    seeds = range(*args.seeds)
    if args.abstracts:
        jobs = (
            delayed(screening)(*key, args) for key in product(seeds, table_names(args.abstracts))
        )
        means = pd.DataFrame(Parallel(args.jobs)(jobs)).groupby("table").mean()
        print(pd.concat([means, means.mean().to_frame("mean").T]).round(3).to_string())
    else:
        jobs = (delayed(hits)(*key, args) for key in product(seeds, WAYS, table_names(args.tables)))
        runs = pd.DataFrame(Parallel(args.jobs)(jobs))
        sums = runs.groupby("marks", sort=False).sum(numeric_only=True) / len(seeds)
        print(pd.concat([sums, sums.sum().to_frame("all").T]).round(1).to_string())
