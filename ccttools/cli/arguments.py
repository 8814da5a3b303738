"""The commands and their flags. A flag's `dest` is the name of the Python option that it sets."""

import re
import shlex
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from ccttools.cli import values
from ccttools.utils.errors import ModelError

type Flags = dict[str, dict[str, Any]]

_LIST = {"type": values.parse_comma_list, "action": "extend", "metavar": "A,B"}
_COLUMN = {"metavar": "COLUMN"}
_FORMULA = {"metavar": "FORMULA"}
_COUNT = {"type": int, "metavar": "N"}

READING: Flags = {
    "subject": _LIST | {"metavar": "COLUMNS", "help": "who or what is rated; one column or several"},
    "rater": _COLUMN | {"help": "who gives the rating"},
    "item": _COLUMN | {"help": "the question or criterion"},
    "rating": _COLUMN | {"help": "the rating, in a long file"},
    "items": _LIST | {"help": "the columns that hold ratings, one per item"},
    "raters": {
        "type": values.parse_raters,
        "metavar": "A,B|FILE",
        "help": "the columns that hold ratings, one per rater; or a table of the raters' covariates",
    },
    "column_pattern": {"metavar": "PATTERN", "help": "the names of the rating columns, such as '{rater}_{item}'"},
    "count": _COLUMN | {"help": "how many times each row occurs"},
    "occasion": _COLUMN | {"help": "the round of assessment"},
    "time": _COLUMN | {"help": "a number or date for each rating"},
    "facets": _LIST | {"metavar": "COLUMNS", "help": "further conditions, such as task; NAME=COLUMN renames one"},
    "scale": {
        "type": values.parse_scale_or_kind,
        "help": "from low to high, 1..5 or low,mid,high; or continuous, or nominal",
    },
    "bounds": {
        "type": values.parse_bounds,
        "metavar": "LOW..HIGH",
        "help": "the ends of a slider, with --scale continuous",
    },
    "item_scale": {
        "type": values.parse_item_scales,
        "action": "extend",
        "metavar": "ITEMS=SCALE",
        "help": "the scale of some items, such as q1,q2=0..1; may be repeated",
    },
    "reverse": _LIST | {"help": "items whose scale runs the other way"},
    "missing": _LIST | {"type": values.parse_missing_codes, "help": "codes that mean no rating, such as 99,-9"},
    "column_missing": {
        "type": values.parse_column_missing,
        "action": "extend",
        "metavar": "COLUMN=CODES",
        "help": "a covariate's codes for unknown, such as age=999, or age= for none; may be repeated",
    },
    "repeats": {"action": "store_const", "const": True, "help": "keep ratings that share all their ids"},
    "sheet": {"help": "a sheet's name, or its position from 0"},
    "encoding": {"help": "the encoding of text files, such as cp1252 or utf-16 (default: utf-8)"},
    "subjects": {"type": Path, "metavar": "FILE", "help": "a table of the subjects' covariates"},
}
NEW_READING: Flags = {name: READING[name] for name in ("items", "item", "column_pattern", "count", "sheet", "encoding")}
NEW_READING["raters"] = _LIST | {"help": "the columns that hold ratings, one per rater"}
MODEL: Flags = {
    "factors": {
        "type": values.parse_factor,
        "nargs": "+",
        "action": "extend",
        "help": "a column naming each item's construct, entries such as anger=q1,q2, a Q-matrix file, or a number",
    },
    "subject_effects": _FORMULA | {"help": "covariates of the scores, such as 'offence + years'"},
    "rater_effects": _FORMULA | {"help": "covariates of the raters' shift"},
    "groups": _LIST | {"metavar": "COLUMNS", "help": "columns whose groups of subjects are partly pooled, or none"},
    "identify": {"choices": ["standardized", "positive", "marker"], "help": "what fixes unit and sign"},
    "markers": {
        "type": values.parse_assignment,
        "nargs": "+",
        "action": "extend",
        "metavar": "CONSTRUCT=ITEM",
        "help": "marker items, with --identify marker",
    },
    "marker_threshold": {
        "action": BooleanOptionalAction,
        "help": "fix the marker's first threshold, and free the mean",
    },
    "correlated": {"action": BooleanOptionalAction, "help": "whether constructs may correlate"},
    "change": {"choices": ["none", "steps", "trend", "drift"], "help": "how scores move between occasions"},
    "link": {"choices": ["logit", "probit"], "help": "logistic (the default) or normal noise"},
    "priors": {
        "type": values.parse_prior,
        "nargs": "+",
        "action": "extend",
        "metavar": "NAME=PRIOR",
        "help": "such as 'shift_sd=HalfNormal(sigma=2)'; a number fixes the parameter",
    },
    "subject_spread": _FORMULA | {"help": "groups with their own SD of scores (extended-ltrm, grm)"},
    "rater_spread": _FORMULA | {"help": "groups with their own SD of shifts (extended-ltrm)"},
    "scale_effects": _FORMULA | {"help": "covariates of the raters' scale (extended-ltrm)"},
    "competence_effects": _FORMULA | {"help": "covariates of the raters' competence (extended-ltrm)"},
    "residual_sd": {"type": float, "metavar": "SD", "help": "fix the residual SD (extended-ltrm)"},
    "multipliers": {"choices": ["lognormal", "gamma"], "help": "their prior (extended-ltrm, ltrm)"},
    "thresholds": {"choices": ["fixed", "free"], "help": "the shared thresholds (ltrm)"},
    "steps": {"choices": ["item", "shared"], "help": "steps per item (the default), or a rating scale (rasch)"},
    "cultures": _COUNT | {"help": "groups of raters with their own truths (default, gcm, ltrm, crm)"},
    "known": {
        "type": Path,
        "metavar": "FILE",
        "help": "a table of ids and, last, their true answers or agreed ratings (default, gcm, dawid-skene)",
    },
    "anchors": {"type": Path, "metavar": "FILE", "help": "an earlier fit (.nc) whose scale is kept, or fixed values"},
    "reference_raters": _LIST | {"metavar": "RATERS", "help": "the raters who define the truth; others are judges"},
    "judge_effects": _FORMULA | {"help": "covariates of the judges' biases, such as 'log_length + own_family'"},
    "difficulty": {"action": BooleanOptionalAction, "help": "whether items differ in difficulty (gcm)"},
    "guessing": {"action": BooleanOptionalAction, "help": "whether raters favour some guesses (gcm)"},
    "pooled": {"action": BooleanOptionalAction, "help": "whether confusion matrices are pooled (dawid-skene)"},
}
SAMPLING: Flags = {
    "method": {"choices": ["nuts", "advi"], "help": "nuts (the default), or the quick approximation advi"},
    "seed": _COUNT | {"help": "the same seed gives the same results"},
    "draws": _COUNT | {"help": "draws per chain (default: until converged)"},
    "tune": _COUNT | {"help": "warm-up steps per chain"},
    "chains": _COUNT | {"help": "number of chains (default: 4)"},
    "cores": _COUNT | {"help": "chains that run at once (default: one per core)"},
    "target_accept": {"type": values.probability, "metavar": "P", "help": "raise it against divergences"},
    "family": {"choices": ["lowrank", "meanfield", "fullrank"], "help": "the approximation of advi"},
}
OUTPUT: Flags = {
    "cutoff": {"type": float, "metavar": "POINTS", "help": "add the chance that each score lies above it"},
    "ci_prob": {
        "type": values.probability,
        "default": 0.9,
        "metavar": "P",
        "help": "the probability that intervals hold (default: 0.9)",
    },
    "quiet": {"action": "store_true", "help": "print only errors, and a fit's caveat"},
}
SIZE: Flags = {
    "size": {"type": float, "metavar": "POINTS", "help": "add the chance of a change beyond it; negative for a fall"}
}
DECISIONS: Flags = {
    "cutoffs": {
        "type": values.parse_numbers,
        "action": "extend",
        "metavar": "POINTS",
        "help": "classify the subjects at these cut-offs, such as 2,3",
    },
    "labels": _LIST | {"help": "the names of the levels, the lowest first, such as fail,pass,merit"},
    "rank": _LIST | {"metavar": "COLUMNS", "help": "rank the groups of subjects in these columns"},
}
RANKING: Flags = {
    "best": {"choices": ["highest", "lowest"], "help": "the end of the scale that has rank 1 in ranking.csv"},
    "population": {"action": "store_const", "const": True, "help": "in ranking.csv, rank the means of new subjects"},
}
AGREEMENT: Flags = {
    "weights": {
        "choices": ["quadratic", "linear", "unweighted"],
        "help": "of Gwet's coefficient and kappa (default: from the scale)",
    },
    "cluster": _COLUMN | {"help": "groups of subjects that were sampled together, such as the prompt"},
}
SUGGESTION: Flags = {
    "goal": {"choices": ["scores", "classification", "ranking"], "help": "default: follows from --cutoffs or --column"},
    "cutoffs": DECISIONS["cutoffs"] | {"help": "for classification: the cut-offs, such as 2,3"},
    "column": _COLUMN | {"help": "for ranking: the groups of subjects"},
    "raters": _LIST | {"help": "the raters who are available (default: all)"},
}
MODELS = ("default", "extended-ltrm", "ltrm", "grm", "rasch", "gcm", "dawid-skene", "crm")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Exit with a one-line message, without argparse's usage text."""
        self.exit(2, f"ccttools: error: {message}. See '{self.prog} --help'.\n")


