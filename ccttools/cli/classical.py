"""`ccttools classical`."""

from argparse import Namespace

from ccttools.classical import classical_consensus
from ccttools.cli.reading import read_ratings


def run_command(options: Namespace) -> None:
    result = classical_consensus(read_ratings(options), options.method, share_true=options.share_true)
    print(result)
    for title, table in {"Competences": result.raters(), "Answer key": result.consensus()}.items():
        print(f"\n{title}\n{table.round(3).to_string(index=False)}")
