import io
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import ccttools as cct
from ccttools.api.anchoring import apply_anchors
from ccttools.checks import Checks
from ccttools.cli import arguments
from ccttools.cli.modelling import choose_model
from ccttools.cli.spreadsheets import encode_csv
from tests import designs
from tests.judged_data import ITEMS, sample_expert_ratings, simulate_evaluation
from tests.plots.edge_cases import ACCENTED, FORMULA, get_edge_case_fit
from tests.unsampled import build_prior_fit

FIT_COMMAND = "fit ward.csv --subject patient --factors construct --subject-effects offence --rater-effects role"


@cache
def get_sparse_fit():
    """A fit of a disconnected design, one of whose item labels and one of whose rater labels is a formula."""
    frame = designs.build_table(subjects=9, items=3, raters=3)
    frame = frame[frame["subject"].str[1:].astype(int) % 3 == frame["rater"].str[1:].astype(int)]
    ratings = designs.read_frame(frame.replace({"rater": {"r0": FORMULA}, "item": {"i0": FORMULA, "i1": "007"}}))
    return build_prior_fit(build_small_model(), ratings)


def build_small_model():
    return cct.Model(cct.Factors(effects="group", residual=False), cct.ItemThresholds(), [cct.Shift()])


def build_model_from_flags(ratings, *tokens):
    return choose_model(arguments.parse_arguments(["fit", "unread.csv", "--out", "unused", *tokens]), ratings)


def test_agreement_prints_or_writes_the_librarys_table(run_cli):
    ratings = cct.Ratings.from_long("ward.csv", subject="patient", item="item", rater="rater")
    expected = ratings.compute_agreement(weights="linear", cluster="offence", ci_prob=0.95)
    command = "agreement ward.csv --subject patient --weights linear --cluster offence --ci-prob 0.95"
    printed = run_cli(command).out
    assert "95% intervals" in printed and f"{expected['value'][0]:.3f}" in printed
    assert run_cli(f"{command} --out out --quiet").out == ""
    assert Path("out/agreement.csv").read_bytes() == encode_csv(expected)


def test_suggest_prints_or_writes_the_librarys_table(run_cli):
    get_sparse_fit().save("fit.nc")
    expected = cct.suggest_ratings(get_sparse_fit(), 4, cutoffs=[2, 3], raters=[FORMULA, "r1"])
    command = f"suggest fit.nc 4 --cutoffs 2,3 --raters={FORMULA},r1"
    result = run_cli(command)
    assert set(pd.read_csv(io.StringIO(result.out))["rater"]) == {f"'{FORMULA}", "r1"}
    assert "Approximate" in result.err
    assert "4 forms, 2 to join" in run_cli(f"{command} --out out").out
    assert Path("out/suggestions.csv").read_bytes() == encode_csv(expected)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("agreement ward.csv --subject patient --out .", "agreement.csv"),
        ("suggest fit.nc 2 --out .", "suggestions.csv"),
        ("page fit.nc --rater r1 --out page.html", "page.html"),
        ("page fit.nc --report --out page.html", "page.html"),
    ],
)
def test_a_users_file_is_not_replaced(run_cli, command, name):
    get_sparse_fit().save("fit.nc")
    Path(name).write_text("user data")
    result = run_cli(command)
    assert result.status == 2 and f"Cannot replace {name}" in result.err
    assert Path(name).read_text() == "user data"


