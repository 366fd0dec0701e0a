"""Measure every speed and memory figure in the docs. It takes about a quarter of an hour.

Each of our times runs from the raw arrays to the certified solution.
"""

from pathlib import Path

import any_rows
import composed
import constrained
import methods
import rivals
import scale
import worst_rows
from common import FASTER, MEMORY, parser, print_header, print_row
from threadpoolctl import threadpool_limits

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(rivals.general_solvers, rivals.toolbox, rivals.rehline, rivals.tuned_ulsif),
        *(rivals.paths, rivals.default_fit, constrained.constraints, composed.risks),
        *(any_rows.any_rows, worst_rows.worst_rows, worst_rows.narrow_groups, methods.methods),
        *(scale.dense, scale.large_fit, scale.hashed_text, scale.text),
    )
}


def report(work, against, ours, theirs, kind):
    ratio, unit = (
        theirs / ours if kind == FASTER else ours / theirs,
        "GB" if kind == MEMORY else "s",
    )
    print_row(work, against, f"{ours:.3g} {unit}", f"{theirs:.3g} {unit}", f"{ratio:.3g}× {kind}")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    arguments.add_argument("--threads", type=int, default=1, help="BLAS threads, for all sides")
    arguments.add_argument("--solvers", nargs="+", default=["clarabel"], help="the best counts")
    arguments.add_argument("--text", type=Path, help="a sparse corpus, in LIBSVM's format")
    args = arguments.parse_args()
    print_header("work", "against", "pucvx", "other", "ratio")
    with threadpool_limits(args.threads):
        for name in args.only:
            for row in BENCHMARKS[name](args):
                report(*row)
