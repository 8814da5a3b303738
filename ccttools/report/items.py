"""The report's section on items: category use, loadings and other parameters."""

from collections.abc import Iterator
from numbers import Real

import pandas as pd

from ccttools.plots import Plots
from ccttools.report.blocks import Block, Collapsible
from ccttools.report.images import Image
from ccttools.report.tables import Table, build_interval_column, build_number_column, build_text_column
from ccttools.report.wording import compute_interval_signs, label_signs
from ccttools.tables.accessors import PosteriorTables
from ccttools.utils.formatting import format_count, format_list


def build_items_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    table = fit.items(ci_prob=ci_prob)
    loadings = table[table["parameter"] == "loading"]
    if fit.model.truth.exploratory:  # the figure shows the smaller loadings too
        loadings = loadings.loc[loadings["mean"].abs().groupby(loadings["item"], sort=False).idxmax()]
    if len(loadings) and not isinstance(fit.model.collect_priors().get("loading"), Real):  # fixed ones are no finding
        yield from _describe_loadings(fit, loadings, ci_prob)
    category_use = fit.ratings.audit().category_use
    if fit.ratings.is_continuous:
        yield Collapsible("The ratings that were given", [Table.from_frame("Ratings given", category_use)])
    else:
        counts = [build_number_column(f"Rated {category}", column, 0) for category, column in category_use.items()]
        yield Collapsible(
            "How often each rating was given",
            [Table("Ratings given", [build_text_column("Item", category_use.index), *counts])],
        )
    if len(table):
        shown = table.drop(columns=["caveat", "n_ratings"], errors="ignore")
        yield Collapsible("All item parameters, for specialists", [Table.from_frame("Item parameters", shown)])


def _describe_loadings(fit: PosteriorTables, loadings: pd.DataFrame, ci_prob: float) -> Iterator[Block]:
    has_multiple_constructs, signs = loadings["construct"].nunique() > 1, compute_interval_signs(loadings)
    target = "its construct" if has_multiple_constructs else "the overall score"
    sentences = [f"An item's loading says how strongly its ratings rise with {target}; near 0 it adds little."]
    if (signs > 0).all():
        sentences.append(f"Every item clearly rises with {target}.")
    for sign, finding in ((-1, "Running the other way"), (0, "With no clear link")):
        if len(matching_items := loadings.loc[signs == sign, "item"].unique()):
            sentences.append(
                f"{finding}: {format_count(len(matching_items), 'item')} ({format_list(matching_items, 12)})."
            )
    if (signs < 0).any():
        sentences.append("Scores turn round the ratings of an item that clearly runs the other way.")
    if len(declared := fit.design.get_levels("item")[fit.ratings.reversed]):
        sentences.append(f"Declared as reversed, and turned round beforehand: {format_list(declared, 12)}.")
    yield " ".join(sentences)

    notes = label_signs(signs, "runs the other way", "no clear link", "")
    mean_ratings = fit.consensus().groupby("item")["mean"].mean()
    columns = [
        build_text_column("Item", loadings["item"]),
        *([build_text_column("Construct", loadings["construct"])] if has_multiple_constructs else []),
        build_number_column("Typical rating", mean_ratings[loadings["item"]]),
        build_number_column("Loading", loadings["mean"]),
        build_interval_column(ci_prob, loadings["lower"], loadings["upper"]),
        *([build_text_column("Remark", notes)] if any(notes) else []),
        build_number_column("Ratings", loadings["n_ratings"], 0),
    ]
    yield Table("Items", columns)
    yield Image.from_figure(Plots(fit).loadings(ci_prob=ci_prob), "Each item's loading with its interval")
