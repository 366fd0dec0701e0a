"""The time of `Problem.sensitivity` with all that it gives, against one solve, on 2,500 × 100."""

from common import parser, print_header, print_row, timed
from constrained import LAM, N_POSITIVE, features
from threadpoolctl import threadpool_limits

import pucvx

SHIFT = pucvx.Scenario(0.7, 0.3)
PARAMETERS = ("train_prior", "test_prior", "cost_fn", "cost_fp", "lam")
CASES = {
    "logistic": {"loss": "logistic"},
    "logistic, l1": {"loss": "logistic", "l1": 0.005},
    "squared": {"loss": "squared"},
    "double hinge": {"loss": "double_hinge"},
}


def compare(data, settings):
    def build():
        return pucvx.risk_problem(data, SHIFT, lam=LAM, **settings)

    problem = build()
    solution = problem.solve()

    def everything():
        found = problem.sensitivity(solution)
        spread = None if settings["loss"] == "double_hinge" else found.covariance
        return [found.derivative(name) for name in PARAMETERS], found.influence, spread

    def one():
        return problem.sensitivity(solution).derivative("train_prior")

    return timed(lambda: build().solve(), one, everything, repeats=15)


if __name__ == "__main__":
    X = features(parser(__doc__).parse_args().data)
    data = pucvx.PUData(X[:N_POSITIVE], X[N_POSITIVE:])
    print_header("", "solve", "one derivative", "all five, influences and covariance")
    with threadpool_limits(1):
        for title, settings in CASES.items():
            solve, *others = compare(data, settings)
            print_row(title, f"{1000 * solve:.1f} ms", *(f"{t / solve:.1f} times" for t in others))
