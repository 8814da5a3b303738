"""Removes all subject-level data from a fit. The result can still score new subjects."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.components.common.anchors import Anchors
from ccttools.components.judges.judges import find_judges, find_reference_ratings
from ccttools.components.outcomes.outcome import Outcome, list_outcomes
from ccttools.components.responses.known_ratings import KnownRatings
from ccttools.data import Ratings
from ccttools.data.dates import parse_dates
from ccttools.data.roles import list_further_facets
from ccttools.design.crossings import SEPARATOR, list_crossed_facets, select_facet_dims, split_crossing
from ccttools.design.design import Design
from ccttools.design.formula import list_codings, parse_formula
from ccttools.graph.graph import Graph
from ccttools.graph.specification import ModelSpecification
from ccttools.posterior.draws import THINNED_GROUP, find_draws, get_complete_draws, get_full_group
from ccttools.posterior.posterior import Posterior
from ccttools.tables.judge_statistics import JUDGE_STATISTICS
from ccttools.tables.points import RATER_POINTS
from ccttools.tables.scored import require_scores
from ccttools.tables.unpooled_scores import SCORE_MOMENTS
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_count

MIN_SUBJECTS = 5


def anonymize_fit(fit: Posterior) -> Posterior:
    if not fit.has_subjects:
        return fit
    require_scores(fit)
    validate_judge_covariates(fit.model, fit.input_ratings)
    design = validate_group_sizes(fit.model, fit.ratings)
    covariates: dict[str, dict[str, list]] = {}
    for unit, (column, *_) in design.uses:
        if unit in design.facets.keys() - {"subject", "occasion"}:
            values = design.covariate(column, unit)
            covariates.setdefault(unit, {})[column] = values.astype(object).where(values.notna(), None).tolist()
        elif unit == "rating":
            values = design.covariate(column, unit)
            placeholder = float(values.mean()) if pd.api.types.is_numeric_dtype(values) else values.mode().tolist()[0]
            covariates.setdefault(unit, {})[column] = [placeholder]
    occasions, relabelled = _anonymize_occasions(fit)
    ratings = fit.ratings.strip_rows(occasions)
    record = replace(fit.record, notes=[])  # they may name subjects
    cache = {result.name: fit.get_derived_result(result) for result in (SCORE_MOMENTS, RATER_POINTS)}
    idata = _anonymize_draws(fit, relabelled)
    crossings = _list_crossing_levels(design, map(str, idata["posterior"].dims))
    anonymized_design = {"occasions": occasions, "covariates": covariates, "crossings": crossings}
    terms = [replace(term, known={}) if isinstance(term, KnownRatings) else term for term in fit.model.terms]
    model, all_ratings = fit.model.replace(terms=terms, notes=fit.model.notes), None
    if fit.all_ratings is not None:
        cache[JUDGE_STATISTICS.name] = fit.get_derived_result(JUDGE_STATISTICS)
        all_ratings = fit.all_ratings.strip_rows(occasions)
    return Posterior(model, ratings, idata, record, cache, anonymized_design, all_ratings)


def validate_judge_covariates(model: ModelSpecification, ratings: Ratings) -> None:
    """The groups in the formula of the judges' biases are outside the graph, but have estimates too."""
    judges, design = find_judges(model), Design.from_ratings(ratings)
    is_judge = ~find_reference_ratings(model, design)
    for term in parse_formula(judges.effects) if judges and judges.effects else []:
        columns = {}
        for factor in term:
            values = design.covariate(factor.column, "rating")[is_judge]
            if factor.coded or not pd.api.types.is_numeric_dtype(values) or values.nunique() == 2:
                if factor.column in ratings.subject_columns:
                    raise _build_group_size_error(f"the groups in {factor.column!r} are subjects' ids")
                columns[factor.column] = values.reset_index(drop=True)
        if columns:
            _reject_dates(table := pd.DataFrame(columns))
            _validate_sizes(design.compute_index("subject")[is_judge], table)


def _list_crossing_levels(design: Design, dims: Iterable[str]) -> dict[str, list[int]]:
    """Return the `Design.stored_crossings` of the crossings among `dims`, and of those that they are built from."""
    levels = {}
    for dim in filter(split_crossing, dims):
        (first, first_codes), (second, second_codes) = design.split_pairs(dim).items()
        levels[dim] = (first_codes * design.count_levels(second) + second_codes).tolist()
        levels |= _list_crossing_levels(design, [first])
    return levels


