"""A page that leads to several reports."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from bayes_ppl.report import answers
from bayes_ppl.report.page import Page

if TYPE_CHECKING:
    from bayes_ppl.io.results.record import Record


INDEX = "../index.html"


def index_above(folder: Path) -> str | None:
    """Return the path of the index that lists the report in ``folder``, if there is one."""
    above = folder.resolve().parent / "index.html"
    link = f'href="{quote(folder.resolve().name)}/report.html"'
    return INDEX if above.is_file() and link.encode() in above.read_bytes() else None


def index(entries: Sequence[tuple[Record, str]], title: str = "bayes-ppl demo") -> str:
    """Return the HTML of an index, given each record with the relative path of its report."""
    page = Page(title, "Each model is solved exactly and by PyMC. Follow a title to its report.")
    page.text(
        "The engines agree when the computation is right. Whether the model fits the data, and whether the "
        "prior matters, are separate questions."
    )
    for record, path in entries:
        estimate = answers.estimate(record)
        found = [answer for answer in answers.answers(record) if answer.question != answers.ESTIMATE]
        page.entry(record.title, path, [estimate.answer] if estimate else [], found)
    return page.html()
