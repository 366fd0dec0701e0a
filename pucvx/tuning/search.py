"""Cross-validation along paths of `lam`: what is tried, and how each attempt is judged.

A `Setting` fixes everything but `lam`. Each fold walks its path with warm starts, and a judge
scores the held-out outputs at each `lam`, which makes a `Trial`.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from ..data.arrays import column_moments, few_used_columns
from ..data.errors import InfeasibleError, InputError, SolveError, UnboundedError
from ..data.samples import PUData
from ..data.validation import Seed, check_random_state
from ..evaluation.marks import Rates, on_population
from ..evaluation.shares import Values
from ..features.bases import Applied
from ..features.maps import ChainMap, FeatureMap, LinearMap, SelectMap, sharing_first_steps
from ..problem.predictor import Solution
from ..problem.problem import Problem
from ..problem.solving import Path, SolverChoice
from .folds import Folds
from .held_out import HeldOut
from .split import Split

if TYPE_CHECKING:
    import cvxpy as cp

#: Takes rows and the keywords `basis` and `lam`, as the builders do.
Builder: TypeAlias = Callable[..., Problem]
Constraints: TypeAlias = Callable[[Problem], "Sequence[cp.Constraint]"]
#: Scores held-out outputs. Greater is better.
Judge: TypeAlias = Callable[[HeldOut], float]

#: The automatic grid of `lam`, in units of the features' total variance.
_LAM_GRID = 10 ** np.arange(-0.5, -6.1, -0.5)
#: The place in that grid where the logistic risk is most often at its best.
_LIKELIEST = 5
#: An automatic path ends after this many scores below its best: the rest only overfit, slowly.
_PATIENCE = 2
#: The model that is handed to the user is certified at the default tolerance of `Problem.solve`.
_FINAL_TOL = 1e-6
#: Features whose variance is below this share of their squared mean are constant.
_ROUNDING = 1e-24

#: A judge draws the ratio so far toward one, lest one marked row at a ratio of zero decide.
_SHRINKAGE = 0.02


@dataclass(frozen=True, eq=False)
class Setting:
    """One choice of everything but `lam`.

    With `lams=None`, the grid is scaled to the data, and if the score `has_one_peak` along it, only
    the values near that peak are tried. If `basis` has seen the labels, `fold_bases` holds one for
    each fold that has not seen that fold's. With `names_features`, groups or constraints refer to
    the features by position.
    """

    params: dict[str, object]
    basis: FeatureMap
    build: Builder
    lams: Sequence[float] | None = None
    solver: SolverChoice = "auto"
    constraints: Constraints | None = None
    fold_bases: Mapping[int, FeatureMap] = field(default_factory=dict)
    names_features: bool = False
    has_one_peak: bool = False
    #: A fold's model is only scored, and scores are far noisier than its certificate.
    tol: float = 1e-4

    def path(
        self, problem: Problem, lams: Sequence[float], tol: float, arguments: Collection[str]
    ) -> Path:
        """Constrain a problem that `build` made, and start on its path."""
        if self.constraints is not None:
            problem = problem.subject_to(self.constraints(problem))
        return Path(problem._compile(), lams, self.solver, tol, arguments=arguments)


@dataclass(frozen=True, eq=False)
class Trial:
    """A setting at one `lam`, with its held-out outputs or else the failure of a fold."""

    setting: Setting
    lam: float
    outcome: HeldOut | SolveError
    score: float = -np.inf

    @property
    def failed(self) -> bool:
        """Whether some fold could not be solved."""
        return isinstance(self.outcome, SolveError)

    @property
    def held_out(self) -> HeldOut:
        """The held-out outputs. A trial that failed raises its error."""
        if isinstance(self.outcome, SolveError):
            raise self.outcome
        return self.outcome

    @property
    def status(self) -> str:
        """The trial's entry in `cv_results_`."""
        if not self.failed:
            return "solved"
        return "unbounded" if isinstance(self.outcome, UnboundedError) else "inaccurate"


@dataclass(frozen=True, eq=False)
class Outcome:
    """A `solution` on all rows, `held_out` outputs that speak for it, and its `trials`, best first.

    A model that has learned from verdicts began with one `of_marks` alone. One that has not may
    come with the score of a `finder`, for the case that a rule made the marks.
    """

    solution: Solution
    held_out: HeldOut
    trials: list[Trial]
    of_marks: "Outcome | None" = None
    finder: FeatureMap | None = None


class Procedure(Protocol):
    """How an estimator comes by its model."""

    def run(self, earlier: Outcome | None = None) -> Outcome:
        """Tune and fit, with what can be kept of an `earlier` fit on the same rows and folds."""


