"""A small table that prints well in a terminal and a notebook, without loading pandas."""

from __future__ import annotations

import html
import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core.inputs import Array

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 80
#: Six significant digits hardly tell apart numbers that differ by less than this share.
_CLOSE = 5e-5


def printable(text: object) -> str:
    """Return ``text`` with control characters spelled out, so that a label cannot steer a terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in str(text))


def figure(value: Any, spread: float = math.nan) -> str:
    """Format a cell: four significant digits, or as many more as it takes to resolve ``spread``."""
    if value is None:
        return "-"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float | np.floating):
        return printable(value)
    if math.isnan(value):
        return "-"
    if not math.isfinite(value) or value == 0:
        return f"{value + 0:g}"
    size = math.floor(math.log10(abs(float(value))))
    digits = max(4, size + 1 if size < 7 else 0)
    if 0 < spread < math.inf:
        digits = max(digits, size - math.floor(math.log10(spread)) + 2)
    return f"{value:.{min(digits, 17)}g}"


def prose(value: float) -> str:
    """Format a number for a sentence: six significant digits, unless that would lose its units digit."""
    return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.{min(len(f'{abs(value):.0f}') + 2, 12)}g}"


def contrasted(first: float, second: float) -> tuple[str, str]:
    """Format two numbers so that they read differently. A second that is too close is given as its excess.

    Examples
    --------
    >>> contrasted(1.15123, 1.05123), contrasted(20, 19.9999999)
    (('1.1512', '1.0512'), ('20', '1e-07 less'))
    """
    gap, size = second - first, max(abs(first), abs(second))
    if 0 < abs(gap) < _CLOSE * size:
        return f"{first:.6g}", f"{abs(gap):.3g} {'more' if gap > 0 else 'less'}"
    digits = 6 if abs(gap) < size / 100 else 5 if abs(gap) < size / 10 else 4
    return f"{first:.{digits}g}", f"{second:.{digits}g}"


def factor(value: float, digits: int = 6) -> str:
    """Format a ratio; one that is all but 1 reads as in "1 + 2e-07"."""
    if 0 < abs(value - 1) < _CLOSE:
        return f"1 {'+' if value > 1 else '-'} {abs(value - 1):.3g}"
    return f"{value:.{digits}g}"


def with_interval(middle: float, low: float, high: float, unit: str = "") -> str:
    """Return an estimate and its 95% interval for a sentence, with the digits that its width needs."""
    words = (figure(value, (high - low) / 4) + unit for value in (middle, low, high))
    return "{}, with 95% interval {} to {}".format(*words)


def short_of_certain(probability: float) -> str:
    """Format a probability without rounding it up to 1."""
    return "above 0.9999" if probability > 0.9999 else figure(probability)


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length. ``table["mean"]`` is a column; the first column names the rows.

    ``spread`` names a column of standard deviations, and the ``located`` columns are printed with
    enough digits to resolve it, so that 1e9 + 0.25 does not print as 1e+09.
    """

    columns: Mapping[str, Sequence[Any] | Array]
    notes: Sequence[str] = ()
    spread: str | None = None
    located: Sequence[str] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __getitem__(self, column: str) -> Array:
        return np.asarray(self.columns[column])

    def row(self, name: str) -> dict[str, Any]:
        """Return the row whose first cell is ``name``."""
        names = list(next(iter(self.columns.values())))
        if name not in names:
            raise KeyError(f"no row is named {name!r}; the first rows are {', '.join(map(str, names[:8]))}")
        index = names.index(name)
        return {column: values[index] for column, values in self.columns.items()}

    def records(self) -> list[dict[str, Any]]:
        """Return one dictionary of plain Python values for each row."""
        plain = [[v.item() if isinstance(v, np.generic) else v for v in c] for c in self.columns.values()]
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*plain, strict=True)]

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas data frame, indexed by the first column."""
        import pandas as pd

        return pd.DataFrame(dict(self.columns)).set_index(next(iter(self.columns)))

    def cells(self, most: int = SHOWN_ROWS) -> list[list[str]]:
        """Return the rows as text. Past ``most`` rows, one row stands for the middle of the table."""

        def cells_of(i: int) -> list[str]:
            spread = self.columns[self.spread][i] if self.spread else math.nan
            return [
                figure(values[i], spread if name in self.located else math.nan)
                for name, values in self.columns.items()
            ]

        size, half = len(self), most // 2
        if size <= most:
            return [cells_of(i) for i in range(size)]
        gap = [f"... {size - 2 * half:,} more rows"] + [""] * (len(self.columns) - 1)
        return [*map(cells_of, range(half)), gap, *map(cells_of, range(size - half, size))]

    def __repr__(self) -> str:
        rows = [[printable(name) for name in self.columns], *self.cells()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in rows
        ]
        return "\n".join([*lines, *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(line("td", row) for row in self.cells())
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # The class keeps a notebook's MathJax from reading "$5 or $6" as maths.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<table><thead>{line('th', list(self.columns))}</thead><tbody>{body}</tbody></table>"
            f"{notes}</div>"
        )
