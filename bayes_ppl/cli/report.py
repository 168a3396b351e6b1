"""``bayes-ppl report``: show a saved result, and draw its report again without sampling."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from bayes_ppl.cli.output import say
from bayes_ppl.cli.saving import add_saving, show


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser("report", help="redraw the report of a saved result, without sampling")
    parser.add_argument("saved", type=Path, metavar="DIR", help="the folder that holds result.json")
    add_saving(parser, "the folder to write to (default: the same one)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    """Draw the report beside the saved files, which stay as they are; return the status of the verdict."""
    from bayes_ppl.io.results.folder import write_folder
    from bayes_ppl.io.results.saved import read_result
    from bayes_ppl.report.folder import report_files
    from bayes_ppl.report.index import index_above

    folder = arguments.out or (arguments.saved.parent if arguments.saved.is_file() else arguments.saved)
    record, files = read_result(arguments.saved)
    say("drawing the figures and the report")
    write_folder(folder, {**report_files(record, arguments.format, index_above(folder)), **files})
    return show(record, arguments, folder)