@dataclass(frozen=True, eq=False)
class Search:
    """How settings are tried: the seeds, the workers and the progress bars. It holds no data.

    `arguments` are those that the user can set, and so the only ones that advice may name.
    """

    rng: np.random.Generator
    arguments: frozenset[str] = frozenset()
    n_jobs: int | None = None
    verbose: bool = False

    @classmethod
    def of(
        cls, random_state: Seed, *arguments: str, n_jobs: int | None = None, verbose: bool = False
    ) -> "Search":
        """Check a user's arguments."""
        if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
            raise InputError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
        return cls(check_random_state(random_state), frozenset(arguments), n_jobs, bool(verbose))

    def after(self, scaler: FeatureMap) -> "Search":
        """Return the search that does not advise scaling rows which are scaled already."""
        is_scaled = not isinstance(scaler, LinearMap)
        return replace(self, arguments=self.arguments - {"scale"}) if is_scaled else self

    def run(
        self,
        split: Split,
        settings: Sequence[Setting],
        judge: Judge,
        title: str,
        training: PUData | None = None,
    ) -> list[Trial]:
        """Return the trials of all settings on the sample, best first; of equals, the earlier.

        `training` is the sample with other weights, to fit on. Judging keeps the sample's own.
        """
        rows = split.sample if training is None else training
        judged = split.folds.scored(split.sample.without_columns())
        # The bar counts paths as they are handed out, since not every backend can yield results.
        jobs = (
            delayed(self._walk_path)(setting, split.folds, rows, judged, judge)
            for setting in (tqdm(settings, title, unit="path") if self.verbose else settings)
        )
        paths = Parallel(self.n_jobs, pre_dispatch="n_jobs", batch_size=1)(jobs)
        trials = sorted((trial for path in paths for trial in path), key=lambda t: -t.score)
        if isinstance(failure := trials[0].outcome, SolveError):
            raise type(failure)(f"No setting could be solved in every fold. {failure}")
        return trials

    def solve(
        self, rows: PUData, setting: Setting, lam: float, basis: Applied | None = None
    ) -> Solution:
        """Solve a setting on some rows; with a `basis`, on rows that have been through it."""
        problem = setting.build(rows, basis=basis or setting.basis, lam=lam)
        return setting.path(problem, [lam], _FINAL_TOL, self.arguments).solve(lam)

    def validate(self, split: Split, best: Trial, training: PUData) -> Trial:
        """Return a trial on the validation rows, whose models are fitted on those of `training`.

        If tuning left out rows that matter, its models are weaker than the final one, so the folds
        are solved again on more.
        """
        if split.sample is split.rows:
            return replace(best, outcome=replace(best.held_out, rows=split.validation))
        if split.sample_suffices:
            return replace(best, outcome=best.held_out.on(split.validation, split.folds))
        setting = replace(best.setting, lams=[best.lam])
        rows = split.validating.taken_from(training)
        return self._walk_path(setting, split.folds, rows, split.validation, lambda _: 0.0)[0]

    def refit(
        self, split: Split, best: Trial, fitted_on: PUData, training: PUData
    ) -> tuple[Solution, HeldOut]:
        """Solve a trial's setting on more rows, and validate it with the weights of `training`."""

        def lam_for(rows: PUData) -> float:
            # A ridge stands for a prior belief, which counts for less against more marks.
            return best.lam * float(split.sample.is_marked.sum() / rows.is_marked.sum())

        solution = self.solve(fitted_on, best.setting, lam_for(fitted_on))
        trial = replace(best, lam=lam_for(split.validation))
        return solution, self.validate(split, trial, training).held_out

    def _walk_path(
        self, setting: Setting, folds: Folds, rows: PUData, judged: PUData, judge: Judge
    ) -> list[Trial]:
        """Try values of `lam`; the features and warm starts serve them all."""
        paths = []
        held_features = []
        lams = list[float]()
        for fold, basis, features in _featurized(setting, folds, rows):
            lams = lams or _lams(setting, features)
            problem = setting.build(features.take(folds.training(rows, fold)), basis=basis)
            paths.append(setting.path(problem, lams, setting.tol, self.arguments))
            held_features.append(features.X[folds.holding(rows) == fold])
        holders = folds.holding(judged)
        places = np.argsort(np.argsort(holders, kind="stable"))

        def trial_at(lam: float) -> Trial:
            try:
                models = tuple(path.model(lam) for path in paths)
            except InfeasibleError:
                raise
            except SolveError as error:
                return Trial(setting, lam, error)
            by_fold = [X @ m.coef + m.intercept for m, X in zip(models, held_features, strict=True)]
            held_out = HeldOut(judged, holders, models, np.concatenate(by_fold)[places])
            return Trial(setting, lam, held_out, judge(held_out))

        if setting.lams is not None:
            return list(map(trial_at, lams))
        return (_climb if setting.has_one_peak else _descend)(trial_at, lams)


