"""From raw rows to counts, a block at a time so that memory stays small."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayes_ppl.core import inputs, labels
from bayes_ppl.core.alignment import arranged, read
from bayes_ppl.core.inputs import Array, InputError

MOST_ARMS = 1000
#: The most arms times strata. Each is drawn at least 20,000 times to compare the arms.
MOST_CELLS = 5000
#: The referee counts this many raw rows again, one by one.
_SAMPLED = 2000


def default_arms(count: int) -> tuple[str, ...]:
    """Return A, B, C and so on, or numbers from 1 where the letters would run out."""
    return tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:count] if count <= 26 else map(str, range(1, count + 1)))


def spaced(size: int) -> slice:
    """Return the rows that the referee counts again: all, or some thousands spread over the table."""
    return slice(None, None, 1 if size <= _SAMPLED else (size // _SAMPLED + 1) | 1)


def sample(**columns: Any) -> dict[str, list[Any]]:
    """Return a copy of the ``spaced`` rows of those columns that are given."""
    copies = {}
    for name, given in columns.items():
        if given is not None:
            column = labels.column(name, given)
            some = getattr(column, "iloc", column)[spaced(len(column))]
            if hasattr(some, "__array__") and not hasattr(some, "to_list"):
                some = np.asarray(some)
                some = some if some.dtype.kind == "M" else some.tolist()
            copies[name] = list(some)
    return copies


def binary(name: str, outcomes: Any) -> Iterator[tuple[int, Array]]:
    """Yield the first row of each block of 0/1 outcomes, and which of its rows are successes."""
    for start, block in labels.blocks(outcomes):
        values = np.asanyarray(block)
        if type(values) is not np.ndarray or values.dtype.kind not in "biuf":
            try:
                values = inputs.numbers(name, block, missing=True)
            except InputError as error:
                raise InputError(f"{error} Rows are counted from {start:,}.") if start else error from None
        if values.dtype == bool:
            yield start, values
            continue
        hit = values == 1
        if not (valid := hit | (values == 0)).all():
            row = int(np.argmin(valid))
            raise InputError(
                f"{name} must be 0 or 1 when trials is left out; "
                f"got {name}[{start + row}]={values[row]:.15g}."
            )
        yield start, hit


def count_outcomes(successes: Any, arms: Any, strata: Any = None) -> dict[str, Any]:
    """Return ``ABTest``'s data fields, with a row for each arm and stratum, from one 0/1 outcome a row."""
    outcomes, arms = labels.column("successes", successes), labels.column("arms", arms)
    inputs.same_length(successes=outcomes, arms=arms)
    codes, names = (None, ("",)) if strata is None else encode_strata(strata, len(arms), sort=True)
    index: dict[str, int] = {}
    table = np.zeros((min(MOST_ARMS, MOST_CELLS // len(names)), 2 * len(names)))
    blocks = labels.coded_blocks("arms", arms, index, MOST_ARMS)
    for (local, places), (start, hit) in zip(blocks, binary("successes", outcomes), strict=True):
        limit_cells(len(index), len(names))
        size = len(places) * table.shape[1]
        keys = local.astype(np.min_scalar_type(size)) * table.shape[1] + hit.view(np.uint8)
        if codes is not None:
            keys += 2 * codes[start : start + len(hit)].astype(keys.dtype)
        if size <= 4 * labels.FEW:
            counts = np.array([np.count_nonzero(keys == key) for key in range(size)])
        else:
            counts = np.bincount(keys, minlength=size)
        np.add.at(table, places, counts.reshape(len(places), -1))
    ordered = labels.in_order(index) if len(index) < len(arms) else list(index)
    failures, hits = table[[index[name] for name in ordered]].reshape(-1, 2).T.copy()
    return {"successes": hits, "trials": failures + hits} | label_cells(
        ordered, () if codes is None else names
    )


def by_arm(name: str, value: Any, arms: Any) -> Any:
    """Return a setting of each arm by label, if ``value`` repeats it on every row; otherwise ``value``."""
    if arms is None or isinstance(value, Mapping) or np.size(value) != len(labels.column("arms", arms)):
        return value
    codes, names = labels.encode("arms", arms, most=MOST_ARMS)
    # With a row for each arm, only a column of the same pandas table is surely in the order of the rows.
    same_table = hasattr(value, "iloc") and hasattr(arms, "iloc") and value.index.equals(arms.index)
    if len(names) == len(codes) and not same_table:
        return value
    column = inputs.numbers(name, arranged(name, value, read("arms", arms)[1], "arms"))
    each = column[np.unique(codes, return_index=True)[1]]
    inputs.require(name, column, column == each[codes], "be the same in all rows of an arm")
    return dict(zip(names, each.tolist(), strict=True))


def label_cells(arms: Any, strata: tuple[str, ...]) -> dict[str, Any]:
    """Return the columns ``arms`` and ``strata`` of a table with a row for each arm, or arm and stratum."""
    return {"arms": [arm for arm in arms for _ in strata or [None]], "strata": strata * len(arms) or None}


def encode_strata(strata: Any, rows: int, *, sort: bool = False) -> tuple[Array, tuple[str, ...]]:
    """Return the code of each row's stratum, and the distinct strata."""
    codes, names = labels.encode("strata", strata, sort=sort, most=MOST_CELLS)
    inputs.same_length(arms=range(rows), strata=codes)
    return codes, names


def limit_cells(arms: int, strata: int) -> None:
    """Refuse more arms times strata than can be compared."""
    advice = "Join neighbouring strata, such as days into weeks."
    inputs.within_limit({"arms": arms, "strata": strata}, most=MOST_CELLS, advice=advice)
