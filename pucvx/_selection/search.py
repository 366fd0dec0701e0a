"""Cross-validation along paths of `lam`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from .._features.bases import Applied
from .._features.maps import ChainMap, FeatureMap, LinearMap, SelectMap
from .._features.scaling import check_scale, fit_scaler
from .._modeling.path import Path
from .._modeling.problem import Problem, statement_of
from .._modeling.solution import Solution
from .._task.arrays import column_moments, few_used_columns
from .._task.checks import check_random_state
from .._task.data import as_data
from .._task.errors import InfeasibleError, InputError, SolveError, UnboundedError
from .._task.rows import Rows
from .folds import thinned, with_folds
from .held_out import HeldOut

#: The automatic grid of `lam`, in units of the features' total variance.
_LAM_GRID = 10 ** np.arange(-0.5, -6.1, -0.5)
#: An automatic path ends after this many scores below its best: the rest only overfit, slowly.
_PATIENCE = 2
#: So many marked rows, and so many others, are tuned on; and are scored for the chosen setting.
_TUNING_ROWS, _VALIDATION_ROWS = 4000, 25_000
#: A fold's model is only scored, and scores are far noisier than its certificate.
_FOLD_TOL, _FINAL_TOL = 1e-4, 1e-6

Judge = Callable[[HeldOut], float]


@dataclass(frozen=True, eq=False)
class Setting:
    """One choice of everything but `lam`.

    `build` takes the data and the keyword `basis`. With `lams=None`, the grid is scaled to
    the data. If `basis` has seen the labels, `fold_bases` holds one for each fold that has not
    seen that fold's. With `names_features`, groups or constraints refer to them by position.
    """

    params: dict[str, Any]
    basis: Any
    build: Callable[..., Problem]
    lams: Sequence[float] | None = None
    constraints: Callable[[Problem], Any] | None = None
    solver: Any = "auto"
    fold_bases: Mapping[int, FeatureMap] = field(default_factory=dict)
    names_features: bool = False

    def path(
        self, problem: Problem, lams: Sequence[float], tol: float, arguments: Collection[str]
    ) -> Path:
        """Constrain a problem that `build` made, and start on its path."""
        if self.constraints is not None:
            problem = problem.subject_to(self.constraints(problem))
        return Path(statement_of(problem), lams, self.solver, tol, arguments=arguments)


@dataclass(frozen=True, eq=False)
class Trial:
    """A setting at one `lam`, with its held-out outputs or else the failure of a fold."""

    setting: Setting
    lam: float
    held_out: Any = None
    score: float = -np.inf
    failure: SolveError | None = None


@dataclass(frozen=True, eq=False)
class Search:
    """What every search starts from: all rows, the `sample` to tune on, and how to run.

    `thin` takes the rows to validate on from all, however they are weighted. `scale` is None for
    "auto". `arguments` are those that the user can set, and so the only ones that advice may name.
    """

    rows: Rows
    sample: Rows
    thin: Callable[[Rows], Rows]
    scale: bool | None
    scaler: FeatureMap
    rng: np.random.Generator
    arguments: Collection[str]
    n_jobs: Any
    verbose: bool

    @classmethod
    def on(
        cls,
        rows: Rows,
        cv: Any,
        scale: Any,
        random_state: Any,
        *,
        arguments: Collection[str] = ("scale",),
        n_jobs: Any = None,
        verbose: Any = False,
    ) -> "Search":
        """Draw the folds and the tuning rows, and fit the scaler, as a user's arguments say."""
        if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
            raise InputError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
        rng = check_random_state(random_state)
        rows = with_folds(rows, cv, rng)
        sample, scale = thinned(rows, _TUNING_ROWS, rng)(rows), check_scale(scale)
        thin, scaler = thinned(rows, _VALIDATION_ROWS, rng.spawn(1)[0]), fit_scaler(rows, scale)
        if not isinstance(scaler, LinearMap):  # then scaling is no remedy
            arguments = set(arguments) - {"scale"}
        return cls(rows, sample, thin, scale, scaler, rng, arguments, n_jobs, bool(verbose))

    def within(self, most: int) -> "Search":
        """Return the search on at `most` so many rows of each kind, which stand for all."""
        if (rows := thinned(self.rows, most, self.rng)(self.rows)) is self.rows:
            return self
        return replace(self, rows=rows, thin=thinned(rows, _VALIDATION_ROWS, self.rng))

    def drawn(self, fold: int | None, rng: np.random.Generator) -> Rows:
        """Return the rows that a fold may train on, of a fresh draw as large as `validation`."""
        rows = thinned(self.rows, _VALIDATION_ROWS, rng)(self.rows)
        return rows if fold is None else rows.take(rows.training(fold))

    @cached_property
    def validation(self) -> Rows:
        """The rows on whose held-out outputs the chosen model is judged."""
        return self.thin(self.rows)

    def run(
        self, settings: list[Setting], judge: Judge, title: str, training: Rows | None = None
    ) -> list[Trial]:
        """Return the trials of all settings, best first; of equals, the earlier.

        `training` is the sample with other weights, to fit on. Judging keeps the sample's own.
        """
        rows = self.sample if training is None else training
        shared = rows, self.sample.with_features(None).scored, judge, self.arguments
        jobs = (delayed(_walk_path)(setting, *shared) for setting in settings)
        paths = Parallel(self.n_jobs, return_as="generator")(jobs)
        if self.verbose:
            paths = tqdm(paths, title, len(settings), unit="path")
        trials = sorted((trial for path in paths for trial in path), key=lambda t: -t.score)
        if (failure := trials[0].failure) is not None:
            raise type(failure)(f"No setting could be solved in every fold. {failure}")
        return trials

    def solve(self, setting: Setting, lam: float) -> Solution:
        """Solve on all rows."""
        problem = setting.build(as_data(self.rows), basis=setting.basis, lam=lam)
        return setting.path(problem, [lam], _FINAL_TOL, self.arguments).solve(lam)

    def solve_best(self, trials: list[Trial]) -> Solution:
        """Solve the best trial on all rows; one that is unbounded moves to the end of `trials`."""
        while True:
            try:
                return self.solve(trials[0].setting, trials[0].lam)
            except UnboundedError as error:  # bounded in every fold, but not on all rows
                trials.append(replace(trials.pop(0), score=-np.inf, failure=error))
                if trials[0].failure is not None:
                    raise

    def validate(self, best: Trial) -> HeldOut:
        """Return held-out outputs that speak for the final model, with the rows' columns."""
        if (trial := self.refolded(best, best.setting, self.rows)).failure is None:
            return trial.held_out
        return replace(best.held_out, rows=self.sample.scored)

    def refolded(self, best: Trial, setting: Setting, training: Rows) -> Trial:
        """Return a trial on the validation rows, for the final `setting` and weighted `training`.

        If tuning left rows out, its models are weaker than the final one, so the folds are solved
        again on more.
        """
        judged = self.validation.scored
        if self.sample is self.rows:
            return replace(best, held_out=replace(best.held_out, rows=judged))
        setting = replace(setting, lams=[best.lam])
        return _walk_path(setting, self.thin(training), judged, lambda _: 0.0, self.arguments)[0]


