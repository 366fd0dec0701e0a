"""Programs and estimators on a Dask cluster, with data three times the workers' memory.

It starts two worker processes. The rows come in chunks of unequal length, one of which is empty.
"""

import argparse
import os
import tempfile
import threading
import time
import tracemalloc
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from common import print_header, print_row
from distributed import Client, LocalCluster, get_worker
from sklearn.metrics import roc_auc_score

import pucvx

SHIFT, UP = pucvx.Scenario(0.7, 0.3), pucvx.Scenario(0.7, 0.8)
ONE_TABLE = {"sampling": "single_sample"}
#: With fewer rows, the peak is that of the fixed sample which is fitted, and hides the growth.
DRIVER_ROWS = 8_000_000, 16_000_000
WORKER_GB = {"programs": 0.5, "workflow": 0.8, "driver": 0.8}
PROGRAMS = {
    "squared": lambda d: pucvx.risk_problem(d, SHIFT, loss="squared"),
    "logistic": lambda d: pucvx.risk_problem(d, SHIFT, loss="logistic"),
    "double hinge": lambda d: pucvx.risk_problem(d, SHIFT),
    "double hinge, clamped": lambda d: pucvx.risk_problem(d, UP, clamp_risk=True),
    "double hinge, minimax": lambda d: pucvx.risk_problem(d, [SHIFT, UP]),
    "double hinge, capped": lambda d: (p := pucvx.risk_problem(d, SHIFT)).subject_to(
        p.false_alarm_rate <= 0.1
    ),
}


