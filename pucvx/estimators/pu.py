"""The estimator with nothing to choose."""

from collections.abc import Sequence
from dataclasses import dataclass

from sklearn.base import BaseEstimator

from ..data.scenario import Scenario
from ..features.scaling import Scaling
from ..tuning.finder import Wary
from ..tuning.learners import check_learners
from ..tuning.learning import Learning
from ..tuning.ranking import Contrast
from ..tuning.recipe import Recipe
from ..tuning.search import Procedure, Search
from ..tuning.split import Split
from .base import PUEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class PUClassifier(PUEstimator):
    """Our most accurate recipe for PU data. The recipe may improve between releases.

    A kernel model, an additive model and a random forest each score the rows out of fold. One
    logistic risk with no shift weighs and calibrates the three, and its threshold is then moved to
    the test prior and costs. On sparse input with more than 1,000 columns, or more columns than
    rows, it is linear. Free text has a linear model of its own, which joins the three. So does a
    model of the clusters in a table of numbers, if they tell the marks apart.

    With checks, those three learn who is marked. The verdicts then teach a second model where the
    unmarked positives are, and the logistic risk calibrates the two together.

    Parameters
    ----------
    train_prior : float, Estimate, "auto" or None
        The share of positives in the unlabeled sample; "auto" measures it on the checks that `fit`
        is given, or from known negatives or propensities. The marks alone give only an upper
        bound, so with none of those it is refused. With None, the model ranks rows
        by `density_ratio`, and flags those where it exceeds 1. Whatever needs a prior says so.
    test_prior : float or Estimate, optional
        The share of positives at test time. None means no shift.
    cost_fn, cost_fp : float
        The cost of a missed positive and of a false alarm. Only their ratio matters.
    sampling : {"two_sample", "single_sample"}
        Whether the positives were collected apart from the other rows, or are marked within
        one table. See `PUData.from_labels`. It must be stated, unless the checks say it. With
        `train_prior=None`, ranking does not need it.
    assume_random : bool
        Take the marks of one table for a random sample of its positives, which real marks seldom
        are. With no checks that measure and no propensities, `report`, a promised recall or false
        positive rate, and a review's expected hits all need it.
    pos_label : optional
        The value of `y` that marks known positives. It defaults to the greater number, and must be
        given for text.
    text_columns : sequence of str
        The names of columns to read as free text or tags, whatever they look like.
    check_batches : bool
        Refuse a later table in which a column cannot be the one that was fitted, such as one in
        cents, or an empty one. False predicts anyway, with unreadable cells as gaps.
    warm_start : bool
        When the same rows are fitted again with checks, in any order, keep the folds and the model
        of the marks. Other rows, marks or settings are fitted from the start. No file or pickle
        keeps this, so the first fit after `load` takes the full time.
    scale : "auto" or bool
        Whether to standardise the columns, with far outliers capped. Of sparse input, "auto" scales
        only the columns that hold amounts.
    cv : int, splitter or list of splits
        The folds. A row is scored by the first that holds it out, if any does. Tuning uses at most
        4,000 marked rows and 4,000 others, or fewer others if marks are few. The kernel model is
        then fitted on up to 100,000 of each, and the linear model of sparse input on all.
    n_jobs : int, optional
        The number of joblib workers, each of which takes one kernel width at a time.
    verbose : bool
        Show progress bars.
    random_state : int or None
        Seeds the folds, the kernel centres and the trees.
    learners : sequence of scikit-learn classifiers
        Each is fitted to the marks, scored out of fold, and weighed with our own models. It gets
        the encoded columns, or if it refuses those, your own frame. `save` cannot store them.

    Attributes
    ----------
    schema_ : object
        How each column was read. Print it.
    solution_ : Solution
        The certified solution of the final program.
    cv_results_ : dict
        The settings tried, best first, with `mean_test_score` and `status`.
    best_params_ : dict
        The settings chosen.
    classes_, pos_label_
        The two labels in sorted order, and the one that marks positives.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(2, 1, (250, 2)), rng.normal(-2, 1, (150, 2))])
    >>> y = np.arange(400) < 100  # 100 known positives; half of the other rows are positive too
    >>> PUClassifier(0.5, sampling="two_sample").fit(X, y).predict([[2, 2], [-2, -2]])
    array([ True, False])
    """

    learners: Sequence[BaseEstimator] = ()

    def _procedure(
        self, search: Search, split: Split, scaling: Scaling, scenario: Scenario | None
    ) -> Procedure:
        learners = check_learners(self.learners)
        recipe = Recipe(search, split, scaling, scenario or Scenario(0.5), learners).trimmed()
        if scenario is None:
            return Contrast.of(recipe)
        ledger = split.validation.sampling.ledger
        if ledger is not None and ledger.taught.any():
            return Learning(recipe)
        return recipe if self._trusts(split.rows) else Wary(recipe)
