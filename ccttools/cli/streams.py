"""Standard output: its encoding, and progress messages."""

import io
import sys
from argparse import Namespace
from typing import Any

from ccttools.cli.arguments import rewrite_options_as_flags


def configure_stdout(**settings: Any) -> None:
    """Pass `settings` to `reconfigure`. A redirection to a StringIO has no encoding to configure."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(**settings)


def print_unless_quiet(options: Namespace, *lines: str) -> None:
    for line in () if options.quiet else lines:
        print(rewrite_options_as_flags(line), flush=True)
