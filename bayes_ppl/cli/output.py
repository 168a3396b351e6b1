"""What commands print, and the statuses with which they exit."""

from __future__ import annotations

import sys
from typing import Any

from bayes_ppl.core.table import printable
from bayes_ppl.io.results.export import to_json

STATUS = {"agree": 0, "disagree": 1, "inconclusive": 3}
BAD_INPUT = 2


def say(text: object) -> None:
    """Print one line of progress or advice on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    """Print ``value`` as strict JSON on standard output."""
    sys.stdout.write(to_json(value))
