"""Columns of labels as small whole numbers. Lists, NumPy, pandas and polars are coded without a copy."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from bayes_ppl.errors import InputError
from bayes_ppl.numerics.arrays import Array

#: Rows are coded this many at a time, so that temporaries stay in the cache.
BLOCK = 1 << 17
#: Up to this many labels, comparing a column with each is faster than hashing it.
FEW = 8
_THREADS = 4
#: The labels of a block are first sought among this many rows, and the result is then checked on all.
_HEAD = 512
#: Odd, with well-mixed bits: 2**64 over the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)

#: A code for each entry, and the entry that each code stands for.
type Coded = tuple[Array, list[Any]]


def is_missing(item: Any) -> bool:
    """Return whether ``item`` is None, or is not known to equal itself: NaN, NaT, NA or a masked entry."""
    try:
        return item is None or not item == item  # noqa: SIM201
    except TypeError:  # pandas' NA is neither true nor false.
        return True


def text(label: Any) -> str:
    """Return a label as text, in which 2 and 2.0 are the same."""
    return str(int(label) if isinstance(label, float | np.floating) and label.is_integer() else label)


def in_order(labels: Iterable[str]) -> list[str]:
    """Return labels sorted as text, in which each run of digits counts as one number."""
    return sorted(labels, key=lambda label: (re.sub(r"\d+", lambda run: run[0].zfill(20), label), label))


def column(name: str, value: Any) -> Any:
    """Return ``value`` as something flat that can be sliced by position, without copying it."""
    if isinstance(value, list | tuple) and not (
        value and hasattr(value[0], "__len__") and not isinstance(value[0], str)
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


def blocks(values: Any) -> Iterator[tuple[int, Any]]:
    """Yield the number of each block's first row, and the block."""
    rows = getattr(values, "iloc", values)
    for start in range(0, len(values), BLOCK):
        yield start, rows[start : start + BLOCK]


def _each_coded(values: Any) -> Iterator[Coded]:
    """Code each block. Text takes long and leaves the interpreter free, so it is shared among threads."""
    each = (block for _, block in blocks(values))
    if len(values) <= _THREADS * BLOCK or not str(getattr(values, "dtype", "")).startswith(("str", "<U")):
        yield from map(_code_block, each)
        return
    with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
        for batch in itertools.batched(each, 2 * _THREADS):
            yield from pool.map(_code_block, batch)


def factorize(values: Any) -> Coded:
    """Return a code for each entry of a column, and the distinct entries in order of first appearance.

    A missing entry has code -1. An entry that cannot be hashed raises ``TypeError``.

    Examples
    --------
    >>> codes, distinct = factorize(["b", None, "a", "b"])
    >>> codes.tolist(), distinct
    ([0, -1, 1, 0], ['b', 'a'])
    """
    codes = np.empty(len(values), np.int8)
    index: dict[Any, int] = {}
    for start, (local, distinct) in zip(itertools.count(0, BLOCK), _each_coded(values)):
        places = [-1 if is_missing(item) else index.setdefault(item, len(index)) for item in distinct]
        codes = codes.astype(np.min_scalar_type(-len(index) - 1), copy=False)
        codes[start : start + BLOCK] = _renumber(local, places, codes.dtype)
    return codes, list(index)


def coded_blocks(
    name: str, values: Any, index: dict[str, int], most: int, spell: Callable[[Any], str] = str
) -> Iterator[tuple[Array, list[int]]]:
    """Yield each block's own codes, and the place of each in ``index``, which grows as labels appear.

    Labels are told apart by how ``spell`` writes them. A missing one is refused, as are over ``most``.
    """
    each = _each_coded(values)
    for start in range(0, len(values), BLOCK):
        try:
            local, distinct = next(each)
        except TypeError as error:
            raise InputError(f"{name} must be one column of labels; got {name}={values!r:.60}.") from error
        for i, item in enumerate(distinct):
            if is_missing(item):
                row = start + int(np.argmax(local == i))
                raise InputError(f"{name} must have no missing label; got {name}[{row}]={item!r}.")
            if index.setdefault(spell(item), len(index)) >= most:
                raise InputError(f"{name} must have at most {most:,} different labels; got more.")
        yield local, [index[spell(item)] for item in distinct]


def encode(
    name: str, values: Any, *, sort: bool = False, most: int = 2**31, spell: Callable[[Any], str] = str
) -> tuple[Array, tuple[str, ...]]:
    """Return a code for each row, and the distinct labels as text; see ``coded_blocks``.

    They are in order of first appearance. With ``sort``, labels that repeat are put ``in_order`` instead,
    since the order in which rows arrived means nothing.
    """
    values = column(name, values)
    codes = np.empty(len(values), np.min_scalar_type(most))
    index: dict[str, int] = {}
    for block, (local, places) in enumerate(coded_blocks(name, values, index, most, spell)):
        codes[block * BLOCK : (block + 1) * BLOCK] = _renumber(local, places, codes.dtype)
    names = list(index)
    if sort and len(names) < len(codes):
        names = in_order(names)
        codes = _renumber(codes, np.argsort([index[each] for each in names]).tolist(), codes.dtype)
    return codes, tuple(names)


