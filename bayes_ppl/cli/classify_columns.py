"""Which columns of a file ``bayes-ppl classify`` learns from, and as what."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.io.tables.cells import MISSING, NO, YES
from bayes_ppl.io.tables.layout import plain
from bayes_ppl.io.tables.sheet import Sheet
from bayes_ppl.naive_bayes.labelled import listed
from bayes_ppl.naive_bayes.text import Corpus

MOST_CLASSES = 200
#: The most held-out probabilities, rows times classes, that are kept.
MOST_PROBABILITIES = 50_000_000
#: A column needs more distinct values than this to pass for the names of the rows.
FEWEST_NAMES = 20
IDENTIFIER = re.compile(r"(?i:(^|[\W_])id$|^(index|row_?(n\w*)|unnamed: 0)$)|[a-z]I[dD]$")
NUMERAL = re.compile(r"[+-]?[$€£]?(0|[1-9]\d*)([.,]\d+)*\s?[%$€£]?")


def read_target(sheet: Sheet, target: str) -> Array:
    """Return the labels, refusing a column that cannot be classes."""
    names, codes = sheet.groups(target)
    if not 2 <= len(names) <= MOST_CLASSES:
        raise InputError(
            f"--target must name a column of 2 to {MOST_CLASSES} classes; "
            f"got {len(names):,} in {sheet.find(target)!r}: {listed(names, 4)}."
        )
    if len(names) * len(codes) > MOST_PROBABILITIES:
        raise InputError(
            f"rows times classes must be at most {MOST_PROBABILITIES:,}; got {len(names) * len(codes):,}."
        )
    if gaps := [name for name in names if name.lower() in MISSING]:
        sheet.notes.append(f"Taken as a class: {listed(gaps)}. If it marks a missing label, remove its rows.")
    return np.array(names, dtype=object)[codes]


def default_positive(y: Array) -> Any:
    """Return, of two classes, the one that reads as yes, or else the rarer; of more, None."""
    sizes = Counter(y.tolist())
    if len(sizes) != 2:
        return None
    return min(
        sizes, key=lambda name: (name.lower() not in ("1", "yes", "y", "true", "positive"), sizes[name], name)
    )


@dataclass(frozen=True)
class Features:
    """The column of messages, or else the type of each column. ``identifiers`` name the rows."""

    text: str | None
    types: dict[str, str]
    identifiers: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """The columns that are read."""
        return [self.text] if self.text else list(self.types)

    def readings(self) -> list[str]:
        """Return sentences that say which columns are read as numbers, and which as labels."""
        return [
            f"Read as {word}: {listed(names)}."
            for kind, word in (("gaussian", "numbers"), ("categorical", "labels"))
            if (names := [name for name in self.types if self.types[name] == kind])
        ]

    def read(self, sheet: Sheet) -> Any:
        """Return these columns of any sheet, ready for the classifier."""
        if self.text:
            corpus = Corpus.of(sheet.labels(self.text, missing=True))
            if empty := int((np.diff(corpus.counts.indptr) == 0).sum()):
                sheet.notes.append(f"Messages with no word of two or more letters: {empty:,}. They are kept.")
            return corpus
        columns: dict[str, Any] = {}
        for name, kind in self.types.items():
            if kind == "gaussian":
                columns[name] = sheet.numbers(name, missing=True)
                if (infinite := np.isinf(columns[name])).any():
                    raise InputError(
                        f"{sheet.place(name, int(infinite.argmax()))} must be finite; got infinity."
                    )
            else:
                levels, codes = sheet.levels(name, missing=True)
                columns[name] = pd.Categorical.from_codes(codes, levels)
        table = pd.DataFrame(columns)
        if gaps := int(table.isna().sum().sum()):
            sheet.notes.append(f"Missing cells: {gaps:,}. They give no evidence, and their rows are kept.")
        return table

    def read_like(self, sheet: Sheet, training: Sheet, known: Any) -> Any:
        """Return these columns of a sheet to score, by the training rows' decimal mark and levels."""
        numeric = [name for name, kind in self.types.items() if kind == "gaussian"]
        own = set().union(*map(sheet.shown_marks, numeric))
        if len(training.marks) == 1 and own <= training.marks:  # Or else another program wrote this file.
            (sheet.settled,) = training.marks
        table = self.read(sheet)
        for name in (name for name, kind in self.types.items() if kind == "categorical"):
            levels, column = known[name].cat.categories, table[name].cat
            meanings = Counter(map(_meaning, levels))
            spellings = {_meaning(level): level for level in levels if meanings[_meaning(level)] == 1}
            same = [each if each in levels else spellings.get(_meaning(each)) for each in column.categories]
            if new := [each for each, level in zip(column.categories, same, strict=True) if level is None]:
                sheet.notes.append(f"In column {name!r}, new levels give no evidence: {listed(new, 5)}.")
            table[name] = pd.Categorical.from_codes(levels.get_indexer([*same, None])[column.codes], levels)
        return table


