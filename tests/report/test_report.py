import re
from contextlib import nullcontext
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ccttools as cct
from ccttools.checks import CheckResult, Checks
from ccttools.inference.convergence import Convergence
from ccttools.report import write_report
from ccttools.report.concerns import CONCERNS
from ccttools.report.images import Image
from ccttools.report.status_summary import build_status_summary
from ccttools.report.tables import Table
from ccttools.report.wording import describe_rater_shift, format_heading
from tests.plots.edge_cases import ACCENTED, MARKUP, get_edge_case_fit


def extract_section(path, name):
    return re.search(f'<section id="{name}".*?</section>', path.read_text(encoding="utf-8"), re.DOTALL)[0]


def parse_table_rows(html):
    body = re.search("<tbody>(.*?)</tbody>", html, re.DOTALL)[1]
    return [[unescape(cell).strip() for cell in re.split("<td[^>]*>", row)[1:]] for row in body.split("<tr>")[1:]]


def test_the_status_summary_comes_first_and_the_methods_last(report_path):
    section_ids = re.findall(r'<section id="(\w+)"', report_path.read_text(encoding="utf-8"))
    assert " ".join(section_ids) == "verdict scores ranking raters training agreement items effects checks methods"
    assert all("approximate (ADVI)" in extract_section(report_path, name) for name in section_ids[1:])
    methods = extract_section(report_path, "methods")
    assert all(fact in methods for fact in ("seed 1", "shift_sd ~ HalfNormal", "pymc ", "25 subjects"))


def test_it_is_self_contained_and_labels_are_escaped(report_path):
    page = report_path.read_text(encoding="utf-8")
    assert all(target.startswith(("data:", "#")) for target in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert MARKUP not in page
    assert "<b>x</b>" not in page
    assert {MARKUP, ACCENTED} <= {row[0] for row in parse_table_rows(extract_section(report_path, "raters"))}


def test_scores_are_those_of_the_fit(report_path):
    shown = {(row[0], row[1]): (row[2], row[3]) for row in parse_table_rows(extract_section(report_path, "scores"))}
    assert shown == {
        (row.subject, row.construct): (f"{row.points:z.2f}", f"{row.points_lower:z.2f} to {row.points_upper:z.2f}")
        for row in get_edge_case_fit().scores().itertuples()
    }


def test_raters_and_groups_are_described_in_the_direction_of_their_ratings(report_path):
    frame = get_edge_case_fit().ratings.to_frame()
    raw = frame.groupby("rater")["rating"].mean()
    raters = parse_table_rows(extract_section(report_path, "raters"))
    assert raw[raters[0][0]] > raw.mean() > raw[raters[-1][0]]
    assert re.fullmatch(r"rates \d\.\d points higher", raters[0][1])
    assert raters[-1][1].endswith("points lower")
    lowest = frame.groupby("role")["rating"].mean().idxmin()
    descriptions = {row[1]: row[2] for row in parse_table_rows(extract_section(report_path, "effects"))}
    assert re.fullmatch(r"rates about [\d.]+ points lower", descriptions[f"role[{lowest}]"])


@pytest.mark.parametrize(
    ("points", "expected"),
    [(-0.42, "rates 0.4 points lower"), (0.031, "rates 0.03 points higher"), (-0.001, "rates the same")],
)
def test_rater_shift_description(points, expected):
    assert describe_rater_shift(points) == expected


@pytest.mark.parametrize(
    ("divergences", "status", "expected_status", "headline"),
    [
        (0, "pass", "pass", "no check found a problem"),
        (0, "warn", "warn", "reservations"),
        (0, "fail", "fail", "a check has failed"),
        (5, "pass", "fail", "Do not rely"),
    ],
)
def test_the_summary_status_is_that_of_the_worst_finding(example_fit, divergences, status, expected_status, headline):
    record = replace(example_fit.record, convergence=Convergence(divergences, 1.0, "score", 900, "score"))
    checks = Checks([CheckResult("my_own", status, "Why."), CheckResult("cultures", "skipped", "Too few.")])
    with pytest.warns(cct.ConvergenceWarning) if divergences else nullcontext():
        summary = build_status_summary(replace(example_fit, record=record), checks)
    assert summary.status == expected_status
    assert headline in summary.headline
    assert ("Why." in [finding.text for finding in summary.findings]) == (status != "pass")


def test_the_status_summary_explains_every_built_in_check_without_recommendations(report_path):
    titles = set(re.findall(r"<b>([^<]*)\.</b>", extract_section(report_path, "checks")))
    assert titles - set(map(format_heading, CONCERNS)) == {"Sampling"}
    summary = build_status_summary(get_edge_case_fit(), Checks([CheckResult("halo", "fail", "Add Halo().")]))
    assert summary.findings[0].text == CONCERNS["halo"]


def test_the_summary_status_of_an_approximation_is_never_pass():
    assert build_status_summary(get_edge_case_fit(), Checks([CheckResult("halo", "pass", "Fine.")])).status == "warn"


def test_a_failure_leaves_an_existing_report_unchanged(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(cct.ModelError, match="cutoff"):
        write_report(get_edge_case_fit(), path, cutoff=99, checks=Checks([]))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("report.html", "earlier")]


def test_any_frame_becomes_a_table_of_bounded_length():
    frame = pd.DataFrame({"rater": [7, 8, 9], "p_value": [np.nan, -1e-9, 0.5], "note": ["a", None, "c"]})
    table = Table.from_frame("Title", frame, max_rows=2)
    assert [(c.title, c.style) for c in table.columns] == [("Rater", "text"), ("P value", "number"), ("Note", "text")]
    assert (len(table), list(table.iterate_rows())) == (3, [("7", "", "a"), ("8", "0.000", "")])


@pytest.mark.parametrize(("marker_count", "kind"), [(10, "svg+xml"), (5000, "png")])
def test_a_figure_with_many_markers_becomes_a_bitmap(marker_count, kind):
    figure = Figure()
    figure.subplots().plot(np.arange(marker_count), "o")
    assert Image.from_figure(figure, "Marks").source.startswith(f"data:image/{kind};")
