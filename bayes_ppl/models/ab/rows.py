"""From rows with an arm label each to codes and totals, a block at a time so that memory stays small."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError

MOST_ARMS = 1000
_BLOCK = 1 << 17
_FEW = 8

#: A code for each entry, and the entry that each code stands for.
type Coded = tuple[Array, list[Any]]


def default_arms(count: int) -> tuple[str, ...]:
    """Return A, B, C and so on, or numbers from 1 where the letters would run out."""
    return tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:count] if count <= 26 else map(str, range(1, count + 1)))


def column(name: str, value: Any) -> Any:
    """Return ``value`` as something flat that can be sliced by position, without copying it."""
    if isinstance(value, list | tuple) and not (
        value and hasattr(value[0], "__len__") and type(value[0]) is not str
    ):
        return value
    if isinstance(value, str | bytes | dict | set) or not hasattr(value, "__len__"):
        raise InputError(f"{name} must be a list or column; got {name}={value!r:.60}.")
    if len(getattr(value, "shape", ())) == 1:
        return value
    array = value if isinstance(value, np.ndarray) else np.asarray(value, dtype=object)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must be one column; got shape {array.shape}.")
    return array.reshape(-1)


def _blocks(values: Any) -> Iterator[tuple[int, Any]]:
    rows = getattr(values, "iloc", values)
    for start in range(0, len(values), _BLOCK):
        yield start, rows[start : start + _BLOCK]


def _peel(size: int, item: Callable[[int], Any], differs: Callable[[Any], Array]) -> Coded | None:
    """Code a few labels by comparing the column with each, which beats hashing; None if there are many."""
    codes, left = np.zeros(size, np.uint8), np.ones(size, bool)
    distinct: list[Any] = []
    while len(distinct) < _FEW:
        distinct.append(item(int(left.argmax())))
        left &= differs(distinct[-1])
        if not left.any():
            return codes, distinct
        codes += left.view(np.uint8)
    return None


def _factorise(block: Any) -> Coded:
    """Return a code for each entry and the distinct entries, in order of first appearance."""
    if hasattr(block, "factorize"):  # pandas
        codes, distinct = block.factorize(use_na_sentinel=False)
        return codes, list(distinct)
    if hasattr(block, "replace_strict"):  # polars
        if not block.dtype.is_temporal() and (
            coded := _peel(len(block), block.item, lambda label: block.ne_missing(label).to_numpy())
        ):
            return coded
        distinct = block.unique(maintain_order=True)
        return block.replace_strict(distinct, np.arange(len(distinct))).to_numpy(), distinct.to_list()
    plain = type(block) is np.ndarray and block.dtype.kind in "biuU"
    if plain and (coded := _peel(len(block), block.item, block.__ne__)):
        return coded
    items = block.tolist() if isinstance(block, np.ndarray) and block.dtype.kind != "M" else list(block)
    index = {item: i for i, item in enumerate(dict.fromkeys(items))}
    return np.fromiter(map(index.__getitem__, items), np.intp, len(items)), list(index)


def _coded(name: str, labels: Any, index: dict[str, int], most: int) -> Iterator[tuple[Array, list[int]]]:
    """Yield each block's own codes, and the place of each in ``index``, which grows as labels appear."""
    for start, block in _blocks(labels):
        local, distinct = _factorise(block)
        for i, item in enumerate(distinct):
            if item is None or type(item).__name__ in ("NAType", "NaTType") or item != item:
                row = start + int(np.argmax(local == i))
                raise InputError(f"{name} must have no missing label; got {name}[{row}]={item!r}.")
            if index.setdefault(str(item), len(index)) >= most:
                raise InputError(f"{name} must have at most {most:,} different labels; got more.")
        yield local, [index[str(item)] for item in distinct]


def in_order(labels: Iterable[str]) -> list[str]:
    """Return labels sorted as text, in which each run of digits counts as one number."""
    return sorted(labels, key=lambda label: (re.sub(r"\d+", lambda run: run[0].zfill(20), label), label))


def encode(name: str, labels: Any, *, sort: bool, most: int = MOST_ARMS) -> tuple[Array, tuple[str, ...]]:
    """Return a code for each row, and the distinct labels as text.

    They are in order of first appearance. With ``sort``, labels that repeat are sorted instead, since
    the order in which users arrived means nothing.
    """
    labels = column(name, labels)
    codes = np.empty(len(labels), np.min_scalar_type(most))
    index: dict[str, int] = {}
    for block, (local, places) in enumerate(_coded(name, labels, index, most)):
        codes[block * _BLOCK : (block + 1) * _BLOCK] = np.array(places, codes.dtype)[local]
    names = list(index)
    if sort and len(names) < len(codes):
        names = in_order(names)
        codes = np.argsort([index[each] for each in names]).astype(codes.dtype)[codes]
    return codes, tuple(names)


def binary(name: str, outcomes: Any) -> Iterator[tuple[int, Array]]:
    """Yield the first row of each block of 0/1 outcomes, and which of its rows are successes."""
    for start, block in _blocks(outcomes):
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


def count_rows(outcomes: Any, arms: Any) -> tuple[Array, Array, tuple[str, ...]]:
    """Return the successes and trials of each arm, and the arms, from one 0/1 outcome and label a row."""
    outcomes, arms = column("successes", outcomes), column("arms", arms)
    inputs.same_length(successes=outcomes, arms=arms)
    index: dict[str, int] = {}
    cells = np.zeros((MOST_ARMS, 2))
    blocks = zip(_coded("arms", arms, index, MOST_ARMS), binary("successes", outcomes), strict=True)
    for (local, places), (_, hit) in blocks:
        if len(places) <= _FEW:
            keys = local.astype(np.uint8, copy=False) * np.uint8(2) + hit.view(np.uint8)
            counts = np.array([np.count_nonzero(keys == key) for key in range(2 * len(places))])
        else:
            counts = np.bincount(2 * local + hit, minlength=2 * len(places))
        np.add.at(cells, places, counts.reshape(-1, 2))
    names = in_order(index) if len(index) < len(arms) else list(index)
    failures, successes = cells[[index[name] for name in names]].T.copy()
    return successes, failures + successes, tuple(names)
