"""``bayes-ppl solve``: the exact posterior, with no sampling."""

from __future__ import annotations

import argparse
from typing import Any

from bayes_ppl.cli.options import add_models, model_from
from bayes_ppl.cli.output import print_json
from bayes_ppl.io.results.answers import exact_answer


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser("solve", help="print a model's exact posterior")
    parser.set_defaults(run=run)
    add_models(
        parser, lambda each: each.add_argument("--json", action="store_true", help="print strict JSON")
    )


def run(arguments: argparse.Namespace) -> int:
    """Solve the model and print the answer."""
    posterior = model_from(arguments).solve()
    if arguments.json:
        print_json(exact_answer(posterior))
    else:
        print(posterior)
    return 0
