"""How results print, in a terminal and in a notebook. Users' labels stay text in both."""

from __future__ import annotations

import html
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bayes_ppl.core.table import Table, printable

if TYPE_CHECKING:
    import pandas as pd

#: Lines and tables that stand together. A blank line parts one section from the next.
type Section = Sequence[str | Table]


def named_or_counted(names: Sequence[str], plural: str) -> str:
    """Return a few names as a list, and many as their number, such as "12 variables"."""
    return ", ".join(names) if len(names) <= 8 else f"{len(names):,} {plural}"


def latex_text(text: str) -> str:
    """Return a user's name or line of code as LaTeX that shows it as it is."""
    return r"\text{{{}}}".format(re.sub(r"([_$%&#{}])", r"\\\1", text.replace("\\", "\N{SET MINUS}")))


class Headline(str):
    """A line that a notebook sets in bold."""


class Displayed(ABC):
    """Prints as its ``_sections``."""

    @abstractmethod
    def _sections(self) -> Sequence[Section]:
        """Return what to show, in order."""

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join(repr(item) if isinstance(item, Table) else printable(item) for item in section)
            for section in self._sections()
            if section
        )

    def _repr_html_(self) -> str:
        body = "".join(_html(item) for section in self._sections() for item in section)
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _html(item: str | Table) -> str:
    if isinstance(item, Table):
        return item._repr_html_()
    text = html.escape(item)
    return f"<p><strong>{text}</strong></p>" if isinstance(item, Headline) else f"<p>{text}</p>"


class Readable(Displayed):
    """A record that prints as its headline, its ``reasons`` and its ``table``."""

    reasons: tuple[str, ...]
    table: Table

    @property
    @abstractmethod
    def headline(self) -> str:
        """The answer, in one sentence."""

    def to_frame(self) -> pd.DataFrame:
        """Return the table as a pandas data frame."""
        return self.table.to_frame()

    def _sections(self) -> Sequence[Section]:
        return [[Headline(self.headline), *self.reasons], [self.table]]
