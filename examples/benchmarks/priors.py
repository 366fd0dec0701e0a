"""The error of both prior estimates, and how often their 95% intervals hold the truth."""

import warnings
from itertools import product

import numpy as np
from common import load, parser, print_header, print_row, set_names, split
from joblib import Parallel, delayed

import pucvx

PRIORS = [(0.7, 0.3), (0.3, 0.6), (0.5, 0.1)]
#: The marked rows, the unlabeled rows and their prior.
HARD = [(100, 400, 0.9), (5, 50_000, 0.001), (5, 50_000, 0.3)]


def trial(name, priors, seed, folder):
    """Return each estimate's error and whether it is covered. The test prior is told the other."""
    warnings.simplefilter("ignore", pucvx.PucvxWarning)
    rows = split(name, folder, *priors, seed)
    train = pucvx.estimate_train_prior(rows.data, scale=False)
    test = pucvx.estimate_test_prior(rows.data, rows.X_test, priors[0], scale=False)
    return [
        (estimate.value - truth, estimate.interval[0] <= truth <= estimate.interval[1])
        for estimate, truth in zip((train, test), priors, strict=True)
    ]


def hard_trial(case, name, seed, folder):
    """Return whether the bound held, and its ratio to the truth."""
    n_marked, n_unlabeled, prior = case
    rng, (X, truth) = np.random.default_rng(seed), load(name, folder)
    counts = [n_marked + (hidden := rng.binomial(n_unlabeled, prior)), n_unlabeled - hidden]
    positives, negatives = (
        rng.choice(np.flatnonzero(truth == label), count, replace=count > (truth == label).sum())
        for label, count in zip((1, 0), counts, strict=True)
    )
    data = pucvx.PUData(X[positives[:n_marked]], X[np.append(positives[n_marked:], negatives)])
    low, high = pucvx.estimate_train_prior(data, random_state=seed).interval
    return low <= prior <= high, high / prior


def summary(results):
    for errors, covered in np.transpose(results, (1, 2, 0)):
        yield from (
            f"{np.abs(errors).mean():.3f}",
            f"{errors.mean():+.3f}",
            f"{covered.mean():.0%}",
        )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--repeats", type=int, default=50, help="of each hard case on each set")
    arguments.add_argument("--jobs", type=int, default=-1, help="worker processes")
    args = arguments.parse_args()
    print_header(
        "set", "training prior: error", "bias", "coverage", "test prior: error", "bias", "coverage"
    )
    everything = []
    for name in set_names(args.data):
        keys = product(PRIORS, range(args.seeds))
        results = Parallel(args.jobs)(delayed(trial)(name, *key, args.data) for key in keys)
        print_row(name + " (stand-in)" * (name == "susy8"), *summary(results))
        everything += results
    print_row("all", *summary(everything))

    print()
    print_header("marked", "unlabeled", "prior", "runs", "coverage", "median limit / truth")
    for case in HARD:
        keys = list(product(("cod-rna", "ijcnn1"), range(args.repeats)))
        results = Parallel(args.jobs)(delayed(hard_trial)(case, *key, args.data) for key in keys)
        covered, ratios = np.transpose(results)
        print_row(*case, len(keys), f"{covered.mean():.0%}", f"{np.median(ratios):.2f}")