def validate_group_sizes(model: ModelSpecification, ratings: Ratings) -> Design:
    """Raise ModelError if an estimate describes fewer than MIN_SUBJECTS subjects. Return the design with its `uses`."""
    design = model.build_design(ratings)
    model = model.resolve_settings(design)
    graph = model.build_graph(design)
    design = graph.design
    if design.count_levels("subject") < MIN_SUBJECTS:
        raise _build_group_size_error(f"there are only {format_count(design.count_levels('subject'), 'subject')}")
    groups = [(design.subject_of_scoring_unit, table) for table in _build_group_tables(model, ratings, design)]
    groups += [(design.compute_index("subject"), table) for table in _build_rating_group_tables(graph)]
    for subject, table in groups:
        _validate_sizes(subject, table)
    for outcome in list_outcomes(model):
        _validate_outcome_sizes(outcome, design)
    for term in model.terms:
        if isinstance(term, Anchors) and term.privacy_error:
            raise ModelError(f"The anchors are estimates from the earlier fit's subjects. {term.privacy_error}")
        if isinstance(term, KnownRatings):
            size = np.unique(design.compute_index("subject")[term.match_ratings(design)[0]]).size
            if 0 < size < MIN_SUBJECTS:
                raise _build_group_size_error(f"known= has {format_count(size, 'subject')}")
    return design


def _validate_sizes(subject: np.ndarray, table: pd.DataFrame) -> None:
    sizes = pd.Series(subject).groupby([table[name] for name in table], dropna=False).nunique()
    if sizes.min() < MIN_SUBJECTS:
        values = np.atleast_1d(np.array(sizes.idxmin(), dtype=object))
        group = " and ".join(f"{name} is {value}" for name, value in zip(table, values, strict=True))
        raise _build_group_size_error(f"the group where {group} has {format_count(int(sizes.min()), 'subject')}")


def _validate_outcome_sizes(outcome: Outcome, design: Design) -> None:
    """Only subjects with an observed outcome count toward its levels and the groups of its `effects`."""
    values = pd.Series(outcome.read_values(design))
    groupings = [[values if outcome.choose_coding(design).levels or values.nunique() == 2 else 0 * values]]
    coded = {column for _, column, coding in list_codings(design) if "levels" in coding}
    for term in parse_formula(outcome.effects) if outcome.effects else []:
        columns = {f.column: design.covariate(f.column, design.scoring_unit).reset_index(drop=True) for f in term}
        groupings.append([0 * values, *(x for name, x in columns.items() if name in coded or x.nunique() == 2)])
    subjects = pd.Series(design.subject_of_scoring_unit)[values.notna()]
    if (size := min(subjects.groupby(keys, dropna=False).nunique().min() for keys in groupings)) < MIN_SUBJECTS:
        raise _build_group_size_error(
            f"a level or group of outcome {outcome.column!r} has {format_count(int(size), 'subject')}"
        )


def _build_group_tables(model: ModelSpecification, ratings: Ratings, design: Design) -> Iterator[pd.DataFrame]:
    """Return, for each term of `model`, a table of the columns that group the scoring units."""
    coded = {(unit, column) for unit, column, coding in list_codings(design) if "levels" in coding}

    def select_grouping_columns(unit: str, columns: tuple[str, ...]) -> pd.DataFrame:
        table = pd.DataFrame(index=range(design.count_levels(design.scoring_unit)))
        for column in columns:
            values = design.covariate(column, design.scoring_unit).reset_index(drop=True)
            has_levels = (unit, column) in coded
            if has_levels and (column in ratings.subject_columns or _are_dates(values.dropna().unique().tolist())):
                raise _build_group_size_error(f"the groups in {column!r} are subjects' ids or dates")
            is_grouping = column in design.groupings.values() and column not in ratings.subject_columns
            if has_levels or is_grouping or (values.nunique() == 2 and column not in ratings.subject_columns):
                table[column] = values
        return table

    tables = [
        select_grouping_columns(unit, columns) for unit, columns in sorted(design.uses) if unit in ("subject", "visit")
    ]
    if "step" in design.added_levels:
        effects = model.truth.change.effects  # type: ignore[attr-defined]
        for term in [(), *(parse_formula(effects) if effects else [])]:
            groups = select_grouping_columns("subject", tuple(factor.column for factor in term))
            tables.append(groups.assign(**{"the occasion": design.build_label_table("visit")["occasion"]}))
    return (table for table in tables if table.columns.size)


