"""The record that a check with a verdict of its own returns. It prints, draws, saves and loads itself."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import bayes_ppl
from bayes_ppl.checks.result import Fault, Verdict
from bayes_ppl.core.display import Headline, Readable, Section
from bayes_ppl.core.table import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Readable):
    """A verdict with its grounds, true only on "agree".

    ``reasons`` give the grounds in plain sentences, the weightiest first, and ``faults`` say what is off.
    ``checked`` and ``not_checked`` say in short phrases what the verdict covers and what it leaves out.
    ``seed`` reproduces the result, even if none was given.
    """

    #: What the check asks, which heads its report.
    question: ClassVar[str]
    #: How it finds out, in a sentence or two.
    method: ClassVar[str]
    #: What each verdict means, in a sentence.
    meanings: ClassVar[Mapping[Verdict, str]]
    #: The modules of ``plots.checks`` whose ``figures(check)`` draw it.
    pictures: ClassVar[Sequence[str]] = ()

    verdict: Verdict
    reasons: tuple[str, ...]
    table: Table
    seed: int
    faults: tuple[Fault, ...] = ()
    checked: tuple[str, ...] = ()
    not_checked: tuple[str, ...] = ()
    #: The model in LaTeX, one line for each variable.
    equations: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        return f"Verdict: {self.verdict}. {self.meanings[self.verdict]}"

    def tables(self) -> dict[str, Table]:
        """Return every table by title. All are printed, and saved as CSV."""
        return {"Summary": self.table}

    def save(self, folder: str | os.PathLike[str], **options: Any) -> Path:
        """Write result.json, tables, figures and report.html; see ``bp.save``."""
        return bayes_ppl.save(self, folder, **options)

    def _sections(self) -> list[Section]:
        scope = {"Checked": self.checked, "Not checked": self.not_checked}
        listed = [f"{title}: {'; '.join(phrases)}." for title, phrases in scope.items() if phrases]
        tables = ([table] for table in self.tables().values() if len(table))
        return [[Headline(self.headline), *self.reasons], listed, *tables]

    def __bool__(self) -> bool:
        """Only "agree" is true, so that an ``assert`` can fail."""
        return self.verdict == "agree"
