"""How a record of sentences and a table prints, in a terminal and in a notebook."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from bayes_ppl.core.table import Table, printable

if TYPE_CHECKING:
    import pandas as pd


class Readable(ABC):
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

    def __repr__(self) -> str:
        return "\n".join(map(printable, (self.headline, *self.reasons))) + f"\n\n{self.table}"

    def _repr_html_(self) -> str:
        text = f"<p><strong>{html.escape(self.headline)}</strong></p>"
        text += "".join(f"<p>{html.escape(line)}</p>" for line in self.reasons)
        return f'<div class="tex2jax_ignore mathjax_ignore">{text}</div>{self.table._repr_html_()}'
