"""Tables of a model whose truths are classes: the answer key and its accuracy."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ccttools.components.common.class_axes import get_class_codes
from ccttools.data.decoding import decode_points
from ccttools.graph.marginalization import (
    get_latent_block,
)
from ccttools.likelihood.summed import draw_one_hot
from ccttools.posterior.draws import Samples, find_draws, stack_chains
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.tables.summaries import build_cell_ids, summarize_draws, validate_ci_prob

SAMPLE_COUNT = 400


def compute_class_probabilities(fit: Posterior, culture: int | None) -> np.ndarray:
    """Return probabilities by cell and class. For a `culture`, they are those of being its modal class."""
    truth = stack_chains(find_draws(fit.idata, "truth"))
    if culture is not None:
        truth = truth[..., culture, :]
        truth = truth.argmax(-1)[..., None] == np.arange(truth.shape[-1])
    probabilities = truth.mean(0, dtype=float).reshape(-1, truth.shape[-1])
    return probabilities / probabilities.sum(1, keepdims=True)


def summarize_answer_key(fit: Posterior, ci_prob: float, culture: int | None, rating_mask: np.ndarray) -> pd.DataFrame:
    """`rating_mask` selects the ratings for the majority vote. Ordered classes are also summarized in scale points."""
    validate_ci_prob(ci_prob)
    design, ratings, probabilities = fit.design, fit.ratings, compute_class_probabilities(fit, culture)
    cell = design.qualify_name("cell")
    cells, table = design.split_pairs(cell), build_cell_ids(fit)
    codes = [get_class_codes(design, item) for item in cells["item"]]
    assert design.category is not None
    votes = np.zeros(probabilities.shape, dtype=int)
    np.add.at(votes, (design.compute_index(cell)[rating_mask], design.category[rating_mask]), 1)
    has_majority = (votes == votes.max(1, keepdims=True)).sum(1) == 1
    if ratings.kind == "ordinal":
        table = table.assign(**_summarize_in_points(fit, probabilities, cells["item"], ci_prob))
    table = table.assign(
        answer=[item_codes[k] for item_codes, k in zip(codes, probabilities.argmax(1), strict=True)],
        prob_answer=probabilities.max(1),
        majority=pd.array(
            [
                item_codes[k] if is_unique else None
                for item_codes, k, is_unique in zip(codes, votes.argmax(1), has_majority, strict=True)
            ]
        ),
        n_ratings=votes.sum(1),
    )
    by_code = pd.DataFrame(
        [dict(zip(item_codes, row, strict=False)) for item_codes, row in zip(codes, probabilities, strict=True)]
    )
    return table.join(by_code.fillna(0.0).rename(columns=lambda code: f"prob[{code}]"))


def summarize_accuracy(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    """Summarize the proportions of the ratings, and of the key's answers, that equal the true class."""
    conditioned, design = ConditionedGraph.from_fitted_rows(fit), fit.design
    graph, block = conditioned.graph, get_latent_block(conditioned.graph)
    term, chosen_class = graph.terms.truth, block.one_hot_class
    if block.perceived is not None:  # the term holds what raters perceive, which may be another class
        chosen_class = draw_one_hot(graph.variables["truth"].value.reshape(term.value.shape))
        term = replace(term, value=chosen_class)
    true_class = graph.build_lookup(term).gather_rows().argmax(-1)
    draws = conditioned.evaluate_outputs(
        [true_class, chosen_class], Samples.from_idata(fit.idata, SAMPLE_COUNT), fit.record.seed
    )
    key = None if block.truths is not None else compute_class_probabilities(fit, None).argmax(1)
    proportions: dict[str, list[float]] = {}
    for by_rating, chosen in draws:
        proportions.setdefault("one rating", []).append((by_rating == design.category).mean())
        if key is not None:
            proportions.setdefault("the key", []).append((chosen.argmax(1) == key).mean())
    return pd.DataFrame(
        {
            "quantity": "accuracy",
            "of": list(proportions),
            **summarize_draws(np.transpose([*proportions.values()]), ci_prob),
        }
    )


def _summarize_in_points(
    fit: Posterior, probabilities: np.ndarray, item: np.ndarray, ci_prob: float
) -> dict[str, np.ndarray]:
    """Return the posterior mean, SD and interval of the true answer, in scale points."""
    ratings, position = fit.ratings, np.arange(probabilities.shape[1])
    decoded_index = np.where(ratings.reversed[:, None], ratings.n_categories[:, None] - 1 - position, position)
    points = np.take_along_axis(ratings.points, decoded_index, axis=1)[item]
    points = np.nan_to_num(decode_points(ratings, item[:, None], points))
    probabilities = np.take_along_axis(probabilities, decoded_index[item], axis=1)
    mean = (probabilities * points).sum(1)
    bound_indices = [(probabilities.cumsum(1) < level).sum(1) for level in ((1 - ci_prob) / 2, (1 + ci_prob) / 2)]
    lower, upper = points[np.arange(item.size), bound_indices]
    sd = np.sqrt((probabilities * (points - mean[:, None]) ** 2).sum(1))
    return {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