def test_fit_writes_the_decisions_and_page_renews_the_report(run_cli, monkeypatch):
    fit = get_edge_case_fit()
    monkeypatch.setattr(cct.Model, "fit", lambda *args, **kwargs: fit)
    monkeypatch.setattr(cct.Fit, "check", lambda self: Checks([]))
    for module in ("ccttools.report", "ccttools.report.page"):
        monkeypatch.setattr(f"{module}.render_report", lambda *args, **options: repr(options).encode())
    flags = "--cutoffs -0.5,0.5 --labels=-low,middling,high --rank offence --best lowest --population --ci-prob 0.8"
    assert run_cli(f"{FIT_COMMAND} --out out {flags}").status == 0
    ranking = fit.rank_groups("offence", best="lowest", population=True, ci_prob=0.8)
    expected = {
        "levels": fit.classify_subjects([-0.5, 0.5], ["-low", "middling", "high"]),
        "classification": fit.summarize_classification([-0.5, 0.5], ci_prob=0.8),
        "ranking": ranking.assign(column="offence")[["column", *ranking]],
        "rater_summary": fit.summarize_raters(ci_prob=0.8),
    }
    for name, table in expected.items():
        assert Path(f"out/{name}.csv").read_bytes() == encode_csv(table)
    assert "'middling', 'high'], 'rank': ['offence']" in Path("out/report.html").read_text()

    assert run_cli("page out/fit.nc --report --cutoffs 0 --labels resit,pass --out out/report.html").status == 0
    assert "'cutoffs': [0.0], 'labels': ['resit', 'pass']" in Path("out/report.html").read_text()
    assert run_cli(f"page out/fit.nc --rater {ACCENTED} --out feedback/page.html").status == 0
    page = Path("feedback/page.html").read_text(encoding="utf-8")
    assert f"Feedback for rater {ACCENTED}" in page and "r003" not in page


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT_COMMAND} --out out --cutoffs 1,0", "increasing"),
        (f"{FIT_COMMAND} --out out --cutoffs 9", "outside"),
        (f"{FIT_COMMAND} --out out --cutoffs high", "expected numbers"),
        (f"{FIT_COMMAND} --out out --cutoffs 0 --labels a,b,c", "2 distinct names"),
        (f"{FIT_COMMAND} --out out --labels a,b", "--labels requires --cutoffs"),
        (f"{FIT_COMMAND} --out out --population", "--population requires --rank"),
        (f"{FIT_COMMAND} --out out --rank ofence", "Did you mean 'offence'"),
        (f"{FIT_COMMAND} --out out --rank role", "one value for each subject"),
        (f"{FIT_COMMAND} --out out --rank remark", "no column 'remark'"),
        (f"{FIT_COMMAND} --out out --rank patient --population", "at least 2 subjects per group"),
        (
            "fit ward.csv --subject patient --out out --rank offence",
            "--subject-effects 'offence' or --groups 'offence'",
        ),
        ("fit ward.csv --subject patient --out out --model ltrm --cutoffs 0", "this model has none"),
        (f"{FIT_COMMAND} --out out --anchors absent.nc", "absent.nc"),
        (f"{FIT_COMMAND} --out out --anchors ward.csv", "--anchors needs a 'parameter'"),
        ("page fit.nc --out page.html", "one of the arguments"),
        ("page fit.nc s1 --rater r1 --out page.html", "not allowed with"),
        ("page fit.nc s1 --rank group --out page.html", "only to --report"),
        ("page fit.nc --rater r1 --cutoff 2 --out page.html", "--cutoff applies to subjects"),
        ("page fit.nc --rater r9 --out page.html", "no rater 'r9'"),
        ("suggest fit.nc 2 --goal ranking", "requires --column"),
        ("agreement ward.csv --subject patient,rater", "--rater"),
    ],
)
def test_invalid_flags_are_rejected_before_sampling(run_cli, monkeypatch, command, message):
    monkeypatch.delattr(cct.Model, "fit")
    if "fit.nc" in command:
        get_sparse_fit().save("fit.nc")
    result = run_cli(command)
    assert result.status == 2 and message in result.err
    assert not Path("out").exists() and not Path("page.html").exists()


def test_reference_raters_make_the_others_judges(run_cli, monkeypatch):
    table = sample_expert_ratings(simulate_evaluation(1, system_count=4, prompt_count=12), 1, per_system=3)
    table.to_csv("answers.csv", index=False)
    monkeypatch.setattr(cct.Model, "fit", lambda self, ratings, **options: build_prior_fit(self, ratings))
    monkeypatch.setattr(cct.Fit, "check", lambda self: Checks([]))
    reading = f"answers.csv --subject prompt,system --rater rater --items {','.join(ITEMS)}"
    flags = "--reference-raters e1,e2,e3 --judge-effects length --rank system --population"
    assert run_cli(f"fit {reading} {flags} --out out").status == 0
    assert pd.read_csv("out/judges.csv")["rater"].tolist() == ["j1", "j2", "j3", "j4", "(all judges)"]
    assert set(pd.read_csv("out/ranking.csv")["n_subjects"]) == {12}
    assert (pd.read_csv("out/effects.csv")["term"] == "length").sum() == 4
    table[table["rater"] == "j1"].assign(system=9).head(12).to_csv("new.csv", index=False)
    assert run_cli("score out/fit.nc new.csv --out new").status == 0
    assert len(pd.read_csv("new/scores.csv")) == 12


def test_anchors_come_from_a_fit_or_a_written_table(run_cli):
    ratings = designs.read_frame(get_sparse_fit().ratings.to_frame())
    earlier = build_prior_fit(cct.make_rasch_model(), ratings)
    earlier.save("earlier.nc")
    assert build_model_from_flags(ratings, "--anchors", "earlier.nc") == cct.default_model(ratings, anchors=earlier)

    bank = pd.DataFrame({"item": [FORMULA, "007"], "parameter": "item_intercept", "mean": [0.5, -0.25]})
    Path("bank.csv").write_bytes(encode_csv(bank))
    from_table = build_model_from_flags(ratings, "--model", "rasch", "--anchors", "bank.csv")
    assert from_table == apply_anchors(cct.make_rasch_model(), ratings, bank) != cct.make_rasch_model()


def test_the_anchor_fit_is_not_overwritten(run_cli):
    get_sparse_fit().ratings.to_frame().to_csv("later.csv", index=False)
    Path("out").mkdir()
    get_sparse_fit().save("out/fit.nc")
    assert "overwrite the input" in run_cli("fit later.csv --anchors out/fit.nc --out out").err


def test_known_takes_agreed_ordinal_ratings(run_cli):
    ratings = designs.build_ratings()
    Path("known.csv").write_text("subject,item,rating\ns0,i0,1\ns5,i1,4\n")
    expected = cct.default_model(ratings, known={("s0", "i0"): 1, ("s5", "i1"): 4})
    model = build_model_from_flags(ratings, "--known", "known.csv")
    for actual, known in zip(
        *(m.terms[-1].match_ratings(m.build_design(ratings)) for m in (model, expected)), strict=True
    ):
        assert actual.tolist() == known.tolist() != []
