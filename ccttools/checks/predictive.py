"""The base class of posterior predictive checks, and a runner that evaluates them in one pass over the draws."""

from collections.abc import Sequence
from itertools import repeat
from typing import ClassVar

import numpy as np

from ccttools.checks.replicate_comparison import ReplicateComparison
from ccttools.checks.replicates import CheckDataset, PredictiveEvaluator
from ccttools.checks.result import CheckResult
from ccttools.components.common.difficulty import Difficulty
from ccttools.components.raters.confusion import Confusion
from ccttools.components.raters.informants import Guessing
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior

# Only the mean of the observed statistics is used, which needs fewer draws than the SD of the replicated ones.
OBSERVE_EVERY = 4
SKIP_REASONS = {
    "classes": "It needs ratings with an order, and this model treats them as unordered classes.",
    "continuous": "It needs categories, and these ratings are continuous.",
}


class NotApplicableError(Exception):
    """Raised during setup if a check does not apply to the fit. The message is the reason."""


class PredictiveCheck:
    """A statistic of the ratings and one posterior draw, and its evaluation against replicates.

    With `resamples_latents`, replicates use resampled residuals and halo, and predictive distributions use neither,
    because the fitted values would absorb the misfit.
    """

    name: str
    resamples_latents: ClassVar[bool] = True
    skipped_for: ClassVar[tuple[str, ...]] = (Capability.CLASSES,)  # traits of the models that it does not apply to

    def __init__(self, fit: Posterior, samples: Samples) -> None:
        self.fit, self.design, self.samples = fit, fit.design, samples
        self._observed: list[np.ndarray] = []
        self._replicated: list[np.ndarray] = []

    def prepare_statistic(self) -> None:
        """Precompute the values that depend only on the design, or raise NotApplicableError."""

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        raise NotImplementedError

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        raise NotImplementedError

    def record_observed(self, dataset: CheckDataset) -> None:
        self._observed.append(self.compute_statistic(dataset))

    def record_replicate(self, dataset: CheckDataset) -> None:
        self._replicated.append(self.compute_statistic(dataset))

    def build_result(self) -> CheckResult:
        return self.evaluate_comparison(ReplicateComparison(np.array(self._observed), np.array(self._replicated)))

    def has_component(self, component_type: type[Component]) -> bool:
        return any(isinstance(component, component_type) for component in self.fit.model.components)

    def format_missing_components(self, *candidates: Component, joiner: str = " or ") -> str:
        """Format the `candidates` that the model lacks and the design supports, as constructor calls."""
        model = self.fit.model
        return joiner.join(
            "Difficulty(per='item')" if isinstance(candidate, Difficulty) else repr(candidate)
            for candidate in candidates
            if not self.has_component(type(candidate))
            and not (model.response.find_incompatibility(candidate) or candidate.obstacle(self.design, model.traits))
        )

    def recommend_for_classes(self) -> str | None:
        """Return the recommendation for a latent class model, which has no thresholds or scores; otherwise None."""
        if Capability.CLASSES not in self.fit.model.traits:
            return None
        other = "cct.gcm(), whose items differ in difficulty" if self.has_component(Confusion) else "cct.dawid_skene()"
        return self.format_missing_components(Guessing(), Difficulty()) or f"{other}, or more cultures"

    def require_condition(self, condition: object, reason: str) -> None:
        if not condition:
            raise NotApplicableError(reason)

    def require_multiple_levels(self, *roles: str) -> None:
        for role in roles:
            self.require_condition(self.design.count_levels(role) > 1, f"The ratings do not name several {role}s.")


def run_predictive_checks(
    checks: Sequence[PredictiveCheck], evaluator: PredictiveEvaluator, samples: Samples, seed: int
) -> list[CheckResult]:
    """Run `checks` on `samples`. Only statistics are stored, so memory does not grow with ratings times draws."""
    skipped = {}
    for check in checks:
        try:
            for trait in check.skipped_for:
                check.require_condition(trait not in check.fit.model.traits, SKIP_REASONS[trait])
            check.prepare_statistic()
        except NotApplicableError as reason:
            skipped[check] = CheckResult(check.name, "skipped", str(reason))
    active = [check for check in checks if check not in skipped]

    observed_category, rng = evaluator.fit.design.category, np.random.default_rng(seed)
    assert observed_category is not None
    resampled_pairs = (
        evaluator.iterate_resampled(samples, int(rng.integers(2**31)))
        if evaluator.high_dimensional_names
        else repeat(None)
    )
    for fitted, pair in zip(evaluator.iterate_fitted(samples), resampled_pairs, strict=False):
        datasets = {
            False: (
                CheckDataset(observed_category, fitted, rng),
                CheckDataset(fitted.sample_replicate(rng), fitted, rng),
            )
        }
        datasets[True] = datasets[False]
        if pair:
            resampled, central = pair
            datasets[True] = (
                CheckDataset(observed_category, central, rng),
                CheckDataset(resampled.sample_replicate(rng), central, rng),
            )
        for check in active:
            observed, replicated = datasets[check.resamples_latents]
            check.record_replicate(replicated)
            if fitted.sample % OBSERVE_EVERY == 0:
                check.record_observed(observed)
    return [skipped.get(check) or check.build_result() for check in checks]
