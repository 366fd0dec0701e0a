"""Cross-validation along paths of `lam`, on positive and unlabeled rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from .._modeling.path import Path
from .._modeling.predictor import Inputs, Predictor
from .._modeling.problem import Problem
from .._modeling.solution import Solution
from .._task.arrays import Array, column_moments
from .._task.errors import InfeasibleError, InputError, SolveError, UnboundedError
from .._task.feature_maps import FeatureMap
from .table import Table

#: The automatic grid of `lam`, in units of the features' total variance.
_LAM_GRID = 10 ** np.arange(-0.5, -6.1, -0.5)
#: An automatic path ends after this many scores below its best: the rest only overfit, slowly.
_PATIENCE = 2
#: The certificate of a fold's model, which is only scored. Scores are far noisier than this.
_FOLD_TOL = 1e-4


@dataclass(frozen=True, eq=False)
class Candidate:
    """One choice of every setting but `lam`.

    `build` takes the data and the keywords `basis` and `lam`. With `lams=None`, the grid is
    scaled to the data.
    """

    params: dict[str, Any]
    basis: FeatureMap
    build: Callable[..., Problem]
    lams: Sequence[float] | None = None
    constraints: Callable[[Problem], Any] | None = None
    solver: Any = "auto"

    def finish(self, problem: Problem, table: Table) -> Problem:
        """Make a problem take the table's rows, even if built on features, and constrain it."""
        problem = replace(problem, _basis=self.basis, _inputs=Inputs(table.X.shape[1], table.names))
        if self.constraints is None:
            return problem
        return problem.subject_to(self.constraints(problem))

    def fit(self, table: Table, lam: float) -> Solution:
        """Solve on all rows of a table."""
        problem = self.build(table.labels.split(table.X), basis=self.basis, lam=lam)
        return self.finish(problem, table).solve(self.solver)


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate at one `lam`: a model for each fold, and each row's held-out output."""

    candidate: Candidate
    lam: float
    models: tuple[Predictor, ...] = ()
    outputs: Any = None
    score: float = -np.inf
    failure: SolveError | None = None

    @property
    def posterior(self) -> Array:
        """Each row's held-out probability of being positive, at the training prior."""
        return self.models[0]._training_posterior(self.outputs)


Judge = Callable[[Trial], float]


@dataclass(frozen=True)
class Tuner:
    """How to run a search: the number of joblib workers, and whether to show progress."""

    n_jobs: Any = None
    verbose: bool = False

    def __post_init__(self) -> None:
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise InputError(f"n_jobs must be None or a non-zero integer, got {self.n_jobs!r}.")

    def run(
        self, table: Table, candidates: list[Candidate], judge: Judge, title: str
    ) -> list[Trial]:
        """Return the trials of all candidates, best first; of equals, the earlier."""
        jobs = (delayed(_walk_path)(table, candidate, judge) for candidate in candidates)
        paths = Parallel(self.n_jobs, return_as="generator")(jobs)
        if self.verbose:
            paths = tqdm(paths, title, len(candidates), unit="path")
        trials = sorted((trial for path in paths for trial in path), key=lambda t: -t.score)
        if (failure := trials[0].failure) is not None:
            raise type(failure)(f"No setting could be solved in every fold. {failure}")
        return trials


def fit_best(table: Table, trials: list[Trial]) -> Solution:
    """Solve the best trial's problem on all rows; one that fails moves to the end of `trials`."""
    while True:
        try:
            return trials[0].candidate.fit(table, trials[0].lam)
        except UnboundedError as error:  # bounded in every fold, but not on all rows
            trials.append(replace(trials.pop(0), score=-np.inf, failure=error))
            if trials[0].failure is not None:
                raise


def results_table(trials: list[Trial]) -> dict[str, Any]:
    """Return `cv_results_`: a column for each setting, with the score, its rank and the status."""
    params = [trial.candidate.params | {"lam": trial.lam} for trial in trials]
    scores = np.array([np.nan if trial.failure else trial.score for trial in trials])
    return {
        "params": params,
        **{f"param_{name}": _column([row[name] for row in params]) for name in params[0]},
        "mean_test_score": scores,
        "rank_test_score": np.arange(1, len(trials) + 1),
        "status": [_status(trial) for trial in trials],
    }


def _walk_path(table: Table, candidate: Candidate, judge: Judge) -> list[Trial]:
    """Try each `lam` from the largest down; the features and warm starts serve them all."""
    features = candidate.basis.transform(table.X)
    held = [table.fold == fold for fold in np.unique(table.fold)]
    held_features = [features[rows] for rows in held]
    lams: Any = candidate.lams
    if lams is None:
        lams = _LAM_GRID * (column_moments(features, table.labels.weight)[1].sum() or 1.0)
    lams = sorted(set(map(float, lams)), reverse=True)
    problems = (
        candidate.build(table.labels.split(features, ~rows), basis="linear") for rows in held
    )
    paths = [
        Path(candidate.finish(problem, table), lams, candidate.solver, _FOLD_TOL, None)
        for problem in problems
    ]
    trials: list[Trial] = []
    for lam in lams:
        try:
            models = tuple(path.solve(lam)._predictor() for path in paths)
        except InfeasibleError:
            raise
        except SolveError as error:
            trials.append(Trial(candidate, lam, failure=error))
        else:
            outputs = np.empty(len(table.fold))
            for model, rows, block in zip(models, held, held_features, strict=True):
                outputs[rows] = block @ model.coef + model.intercept
            trial = Trial(candidate, lam, models, outputs)
            trials.append(replace(trial, score=judge(trial)))
        if candidate.lams is None and _is_past_its_best(trials):
            break
    return trials


def _is_past_its_best(trials: list[Trial]) -> bool:
    scores = [trial.score for trial in trials]
    # While the models are still nearly constant, a dip in the score is only noise.
    return len(scores) > _PATIENCE + 2 and max(scores[-_PATIENCE:]) < max(scores)


def _status(trial: Trial) -> str:
    if trial.failure is None:
        return "solved"
    return "unbounded" if isinstance(trial.failure, UnboundedError) else "inaccurate"


def _column(values: list[Any]) -> Any:
    return np.array(values) if all(isinstance(value, float) for value in values) else values
