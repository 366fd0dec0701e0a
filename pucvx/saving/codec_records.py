"""The file format: every record that a file may hold, and the fields that it has there.

These names are in users' files, and owe nothing to the classes' own. A new field needs a
default. Any other change needs a new `VERSION`, and a step in `migrations.py`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from scipy import sparse

from ..checks.audit import Audit, Setup
from ..checks.audit import parts_of as parts_of_audit
from ..checks.audit_random_marks import AuditPlan
from ..checks.checks import Checks
from ..checks.checks import parts_of as parts_of_checks
from ..checks.checks_draft import Draft
from ..checks.findings import Bias
from ..checks.findings_findings import Findings
from ..checks.findings_progress import Progress
from ..checks.hits import Scored
from ..checks.identity import Identity, Keys
from ..checks.identity_landmarks import Landmarks
from ..checks.review import Review
from ..checks.review import parts_of as parts_of_review
from ..checks.rounds import Round
from ..data.arrays import read_only
from ..data.estimate import Estimate, estimate_in, follows
from ..data.samples import KNOWN_NEGATIVE, MARKED, UNMARKED, Rows
from ..data.sampling import Sampling
from ..data.sampling_ledger import Ledger
from ..data.scenario import Scenario
from ..data.tables.column import Column
from ..data.tables.schema import Schema
from ..data.tables.text import Vocabulary
from ..diagnostics.drift import Profile
from ..diagnostics.explain import Influence, StandIn
from ..diagnostics.priors_gauge import PriorGauge
from ..estimators.fit import Fit, Snapshot
from ..evaluation.shares import Share
from ..evaluation.thresholds import OperatingPoint
from ..features import maps
from ..features.encoding_columnwise import Curves, Indicators, Lookup, TableMap, Terms
from ..features.forest import ForestMap
from ..features.kernels import GaussianBasis
from ..features.kernels_kernel import KernelBasis, KernelMap
from ..features.maps_either import EitherMap
from ..problem.links import NoLink, OddsLink, RatioLink, RiskLink
from ..problem.predictor import Predictor, model_of, parts_of, predictor_of
from ..problem.predictor_model import Model
from ..problem.predictor_solution import Solution, active_in, obstacle_in
from ..program.certificate_report import RESIDUALS, KKTReport
from ..program.losses_link_table import LinkTable
from ..tuning.held_out import HeldOut

VERSION = 4


@dataclass(frozen=True)
class Record:
    """A kind of value, and the type of each of its fields in a file.

    `make` builds the value from the fields, and is its class unless given. `getters` say how to
    read the fields that are not attributes. A file may leave out the fields with `defaults`.
    """

    kind: type
    fields: Mapping[str, object]
    make: Callable[..., object] | None = None
    getters: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    defaults: Mapping[str, object] = field(default_factory=dict)

    def take_apart(self, value: object) -> dict[str, object]:
        """Return the fields of a value."""
        return {
            name: self.getters[name](value) if name in self.getters else getattr(value, name)
            for name in self.fields
        }

    def put_together(self, found: Mapping[str, object]) -> object:
        """Return the value that has the fields `found` in a file."""
        return (self.make or self.kind)(**checked({**self.defaults, **found}, self.fields))


def checked(values: dict[str, object], types: Mapping[str, object]) -> dict[str, object]:
    """Return `values`, which must be just the fields named in `types`, each of its type."""
    if values.keys() != types.keys():
        raise ValueError(
            f"the fields {sorted(values.keys() ^ types.keys())} are missing or unknown"
        )
    for name, kind in types.items():
        if not isinstance(values[name], cast(type, kind)):
            raise ValueError(f"{name} is a {type(values[name]).__name__}")
    return values


def _solution(
    model: Model,
    duals: dict[str, np.ndarray],
    shadow_prices: tuple[np.ndarray, ...],
    variables: dict[str, np.ndarray],
    active: tuple[str, ...] | None,
    obstacle: str,
    **rest: Any,
) -> Solution:
    return Solution(*parts_of(model), duals, shadow_prices, variables, active, obstacle, **rest)


def _getters(parts: Callable[..., tuple], *names: str) -> dict[str, Callable[[object], object]]:
    """Return a getter for each of the `parts` of a value."""
    return {name: lambda value, at=at: parts(value)[at] for at, name in enumerate(names)}  # type: ignore[misc]


def _snapshot(
    name: str, params: dict[str, object], attributes: dict[str, object], fit: Fit
) -> Snapshot:
    return Snapshot(name, params, checked(attributes, ATTRIBUTES), fit)


def _rows(
    marked: np.ndarray,
    weights: dict[str, np.ndarray],
    sampling: Sampling,
    origin: np.ndarray | None,
) -> Rows:
    kind = np.select(
        [marked, weights.get("N", np.zeros(len(marked))) > 0], [MARKED, KNOWN_NEGATIVE], UNMARKED
    )
    return Rows(kind, weights, sampling, origin=origin)


def _scenario(
    train_estimate: Estimate | None,
    test_estimate: Estimate | None,
    has_test_prior: bool,
    train_prior: float,
    test_prior: float,
    **costs: float,
) -> Scenario:
    test = (test_estimate or test_prior) if has_test_prior else None
    return Scenario(train_estimate or train_prior, test, **costs)


_ARRAY, _NUMBER, _NONE = np.ndarray, (int, float), type(None)
_MAP = (
    maps.LinearMap,
    maps.SelectMap,
    maps.GaussianMap,
    maps.ScaleMap,
    maps.ProjectionMap,
    maps.ChainMap,
    maps.UnionMap,
    maps.CapMap,
    maps.ScoreMap,
    TableMap,
    ForestMap,
    KernelMap,
    EitherMap,
)

#: The fitted attributes of an estimator.
ATTRIBUTES = {
    "classes_": _ARRAY,
    "pos_label_": (bool, int, float, str),
    "n_features_in_": int,
    "feature_names_in_": (_ARRAY, _NONE),
    "train_prior_": (float, _NONE),
    "train_prior_estimate_": (Estimate, _NONE),
    "cv_results_": dict,
    "best_params_": dict,
    "solution_": Solution,
}

RECORDS = {
    "Predictor": Record(Predictor, {"model": Model}, predictor_of, {"model": model_of}),
    "Solution": Record(
        Solution,
        {"model": Model, "objective": _NUMBER, "status": str, "kkt": KKTReport, "solver": str}
        | {"iterations": int, "solve_time": _NUMBER, "history": tuple, "polished": bool}
        | {"duals": dict, "shadow_prices": tuple, "variables": dict}
        | {"scenario_weights": _ARRAY, "active": (tuple, _NONE), "method": str, "obstacle": str}
        | dict.fromkeys(("lam", "l1"), (float, _NONE)),
        _solution,
        {"model": model_of, "active": active_in, "obstacle": obstacle_in},
        {
            "polished": False,
            "scenario_weights": read_only(np.ones(1)),
            "active": None,
            "method": "",
            "obstacle": "",
            "lam": None,
            "l1": None,
        },
    ),
    "Estimator": Record(
        Snapshot, {"name": str, "params": dict, "attributes": dict, "fit": Fit}, _snapshot
    ),
    "Fit": Record(
        Fit,
        {"model": Model, "gauge": PriorGauge, "held_out": (HeldOut, _NONE)}
        | {"profile": (Profile, _NONE), "influence": (Influence, _NONE)}
        | {"findings": (Findings, _NONE), "n_rows": (int, _NONE), "order": (str, _NONE)},
        defaults={
            "held_out": None,
            "profile": None,
            "influence": None,
            "findings": None,
            "n_rows": None,
            "order": None,
        },
    ),
    "Model": Record(
        Model,
        {"inputs": Schema, "basis": _MAP, "link": (RiskLink, RatioLink, OddsLink, NoLink)}
        | {"scenario": Scenario, "coef": _ARRAY, "intercept": _NUMBER}
        | {"threshold": (*_NUMBER, _NONE), "point": (OperatingPoint, _NONE)}
        | {"distortion": _NUMBER},
        defaults={"threshold": None, "point": None, "distortion": 0.0},
    ),
    "Inputs": Record(
        Schema,
        {"count": int, "names": (tuple, _NONE), "columns": (tuple, _NONE)},
        defaults={"columns": None},
    ),
    "Column": Record(
        Column,
        {"label": (str, int, _NONE), "kind": str, "strange": _NUMBER, "typical": _NUMBER}
        | {"levels": tuple, "spelling": str, "unit": str, "span": tuple}
        | {"apart": (tuple, _NONE), "zone": (str, _NONE), "vocabularies": tuple}
        | dict.fromkeys(("small", "usual_gaps", "usual_odd"), _NUMBER),
        defaults={"apart": None, "zone": None, "vocabularies": ()},
    ),
    "Vocabulary": Record(Vocabulary, {"analyzer": str, "terms": tuple, "idf": _ARRAY}),
    "Scenario": Record(
        Scenario,
        dict.fromkeys(("train_prior", "test_prior", "cost_fn", "cost_fp"), _NUMBER)
        | dict.fromkeys(("train_estimate", "test_estimate"), (Estimate, _NONE))
        | {"has_test_prior": bool},
        _scenario,
        {
            "train_estimate": lambda scenario: estimate_in(scenario.train_prior),
            "test_estimate": lambda scenario: estimate_in(scenario.test_prior),
            "has_test_prior": lambda scenario: not follows(scenario.test_prior),
        },
        {"train_estimate": None, "test_estimate": None},
    ),
    "OperatingPoint": Record(
        OperatingPoint, {"name": str, "rate": float, "confidence": (float, _NONE)}
    ),
    "RiskLink": Record(
        RiskLink,
        {"loss": (str, LinkTable), "scenario": Scenario}
        | dict.fromkeys(("gain", "imbalance", "tilt"), _NUMBER),
    ),
    "LinkTable": Record(LinkTable, {"margins": _ARRAY, "probabilities": _ARRAY}),
    "RatioLink": Record(
        RatioLink,
        {"direction": str, "train_prior": _NUMBER, "relative": _NUMBER, "is_log": bool},
        defaults={"relative": 0.0, "is_log": False},
    ),
    "OddsLink": Record(OddsLink, dict.fromkeys(("marked_share", "slope", "offset"), _NUMBER)),
    "NoLink": Record(NoLink, {"reason": str}),
    "LinearMap": Record(maps.LinearMap, {"size": int}),
    "SelectMap": Record(maps.SelectMap, {"columns": _ARRAY}),
    "GaussianMap": Record(
        maps.GaussianMap,
        {"centers": (_ARRAY, sparse.csr_array), "width": _NUMBER, "whitener": (_ARRAY, _NONE)},
    ),
    "KernelMap": Record(
        KernelMap,
        {"kernel": str, "centers": (_ARRAY, sparse.csr_array), "whitener": (_ARRAY, _NONE)},
    ),
    "ScaleMap": Record(maps.ScaleMap, {"shift": _ARRAY, "factor": _ARRAY}),
    "ProjectionMap": Record(maps.ProjectionMap, {"origin": _ARRAY, "axes": _ARRAY}),
    "ChainMap": Record(maps.ChainMap, {"first": _MAP, "second": _MAP}),
    "UnionMap": Record(maps.UnionMap, {"first": _MAP, "second": _MAP}),
    "CapMap": Record(maps.CapMap, {"low": _ARRAY, "high": _ARRAY}),
    "ScoreMap": Record(maps.ScoreMap, {"basis": _MAP, "coef": _ARRAY, "intercept": _NUMBER}),
    "EitherMap": Record(EitherMap, {}),
    "TableMap": Record(
        TableMap,
        {"encodings": tuple, "n_columns": int, "is_sparse": bool},
        defaults={"is_sparse": False},
    ),
    "Terms": Record(Terms, {"column": int, "size": int}),
    "Curves": Record(
        Curves, {"column": int, "part": str, "fill": _NUMBER, "knots": _ARRAY, "heights": _ARRAY}
    ),
    "Indicators": Record(Indicators, {"column": int, "codes": _ARRAY, "height": _NUMBER}),
    "Lookup": Record(Lookup, {"column": int, "part": str, "codes": _ARRAY, "heights": _ARRAY}),
    "ForestMap": Record(
        ForestMap,
        dict.fromkeys(("roots", "child", "feature", "threshold", "value"), _ARRAY)
        | {"link": Curves},
    ),
    "GaussianBasis": Record(
        GaussianBasis,
        dict.fromkeys(("width", "n_centers", "centers", "whiten", "random_state"), object),
    ),
    "KernelBasis": Record(
        KernelBasis,
        dict.fromkeys(("kernel", "n_centers", "centers", "whiten", "random_state"), object),
    ),
    "KKTReport": Record(KKTReport, dict.fromkeys((*RESIDUALS, "tol"), _NUMBER)),
    "Estimate": Record(
        Estimate,
        {"value": _NUMBER, "standard_error": _NUMBER, "interval": tuple, "assumption": str}
        | {"kind": str},
    ),
    "PriorGauge": Record(
        PriorGauge,
        {"models": tuple, "tilts": _ARRAY, "means": _ARRAY, "covariances": _ARRAY}
        | {"squares": (_ARRAY, _NONE), "train_prior_error": _NUMBER, "of_negatives": bool},
        defaults={"squares": None, "of_negatives": False},
    ),
    "Profile": Record(
        Profile,
        {"models": tuple, "fold_shares": _ARRAY, "columns": _ARRAY, "edges": _ARRAY}
        | {"counts": _ARRAY, "least_mix": _NUMBER, "levels": tuple},
        defaults={"levels": ()},
    ),
    "Influence": Record(
        Influence,
        dict.fromkeys(("columns", "mean", "spread"), _ARRAY) | {"stand_in": (StandIn, _NONE)},
        defaults={"stand_in": None},
    ),
    "StandIn": Record(StandIn, {"additive": maps.ScoreMap, "shares": _ARRAY}),
    "HeldOut": Record(HeldOut, {"rows": Rows, "fold": _ARRAY, "models": tuple, "outputs": _ARRAY}),
    "Rows": Record(
        Rows,
        {"marked": _ARRAY, "weights": dict, "sampling": Sampling, "origin": (_ARRAY, _NONE)},
        _rows,
        defaults={"origin": None},
    ),
    "Sampling": Record(
        Sampling,
        {"single_sample": bool, "inflation": _NUMBER, "propensity": (_ARRAY, _NONE)}
        | {"ledger": (Ledger, _NONE)},
        defaults={"ledger": None},
    ),
    "Ledger": Record(
        Ledger, dict.fromkeys(("verdict", "weight", "noise", "exposure", "guess"), _ARRAY)
    ),
    "Findings": Record(
        Findings,
        {"n_rows": int, "scored": Scored, "progress": Progress}
        | {"prior": (Estimate, _NONE), "bias": (Bias, _NONE)},
    ),
    "Scored": Record(Scored, dict.fromkeys(("rows", "scores", "verdicts"), _ARRAY)),
    "Progress": Record(Progress, {"checked": _ARRAY, "found": _ARRAY, "remaining": tuple}),
    "Bias": Record(Bias, {"n_finds": int, "places": tuple}),
    "Checks": Record(
        Checks,
        {"rounds": tuple, "identity": Identity},
        lambda rounds, identity: Checks(rounds, identity),
        _getters(parts_of_checks, "rounds", "identity"),
    ),
    "Round": Record(
        Round,
        {"verdicts": _ARRAY, "chances": (_ARRAY, _NONE), "draws": int}
        | {"marked": (_ARRAY, _NONE), "words": tuple},
    ),
    "Identity": Record(
        Identity,
        {"keys": (Keys, _NONE), "landmarks": tuple, "guess": (_ARRAY, _NONE)}
        | {"sampling": (str, _NONE)},
        defaults={"sampling": None},
    ),
    "Keys": Record(
        Keys,
        {"names": _ARRAY, "rows": (_ARRAY, _NONE), "digests": (_ARRAY, _NONE), "salt": str},
        lambda names, rows, digests, salt: (
            Keys.of(names) if digests is None else Keys(names, rows, digests, salt)
        ),
        defaults={"rows": None, "digests": None, "salt": ""},
    ),
    "Landmarks": Record(
        Landmarks,
        {"values": _ARRAY, "names": tuple, "width": int, "is_sparse": bool}
        | {"rows": (_ARRAY, _NONE)},
        lambda values, rows, **rest: Landmarks(
            values, np.arange(len(values)) if rows is None else rows, **rest
        ),
        defaults={"rows": None},
    ),
    "Draft": Record(
        Draft,
        {"chances": (_ARRAY, _NONE), "draws": int, "marked": _ARRAY, "labels": tuple}
        | {"identity": Identity},
    ),
    "Review": Record(
        Review,
        {"rows": _ARRAY, "probabilities": (_ARRAY, _NONE), "expected_hits": (Estimate, _NONE)}
        | {"draft": (Draft, _NONE)},
        lambda rows, probabilities, expected_hits, draft: Review(
            rows, probabilities, expected_hits, draft
        ),
        _getters(parts_of_review, "probabilities", "expected_hits", "draft"),
    ),
    "Audit": Record(
        Audit,
        {"rows": _ARRAY, "plan": AuditPlan, "setup": (Setup, _NONE)},
        lambda rows, plan, setup: Audit(rows, plan, setup),
        _getters(parts_of_audit, "plan", "setup"),
        {"setup": None},
    ),
    "Setup": Record(Setup, {"draft": Draft, "rows": Rows, "earlier": (Checks, _NONE)}),
    "AuditPlan": Record(
        AuditPlan,
        {"priority": _ARRAY, "stands_for": _ARRAY, "means": tuple, "expected": Share}
        | {"n_rows": int},
    ),
    "Share": Record(Share, dict.fromkeys(("value", "variance", "size"), _NUMBER)),
}

#: The records that are written once, and then referred to. None can hold another of its kind, so a
#: small file cannot stand for a boundless model.
SHARED = frozenset({"Model", "Inputs", "TableMap", "Curves", "Indicators", "ForestMap"})
