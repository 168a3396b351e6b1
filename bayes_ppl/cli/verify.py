"""``bayes-ppl verify``: the claim in a Python file against the model in it."""

from __future__ import annotations

import argparse
from typing import Any

from bayes_ppl.cli.output import say
from bayes_ppl.cli.saving import add_saving, finish
from bayes_ppl.cli.script import add_script, running
from bayes_ppl.core import inputs

#: The arguments of ``bp.verify`` that the file may define.
_DEFINED = ("claim", "marginal", "deterministics", "log_evidence", "log_evidence_error")


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "verify", help="say whether your claimed posterior, evidence or draws are right"
    )
    add_script(parser, "model, and claim or log_evidence")
    parser.add_argument(
        "--draws",
        nargs="+",
        metavar="FIT",
        help="draws to test, which need no claim: netCDF, .npz, or tables such as CmdStan's, one for each "
        "chain; or a number, for the sampler's draws in each chain",
    )
    parser.add_argument("--marginal", action="store_true", help="the claim holds marginals alone")
    parser.add_argument(
        "--no-sample", action="store_true", help="run no sampler; the density identity decides"
    )
    add_saving(parser, "save the report, figures and draws here")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    """Verify, print the verdict and return its status."""
    import bayes_ppl as bp
    from bayes_ppl.io.checking import gather

    seed, files = inputs.count("seed", arguments.seed), arguments.draws or []
    options: dict[str, Any] = {}
    if len(files) == 1 and files[0].lstrip("-").isdecimal():
        options["draws"], files = inputs.count("draws", int(files[0]), least=1), []
    elif files:
        options["draws"] = files[0] if len(files) == 1 else files
    with running(arguments.script) as names:
        claimed = {name: names[name] for name in _DEFINED if name in names}
        # A file may well use that word for something else.
        claimed["marginal"] = arguments.marginal or claimed.get("marginal") is True
        if "claim" in claimed or "log_evidence" in claimed:
            sample = bool(files) or not arguments.no_sample
            result = bp.verify(names["model"], **claimed, **options, sample=sample, seed=seed, progress=say)
        elif files:
            result = bp.check_draws(options["draws"], names["model"], seed=seed)
        else:
            raise inputs.InputError(
                f"{arguments.script} must define claim or log_evidence, unless --draws names files to test. "
                "For the posterior itself, run bayes-ppl derive."
            )
        record = gather(result, seed, (), notes=[f"Model: {arguments.script.name}."])
    return finish(record, arguments, arguments.out)
