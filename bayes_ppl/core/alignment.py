"""Labels travel with data: where labelled inputs share an axis, they are matched by label or refused."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from bayes_ppl.core.labels import blocks, column, factorize, text
from bayes_ppl.errors import InputError
from bayes_ppl.numerics.arrays import Array

#: The axis along which observations lie.
ROW = "row"
#: Types that carry no labels, and need no further look.
_PLAIN = frozenset({int, float, bool, str, np.ndarray, type(None)})
#: A day is the same label as a date, a Timestamp or a datetime64.
_MIDNIGHT = re.compile(r"[ T]00:00:00(\.0+)?$")
_ADVICE = "Give both the same labels, or pass plain arrays to match by position."


def read(name: str, value: Any) -> tuple[Any, list[Any]]:
    """Return ``value`` in a form that NumPy takes, and the labels of its axes; no axes if it has no labels.

    Labels come from pandas, xarray, the columns of a polars frame, the keys of a dictionary of single
    values, or a list of labelled rows.
    """
    if type(value) in _PLAIN:
        return value, []
    if isinstance(value, list | tuple):
        if value and len(inner := read(name, value[0])[1]) == 1:
            rows = [arranged(f"{name}[{i}]", row, inner, f"{name}[0]") for i, row in enumerate(value)]
            return rows, [None, *inner]
    elif isinstance(value, Mapping):
        if not any(isinstance(item, Collection) and not isinstance(item, str) for item in value.values()):
            return list(value.values()), [list(value)]
    elif hasattr(value, "iloc"):
        return value, list(value.axes)
    elif hasattr(value, "indexes"):
        return value, [value.indexes.get(dim) for dim in value.dims]
    elif hasattr(value, "columns"):
        return value, [None, list(value.columns)]
    return value, []


def heading_of(value: Any) -> str:
    """Return the name of a pandas, polars or xarray column, with any units in its ``attrs``; else nothing."""
    name, units = getattr(value, "name", None), getattr(value, "attrs", {}).get("units")
    if not isinstance(name, str):
        return ""
    return f"{name} ({units})" if name and units else name


def arranged(name: str, value: Any, wanted: Sequence[Any], owner: str = "the model") -> Any:
    """Return ``value`` with its last axes in the order of the labels ``wanted``, or refuse it.

    An axis stays as it is if it has no labels, if its entry in ``wanted`` is None, or if that entry only
    counts from 0 and the axis is labelled otherwise.

    Examples
    --------
    >>> arranged("theta", {"new": 0.2, "old": 0.1}, [("old", "new")]).tolist()
    [0.1, 0.2]
    """
    value, own = read(name, value)
    for position, (mine, theirs) in enumerate(zip(own[::-1], wanted[::-1], strict=False), 1):
        if (order := require_same(name, mine, theirs, owner)) is not None:
            value = _take(value, order, [-position])
    return value


def require_same(name: str, own: Any, wanted: Any, owner: str = "the model") -> Array | None:
    """Return the order that turns the labels ``own`` into ``wanted``; None if either side has no labels."""
    if own is None or wanted is None:
        return None
    if _is_default(own):
        if _clashes(own, wanted):
            raise _ambiguous(owner, name)
        return None
    if (found := order_of(own, wanted)) is None and not only_counts(wanted):
        raise _mismatch(name, own, owner, wanted)
    return found


def order_of(own: Any, wanted: Any) -> Array | None:
    """Return the order that turns the labels ``own`` into ``wanted``; None if there is none."""
    return found if _is_order(found := _find(own, wanted), own) else None


def onto_rows(name: str, value: Any, rows: Any) -> Any:
    """Return a new column in the order of the ``rows`` that a model holds, or refuse it.

    ``rows`` are their labels, or a range if they came with none.
    """
    value, own = read(name, value)
    if isinstance(rows, range):
        if own and not _is_default(own[0]) and _clashes(rows, own[0]):
            raise _ambiguous(name, "the model's other columns")
        return value
    order = require_same(name, own[0] if own else None, rows, "the model's other columns")
    return value if order is None else _take(value, order, [0])


def only_counts(labels: Any, start: int = 0) -> bool:
    """Whether the labels are 0, 1, 2 and so on, which a model gives to what was not named."""
    return all(text(label) == str(i) for i, label in enumerate(labels, start))


@dataclass
class _Side:
    """One axis of one input."""

    name: str
    position: int
    axis: str | None
    labels: Any


class Alignment:
    """Inputs by name, which ``match`` puts in one order by changing ``values`` in place.

    ``axes`` names the axes of each input, the one whose order leads first. An axis named None joins any other
    of its length with which it shares a label. ``data`` are the inputs that hold observations, and
    ``settled`` those that are known to be in the order of the model's own names.
    """

    def __init__(
        self,
        values: dict[str, Any],
        axes: Mapping[str, Sequence[str | None]],
        data: Collection[str],
        settled: Collection[str] = (),
    ) -> None:
        self._values, self._data, self._settled = values, data, settled
        self._sides: list[_Side] = []
        for name, named in axes.items():
            values[name], own = read(name, values[name])
            if len(own) == len(named) == 2 and named[0] == named[1] is not None:
                # A square matrix that is labelled one way has the same order the other way.
                own = [other if _is_default(mine) else mine for mine, other in (own, own[::-1])]
            own += [None] * len(named)
            self._sides += [_Side(name, i, axis, own[i]) for i, axis in enumerate(named)]
        labelled = [side for side in self._sides if not _is_default(side.labels)]
        for side in labelled:
            if side.axis is None:
                related = (o.axis for o in labelled if o.axis and _overlap(side.labels, o.labels))
                side.axis = next(related, f"axis {side.position} of {side.name}")
        #: The axes on which some input has labels.
        self.axes: list[Any] = list(dict.fromkeys(side.axis for side in labelled))

    def match(self, axis: str, owner: str = "", names: Any = None, *, rename: bool | None = None) -> Any:
        """Put the inputs on ``axis`` in one order. Return their labels if ``owner`` lacks ``names``.

        The order is that of ``names``, which ``owner`` states, or else that of the first labelled input.
        With ``rename``, names that contradict none of its labels rename them; left out, they may for data.
        """
        sides = [side for side in self._sides if side.axis == axis]
        labelled = [side for side in sides if not _is_default(side.labels)]
        if not labelled:
            return None
        if _listed_by_value(owner, names, labelled):
            sides, labelled = ([side for side in each if side.name != owner] for each in (sides, labelled))
        first = labelled[0]
        targets = [(first.name, first.labels)]
        numbered = axis == ROW and _is_row_numbers(first.labels)
        if names is not None and all(side.name != owner for side in labelled) and _distinct(owner, names):
            names = column(owner, names)
            names = names if isinstance(names, list | tuple) else np.asarray(names)
            found = _find(first.labels, names)
            reorders = _is_order(found, first.labels) and not _in_place(found)
            if numbered and reorders:
                raise _ambiguous(first.name, owner)
            if not numbered:
                allowed = first.name in self._data if rename is None else rename
                renames = allowed and not _moves_any(found) and not _moves_a_like_name(first.labels, names)
                targets = [*(targets if renames else []), (owner, names)]
                sides = [s for s in sides if (renames or s.name != owner) and s.name not in self._settled]
        for side in sides:
            if side.labels is not None and _is_default(side.labels) and _clashes(side.labels, first.labels):
                raise _ambiguous(first.name, side.name)
        moves = [(side, order) for side in labelled if (order := self._place(side, targets)) is not None]
        for side, order in moves:
            for plain in sides:
                if all(plain.name != other.name for other in labelled):
                    self._require_no_order(plain, side, order)
            self._values[side.name] = _take(self._values[side.name], order, [side.position])
        for side in labelled:
            side.labels = targets[0][1]
        if numbered or names is not None or not owner:
            return None
        labels = list(map(as_text, first.labels)) if isinstance(first.labels[0], tuple) else first.labels
        return labels if axis != ROW or _distinct(first.name, labels) else None

    def labels_on(self, axis: str) -> Any:
        """Return the labels that the inputs on ``axis`` share, once matched; None if they have none."""
        return next((s.labels for s in self._sides if s.axis == axis and not _is_default(s.labels)), None)

    def _place(self, side: _Side, targets: Sequence[tuple[str, Any]]) -> Array | None:
        """Return the order that suits one of ``targets``; None if ``side`` is in it already."""
        for _, labels in targets:
            if side.labels is labels or (hasattr(side.labels, "equals") and side.labels.equals(labels)):
                return None
            if _is_order(found := _find(side.labels, labels), side.labels):
                return None if _in_place(found) else found
        if side.axis == ROW and 1 < len(side.labels) != len(targets[0][1]):
            return None  # These may be separate samples; if not, the model refuses their lengths.
        raise _mismatch(side.name, side.labels, *targets[0])

    def _require_no_order(self, plain: _Side, moved: _Side, order: Array) -> None:
        """Refuse an input without labels that might have been written in the order of one that moves."""
        if (plain.name in self._data) != (moved.name in self._data):
            return
        array = np.asarray(self._values[plain.name], dtype=object)
        positions = [s.position for s in self._sides if (s.name, s.axis) == (plain.name, plain.axis)]
        positions = [i for i in positions if array.shape[i : i + 1] == order.shape]
        if str(array.tolist()) != str(_take(array, order, positions).tolist()):
            raise InputError(
                f"{plain.name} must have labels too, as {moved.name} has to be reordered by its labels; "
                f"got {plain.name} without. Label it, or give every input in one order."
            )


def _listed_by_value(owner: str, names: Any, labelled: Sequence[_Side]) -> bool:
    """Whether ``names`` are the others' labels, so that the row numbers that they came with mean nothing."""
    numbered = [side.name for side in labelled if _is_row_numbers(side.labels)]
    other = next((side.labels for side in labelled if side.name != owner), None)
    return numbered == [owner] and other is not None and _is_order(_find(other, np.asarray(names)), other)


