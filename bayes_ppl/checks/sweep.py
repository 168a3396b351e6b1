"""One check over many data sets, on local cores or a cluster."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayes_ppl.checks.user_functions import signature_of
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.table import Table
from bayes_ppl.parallel.checkpoint import resume
from bayes_ppl.parallel.executor import check_workers, distribute

#: Each case keeps a row of a few hundred bytes.
MOST_CASES = 2_000_000
_KEPT = ("verdict", "cause", "fits", "matters", "p_value", "bound", "shift")
#: From this many cases on, all cores repay the seconds that each worker takes to start.
_ALL_CORES_FROM = 200


def sweep(
    check: Callable[..., Any],
    cases: Mapping[Any, Any] | Iterable[Any],
    *,
    seed: Seed = None,
    workers: int | None = None,
    client: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Table:
    """Run ``check`` on each case, and return a table with a row for each.

    Parameters
    ----------
    check
        ``compare``, ``ppc`` or ``sensitivity``, or a function that returns a dictionary of numbers and
        text. If it takes ``seed``, each case gets its own.
    cases
        Models or anything else, in a list or a dictionary by name.
    workers, client, checkpoint
        As for ``sbc``. By default all local cores are used from 200 cases.

    Returns
    -------
    Table
        What each case gave, with its seed. A case that raised is kept, with its ``error``.

    Examples
    --------
    >>> from bayes_ppl import BetaBinomial, sensitivity
    >>> sweep(sensitivity, [BetaBinomial(successes=n // 2, trials=n) for n in (4, 400)])["matters"].tolist()
    [True, False]
    """
    if not callable(check):
        raise InputError(f"check must be a function; got check={check!r:.60}.")
    if isinstance(cases, str) or not isinstance(cases, Iterable):
        raise InputError(f"cases must be a list or a dictionary; got cases={cases!r:.60}.")
    items = list(itertools.islice(cases.values() if isinstance(cases, Mapping) else cases, MOST_CASES + 1))
    if len(items) > MOST_CASES:
        raise InputError(f"cases must number at most {MOST_CASES:,}; got more.")
    names = inputs.labels("cases", list(cases) if isinstance(cases, Mapping) else None, len(items))
    workers = check_workers(workers, client)
    with resume(checkpoint, {"check": "sweep", "set of cases": items}, seed) as (store, number):
        outcomes = distribute(
            partial(_row, check, number),
            items,
            label="Cases",
            block=min(100, 1 + len(items) // 200),
            workers=workers,
            all_cores_from=_ALL_CORES_FROM,
            client=client,
            checkpoint=store,
            show=progress,
        )
        rows = dict(outcomes)
    keys = dict.fromkeys(key for i in range(len(items)) for key in rows[i])
    columns = {key: [rows[i].get(key) for i in range(len(items))] for key in keys}
    failed = sum("error" in row for row in rows.values())
    notes = [f"{failed:,} of {len(items):,} cases failed; see the error column."] if failed else []
    return Table({"case": list(names), **columns}, notes=notes)


def _row(check: Callable[..., Any], seed: int, number: int, case: Any) -> dict[str, Any]:
    options = {}
    if "seed" in signature_of(check).words:
        options["seed"] = int(np.random.SeedSequence(seed, spawn_key=(number,)).generate_state(1)[0])
    try:
        result = check(case, **options)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}", **options}
    found = (
        result if isinstance(result, dict) else {k: getattr(result, k) for k in _KEPT if hasattr(result, k)}
    )
    row = {str(key): value.item() if isinstance(value, np.generic) else value for key, value in found.items()}
    if not row or not all(isinstance(v, str | int | float | None) for v in row.values()):
        raise InputError(
            "check must return the result of a check, or a dictionary of numbers and text; "
            f"got {result!r:.60}."
        )
    if taken := [key for key in ("case", "error", *options) if key in row]:
        raise InputError(f"check must not return a key that the table itself uses; got {taken[0]!r}.")
    return row | options
