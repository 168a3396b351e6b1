"""``bayes-ppl models``: the catalogue."""

from __future__ import annotations

import argparse
import shutil
import textwrap
from typing import Any

from bayes_ppl import models
from bayes_ppl.cli.options import summary_of
from bayes_ppl.cli.output import print_json
from bayes_ppl.core.model import Model


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser("models", help="list the models")
    parser.add_argument("--json", action="store_true", help="print strict JSON, with every field")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    """Print each model's name and what it is for."""
    kinds = [models.find(name) for name in models.names()]
    if arguments.json:
        print_json([_entry(kind) for kind in kinds])
        return 0
    indent = 2 + max(len(kind.name) for kind in kinds)
    width = max(shutil.get_terminal_size((120, 24)).columns, indent + 30)
    for kind in kinds:
        name = kind.name.ljust(indent)
        print(textwrap.fill(summary_of(kind), width, initial_indent=name, subsequent_indent=" " * indent))
    print("\nFor a model's options: bayes-ppl solve MODEL --help")
    return 0


def _entry(kind: type[Model]) -> dict[str, Any]:
    fields = {
        name: {"role": spec.role, "kind": spec.kind, "help": spec.help, "required": spec.required}
        | ({} if spec.required else {"default": spec.default})
        for name, spec in kind.specs.items()
    }
    return {"name": kind.name, "class": kind.__name__, "summary": summary_of(kind), "fields": fields}