def _renumber(codes: Array, places: list[int], dtype: Any) -> Array:
    return codes if places == list(range(len(places))) else np.array(places, dtype).take(codes)


def _peel(size: int, item: Callable[[int], Any], differs: Callable[[Any], Array]) -> Coded | None:
    """Code a few labels by comparing the column with each; None if there are many."""
    codes, left = np.zeros(size, np.uint8), np.ones(size, bool)
    distinct: list[Any] = []
    while len(distinct) < FEW:
        distinct.append(item(int(left.argmax())))
        left &= differs(distinct[-1])
        if not left.any():
            return codes, distinct
        codes += left.view(np.uint8)
    return None


def _code_slots(slots: Array, size: int) -> tuple[Array, Array]:
    """Code whole numbers from 0 up to ``size``; return the codes, and the row where each first appears."""
    for part in (slots[:_HEAD], slots):
        first = np.full(size, len(part))
        np.minimum.at(first, part, np.arange(len(part)))
        rows = np.sort(first[first < len(part)])
        table = np.full(size, len(rows), np.min_scalar_type(len(rows)))
        table[slots[rows]] = np.arange(len(rows))
        if (codes := table.take(slots)).max() < len(rows):
            break
    return codes, rows


def _code_numbers(block: Array) -> Coded:
    """Code whole numbers in a narrow range through a table of that range, and other numbers by sorting."""
    if len(set(block[:_HEAD].tolist())) <= FEW and (coded := _peel(len(block), block.item, block.__ne__)):
        return coded
    low, high = block.min().item(), block.max().item()
    with np.errstate(invalid="ignore"):
        slots = block.astype(np.intp, copy=False)
    if high - low < BLOCK and max(-low, high) < 2**53 and (block.dtype.kind != "f" or (slots == block).all()):
        codes, rows = _code_slots(slots - int(low) if low else slots, int(high - low) + 1)
    else:
        codes, rows = _code_slots(np.searchsorted(known := np.unique(block), block), len(known))
    return codes, block[rows].tolist()


def _code_bytes(block: Array) -> Coded | None:
    """Code texts by a hash of their bytes, or objects by that of their address; None if two collide."""
    words: Array = np.frombuffer(block.tobytes() if block.dtype == object else block.data, np.uint32)
    words = (words if block.itemsize % 8 else words.view(np.uint64)).reshape(len(block), -1)
    if len({row.tobytes() for row in words[:64]}) > 32:
        return None
    mixers = np.full(words.shape[1], _MIXER).cumprod().astype(words.dtype)
    slots = words @ mixers if len(mixers) > 1 else words[:, 0] * mixers[0]
    slots >>= 8 * slots.itemsize - 14
    codes, rows = _code_slots(slots.astype(np.intp), 1 << 14)
    known, parts = words[rows], (slice(i, i + BLOCK // 16) for i in range(0, len(words), BLOCK // 16))
    if not all((known.take(codes[part], axis=0) == words[part]).all() for part in parts):
        return None
    places, distinct = _code_items(block[rows].tolist())
    return _renumber(codes, places.tolist(), codes.dtype), distinct


def _code_items(items: Any) -> Coded:
    index: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        # Python gathers bytes twice as fast as NumPy gathers numbers.
        return np.frombuffer(bytearray(map(index.__getitem__, items)), np.uint8), list(index)
    except ValueError:  # There are over 256 labels.
        return np.fromiter(map(index.__getitem__, items), np.intp, len(items)), list(index)


def _code_block(block: Any) -> Coded:
    """Code the entries in order of first appearance; missing ones are coded like any other."""
    if hasattr(block, "factorize"):  # pandas
        if block.dtype.name == "category":
            codes, used = _code_numbers((coded := getattr(block, "array", block)).codes)
            return codes, list(coded.from_codes(used, dtype=coded.dtype))
        if block.dtype.name == "str" and getattr(block.dtype, "storage", "") == "pyarrow":
            coded = getattr(block, "array", block).__arrow_array__().dictionary_encode("encode")
            coded = coded.combine_chunks()
            distinct = coded.dictionary.to_pylist()
            return coded.indices.to_numpy(), [np.nan if item is None else item for item in distinct]
        if not isinstance(block.dtype, np.dtype) or block.dtype.kind not in "biuO":
            codes, distinct = block.factorize(use_na_sentinel=False)
            return codes, list(distinct)
    if hasattr(block, "replace_strict"):  # polars
        if not block.dtype.is_temporal() and (
            coded := _peel(len(block), block.item, lambda label: block.ne_missing(label).to_numpy())
        ):
            return coded
        distinct = block.unique(maintain_order=True)
        return block.replace_strict(distinct, np.arange(len(distinct))).to_numpy(), distinct.to_list()
    if hasattr(block, "__array__"):
        block = np.asanyarray(block)
        if type(block) is np.ndarray and block.dtype.kind in "biufUO":
            block = np.ascontiguousarray(block)
            if block.dtype.kind in "biuf":
                return _code_numbers(block)
            if len(block) > _HEAD and (coded := _code_bytes(block)):
                return coded
            if block.dtype == object:
                return _code_items(block)
        block = list(block) if block.dtype.kind == "M" else block.tolist()
    return _code_items(block)
