"""`ccttools suggest`."""

import sys
import warnings
from argparse import Namespace

import ccttools as cct
from ccttools.cli.arguments import SUGGESTION, select_specified_options
from ccttools.cli.output_directory import OutputDirectory
from ccttools.cli.spreadsheets import encode_csv, print_csv
from ccttools.cli.streams import print_unless_quiet
from ccttools.utils.formatting import format_count

SUGGESTIONS = "suggestions.csv"


def run_command(options: Namespace) -> None:
    fit = cct.load(options.fit)
    with warnings.catch_warnings(action="ignore", category=cct.ConvergenceWarning):
        table = cct.suggest_ratings(fit, options.count, **select_specified_options(options, SUGGESTION))
    if fit.record.caveat:
        print(fit.record.verdict, file=sys.stderr)
    if not options.out:
        print_csv(table)
        return
    output_directory = OutputDirectory(options.out, [SUGGESTIONS], [options.fit])
    output_directory.write_output(SUGGESTIONS, encode_csv(table))
    summary = f"Suggested {format_count(len(table), 'form')}, {table['joins_design'].sum():,} to join the design."
    print_unless_quiet(options, summary, output_directory.describe_outputs())
