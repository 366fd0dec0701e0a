"""A term is read as CVXPY evaluates it, or no certificate is given."""

import cvxpy as cp
import numpy as np
import pytest

import pucvx
from pucvx import PucvxError, risk_problem
from pucvx.cvxpy_terms import native_form
from pucvx.cvxpy_terms import user_terms as rewriting
from pucvx.cvxpy_terms.affine import AffineReader
from pucvx.program.risks import Risk
from pucvx.solvers.conic_form import ConicForm

from ..reference import DOWN, blobs, linear_model, minimum

DATA = blobs(40, 100, 2)
UNSYMMETRIC = np.array([[2.0, 2.0], [0.0, 2.0]])


def squared():
    return risk_problem(DATA, DOWN, loss="squared")


@pytest.mark.parametrize("as_constraint", [False, True])
@pytest.mark.parametrize(
    "matrix", [UNSYMMETRIC, UNSYMMETRIC.T, cp.Parameter((2, 2), value=UNSYMMETRIC)]
)
def test_an_unsymmetric_quadratic_form_is_its_symmetric_part(matrix, as_constraint):
    problem, (w, _, objective) = squared(), linear_model(DATA, DOWN, "squared")
    term = cp.quad_form(problem.coef, matrix, assume_PSD=True)
    right = cp.sum_squares(w) + cp.square(cp.sum(w))
    if as_constraint:
        found, expected = problem.subject_to(term <= 0.01), minimum(objective, [right <= 0.01])
    else:
        found, expected = problem.penalized(term), minimum(objective + right)
    assert found.solve().objective == pytest.approx(expected, rel=2e-6)


def test_a_complex_variable_keeps_both_parts(tmp_path):
    problem, z = squared(), cp.Variable(complex=True, name="z")
    ties = cp.real(z) == problem.coef[0], cp.imag(z) == problem.coef[1]
    pucvx.save(problem.subject_to(*ties, cp.abs(z) <= 0.1).solve(), tmp_path / "solution")
    solution, (w, _, objective) = (
        pucvx.load(tmp_path / "solution"),
        linear_model(DATA, DOWN, "squared"),
    )
    assert solution.objective == pytest.approx(minimum(objective, [cp.norm2(w) <= 0.1]), rel=2e-6)
    assert solution.variables["z"] == pytest.approx(complex(*w.value), abs=1e-4)


def test_a_misread_affine_term_is_caught(monkeypatch):
    rows = AffineReader.rows
    monkeypatch.setattr(AffineReader, "rows", lambda self, node: 1.001 * rows(self, node))
    with pytest.raises(PucvxError, match=r"misreads the term.*CVXPY"):
        (problem := squared()).subject_to(cp.sum(problem.coef) <= 0.1).solve()


def test_a_misread_sum_of_risks_is_caught(monkeypatch):
    problem = squared()
    objective = problem.risk() + 3 * problem.miss_rate
    monkeypatch.setattr(Risk, "times", lambda self, factor: self)
    with pytest.raises(PucvxError, match="misreads the term"):
        problem.minimize(objective).solve()


def test_a_term_that_cvxpy_compiles_wrongly_gets_no_certificate(monkeypatch):
    """With our repair switched off, CVXPY hands the solver one triangle of the matrix."""
    monkeypatch.setattr(rewriting, "_checked_form", lambda node, has_parameters: node)
    problem = squared()
    problem = problem.subject_to(cp.norm1(problem.coef) <= 100)  # so that CVXPY compiles them all
    with pytest.raises(PucvxError):
        problem.penalized(cp.quad_form(problem.coef, UNSYMMETRIC, assume_PSD=True)).solve()


@pytest.mark.parametrize("atom", [cp.sum_squares, cp.norm1])
def test_a_misread_penalty_is_caught(monkeypatch, atom):
    monkeypatch.setattr(native_form, "_weighted", lambda rows, weights: rows)
    with pytest.raises(PucvxError, match="misreads the term"):
        (problem := squared()).penalized(0.1 * atom(problem.coef)).solve()


@pytest.mark.parametrize("as_constraint", [False, True])
def test_an_atom_whose_value_is_not_its_cone_gets_no_certificate(monkeypatch, as_constraint):
    problem = squared()
    term = cp.sum(cp.exp(problem.coef))
    problem = problem.subject_to(term <= 2.1) if as_constraint else problem.penalized(0.05 * term)
    assert problem.solve().kkt.ok
    monkeypatch.setattr(cp.exp, "numeric", lambda self, values: np.exp(1.5 * values[0]))
    with pytest.raises(PucvxError):
        problem.solve()


def square(w):
    return cp.bmat([[w[0], w[1]], [w[1], 0]])


#: Each cone, and what it says in atoms.
CONES = {
    "second order": lambda w: (cp.SOC(cp.Constant(0.2), w), cp.norm2(w) <= 0.2),
    "semidefinite": lambda w: (square(w) << 0.2 * np.eye(2), cp.lambda_max(square(w)) <= 0.2),
    "exponential": lambda w: (cp.ExpCone(w, np.ones(2), np.full(2, 1.1)), w <= np.log(1.1)),
    "power": lambda w: (
        cp.PowCone3D(0.3 - w[0], cp.Constant(1.0), w[1], 0.5),
        cp.square(w[1]) <= 0.3 - w[0],
    ),
}


@pytest.mark.parametrize("factor", [0.7, 1.3])
@pytest.mark.parametrize("name", CONES)
def test_a_cone_that_was_compiled_too_loose_or_too_tight_is_caught(monkeypatch, name, factor):
    problem, (w, _, objective) = squared(), linear_model(DATA, DOWN, "squared")
    problem = problem.subject_to(CONES[name](problem.coef)[0])
    best = minimum(objective, [CONES[name](w)[1]])
    assert problem.solve().objective == pytest.approx(best, abs=2e-6)
    compile_rightly = ConicForm.__init__

    def compile_wrongly(form, *arguments):
        compile_rightly(form, *arguments)
        form.G = factor * form.G

    monkeypatch.setattr(ConicForm, "__init__", compile_wrongly)
    with pytest.raises(pucvx.SolveError, match="inaccurate"):
        problem.solve()