def heights(n_rows, usual):
    """Return lengths that sum to `n_rows`: none, a few, and then a half or the whole of `usual`."""
    ends = np.cumsum([0, 7, *[usual, usual // 2] * (n_rows // usual + 1)])
    return tuple(np.diff([0, *ends[ends < n_rows], n_rows]).tolist())


def normal_chunk(seed, prior, block_info):
    info = block_info[None]
    rng = np.random.default_rng([seed, info["chunk-location"][0]])
    X = rng.standard_normal(info["chunk-shape"])
    X += 0.2 * (rng.random((len(X), 1)) < prior)
    worker = get_worker()
    worker.rows_made = getattr(worker, "rows_made", 0) + len(X)
    return X


def normal_rows(n_rows, prior, seed):
    chunks = heights(n_rows, 20_000), (100,)
    return da.map_blocks(partial(normal_chunk, seed, prior), chunks=chunks, meta=np.empty((0, 0)))


def rows_made(client):
    return sum(client.run(lambda dask_worker: getattr(dask_worker, "rows_made", 0)).values())


def seconds(job):
    started = time.perf_counter()
    return job(), time.perf_counter() - started


def programs(client):
    P, U = normal_rows(1_000_000, 1.0, 0), normal_rows(3_000_000, 0.7, 1)
    one_pass = seconds(lambda: (P.sum() + U.sum()).compute())[1]
    print(f"{(P.nbytes + U.nbytes) / 1e9:.1f} GB, which take {one_pass:.1f} s to make and sum\n")
    print_header("program", "passes", "time", "status", "objective")
    for name, build in PROGRAMS.items():
        before = rows_made(client)
        solution, spent = seconds(lambda build=build: build(pucvx.PUData(P, U)).solve())
        passes = (rows_made(client) - before) / (len(P) + len(U))
        print_row(
            name, f"{passes:.1f}", f"{spent:.0f} s", solution.status, f"{solution.objective:.9f}"
        )
    # The worker's nanny starts another, which has lost everything that the first one held.
    victim = next(iter(client.nthreads()))
    lose = partial(client.run, os._exit, 1, workers=[victim], on_error="ignore")
    threading.Timer(5 * one_pass, lose).start()
    solution, spent = seconds(lambda: PROGRAMS["double hinge"](pucvx.PUData(P, U)).solve())
    assert victim not in client.nthreads()
    name = "double hinge, losing a worker"
    print_row(name, "", f"{spent:.0f} s", solution.status, f"{solution.objective:.9f}")


def table_part(number, n_rows):
    """Return a frame with numbers, gaps, levels and text, and with columns of marks and labels."""
    rng = np.random.default_rng([2, number])
    truth = rng.random(n_rows) < 0.2
    X = pd.DataFrame(rng.standard_normal((n_rows, 100)) + 0.12 * truth[:, None]).add_prefix("x")
    X["x0"] = X["x0"].where(rng.random(n_rows) > 0.1)
    X["region"] = pd.Categorical.from_codes(rng.binomial(9, 0.4 + 0.1 * truth), list("abcdefghij"))
    words = np.array([f"word{a}{b}" for a in "abcdefghijklmnopqrst" for b in "abcdefghij"])
    has_note = rng.random(n_rows) < 0.1
    spread = rng.random((has_note.sum(), 8)) ** (1 + 0.5 * truth[has_note, None])
    notes = [" ".join(row) for row in words[rng.binomial(199, spread)].tolist()]
    X["note"] = pd.Series(notes, np.flatnonzero(has_note), "string")
    return X.assign(marked=truth & (rng.random(n_rows) < 0.3), truth=truth)


def workflow(n_rows):
    """Plan an audit, fit, review and test for drift, on a table in Parquet files."""
    lengths, test = heights(n_rows, 10_000), table_part(10**6, 50_000)
    size = test.memory_usage(deep=True).sum() / len(test) * n_rows / 1e9
    print(f"{n_rows:,} rows, which take {size:.1f} GB in memory\n")
    print_header("step", "time", "result")
    with tempfile.TemporaryDirectory() as folder:
        table = dd.from_map(table_part, range(len(lengths)), lengths, meta=table_part(0, 0))
        table.to_parquet(folder, compression=None, use_dictionary=False, write_index=False)
        table = dd.read_parquet(folder)
        marked, truth = table[["marked", "truth"]].compute().to_numpy().T
        X = table.drop(columns=["marked", "truth"])

        def step(name, job, describe=str):
            result, spent = seconds(job)
            print_row(name, f"{spent:.0f} s", describe(result))
            return result

        def auc(model):
            return f"AUC {roc_auc_score(test['truth'], model.decision_function(test)):.4f}"

        audit = step("`plan_audit`", lambda: pucvx.plan_audit(X, marked, 300, **ONE_TABLE))
        checks, model = audit.record(truth[audit.rows]), pucvx.PUClassifier("auto", **ONE_TABLE)
        step("`fit`", lambda: model.fit(X, marked, checks=checks), auc)
        step(
            "`review`",
            lambda: model.review(X, marked, 100, checks=checks),
            lambda review: f"{truth[review.rows].sum()} hits. {review}",
        )
        step("`check_drift`", lambda: model.check_drift(X))
        X = X.compute(scheduler="synchronous")  # no worker could hold it
    step("`fit`, in memory", lambda: model.fit(X, marked, checks=checks), auc)


def driver():
    """Print by how much the peak memory of this process grows with each further row."""
    peaks = [_peaks(n_rows) for n_rows in DRIVER_ROWS]
    print_header("step", "bytes a row")
    for name in peaks[0]:
        print_row(name, f"{(peaks[1][name] - peaks[0][name]) / np.ptp(DRIVER_ROWS):.0f}")


def _peaks(n_rows):
    X = da.random.default_rng(0).standard_normal((n_rows, 2), chunks=(200_000, 2))
    truth = (X[:, 0] > 0.5).compute()
    marked, peaks = truth & (np.arange(n_rows) % 2 == 0), {}

    def traced(name, job):
        tracemalloc.start()
        result = job()
        peaks[name] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    model = pucvx.RiskClassifier(0.3, loss="logistic", **ONE_TABLE)
    traced("`fit`", lambda: model.fit(X, marked))
    audit = traced("`plan_audit`", lambda: pucvx.plan_audit(X, marked, 300, **ONE_TABLE))
    checks = audit.record(truth[audit.rows])
    traced("`fit` with checks", lambda: model.fit(X, marked, checks=checks))
    traced("`review`", lambda: model.review(X, marked, 100, checks=checks))
    traced("`check_drift`", lambda: model.check_drift(X))
    return peaks


def cluster(worker_gb):
    # Arrow's own allocator keeps freed memory, for which Dask may pause a small worker for good.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": int(worker_gb * 1e9)}
    return LocalCluster(host="127.0.0.1", dashboard_address=None, **settings)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--only", nargs="+", choices=WORKER_GB, default=WORKER_GB)
    arguments.add_argument("--rows", type=int, default=6_000_000, help="of the workflow's table")
    args = arguments.parse_args()
    for part in args.only:
        with cluster(WORKER_GB[part]) as local, Client(local) as client:
            if part == "programs":
                programs(client)
            elif part == "workflow":
                workflow(args.rows)
            else:
                driver()