def parse_arguments(argv: Sequence[str]) -> Namespace:
    parser = _Parser(prog="ccttools", description="Consensus scores, rater biases and their uncertainty, from ratings.")
    parser.add_argument("--version", action="version", version=f"ccttools {version('ccttools')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", prog="ccttools")

    def add_command(name: str, usage: str, summary: str) -> ArgumentParser:
        usage = f"%(prog)s {usage} [options]"
        return commands.add_parser(name, usage=usage, help=summary, description=summary, allow_abbrev=False)

    fit = add_command("fit", "FILE --out DIR", "Fit a model, and write its tables and a report.")
    audit = add_command("audit", "FILE", "Describe a file of ratings without fitting it.")
    classical = add_command("classical", "FILE", "Classical consensus analysis: competences and an answer key.")
    classical.add_argument("--method", choices=["match", "covariance", "informal"], help="default: from the scale")
    classical.add_argument("--share-true", type=values.probability, metavar="P", help="for covariance (default: 0.5)")
    agreement = add_command(
        "agreement", "FILE [--out DIR]", "Alpha, kappa, AC2 and ICCs with intervals, without a fit."
    )
    suggest = add_command("suggest", "FIT COUNT [--out DIR]", "Suggest who should rate whom next.")
    demo = add_command("demo", "[--out DIR]", "Simulate a ward's ratings, fit them and show the results.")
    score = add_command("score", "FIT FILE [--out DIR]", "Score new ratings with a saved fit, without fitting again.")
    page = add_command(
        "page",
        "FIT (SUBJECT | --rater ID | --report) --out FILE",
        "Write a page about one subject or rater, or the whole report, from a saved fit.",
    )
    for subparser in (score, page, suggest):
        subparser.add_argument("fit", type=Path, metavar="FIT", help="a saved fit")
    score.add_argument("file", type=Path, metavar="FILE", help="new ratings, with the columns of the fitted ones")
    score.add_argument("--out", type=Path, metavar="DIR", help="a folder for the tables (default: print the scores)")
    _add_group(score, "reading the ratings (default: as the fitted ones)", NEW_READING)
    _add_group(score, "output", OUTPUT | SIZE)
    topic = page.add_mutually_exclusive_group(required=True)
    topic.add_argument("subject", nargs="?", metavar="SUBJECT", help="a subject's id; the page shows nobody else")
    topic.add_argument("--rater", metavar="ID", help="write feedback for this rater, which names no other rater")
    topic.add_argument("--report", action="store_true", help="write the report about all subjects and raters")
    page.add_argument("--out", type=Path, metavar="FILE", required=True, help="the HTML file")
    _add_group(page, "output", OUTPUT)
    _add_group(page, "decisions, with --report", DECISIONS)
    suggest.add_argument(
        "count", type=int, metavar="COUNT", help="the number of forms: one rater's ratings of a subject"
    )
    _add_group(suggest, "the goal", SUGGESTION)
    _add_group(agreement, "the statistics", AGREEMENT | {"ci_prob": OUTPUT["ci_prob"]})
    printed = {"type": Path, "metavar": "DIR", "help": "a directory for the table (default: print it)"}
    for subparser in (agreement, suggest):
        _add_group(subparser, "output", {"out": printed, "quiet": OUTPUT["quiet"]})
    for subparser in (fit, audit, classical, agreement):
        subparser.add_argument(
            "file", type=Path, metavar="FILE", help="a text, JSON, workbook, SPSS, Stata or Parquet file"
        )
        _add_group(subparser, "reading the ratings", READING)
    fit.add_argument("--out", type=Path, metavar="DIR", required=True, help="the folder for the results")
    demo.add_argument("--out", type=Path, metavar="DIR", default="ccttools-demo", help="default: %(default)s")
    choice = {"choices": MODELS, "default": "default", "help": "the default is chosen from the design"}
    _add_group(fit, "the model", {"model": choice, **MODEL})
    for subparser in (fit, demo):
        _add_group(subparser, "sampling", SAMPLING)
    _add_group(fit, "decisions", DECISIONS | RANKING)
    scorer = {"action": "store_true", "help": "also write scorer.nc, a fit that holds nothing about any subject"}
    _add_group(fit, "output", OUTPUT | SIZE | {"scorer": scorer})
    _add_group(demo, "output", OUTPUT)
    demo.set_defaults(seed=1, size=None, scorer=False)
    return parser.parse_args(_attach_negative_values(argv))


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def select_specified_options(options: Namespace, flags: Flags) -> dict[str, Any]:
    """Return the values of the `flags` that were set, so that the Python functions supply all defaults."""
    return {name: value for name in flags if (value := getattr(options, name, None)) is not None}


