"""`ccttools audit`."""

from argparse import Namespace

from ccttools.cli.arguments import rewrite_options_as_flags
from ccttools.cli.reading import read_ratings


def run_command(options: Namespace) -> None:
    print(rewrite_options_as_flags(repr(read_ratings(options).audit())))
