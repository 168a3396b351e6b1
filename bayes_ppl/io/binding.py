"""From the columns of a table, and values given directly, to a model."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.model import Model
from bayes_ppl.io.tables.layout import Layout, plain

if TYPE_CHECKING:
    from bayes_ppl.io.tables.sheet import Sheet

TIME_LIKE = re.compile(r"\b(time|timestamp|date|datetime|day|week|month|quarter|year|period)\b|^t$|ed at$")


def _named_like_a_time(name: str) -> bool:
    return bool(TIME_LIKE.search(plain(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))


def read_for(
    kind: type[Model],
    source: str | os.PathLike[str],
    layout: Layout,
    names: Sequence[str],
    perhaps: Sequence[str] = (),
) -> Sheet:
    """Read the columns ``names``, those that ``perhaps`` exist, and any with the times of a series."""
    from bayes_ppl.io.reader import read_table

    wanted = set(map(plain, [*names, *perhaps]))

    def keep(name: str) -> bool:
        return plain(name) in wanted or ("time" in kind.specs and _named_like_a_time(name))

    return read_table(source, layout, expected=names, keep=keep)


def build(kind: type[Model], values: Mapping[str, Any]) -> Model:
    """Return the model with these ``values``, saying which fields are missing."""
    if absent := [name for name, spec in kind.specs.items() if spec.required and name not in values]:
        needs = "; ".join(f"{name} ({kind.specs[name].help})" for name in absent)
        raise InputError(f"{kind.name} needs {needs}.")
    return kind(**values)


def bind(
    kind: type[Model],
    sheet: Sheet,
    columns: Mapping[str, Sequence[str]],
    values: Mapping[str, Any],
    *,
    file_order: bool = False,
) -> Model:
    """Return the model whose fields are ``columns`` of ``sheet``, or else are among ``values``.

    One number given for a column of data holds for every row. Rows are put in the order of ``time``.
    """
    given = dict(values)
    for name, value in values.items():
        spec = kind.specs[name]
        if (spec.role, spec.kind) == ("data", "column") and isinstance(value, int | float):
            given[name] = np.full(len(sheet), value)
    for name, names in columns.items():
        if name == "time" and len(names) == 1:
            given[name] = _times(sheet, names[0], file_order)
        else:
            given[name] = _field(kind, name, sheet, names)
    given = _headings(kind, sheet, columns) | given
    order = None
    if "time" in columns and not file_order:
        order = _time_order(sheet, given["time"], columns["time"][0])
        if order is not None:
            rowwise = (n for n in given if kind.specs[n].role == "data" or n in columns)
            given |= {
                n: np.asarray(given[n])[order] for n in rowwise if np.shape(given[n])[:1] == order.shape
            }
    elif "time" in kind.specs and "time" not in values and not file_order:
        _refuse_disorder(sheet, [name for names in columns.values() for name in names])
    try:
        headings = {name: _listed(list(map(sheet.find, names))) for name, names in columns.items()}
        return build(kind, given).with_headings(**headings)
    except InputError as error:
        cells = re.finditer(r"\b(\w+)\[(\d+)(?:, (\d+))?\]", str(error))
        cell = next((each for each in cells if each[1] in columns), None)
        if cell is None:
            raise
        index = int(cell[2]) if order is None else int(order[int(cell[2])])
        raise InputError(f"{sheet.place(columns[cell[1]][int(cell[3] or 0)], index)}: {error}") from error


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3:,} more"


def _headings(kind: type[Model], sheet: Sheet, columns: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """A model with a matrix of data names its columns in the first setting that holds labels."""
    forms = {name: (spec.role, spec.kind) for name, spec in kind.specs.items()}
    matrices = [names for name, names in columns.items() if forms[name] == ("data", "matrix")]
    settings = [name for name in forms if forms[name] == ("setting", "labels")]
    return {settings[0]: list(map(sheet.find, matrices[0]))} if matrices and settings else {}


def _passes(kind: type[Model], name: str, values: Array) -> bool:
    check = kind.specs[name].check or (inputs.counts if name == "successes" else inputs.numbers)
    try:
        check(name, values)
    except InputError:
        return False
    return True


def _field(kind: type[Model], name: str, sheet: Sheet, names: Sequence[str]) -> Any:
    form, possible = kind.specs[name].kind, partial(_passes, kind, name)
    if form == "matrix":
        return np.column_stack([sheet.numbers(each, possible=possible) for each in names])
    if len(names) != 1 or form in ("text", "flag"):
        rule = "a value, not a column" if form in ("text", "flag") else "one column"
        raise InputError(f"{name} must be {rule}; got {', '.join(map(repr, names))}.")
    (column,) = names
    if form == "labels":
        import polars as pl

        labels, codes = sheet.groups(column)
        return pl.Series(labels, dtype=pl.Enum(labels))[codes] if len(labels) < len(codes) else labels
    if form == "number":
        distinct = np.unique(sheet.numbers(column))
        if len(distinct) > 1:
            raise InputError(f"{name} must be one number; column {column!r} holds {len(distinct):,} values.")
        return float(distinct[0])
    missing = possible(np.array([1, 1, np.nan, 1, 1]))
    numbers = sheet.numbers(column, missing=missing, possible=possible)
    if missing and (gaps := int(np.isnan(numbers).sum())):
        values = "values" if gaps > 1 else "value"
        sheet.notes.append(f"Column {sheet.find(column)!r} has {gaps:,} missing {values}.")
    return numbers


def _times(sheet: Sheet, column: str, file_order: bool) -> Array:
    sheet.find(column)
    try:
        return sheet.times(column)
    except InputError as error:
        if file_order:
            return sheet.labels(column)
        if "--date-format" not in str(error):
            raise
        raise InputError(
            f"{error} If the rows are in order and these are only names, add --file-order."
        ) from None


def _time_order(sheet: Sheet, times: Array, column: str) -> Array | None:
    """Return the order that sorts ``times``, or None if they are sorted already."""
    if (times[1:] > times[:-1]).all():
        return None
    order = np.argsort(times, kind="stable")
    if (same := times[order][1:] == times[order][:-1]).any():
        first, second = order[np.argmax(same) :][:2].tolist()
        raise InputError(
            f"{sheet.place(column, second)}: the time {times[second]} is also in row {sheet.rows[first]}. "
            "A series has one row for each time."
        )
    sheet.notes.append(f"The rows were not in time order, and were sorted by {sheet.find(column)!r}.")
    return order


def _refuse_disorder(sheet: Sheet, used: Sequence[str]) -> None:
    """Refuse a series given without times if its first column of times runs out of order."""
    taken = set(map(sheet.find, used))
    for column in (name for name in sheet.names if name not in taken and _named_like_a_time(name)):
        try:
            times = sheet.times(column)
        except InputError as error:
            if " could " in str(error):
                raise InputError(f"{error} Or add --file-order to take the rows as they stand.") from None
            continue
        if (back := times[1:] < times[:-1]).any():
            raise InputError(
                f"{sheet.place(column, int(np.argmax(back)) + 1)} goes back in time. Add --time {column!r} "
                "to sort the rows by it, or --file-order to take them as they stand."
            )
        break
    sheet.notes.append("No times were given, so the rows were taken in file order.")