class Outcome(NamedTuple):
    """The trials, best first; the solution on all rows; and held-out outputs that speak for it."""

    trials: list[Trial]
    solution: Solution
    held_out: HeldOut


def results_table(trials: list[Trial]) -> dict[str, Any]:
    """Return `cv_results_`: a column for each setting, with the score, its rank and the status."""
    params = [trial.setting.params | {"lam": trial.lam} for trial in trials]
    scores = np.array([np.nan if trial.failure else trial.score for trial in trials])
    return {
        "params": params,
        **{f"param_{name}": _column([row[name] for row in params]) for name in params[0]},
        "mean_test_score": scores,
        "rank_test_score": np.arange(1, len(trials) + 1),
        "status": [_status(trial) for trial in trials],
    }


def _walk_path(
    setting: Setting, rows: Rows, judged: Rows, judge: Judge, arguments: Collection[str]
) -> list[Trial]:
    """Try each `lam` from the largest down; the features and warm starts serve them all."""
    paths, parts, lams = [], [], None
    for fold, basis, features in _folds(setting, rows):
        lams = lams or _lams(setting, features)
        problem = setting.build(as_data(features, rows.training(fold)), basis=basis)
        paths.append(setting.path(problem, lams, _FOLD_TOL, arguments))
        parts.append((judged.fold == fold, features.X[rows.fold == fold]))
    trials: list[Trial] = []
    for lam in lams or ():
        try:
            models = tuple(path.model(lam) for path in paths)
        except InfeasibleError:
            raise
        except SolveError as error:
            trials.append(Trial(setting, lam, failure=error))
        else:
            outputs = np.empty(len(judged))
            for model, (held, X) in zip(models, parts, strict=True):
                outputs[held] = X @ model.coef + model.intercept
            held_out = HeldOut(judged, models, outputs)
            trials.append(Trial(setting, lam, held_out, judge(held_out)))
        if setting.lams is None and _is_past_its_best(trials):
            break
    return trials


def _folds(setting: Setting, rows: Rows) -> Iterator[tuple[int, Applied, Rows]]:
    """Yield each fold, its basis, and all rows with that basis's features."""
    last, features = None, rows
    for fold in rows.folds:
        if (basis := setting.fold_bases.get(fold, setting.basis)) is not last:
            last, applied, X = basis, basis, basis.transform(rows.X)
            # Empty columns get no weight, and every trial would hold their zeros.
            if not setting.names_features and (used := few_used_columns([X])) is not None:
                applied, X = ChainMap(basis, SelectMap(used)), X[:, used]
            features = rows.with_features(X)
        yield fold, Applied(applied, rows.schema), features


def _lams(setting: Setting, features: Rows) -> list[float]:
    lams: Any = setting.lams
    if lams is None:
        lams = _LAM_GRID * (column_moments(features.X, features.weight)[1].sum() or 1.0)
    return sorted(set(map(float, lams)), reverse=True)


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