def _featurized(
    setting: Setting, folds: Folds, rows: PUData
) -> Iterator[tuple[int, Applied, PUData]]:
    """Yield each fold, its basis, and all rows with that basis's features."""
    last = None
    features = rows
    transform = sharing_first_steps(rows.X)
    for fold in folds.numbers(rows):
        if (basis := setting.fold_bases.get(fold, setting.basis)) is not last:
            last = basis
            applied = basis
            X = transform(basis)
            # Empty columns get no weight, and every trial would hold their zeros.
            if not setting.names_features and (used := few_used_columns([X])) is not None:
                applied = ChainMap(basis, SelectMap(used))
                X = X[:, used]
            features = rows.with_features(X)
        yield fold, Applied(applied, rows.schema), features


def _lams(setting: Setting, features: PUData) -> list[float]:
    if setting.lams is not None:
        return sorted(set(map(float, setting.lams)), reverse=True)
    mean, variance = column_moments(features.X, features.weight)
    varies = variance.sum() > _ROUNDING * (mean @ mean)
    return (_LAM_GRID * (variance.sum() if varies else 1.0)).tolist()


def _descend(trial_at: Callable[[float], Trial], lams: list[float]) -> list[Trial]:
    """Try each `lam` from the largest down, until the scores are well past their best."""
    trials = []
    for lam in lams:
        trials.append(trial_at(lam))
        scores = [trial.score for trial in trials]
        # While the models are still nearly constant, a dip in the score is only noise.
        if len(scores) > _PATIENCE + 2 and max(scores[-_PATIENCE:]) < max(scores):
            break
    return trials


def _climb(trial_at: Callable[[float], Trial], lams: list[float]) -> list[Trial]:
    """Move from the middle of the grid to the first `lam` that beats both its neighbours."""
    trials = {_LIKELIEST: trial_at(lams[_LIKELIEST])}
    while True:
        best = max(sorted(trials), key=lambda place: trials[place].score)
        untried = [p for p in (best + 1, best - 1) if 0 <= p < len(lams) and p not in trials]
        if not untried:
            return [trials[place] for place in sorted(trials)]
        trials[untried[0]] = trial_at(lams[untried[0]])


def ratio_fit(train_prior: float, held_out: HeldOut) -> float:
    """Return the negative uLSIF criterion of the clipped ratio: far less noisy than a 0-1 risk."""
    rows = held_out.rows
    ratio = held_out.posterior / train_prior
    return float(rows.on("P") @ ratio - on_population(rows, train_prior) @ ratio**2 / 2)


def log_likelihood(train_prior: float, held_out: HeldOut) -> float:
    """Return the log-likelihood of telling P from U by the ratio.

    Unlike `ratio_fit`, it is not swamped by a few large ratios when the prior is small.
    """
    rows = held_out.rows
    ratio = _SHRINKAGE + (1 - _SHRINKAGE) * held_out.posterior / train_prior
    balance = _balance(rows)
    total = np.log1p(balance * ratio)
    everyone = on_population(rows, train_prior)
    return float(rows.on("P") @ (np.log(ratio) - total) - everyone @ total / balance)


def chance_likelihood(rows: PUData) -> float:
    """Return the `log_likelihood` of a ratio that is 1 everywhere."""
    balance = _balance(rows)
    return float(-np.log1p(balance) * (1 + 1 / balance))


def _balance(rows: PUData) -> float:
    return min(rows.is_marked.sum() / rows.is_unlabeled.sum(), 1.0)


def negative_risk(held_out: HeldOut) -> float:
    """Return the negative PU estimate of the 0-1 risk, for models that yield no ratio."""
    model = held_out.models[0]
    flags = Values(model._decision(held_out.outputs) > 0)
    risk = Rates.of(held_out.rows, flags, model._scenario_or_least).risk().value
    return -round(risk, 12)  # so that equal risks tie, and the greater lam wins


def results_table(trials: list[Trial]) -> dict[str, list | np.ndarray]:
    """Return `cv_results_`: a column for each setting, with the score, its rank and the status."""
    params = [trial.setting.params | {"lam": trial.lam} for trial in trials]
    return {
        "params": params,
        **{f"param_{name}": _column([row[name] for row in params]) for name in params[0]},
        "mean_test_score": _column([np.nan if trial.failed else trial.score for trial in trials]),
        "rank_test_score": np.arange(1, len(trials) + 1),
        "status": [trial.status for trial in trials],
    }


def _column(values: list[object]) -> list[object] | np.ndarray:
    return np.array(values) if all(isinstance(value, float) for value in values) else values
