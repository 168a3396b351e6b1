"""CSV and TSV files as columns of text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from bayes_ppl.core.inputs import InputError
from bayes_ppl.io.tables.layout import HEAD_ROWS, Grid, Layout, filled, find_header, matches

QUOTING = 'Put the cell in quotes, and write each quote inside it twice (""), or add --quotes text.'


def read_delimited(raw: bytes, layout: Layout, expected: Sequence[str]) -> Grid:
    """Return the table in ``raw``, finding its separator and its header."""
    data = _utf8(raw, layout.encoding or ("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    quote, size, readings = None if layout.quotes == "text" else '"', HEAD_ROWS + (layout.header_row or 0), []
    for separator in layout.separator or ",;\t|":
        dialect: dict[str, Any] = {"delimiter": separator, "quotechar": quote, "skipinitialspace": True}
        rows: list[list[str]] = []
        with suppress(csv.Error):  # A cell too long for this module ends the search for the header.
            rows.extend(islice(csv.reader(islice(_lines(data), 10 * size), **dialect), size))
        if any(map(filled, rows)):
            width = len(rows[at := find_header(rows, expected, layout)])
            merit = matches(rows[at], expected), width > 1, sum(len(row) == width for row in rows[at:]), width
            readings.append((merit, rows, at, dialect))
    if not readings:
        raise InputError("the table is empty.")
    (*_, width), rows, at, dialect = max(readings, key=lambda reading: reading[0])
    # No file holds \x1f, so a lone column keeps its decimal commas.
    separator = dialect["delimiter"] = dialect["delimiter"] if width > 1 or layout.separator else "\x1f"
    quoted = quote and b'"' in data
    if quoted and re.search(f' "(?<=[{re.escape(separator)} \n] ")[^"]'.encode(), data):
        data = _rewritten(data, dialect, layout, at, width)  # polars does not see a quote after a space.
    skip = sum(1 + "".join(row).count("\n") for row in rows[: at + 1])
    # Spare columns catch cells beyond the header, so that they are reported and not lost.
    schema = {str(i): pl.String for i in range(1 + max(map(len, rows[at:])))}
    scan = partial(pl.scan_csv, has_header=False, missing_columns="insert", raise_if_empty=False)
    body = scan(data, separator=separator, quote_char=quote, skip_lines=skip, schema=schema)

    def check(read: int | None) -> None:
        """Name the fault if the rows could not be read, or if a quote joined lines that look like rows."""
        odd = (i for i, line in enumerate(_lines(data), start=1) if i > skip and line.count('"') % 2)
        if read is None:
            _rewritten(data, dialect, layout, at, width)
            raise InputError(f"a cell holds a stray quote, on or after line {next(odd, 1)}. {QUOTING}")
        if not layout.quotes and width > 1 and quoted and skip + read <= data.count(b"\n", 0, -1):
            counts = (line.count(separator) for line in islice(_lines(data), skip, None) if line.strip())
            if all(count == width - 1 for count in counts) and (line := next(odd, None)):
                cure = "Add --quotes text if they are, or --quotes enclose if they are one cell."
                raise InputError(f"a quote on line {line} joins lines that could be rows. {cure}")

    # Neither mark is usual in a file that shows the other as a decimal mark.
    usual, other = ",." if separator == ";" else ".,"
    shown = re.compile(rf"\s*-?([\d{usual}]+[{other}](\d\d?|\d{{4,}})|0[{other}]\d+)\s*")
    mixed = any(shown.fullmatch(cell) for row in rows[at:] for cell in row[:100])
    return Grid(rows[at], body, at + 1, "" if mixed else usual, check)


def _utf8(raw: bytes, encoding: str) -> bytes:
    """Return the text in UTF-8 with plain line ends, converted in blocks to spare memory."""
    converted = io.BytesIO()
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding=encoding)
        converted.writelines(map(str.encode, iter(lambda: text.read(2**20), "")))
    except LookupError as error:
        raise InputError(f"encoding must name a text encoding; got encoding={encoding!r}.") from error
    except UnicodeError as error:
        position = text.buffer.tell() - len(getattr(error, "object", b"")) + getattr(error, "start", 0)
        raise InputError(
            f"row {raw.count(b'\n', 0, position) + 1} is not {encoding.removesuffix('-sig')} text. Name its "
            "encoding with --encoding (Excel on Windows writes cp1252), or save it as 'CSV UTF-8'."
        ) from error
    if b"\0" in (data := converted.getvalue()):
        raise InputError("the file holds zero bytes, unlike text. If it is UTF-16, add --encoding utf-16-le.")
    return data


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig")


def _rewritten(data: bytes, dialect: dict[str, Any], layout: Layout, header: int, width: int) -> bytes:
    """Return the rows quoted in the standard way, or name the row at fault, which polars does not."""
    writer, done = csv.writer(tidy := io.StringIO(), lineterminator="\n", **dialect), 0
    try:
        for row in islice(csv.reader(_lines(data), strict=True, **dialect), layout.last_row):
            if (done := done + 1) > header and filled(row[width:]):
                raise InputError(f"row {done} has {len(row)} cells, but the header has {width}. {QUOTING}")
            writer.writerow(row)
    except csv.Error:
        raise InputError(f"row {done + 1} has a quote that does not close its cell. {QUOTING}") from None
    return tidy.getvalue().encode()
