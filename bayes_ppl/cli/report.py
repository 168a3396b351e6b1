"""``bayes-ppl report``: show a saved result, and draw its report again without sampling."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from bayes_ppl.cli.saving import add_saving, finish


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser("report", help="redraw the report of a saved result, without sampling")
    parser.add_argument("saved", type=Path, metavar="DIR", help="the folder that holds result.json")
    add_saving(parser, "the folder to write to (default: the same one)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    """Load the record, save it again, and return the status of its verdict."""
    from bayes_ppl.io.results.saved import load

    home = arguments.saved.parent if arguments.saved.is_file() else arguments.saved
    return finish(load(arguments.saved), arguments, arguments.out or home)
