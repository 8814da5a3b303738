"""Truths that follow from subjects' scores on one or more constructs."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any, Self

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common import multipliers
from ccttools.components.common.anchors import ANCHORED_NAMES, build_cohort
from ccttools.components.common.batch import add_batch_item_offsets
from ccttools.components.common.effects import Effects
from ccttools.components.common.threshold_offsets import build_item_threshold_offset
from ccttools.components.common.variance_components import build_variance_proportion_prior
from ccttools.components.cultures.deviations import list_deviations
from ccttools.components.cultures.mixture import StructuredTruth
from ccttools.components.factors.exploratory import FreeLoadings, require_rotatable
from ccttools.components.factors.loadings import Loadings
from ccttools.components.factors.reparameterization import change_unit, compute_marker_origin, move_origin
from ccttools.components.factors.residual import Measurement
from ccttools.components.factors.scores import build_scores
from ccttools.components.factors.structure import Structure, normalize_factors, normalize_item_name
from ccttools.components.factors.subject_groups import SubjectGroups
from ccttools.components.factors.testlets import Testlets, build_score_precision_factor, check_testlets
from ccttools.components.factors.visit_scores import build_visit_scores
from ccttools.components.longitudinal.change import NoChange
from ccttools.components.longitudinal.change_kinds import normalize_change, select_default_change
from ccttools.data.cells import ensure_list
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Draws
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term
from ccttools.graph.variable import Kind
from ccttools.utils.errors import ModelError, require_choice

IDENTIFICATION_RULES = {
    "standardized": "scores have SD 1 given the covariates, and rise with the raw mean of their items",
    "positive": "scores have SD 1 given the covariates; every loading is positive",
    "marker": "each construct's marker item has loading 1; scores have SD construct_sd",
}
UNIT_LOADINGS_RULE = "every loading is 1; scores have SD construct_sd"


class Factors(StructuredTruth):
    """A factor model of the truths: truth = item_intercept + loading @ score + residual.

    Parameters
    ----------
    factors : dict, DataFrame, str or int, optional
        A dict from constructs to item lists, a Q-matrix (items by constructs), or the name of a column that gives
        each item's construct. An integer is a construct count: every loading is estimated, and the draws are rotated
        to simple structure. By default, all items measure the construct "overall".
    identify : {"standardized", "positive", "marker"}, default "standardized"
        "standardized" gives scores SD 1 conditional on the covariates, and aligns their sign with the raw mean of
        their items. "positive" has the same unit and positive loadings. "marker" fixes one loading per construct at
        1, and estimates `construct_sd`.
    effects : str, optional
        Formula for the mean of the scores.
    spread : str, optional
        Formula for the log SD of the scores.
    markers : dict, optional
        Maps a construct to its marker item, by default the first one listed. Requires `identify="marker"`.
    correlated : bool, default True
        Whether the constructs are correlated.
    intercepts : bool, default True
        Whether each item has an intercept.
    residual : {"auto", True, False, "item"}, default "auto"
        True estimates one residual SD, and "item" partly pooled SDs per item. "auto" is True where the design
        identifies a residual.
    thin : {"refuse", "constrain"}, default "refuse"
        For a construct with too few items, whether to raise `ModelError` or to give it loadings of equal size.
    marker_threshold : bool, default False
        Whether to set each marker's first threshold to 0 and estimate `construct_mean`. Requires `identify="marker"`.
    change : {"none", "steps", "trend", "drift"} or component, optional
        The model of change over occasions: `NoChange`, `Steps`, `Trend` or `Drift`, or its name. The default is steps
        where subjects share their occasions, and otherwise drift.
    groups : str or sequence of str, optional
        Columns that group the subjects. Each group has a partly pooled mean score, item profile and residual SD.
    testlets : sequence of item lists, optional
        Clusters of items that share a residual per subject (or visit), with the SD `testlet_sd`. Requires a residual.
    cultures : int, default 1
        The number of rater cultures. Each has its own item means, scores and residuals, and `score` is their mean.
        Keyword-only.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The printed model lists the
        names.

    Examples
    --------
    >>> truth = cct.Factors({"mood": ["q1", "q2", "q3"], "anxiety": ["q4", "q5", "q6"]}, effects="ward")
    >>> model = cct.Model(truth, cct.ItemThresholds(), [cct.Shift()])
    """

    factors: Any = None
    identify: str = "standardized"
    effects: str | None = None
    spread: str | None = None
    markers: Mapping[str, str] = field(default_factory=dict)
    correlated: bool = True
    intercepts: bool = True
    residual: bool | str = "auto"
    thin: str = "refuse"
    marker_threshold: bool = False
    change: Any = None
    groups: Sequence[str] = ()
    testlets: Testlets = ()

    def __post_init__(self) -> None:
        require_choice("identify", self.identify, tuple(IDENTIFICATION_RULES))
        require_choice("residual", self.residual, ("auto", True, False, "item"))
        require_choice("thin", self.thin, ("refuse", "constrain"))
        if (self.markers or self.marker_threshold) and self.identify != "marker":
            raise ModelError("markers= and marker_threshold= need identify='marker'.")
        object.__setattr__(self, "factors", normalize_factors(self.factors))
        object.__setattr__(self, "markers", {str(k): normalize_item_name(v) for k, v in self.markers.items()})
        object.__setattr__(self, "change", normalize_change(self.change))
        object.__setattr__(self, "groups", tuple(ensure_list(self.groups)))
        testlets = tuple(tuple(map(normalize_item_name, ensure_list(items))) for items in self.testlets)
        object.__setattr__(self, "testlets", testlets)
        if self.testlets and self.exploratory:
            raise ModelError(
                "testlets= needs constructs whose items are known: a testlet is not identifiable apart from a "
                "construct with free loadings."
            )
        if self.testlets and not self.residual:
            raise ModelError("testlets= divides the residual, so it cannot be combined with residual=False.")
        super().__post_init__()
        if self.exploratory:
            require_rotatable(self.identify, self.spread, self.collect_priors())
        loading = self.collect_priors()["loading"]
        if self.identify == "standardized" and isinstance(loading, Prior) and not loading.is_symmetric:
            raise ModelError(
                f"Standardized loadings are free in sign and need a prior that is symmetric about 0, not "
                f"{loading!r}. For positive loadings use identify='positive'."
            )

    @property
    def exploratory(self) -> bool:
        return isinstance(self.factors, int)

    @property
    def _has_unit_loadings(self) -> bool:
        return self.identify == "marker" and self.collect_priors()["loading"] == 1

    @property
    def _has_free_signs(self) -> bool:
        return self.identify == "standardized" and isinstance(self.collect_priors()["loading"], Prior)

    @property
    def _effects(self) -> Effects:
        return Effects("score", "subject", self.effects, self.spread, ("construct",))

    @property
    def _groups(self) -> SubjectGroups | None:
        return SubjectGroups(self.groups) if self.groups else None

    def resolve_settings(self, design: Design) -> Self:
        return replace(self, change=select_default_change(design)) if self.change is None and design.over_time else self

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        positive, marker = self.identify == "positive", self.identify == "marker"
        priors: dict[str, PriorOrValue] = {
            "loading": Prior("HalfNormal", sigma=3) if positive else Prior("Normal", mu=0, sigma=3)
        }
        if marker:
            priors["construct_sd"] = Prior("LogNormal", mu=0, sigma=1)
        if self.exploratory:  # an item's loading vector has the prior variance of a single loading
            priors["loading"] = Prior("Normal", mu=0, sigma=round(3 / self.factors**0.5, 2))
        elif self.correlated and not (
            self.factors is None or (isinstance(self.factors, dict) and len(self.factors) == 1)
        ):
            priors["construct_corr"] = Prior("LKJ", eta=2)
        if self.intercepts:
            priors["item_intercept"] = Prior("Normal", mu=0, sigma=4)
        if self.residual:
            priors["truth_sd"] = Prior("HalfNormal", sigma=1)
        if self.residual == "item":
            priors["residual_weight_sd"] = Prior("HalfNormal", sigma=0.25)
        if self.testlets:
            priors["testlet_sd"] = Prior("HalfNormal", sigma=1)
        if self.change is not None:
            priors |= {**self.change.collect_priors(), **build_variance_proportion_prior("truth", bool(self.residual))}
            if self.change.correlated and "construct_corr" in priors:
                priors["change_corr"] = Prior("LKJ", eta=2)
        if self._groups:
            priors |= self._groups.build_priors()
        return priors | self._effects.build_priors(sigma=2.5 if marker else 1) | self.get_culture_priors()

    def list_deviations(self) -> dict[str, str]:
        return list_deviations(has_scores=True, has_residual=bool(self.residual))

    def traits(self) -> set[str]:
        change = set() if self.change is None else self.change.traits()
        optional = {
            Capability.LOCATION: self.intercepts,
            Capability.EXPLORATORY: self.exploratory,
            Capability.FREE_SIGNS: self._has_free_signs,
        }
        return super().traits() | change | {Capability.LOADINGS, *(k for k, applies in optional.items() if applies)}

    def describe(self, traits: frozenset[str]) -> list[str]:
        mean = f"{'item_intercept[item] + ' if self.intercepts else ''}loading[item] . score[subject]"
        sd = "truth_sd * residual_weight[item]" if self.residual == "item" else "truth_sd"
        lines = [f"truth[subject, item] ~ Normal({mean}, {sd})" if self.residual else f"truth[subject, item] = {mean}"]
        if self.residual == "item":
            lines.append(multipliers.describe_multiplier("residual_weight", "item", "lognormal", "residual_weight_sd"))
        lines += [f"the truths of {', '.join(items)} share a Normal(0, testlet_sd)" for items in self.testlets]
        if self.residual == "auto":
            lines.append("truth_sd is 0 if no subject is rated twice on an item, or if no construct has two items")
        if isinstance(self.factors, dict):
            lines += [f"{name}: {', '.join(items)}" for name, items in self.factors.items()]
        lines.append(UNIT_LOADINGS_RULE if self._has_unit_loadings else IDENTIFICATION_RULES[self.identify])
        if self.exploratory:
            criterion = "quartimin" if self.correlated else "varimax"
            lines.append(f"items load on all {self.factors} constructs; each draw is rotated by {criterion}")
        if self.marker_threshold:
            lines.append(
                "draws are moved so that the marker's first threshold is 0, and scores centre on construct_mean"
            )
        if "construct_corr" not in self.get_default_priors() and not self.correlated:
            lines.append("constructs are uncorrelated")
        if self.change is not None:
            lines += self.change.describe(traits)
            if self.exploratory:
                lines.append("all constructs share these parameters, and changes correlate as the scores do")
            if self.residual:
                lines.append("truth_lasting_share of the residual lasts; all, if no item is rated twice in a visit")
        lines += self._effects.describe() + (self._groups.describe() if self._groups else [])
        return lines + super().describe(traits)

    def resolve_loadings(self, design: Design) -> Loadings:
        loadings_class = FreeLoadings if self.exploratory else Loadings
        structure = Structure.from_factors(self.factors, design)
        return loadings_class(structure, design, self.identify, self.markers, self.correlated, self._has_unit_loadings)

    def _count_items_per_construct(self, design: Design) -> list[int]:
        if self.exploratory:
            return [design.count_levels("item")]
        return [len(items) for items in Structure.from_factors(self.factors, design).items]

    def has_profiles(self, design: Design) -> bool:
        """Return whether groups have item profiles. With one item per construct, a profile is not identifiable."""
        return bool(self.groups) and max(self._count_items_per_construct(design)) > 1

    def check_residual_identifiability(self, design: Design) -> str | None:
        """Return why `design` does not identify a residual, or None if it does."""
        sizes = self._count_items_per_construct(design)
        if not design.has_repeats("subject", "item"):
            return "no subject is rated twice on an item, so a residual cannot be told from noise"
        if max(sizes) < 2:
            return "with one item per construct, a residual cannot be told from the score"
        if self.residual == "item" and min(sizes) < 3:
            return "a residual SD per item needs three items per construct"
        return None

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if design.count_levels("subject") < 2:
            return "scores need at least two subjects; for one, use cct.ltrm()"
        if reason := self.check_culture_identifiability(design):
            return reason
        if design.over_time:
            self.change.record_choices(design, self.effects)
            if reason := self.change.obstacle(design, traits):
                return reason
        elif not isinstance(self.change, NoChange | None):
            return f"change={self.change.name!r} needs several occasions; name their column in occasion= or time="
        thresholds_set_origin = (
            Capability.UNPOOLED_ITEM_THRESHOLDS in traits
            and Capability.STRETCH not in traits
            and self.residual is False
        )
        if self.marker_threshold and not (self.intercepts or thresholds_set_origin):
            return (
                "a marker threshold needs item intercepts, or unpooled item thresholds and no residual or rater scale"
            )
        loadings = self.resolve_loadings(design)
        for k in loadings.find_small_constructs():
            single_marker = self.identify == "marker" and len(loadings.structure.items[k]) == 1
            if self.thin == "refuse" or single_marker:
                return (
                    f"construct {loadings.structure.names[k]!r} has too few items to tell its loadings from noise. "
                    "It needs three, or two beside a correlated construct, or subjects that are rated twice"
                )
        needs_residual = self.residual not in ("auto", False) or self.testlets
        is_carried = Capability.ANCHORED_POSTERIOR in traits
        if needs_residual and not is_carried and (reason := self.check_residual_identifiability(design)):
            return reason
        if self.testlets and (reason := check_testlets(self.testlets, design)):
            return reason
        return (self._groups and self._groups.check_design(design)) or loadings.check_identification()

    def _build_scores(self, graph: Graph) -> tuple[TensorVariable, TensorVariable | None]:
        """Return the scores by scoring unit and construct, and their SD unless it is 1."""
        design, sd, origin = graph.design, None, None
        if self.identify == "marker":
            sd = graph.parameter("construct_sd", "construct", positive=True)
            graph.declare_variable("construct_sd", kind=Kind.OTHER)  # it sets the unit, so warm-up must not fix it
        if self.marker_threshold:  # 0 while sampling; `align` moves it, and new subjects are drawn around it
            origin = graph.report("construct_mean", pt.zeros_like(sd), "construct", quantity=True)
        if Capability.ANCHORED in graph.traits:
            origin, sd = build_cohort(graph, sd)
        correlated = self.correlated and design.count_levels("construct") > 1
        if design.over_time:
            effects = replace(self._effects, unit="visit")
            return build_visit_scores(graph, self.change, effects, self._groups, origin, sd, correlated), sd
        precision_factor = build_score_precision_factor(graph) if self.testlets else None
        return build_scores(graph, self._effects, self._groups, origin, sd, correlated, precision_factor), sd

    def build(self, graph: Graph) -> list[Term]:
        design = graph.design
        loadings = self.resolve_loadings(design)
        graph.add_dim("construct", loadings.structure.names)
        with graph.declare_cohort_variables():
            score, sd = self._build_scores(graph)
        loading = loadings.build(graph, sd)
        graph.offers["score"], graph.offers["loading"], graph.offers["construct_sd"] = score, loading, sd
        if self.exploratory and self.correlated:  # these scale an assumed halo, so must be rotation-invariant
            graph.offers["loading"] = loading @ graph.variables["construct_corr_root"].value

        threshold_offset, intercept = build_item_threshold_offset(graph), None
        if self.intercepts:
            intercept = graph.parameter("item_intercept", "item")
            if threshold_offset is not None:
                graph.coordinates.translate_variable(intercept, threshold_offset)
        measurement = Measurement(graph, loading, intercept, threshold_offset)
        has_residual = design.choose(
            "residual", lambda: bool(self.residual) and not self.check_residual_identifiability(design)
        )
        if has_residual:
            truth = measurement.build_truth_with_residual(score, self.residual == "item", self._groups, self.testlets)
        else:
            truth = measurement.predict_truth(score, design.qualify_name("cell"))
            if self._groups and self.has_profiles(design):
                truth = truth + self._groups.build_profile(graph, score, loading, None)
        term = Term("location", add_batch_item_offsets(graph, truth, loading), design.truth_dims, source="subjects")
        return [term, *self.build_culture_terms(graph, has_residual)]

    def align(self, draws: Draws, design: Design) -> None:
        super().align(draws, design)
        if ANCHORED_NAMES in design.choices:  # the anchors determine the signs
            return
        loadings = self.resolve_loadings(design)
        if isinstance(loadings, FreeLoadings):
            loadings.rotate_draws(draws)
        elif self.marker_threshold:
            move_origin(draws, compute_marker_origin(draws, loadings), design)
        elif self._has_free_signs:
            flips = loadings.compute_sign_flips(draws)
            if (flips < 0).any():
                change_unit(draws, flips, loadings)

    def remarks(self, draws: Draws, design: Design) -> list[str]:
        notes = self.resolve_loadings(design).build_notes(draws) + super().remarks(draws, design)
        if self.cultures > 1:
            notes.append("Scores are means over the cultures; fit.scores(culture=1) gives those of one.")
        return notes + (self.change.remarks(draws, design) if design.over_time else [])