def _is_row_numbers(labels: Any) -> bool:
    """Whether these are pandas' unnamed integers: the numbers that rows had before any sorting or filter."""
    return hasattr(labels, "get_indexer") and labels.dtype.kind in "iu" and labels.name is None


def _is_default(labels: Any) -> bool:
    """Whether there are no labels, or only the 0, 1, 2 that pandas gives to anything new."""
    if labels is None or not len(labels):
        return True
    return _is_row_numbers(labels) and getattr(labels, "step", None) == 1 and labels.start == 0


def _clashes(default: Any, labels: Any) -> bool:
    """Whether a default index pairs with ``labels`` in one way by position, and in another by label."""
    if len(default) != len(labels):
        return False
    found = _find(default, labels)
    could_be_labels = (found >= 0).any() if _is_row_numbers(labels) else _is_order(found, default)
    return bool(could_be_labels) and not _in_place(found)


def _distinct(owner: str, names: Any) -> bool:
    """Whether ``names`` name an axis, as a label for each row would not. The first block tells."""
    return all(len(factorize(head)[1]) == len(head) for _, head in islice(blocks(column(owner, names)), 1))


def as_text(label: Any) -> str:
    """Return a label as it is written: the parts of a tuple joined, and a date without its midnight."""
    if isinstance(label, tuple):
        return ", ".join(map(as_text, label))
    return _MIDNIGHT.sub("", written) if "00:00:00" in (written := text(label)) else written


