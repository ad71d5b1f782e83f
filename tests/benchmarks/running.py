"""Runs a benchmark in this process."""

import sys
from unittest import mock


def run(benchmark, *arguments):
    """Call its `main` with this command line. Return whether it met its limits, which a tiny run need not."""
    with mock.patch.object(sys, "argv", [benchmark.__name__, *arguments]):
        try:
            return not benchmark.main()
        except SystemExit as ending:
            assert isinstance(ending.code, bool), ending.code
            return not ending.code


def table_rows(capsys):
    """The cells of what was printed as Markdown tables, without the rules under their headers."""
    lines = (line for line in capsys.readouterr().out.splitlines() if line.startswith("| ") and "---" not in line)
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
