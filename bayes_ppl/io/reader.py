"""The one reader of tables: CSV, TSV, Excel and Parquet, from a file or from standard input."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

import polars as pl

from bayes_ppl.core.inputs import InputError
from bayes_ppl.io.tables.delimited import read_delimited
from bayes_ppl.io.tables.grid import Grid
from bayes_ppl.io.tables.layout import MOST_COLUMNS, MOST_ROWS, Layout, refuse_size
from bayes_ppl.io.tables.sheet import Sheet
from bayes_ppl.io.tables.source import naming, read_bytes

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: str | os.PathLike[str],
    layout: Layout | None = None,
    *,
    expected: Sequence[str] = (),
    keep: Callable[[str], bool] | None = None,
) -> Sheet:
    """Read a table; the ``source`` "-" is standard input. The content shows the format, not the name.

    ``expected`` column names help to find the header and the worksheet. If ``keep`` is given, only the
    columns whose names it accepts are held in memory.

    Examples
    --------
    >>> from bayes_ppl import data
    >>> read_table(data.path("nile")).numbers("Flow")[:3].tolist()
    [1120.0, 1160.0, 963.0]
    """
    layout = layout or Layout()
    with naming(source):
        return Sheet(parse(read_bytes(source), layout, expected), layout, keep)


def parse(raw: bytes, layout: Layout, expected: Sequence[str]) -> Grid:
    """Return the header and rows of the file whose content is ``raw``."""
    if raw.startswith(WORKBOOK_SIGNATURES):
        from bayes_ppl.io.tables.workbook import read_workbook

        return read_workbook(raw, layout, expected)
    if raw.startswith(b"PAR1\x15") or (raw.startswith(b"PAR1") and raw.endswith(b"PAR1")):
        return _parquet(raw)
    refuse_size("a table", raw.count(b"\n") - 1, MOST_ROWS, "rows")
    return read_delimited(raw, layout, expected)


def _parquet(raw: bytes) -> Grid:
    try:
        body = pl.scan_parquet(raw)
        header = body.collect_schema().names()
        refuse_size("a table", body.select(pl.len()).collect().item(), MOST_ROWS, "rows")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"the file is not readable as Parquet: {str(error).splitlines()[0]}") from error
    refuse_size("a table", len(header), MOST_COLUMNS, "columns")
    return Grid(header, body.select(pl.nth(i).alias(str(i)) for i in range(len(header))), header_row=0)
