"""`ccttools score`."""

import sys
import warnings
from argparse import Namespace

import ccttools as cct
from ccttools.cli.output_directory import FIT, OutputDirectory
from ccttools.cli.reading import read_new_ratings
from ccttools.cli.spreadsheets import encode_csv, print_csv
from ccttools.cli.streams import print_unless_quiet
from ccttools.tables.new_scores import score_new_ratings
from ccttools.utils.errors import DataError

SCORES, CHANGE = "scores.csv", "change.csv"


def run_command(options: Namespace) -> None:
    fit = cct.load(options.fit)
    ratings = read_new_ratings(fit.input_ratings, options)
    if options.out and (options.out.expanduser() / FIT).exists():
        raise DataError(f"{options.out} holds the results of a fit, whose scores would be lost. Choose another --out.")
    output_directory = options.out and OutputDirectory(options.out, (SCORES, CHANGE), [options.file, options.fit])
    if fit.record.caveat:
        print(fit.record.verdict, file=sys.stderr)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "NOT CONVERGED|Approximate", cct.ConvergenceWarning)
        new_scores = score_new_ratings(fit, ratings, options.cutoff, options.size, options.ci_prob)
        scores = fit.add_caveat(new_scores.merge_tables(), about_subjects=True)
        change = None if new_scores.change is None else fit.add_caveat(new_scores.change, about_subjects=True)
    if not output_directory:
        print_csv(scores)
        return
    output_directory.write_output(SCORES, encode_csv(scores))
    if change is not None:
        output_directory.write_output(CHANGE, encode_csv(change))
    print_unless_quiet(options, f"Scored {ratings.summary}.", output_directory.describe_outputs())
