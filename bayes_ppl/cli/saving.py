"""What the commands that save a result share: their options, and how they end."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from bayes_ppl.cli.output import STATUS, print_json, say
from bayes_ppl.core.table import printable
from bayes_ppl.io.results.answers import record_answer

if TYPE_CHECKING:
    from bayes_ppl.io.results.record import Record


def add_saving(parser: argparse.ArgumentParser, out: str) -> None:
    """Add --out, whose help is ``out``, with --format and --json."""
    parser.add_argument("--out", type=Path, metavar="DIR", help=out)
    parser.add_argument(
        "--format", choices=["png", "svg", "pdf"], default="png", help="the format of figures"
    )
    parser.add_argument("--json", action="store_true", help="print strict JSON")


def add_seed(parser: argparse.ArgumentParser) -> None:
    """Add --seed."""
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")


def finish(record: Record, arguments: argparse.Namespace, folder: Path | None) -> int:
    """Save ``record`` if there is a ``folder``, print it, and return the status of its verdict."""
    if folder is not None:
        say("drawing the figures and the report")
        record.save(folder, format=arguments.format)
    return show(record, arguments, folder)


def show(record: Record, arguments: argparse.Namespace, folder: Path | None) -> int:
    """Print ``record``, say where it was saved, and return the status of its verdict."""
    if arguments.json:
        print_json(record_answer(record))
    else:
        from bayes_ppl.report.answers import answers

        brief = (printable(f"{each.question} {each.answer}") for each in answers(record))
        print(record, "", *brief, sep="\n", flush=True)
    if folder is not None:
        say(f"Report: {folder / 'report.html'}")
    return STATUS[record.verdict or "agree"]