def build_unique_dict[T](pairs: Iterable[tuple[str, T]], option: str) -> dict[str, T]:
    values_by_name: dict[str, T] = {}
    for name, value in pairs:
        if name in values_by_name:
            raise ModelError(f"{format_flag(option)} names {name!r} twice.")
        values_by_name[name] = value
    return values_by_name


def rewrite_options_as_flags(message: str) -> str:
    """Rewrite Python options in `message`, such as "missing=[99, -9]", as command-line flags."""

    def reword_option(match: re.Match[str]) -> str:
        value = match[2] or ""
        if value.startswith("["):
            value = value[1:-1].replace(", ", ",")
        return format_flag(match[1]) + ("" if value in ("", "True") else f" {value}")

    def reword_column_missing(match: re.Match[str]) -> str:
        return "--column-missing " + shlex.quote(f"{match[1]}={match[2].replace(', ', ',')}")

    message = re.sub(r"missing=\{['\"](.*?)['\"]: \[([^\]]*)\]\}", reword_column_missing, message)
    names = "|".join([*READING, *MODEL, *SAMPLING, *AGREEMENT, *SUGGESTION])
    return re.sub(rf"(?<![^ ])({names})=(\[[^\]]*\]|'[^']*'|\w+)?", reword_option, message)


def _add_group(parser: ArgumentParser, title: str, flags: Flags) -> None:
    group = parser.add_argument_group(title)
    for name, settings in flags.items():
        group.add_argument(format_flag(name), **settings)


def _attach_negative_values(argv: Sequence[str]) -> list[str]:
    """Join negative values to their flags, since argparse would parse the -2..2 of `--scale -2..2` as a flag."""
    tokens: list[str] = []
    for token in argv:
        if tokens and re.fullmatch(r"--[a-z-]+", tokens[-1]) and re.match(r"-\d", token):
            tokens[-1] += f"={token}"
        else:
            tokens.append(token)
    return tokens
