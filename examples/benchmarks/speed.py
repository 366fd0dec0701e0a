"""Measure every speed and memory figure in the docs. It takes about twenty minutes.

Each of our times runs from the raw arrays to the certified solution.
"""

import re

import composed
import constrained
import rivals
import scale
from common import parser, print_header, print_row
from threadpoolctl import threadpool_limits

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(rivals.general_solvers, rivals.toolbox, rivals.tuned_ulsif, rivals.paths),
        *(
            rivals.default_fit,
            constrained.constraints,
            composed.risks,
            scale.dense,
            scale.large_fit,
            scale.text,
            scale.cluster,
        ),
    )
}


def report(work, against, ours, theirs, target):
    faster, unit = "faster" in target, "GB" if "memory" in target else "s"
    ratio = theirs / ours if faster else ours / theirs
    verdict = ""
    if bound := re.search(r"[\d.]+", target):
        verdict = (
            "met"
            if (ratio >= float(bound[0]) if faster else ratio <= float(bound[0]))
            else "**missed**"
        )
    measured = f"{ratio:.3g}×{' faster' * faster}"
    print_row(
        work, against, f"{ours:.3g} {unit}", f"{theirs:.3g} {unit}", measured, target, verdict
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    arguments.add_argument("--threads", type=int, default=1, help="BLAS threads, for all sides")
    arguments.add_argument("--solvers", nargs="+", default=["osqp", "ecos", "clarabel"])
    args = arguments.parse_args()
    print_header("work", "against", "pucvx", "other", "ratio", "target", "")
    with threadpool_limits(args.threads):
        for name in args.only:
            for row in BENCHMARKS[name](args):
                report(*row)
