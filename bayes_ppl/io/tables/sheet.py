"""A table that was read, whose columns become numbers, labels or times on request."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.io.tables.dates import read_dates, refuse_dotted_months
from bayes_ppl.io.tables.grid import Grid, check_totals, collect
from bayes_ppl.io.tables.layout import Layout, plain
from bayes_ppl.io.tables.numerals import CellError, read_numbers


class Sheet:
    """Named columns, as written in the file. ``notes`` tell of every row skipped and reading inferred."""

    def __init__(self, grid: Grid, layout: Layout, keep: Callable[[str], bool] | None = None) -> None:
        named = {str(i): name.strip() for i, name in enumerate(grid.header) if name.strip()}
        #: Every column name, in file order.
        self.names = tuple(named.values())
        self.notes: list[str] = []
        self._layout, self._decimal = layout, grid.decimal
        self._keys = {name: key for key, name in named.items() if keep is None or keep(name)}
        frame = collect(grid, layout, list(self._keys.values()))
        if frame["beyond"].any():
            raise InputError(
                f"row {frame['row'].filter(frame['beyond'])[0]} has more cells than the header's "
                f"{len(grid.header)}. Put quotes round a cell that holds the separator, or name the layout "
                "with --separator or --header-row."
            )
        rows = frame["row"].filter(~frame["blank"])
        if rows.is_empty():
            raise InputError(f"there are no rows of data below the header ({', '.join(self.names):.200}).")
        if grid.titles:
            self.notes.append(f"The header is row {grid.header_row}; the text above it was skipped.")
        if blanks := rows[-1] - grid.header_row - len(rows):
            self.notes.append(f"Skipped {blanks:,} blank row{'s' * (blanks > 1)}.")
        if layout.last_row:
            self.notes.append(f"Any rows below row {layout.last_row} were left out, as asked.")
        self._frame = frame.filter(~pl.col("blank")) if blanks else frame[: len(rows)]
        self.notes += check_totals(grid, layout, self._frame)

    def __len__(self) -> int:
        return len(self._frame)

    @property
    def rows(self) -> Array:
        """The number in the file of each row of data, counting from 1."""
        return self._frame["row"].to_numpy()

    def provenance(self, source: str | os.PathLike[str]) -> tuple[str, ...]:
        """Return the notes for a report, which name the file but not the folder that it was in."""
        name = "standard input" if source == "-" else os.path.basename(source)
        return f"Data: {name}, {len(self):,} rows.", *self.notes

    def has(self, name: str) -> bool:
        """Return whether a column answers to ``name``."""
        return plain(name) in map(plain, self.names)

    def find(self, name: str) -> str:
        """Return the file's spelling of a column name, whatever its letter case and spacing."""
        found = [each for each in self.names if each == name] or [
            each for each in self.names if plain(each) == plain(name)
        ]
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}; give each its own name.")
        if not found:
            spellings = {plain(each): each for each in self.names}
            near = [repr(spellings[each]) for each in difflib.get_close_matches(plain(name), spellings)]
            listed = ", ".join(f"{each!r:.60}" for each in self.names[:30]) + ", ..." * (len(self.names) > 30)
            guess = f" Did you mean {' or '.join(near)}?" if near else ""
            raise InputError(f"no column is named {name!r}.{guess} The columns are {listed}.")
        return found[0]

    def place(self, column: str, index: int) -> str:
        """Return where the value at ``index`` of a column stands in the file."""
        return f"row {self._frame['row'][index]}, column {self.find(column)!r}"

    def numbers(
        self, column: str, *, missing: bool = False, possible: Callable[[Array], bool] | None = None
    ) -> Array:
        """Return a column as float64, with yes and no as 1 and 0; with ``missing``, empty cells are NaN.

        ``possible`` says whether values could be right, which may settle what "11,034" means.
        """
        cells, codes = self._cells(column, coded=True), None
        if cells.dtype == pl.Categorical:
            cells, codes = _distinct(cells)
        with self._placing(column):
            if cells.dtype == pl.String:
                values, note = read_numbers(
                    cells,
                    self._layout.decimal,
                    self._decimal,
                    lambda reading: possible is None or possible(reading.to_numpy()),
                )
                if note:
                    self.notes.append(f"In column {self.find(column)!r}, {note}.")
            elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
                values = cells.cast(pl.Float64).fill_nan(None)
            else:
                raise InputError(f"column {self.find(column)!r} must hold numbers; got {cells.dtype}.")
        numbers = values.to_numpy() if codes is None else values.to_numpy()[codes]
        if values.has_nulls() and not missing:
            self._refuse_gaps(column, np.isnan(numbers))
        return numbers

    def is_numeric(self, column: str) -> bool:
        """Return whether a column holds numbers and gaps alone. Yes, no and "007" are not numbers here."""
        cells = self._cells(column)
        if cells.dtype != pl.String:
            return cells.dtype.is_numeric()
        if cells.str.contains(r"^\s*0\d").any() or not cells.str.contains(r"\d").any():
            return False
        for mark in ".,":
            try:
                read_numbers(cells[:100], mark, mark, bool)
                return read_numbers(cells, mark, mark, bool) is not None
            except CellError:
                continue
        return False

    def levels(self, column: str, *, missing: bool = False) -> tuple[list[str], Array]:
        """Return the labels of a column in order of first appearance, and each row's index into them.

        With ``missing``, an empty cell has the index -1. Spaces round a label do not count.
        """
        distinct, codes = _distinct(self._cells(column, coded=True))
        text = distinct.str.strip_chars().str.normalize("NFC").replace("", None)
        number = {name: i for i, name in enumerate(text.drop_nulls().unique(maintain_order=True))}
        codes = np.array([number.get(name, -1) for name in text], dtype=np.int32)[codes]
        if text.has_nulls() and not missing:
            self._refuse_gaps(column, codes < 0)
        return list(number), codes

    def groups(self, column: str) -> tuple[list[str], Array]:
        """Return ``levels`` that sort rows into groups, of which a slip in spelling would split one."""
        names, codes = self.levels(column)
        if len(names) == len(codes) or self._layout.similar_labels == "apart":
            return names, codes
        sizes = np.bincount(codes)
        usual: dict[str, int] = {}
        merged = np.arange(len(names))
        for i in np.argsort(-sizes, kind="stable").tolist():
            merged[i] = usual.setdefault(plain(names[i]).rstrip("."), i)
        if len(usual) == len(names):
            return names, codes
        for i in np.flatnonzero(merged != np.arange(len(names))).tolist():
            if self._layout.similar_labels is None:
                raise InputError(
                    f"{self.place(column, int(np.argmax(codes == i)))}: {names[i]!r} is nearly the label "
                    f"{names[merged[i]]!r}. Add --similar-labels same, or --similar-labels apart."
                )
            self.notes.append(f"Read the label {names[i]!r} as {names[merged[i]]!r}.")
        kept, renumbered = np.unique(merged, return_inverse=True)
        return [names[i] for i in kept], renumbered[codes]

    def labels(self, column: str, *, missing: bool = False) -> Array:
        """Return a column as text, so that "007" and "NA" survive; with ``missing``, gaps are None."""
        names, codes = self.levels(column, missing=missing)
        return np.array([*names, None], dtype=object)[codes]

    def times(self, column: str) -> Array:
        """Return a column as whole numbers, floats, days or date-times, whichever is the coarsest to fit."""
        cells = self._cells(column)
        self._refuse_gaps(column, cells.is_null().to_numpy())
        if cells.dtype == pl.String and not self._layout.date_format:
            whole = cells.cast(pl.Int64, strict=False)
            cells = cells if whole.has_nulls() else whole
        if cells.dtype.is_integer() and not self._layout.date_format:
            return cells.cast(pl.Int64).to_numpy()
        if cells.dtype not in (pl.Date, pl.Datetime):
            if not self._layout.date_format and self.is_numeric(column):
                with self._placing(column):
                    refuse_dotted_months(_spell(cells))
                values = self.numbers(column)
                integral = (np.abs(values) < 2**53).all() and (values == np.floor(values)).all()
                return values.astype(np.int64) if integral else values
            with self._placing(column):
                cells = read_dates(_spell(cells), self._layout.date_format)
        moments = cells.to_numpy()
        coarser = (moments.astype(f"datetime64[{unit}]") for unit in ("D", "s"))
        return next((each for each in coarser if (each == moments).all()), moments)

    def _cells(self, column: str, *, coded: bool = False) -> pl.Series:
        cells = self._frame[self._keys[self.find(column)]]
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
            raise InputError(f"column {column!r} must hold numbers, text or dates; got {cells.dtype}.")
        if cells.dtype in (pl.Enum, pl.Null) or (cells.dtype == pl.Categorical and not coded):
            return cells.cast(pl.String)
        return cells

    def _refuse_gaps(self, column: str, empty: Array) -> None:
        if gaps := np.count_nonzero(empty):
            index = int(np.argmax(empty))
            cell = self._cells(column)[index]
            shown = f"holds {cell!r}" if isinstance(cell, str) and cell.strip() else "is empty"
            more = f" ({gaps - 1:,} more like it)" if gaps > 1 else ""
            raise InputError(
                f"{self.place(column, index)} {shown}{more}, but a value is needed. "
                f"Fill it in or remove the row.{self._footer(index)}"
            )

    def _footer(self, index: int) -> str:
        if index < max(len(self) - 3, 1):
            return ""
        return f" If the data end above it, add --last-row {self._frame['row'][index - 1]}."

    @contextmanager
    def _placing(self, column: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            index = _spell(self._cells(column)).index_of(str(error.cell)) or 0
            footer = "" if "--" in error.reason else self._footer(index)
            message = f"{self.place(column, index)}: {error.cell!r:.60} {error.reason}.{footer}"
            raise InputError(message) from None


def _distinct(cells: pl.Series) -> tuple[pl.Series, Array]:
    """Return the distinct cells as text, in order of first appearance, and each cell's index among them."""
    if cells.dtype != pl.Categorical:
        cells = _spell(cells).cast(pl.Categorical)
    distinct = cells.unique(maintain_order=True)
    known, codes = ((each.to_physical() + 1).fill_null(0).to_numpy() for each in (distinct, cells))
    index = np.zeros(known.max() + 1, dtype=np.int32)
    index[known] = np.arange(len(known))
    return distinct.cast(pl.String), index[codes]


def _spell(cells: pl.Series) -> pl.Series:
    """Return typed cells as a spreadsheet shows them: 7 and not 7.0, a day without its midnight."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype == pl.Datetime:
        return cells.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
    return cells.cast(pl.String)
