"""`ccttools fit`."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from itertools import chain

import pandas as pd

import ccttools as cct
from ccttools.cli.arguments import DECISIONS, SAMPLING, select_specified_options
from ccttools.cli.decisions import generate_decision_tables, validate_decision_flags
from ccttools.cli.modelling import choose_model, find_q_matrix_file
from ccttools.cli.output_directory import FIT, REPORT, RESULTS, SCORER, OutputDirectory
from ccttools.cli.reading import list_input_paths, read_ratings
from ccttools.cli.spreadsheets import encode_csv
from ccttools.cli.streams import print_unless_quiet
from ccttools.graph.capability import Capability
from ccttools.utils.errors import ModelError


def run_command(options: Namespace) -> "cct.Fit":
    ratings = read_ratings(options)
    model = choose_model(options, ratings)
    # Imported lazily, so that an error in the ratings is reported before PyMC loads.
    from ccttools.api.judging import apply_judges
    from ccttools.storage.netcdf import serialize_fit

    model, modelled = apply_judges(model, ratings)
    model = model.resolve_settings(model.build_design(modelled))
    validate_decision_flags(options, model, modelled, ratings)
    _check_monitoring(options, model, modelled, ratings)
    model_inputs = filter(None, [options.known, options.anchors, find_q_matrix_file(options)])
    output_directory = OutputDirectory(options.out, RESULTS, [*list_input_paths(options), *model_inputs])

    components = ", ".join(type(component).__name__ for component in model.components)
    audit_notes = ratings.audit().notes
    print_unless_quiet(
        options, f"Read {options.file.name}: {repr(ratings).partition(' ')[2].removesuffix('>')}.", *audit_notes
    )
    print_unless_quiet(options, *(model.notes or [f"The {options.model} model has {components}."]))
    with warnings.catch_warnings(action="ignore", category=cct.ConvergenceWarning):
        fit = model.fit(ratings, progress=not options.quiet, **select_specified_options(options, SAMPLING))
        output_directory.write_output(FIT, *serialize_fit(fit))
        print_unless_quiet(options, *(note for note in fit.record.notes if note not in audit_notes), fit.record.verdict)
        if options.quiet and fit.record.caveat:
            print(fit.record.verdict, file=sys.stderr)
        try:
            _write_results(fit, output_directory, options)
        except BaseException:
            print(
                f"The fit is safe in {output_directory.path / FIT}, but not all results were written.", file=sys.stderr
            )
            raise
    print_unless_quiet(options, output_directory.describe_outputs())
    return fit


def _check_monitoring(options: Namespace, model: "cct.Model", modelled: cct.Ratings, ratings: cct.Ratings) -> None:
    from ccttools.storage.anonymization import validate_group_sizes, validate_judge_covariates
    from ccttools.tables.change import validate_change_size

    validate_change_size(options.size)
    if options.size is not None and len(ratings.labels["occasion"]) < 2:
        raise ModelError("--size is a change between occasions, and these ratings have one.")
    if options.scorer:
        if Capability.LOADINGS not in model.traits:
            raise ModelError("--scorer is for scores, and this model has none.")
        validate_judge_covariates(model, ratings)
        validate_group_sizes(model, modelled)


def _write_results(fit: "cct.Fit", output_directory: OutputDirectory, options: Namespace) -> None:
    from ccttools.report import render_report
    from ccttools.storage.netcdf import serialize_fit

    if options.scorer:
        output_directory.write_output(SCORER, *serialize_fit(fit, subjects=False))
    tables = _generate_tables(fit, options.cutoff, options.size, options.ci_prob)
    for name, table in chain(tables, generate_decision_tables(fit, options)):
        output_directory.write_output(f"{name}.csv", encode_csv(table))
    checks = fit.check()
    for check in checks:
        if check.status in ("warn", "fail"):
            print_unless_quiet(options, f"Check {check.name!r} ({check.status}): {check.message}")
    decisions = select_specified_options(options, DECISIONS)
    output_directory.write_output(REPORT, render_report(fit, checks, options.cutoff, options.ci_prob, **decisions))


def _generate_tables(
    fit: "cct.Fit", cutoff: float | None, size: float | None, ci_prob: float
) -> Iterator[tuple[str, pd.DataFrame]]:
    from ccttools.tables.change import has_change
    from ccttools.tables.facets import list_facets_with_effects

    if "score" in fit.idata["posterior"]:
        yield "scores", fit.scores(cutoff, ci_prob=ci_prob)
    if has_change(fit):
        yield "change", fit.change(size=size, ci_prob=ci_prob)
    yield "raters", fit.raters(ci_prob=ci_prob)
    yield "items", fit.items(ci_prob=ci_prob)
    if facets := list_facets_with_effects(fit):
        tables = {name: fit.summarize_facet(name, ci_prob=ci_prob).rename(columns={name: "level"}) for name in facets}
        yield "facets", pd.concat(tables, names=["facet"]).reset_index("facet")
    yield "consensus", fit.consensus(ci_prob=ci_prob)
    if Capability.CULTURES in fit.model.traits:
        yield "cultures", fit.cultures()
    if len(effects := fit.effects(ci_prob=ci_prob)):
        yield "effects", effects
    yield "reliability", fit.reliability(ci_prob=ci_prob)
