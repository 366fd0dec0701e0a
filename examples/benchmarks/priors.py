"""The error of both prior estimates, and how often their 95% intervals hold the truth."""

from itertools import product

import numpy as np
from common import parser, print_header, print_row, set_names, split
from joblib import Parallel, delayed

import pucvx

PRIORS = [(0.7, 0.3), (0.3, 0.6), (0.5, 0.1)]


def trial(name, priors, seed, folder):
    """Return each estimate's error and whether it is covered. The test prior is told the other."""
    rows = split(name, folder, *priors, seed)
    train = pucvx.estimate_train_prior(rows.data, scale=False)
    test = pucvx.estimate_test_prior(rows.data, rows.X_test, priors[0], scale=False)
    return [
        (estimate.value - truth, estimate.interval[0] <= truth <= estimate.interval[1])
        for estimate, truth in zip((train, test), priors, strict=True)
    ]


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
