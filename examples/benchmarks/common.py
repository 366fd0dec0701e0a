"""What the benchmarks share: the protocol's splits, timing, and Markdown tables."""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np

from pucvx import datasets

#: How a speed benchmark's two figures are compared.
FASTER, TIME, MEMORY = "as fast", "the time", "the memory"


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, help="folder of <name>.npz files; else downloaded")
    return result


def set_names(folder):
    """Return the six sets; a folder may hold the 8-feature stand-in susy8 in place of SUSY."""
    stand_in = folder and (folder / "susy8.npz").exists() and not (folder / "susy.npz").exists()
    return ["susy8" if name == "susy" and stand_in else name for name in datasets.NAMES]


@cache
def load(name, folder):
    return datasets.load(name, folder)


def split(name, folder, train_prior, test_prior, seed):
    """Draw 500 P, 2,000 U and 1,000 test rows; scale MNIST by 255, standardise the others."""
    rows = datasets.sample_split(*load(name, folder), train_prior, test_prior, random_state=seed)
    mean, spread = (0, 255) if name == "mnist" else (rows.X.mean(axis=0), rows.X.std(axis=0))
    spread = np.where(spread > 0, spread, 1)
    return rows._replace(X=(rows.X - mean) / spread, X_test=(rows.X_test - mean) / spread)


def timed(*jobs, repeats=5):
    """Return the least time of each job. They take turns, so that drift hits all alike."""
    times = np.full((repeats, len(jobs)), np.inf)
    for turn in range(repeats):
        for index, job in enumerate(jobs):
            if turn == 0 or times[0, index] < 20:  # a slow job varies little
                start = time.perf_counter()
                job()
                times[turn, index] = time.perf_counter() - start
    return times.min(axis=0)


def mean_and_error(values):
    error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return f"{np.mean(values):.1f} ({error:.1f})"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
