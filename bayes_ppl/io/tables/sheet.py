"""A table that was read, whose columns become numbers, labels or times on request."""

from __future__ import annotations

import datetime
import difflib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.io.tables.cells import CellError, read_dates, readings, refuse_disguised_dates, settle
from bayes_ppl.io.tables.layout import MOST_COLUMNS, Grid, Layout, plain, refuse_size
from bayes_ppl.io.tables.totals import LONGEST_BLOCK, are_totals, shared_sums, summing_rows

#: In a table this long, text that repeats is held as codes, in a quarter of the memory.
LONG = 20_000
#: In a table this short, the cost of each call into polars outweighs that of its cells.
SHORT = 1000
#: A row that is only called a total is refused if it is the first, or among this many at the end.
FOOT = 5
#: Tables of counts have few columns in use; wider ones are not searched for sums in every place.
NARROW = 10
#: The day that a workbook gives to a time of day alone.
CLOCK_DAY = datetime.date(1899, 12, 31)
TOTALS = r"(?i)^\s*((\w+ |sub-?)?totals?|sum|average|mean):?\s*$"


class Sheet:
    """Named columns, as written in the file. ``notes`` tell of every row skipped and reading inferred.

    ``marks`` are the decimal marks that its numbers showed. If ``settled`` names one, it decides 1,234.
    """

    def __init__(self, grid: Grid, layout: Layout, keep: Callable[[str], bool] | None = None) -> None:
        named = {str(i): name.strip() for i, name in enumerate(grid.header) if name.strip()}
        #: Every column name, in file order.
        self.names = tuple(named.values())
        self.notes: list[str] = []
        self.marks: set[str] = set()
        self.settled: str | None = None
        self._read: dict[str, tuple[pl.Series, dict[str, pl.Series]]] = {}
        # The body and its check hold the file's bytes, which are let go.
        self._layout, self._grid = layout, replace(grid, body=pl.LazyFrame(), check=Grid.check)
        self._keys = {name: key for key, name in named.items() if keep is None or keep(name)}
        refuse_size("a table", len(self._keys), MOST_COLUMNS, "columns")
        frame, words = _collect(grid, layout, list(self._keys.values()))
        rows = frame["row"].filter(~frame["blank"])
        if rows.is_empty():
            raise InputError(f"there are no rows of data below the header ({', '.join(self.names):.200}).")
        if grid.header_row > 1:
            self.notes.append(f"The header is row {grid.header_row}; the text above it was skipped.")
        if blanks := rows[-1] - grid.header_row - len(rows):
            self.notes.append(f"Skipped {blanks:,} blank {'rows' if blanks > 1 else 'row'}.")
        if layout.last_row == frame["row"][-1]:
            self.notes.append(f"Any rows below row {layout.last_row} were left out, as asked.")
        self._frame = frame.filter(~pl.col("blank")) if blanks else frame[: len(rows)]
        if words:
            self._refuse_totals(words, sure=words[0] == rows[0] or words[-1] >= rows[-FOOT:][0])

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
        return plain(name) in self._spellings

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.names:
            found[plain(name)].append(name)
        return dict(found)

    def find(self, name: str) -> str:
        """Return the file's spelling of a column name, whatever its letter case and spacing."""
        alike = self._spellings.get(plain(name), [])
        found = [each for each in alike if each == name] or alike
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}; give each its own name.")
        if not found:
            spellings = self._spellings
            near = [repr(spellings[each][-1]) for each in difflib.get_close_matches(plain(name), spellings)]
            listed = ", ".join(f"{each!r:.60}" if i < 30 else "..." for i, each in enumerate(self.names[:31]))
            guess = f" Did you mean {' or '.join(near)}?" if near else ""
            raise InputError(f"no column is named {name!r}.{guess} The columns are {listed}.")
        return found[0]

    def place(self, column: str, index: int) -> str:
        """Return where the value at ``index`` of a column stands in the file."""
        return f"row {self._frame['row'][index]}, column {self.find(column)!r}"

    def numbers(
        self, column: str, *, missing: bool = False, possible: Callable[[Array], bool] = lambda _: True
    ) -> Array:
        """Return a column as float64, with yes and no as 1 and 0; with ``missing``, empty cells are NaN.

        ``possible`` says whether values could be right, which may settle what "11,034" means.
        """
        cells, found = self._readings(column)
        mark = next(iter(found))
        if len(found) > 1:
            with self._placing(column):
                mark = self.settled or settle(cells, found, self._grid.decimal, possible)
            cell, value = (each.filter(found["."] != found[","])[0] for each in (cells, found[mark]))
            if abs(value) >= 1000 or mark != self._grid.decimal:
                self.notes.append(f"In column {self.find(column)!r}, read {cell!r} as {value:.15g}.")
        self.marks.update(mark)
        rows = summing_rows(numbers := found[mark].to_numpy())
        if rows := (rows if rows and are_totals(rows, self._numeric_columns()) else self._shared_sums):
            self._refuse_totals(self.rows[rows].tolist(), sure=True)
        if found[mark].has_nulls() and not missing:
            self._refuse_gaps(column, np.isnan(numbers))
        return numbers

    def shown_marks(self, column: str) -> set[str]:
        """Return the decimal mark of a column of numbers, if it has one and could not have the other."""
        found = self._readings(column)[1]
        return set(found) - {""} if len(found) == 1 else set()

    def is_numeric(self, column: str) -> bool:
        """Return whether a column holds numbers and gaps alone. Yes, no and "007" are not numbers here."""
        with suppress(InputError, CellError):
            if (cells := self._cells(column)).dtype != pl.String:
                return cells.dtype.is_numeric()
            if cells.str.contains(r"\d").any() and not cells.str.contains(r"^\s*0\d").any():
                hopeful = self._grid.numbers or len(cells) <= SHORT or readings(cells[:100], ".,")
                return bool(hopeful and self._readings(column))
        return False

    def levels(self, column: str, *, missing: bool = False) -> tuple[list[str], Array]:
        """Return the labels of a column in order of first appearance, and each row's index into them.

        With ``missing``, an empty cell has the index -1. Spaces round a label do not count.
        """
        distinct, codes = _distinct(self._cells(column, coded=True))
        text = [unicodedata.normalize("NFC", cell.strip()) if cell else "" for cell in distinct.to_list()]
        number = {name: i for i, name in enumerate(dict.fromkeys(filter(None, text)))}
        codes = np.array([number.get(name, -1) for name in text], dtype=np.int32)[codes]
        if not missing and "" in text:
            self._refuse_gaps(column, codes < 0)
        return list(number), codes

    def groups(self, column: str) -> tuple[list[str], Array]:
        """Return ``levels`` that sort rows into groups, of which a slip in spelling would split one."""
        names, codes = self.levels(column)
        if len(names) == len(codes) or self._layout.similar_labels == "apart":
            return names, codes
        usual: dict[str, int] = {}
        merged = np.arange(len(names))
        for i in np.argsort(-np.bincount(codes), kind="stable").tolist():
            merged[i] = usual.setdefault(plain(names[i]).rstrip("."), i)
        for i in np.flatnonzero(merged != np.arange(len(names))).tolist():
            if self._layout.similar_labels is None:
                near = f"{names[i]!r} is nearly the label {names[merged[i]]!r}"
                cure = "Add --similar-labels same, or --similar-labels apart."
                raise InputError(f"{self.place(column, int(np.argmax(codes == i)))}: {near}. {cure}")
            self.notes.append(f"Read the label {names[i]!r} as {names[merged[i]]!r}.")
        kept, renumbered = np.unique(merged, return_inverse=True)
        return [names[i] for i in kept], renumbered[codes] if len(kept) < len(names) else codes

    def labels(self, column: str, *, missing: bool = False) -> Array:
        """Return a column as text, so that "007" and "NA" survive; with ``missing``, gaps are None."""
        names, codes = self.levels(column, missing=missing)
        return np.array([*names, None], dtype=object)[codes]

    def times(self, column: str) -> Array:
        """Return a column as whole numbers, floats, days or date-times, whichever is the coarsest to fit."""
        cells, stated = self._cells(column), self._layout.date_format
        self._refuse_gaps(column, cells.is_null().to_numpy())
        whole = cells.cast(pl.Int64, strict=False) if cells.dtype == pl.String else cells
        exact = whole.dtype.is_integer() and not whole.has_nulls()
        with self._placing(column):
            if not stated and (isinstance(whole[0], int) or self.is_numeric(column)):
                values = whole.cast(pl.Int64).to_numpy() if exact else self.numbers(column)
                if self._grid.header_row and not self._layout.decimal:
                    refuse_disguised_dates(lambda rows: _spell(cells[:rows]), values)
                integral = not exact and (np.abs(values) < 2**53).all() and (values == np.floor(values)).all()
                return values.astype(np.int64) if integral else values
            if cells.dtype not in (pl.Date, pl.Datetime, pl.Duration):
                cells = read_dates(_spell(cells), stated)
            if cells.dtype == pl.Datetime and (cells.dt.date() == CLOCK_DAY).all() and not cells.is_sorted():
                raise CellError(_spell(cells)[0], "could pass midnight: add the dates, or --file-order")
        moments = cells.to_numpy()
        coarser = (moments.astype(f"{moments.dtype.char}8[{unit}]") for unit in ("D", "s"))
        return next((each for each in coarser if (each == moments).all()), moments)

    def _cells(self, column: str, *, coded: bool = False) -> pl.Series:
        cells = self._frame[key := self._keys[self.find(column)]]
        if cell := self._grid.uncomputed.get(key):
            cure = "Open the workbook in a spreadsheet program and save it, or write values."
            raise InputError(f"column {column!r} holds a formula, in {cell}, that was never computed. {cure}")
        if cells.dtype.is_nested() or cells.dtype == pl.Binary:
            raise InputError(f"column {column!r} must hold numbers, text or dates; got {cells.dtype}.")
        if cells.dtype in (pl.Enum, pl.Null) or (cells.dtype == pl.Categorical and not coded):
            return cells.cast(pl.String)
        return cells

    def _readings(self, column: str) -> tuple[pl.Series, dict[str, pl.Series]]:
        """Return a column's cells, and their values under each decimal mark that fits them."""
        found = self._read.get(column) or self._read_afresh(column)
        # The time to read a short column is all overhead, and there may be thousands.
        return self._read.setdefault(column, found) if len(self) < LONG else found

    def _read_afresh(self, column: str) -> tuple[pl.Series, dict[str, pl.Series]]:
        cells, marks = self._cells(column, coded=True), self._layout.decimal or ".,"
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            return cells, {"": cells.cast(pl.Float64).fill_nan(None)}
        if cells.dtype not in (pl.String, pl.Categorical):
            raise InputError(f"column {self.find(column)!r} must hold numbers; got {cells.dtype}.")
        with self._placing(column):
            if self._grid.numbers:
                typed = self._grid.numbers[cells.name][self.rows - self._grid.header_row - 1]
                found = readings(cells.cast(pl.String).set(typed.is_not_null(), None), marks)
                return cells, {mark: each.fill_null(typed) for mark, each in found.items()}
            if cells.dtype == pl.String:
                return cells, readings(cells, marks)
            text, codes = _distinct(cells)
            return cells, {mark: each.gather(codes) for mark, each in readings(text, marks).items()}

    def _numeric_columns(self) -> Iterator[Array]:
        """Yield each column of numbers in use, under the decimal mark that shows a total if one does."""
        for name in filter(self.is_numeric, self._keys):
            ways = map(pl.Series.to_numpy, self._readings(name)[1].values())
            yield max(ways, key=lambda values: (summing_rows(values), np.nansum(np.abs(values))))

    @cached_property
    def _shared_sums(self) -> list[int]:
        small = len(self._keys) <= NARROW and len(self) <= LONGEST_BLOCK
        return shared_sums(self._numeric_columns()) if small else []

    def _refuse_totals(self, totals: list[int], sure: bool) -> None:
        more = f", as do {len(totals) - 1:,} more" if len(totals) > 1 else ""
        said = f"row {totals[0]} looks like a total of the other rows{more}."
        if sure and not self._layout.last_row:
            cure = f"If it is data, add --last-row {self.rows[-1]}; if not, remove it."
            raise InputError(f"{said} {cure}{self._footer(self.rows.searchsorted(totals[0]), totals)}")
        self.notes += {f"Kept as data: {said}"} - set(self.notes)

    def _refuse_gaps(self, column: str, empty: Array) -> None:
        if gaps := np.count_nonzero(empty):
            cell = self._cells(column)[index := int(np.argmax(empty))]
            shown = f"holds {cell!r}" if isinstance(cell, str) and cell.strip() else "is empty"
            more = f" ({gaps - 1:,} more like it)" if gaps > 1 else ""
            cure = f"Fill it in or remove the row.{self._footer(index)}"
            raise InputError(f"{self.place(column, index)} {shown}{more}, but a value is needed. {cure}")

    def _footer(self, index: int | np.intp, totals: Sequence[int] = ()) -> str:
        """Advise --last-row only if it would cut off nothing but ``totals`` and footnotes."""
        lost = self._frame[int(index) :].filter(~pl.col("footnote"), ~pl.col("row").is_in(totals))
        cure = f" If the data end above it, add --last-row {self.rows[index - 1]}."
        return cure if index and lost.is_empty() else ""

    @contextmanager
    def _placing(self, column: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            cell, reason = error.args
            index = _spell(self._cells(column)).index_of(cell) or 0
            raise InputError(
                f"{self.place(column, index)}: {cell!r:.60} {reason}.{self._footer(index)}"
            ) from None


def _collect(grid: Grid, layout: Layout, keys: list[str]) -> tuple[pl.DataFrame, list[int]]:
    """Return the wanted columns, with each row's number and whether it is blank; and rows named totals."""
    schema = grid.body.collect_schema()
    texts = [key for key, dtype in schema.items() if dtype == pl.String]
    filled = {key: pl.col(key).is_not_null() for key in schema}
    filled |= {key: pl.col(key).str.contains(r"\S").fill_null(False) for key in texts}
    if len(grid.header) == 1 and "0" in texts:
        # In a single column, "" is how programs write a missing value; a bare line is a blank row.
        filled["0"] |= pl.col("0").eq_missing("")
    body = grid.body.with_row_index("row", offset=grid.header_row + 1)
    body = body.head(max(layout.last_row - grid.header_row, 0)) if layout.last_row else body
    named = pl.any_horizontal(False, *(pl.col(key).str.contains(TOTALS) for key in texts[:2]))
    try:
        first = body.select("row", *keys).head(LONG).collect()
        coded = {key for key in keys if key in texts and len(first) == LONG and first[key].n_unique() < 1000}
        frame = body.select(
            "row",
            *(pl.col(key).cast(pl.Categorical) if key in coded else key for key in keys),
            blank=~pl.any_horizontal(not grid.header_row, *filled.values()),
            beyond=pl.any_horizontal(False, *list(filled.values())[len(grid.header) :]),
            footnote=pl.lit(len(grid.header) > 1) & ~pl.any_horizontal(False, *list(filled.values())[1:]),
            total=named,
        ).collect(engine="streaming")
    except pl.exceptions.PolarsError as error:
        grid.check(None)
        raise InputError("the file is damaged.") from error
    grid.check(None if frame["beyond"].any() else len(frame))
    if not frame["total"].any():
        return frame, []
    # A word such as "average" that comes again is a category, as among ratings.
    word = pl.coalesce(pl.col(key).str.to_lowercase().str.extract(TOTALS) for key in texts[:2])
    totals = body.filter(named).filter(word.is_unique() | word.str.contains("total")).select("row")
    return frame, totals.collect(engine="streaming")["row"].to_list()


def _distinct(cells: pl.Series) -> tuple[pl.Series, Array]:
    """Return the distinct cells as text, in order of first appearance, and each cell's index among them."""
    if len(cells) <= SHORT:
        index: dict[str | None, int] = {}
        places = [index.setdefault(cell, len(index)) for cell in _spell(cells).to_list()]
        return pl.Series(list(index), dtype=pl.String), np.array(places, dtype=np.uint32)
    if cells.dtype != pl.Categorical:
        cells = _spell(cells).cast(pl.Categorical)
    distinct = cells.unique(maintain_order=True)
    known, codes = ((each.to_physical() + 1).fill_null(0).to_numpy() for each in (distinct, cells))
    place = np.zeros(known.max() + 1, dtype=np.uint32)
    place[known] = np.arange(len(known))
    return distinct.cast(pl.String), place[codes]


def _spell(cells: pl.Series) -> pl.Series:
    """Return typed cells as a spreadsheet shows them: 7 and not 7.0, a day without its midnight."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype in (pl.Datetime, pl.Duration):
        text = cells.dt.to_string("%F %T%.f" if cells.dtype == pl.Datetime else "polars")
        return text.str.strip_suffix(" 00:00:00")
    return cells.cast(pl.String)