def _build_rating_group_tables(graph: Graph) -> Iterator[pd.DataFrame]:
    """Yield a table with a row per rating for each further facet, stored crossing and formula term over ratings."""
    design = graph.design
    dims = {dim for variable in graph.variables.values() for dim in variable.dims if SEPARATOR in dim}
    stored = sorted(dims.difference(select_facet_dims(dims, "subject")))
    if by_occasion := select_facet_dims(stored, "occasion"):
        raise ModelError(f"A file without subjects has no occasions, so it cannot hold effects by {by_occasion[0]!r}.")
    for dim in (*design.further_facets, *stored):
        if facets := list_further_facets(list_crossed_facets(dim)):
            table = design.build_label_table(dim)[facets]
            _reject_dates(table)
            yield table.take(design.compute_index(dim)).reset_index(drop=True)
    is_coded = {column: "levels" in coding for unit, column, coding in list_codings(design) if unit == "rating"}
    for unit, columns in sorted(design.uses):
        values = {name: design.covariate(name, unit) for name in columns if unit == "rating" and name in is_coded}
        if groups := {name: column for name, column in values.items() if is_coded[name] or column.nunique() == 2}:
            _reject_dates(table := pd.DataFrame(groups))
            yield table


def _reject_dates(table: pd.DataFrame) -> None:
    for name, values in table.items():
        if not pd.api.types.is_numeric_dtype(values) and _are_dates(values.dropna().unique().tolist()):
            raise _build_group_size_error(f"the groups in {name!r} are dates")


def _build_group_size_error(reason: str) -> ModelError:
    return ModelError(
        f"A file without subjects needs at least {MIN_SUBJECTS} of them behind every estimate, but {reason}. "
        "Merge small groups, or leave that column out of the model."
    )


def _are_dates(labels: list) -> bool:
    return parse_dates(labels, "") is not None


def _anonymize_occasions(fit: Posterior) -> tuple[list, dict[str, list[str]]]:
    """Return the occasion labels that the model needs, and posterior coordinates with their dates replaced."""
    labels, posterior = fit.design.get_levels("occasion").tolist(), fit.idata["posterior"]
    has_dates = fit.ratings.has("occasion") and _are_dates(labels)
    if "step" not in posterior.dims:
        are_times = has_dates or (fit.design.over_time and not isinstance(labels[0], str))
        return [] if are_times else labels, {}
    if not has_dates:
        return labels, {}
    placeholders = [f"fitted round {k + 1}" for k in range(len(labels))]
    renamed = {}
    for dim in ("step", "score_change_term"):
        names = posterior[dim].values.tolist()
        for date, name in sorted(zip(labels, placeholders, strict=True), key=lambda pair: -len(pair[0])):
            names = [text.replace(date, name) for text in names]
        renamed[dim] = names
    return placeholders, renamed


def _anonymize_draws(fit: Posterior, relabelled: dict[str, list[str]]) -> xr.DataTree:
    """Drop subject-level draws. Variables per form or rating keep their mean, which the average rater needs."""
    posterior = get_full_group(fit.idata).to_dataset()
    id_groupings = {dim for dim, column in fit.design.groupings.items() if column in fit.ratings.subject_columns}
    subject_dims = {*select_facet_dims(posterior.dims, "subject"), "occasion", *id_groupings}
    groups = {"posterior": posterior.drop_dims(subject_dims & set(posterior.dims)).assign_coords(relabelled)}
    complete = get_complete_draws(fit.idata)
    means = {}
    for name in {*posterior.data_vars, *complete.data_vars}:
        variable = find_draws(fit.idata, name)
        if (dims := select_facet_dims(variable.dims, "subject")) and fit.design.select_averaged_dims(variable.dims):
            means[name] = variable.sel(draw=complete["draw"]).mean(dims).expand_dims(dims).transpose(*variable.dims)
    if means:
        groups[THINNED_GROUP] = xr.Dataset(means)
    return xr.DataTree.from_dict(groups)
