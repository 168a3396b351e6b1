"""``bayes-ppl derive``: the exact posterior of the model in a Python file."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from bayes_ppl.cli.saving import add_saving, finish
from bayes_ppl.cli.script import add_script, running
from bayes_ppl.core import inputs


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser("derive", help="print the exact posterior of your own model")
    add_script(parser, "model")
    parser.add_argument(
        "--draws",
        nargs="+",
        metavar="FIT",
        help="draws to test against it: netCDF, .npz, or tables such as CmdStan's, one for each chain; or a "
        "number, for the exact draws that --out saves",
    )
    add_saving(parser, "save the derivation, figures and exact draws here")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    """Derive and print the posterior, and return the status of any draws' verdict."""
    import bayes_ppl as bp
    from bayes_ppl.io.results.record import Record

    seed, files, size = inputs.count("seed", arguments.seed), arguments.draws or [], None
    if len(files) == 1 and files[0].lstrip("-").isdecimal():
        size, files = inputs.count("draws", int(files[0]), least=1), []
        if not arguments.out:
            raise inputs.InputError(
                "a number of --draws is for the exact draws that are saved; give --out too."
            )
    with running(arguments.script) as names:
        truth = bp.derive(names["model"], seed=seed)
    result = bp.check_draws(files[0] if len(files) == 1 else files, truth, seed=seed) if files else None
    notes = (f"Model: {arguments.script.name}.", *(f"Draws: {Path(file).name}." for file in files))
    record = Record(
        title="A derived posterior",
        seed=seed,
        model=None,
        exact=truth,
        result=result,
        notes=notes,
        exact_draws=size,
    )
    return finish(record, arguments, arguments.out)
