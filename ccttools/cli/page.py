"""`ccttools page`."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import ccttools as cct
from ccttools.cli.arguments import DECISIONS, format_flag, select_specified_options
from ccttools.cli.output_directory import OutputDirectory
from ccttools.cli.streams import print_unless_quiet
from ccttools.report import write_rater_page, write_report, write_subject_page
from ccttools.utils.errors import DataError, ModelError


def run_command(options: Namespace) -> None:
    if options.out.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"--out names the page, and must end in .html, unlike {options.out.name!r}.")
    decisions = select_specified_options(options, DECISIONS)
    if decisions and not options.report:
        raise ModelError(f"{format_flag(next(iter(decisions)))} applies only to --report.")
    if options.rater is not None and options.cutoff is not None:
        raise ModelError("--cutoff applies to subjects, not to the page of --rater.")
    fit = cct.load(options.fit)
    if options.subject is not None:
        write_subject_page(fit, options.subject, options.out, cutoff=options.cutoff, ci_prob=options.ci_prob)
    else:
        output_directory = OutputDirectory(options.out.parent, [options.out.name], [options.fit])
        with TemporaryDirectory() as directory:
            path = Path(directory, "page.html")
            if options.report:
                write_report(fit, path, cutoff=options.cutoff, ci_prob=options.ci_prob, **decisions)
            else:
                write_rater_page(fit, options.rater, path, ci_prob=options.ci_prob)
            output_directory.write_output(options.out.name, path.read_bytes())
    print_unless_quiet(options, f"Wrote {options.out}.")
