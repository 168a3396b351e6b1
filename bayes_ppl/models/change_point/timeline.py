"""The time labels of a series: checked to run forwards, and put into words."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError


def checked(name: str, value: Any) -> Array:
    """Return labels as a read-only array, refusing any that are missing, repeated or out of order."""
    if isinstance(value, str) or not hasattr(value, "__len__"):
        raise InputError(f"{name} must be a list of labels; got {name}={value!r:.60}.")
    if np.ma.is_masked(value):
        raise InputError(f"{name} must have no missing label; got {name}[{np.argmax(value.mask)}] masked.")
    time = np.array(value)
    if time.ndim > 1 and time.shape[1:] != (1,):
        raise InputError(f"{name} must be one column; got shape {time.shape}.")
    time = time.reshape(-1)
    if time.dtype.kind in "iufmM":
        absent = ~np.isfinite(time)
        if absent.any():
            i = int(np.argmax(absent))
            raise InputError(f"{name} must have no missing label; got {name}[{i}]={time[i]}.")
    else:
        text = inputs.labels(name, value if np.ndim(value) == 1 else time, len(time))
        if any(isinstance(item, str | bytes) for item in time):
            time = np.array(text)
    if time.dtype.kind == "M" and np.datetime_data(time.dtype)[0] not in ("Y", "M"):
        coarser = (time.astype(f"M8[{unit}]") for unit in ("D", "s", "us"))
        time = next((rounded for rounded in coarser if (rounded == time).all()), time)

    keys = order_of(time)
    try:
        forwards = np.True_ if keys is None else keys[1:] > keys[:-1]
    except TypeError as error:
        raise InputError(f"{name} must hold labels of one kind, which can be ordered; {error}.") from error
    if not forwards.all():
        i = int(np.argmin(forwards))
        raise InputError(
            f"{name} must increase from each row to the next; got {name}[{i}]={label(time, i)}, then "
            f"{name}[{i + 1}]={label(time, i + 1)}. Sort the rows by time, and combine those that share one."
        )
    time.flags.writeable = False
    return time


def order_of(time: Array) -> Array | None:
    """Return what the labels are ordered by; None for text that spells neither numbers nor ISO dates."""
    if time.dtype.kind != "U" or not time.size:
        return time
    with contextlib.suppress(ValueError):
        return time.astype(float)
    with contextlib.suppress(ValueError):
        months = np.strings.str_len(time) == len("2024-01")
        days = np.where(months, np.strings.add(time, "-01"), time)
        return np.array([datetime.fromisoformat(day) for day in days.tolist()])
    return None


def clock(time: Array | None, size: int) -> Array:
    """Return when each row falls, from 0 to 1: evenly, unless the labels are numbers or dates."""
    keys = None if time is None else order_of(time)
    if keys is not None and keys.dtype.kind in "iufb":
        keys = keys.astype(float)
    elif keys is None or not (keys.dtype.kind in "mM" or isinstance(keys[0], date | timedelta | Real)):
        return np.linspace(0, 1, size)
    return np.asarray((keys - keys[:1]) / (keys[-1:] - keys[:1]), dtype=float)


def first_from(name: str, start: str, time: Array | None, size: int) -> int:
    """Return the first row, from 0, whose time is ``start`` or later. Without labels, points count from 1."""
    texts = np.arange(1, size + 1).astype(str) if time is None else time.astype(str)
    if start in texts:
        return int(np.argmax(texts == start))
    keys = order_of(np.append(texts, start))
    with contextlib.suppress(TypeError):
        if keys is not None and keys[-1] == keys[-1]:
            return int(np.searchsorted(keys[:-1], keys[-1]))
    raise InputError(
        f"{name} must be a time of the series, such as {texts[size // 2]}; got {name}={start!r:.60}."
        + (" Without time, points are numbered from 1." if time is None else "")
    )


def label(time: Array | None, position: int) -> str:
    """Return the label at ``position``, counted from 0; without labels, points are numbered from 1."""
    if time is None:
        return f"point {position + 1}"
    return str(time[position]).removesuffix(".0") if time.dtype.kind == "f" else str(time[position])


def around(time: Array | None, change: int) -> tuple[str, str]:
    """Return the last old and the first new label of a ``change`` that has so many points before it."""
    return label(time, int(change) - 1), label(time, int(change))


def between(time: Array | None, changes: Array, most: int = 8) -> str:
    """Return the labels around each of the first ``changes``, and how many more there are."""
    more = f"; and {len(changes) - most:,} more" if len(changes) > most else ""
    return "; ".join(" and ".join(around(time, change)) for change in changes[:most]) + more


@dataclass(frozen=True)
class Labels(Sequence[str]):
    """The labels at ``positions``, each put into words only when it is asked for."""

    time: Array | None
    positions: range

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> Any:
        chosen = self.positions[index]
        return Labels(self.time, chosen) if isinstance(chosen, range) else label(self.time, chosen)


def runs(time: Array | None, positions: Array, most: int = 6) -> str:
    """Return increasing ``positions`` in words, joining neighbours: "1890 to 1893, 1897"."""
    breaks = np.flatnonzero(np.diff(positions) > 1)
    firsts, lasts = positions[np.append(0, breaks + 1)], positions[np.append(breaks, -1)]
    if len(firsts) > most:
        ends = f"{label(time, firsts[0])} to {label(time, lasts[-1])}"
        return f"{len(positions):,} times in {len(firsts):,} separate runs from {ends}"
    return ", ".join(
        label(time, first) + (f" to {label(time, last)}" if last > first else "")
        for first, last in zip(firsts, lasts, strict=True)
    )


def cautions(time: Array | None) -> list[str]:
    """Return a sentence to say so, if the order of the labels could not be checked."""
    if time is None or order_of(time) is not None:
        return []
    return [
        f"The time labels are neither numbers nor ISO dates, so their order is unchecked: the rows were "
        f"taken as given, from {label(time, 0)} to {label(time, -1)}."
    ]