def _meaning(level: str) -> str | Decimal:
    """Return what stays of a level when another program saves it: True, TRUE and 1.0 are alike."""
    word = plain(level)
    if word in YES + NO:
        return Decimal(word in YES)
    return Decimal(word.replace(",", ".")) if re.fullmatch(r"[+-]?\d+(\.\d+|,\d\d?)?", word) else word


def _counts_rows(sheet: Sheet, name: str) -> bool:
    """Return whether a column holds each of a run of whole numbers once, which in a sorted file leaks."""
    if len(sheet) <= FEWEST_NAMES:
        return False
    told = len(sheet.notes)
    values = np.sort(sheet.numbers(name, missing=True))
    del sheet.notes[told:]  # They come again when the column is read for use.
    return bool(values[0].is_integer() and (values == values[0] + np.arange(len(values))).all())


def _type_of(sheet: Sheet, name: str) -> str | None:
    """Return a column's type, or None if it only names the rows."""
    numeric, named = sheet.is_numeric(name), bool(IDENTIFIER.search(name))
    if numeric and not named:
        return None if _counts_rows(sheet, name) else "gaussian"
    levels, codes = sheet.levels(name, missing=True)
    if named and len(levels) > FEWEST_NAMES:
        return None
    if (
        not numeric
        and len(levels) > FEWEST_NAMES / 2
        and np.mean([bool(NUMERAL.fullmatch(v)) for v in levels]) >= 0.8
    ):
        try:
            sheet.numbers(name, missing=True)
        except InputError as error:
            raise InputError(f"{error} If the column holds labels, add --categorical {name!r}.") from error
    return None if FEWEST_NAMES < len(levels) == (codes >= 0).sum() else "categorical"


def choose_features(
    sheet: Sheet,
    target: str,
    text: str | None,
    ignore: Sequence[str],
    categorical: Sequence[str],
    numeric: Sequence[str],
) -> Features:
    """Decide what to learn from, and note on the sheet each column that is left out unasked."""
    target, ignored = sheet.find(target), set(map(sheet.find, ignore))
    stated = {sheet.find(name): "categorical" for name in categorical}
    for name in map(sheet.find, numeric):
        if stated.setdefault(name, "gaussian") != "gaussian":
            raise InputError(f"a column must not be both --categorical and --numeric; got {name!r}.")
    others = [name for name in sheet.names if name != target and name not in ignored]
    if text is not None:
        if (text := sheet.find(text)) not in others or stated:
            raise InputError(
                f"--text must not be the target or ignored, nor go with --categorical or --numeric; "
                f"got {text!r}."
            )
        others.remove(text)
        if others:
            sheet.notes.append(f"Only the words of {text!r} are used, not {listed(others)}.")
        return Features(text, {}, tuple(filter(IDENTIFIER.search, others)))
    types = {name: stated.get(name) or _type_of(sheet, name) for name in others}
    identifiers = tuple(name for name, kind in types.items() if kind is None)
    advice = "For a column of messages add --text; to keep one, --categorical or --numeric."
    if len(identifiers) == len(types):
        why = (
            f"{listed(identifiers)} only names the rows. {advice}"
            if identifiers
            else "only the target is left."
        )
        raise InputError(f"there must be a column to learn from; {why}")
    if identifiers:
        sheet.notes.append(f"Left out, as they only name the rows: {listed(identifiers)}. {advice}")
    return Features(None, {name: kind for name, kind in types.items() if kind}, identifiers)
