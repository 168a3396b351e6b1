"""The one reader of tables: CSV, TSV, Excel and Parquet, from a file or from standard input."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Sequence

import polars as pl

from bayes_ppl.core.inputs import InputError
from bayes_ppl.io.tables.delimited import read_delimited
from bayes_ppl.io.tables.layout import MOST_ROWS, Grid, Layout, refuse_size
from bayes_ppl.io.tables.sheet import Sheet
from bayes_ppl.io.tables.source import naming, read_bytes
from bayes_ppl.io.tables.workbook import read_workbook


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
    if re.match(rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", raw):  # gzip, bzip2, xz, zstd
        raise InputError("the file is compressed. Unpack it, or pipe it in, as with: zcat FILE | bayes-ppl")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(raw, layout, expected)
    if raw.startswith(b"PAR1\x15") or (raw.startswith(b"PAR1") and raw.endswith(b"PAR1")):
        return _parquet(raw)
    refuse_size("a table", raw.count(b"\n") - 1, MOST_ROWS, "rows")
    return read_delimited(raw, layout, expected)


def _parquet(raw: bytes) -> Grid:
    try:
        body = pl.scan_parquet(raw)
        schema = body.collect_schema()
        refuse_size("a table", body.select(pl.len()).collect().item(), MOST_ROWS, "rows")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"the file is not readable as Parquet: {str(error).splitlines()[0]}") from error
    columns = {str(i): pl.nth(i).ext.storage() for i in range(len(schema))}
    for i, dtype in enumerate(schema.dtypes()):
        if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
            import pandas as pd

            ordinals = body.select(columns[str(i)].fill_null(pd.NaT.value)).collect().to_series()
            periods = pd.PeriodIndex.from_ordinals(ordinals, **json.loads(dtype.ext_metadata() or "{}"))
            columns[str(i)] = pl.lit(pl.Series(periods.to_timestamp().to_numpy()))
    return Grid(schema.names(), body.select(**columns), header_row=0)
