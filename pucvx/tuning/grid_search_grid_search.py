"""How `RiskClassifier` and `RatioClassifier` tune: try every setting, and solve the best."""

from dataclasses import dataclass, replace

from ..data.errors import UnboundedError
from ..data.scenario import Scenario
from ..problem.links import RiskLink
from ..problem.predictor import model_of, read_as
from ..problem.predictor_solution import Solution
from .held_out import HeldOut
from .search import Search
from .search_criteria import negative_risk
from .search_setting import Judge, Setting, Trial
from .split import Split


@dataclass(frozen=True, eq=False)
class GridSearch:
    """Some `settings`, whose builders may have the costs of the `scenario` in another unit."""

    search: Search
    split: Split
    scenario: Scenario
    settings: list[Setting]
    judge: Judge

    def tune(self) -> list[list[Trial]]:
        """Return the trials of the one model, best first."""
        trials = self.search.run(self.split, self.settings, self.judge, "tuning")
        has_ratio = all(model.has_ratio for model in trials[0].held_out.models)
        if has_ratio or self.judge is negative_risk:
            return [trials]
        # Constraints have moved the outputs off their link, so only their signs can be judged.
        return [self.search.run(self.split, self.settings, negative_risk, "tuning")]

    def fit(self, tuned: list[list[Trial]]) -> tuple[Solution, HeldOut]:
        """Return the best setting's solution on all rows, and its held-out outputs."""
        (trials,), split = tuned, self.split
        solution = self._in_users_costs(self._solve_best(trials))
        if not (validated := self.search.validate(split, trials[0], split.rows)).failed:
            return solution, validated.held_out
        return solution, replace(trials[0].held_out, rows=split.folds.scored(split.sample))

    def _solve_best(self, trials: list[Trial]) -> Solution:
        """Solve the best trial on all rows; one that is unbounded moves to the end of `trials`."""
        while True:
            try:
                return self.search.solve(self.split.rows, trials[0].setting, trials[0].lam)
            except UnboundedError as error:  # bounded in every fold, but not on all rows
                best = trials.pop(0)
                trials.append(Trial(best.setting, best.lam, error))
                if trials[0].failed:
                    raise

    def _in_users_costs(self, solution: Solution) -> Solution:
        link = model_of(solution).link
        if isinstance(link, RiskLink):
            link = replace(link, scenario=self.scenario)
        return read_as(solution, link, self.scenario)
