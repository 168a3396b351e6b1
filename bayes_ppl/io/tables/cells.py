"""Numbers and dates as people write them: decimal commas, currency signs, yes and no, the day first."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from bayes_ppl.core.inputs import Array

MISSING = ["", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "?", "."]
YES, NO = ["yes", "y", "true", "t"], ["no", "n", "false", "f"]
#: Such a cell is a thousand times larger under one decimal mark than under the other.
TWO_WAYS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"),
)
CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z")
MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%B %Y", "%B-%Y")
FORMATS = (*(day + clock for day in DAYS for clock in CLOCKS), *MONTHS)
#: Numbers that may be dates, and would then sort wrongly: 29.1, 2024.10, 10.2023, 310124 and 31012024.
NUMBER_OR_DATE = (r"0*[1-9]\d{0,3}\.0*[1-9]\d{0,3}", r"\d{3,8}")
MONTH_DOT_YEAR = r"\d\d?\.(19|20)\d\d"
#: These sort alike as dates and as numbers: 1871, 202401 and 20240131.
YEAR_FIRST = r"\d{1,4}|(19|20)\d\d(0[1-9]|1[0-2])(\d\d)?"
#: The last month, hour, day of a month, week and day of a year.
CYCLE_ENDS = (12, 23, 24, 28, 29, 30, 31, 52, 53, 365, 366)

type Readings = dict[str, pl.Series]


class CellError(Exception):
    """A cell that cannot be read, and the reason. The sheet adds its row and column."""


def readings(cells: pl.Series, marks: str) -> Readings:
    """Return text ``cells`` as floats under each decimal mark that fits, or under "" if they show none."""
    floats = cells.cast(pl.Float64, strict=False)
    if floats.null_count() == cells.null_count() and "." in marks:
        floats = floats.fill_nan(None) if np.isnan(floats.to_numpy()).any() else floats
        if any(cell and "." in cell and not re.match(TWO_WAYS, cell) for cell in cells.head(9).to_list()):
            return {".": floats}
        marked = cells.filter(cells.str.contains(".", literal=True))
        if marked.is_empty() or not marked.str.contains(TWO_WAYS).all():
            return {"." if len(marked) else "": floats}
    distinct = cells.drop_nulls().unique(maintain_order=True)
    distinct = distinct.filter(~distinct.str.strip_chars().str.to_lowercase().is_in(MISSING))
    found = _read_distinct(distinct, marks)
    if len(found) == 2 and found["."].equals(found[","]):
        found = {"": found["."]}
    return {mark: cells.replace_strict(distinct, values, default=None) for mark, values in found.items()}


def _read_distinct(cells: pl.Series, marks: str) -> Readings:
    text = cells.str.strip_chars().str.to_lowercase().str.replace("\N{MINUS SIGN}", "-", literal=True)
    if text.is_in([*YES, *NO, "0", "1"]).all():
        return {"": text.is_in([*YES, "1"]).cast(pl.Float64)}
    text = text.str.replace(r"^\((.+)\)$", "-${1}")  # as accountants write a negative number
    currency = text.str.extract(r"(\p{Sc})")
    if len(signs := currency.drop_nulls().unique(maintain_order=True)) > 1:
        raise CellError(cells.filter(currency == signs[1])[0], f"is in another currency than {signs[0]}")
    text = text.str.replace(r"^([+-]?)\p{Sc}\s*|\s*\p{Sc}$", "${1}")
    found = {mark: _floats(text, mark) for mark in marks}
    if whole := {mark: values for mark, values in found.items() if not values.has_nulls()}:
        return whole
    bad = pl.DataFrame(found).select(pl.all_horizontal(pl.all().is_null())).to_series()
    if not bad.any():
        point, comma = (cells.filter(found[mark].is_null())[0] for mark in ",.")
        raise CellError(comma, f"has a decimal comma, but {point!r} has a decimal point; use one mark")
    words = text.is_in(YES + NO)
    cell = cells.filter(bad & ~words if (bad & ~words).any() else bad)[0]
    kind = ", nor yes or no" if words.any() else "" if len(marks) > 1 else f" with the decimal mark {marks!r}"
    raise CellError(cell, "is a percentage, not a plain number" if "%" in cell else f"is not a number{kind}")


def _floats(text: pl.Series, mark: str) -> pl.Series:
    """Return the numbers in ``text`` under one decimal mark, and null for cells that do not fit it."""
    group = "[" + ("," if mark == "." else ".") + r"\s'\x{2019}]"
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    fits = text.str.contains(rf"^[+-]?(({grouped}|\d*)([{mark}]\d*)?(e[+-]?\d+)?|inf|infinity)$")
    floats = text.str.replace_all(group, "").str.replace(",", ".").cast(pl.Float64, strict=False)
    return floats.set(~fits, None)


def settle(cells: pl.Series, found: Readings, usual: str, possible: Callable[[Array], bool]) -> str:
    """Return the decimal mark of a column whose every marked cell looks like 1,234, or refuse it."""
    if len(allowed := [mark for mark in found if possible(found[mark].to_numpy())]) == 1:
        return allowed[0]
    differ = found["."] != found[","]
    marked, count = cells.filter(differ), allowed and not possible(found["."].to_numpy() + 0.5)
    large = found["."].filter(~differ).abs().drop_nulls().to_numpy().max(initial=0)
    if usual and not marked.str.contains(usual, literal=True).any():
        # Nothing that writes 963 without decimals writes 1.12 as 1.120.
        if count or (marked.str.ends_with("0").any() and large >= 100):
            return usual
    elif usual and not count:
        near = large < max(100, 10 * found[usual].filter(differ).abs().to_numpy().min())
        if near and marked.str.contains(rf"^\P{{Sc}}*[{usual}]\d+[) ]*$").all():
            return usual
    point, comma = (f"for {found[mark].filter(differ)[0]:.15g}" for mark in ".,")
    raise CellError(marked[0], f"is ambiguous: add --decimal point {point}, or --decimal comma {comma}")


def refuse_disguised_dates(first: Callable[[int], pl.Series], values: Array) -> None:
    """Refuse times that may sort otherwise as numbers than as meant. ``first(n)`` spells n of them."""
    drops = np.flatnonzero(values[1:] < values[:-1])

    def all_fit(form: str) -> bool:
        return all(first(rows).str.contains(rf"^\s*({form})\s*$").all() for rows in (9, len(values)))

    if any(map(all_fit, NUMBER_OR_DATE if drops.size else [MONTH_DOT_YEAR])) and not all_fit(YEAR_FIRST):
        cure = "--date-format, such as %m.%Y, %Y.%m or %d%m%y, or --decimal point"
        raise CellError(first(1)[0], f"could be a date or a number: add {cure}")
    if len(drops) == 1 and values[drops[0]] in CYCLE_ENDS and values[drops[0] + 1] in (0, 1):
        cure = "add --file-order, or --decimal point to sort them as numbers"
        raise CellError(first(int(drops[0]) + 2)[-1], f"could begin a new year, month or day: {cure}")


def read_dates(cells: pl.Series, stated: str | None) -> pl.Series:
    """Return text ``cells`` as date-times, all by one format; those with a time zone become UTC."""
    text = cells.str.strip_chars()
    if stated and not re.search("%-?[YyGgFDsxcv+]", stated):
        raise CellError(cells[0], "cannot be put in order by a --date-format that has no year")
    if not stated:
        text = text.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace(" UTC$", "Z")
        if text.str.contains(":", literal=True).any():  # R leaves out the clock time at midnight.
            text = text.str.replace(r"^(\d{4}-\d\d-\d\d)$", "${1} 00:00:00")
        if text.str.contains(r"^\d{4}[- ]?Q[1-4]$").all():
            text = text.str.slice(0, 4) + "-" + (text.str.slice(-1).cast(pl.Int8) * 3 - 2).cast(pl.String)
    known = (form for form in FORMATS if (":" in form) == (":" in text[0]))
    forms = [stated] if stated else [form for form in known if not _dates(text[:1], form).has_nulls()]
    if not forms:
        advice = "name its form with --date-format, such as %d/%m/%y"
        raise CellError(cells[0], f"is not a number, nor a known date with a four-digit year; {advice}")
    (form, dates), *others = sorted(((f, _dates(text, f)) for f in forms), key=lambda r: r[1].null_count())
    if dates.has_nulls():
        like = f"{stated!r}, in which %Y is four digits and %y two" if stated else repr(cells[0])
        raise CellError(cells.filter(dates.is_null())[0], f"is not a date written like {like}")
    for other, rival in others:
        if not rival.has_nulls() and not dates.equals(rival):
            reason = "could have its day or its month first: add --date-format '{}' or --date-format '{}'"
            raise CellError(cells.filter(dates != rival)[0], reason.format(form, other))
    # Two-digit years stand for 1969 to 2068, so a series that passes 1969 would come apart.
    short, years = "%y" in form or "%D" in form, dates.dt.year().to_numpy()
    if short and years.max() - years.min() > 50 and not dates.is_sorted():
        raise CellError(cells[int(years.argmax())], "could be in another century; write the years in full")
    return dates


def _dates(text: pl.Series, form: str) -> pl.Series:
    if not any(day in form for day in ("%d", "%e", "%j", "%F", "%D", "%s", "%u", "%w")):
        text, form = text + " 1", form + " %d"
    try:
        dates = text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
    except pl.exceptions.PolarsError as error:
        raise CellError(text[0], f"cannot be read by the date format {form!r}") from error
    # To the library, %Y is also the 98 of "1/30/98", and the -2023 of "Oct-2023".
    return dates.set(dates.dt.year() < 1000, None)
