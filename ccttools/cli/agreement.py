"""`ccttools agreement`."""

from argparse import Namespace

from ccttools.cli.output_directory import OutputDirectory
from ccttools.cli.reading import list_input_paths, read_ratings
from ccttools.cli.spreadsheets import encode_csv
from ccttools.cli.streams import print_unless_quiet

AGREEMENT = "agreement.csv"


def run_command(options: Namespace) -> None:
    ratings = read_ratings(options)
    table = ratings.compute_agreement(weights=options.weights, cluster=options.cluster, ci_prob=options.ci_prob)
    if options.out:
        output_directory = OutputDirectory(options.out, [AGREEMENT], list_input_paths(options))
        output_directory.write_output(AGREEMENT, encode_csv(table))
        print_unless_quiet(options, f"Read {ratings.summary}.", output_directory.describe_outputs())
    else:
        print(f"Agreement with {options.ci_prob * 100:g}% intervals, from {ratings.summary}.\n")
        print(table.to_string(index=False, float_format="%.3f", na_rep=""))
