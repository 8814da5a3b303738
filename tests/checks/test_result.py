import io

import pandas as pd
import pytest

from ccttools.checks import CheckResult, Checks

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def checks():
    table = pd.DataFrame({"rater": [MARKUP]})
    return Checks([CheckResult("first", "pass", "Fine."), CheckResult("second", "warn", MARKUP, table)])


def test_results_are_indexed_by_position_or_by_name(checks):
    assert checks["second"] is checks[1] is checks[-1]
    assert "first" in checks and "third" not in checks
    assert checks.to_frame()["status"].tolist() == ["pass", "warn"]
    with pytest.raises(KeyError, match="'second'"):
        checks["secnd"]


def test_the_status_is_the_worst_and_skipping_is_not_passing(checks):
    assert (checks.status, checks[:1].status) == ("warn", "pass")
    assert Checks([*checks, CheckResult("third", "fail", "")]).status == "fail"
    assert Checks([CheckResult("third", "skipped", "")]).status == "skipped"


def test_the_worst_is_printed_first(checks):
    assert repr(checks).splitlines()[:2] == ["Checks: 1 warn, 1 pass", f"warn    second: {MARKUP}"]


def test_html_is_escaped(checks):
    for html in (checks._repr_html_(), checks["second"]._repr_html_()):
        assert "<script>" not in html and "&lt;script&gt;" in html


def test_a_skipped_check_plots_its_reason_as_plain_text():
    figure = CheckResult("halo", "skipped", r"No $\broken$ maths.").plot()
    figure.savefig(io.BytesIO())
    assert figure.axes[0].texts[0].get_text() == r"No $\broken$ maths."
