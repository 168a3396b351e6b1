"""``bayes-ppl sbc``: is an engine right over the whole prior?"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from bayes_ppl.cli.options import add_models, model_from
from bayes_ppl.cli.output import say
from bayes_ppl.cli.saving import add_saving, add_seed, finish
from bayes_ppl.core import inputs


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser("sbc", help="check an engine on many data sets simulated from the prior")
    parser.set_defaults(run=run)
    add_models(parser, _add_options)


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "calibration (the observations only give the shape of the data)"
    ).add_argument
    add("--engine", choices=["pymc", "exact"], default="pymc", help="the engine to check (default: pymc)")
    add("--simulations", type=int, default=1000, metavar="N", help="data sets to simulate (default: 1000)")
    add("--draws", type=int, default=99, metavar="N", help="draws to rank each truth among (default: 99)")
    add("--workers", type=int, metavar="N", help="local processes (default: all cores, for long work)")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    add("--checkpoint", type=Path, metavar="FILE", help="keep finished simulations here, and resume from it")
    add_seed(parser)
    add_saving(parser, "save the report, figures and ranks here")


def run(arguments: argparse.Namespace) -> int:
    """Calibrate, print the verdict and return its status."""
    from bayes_ppl.checks.sbc.check import sbc
    from bayes_ppl.io.checking import load_pymc
    from bayes_ppl.io.results.folder import check_folder
    from bayes_ppl.io.results.record import Record

    model = model_from(arguments)
    seed = inputs.count("seed", arguments.seed)
    if arguments.out:
        check_folder(arguments.out)
    if arguments.engine == "pymc":
        load_pymc(say)
    result = sbc(
        model,
        arguments.engine,
        simulations=arguments.simulations,
        draws=arguments.draws,
        seed=seed,
        workers=arguments.workers,
        client=arguments.scheduler,
        checkpoint=arguments.checkpoint,
    )
    record = Record(
        title=model.describe(), seed=seed, model=model, exact=None, sbc=result, notes=tuple(arguments.notes)
    )
    return finish(record, arguments, arguments.out)
