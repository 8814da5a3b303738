"""`ccttools demo`: `ccttools fit` on the simulated example data, whose true values are known."""

import shlex
import warnings
from argparse import Namespace
from collections.abc import Iterator

import pandas as pd
import xarray as xr

import ccttools as cct
from ccttools.cli import fit as fit_command
from ccttools.cli.arguments import OUTPUT, SAMPLING, parse_arguments, select_specified_options
from ccttools.cli.output_directory import FIT, REPORT, RESULTS, OutputDirectory
from ccttools.cli.spreadsheets import encode_csv
from ccttools.cli.streams import print_unless_quiet
from ccttools.report.wording import describe_rater_shift
from ccttools.utils.errors import DataError
from ccttools.utils.files import write_file

FLAGS = "--subject patient --factors construct --subject-effects offence --rater-effects role"
EXAMPLE_SEED, ROW_COUNT = 1, 5


def run_command(options: Namespace) -> None:
    output_directory, simulation = OutputDirectory(options.out, RESULTS).path, cct.example_ward(EXAMPLE_SEED)
    file, content = output_directory / "ratings.csv", encode_csv(simulation.ratings.to_frame())
    if not file.exists(follow_symlinks=False):
        if (output_directory / FIT).exists():
            raise DataError(f"{output_directory / FIT} is not a fit of the demo's ratings. Choose another --out.")
        write_file(file, content)
    elif not (file.is_file() and file.read_bytes() == content):
        raise DataError(f"{file} does not hold the demo's ratings. Move it, or choose another --out.")

    command = ["fit", str(file), *FLAGS.split(), "--out", str(output_directory)]
    print_unless_quiet(options, "Simulated a ward. Fitting it with:", f"  ccttools {shlex.join(command)}", "")
    fit = fit_command.run_command(
        Namespace(**vars(parse_arguments(command)) | select_specified_options(options, SAMPLING | OUTPUT))
    )
    if not options.quiet:
        with warnings.catch_warnings(action="ignore", category=cct.ConvergenceWarning):
            print("", *_format_summary(fit, simulation.parameters, options.ci_prob), sep="\n")
        print(f"\nOpen {output_directory / REPORT} in a browser for the rest.")


def _format_summary(fit: "cct.Fit", true: xr.Dataset, ci_prob: float) -> Iterator[str]:
    scores = fit.scores(ci_prob=ci_prob)
    construct = scores["construct"].iloc[0]
    highest = scores[scores["construct"] == construct].nlargest(ROW_COUNT, "points")
    yield f"Highest on {construct}, in scale points with {ci_prob:.0%} intervals:"
    for row in highest.itertuples():
        yield (
            f"  {row.subject}  {row.points:.2f} ({row.points_lower:.2f} to {row.points_upper:.2f}), "
            f"raw mean {row.raw_mean:.2f}"
        )

    raters = fit.raters().query("parameter == 'rater_shift'").sort_values("points")
    yield "\nAgainst an average rater:"
    for row in raters.iloc[[0, -1]].itertuples():
        yield f"  {row.rater} {describe_rater_shift(row.points)}"

    scores = scores.join(true["score"].to_series().rename("true"), on=["subject", "construct"])
    columns = {"mean": "fitted scores", "raw_mean": "raw means"}
    correlations: pd.DataFrame = scores.groupby("construct")[[*columns, "true"]].corr().xs("true", level=1)
    yield "\nCorrelation with the true scores, which only a simulation knows:"
    yield correlations[list(columns)].rename(columns=columns).rename_axis(None).to_string(float_format="%.3f")
