"""``bayes-ppl run``: reproduce the analysis in a study file."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from bayes_ppl.cli.output import say
from bayes_ppl.cli.saving import add_saving, finish


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser("run", help="run a study file, and save its report")
    parser.add_argument(
        "study", type=Path, metavar="STUDY", help="a TOML file, or a folder with a study.toml"
    )
    add_saving(parser, "the folder for results (default: out/NAME, after the study's file or folder)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    """Run the study, save and print its record, and return the status of its verdict."""
    from bayes_ppl.io.results.folder import check_folder
    from bayes_ppl.io.study import read_study

    study = read_study(arguments.study)
    path = arguments.study.resolve()
    folder = arguments.out or Path("out", path.parent.name if path.name == "study.toml" else path.stem)
    check_folder(folder, reads=study.sources)
    for note in study.notes:
        say(note)
    return finish(study.run(say), arguments, folder)
