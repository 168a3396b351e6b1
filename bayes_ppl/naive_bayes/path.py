"""Cross-validation over smoothing values from one count of the data."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from sklearn.base import clone

from bayes_ppl.core.display import Displayed, Section
from bayes_ppl.core.inputs import Array, InputError, Seed, numbers
from bayes_ppl.core.table import Table
from bayes_ppl.naive_bayes.base import NaiveBayes
from bayes_ppl.naive_bayes.folds import assign_folds, copies, read_once
from bayes_ppl.naive_bayes.labelled import Labelled, encode_labels, position
from bayes_ppl.naive_bayes.posterior import log_posterior
from bayes_ppl.naive_bayes.text import TextNB
from bayes_ppl.numerics.threads import run_all

#: In smaller folds, threads would mostly wait for each other.
THREADED_ROWS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class SmoothingPath(Displayed):
    """Held-out scores at each of ``alphas``, over all rows. Precision and recall are for ``positive``."""

    alphas: Array
    accuracy: Array
    log_loss: Array
    precision: Array
    recall: Array
    positive: Any
    fold: Array

    @property
    def best_alpha(self) -> float:
        """The most accurate value; of several, the one with the least log loss."""
        return float(self.alphas[np.lexsort((self.log_loss, -self.accuracy))[0]])

    def table(self) -> Table:
        """Return one row for each smoothing value."""
        columns = {name: getattr(self, name) for name in ("accuracy", "log_loss", "precision", "recall")}
        note = f"Most accurate: alpha = {self.best_alpha:g}. Precision and recall are for {self.positive}."
        return Table({"alpha": self.alphas, **columns}, [note])

    def _sections(self) -> list[Section]:
        return [[self.table()]]


def _folds(model: Any, data: Any, rows: Labelled, members: list[Array]) -> Iterator[tuple[Any, Any, Any]]:
    """Yield for each fold the classifier, the tally of all other folds, and the fold's own rows."""
    tallies = [model._count(data[own], rows[own]) for own in members]
    for f, own in enumerate(members):
        yield model, reduce(operator.add, tallies[:f] + tallies[f + 1 :]), data[own]


def _text_folds(
    model: Any, data: Any, y: Array, rows: Labelled, members: list[Array]
) -> Iterator[tuple[Any, Any, Any]]:
    """Do the same for messages, where each fold may know only the words of the others."""
    for own in members:
        rest = np.delete(np.arange(data.shape[0]), own)
        inner = model.fit(data[rest], y[rest], rows[rest].weights).classifier_
        yield inner, inner._tally, model.counts(data[own])


def smoothing_path(
    classifier: Any,
    X: Any,
    y: Any,
    alphas: Any = None,
    *,
    folds: int = 5,
    groups: Any = None,
    positive: Any = None,
    sample_weight: Any = None,
    seed: Seed = 0,
) -> SmoothingPath:
    """Cross-validate ``alpha`` without refitting: counts add, so each fold is counted once.

    Rows of one of ``groups`` (by default, identical rows) share a fold. ``alphas`` defaults to 20 values
    from 0.001 to 10, and ``positive`` to the last class. Precision is 1 where nothing is flagged.
    """
    text = isinstance(classifier, TextNB)
    if not text and not (isinstance(classifier, NaiveBayes) and "alpha" in classifier.get_params()):
        raise InputError(f"classifier must be a Naive Bayes classifier that takes alpha; got {classifier!r}.")
    grid = np.geomspace(1e-3, 10, 20) if alphas is None else numbers("alphas", alphas, least=1)
    model = clone(classifier)
    X = read_once(classifier, X)
    data = X if text else model._read(X, reset=True)
    classes, codes = encode_labels(y)
    rows = Labelled.checked(codes, sample_weight, len(classes), data.shape[0])
    flagged = len(classes) - 1 if positive is None else position("positive", positive, classes)
    fold = assign_folds(y, copies(X, y) if groups is None else groups, folds, seed)
    members = [np.flatnonzero(fold == f) for f in range(fold.max() + 1)]
    counted = (
        _text_folds(model, data, classes[codes], rows, members)
        if text
        else _folds(model, data, rows, members)
    )
    sums = np.zeros((4, len(grid)))

    def score(inner: Any, tally: Any, held: Any, totals: Array, own: Labelled, i: int) -> None:
        smoothed = copy.copy(inner)
        smoothed.alpha = grid[i]
        logs = smoothed._adopt(classes, totals, tally)._apply(held, log_posterior)
        guess, loss, weights = logs.argmax(axis=1), -logs[np.arange(len(logs)), own.codes], own.row_weights()
        hits, raised = guess == own.codes, guess == flagged
        sums[:, i] += np.array([hits, np.where(weights > 0, loss, 0), hits & raised, raised]) @ weights

    for f, (own, parts) in enumerate(zip(members, counted, strict=True)):
        work = partial(score, *parts, rows[fold != f].totals(), rows[own])
        run_all(work, range(len(grid)), threaded=len(own) >= THREADED_ROWS)
    hits, loss, caught, raised = sums
    totals = rows.totals()
    precision = np.divide(caught, raised, out=np.ones(len(grid)), where=raised > 0)
    scores = (hits / totals.sum(), loss / totals.sum(), precision, caught / (totals[flagged] or 1))
    return SmoothingPath(grid, *scores, classes.tolist()[flagged], fold)
