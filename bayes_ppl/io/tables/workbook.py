"""Excel and OpenDocument workbooks as columns."""

from __future__ import annotations

from collections.abc import Sequence

import fastexcel
import polars as pl

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError
from bayes_ppl.io.tables.grid import Grid
from bayes_ppl.io.tables.layout import (
    HEAD_ROWS,
    MOST_WORKBOOK_BYTES,
    Layout,
    filled,
    find_header,
    matches,
    refuse_size,
)


def read_workbook(raw: bytes, layout: Layout, expected: Sequence[str]) -> Grid:
    """Return the worksheet that ``layout`` names, or else the only one with the ``expected`` columns."""
    refuse_size("a workbook", len(raw), MOST_WORKBOOK_BYTES, "bytes")
    try:
        book = fastexcel.read_excel(raw)
        names = [inputs.choice("sheet", layout.sheet, book.sheet_names)] if layout.sheet else book.sheet_names
        heads = {name: _head(book, name, HEAD_ROWS + (layout.header_row or 0)) for name in names}
        found = {
            name: max(matches(row, expected) for row in rows)
            for name, rows in heads.items()
            if any(map(filled, rows))
        }
        best = [name for name in found if found[name] == max(found.values())]
        if not best:
            raise InputError("the table is empty.")
        if len(best) > 1:
            raise InputError(
                f"the sheets {', '.join(map(repr, best))} all hold tables. Choose one with --sheet."
            )
        rows = heads[best[0]]
        at = find_header(rows, expected, layout)
        body = _body(book, best[0], at + 1)
    except fastexcel.FastExcelError as error:
        raise InputError(f"the file is not a readable workbook: {str(error).splitlines()[0]}") from error
    titles = sum(bool(filled(row)) for row in rows[:at])
    return Grid(rows[at], body.lazy(), header_row=at + 1, titles=titles)


def _head(book: fastexcel.ExcelReader, name: str, size: int) -> list[list[str]]:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=size, dtypes="string")
    return [[cell or "" for cell in row] for row in sheet.to_polars().rows()]


def _body(book: fastexcel.ExcelReader, name: str, skip: int) -> pl.DataFrame:
    sheet = book.load_sheet(name, header_row=None, skip_rows=skip, schema_sample_rows=None)
    body = sheet.to_polars()
    if pl.String in body.dtypes:
        # In a column that also holds text, the library rounds numbers to nine decimals as it spells them.
        exact = book.load_sheet(name, header_row=None, skip_rows=skip, dtypes="float").to_polars()
        body = body.with_columns(
            pl.when(pl.col(column).cast(pl.Float64, strict=False) != exact[column])
            .then(exact[column].cast(pl.String))
            .otherwise(pl.col(column))
            .alias(column)
            for column, dtype in body.schema.items()
            if dtype == pl.String
        )
    return body.rename({column: str(i) for i, column in enumerate(body.columns)})
