"""Rank-normalised split R-hat, bulk and tail ESS (Vehtari et al. 2021), BFMI, and the verdict that rests on them.

They equal ArviZ's. They are computed here in compiled passes because a fit checks thousands of
parameters several times, and ArviZ would take longer over that than the sampling.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numba
import numpy as np
from scipy.special import ndtri

MAX_RHAT, MIN_ESS, MIN_BFMI, MIN_CHAINS = 1.01, 400, 0.3, 2
TAIL_QUANTILES = (0.055, 0.945)  # ArviZ's default, so that `az.summary` shows the same tail ESS
CHUNK = 256


@dataclass(frozen=True)
class Convergence:
    """The worst figures over all monitored parameters, and the variables that they belong to.

    None marks a figure that the fit did not record; it has no part in the verdict. `non_finite_of` names a variable
    with NaN or infinite draws. `discarded_divergences` occurred in runs that a higher `target_accept` replaced.
    """

    divergences: int
    max_rhat: float
    max_rhat_of: str
    min_ess: float
    min_ess_of: str
    min_tail_ess: float | None = None
    min_tail_ess_of: str = ""
    min_bfmi: float | None = None
    chain_count: int | None = None
    non_finite_of: str = ""
    discarded_divergences: int | None = None
    energy_ess: float | None = None

    @property
    def has_low_bfmi(self) -> bool:
        return self.min_bfmi is not None and not self.min_bfmi >= MIN_BFMI

    @property
    def has_unexplored_energy(self) -> bool:
        """A low BFMI means that the energy mixes slowly, which long enough chains make up for."""
        return self.has_low_bfmi and not (self.energy_ess or 0) >= MIN_ESS

    @property
    def has_single_chain(self) -> bool:
        return self.chain_count is not None and self.chain_count < MIN_CHAINS

    @property
    def draw_shortfall(self) -> float:
        """Roughly by what factor the chains are too short for R-hat and ESS, which improve with more draws."""
        sizes = self.min_ess, self.min_tail_ess, self.energy_ess if self.has_low_bfmi else None
        ess = min(size for size in sizes if size is not None)
        return max(MIN_ESS / max(ess, 1), (self.max_rhat - 1) / (MAX_RHAT - 1))

    @property
    def problems(self) -> list[str]:
        problems = []
        if self.non_finite_of:
            problems.append(f"NaN or infinite draws of {self.non_finite_of}")
        if self.has_single_chain:
            problems.append(f"1 chain, where R-hat needs {MIN_CHAINS}")
        if self.divergences:
            problems.append(f"{self.divergences} divergence{'s' * (self.divergences > 1)}")
        if not self.max_rhat <= MAX_RHAT:
            problems.append(f"R-hat {self.max_rhat:.3f} for {self.max_rhat_of}")
        if not self.min_ess >= MIN_ESS:
            problems.append(f"ESS {self.min_ess:.0f} for {self.min_ess_of}")
        elif self.min_tail_ess is not None and not self.min_tail_ess >= MIN_ESS:
            problems.append(f"tail ESS {self.min_tail_ess:.0f} for {self.min_tail_ess_of}")
        if self.has_unexplored_energy:
            problems.append(f"BFMI {self.min_bfmi:.2f} and ESS {self.energy_ess or 0:.0f} for the energy")
        return problems


def assess(
    draws: Mapping[str, np.ndarray],
    divergences: int,
    *,
    statistics: Mapping[str, np.ndarray] | None = None,
    discarded_divergences: int | None = None,
    stop_early: bool = False,
) -> Convergence:
    """With `stop_early`, large variables are skipped once a smaller one has failed.

    `statistics` holds the sampler's `energy` and `logp`, by chain and draw. The energy's ESS is that of `logp`, its
    potential part, because nutpie's `energy` includes a constant that differs between chains.
    """
    worst_rhat, worst_ess, worst_tail_ess, non_finite_of = (0.0, ""), (np.inf, ""), (np.inf, ""), ""
    for name in sorted(draws, key=lambda name: draws[name].size):
        flat = draws[name].reshape(*draws[name].shape[:2], -1)
        has_failed = worst_rhat[0] > MAX_RHAT or min(worst_ess[0], worst_tail_ess[0]) < MIN_ESS
        if stop_early and flat.shape[2] > CHUNK and has_failed:
            break
        # An entry that is NaN in every draw is padding, such as a threshold that an item lacks.
        if not (np.isfinite(flat).all((0, 1)) | np.isnan(flat).all((0, 1))).all():
            non_finite_of = non_finite_of or name
        rhat, ess = rhat_and_ess(flat)
        if (varies := ~np.isnan(ess)).any():
            worst_rhat = max(worst_rhat, (float(rhat[varies].max()), name))
            worst_ess = min(worst_ess, (float(ess[varies].min()), name))
            worst_tail_ess = min(worst_tail_ess, (float(compute_tail_ess(flat)[varies].min()), name))
    if not worst_ess[1]:  # nothing moved at all
        worst_rhat = np.inf, "every parameter"
        worst_ess = worst_tail_ess = 0.0, "every parameter"
    return Convergence(
        divergences,
        *worst_rhat,
        *worst_ess,
        *worst_tail_ess,
        min_bfmi=None if statistics is None else float(compute_bfmi(statistics["energy"]).min()),
        chain_count=len(next(iter(draws.values()))),
        non_finite_of=non_finite_of,
        discarded_divergences=discarded_divergences,
        energy_ess=None
        if statistics is None
        else float(np.nan_to_num(rhat_and_ess(statistics["logp"][..., None])[1][0])),
    )


def compute_bfmi(energy: np.ndarray) -> np.ndarray:
    """Each chain's Bayesian fraction of missing information (Betancourt 2016)."""
    return np.square(np.diff(energy, axis=1)).mean(1) / energy.var(1, ddof=1)


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For draws of shape (chain, draw, parameter). Both are NaN for a constant, a NaN draw, or under 4 draws."""
    chains, n, size = draws.shape
    half, result = n // 2, np.full((2, size), np.nan)
    if half < 2:
        return result[0], result[1]
    total = 2 * chains * half
    # Indexed by twice the rank, less 2: ties share a rank that may end in a half.
    scores = ndtri((np.arange(2, 2 * total + 1) / 2 - 3 / 8) / (total + 1 / 4))
    for columns, rows in _iterate_split_chains(draws):
        _diagnose(rows, np.argsort(rows, axis=1), scores, half, result[:, columns])
    return result[0], result[1]


def compute_tail_ess(draws: np.ndarray) -> np.ndarray:
    """The smaller ESS of the two `TAIL_QUANTILES`, for at least 4 draws of shape (chain, draw, parameter)."""
    result = np.empty(draws.shape[2])
    for columns, rows in _iterate_split_chains(draws):
        # The quantiles count the middle draw of an odd chain, which splitting leaves out.
        middle = draws[:, draws.shape[1] // 2, columns].T
        with np.errstate(invalid="ignore"):  # `assess` reports infinite draws
            quantiles = np.quantile(np.hstack([rows, middle]) if draws.shape[1] % 2 else rows, TAIL_QUANTILES, axis=1)
        result[columns] = np.min([_compute_quantile_ess(rows, q, draws.shape[1] // 2) for q in quantiles], axis=0)
    return result


def _iterate_split_chains(draws: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Chunks of parameters, each with a row per parameter that holds the half chains end to end."""
    n, half = draws.shape[1], draws.shape[1] // 2
    for start in range(0, draws.shape[2], CHUNK):
        chunk = draws[:, :, start : start + CHUNK]
        split = np.concatenate([chunk[:, :half], chunk[:, n - half :]]).reshape(-1, chunk.shape[2])
        yield slice(start, start + CHUNK), np.ascontiguousarray(split.T, dtype=np.float64)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _compute_quantile_ess(rows: np.ndarray, quantiles: np.ndarray, half: int) -> np.ndarray:
    result, indicator = np.empty(rows.shape[0]), np.empty(rows.shape[1])
    for p in range(rows.shape[0]):
        below_count = 0
        for k in range(indicator.size):
            indicator[k] = rows[p, k] <= quantiles[p]
            below_count += rows[p, k] <= quantiles[p]
        result[p] = _ess(indicator, half) if 0 < below_count < indicator.size else indicator.size
    return result


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _diagnose(rows: np.ndarray, orders: np.ndarray, scores: np.ndarray, half: int, result: np.ndarray) -> None:
    total = rows.shape[1]
    z, ordered, distance = np.empty(total), np.empty(total), np.empty(total)
    folded_order = np.empty(total, dtype=orders.dtype)
    for p in range(rows.shape[0]):
        order = orders[p]
        for k in range(total):
            ordered[k] = rows[p, order[k]]
        if not ordered[0] < ordered[-1]:
            continue
        _normal_scores(ordered, order, scores, z)
        bulk, result[1, p] = _rhat(z, half), _ess(z, half)
        # Distances from the median come out sorted by merging the two halves outward.
        below, above = total // 2 - 1, total // 2
        median = (ordered[below] + ordered[above]) / 2
        for k in range(total):
            if above == total or (below >= 0 and median - ordered[below] <= ordered[above] - median):
                distance[k], folded_order[k] = median - ordered[below], order[below]
                below -= 1
            else:
                distance[k], folded_order[k] = ordered[above] - median, order[above]
                above += 1
        _normal_scores(distance, folded_order, scores, z)
        result[0, p] = max(bulk, _rhat(z, half))


