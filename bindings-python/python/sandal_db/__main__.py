"""The `sandal-db` command."""

import signal
import sys

from ._native import run_cli


def main() -> int:
    """Runs the command line, and returns its exit code."""
    # Python's own handler only sets a flag, which nothing would read until the command ends.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_cli(["sandal-db", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
