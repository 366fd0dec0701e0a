"""How time and memory grow with the rows, the levels and the text of a table.

Each fit runs in a process of its own. Its memory is the peak beyond that after making the table.
"""

import argparse
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import pucvx

COLUMNS, WORDS = 30, 50_000
#: PUData, levels a column, and words a row. Each size has ten times one of them.
SIZES = {
    "30 columns of 100 levels": (10_000, 100, 0),
    "ten times the rows": (100_000, 100, 0),
    "ten times the levels": (10_000, 1000, 0),
    "text": (2000, 0, 30),
    "ten times its rows": (20_000, 0, 30),
    "ten times its words": (2000, 0, 300),
}
MODELS = {
    "risk": lambda: pucvx.RiskClassifier(0.2, loss="logistic", sampling="single_sample"),
    "pu": lambda: pucvx.PUClassifier(0.2, sampling="single_sample"),
}


def table(n_rows, n_levels, n_words):
    rng = np.random.default_rng(0)
    truth = rng.random(n_rows) < 0.2
    X = pd.DataFrame({"amount": rng.normal(1.0 * truth)})
    for j in range(COLUMNS * bool(n_levels)):
        X[f"c{j}"] = pd.Categorical(rng.integers(0, n_levels, n_rows))
    if n_words:
        words = np.array(["".join(w) for w in rng.choice(list("etaoinshrdlu"), (WORDS, 6))])
        X["text"] = [" ".join(words[(rng.zipf(1.2, n_words) + t) % WORDS]) for t in truth]
    return X, truth & (rng.random(n_rows) < 0.5)


def peak_megabytes():
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def cost(model, size):
    warnings.simplefilter("ignore")
    estimator, (X, y) = MODELS[model](), table(*SIZES[size])
    before, start = peak_megabytes(), time.process_time()
    estimator.fit(X, y).predict(X)
    return time.process_time() - start, peak_megabytes() - before


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    for model in parser.parse_args().models:
        for size in SIZES:
            with ProcessPoolExecutor(1) as pool:
                seconds, megabytes = pool.submit(cost, model, size).result()
            print(f"{model:5}{size:28}{seconds:7.1f} s{megabytes:7.0f} MB", flush=True)
