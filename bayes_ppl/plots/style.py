"""The one style that every figure shares, and the record that carries a figure with its caption."""

from __future__ import annotations

import io
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_ppl.core.inputs import choice
from bayes_ppl.plots.lettering import FONT, choose_fonts

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
EXACT = "#0072B2"
SAMPLED = "#E69F00"
PRIOR = "#8C8C8C"
DATA = "#222222"
ALERT = "#D55E00"
#: For arms, classes, chains and methods; it leaves the colours of the two engines until last.
SERIES = ("#009E73", "#CC79A7", "#56B4E9", ALERT, DATA, "#BBAA00", EXACT, SAMPLED)

DPI = 130
_UNDATED: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def own_settings() -> AbstractContextManager[None]:
    """Set a user's matplotlib settings aside for a while: a dark theme or TeX would spoil a report."""
    return matplotlib.style.context(["default", {"font.family": FONT, "svg.hashsalt": "bayes-ppl"}])


@dataclass(frozen=True)
class Reference:
    """What draws are held against. One that was found wrong has the same colour in every figure."""

    name: str
    wrong: bool = False

    @property
    def colour(self) -> str:
        return ALERT if self.wrong else EXACT


def selection(shown: int, total: int, things: str, which: str) -> str:
    """Return a sentence, after a space, on ``which`` things a figure shows; nothing if it shows them all."""
    return f" Shown are {shown:,} of {total:,} {things}: {which}." if shown < total else ""


@dataclass(frozen=True)
class Captioned:
    """A figure, the stem of its file name, and a caption in plain text that says how to read it."""

    name: str
    figure: Figure
    caption: str

    def __post_init__(self) -> None:
        caption = self.caption
        if missing := choose_fonts(self.figure):
            listed = " ".join(missing[:8]) + (" and others" if len(missing) > 8 else "")
            note = f"No installed font has {listed}, so boxes stand in; install one that does, such as Noto."
            caption = f"{caption.removesuffix(note)} {note}"
        object.__setattr__(self, "caption", " ".join(caption.split()))

    @property
    def alt(self) -> str:
        """What is plotted against what, for a reader who cannot see the figure."""
        pairs = ((axes.get_ylabel(), axes.get_xlabel()) for axes in self.figure.axes)
        shown = dict.fromkeys(" against ".join(filter(None, pair)) for pair in pairs if any(pair))
        parts = [self.figure.get_suptitle(), f"Chart of {'; '.join(shown)}" if shown else ""]
        return " ".join(". ".join(filter(None, parts)).replace(r"\$", "$").split()) or self.caption

    @cached_property
    def png(self) -> bytes:
        """The figure as a PNG file. It is drawn once, so later changes to ``figure`` do not show here."""
        return self._render("png")

    def file(self, format: str = "png") -> bytes:
        """Return the figure as a "png", "svg" or "pdf" file, which holds no date."""
        # Each drawing nudges the layout, so the PNG comes first, and a page is the same beside any format.
        png = self.png
        return png if choice("format", format, list(_UNDATED)) == "png" else self._render(format)

    def _render(self, format: str) -> bytes:
        file = io.BytesIO()
        with own_settings(), warnings.catch_warnings():
            # The caption says so.
            warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font", UserWarning)
            self.figure.savefig(file, format=format, dpi=DPI, metadata=_UNDATED[format])
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png


def canvas(
    rows: int = 1,
    columns: int = 1,
    *,
    size: tuple[float, float] = (7.0, 4.0),
    count: int | None = None,
    **options: Any,
) -> tuple[Figure, list[Axes]]:
    """Return a figure of ``size`` inches that pyplot does not track, and its axes row by row.

    Only the first ``count`` axes are kept. ``options`` go to ``Figure.subplots``.
    """
    figure = Figure(figsize=size, dpi=DPI, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.set_prop_cycle(color=SERIES)
        each.tick_params(labelsize=9)
    for spare in axes[count or len(axes) :]:
        spare.remove()
    return figure, axes[:count]


def panels(count: int, *, height: float = 2.3, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with ``count`` panels, two to a row; a lone panel is drawn larger."""
    rows = -(-count // 2)
    size = (7.0, rows * height + 0.4) if count > 1 else (5.6, height + 0.9)
    return canvas(rows, min(count, 2), size=size, count=count, **options)


def legend_above(figure: Figure, columns: int = 4) -> None:
    """Put one legend above the panels, with each label of any panel once."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(
            entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False, fontsize=9
        )
