"""``bayes-ppl compare``: the exact posterior against PyMC, or against another sampler's draws."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from bayes_ppl.cli.options import add_models, model_from
from bayes_ppl.cli.output import say
from bayes_ppl.cli.saving import add_saving, add_seed, finish
from bayes_ppl.core import inputs
from bayes_ppl.io.study import SAMPLERS


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser("compare", help="say whether the exact posterior and a sampler agree")
    parser.set_defaults(run=run)
    add_models(parser, _add_options)


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--draws",
        nargs="+",
        metavar="FIT",
        help="draws to test instead of PyMC's: netCDF, .npz, or tables such as CmdStan's, one for each "
        "chain; or a number, for PyMC's draws in each chain",
    )
    parser.add_argument(
        "--sampler",
        choices=SAMPLERS,
        default="auto",
        help="auto: nutpie's NUTS or SMC, on a form of the model that suits it (the default); "
        "pymc: plain pm.sample on the textbook model",
    )
    add_seed(parser)
    add_saving(parser, "also check the fit and the prior, and save the report, figures and draws here")


def run(arguments: argparse.Namespace) -> int:
    """Compare, print the verdict and return its status."""
    from bayes_ppl.io.checking import USUAL_CHECKS, gather, load_pymc
    from bayes_ppl.io.results.folder import check_folder
    from bayes_ppl.samplers.fit import require_room

    model = model_from(arguments)
    seed = inputs.count("seed", arguments.seed)
    if arguments.out:
        check_folder(arguments.out)
    options: dict[str, Any] = {"sampler": arguments.sampler}
    notes = list(arguments.notes)
    match arguments.draws:
        case [number] if number.lstrip("-").isdecimal():
            options["draws"] = inputs.count("draws", int(number), least=1)
            require_room(4, options["draws"], model.solve().draw_size)
        case [*files]:
            if arguments.sampler != "auto":
                raise inputs.InputError("give --sampler or files of --draws, and not both.")
            from bayes_ppl.io.fits import read_draws

            options["draws"] = read_draws(files, model.solve().names)
            notes.append(f"Draws: {', '.join(Path(file).name for file in files)}.")

    load_pymc(say)
    from bayes_ppl.checks.compare import compare

    result = compare(model, seed=seed, progress=say, **options)
    if arguments.out:
        say("checking the fit and the prior")
    return finish(
        gather(result, seed, USUAL_CHECKS if arguments.out else (), notes=notes), arguments, arguments.out
    )
