"""The one style that every figure shares, and the record that carries a figure with its caption."""

from __future__ import annotations

import io
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_ppl.core.inputs import choice
from bayes_ppl.core.table import printable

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

# For Chinese, Japanese and Korean labels, which matplotlib's own font lacks.
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
)


def own_settings() -> AbstractContextManager[None]:
    """Set a user's matplotlib settings aside for a while: a dark theme or TeX would spoil a report."""
    installed = font_manager.get_font_names()
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
    return matplotlib.style.context(["default", {"font.family": fonts, "svg.hashsalt": "bayes-ppl"}])


@dataclass(frozen=True)
class Captioned:
    """A figure, the stem of its file name, and a caption in plain text that says how to read it."""

    name: str
    figure: Figure
    caption: str

    @cached_property
    def png(self) -> bytes:
        """The figure as a PNG file. It is drawn once, so later changes to ``figure`` do not show here."""
        return self._render("png")

    def file(self, format: str = "png") -> bytes:
        """Return the figure as a "png", "svg" or "pdf" file, which holds no date."""
        return self.png if choice("format", format, list(_UNDATED)) == "png" else self._render(format)

    def _render(self, format: str) -> bytes:
        file = io.BytesIO()
        with own_settings(), warnings.catch_warnings():
            # A character that no installed font has is drawn as a box; the tables hold the label in full.
            warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font", UserWarning)
            self.figure.savefig(file, format=format, dpi=DPI, metadata=_UNDATED[format])
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png


def literal(text: object, most: int = 40) -> str:
    """Return a user's label so that matplotlib draws it as written, shortened to ``most`` characters."""
    label = printable(text)
    if len(label) > most:
        label = label[: most // 2] + "…" + label[len(label) - (most - 1) // 2 :]
    # A dollar sign would start maths, and a legend hides labels that begin with an underscore.
    return ("\N{ZERO WIDTH SPACE}" if label.startswith("_") else "") + label.replace("$", r"\$")


def dress(axes: Axes) -> None:
    """Give ``axes`` the shared look."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_prop_cycle(color=SERIES)
    axes.tick_params(labelsize=9)


def canvas(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (7.0, 4.0), **options: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure of ``size`` inches that pyplot does not track, and its axes row by row.

    ``options`` go to ``Figure.subplots``.
    """
    figure = Figure(figsize=size, dpi=DPI, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for each in axes:
        dress(each)
    return figure, axes


def panels(count: int, *, height: float = 2.3, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with ``count`` panels, two to a row; a lone panel is drawn larger."""
    rows = -(-count // 2)
    size = (7.0, rows * height + 0.4) if count > 1 else (5.6, height + 0.9)
    figure, axes = canvas(rows, min(count, 2), size=size, **options)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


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
