"""A table as a file format hands it over, and the one pass that reads its rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from bayes_ppl.core.inputs import InputError
from bayes_ppl.io.tables.layout import Layout

PROBED = 20_000
TOTALS = r"(?i)^\s*((\w+ |sub-?)?totals?|sum|average|mean):?\s*$"


@dataclass(frozen=True)
class Grid:
    """A header, and the rows below it in columns named "0", "1" and so on.

    ``header_row`` is 0 where the names are not in a row, as in Parquet; such a table has no blank rows.
    ``titles`` counts the rows of text above the header, ``decimal`` is the mark that is usual in such
    a file, and ``explain`` says what is wrong if the rows cannot be collected.
    """

    header: Sequence[str]
    body: pl.LazyFrame
    header_row: int
    titles: int = 0
    decimal: str = "."
    explain: Callable[[], str] = lambda: "the file is damaged."


def collect(grid: Grid, layout: Layout, keys: Sequence[str]) -> pl.DataFrame:
    """Return the wanted columns, and for each row its number and what is odd about it."""
    try:
        schema = grid.body.collect_schema()
        body = grid.body.with_columns(pl.lit(None).alias(key) for key in keys if key not in schema)
        texts = [key for key, dtype in schema.items() if dtype == pl.String]
        filled = {
            key: pl.col(key).str.contains(r"\S").fill_null(False)
            if key in texts
            else pl.col(key).is_not_null()
            for key in schema
        }
        if len(grid.header) == 1 and "0" in texts:
            # In a single column, "" is how programs write a missing value; a bare line is a blank row.
            filled["0"] |= pl.col("0").eq_missing("")
        body = body.with_row_index("row", offset=grid.header_row + 1)
        if layout.last_row:
            body = body.head(max(layout.last_row - grid.header_row, 0))
        # In a long table, text that repeats is held as codes, in a quarter of the memory.
        first = body.select("row", *keys).head(PROBED).collect()
        coded = [
            key for key in keys if key in texts and len(first) == PROBED and first[key].n_unique() < 1000
        ]
        return body.select(
            "row",
            *(pl.col(key).cast(pl.Categorical) if key in coded else key for key in keys),
            blank=~pl.any_horizontal(not grid.header_row, *filled.values()),
            beyond=pl.any_horizontal(False, *(filled[key] for key in schema if int(key) >= len(grid.header))),
            total=pl.any_horizontal(False, *(pl.col(key).str.contains(TOTALS) for key in texts[:2])),
        ).collect(engine="streaming")
    except pl.exceptions.PolarsError as error:
        raise InputError(grid.explain()) from error


def check_totals(grid: Grid, layout: Layout, frame: pl.DataFrame) -> list[str]:
    """Refuse rows of ``frame`` that sum up the others; return a note on any that only may."""
    rows, totals = frame["row"], frame["row"].filter(frame["total"])
    if len(totals) > 1:
        texts = [key for key, dtype in grid.body.collect_schema().items() if dtype == pl.String]
        label = pl.coalesce(pl.col(key).str.to_lowercase().str.extract(TOTALS) for key in texts[:2])
        labels = grid.body.select(label).collect(engine="streaming").to_series()[totals - grid.header_row - 1]
        # A word such as "average" that comes again is a category, as among ratings.
        totals = totals.filter(labels.is_unique() | labels.str.contains("total"))
    if totals.is_empty():
        return []
    foot = rows[max(len(rows) - 5, 0)]
    if not layout.last_row and (totals[0] == rows[0] or totals[-1] >= foot):
        row, more = totals[0], f", as do {len(totals) - 1:,} more" * (len(totals) > 1)
        cure = f"Add --last-row {row - 1} to end the data above it"
        if row == rows[0] or row < foot:
            cure = "Remove them" if more else "Remove it"
        raise InputError(
            f"row {row} looks like a total of the other rows{more}. {cure}, "
            f"or add --last-row {rows[-1]} if it is data."
        )
    return [f"Rows labelled like totals were kept as data: {len(totals):,}, from row {totals[0]}."]
