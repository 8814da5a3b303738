import subprocess
import sys
from inspect import signature
from pathlib import Path

import pandas as pd
import pytest

import ccttools as cct
from ccttools.cli import arguments
from ccttools.cli.modelling import choose_model
from ccttools.cli.reading import read_ratings

WIDE = "id,judge,a,b,c\n1,x,1,2,3\n1,y,2,2,-9\n2,x,3,1,1\n2,y,99,3,2\n"


def read_with_flags(*tokens):
    return read_ratings(arguments.parse_arguments(["audit", *tokens]))


def build_model_from_flags(ratings, *tokens):
    return choose_model(arguments.parse_arguments(["fit", "unread.csv", "--out", "unused", *tokens]), ratings)


def test_help_and_audit_do_not_import_pymc(run_cli):
    program = (
        "import sys; from ccttools.cli import main\n"
        "assert main(['--help']) == main(['fit', '--help']) == 0\n"
        "assert main(['audit', 'ward.csv', '--subject', 'patient']) == 0\n"
        "assert not {'pymc', 'pytensor', 'numba', 'matplotlib'} & set(sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "1,350 ratings, 25 subjects, 9 items, 6 raters" in process.stdout


def test_the_module_passes_on_the_exit_status(tmp_path):
    command = [sys.executable, "-m", "ccttools", "audit", str(tmp_path / "absent.csv")]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1


def test_every_python_option_has_a_flag():
    functions = [cct.Ratings.from_long, cct.Ratings.from_wide, cct.fit, cct.ltrm, cct.extended_ltrm, cct.grm]
    options = {name for function in functions for name in signature(function).parameters}
    flags = {*arguments.READING, *arguments.MODEL, *arguments.SAMPLING}
    assert options - flags == {"source", "ratings", "progress"}


def test_roles_default_to_columns_of_exactly_their_name(run_cli):
    Path("long.csv").write_text("subject,Item,rater,rating\n1,a,x,1\n2,a,y,2\n")
    ratings = read_with_flags("long.csv")
    assert [ratings.has(role) for role in ("subject", "item", "rater")] == [True, False, True]
    assert "pass --item 'Item'" in run_cli("audit long.csv").out
    swapped = read_with_flags("long.csv", "--subject", "rater")
    assert swapped.labels["subject"].tolist() == ["x", "y"]
    assert not swapped.has("rater")


def test_wide_files_with_negative_codes_and_scales_by_item(run_cli):
    Path("wide.csv").write_text(WIDE)
    flags = "--items a,b,c --subject id,judge --missing -9,99 --scale -1..3 --item-scale b,c=1,2,3 --reverse b"
    ratings = read_with_flags("wide.csv", *flags.split())
    assert ratings.categories == {"a": (-1, 0, 1, 2, 3), "b": (1, 2, 3), "c": (1, 2, 3)}
    assert ratings.reversed.tolist() == [False, True, False]
    assert (len(ratings), ratings.labels["subject"][0]) == (10, "1 / x")


def test_scales_by_item_in_other_layouts_and_a_marker_as_a_class(run_cli):
    Path("both.csv").write_text("A_x,A_y,B_x,B_y\n1,0,3,1\n2,1,2,0\n")
    ratings = read_with_flags(
        "both.csv", "--column-pattern", "{rater}_{item}", "--scale", "1..4", "--item-scale", "y=0..1"
    )
    assert ratings.categories == {"x": (1, 2, 3, 4), "y": (0, 1)}
    Path("signs.csv").write_text("A,B\n+,-\n-,-\n")
    assert "pass --missing '' for" in run_cli("audit signs.csv --raters A,B --scale nominal").err
    assert "4 ratings" in run_cli("audit signs.csv --raters A,B --scale nominal --missing ''").out


def test_text_scales_repeats_and_covariate_tables(run_cli):
    Path("long.csv").write_text('subject,item,rating\n1,a,"no, never"\n1,a,yes\n2,b,1\n')
    Path("people.csv").write_text("subject,age\n1,30\n2,40\n")
    flags = ["--scale", '"no, never",yes', "--item-scale", "b=0..1", "--repeats", "--subjects", "people.csv"]
    ratings = read_with_flags("long.csv", *flags)
    assert ratings.categories == {"a": ("no, never", "yes"), "b": (0, 1)}
    assert ratings.covariate("age", "subject").tolist() == [30, 40]


@pytest.mark.parametrize(("sheet", "rows"), [("first", 2), ("1", 3), ("2024", 3)])
def test_a_sheet_is_selected_by_name_or_index(run_cli, sheet, rows):
    with pd.ExcelWriter("book.xlsx") as book:
        for name, n in {"first": 2, "2024": 3}.items():
            pd.DataFrame({"subject": range(n), "rating": range(n)}).to_excel(book, sheet_name=name, index=False)
    assert len(read_with_flags("book.xlsx", "--sheet", sheet)) == rows


def test_factors_as_a_column_as_entries_and_as_a_q_matrix(example_ratings, tmp_path):
    (tmp_path / "q.csv").write_text("item;a;b\ni00;1;\ni01;1;1\ni02;0;1\n")
    expected = cct.grm({"a": ["i00", "i01"], "b": ["i01", "i02"]})
    assert build_model_from_flags(example_ratings, "--model", "grm", "--factors", str(tmp_path / "q.csv")) == expected
    assert build_model_from_flags(example_ratings, "--model", "grm", "--factors", "a=i00,i01", "b=i01,i02") == expected
    assert build_model_from_flags(example_ratings, "--factors", "construct") == cct.default_model(
        example_ratings, "construct"
    )


def test_model_flags_reach_the_presets(example_ratings):
    flags = "--factors construct --identify marker --markers c0=i03 --no-correlated --link probit --priors"
    model = build_model_from_flags(example_ratings, *flags.split(), "shift_sd=LogNormal(mu=-1, sigma=2)", "truth_sd=1")
    priors = {"shift_sd": cct.Prior("LogNormal", mu=-1, sigma=2), "truth_sd": 1}
    options = {"identify": "marker", "markers": {"c0": "i03"}, "correlated": False, "link": "probit"}
    assert model == cct.default_model(example_ratings, "construct", priors=priors, **options)
    assert build_model_from_flags(example_ratings, "--model", "ltrm", "--thresholds", "free") == cct.ltrm(
        thresholds="free"
    )
    paper = build_model_from_flags(example_ratings, "--model", "extended-ltrm", "--rater-effects", "role")
    assert paper == cct.extended_ltrm(rater_effects="role")


def test_groups_can_be_named_or_turned_off(example_ratings):
    assert build_model_from_flags(example_ratings, "--groups", "offence").truth.groups == ("offence",)
    assert build_model_from_flags(example_ratings, "--groups", "none") == cct.default_model(example_ratings, groups=())


FIT_COMMAND = "fit ward.csv --subject patient --out out"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("", "required: COMMAND"),
        ("fit ward.csv", "required: --out"),
        ("audit absent.csv", "Cannot read absent.csv"),
        ("audit ward.csv --subject patiant", "Did you mean 'patient'?"),
        ("audit ward.csv", "pass --repeats to keep"),
        ("audit wide.csv", "--items"),
        ("audit wide.csv --items a,b,c", "pass --missing -9,99"),
        ("audit wide.csv --items a,b --rating c", "Give one kind"),
        ("audit ward.csv --scale 1-5", "1..5"),
        ("audit ward.csv --subject patient --scale 0..9999999999", "too many categories"),
        (f"{FIT_COMMAND} --ci-prob 90", "between 0 and 1"),
        (f"{FIT_COMMAND} --cutoff 3", "from -2 to 2"),
        (f"{FIT_COMMAND} --model ltrm --cutoff 1", "has none"),
        (f"{FIT_COMMAND} --model grm --rater-effects role", "takes no --rater-effects"),
        (f"{FIT_COMMAND} --factors a=i02 a=i03", "names 'a' twice"),
        (f"{FIT_COMMAND} --factors construct a=i03", "one column"),
        (f"{FIT_COMMAND} --factors wide.csv", "not a Q-matrix"),
        (f"{FIT_COMMAND} --priors 'shift_sd=print(1)'", "expected a prior"),
        (f"{FIT_COMMAND} --priors shift_ds=1", "Did you mean 'shift_sd'?"),
        (f"{FIT_COMMAND} --subject-effects ofence", "Did you mean 'offence'?"),
        (f"{FIT_COMMAND} --draws 0", "at least 4"),
    ],
)
def test_a_usage_error_gives_one_message_and_status_2(run_cli, line, advice):
    Path("wide.csv").write_text(WIDE)
    result = run_cli(line)
    assert result.status == 2
    assert result.err.startswith("ccttools: error: ")
    assert result.err.count("\n") == 1
    assert advice in result.err
    assert not list(Path().glob("out/*"))
