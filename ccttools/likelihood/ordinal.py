"""The distribution of an ordinal rating, in built-in PyTensor operations."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from ccttools.likelihood.kernel import INFINITE_CUT
from ccttools.likelihood.links import LINKS


def build_ordinal_log_probability(category: TensorVariable, cuts: TensorVariable, link: str) -> TensorVariable:
    """Build log P(x = category), which is finite far into both tails."""
    cut_index = pt.arange(cuts.shape[-1])
    category = pt.as_tensor(category)
    upper = pt.where(pt.eq(cut_index, category[..., None]), cuts, 0.0).sum(-1)
    lower = pt.where(pt.eq(cut_index + 1, category[..., None]), cuts, 0.0).sum(-1)
    is_highest, is_lowest = (category >= cuts.shape[-1]) | (upper >= INFINITE_CUT), category <= 0
    # F is symmetric, so an interval can be mirrored into the lower tail, where log F is precise.
    mirror = is_highest | (~is_lowest & (upper + lower > 0))
    high = pt.where(mirror, -lower, upper)
    low = pt.where(is_highest | is_lowest, high - 1, pt.where(mirror, -upper, lower))
    log_high, log_low = map(LINKS[link].build_log_cdf, (high, low))
    is_valid = (category >= 0) & (category <= cuts.shape[-1]) & (lower < INFINITE_CUT)
    width = pt.log1mexp(pt.where(is_highest | is_lowest, -1.0, log_low - log_high))
    return pt.where(is_valid, log_high + pt.where(is_highest | is_lowest, 0.0, width), -float("inf"))


class _RatingRV(SymbolicRandomVariable):
    extended_signature = "[rng],[size],(c)->[rng],()"
    link: str

    @classmethod
    def rv_op(cls, cuts: Any, *, size: Any = None, rng: Any = None) -> TensorVariable:
        cuts, rng, size = pt.as_tensor(cuts), normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = cuts.shape[:-1]
        next_rng, uniform = pm.Uniform.dist(size=size, rng=rng, return_next_rng=True)
        category = (uniform[..., None] > LINKS[cls.link].build_cdf(cuts)).sum(-1)
        return cls(inputs=[rng, size, cuts], outputs=[next_rng, category])(rng, size, cuts)


class LogitRatingRV(_RatingRV):
    name, link = "logit_rating", "logit"
    _print_name = ("LogitRating", "\\operatorname{LogitRating}")


class ProbitRatingRV(_RatingRV):
    name, link = "probit_rating", "probit"
    _print_name = ("ProbitRating", "\\operatorname{ProbitRating}")


class _Rating(pm.Discrete):
    @classmethod
    def dist(cls, cuts: Any, **kwargs: Any) -> TensorVariable:
        return super().dist([pt.as_tensor(cuts)], **kwargs)


def _build_median(rv: TensorVariable, size: Any, cuts: TensorVariable) -> TensorVariable:
    return pt.broadcast_to((cuts < 0).sum(-1), rv.shape)


class LogitRating(_Rating):
    """A category counted from 0, with P(x <= c) = logistic(cuts[..., c])."""

    rv_type, rv_op = LogitRatingRV, LogitRatingRV.rv_op
    support_point = _build_median

    def logp(value: TensorVariable, cuts: TensorVariable) -> TensorVariable:
        return build_ordinal_log_probability(value, cuts, "logit")


class ProbitRating(_Rating):
    """A category counted from 0, with P(x <= c) = Phi(cuts[..., c])."""

    rv_type, rv_op = ProbitRatingRV, ProbitRatingRV.rv_op
    support_point = _build_median

    def logp(value: TensorVariable, cuts: TensorVariable) -> TensorVariable:
        return build_ordinal_log_probability(value, cuts, "probit")
