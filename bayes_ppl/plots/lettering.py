"""Users' labels in figures: drawn as written, short enough to fit, distinct, and in a font that has them."""

from __future__ import annotations

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from bayes_ppl.core.table import printable

FONT = "DejaVu Sans"
#: A word of camelCase, a number or a stretch of unspaced script, with the punctuation that follows it.
_WORD = re.compile(r"[\W_]*(?:[A-Z]?[a-z]+|\d+|[^\W\d_]{1,8})[\W_]*|.+")


def literal(text: object, most: int = 40) -> str:
    """Return a lone label so that matplotlib draws it as written, cut to ``most`` characters."""
    label = _cut(printable(text), most)
    # A dollar sign would start maths, and a legend hides labels that begin with an underscore.
    return ("\N{ZERO WIDTH SPACE}" if label.startswith("_") else "") + label.replace("$", r"\$")


def literals(texts: Iterable[object], most: int = 40) -> list[str]:
    """Return ``literal`` of labels that are drawn together, and so must stay distinct."""
    return [literal(label, most) for label in shortened(texts, most)]


def shortened(texts: Iterable[object], most: int = 40) -> list[str]:
    """Return each label in at most ``most`` characters, leaving out the words that most labels share.

    Different labels that would still look the same are numbered.

    Examples
    --------
    >>> shortened(["checkout_page_green_button_2024", "checkout_page_blue_button_2024"], 22)
    ['checkout_page_green…', 'checkout_page_blue…']
    """
    labels = [printable(text) for text in texts]
    words = {label: _WORD.findall(label) for label in labels}
    shared = Counter(word for each in words.values() for word in set(each))
    short = {label: _without_shared(each, shared, most) for label, each in words.items()}
    while len(set(map(_look, short.values()))) < len(short):
        looks = Counter(map(_look, short.values()))
        for number, (label, text) in enumerate(short.items(), start=1):
            if looks[_look(text)] > 1:
                short[label] = f"{_cut(text, most - len(str(number)) - 3)} ({number})"
    return [short[label] for label in labels]


def _cut(label: str, most: int) -> str:
    return label if len(label) <= most else f"{label[: most // 2]}…{label[len(label) - (most - 1) // 2 :]}"


def _without_shared(words: list[str], shared: Counter[str], most: int) -> str:
    """The first word goes last, as it says what kind of thing is named."""
    text, kept = "".join(words), list(words)
    common = (i for i, word in enumerate(words) if shared[word] > 1)
    for i in sorted(common, key=lambda i: (i == 0, -shared[words[i]], -i)):
        if len(text) <= most:
            break
        kept[i] = "…"
        text = re.sub(r"[\s_,.-]*…+", "…", "".join(kept))
    return _cut(text, most)


def _look(label: str) -> str:
    """Return what a reader sees: no outer or repeated spaces, and a box for a character in no font."""
    seen = (c for c in unicodedata.normalize("NFC", label) if unicodedata.category(c) != "Cf")
    return " ".join("".join(c if not _drawn(c) or font_with(c) else "□" for c in seen).split())


def _drawn(character: str) -> bool:
    return not character.isspace() and unicodedata.category(character) != "Cf"


@cache
def _installed() -> dict[str, str]:
    """Return the file of each family's plainest face, sans-serif families first."""
    manager = font_manager.fontManager
    # matplotlib lists the fonts once, when it is first used, and so misses any installed since.
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError):  # Damaged, or bitmaps alone.
            manager.addfont(path)
    # Last Resort has a box for every character, and TeX's fonts keep symbols under the codes of letters.
    usable = (e for e in manager.ttflist if not re.match("Last Resort|cm[a-z]+10$|STIX(Non|Size)", e.name))
    faces = sorted(usable, key=lambda e: ("Sans" not in e.name, e.name, e.style != "normal", e.weight != 400))
    files: dict[str, str] = {}
    for face in faces:
        files.setdefault(face.name, face.fname)
    return files


@cache
def font_with(character: str) -> str | None:
    """Return the name of an installed font that has ``character``; None if there is none."""
    if font_manager.get_font(font_manager.findfont(FONT)).get_char_index(ord(character)):
        return FONT
    for name, path in _installed().items():
        with contextlib.suppress(OSError, RuntimeError):  # Removed since it was listed.
            if font_manager.get_font(path).get_char_index(ord(character)):
                return name
    return None


def choose_fonts(figure: Figure) -> list[str]:
    """Give the text of ``figure`` fonts that have its characters, and return those that no font has."""
    texts = figure.findobj(Text)
    fonts = {c: font_with(c) for text in texts for c in text.get_text() if not c.isascii() and _drawn(c)}
    if others := sorted({font for font in fonts.values() if font and font != FONT}):
        for text in texts:
            text.set_fontfamily([FONT, *others])
    return [character for character, font in fonts.items() if font is None]
