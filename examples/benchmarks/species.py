"""Mapping species from presence records, with no prior, judged on independent surveys.

The data are those of Elith et al. (2020), as in the R package disdat. The rival is the best single
model of Valavi et al. (2022): a forest whose trees each get as many background rows as presences.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import pucvx

REGIONS = ("AWT", "CAN", "NSW", "NZ", "SA", "SWI")
CATEGORIES = ("ontveg", "vegsys", "age", "toxicats", "calc")
NOT_PREDICTORS = ("siteid", "spid", "x", "y", "occ", "group")
TREES, FEW_RECORDS = 1000, 30
FOLDER_HELP = "folder with <region>_po, _bg, _test_env and _test_pa, each as .csv.gz"


def region(folder, name):
    parts = ("po", "bg", "test_env", "test_pa")
    return [pd.read_csv(folder / f"{name}_{part}.csv.gz") for part in parts]


def task(folder, name, species):
    """Return the presences above the background, which are presences, and the survey."""
    records, background, sites, found = region(folder, name)
    columns = [column for column in background if column not in NOT_PREDICTORS]
    own, surveyed = records[records["spid"] == species], found[species].notna()
    X = pd.concat([own[columns], background[columns], sites.loc[surveyed, columns]])
    X = X.astype({column: "category" for column in columns if column in CATEGORIES})
    count = len(own) + len(background)
    return X[:count], np.arange(count) < len(own), X[count:], found.loc[surveyed, species]


def forest(X, present, X_test, seed):
    rng, scores = np.random.default_rng(seed), 0
    X, X_test = (pd.get_dummies(table).to_numpy(np.float32) for table in (X, X_test))
    sides = np.flatnonzero(present), np.flatnonzero(~present)
    for number in range(TREES):
        drawn = np.concatenate([rng.choice(side, present.sum()) for side in sides])
        tree = DecisionTreeClassifier(max_features="sqrt", random_state=number)
        scores += tree.fit(X[drawn], present[drawn]).predict_proba(X_test)[:, 1]
    return scores


def ours(X, present, X_test, seed):
    return pucvx.PUClassifier(None, random_state=seed).fit(X, present).decision_function(X_test)


def maxent(X, present, X_test, seed):
    model = pucvx.RatioClassifier(None, loss="kl", basis="additive", random_state=seed)
    return model.fit(X, present).decision_function(X_test)


METHODS = {"down-sampled forest": forest, "PUClassifier": ours, "Maxent": maxent}


def trial(name, species, args):
    warnings.simplefilter("ignore")
    X, present, X_test, truth = task(args.folder, name, species)
    found = {"region": name, "species": species, "records": present.sum()}
    for method in args.methods:
        start = time.perf_counter()
        found[method] = roc_auc_score(truth, METHODS[method](X, present, X_test, args.seed))
        found[f"{method}, seconds"] = time.perf_counter() - start
    return found


def summary(runs):
    groups = dict(list(runs.groupby("region")))
    groups |= {f"under {FEW_RECORDS} records": runs[runs["records"] < FEW_RECORDS], "all": runs}
    table = pd.DataFrame({k: g.mean(numeric_only=True) for k, g in groups.items()}).T
    print(table.assign(species=list(map(len, groups.values()))).round(3).to_string())
    if {"PUClassifier", "down-sampled forest"} <= set(runs):
        gain = runs["PUClassifier"] - runs["down-sampled forest"]
        print(f"gain {gain.mean():.4f} ± {gain.sem():.4f}, and ahead on {(gain > 0).sum()} species")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="worker processes")
    parser.add_argument("--output", type=Path, help="a CSV file for every species' figures")
    args = parser.parse_args()
    keys = [(r, s) for r in REGIONS for s in region(args.folder, r)[0]["spid"].unique()]
    jobs = (delayed(trial)(*key, args) for key in keys)
    runs = pd.DataFrame(Parallel(args.jobs)(jobs))
    if args.output:
        runs.to_csv(args.output, index=False)
    summary(runs)
