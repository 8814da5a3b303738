"""Rendering and writing of the report, and of the pages for one subject or rater."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ccttools.checks import Checks, check_fit
from ccttools.graph.capability import Capability
from ccttools.plots.subjects import resolve_subject_label
from ccttools.posterior.metadata import ConvergenceWarning
from ccttools.report import (
    agreement,
    change,
    checks as check_results,
    classes,
    classification,
    effects,
    facets,
    items,
    judges,
    methods,
    ranking,
    rater_page,
    raters,
    subjects,
    training,
)
from ccttools.report.blocks import Block, build_sections
from ccttools.report.status_summary import build_status_summary
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.classification import Cutoffs
from ccttools.tables.judged_subjects import extend_to_all_subjects
from ccttools.tables.rater_panel import require_assessable_raters
from ccttools.utils.errors import ModelError
from ccttools.utils.files import resolve_destination, write_file


def write_report(
    fit: PosteriorTables,
    path: str | PathLike[str],
    *,
    cutoff: float | None = None,
    ci_prob: float = 0.9,
    checks: Checks | None = None,
    cutoffs: Cutoffs | None = None,
    labels: Sequence[Any] | None = None,
    rank: str | Sequence[str] | None = None,
) -> None:
    """Write the report of a fit as one self-contained HTML file.

    Parameters
    ----------
    fit : Fit
        The fit to describe.
    path : str or path-like
        The output file.
    cutoff : float, optional
        A value in scale points. The report adds the probability that each score is above it.
    ci_prob : float, default 0.9
        The probability of the credible intervals.
    checks : Checks, optional
        The result of `fit.check()`. By default, the checks are run.
    cutoffs, labels : optional
        As for `fit.classify_subjects`. The report adds each subject's level, the accuracy of those decisions and a
        Wright map. `cutoffs` defaults to `cutoff`.
    rank : str or sequence of str, optional
        The columns of groups to rank. By default, those of the model that have at most 30 groups.

    Examples
    --------
    >>> write_report(fit, "report.html", cutoff=3, ci_prob=0.95, checks=fit.check())
    >>> write_report(fit, "exam.html", cutoffs=[2, 3], labels=["fail", "pass", "merit"], rank="school")
    """
    fit.require_subjects()
    resolve_destination(path)  # fails before the checks run
    write_file(path, render_report(fit, checks, cutoff, ci_prob, cutoffs=cutoffs, labels=labels, rank=rank))


def write_subject_page(
    fit: PosteriorTables, subject: Any, path: str | PathLike[str], *, cutoff: float | None = None, ci_prob: float = 0.9
) -> None:
    """Write a printable HTML page that shows only `subject`."""
    fit.require_subjects()
    with _suppress_warnings():
        fit = extend_to_all_subjects(fit)
        parts = change.build_subject_page(fit, subject, cutoff, ci_prob)
        about = "Whether the model suits the ratings is judged in the full report. " + fit.record.verdict
        write_file(
            path,
            _render_page(
                fit, parts, title=f"Ratings of {resolve_subject_label(fit, subject)}", about=about, status_summary=None
            ),
        )


def write_rater_page(fit: PosteriorTables, rater: Any, path: str | PathLike[str], *, ci_prob: float = 0.9) -> None:
    """Write a printable HTML page of feedback for `rater`, which names no other rater."""
    fit.require_subjects()
    if (
        fit.all_ratings is not None
        and fit.all_ratings.labels["rater"][fit.all_ratings.position("rater", rater)] not in fit.ratings.labels["rater"]
    ):
        raise ModelError(f"Rater {rater!r} is a judge, and has no feedback page; see fit.summarize_judges().")
    require_assessable_raters(fit)
    index = fit.ratings.position("rater", rater)
    with _suppress_warnings():
        parts = rater_page.build_rater_page(fit, index, ci_prob)
        title = f"Feedback for rater {fit.design.get_levels('rater')[index]}"
        about = "How your ratings compare with those of the other raters."
        write_file(path, _render_page(fit, parts, title=title, about=about, status_summary=None))


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    # Every section of the page already shows the convergence caveat.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # Matplotlib's font may lack a label's script, but the browser renders the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@_suppress_warnings()
def render_report(
    fit: PosteriorTables,
    checks: Checks | None,
    cutoff: float | None,
    ci_prob: float,
    *,
    cutoffs: Cutoffs | None = None,
    labels: Sequence[Any] | None = None,
    rank: str | Sequence[str] | None = None,
) -> bytes:
    """Return the report as UTF-8 HTML. The parameters are those of `write_report`."""
    has_scores = "score" in fit.idata["posterior"]
    has_key = Capability.CLASSES in fit.model.traits
    cutoffs = cutoff if cutoffs is None and has_scores else cutoffs
    # These sections validate their arguments, so they are built before the checks run.
    decisions = list(classification.build_decisions_section(fit, cutoffs, labels, ci_prob))
    rankings = list(ranking.build_ranking_section(fit, rank, ci_prob))
    checks = check_fit(fit) if checks is None else checks
    parts = {
        "Scores": subjects.build_scores_section(fit, cutoff, ci_prob) if has_scores else (),
        "Decisions": decisions,
        "Ranking": rankings,
        "Judges": judges.build_judges_section(fit, ci_prob),
        "Change": change.build_change_section(fit, cutoff, ci_prob),
        "Consensus": ()
        if has_scores
        else classes.build_answer_key_section(fit)
        if has_key
        else subjects.build_consensus_section(fit, ci_prob),
        "Cultures": classes.build_cultures_section(fit),
        "Raters": (classes if has_key else raters).build_raters_section(fit, ci_prob),
        "Training": training.build_training_section(fit, ci_prob),
        "Agreement": agreement.build_agreement_section(fit, ci_prob),
        "Items": items.build_items_section(fit, ci_prob),
        "Facets": facets.build_facets_section(fit, ci_prob),
        "Wright map": classification.build_wright_map_section(fit, cutoffs),
        "Effects": effects.build_effects_section(fit, ci_prob),
        "Checks": check_results.build_checks_section(checks),
        "Methods": methods.build_methods_section(fit, ci_prob),
    }
    return _render_page(
        fit,
        parts,
        title="Ratings report",
        about=fit.input_ratings.summary,
        status_summary=build_status_summary(fit, checks),
    )


def _render_page(fit: PosteriorTables, parts: Mapping[str, Iterable[Block]], **header: Any) -> bytes:
    templates = Environment(
        loader=PackageLoader("ccttools.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = templates.get_template("report.html")
    return template.render(caveat=fit.record.caveat, sections=build_sections(parts), **header).encode()
