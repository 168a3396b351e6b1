"""How good predicted probabilities are: proper scores, reliability and the confusion matrix.

``y`` holds 0 and 1, or any labels if ``positive`` names the one that ``probability`` is about.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ppl.core.display import Displayed, Section
from bayes_ppl.core.inputs import Array, InputError, count, same_length
from bayes_ppl.core.table import Table, figure
from bayes_ppl.decisions.outcomes import events, log_odds_column, outcomes
from bayes_ppl.naive_bayes.labelled import encode_labels

MOST_BINS = 10_000


def brier_score(y: Any, probability: Any, *, positive: Any = None) -> float:
    """Return the mean squared gap between the probabilities and what happened."""
    happened, given = outcomes(y, probability, positive)
    return float(np.mean((given - happened) ** 2))


def log_loss(y: Any, probability: Any, *, positive: Any = None) -> float:
    """Return the mean surprise in nats, which is infinite if something given no chance happened."""
    happened, given = outcomes(y, probability, positive)
    with np.errstate(divide="ignore"):
        return float(-np.mean(np.where(happened, np.log(given), np.log1p(-given))) + 0)


def placements(happened: Array, scores: Array) -> Array:
    """Return the share of the other class that each row is rightly ordered against; a tie counts half."""
    levels, level = np.unique(scores, return_inverse=True)
    counts = np.array([np.bincount(level[own], minlength=len(levels)) for own in (~happened, happened)])
    below = (counts.cumsum(axis=1) - counts / 2) / counts.sum(axis=1, keepdims=True)
    return np.where(happened, below[0, level], 1 - below[1, level])


def auc(y: Any, score: Any, *, positive: Any = None) -> float:
    """Return the area under the ROC curve: the chance that a positive row outscores a negative one.

    ``score`` may be probabilities, log-odds or anything else that orders the rows. A tie counts half.

    Examples
    --------
    >>> auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    happened, scores = events(y, positive), log_odds_column(score, "score")
    same_length(y=happened, score=scores)
    if happened.all() or not happened.any():
        raise InputError(
            f"y must hold both classes; got {happened.sum():,} positive rows of {len(happened):,}."
        )
    return float(placements(happened, scores)[happened].mean())


def bin_of(given: Array, bins: int) -> Array:
    """Return which of so many equal bins each probability is in."""
    return np.searchsorted(np.arange(1, bins) / bins, given, side="right")


@dataclass(frozen=True, eq=False, repr=False)
class Reliability(Displayed):
    """Rows sorted into bins of predicted probability. An empty bin has NaN for both shares."""

    edges: Array
    counts: Array
    predicted: Array
    observed: Array

    @property
    def error(self) -> float:
        """The calibration error: the gap between predicted and observed shares, averaged over rows."""
        return float(np.nansum(self.counts * np.abs(self.predicted - self.observed)) / self.counts.sum())

    def table(self) -> Table:
        """Return one row for each bin."""
        bins = [f"{low:.3g} to {high:.3g}" for low, high in zip(self.edges, self.edges[1:], strict=False)]
        columns = {"rows": self.counts, "predicted": self.predicted, "observed": self.observed}
        return Table({"probability": bins, **columns}, [f"Calibration error: {figure(self.error)}."])

    def _sections(self) -> list[Section]:
        return [[self.table()]]


def reliability(y: Any, probability: Any, bins: int = 10, *, positive: Any = None) -> Reliability:
    """Compare predicted with observed shares in equal bins. A bin holds its lower edge, and the last holds 1.

    Examples
    --------
    >>> reliability([0, 1, 1], [0, 0.9, 1], bins=5).counts.tolist()
    [1, 0, 0, 0, 2]
    """
    happened, given = outcomes(y, probability, positive)
    if (bins := count("bins", bins, least=1)) > MOST_BINS:
        raise InputError(f"bins must be at most {MOST_BINS:,}; got bins={bins}.")
    edges, which = np.arange(bins + 1) / bins, bin_of(given, bins)
    counts = np.bincount(which, minlength=bins)
    rows = np.where(counts > 0, counts, np.nan)
    return Reliability(
        edges, counts, np.bincount(which, given, bins) / rows, np.bincount(which, happened, bins) / rows
    )


def calibration_error(y: Any, probability: Any, bins: int = 10, *, positive: Any = None) -> float:
    """Return the gap between predicted and observed shares in equal bins, averaged over rows."""
    return reliability(y, probability, bins, positive=positive).error


@dataclass(frozen=True, eq=False, repr=False)
class Confusion(Displayed):
    """``counts[i, j]`` rows of ``classes[i]`` were predicted to be ``classes[j]``."""

    classes: Array
    counts: Array

    @property
    def accuracy(self) -> float:
        """The share of rows predicted rightly."""
        return float(np.trace(self.counts) / self.counts.sum())

    def table(self) -> Table:
        """Return true classes as rows and predicted ones as columns."""
        columns = {f"predicted {label}": self.counts[:, j] for j, label in enumerate(self.classes)}
        return Table({"true class": self.classes.tolist(), **columns})

    def by_class(self) -> Table:
        """Return each class's rows, precision and recall; NaN where there is nothing to divide by."""
        hits, rows, flagged = np.diag(self.counts), self.counts.sum(axis=1), self.counts.sum(axis=0)
        with np.errstate(invalid="ignore"):
            shares = {"precision": hits / flagged, "recall": hits / rows}
        return Table({"class": self.classes.tolist(), "rows": rows, **shares})

    def _sections(self) -> list[Section]:
        return [[self.table()]]


def confusion(y: Any, predicted: Any) -> Confusion:
    """Count the rows of each true and predicted class."""
    (true, rows), (guessed, columns) = encode_labels(y), encode_labels(predicted, "predicted")
    same_length(y=rows, predicted=columns)
    if not len(rows):
        raise InputError("y must have at least 1 value; got 0.")
    classes, where = encode_labels([*true.tolist(), *guessed.tolist()], "y and predicted")
    where, size = where.astype(np.intp), len(classes)
    cells = where[: len(true)][rows] * size + where[len(true) :][columns]
    return Confusion(classes, np.bincount(cells, minlength=size**2).reshape(size, size))
