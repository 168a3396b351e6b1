"""Dates and times as people write them."""

from __future__ import annotations

import polars as pl

from bayes_ppl.io.tables.numerals import CellError

DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"),
)
CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z")
MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%B %Y", "%B-%Y")
FORMATS = (*(day + clock for day in DAYS for clock in CLOCKS), *MONTHS)
DAY_OR_MONTH = "could have its day or its month first"


def read_dates(cells: pl.Series, stated: str | None) -> pl.Series:
    """Return text ``cells`` as date-times, all by one format; those with a time zone become UTC."""
    text = cells.str.strip_chars()
    if stated:
        dates = _read(text, stated)
        if dates.has_nulls():
            raise CellError(cells.filter(dates.is_null())[0], f"does not fit the date format {stated!r}")
        return dates
    text = text.str.replace(r"(\d)T(\d)", "${1} ${2}")
    if text.str.contains(r"^\d{4}[- ]?Q[1-4]$").all():
        month = text.str.slice(-1).cast(pl.Int8) * 3 - 2
        text = text.str.slice(0, 4) + "-" + month.cast(pl.String)
    advice = "name its form with --date-format, such as %d/%m/%y"
    if not (dated := text.str.contains(r"\d{4}")).all():
        raise CellError(
            cells.filter(~dated)[0], f"is not a number, nor a date with a four-digit year; {advice}"
        )
    # Under "%B %Y", the hyphen in "Oct-2023" would be the sign of the year.
    years = {form: _read(text[:1], form).dt.year()[0] for form in FORMATS}
    readings = {form: _read(text, form) for form, year in years.items() if year and year >= 1000}
    whole = {form: dates for form, dates in readings.items() if not dates.has_nulls()}
    if not readings:
        raise CellError(cells[0], f"is not a number, nor a date in a known form; {advice}")
    if not whole:
        nearest = min(readings.values(), key=pl.Series.null_count)
        raise CellError(cells.filter(nearest.is_null())[0], f"is not a date written like {cells[0]!r}")
    (form, dates), *others = whole.items()
    for other, rival in others:
        if not dates.equals(rival):
            options = f"--date-format '{form}' or --date-format '{other}'"
            raise CellError(cells.filter(dates != rival)[0], f"{DAY_OR_MONTH}: add {options}")
    return dates


def refuse_dotted_months(cells: pl.Series) -> None:
    """Refuse times such as 2024.9 and 2024.10, which as numbers would sort wrongly."""
    if cells.str.contains(r"^\d{4}\.([1-9]|1[0-2])$").all():
        late = cells.filter(cells.str.len_chars() == 7)
        if 0 < len(late) < len(cells):
            raise CellError(late[0], "looks like a year and a month: add --date-format %Y.%m")


def _read(text: pl.Series, form: str) -> pl.Series:
    if not any(day in form for day in ("%d", "%e", "%j", "%F", "%D", "%s", "%u", "%w")):
        text, form = text + " 1", form + " %d"
    try:
        return text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
    except pl.exceptions.PolarsError as error:
        raise CellError(text[0], f"cannot be read by the date format {form!r}") from error
