"""The `ccttools` command."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ccttools.cli.arguments import parse_arguments, rewrite_options_as_flags
from ccttools.cli.streams import configure_stdout
from ccttools.utils.errors import DataError, ModelError
from ccttools.utils.interrupts import propagate_interrupts

FAILURE, USAGE_ERROR, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        # A label may lie outside the stream's encoding, such as cp1252 in a pipe on Windows.
        configure_stdout(errors="backslashreplace")
        options = parse_arguments(sys.argv[1:] if argv is None else argv)
        # Each command is a module, imported lazily so that it loads only its own dependencies.
        with propagate_interrupts():
            import_module(f"ccttools.cli.{options.command}").run_command(options)
        sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except (DataError, ModelError) as error:
        print(f"ccttools: error: {rewrite_options_as_flags(str(error))}", file=sys.stderr)
        return USAGE_ERROR
    except BrokenPipeError:
        # The pipe is closed, so Python's flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    except OSError as error:
        print(f"ccttools: error: {error}", file=sys.stderr)
        return FAILURE
    except KeyboardInterrupt:
        print("ccttools: interrupted.", file=sys.stderr)
        return INTERRUPTED
    return 0
