"""One self-contained HTML page. Whatever is passed as text stays text, and the page fetches nothing."""

from __future__ import annotations

import base64
import hashlib
import html
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote
from xml.etree import ElementTree

import jinja2
import numpy as np
from latex2mathml.converter import convert_to_element
from markupsafe import Markup

from bayes_ppl.core.table import Table, printable

if TYPE_CHECKING:
    from bayes_ppl.plots.style import Captioned

type Tone = Literal["good", "bad", "unsure", "plain", "absent"]

#: Past this many rows, one row stands for the middle of a table.
MOST_ROWS = 1000


@dataclass(frozen=True)
class Answer:
    """A question, its answer in a few words, and the sentences that back it."""

    question: str
    answer: str
    details: Sequence[str] = ()
    tone: Tone = "plain"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayes_ppl.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.filters["path"] = quote
    return environment


def mathml(latex: str) -> Markup:
    """Return one line of LaTeX as MathML, which browsers typeset without a script.

    A line that does not parse is shown as it stands, so that a slip in a user's model costs no report.
    """
    # The converter would end a \text at an escaped brace.
    whole = re.sub(r"\\text\{(?:\\.|[^\\}])*\}", lambda text: text[0].replace(r"\}", "&#x7D;"), latex)
    try:
        root = convert_to_element(whole, display="block")
    except Exception:  # The converter's errors share no narrower base.
        return Markup('<math display="block"><mtext>{}</mtext></math>').format(latex)
    for element in root.iter():
        # The converter leaves character references and escapes in the text, and reads \sim as a letter.
        text = re.sub(r"&#x[0-9A-F]+;", lambda match: html.unescape(match[0]), element.text or "")
        element.text = re.sub(r"\\([_$%&#{}])", r"\1", text)
        if element.tag == "mi" and text == "~":
            element.tag, element.text = "mo", "\N{TILDE OPERATOR}"
        for attribute in ("href", "src", "style"):
            element.attrib.pop(attribute, None)
    return Markup(ElementTree.tostring(root, encoding="unicode", short_empty_elements=False))


class Page:
    """A page under construction. Each method adds a block at the end, and ``html()`` returns the whole.

    Examples
    --------
    >>> page = Page("Rates")
    >>> page.text("<b>x</b> leads.")
    >>> "&lt;b&gt;x&lt;/b&gt; leads." in page.html()
    True
    """

    def __init__(self, title: str, subtitle: str = "", index: str | None = None) -> None:
        self.title = title
        self.subtitle = subtitle
        self.index = index
        self._blocks: list[Markup] = []
        self._headings: list[str] = []
        self._styles: list[Markup] = []
        self._scripts: list[Markup] = []

    def _add(self, block: str, *arguments: Any) -> None:
        self._blocks.append(getattr(_environment().get_template("blocks.html").module, block)(*arguments))

    def answers(self, answers: Iterable[Answer]) -> None:
        """Add a row of cards, one for each question."""
        self._add("answers", list(answers))

    def entry(self, title: str, path: str, sentences: Sequence[str], answers: Iterable[Answer]) -> None:
        """Add a link to the page at the relative ``path``, with its answers in brief."""
        self._add("entry", title, path, sentences, [replace(answer, details=()) for answer in answers])

    def heading(self, text: str) -> None:
        """Start a section, and list it in the contents."""
        self._headings.append(text)
        self._add("heading", text, len(self._headings))

    def subheading(self, text: str) -> None:
        """Start a part of a section."""
        self._add("subheading", text)

    def text(self, *paragraphs: str) -> None:
        """Add paragraphs of plain text."""
        self._add("text", paragraphs)

    def bullets(self, sentences: Iterable[str]) -> None:
        """Add a list. A sentence that starts with a dash is listed under the one before."""
        items: list[tuple[str, list[str]]] = []
        for sentence in sentences:
            if items and sentence.startswith("- "):
                items[-1][1].append(sentence.removeprefix("- "))
            else:
                items.append((sentence, []))
        self._add("bullets", items)

    def facts(self, facts: Mapping[str, object]) -> None:
        """Add pairs of a name and a value, such as the seed and the versions."""
        self._add("facts", facts)

    def maths(self, lines: Iterable[str]) -> None:
        """Add lines of LaTeX, without dollar signs."""
        self._add("maths", [mathml(line) for line in lines])

    def table(self, table: Table, title: str = "", file: str | None = None) -> None:
        """Add a table with its notes, and a link to the ``file`` that holds it whole. It scrolls if large."""
        words = [
            any(isinstance(cell, str) for cell in column[:MOST_ROWS]) for column in table.columns.values()
        ]
        rows = table.cells(MOST_ROWS)
        self._add("table", title, [*map(str, table)], rows, words, table.notes, file, len(table), MOST_ROWS)

    def figure(self, drawn: Captioned) -> None:
        """Add a figure with its caption."""
        width, height = np.round(drawn.figure.get_size_inches() * 110).astype(int)
        self._add("figure", drawn, Markup(base64.b64encode(drawn.png).decode()), width, height)

    def panel(
        self, markup: str, *, script: str = "", style: str = "", data: Mapping[str, Any] | None = None
    ) -> None:
        """Add an interactive block. ``markup``, ``script`` and ``style`` are code, and are not escaped.

        Users' text goes in ``data``. Each entry becomes an element with that id, which the script reads
        with ``JSON.parse(document.getElementById(id).textContent)``. The page runs no other script, not
        even an ``onclick`` attribute.
        """
        self._add("panel", Markup(markup), data or {})
        if style:
            self._styles.append(Markup(style))
        if script:
            self._scripts.append(Markup(script))

    def html(self) -> str:
        """Return the page, to be written as UTF-8."""
        digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in self._scripts)
        return (
            _environment()
            .get_template("page.html")
            .render(
                title=self.title,
                subtitle=self.subtitle,
                index=self.index,
                headings=self._headings,
                blocks=self._blocks,
                styles=self._styles,
                scripts=self._scripts,
                allowed=" ".join(f"'sha256-{digest}'" for digest in digests) or "'none'",
            )
        )
