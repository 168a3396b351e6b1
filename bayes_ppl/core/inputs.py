"""Checks on what users pass in. Each error names the argument, the rule and the value."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_ppl.core.labels import is_missing
from bayes_ppl.errors import InputError
from bayes_ppl.numerics.arrays import Array

type Seed = int | np.random.Generator | None

#: Beyond this a float64 no longer holds every whole number.
LARGEST_COUNT = 2**53
#: Squares and sums of squares of numbers up to this size stay finite.
LARGEST_NUMBER = 1e100
#: The most numbers that one request may hold at once: 2 GB of float64.
MOST_NUMBERS = 250_000_000


def require(name: str, values: Array, ok: Array, rule: str) -> None:
    """Raise ``InputError`` about the first of ``values`` that is not ``ok``."""
    if ok.all():
        return
    index = np.unravel_index(np.argmin(ok), ok.shape)
    where = f"{name}[{', '.join(map(str, index))}]" if index else name
    raise InputError(f"{name} must {rule}; got {where}={values[index]:.15g}.")


def _floats(name: str, value: Any) -> Array:
    """Return a float64 copy of ``value``, in which masked and null entries are NaN."""
    if value is None:
        raise InputError(f"{name} must be given; got {name}=None.")
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.where(np.ma.getmaskarray(value), np.nan, value).data
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array.astype(np.float64)
    except ValueError as error:
        raise InputError(f"{name} must have rows of equal length; got {name}={value!r:.60}.") from error
    if array.dtype.kind in "mM":
        raise InputError(f"{name} must hold numbers; got {name} of type {array.dtype}.")
    items = np.asarray(value, dtype=object)
    floats = np.empty(items.shape)
    for index, item in np.ndenumerate(items):
        if not isinstance(item, np.ndarray) and is_missing(item):
            floats[index] = np.nan
        elif isinstance(item, str | bytes | complex) or not hasattr(item, "__float__"):
            where = f"{name}[{', '.join(map(str, index))}]" if index else name
            raise InputError(f"{name} must hold numbers; got {where}={item!r:.60}.")
        else:
            floats[index] = item if abs(item) < 1e308 else math.inf
    return floats


def _finite(name: str, array: Array, missing: bool) -> Array:
    # Two passes without temporaries settle the usual case; a NaN fails both comparisons.
    if array.size and not (array.min() >= -LARGEST_NUMBER and array.max() <= LARGEST_NUMBER):
        allowed = np.isnan(array) & missing
        require(
            name, array, np.isfinite(array) | allowed, "be finite" + ("" if missing else " and not missing")
        )
        require(
            name, array, (np.abs(array) <= LARGEST_NUMBER) | allowed, f"be at most {LARGEST_NUMBER:g} in size"
        )
    array.flags.writeable = False
    return array


def number(name: str, value: Any) -> float:
    """Return one finite number."""
    if type(value) in (int, float) and abs(value) <= LARGEST_NUMBER:
        return float(value)
    array = _floats(name, value)
    if array.size != 1:
        raise InputError(f"{name} must be one number; got {array.size} values.")
    return float(_finite(name, array.reshape(()), missing=False))


def positive(name: str, value: Any) -> float:
    """Return one finite number above zero."""
    result = number(name, value)
    if result < 1 / LARGEST_NUMBER:
        rule = "positive" if result <= 0 else f"at least {1 / LARGEST_NUMBER:g}"
        raise InputError(f"{name} must be {rule}; got {name}={result:.15g}.")
    return result


def probability(name: str, value: Any) -> float:
    """Return one number strictly between 0 and 1."""
    result = number(name, value)
    if not 0 < result < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1; got {name}={result:.15g}.")
    return result


def count(name: str, value: Any, *, least: int = 0) -> int:
    """Return one whole number of at least ``least``. 2.0 is a count; 2.7 is not."""
    result = number(name, value)
    if result != math.floor(result) or result < least:
        raise InputError(f"{name} must be a whole number, {least} or more; got {name}={result:.15g}.")
    if result >= LARGEST_COUNT:
        raise InputError(f"{name} must be below 2**53; got {name}={result:.15g}.")
    return int(result)


def numbers(name: str, value: Any, *, least: int = 0, missing: bool = False) -> Array:
    """Return a read-only, flat float64 copy of a column with at least ``least`` entries.

    With ``missing``, NaN, None and masked entries stay in place as NaN.
    """
    array = _floats(name, value)
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise InputError(f"{name} must be one column; got shape {array.shape}.")
    if array.size < least:
        values = "value" if least == 1 else "values"
        raise InputError(f"{name} must have at least {least} {values}; got {array.size}.")
    return _finite(name, array.reshape(-1), missing)


def positives(name: str, value: Any, *, least: int = 0) -> Array:
    """Return a column of numbers above zero."""
    array = numbers(name, value, least=least)
    require(name, array, array > 0, "be positive")
    return array


def non_negatives(name: str, value: Any, *, least: int = 0) -> Array:
    """Return a column of numbers from zero up."""
    array = numbers(name, value, least=least)
    require(name, array, array >= 0, "be 0 or more")
    return array


def counts(name: str, value: Any, *, least: int = 0, missing: bool = False) -> Array:
    """Return a column of whole numbers from zero up, as float64."""
    array = numbers(name, value, least=least, missing=missing)
    require(name, array, ~((array < 0) | (array > np.floor(array))), "be whole numbers, 0 or more")
    require(name, array, ~(array >= LARGEST_COUNT), "be below 2**53")
    return array


def matrix(name: str, value: Any, *, missing: bool = False) -> Array:
    """Return a read-only float64 copy of a table of rows; a flat column counts as one column."""
    array = _floats(name, value)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must be a table of rows and columns; got shape {array.shape}.")
    return _finite(name, array[:, None] if array.ndim == 1 else array, missing)


def within_limit(sizes: Mapping[str, int], *, most: int = MOST_NUMBERS, advice: str = "") -> None:
    """Refuse, before anything is allocated, named ``sizes`` whose product is above ``most``."""
    if math.prod(map(int, sizes.values())) > most:
        got = " times ".join(f"{size:,}" for size in sizes.values())
        raise InputError(f"{' times '.join(sizes)} must be at most {most:,}; got {got}. {advice}".strip())


def same_length(**columns: Any) -> None:
    """Refuse columns whose lengths differ."""
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{len(column)} in {name}" for name, column in columns.items())
        raise InputError(f"{' and '.join(columns)} must have the same length; got {lengths}.")


def one_for_each(name: str, column: Array, size: int, each: str) -> Array:
    """Return ``column``, or its single value repeated ``size`` times."""
    if len(column) not in (1, size):
        raise InputError(
            f"{name} must be one number, or one for each of the {size} {each}; got {len(column)} values."
        )
    return np.broadcast_to(column, size)


def countable_total(name: str, values: Any) -> None:
    """Refuse counts whose sum a float64 cannot hold exactly."""
    if (total := np.sum(values)) >= LARGEST_COUNT:
        raise InputError(f"{name} must total less than 2**53; got {total:.15g}.")


def successes_within_trials(successes: Array | int, trials: Array | int) -> None:
    """Refuse more successes than trials."""
    over = np.greater(successes, trials)
    if over.any():
        i = int(np.argmax(over))
        at = f"[{i}]" if over.size > 1 else ""
        raise InputError(
            f"successes must not exceed trials; got successes{at}={np.ravel(successes)[i]:.15g}, "
            f"trials{at}={np.ravel(trials)[i]:.15g}. Are the columns swapped?"
        )


def labels(name: str, value: Any, size: int, default: Callable[[int], str] = str) -> tuple[str, ...]:
    """Return ``size`` distinct labels as text; without ``value``, label ``i`` is ``default(i)``."""
    if value is None:
        return tuple(map(default, range(size)))
    if isinstance(value, str) or not hasattr(value, "__len__"):
        raise InputError(f"{name} must be a list of labels; got {name}={value!r}.")
    items = value if isinstance(value, list | tuple) else np.asarray(value, dtype=object).ravel().tolist()
    if len(items) != size:
        raise InputError(f"{name} must have one label for each of the {size} values; got {len(items)}.")
    for i, item in enumerate(items):
        if is_missing(item):
            raise InputError(f"{name} must have no missing label; got {name}[{i}]={item!r}.")
    result = tuple(map(str, items))
    if len(set(result)) < size:
        repeated, times = Counter(result).most_common(1)[0]
        raise InputError(f"{name} must be distinct; got {repeated!r} {times} times.")
    return result


def choice(name: str, value: Any, options: Sequence[str]) -> str:
    """Return one of ``options``."""
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}; got {name}={value!r}.")
    return value


def hyphenated(name: str, value: Any, options: Sequence[str]) -> str:
    """Return one of ``options``, which may be given in capitals, or with spaces or underscores."""
    spelt = value.lower().replace("_", "-").replace(" ", "-") if isinstance(value, str) else value
    return choice(name, spelt, options)


def flag(name: str, value: Any) -> bool:
    """Return True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False; got {name}={value!r:.60}.")
    return bool(value)


def generator(seed: Seed) -> np.random.Generator:
    """Return the random generator that ``seed`` stands for."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"seed must be a whole number, 0 or more, or a Generator; got seed={seed!r}."
        ) from error


def seed_number(seed: Seed) -> int:
    """Return a whole number to record as the seed: ``seed`` itself, or else one drawn from it."""
    rng = generator(seed)
    return int(seed) if isinstance(seed, int | np.integer) else int(rng.integers(2**32))
