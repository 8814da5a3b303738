"""The flags of `ccttools fit` that classify subjects and rank groups, and the tables of decisions."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

import ccttools as cct
from ccttools.cli.arguments import RANKING, format_flag, select_specified_options
from ccttools.data.table import find_name
from ccttools.utils.errors import ModelError

REQUIRED_FLAGS = {"labels": "cutoffs", "best": "rank", "population": "rank"}


def validate_decision_flags(
    options: Namespace, model: "cct.Model", modelled: cct.Ratings, ratings: cct.Ratings
) -> None:
    """Validate the flags before sampling. `modelled` are the `ratings` without those of any judges."""
    from ccttools.graph.capability import Capability
    from ccttools.tables.classification import normalize_cutoffs, normalize_level_labels
    from ccttools.tables.scores import validate_cutoff

    for name, required in REQUIRED_FLAGS.items():
        if getattr(options, name) is not None and getattr(options, required) is None:
            raise ModelError(f"{format_flag(name)} requires {format_flag(required)}.")
    for name in ("cutoff", "cutoffs", "rank"):
        if getattr(options, name) is not None and Capability.LOADINGS not in model.traits:
            raise ModelError(f"{format_flag(name)} applies to scores, and this model has none.")
    validate_cutoff(options.cutoff, ratings)
    if options.cutoffs is not None:
        normalize_level_labels(options.labels, normalize_cutoffs(options.cutoffs, ratings).size + 1)
    if options.rank:
        _validate_ranked_columns(options, model, modelled, ratings)


def generate_decision_tables(fit: "cct.Fit", options: Namespace) -> Iterator[tuple[str, pd.DataFrame]]:
    if options.cutoffs is not None:
        yield "levels", fit.classify_subjects(options.cutoffs, options.labels)
        yield "classification", fit.summarize_classification(options.cutoffs, ci_prob=options.ci_prob)
    if options.rank is not None:
        settings = select_specified_options(options, RANKING)
        tables = {column: fit.rank_groups(column, ci_prob=options.ci_prob, **settings) for column in options.rank}
        yield "ranking", pd.concat(tables, names=["column"]).reset_index("column")
    if fit.all_ratings is not None:
        yield "judges", fit.summarize_judges(ci_prob=options.ci_prob)
    with suppress(ModelError):  # the fit has no raters to compare
        yield "rater_summary", fit.summarize_raters(ci_prob=options.ci_prob)


def _validate_ranked_columns(
    options: Namespace, model: "cct.Model", modelled: cct.Ratings, ratings: cct.Ratings
) -> None:
    from ccttools.api.judging import keep_used_columns
    from ccttools.design.design import Design
    from ccttools.tables.grouping import Grouping, ModelledRatings

    design = model.build_graph(model.build_design(modelled)).design
    kept = keep_used_columns(model, ratings, design.columns_used)
    unfitted = ModelledRatings(model, kept, Design.from_ratings(kept, design.choices))
    for column in options.rank:
        if (
            find_name(column, list(dict.fromkeys([*kept.subject_columns, *kept.columns]))) is None
            and column not in design.further_facets
        ):
            ratings.covariate(column, "subject")  # an error in the file's column comes before that of the model
        grouping = Grouping.from_column(unfitted, column, occasion=None)
        if options.population:
            grouping.count_sampled_clusters()