def _find(own: Any, wanted: Any) -> Array:
    """Return where each of ``wanted`` stands in ``own``, or -1. Labels that read alike are the same."""
    if hasattr(own, "get_indexer") and hasattr(wanted, "dtype") and own.is_unique:
        found = own.get_indexer(wanted)
        if (found >= 0).all() or own.dtype == wanted.dtype or _is_default(own):
            return found
    own, wanted = list(map(as_text, own)), list(map(as_text, wanted))
    if own == wanted:
        return np.arange(len(own))
    place = {label: i for i, label in enumerate(own)}
    return np.array([place.get(label, -1) for label in wanted], dtype=np.intp)


def _is_order(found: Array, own: Any) -> bool:
    return len(found) == len(own) and bool((found >= 0).all() and (np.bincount(found) == 1).all())


def _in_place(found: Array) -> bool:
    return np.array_equal(found, np.arange(len(found)))


def _moves_any(found: Array) -> bool:
    return not np.array_equal(found[found >= 0], np.flatnonzero(found >= 0))


def _moves_a_like_name(labels: Any, names: Any) -> bool:
    """Whether one of ``names``, but for case and spacing, is the label of another place."""
    if not (len(names) and isinstance(names[0], str)):
        return False
    return _moves_any(
        _find(*(["".join(as_text(x).casefold().split()) for x in side] for side in (labels, names)))
    )


def _overlap(own: Any, other: Any) -> bool:
    return len(own) == len(other) and bool((_find(own, other) >= 0).any())


def _take(value: Any, order: Array, positions: Sequence[int]) -> Array:
    array = np.asarray(value, dtype=object if isinstance(value, list | tuple) else None)
    for position in positions:
        array = array.take(order, axis=position)
    return array


def _ambiguous(name: str, other: str) -> InputError:
    return InputError(
        f"{name} and {other} must be in one order; got numbers as labels on {name} that were sorted, "
        "shuffled or filtered, so the two pair one way by label and another by position. If the rows are "
        "already in step, pass .to_numpy(). If not, select both from one table."
    )


def _mismatch(name: str, own: Any, owner: str, wanted: Any) -> InputError:
    mine, theirs = Counter(map(as_text, own)), Counter(map(as_text, wanted))
    only = [
        f"{', '.join(map(repr, labels[:3]))}{', ...' if len(labels) > 3 else ''} only in {where}"
        for where, here, there in ((name, mine, theirs), (owner, theirs, mine))
        if (labels := [label for label in here if label not in there])
    ]
    got = ", and ".join(only) or f"{(mine | theirs).most_common(1)[0][0]!r} more than once, in another order"
    return InputError(f"{name} must have the same labels as {owner}; got {got}. {_ADVICE}")
