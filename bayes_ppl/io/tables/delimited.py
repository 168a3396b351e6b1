"""CSV and TSV files as columns of text."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from itertools import islice

import polars as pl

from bayes_ppl.core.inputs import InputError
from bayes_ppl.io.tables.grid import Grid
from bayes_ppl.io.tables.layout import (
    HEAD_ROWS,
    MOST_COLUMNS,
    Layout,
    filled,
    find_header,
    matches,
    refuse_size,
)

SEPARATORS = ",;\t|"
#: Stands in as the separator of a table with one column, whose cells may hold decimal commas.
NO_SEPARATOR = "\x1f"


def read_delimited(raw: bytes, layout: Layout, expected: Sequence[str]) -> Grid:
    """Return the table in ``raw``, finding its separator and its header."""
    data = _utf8(raw, layout.encoding or "utf-8-sig")
    size = HEAD_ROWS + (layout.header_row or 0)
    readings = [_head(data, separator, size) for separator in layout.separator or SEPARATORS]
    readings = [reading for reading in readings if any(map(filled, reading[1]))]
    if not readings:
        raise InputError("the table is empty.")

    def merit(reading: tuple[str, list[list[str]], list[int]]) -> tuple[int, bool, int, int]:
        rows = reading[1]
        at = find_header(rows, expected, layout)
        width = len(rows[at])
        even = sum(len(row) == width for row in rows[at:])
        return matches(rows[at], expected), width > 1, even, width

    separator, rows, ends = max(readings, key=merit)
    at = find_header(rows, expected, layout)
    header = rows[at]
    refuse_size("a table", len(header), MOST_COLUMNS, "columns")
    if len(header) == 1 and not layout.separator:
        separator = NO_SEPARATOR
    # Spare columns catch cells beyond the header, so that they are reported and not lost.
    width = 1 + max(len(header), *(len(row) for row in rows[at:]))
    body = pl.scan_csv(
        data,
        has_header=False,
        separator=separator,
        skip_lines=ends[at],
        schema={str(i): pl.String for i in range(width)},
        missing_columns="insert",
        raise_if_empty=False,
    )
    return Grid(
        header,
        body,
        header_row=at + 1,
        titles=sum(bool(filled(row)) for row in rows[:at]),
        decimal="," if separator == ";" else ".",
        explain=lambda: _first_fault(data, separator, at, len(header)),
    )


def _utf8(raw: bytes, encoding: str) -> bytes:
    """Return the text in UTF-8 with plain line ends, converted in blocks to spare memory."""
    converted = io.BytesIO()
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding=encoding)
        while block := text.read(2**20):
            converted.write(block.encode())
    except LookupError as error:
        raise InputError(f"encoding must name a text encoding; got encoding={encoding!r}.") from error
    except UnicodeError as error:
        position = text.buffer.tell() - len(getattr(error, "object", b"")) + getattr(error, "start", 0)
        row = raw.count(b"\n", 0, position) + 1
        raise InputError(
            f"row {row} is not {encoding.removesuffix('-sig')} text. Name its encoding with --encoding "
            "(Excel on Windows writes cp1252, or utf-16 for 'Unicode text'), or save it as 'CSV UTF-8'."
        ) from error
    data = converted.getvalue()
    if b"\0" in data:
        raise InputError(
            "the file holds zero bytes, so it is not text. If it is UTF-16, add --encoding utf-16-le."
        )
    return data


def _lines(data: bytes) -> io.TextIOWrapper:
    csv.field_size_limit(2**31 - 1)
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig")


def _head(data: bytes, separator: str, size: int) -> tuple[str, list[list[str]], list[int]]:
    """Return the first rows under ``separator``, and the line on which each ends."""
    reader = csv.reader(islice(_lines(data), 10 * size), delimiter=separator, skipinitialspace=True)
    read = [(row, reader.line_num) for row in islice(reader, size)]
    return separator, [row for row, _ in read], [end for _, end in read]


def _first_fault(data: bytes, separator: str, header: int, width: int) -> str:
    """Say where a file that polars refused goes wrong; polars itself names no row."""
    advice = 'Put the cell in quotes, and write each quote inside it twice ("").'
    number = 0
    try:
        for number, row in enumerate(csv.reader(_lines(data), delimiter=separator, strict=True), start=1):
            if number > header and len(row) > width:
                return f"row {number} has {len(row)} cells, but the header has {width}. {advice}"
    except csv.Error:
        return f"row {number + 1} has a quote that is not closed at the end of its cell. {advice}"
    odd = (i for i, line in enumerate(_lines(data), start=1) if '"' in line.replace(f'{separator}"', "")[1:])
    return f"a cell holds a stray quote, on or after line {next(odd, 1)}. {advice}"
