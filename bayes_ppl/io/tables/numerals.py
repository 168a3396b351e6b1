"""Numbers as people write them: decimal commas, thousands separators, currency signs, yes and no."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

MISSING = ["", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "?", "."]
YES, NO = ["yes", "y", "true", "t"], ["no", "n", "false", "f"]
CURRENCY = r"\p{Sc}"
#: Such a cell is a thousand times larger under one decimal mark than under the other.
TWO_WAYS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


class CellError(Exception):
    """A cell that cannot be read. The sheet adds its row and column to the ``reason``."""

    def __init__(self, cell: object, reason: str) -> None:
        self.cell, self.reason = cell, reason


def is_missing(cells: pl.Series) -> pl.Series:
    """Return which of the text ``cells`` stand for a missing number."""
    return cells.str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True)


def read_numbers(
    cells: pl.Series, stated: str | None, usual: str, possible: Callable[[pl.Series], bool]
) -> tuple[pl.Series, str | None]:
    """Return text ``cells`` as floats, null where missing, and a note on any reading that was inferred.

    ``stated`` is the decimal mark if the user named it, and ``usual`` is the one that such files tend
    to have. ``possible`` says whether a reading could be right, as a count of 11.034 could not.
    """
    floats = cells.cast(pl.Float64, strict=False)
    if floats.null_count() == cells.null_count() and stated != ",":
        marked = cells.filter(cells.str.contains(".", literal=True))
        if marked.is_empty() or not all(part.str.contains(TWO_WAYS).all() for part in (marked[:99], marked)):
            return floats.fill_nan(None), None
    distinct = cells.drop_nulls().unique(maintain_order=True)
    distinct = distinct.filter(~is_missing(distinct))
    values, note = _read_distinct(distinct, stated, usual, possible)
    if distinct.is_empty():
        return pl.Series([None] * len(cells), dtype=pl.Float64), None
    return cells.replace_strict(distinct, values, default=None, return_dtype=pl.Float64), note


def _read_distinct(
    cells: pl.Series, stated: str | None, usual: str, possible: Callable[[pl.Series], bool]
) -> tuple[pl.Series, str | None]:
    text = cells.str.strip_chars().str.to_lowercase().str.replace("\N{MINUS SIGN}", "-", literal=True)
    if text.is_in([*YES, *NO, "0", "1"]).all():
        return text.is_in([*YES, "1"]).cast(pl.Float64), None
    text = text.str.replace(r"^\((.+)\)$", "-${1}")  # as accountants write a negative number
    currency = text.str.extract(f"({CURRENCY})")
    if len(signs := currency.drop_nulls().unique(maintain_order=True)) > 1:
        raise CellError(cells.filter(currency == signs[1])[0], f"is in another currency than {signs[0]}")
    text = text.str.replace(rf"^([+-]?){CURRENCY}\s*|\s*{CURRENCY}$", "${1}")
    readings = {mark: _read(text, mark) for mark in stated or ".,"}
    whole = {mark: values for mark, values in readings.items() if not values.has_nulls()}
    if not whole:
        raise _unreadable(cells, readings, stated)
    if len(whole) == 1 or whole["."].equals(whole[","]):
        return next(iter(whole.values())), None
    differ = whole["."] != whole[","]
    cell = cells.filter(differ)[0]
    mark = _settle(text, differ, whole, usual, possible)
    if mark is None:
        point, comma = (f"{whole[each].filter(differ)[0]:.15g}" for each in ".,")
        raise CellError(
            cell, f"is ambiguous: add --decimal point for {point}, or --decimal comma for {comma}"
        )
    value = whole[mark].filter(differ)[0]
    return whole[mark], None if f"{value:.3f}" == cell else f"read {cell!r} as {value:.15g}"


def _read(text: pl.Series, mark: str) -> pl.Series:
    """Return the numbers in ``text`` under one decimal mark, and null for cells that do not fit it."""
    group = "[" + ("," if mark == "." else ".") + r"\s'\x{2019}]"
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    fits = text.str.contains(rf"^[+-]?(({grouped}|\d*)([{mark}]\d*)?(e[+-]?\d+)?|inf|infinity)$")
    floats = text.str.replace_all(group, "").str.replace(",", ".").cast(pl.Float64, strict=False)
    return floats.set(~fits, None)


def _settle(
    text: pl.Series,
    differ: pl.Series,
    readings: dict[str, pl.Series],
    usual: str,
    possible: Callable[[pl.Series], bool],
) -> str | None:
    """Return the decimal mark of a column whose every marked cell looks like 1,234; None if in doubt."""
    if len(allowed := [mark for mark in readings if possible(readings[mark])]) == 1:
        return allowed[0]
    marked = text.filter(differ)
    as_usual = marked.str.contains(usual, literal=True)
    if allowed and not possible(readings[usual] + 0.5):
        return None if as_usual.any() else usual  # a count such as 10,000
    beside_hundreds = (readings["."].filter(~differ).abs() >= 100).any()
    if as_usual.all():
        return None if beside_hundreds else usual
    # Nothing that writes 963 without decimals writes 1.12 as 1,120.
    return usual if not as_usual.any() and beside_hundreds and marked.str.ends_with("0").any() else None


def _unreadable(cells: pl.Series, readings: dict[str, pl.Series], stated: str | None) -> CellError:
    bad = pl.DataFrame(readings).select(pl.all_horizontal(pl.all().is_null())).to_series()
    if not bad.any():
        point, comma = (cells.filter(readings[mark].is_null())[0] for mark in ",.")
        return CellError(comma, f"has a decimal comma, but {point!r} has a decimal point; use one mark")
    words = cells.str.strip_chars().str.to_lowercase().is_in(YES + NO)
    cell = cells.filter(bad & ~words if (bad & ~words).any() else bad)[0]
    if "%" in cell:
        return CellError(cell, "is a percentage; write it as a plain number")
    under = {".": " with a decimal point", ",": " with a decimal comma"}.get(stated or "", "")
    return CellError(cell, f"is not a number{under}" + (", nor yes or no" if words.any() else ""))