@numba.njit(cache=True)
def _normal_scores(ordered: np.ndarray, order: np.ndarray, scores: np.ndarray, into: np.ndarray) -> None:
    first = 0
    for last in range(ordered.size):
        if last + 1 == ordered.size or ordered[last + 1] != ordered[last]:
            for k in range(first, last + 1):
                into[order[k]] = scores[first + last]
            first = last + 1


@numba.njit(cache=True, fastmath=True)
def _autocovariance(z: np.ndarray, means: np.ndarray, lag: int) -> float:
    n, total = z.size // means.size, 0.0
    for chain in range(means.size):
        early, late = z[chain * n : (chain + 1) * n - lag], z[chain * n + lag : (chain + 1) * n]
        for k in range(early.size):
            total += (early[k] - means[chain]) * (late[k] - means[chain])
    return total / z.size


@numba.njit(cache=True, fastmath={"reassoc"}, error_model="numpy")
def _variances(z: np.ndarray, n: int) -> tuple[np.ndarray, float, float]:
    """The chains' means, the variance within chains, and the pooled estimate of the variance."""
    means = np.zeros(z.size // n)
    for chain in range(means.size):
        means[chain] = z[chain * n : (chain + 1) * n].mean()
    biased = _autocovariance(z, means, 0)
    return means, biased * n / (n - 1), biased + means.var() * means.size / (means.size - 1)


@numba.njit(cache=True, error_model="numpy")
def _rhat(z: np.ndarray, n: int) -> float:
    _, within, pooled = _variances(z, n)
    return np.sqrt(pooled / within)


@numba.njit(cache=True, error_model="numpy")
def _ess(z: np.ndarray, n: int) -> float:
    """By Geyer's initial monotone sequence of paired autocorrelations."""
    means, within, pooled = _variances(z, n)
    even, odd = 1.0, 1 - (within - _autocovariance(z, means, 1)) / pooled
    lag, total, ceiling = 1, 0.0, np.inf
    while lag < n - 3 and even + odd > 0:
        ceiling = min(ceiling, even + odd)
        total += ceiling
        even = 1 - (within - _autocovariance(z, means, lag + 1)) / pooled
        odd = 1 - (within - _autocovariance(z, means, lag + 2)) / pooled
        lag += 2
    last = even if even > 0 or even + odd >= 0 else 0.0
    return z.size / max(-1 + 2 * total + last, 1 / np.log10(z.size))
