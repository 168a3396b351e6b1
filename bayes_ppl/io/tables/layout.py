"""How a table is laid out in its file: the options that settle it, and where its header is."""

from __future__ import annotations

import re
import statistics
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError

if TYPE_CHECKING:
    import polars as pl

MOST_BYTES = 10**9
MOST_ROWS = 50_000_000
MOST_COLUMNS = 10_000
#: The header is looked for among this many rows.
HEAD_ROWS = 200


def _option(help: str) -> Any:
    return field(default=None, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a file cannot always show by itself. Rows count from 1, as in a spreadsheet."""

    separator: str | None = _option("the character between cells, or 'tab'")
    quotes: str | None = _option("whether quotes 'enclose' cells (default), or are part of the 'text'")
    decimal: str | None = _option("the decimal mark: 'point' or 'comma'")
    encoding: str | None = _option("the text encoding, such as cp1252 (default: utf-8)")
    sheet: str | None = _option("the name of the worksheet")
    header_row: int | None = _option("the row that holds the column names")
    last_row: int | None = _option("the last row of data; rows below it are left out")
    date_format: str | None = _option("how dates are written, such as %d/%m/%Y")
    similar_labels: str | None = _option("whether 'Control' and 'control.' are the 'same' label or 'apart'")

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if value is not None and each.name.endswith("_row"):
                vars(self)[each.name] = inputs.count(each.name, value, least=1)
            elif not isinstance(value, str | None):
                raise InputError(f"{each.name} must be text; got {each.name}={value!r}.")
        if self.separator in ("tab", r"\t"):
            vars(self)["separator"] = "\t"
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(f"separator must be one character, or 'tab'; got separator={self.separator!r}.")
        inputs.choice("similar_labels", self.similar_labels or "same", ("same", "apart"))
        inputs.choice("quotes", self.quotes or "text", ("enclose", "text"))
        if self.decimal not in (None, ".", ","):
            point = inputs.choice("decimal", self.decimal, ("point", "comma")) == "point"
            vars(self)["decimal"] = "." if point else ","


@dataclass(frozen=True)
class Grid:
    """A table as a format hands it over: a header, and the rows below it in columns "0", "1" and so on."""

    header: Sequence[str]
    body: pl.LazyFrame
    header_row: int  # 0 in Parquet, which has no blank rows either
    decimal: str = "."  # the mark that is usual in such a file, if any
    check: Callable[[int | None], None] = lambda rows: None  # takes the number of rows read; None on failure
    numbers: Mapping[str, pl.Series] = field(default_factory=dict)  # the cells that are typed as numbers
    uncomputed: Mapping[str, str] = field(default_factory=dict)  # the first formula that has no value


def plain(name: str) -> str:
    """Return a column name without the differences that people overlook: case, spacing, underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def matches(row: Sequence[str], expected: Sequence[str]) -> int:
    """Return how many of the ``expected`` column names are in ``row``."""
    return len(set(map(plain, expected)) & set(map(plain, set(row))))


def filled(row: Sequence[str]) -> int:
    """Return how many cells of ``row`` hold something."""
    return sum(map(bool, map(str.strip, row)))


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str], layout: Layout) -> int:
    """Return the index of the header among the first ``rows`` of a table, which are not all blank.

    It is the row with the most ``expected`` names, or else the first that is as full as most rows are.
    """
    if layout.header_row:
        if layout.header_row > len(rows) or not filled(rows[layout.header_row - 1]):
            raise InputError(f"header_row must be a row with names in it; got {layout.header_row}.")
        return layout.header_row - 1
    usual = statistics.median_high(filter(None, map(filled, rows)))
    # A column of row names often has no heading, so an empty first cell counts as filled.
    full = [filled(row) > 0 and filled(row) + (not row[0].strip()) >= usual for row in rows]
    first = full.index(True)
    found = [matches(row, expected) for row in rows]

    def could_be_header(i: int) -> bool:
        """Below a full row, one with numbers or with names that come again is data."""
        numbers = any(re.fullmatch(r"[\d\s.,+-]+", cell) for cell in set(rows[i]))
        return i <= first or not (numbers or max(found[i + 1 :], default=0) >= found[i])

    return max(filter(could_be_header, range(len(rows))), key=lambda i: (found[i], full[i]))


def refuse_size(what: str, size: int, most: int, unit: str) -> None:
    """Refuse input that is past a limit."""
    if size > most:
        cure = "Give summary counts, or fewer columns, or use the Python interface."
        raise InputError(f"{what} must have at most {most:,} {unit}; got {size:,} or more. {cure}")
