"""The status summary at the top of the report."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ccttools.checks.result import WORST_FIRST, Status
from ccttools.graph.capability import Capability
from ccttools.report.blocks import Finding
from ccttools.report.concerns import describe_concern
from ccttools.report.wording import format_heading
from ccttools.tables.accessors import PosteriorTables
from ccttools.utils.formatting import format_count

if TYPE_CHECKING:
    from ccttools.checks import Checks

# Conventional minimum reliabilities for decisions about individuals, and about groups.
RELIABLE, USABLE = 0.8, 0.7
HEADLINES = {
    "pass": "These results can be used: no check found a problem",
    "warn": "These results can be used, with the reservations below",
    "fail": "Treat these results with caution: a check has failed",
}
NOT_CONVERGED = "Do not rely on these results: the calculation has not settled"


@dataclass(frozen=True)
class StatusSummary:
    status: Status
    headline: str
    findings: list[Finding]


def build_status_summary(fit: PosteriorTables, checks: "Checks") -> StatusSummary:
    convergence = _summarize_convergence(fit)
    findings = [
        convergence,
        *_summarize_checks(checks, convergence.status),
        *_summarize_reliability(fit),
        *_summarize_assumptions(fit),
    ]
    findings.sort(key=lambda finding: WORST_FIRST.index(finding.status))
    status = findings[0].status
    return StatusSummary(status, NOT_CONVERGED if convergence.status == "fail" else HEADLINES[status], findings)


def _summarize_convergence(fit: PosteriorTables) -> Finding:
    title = "Calculation"
    if fit.converged:
        return Finding("pass", title, "It converged: running it again would give practically the same answers.")
    if fit.record.failed_to_converge:
        advice = "Fit again with the default settings, or with a simpler model."
        return Finding("fail", title, f"Running it again could give other answers. {fit.record.verdict} {advice}")
    text = "It is a quick approximation (ADVI), whose intervals tend to be too narrow. Run a full fit before deciding."
    return Finding("warn", title, text)


def _summarize_checks(checks: "Checks", convergence_status: Status) -> Iterator[Finding]:
    statuses = [check.status for check in checks]
    run_count = len(statuses) - statuses.count("skipped")
    if pass_count := statuses.count("pass"):
        count, suffix = (
            (f"All {run_count}", "")
            if pass_count == run_count
            else (f"{pass_count} of the {run_count}", " See Checks for the others.")
        )
        yield Finding("pass", "Checks", f"{count} checks that apply to these ratings passed.{suffix}")
    for check in checks:
        is_duplicate = (check.name, check.status) == ("sampling", convergence_status)
        if check.status in ("fail", "warn") and not is_duplicate:
            yield Finding(check.status, format_heading(check.name), describe_concern(check))


def _summarize_reliability(fit: PosteriorTables) -> Iterator[Finding]:
    table = fit.reliability()
    table = table[table["quantity"] == "reliability"].round(2)
    for note, rows in table[table["mean"].isna()].groupby("note") if "note" in table else ():
        scope = f" for {', '.join(rows['of'])}" * (len(rows) < len(table))
        yield Finding("warn", "Precision", f"No reliability is given{scope}, because {note}.")
    table = table.dropna(subset="mean")
    if table.empty:
        return
    minimum, maximum = table["mean"].min(), table["mean"].max()
    quality = "well" if minimum >= RELIABLE else "fairly well" if minimum >= USABLE else "only roughly"
    range_text = f"{minimum:.2f}" if minimum == maximum else f"{minimum:.2f} to {maximum:.2f}"
    weak = table.loc[table["mean"] < USABLE, "of"]
    scope = f" on {', '.join(weak)}" if 0 < len(weak) < len(table) else ""
    subjects = format_count(fit.design.count_levels("subject"), "subject")
    subjects += " with reference ratings" * (fit.all_ratings is not None)
    text = (
        f"The scores tell the {subjects} apart {quality}{scope}. "
        f"Their reliability is {range_text}, where 1 is perfect and 0 is pure chance."
    )
    yield Finding("warn" if len(weak) else "pass", "Precision", text)


def _summarize_assumptions(fit: PosteriorTables) -> Iterator[Finding]:
    if Capability.ASSUMED_HALO in fit.model.traits:
        text = (
            "No subject has a second rater, so a rater's personal impression cannot be told from the subject's "
            "real standing. The scores and their intervals rest on an assumption about how large such impressions are."
        )
        yield Finding("warn", "One rater each", text)
