"""Judging a classifier on rows that neither it nor its calibration has seen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from bayes_ppl.core.display import Displayed, Section
from bayes_ppl.core.inputs import Array, InputError, Seed, choice, generator, same_length
from bayes_ppl.core.progress import progress
from bayes_ppl.core.table import Table
from bayes_ppl.decisions.calibration.classifier import (
    CHOICES,
    CalibratedNB,
    log_probabilities,
    prepared,
    raw_log_odds,
)
from bayes_ppl.decisions.calibration.scores import Confusion, brier_score, calibration_error, confusion
from bayes_ppl.decisions.costs import Costs
from bayes_ppl.naive_bayes.folds import assign_folds, copies, take
from bayes_ppl.naive_bayes.labelled import encode_labels, listed, need_two_classes, position

#: The version that gives every row the classes' shares of all rows.
BASE_RATE = "base rate"
#: A classifier that knows nothing gains this many standard errors in about 2% of evaluations.
STANDARD_ERRORS = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Displayed):
    """Held-out predictions for every row, and ``model``, fitted to all rows for later use.

    ``log_probabilities`` has the versions ``"raw"`` and, unless calibration is off, ``"calibrated"``, in
    which each fold's training rows decided whether to calibrate. Methods also take ``"base rate"``.
    ``positive`` is the class that thresholds and costs are about, or None among many classes.
    """

    model: Any
    classes: Array
    y: Array
    log_probabilities: Mapping[str, Array]
    fold: Array
    repeats: int
    positive: Any
    costs: Costs | None

    @property
    def classifier(self) -> Any:
        """The fitted classifier, without its calibration."""
        return self.model.classifier_ if isinstance(self.model, CalibratedNB) else self.model

    @property
    def version(self) -> str:
        """The version that ``model`` gives."""
        return list(self.log_probabilities)[-1]

    @property
    def threshold(self) -> float:
        """The probability of ``positive`` above which a row is flagged."""
        return self.costs.threshold if self.costs else 0.5

    def _logs(self, version: str | None) -> Array:
        if choice("version", version or self.version, (*self.log_probabilities, BASE_RATE)) == BASE_RATE:
            return np.tile(np.log((self.y[:, None] == self.classes).mean(axis=0)), (len(self.y), 1))
        return self.log_probabilities[version or self.version]

    @property
    def beats_base_rate(self) -> bool:
        """Whether its log loss or its accuracy is better than the base rates', beyond chance."""
        truth, ours, base = self.y[:, None] == self.classes, self._logs(None), self._logs(BASE_RATE)
        hits = (self.classes[ours.argmax(axis=1)] == self.y, self.classes[base.argmax(axis=1)] == self.y)
        gains = (np.maximum(ours - base, -1e100)[truth], hits[0].astype(float) - hits[1])
        margin = STANDARD_ERRORS / np.sqrt(len(self.y) - self.repeats)
        # The small constant keeps rounding from passing for a gain.
        return any(gain.mean() > margin * gain.std() + 1e-9 for gain in gains)

    def probabilities(self, version: str | None = None) -> Array:
        """Return the held-out probability of each class for each row."""
        return np.exp(self._logs(version))

    def decide(self, probabilities: Array) -> Array:
        """Return the most probable class of each row or, given costs, the one that costs least."""
        if self.positive is None:
            return self.classes[probabilities.argmax(axis=1)]
        k = position("positive", self.positive, self.classes)
        return self.classes[np.where(probabilities[:, k] > self.threshold, k, 1 - k)]

    def outcomes(self, version: str | None = None) -> tuple[Array, Array]:
        """Return whether each row is positive, and its probability of that.

        Among many classes, return whether the most probable class is right, and its probability.
        """
        shares = self.probabilities(version)
        if self.positive is None:
            return self.decide(shares) == self.y, shares.max(axis=1)
        return self.y == self.positive, shares[:, position("positive", self.positive, self.classes)]

    def confusion(self, version: str | None = None) -> Confusion:
        """Return the confusion matrix of the held-out decisions."""
        return confusion(self.y, self.decide(self.probabilities(version)))

    def scores(self, version: str | None = None) -> dict[str, float]:
        """Return the held-out metrics. Among many classes the Brier score sums over the classes."""
        logs, pair = self._logs(version), self.outcomes(version)
        truth, matrix = self.y[:, None] == self.classes, self.confusion(version)
        many = self.positive is None
        scores = {
            "accuracy": matrix.accuracy,
            "log_loss": -logs[truth].mean(),
            "brier_score": ((np.exp(logs) - truth) ** 2).sum(axis=1).mean() if many else brier_score(*pair),
            "calibration_error": round(calibration_error(*pair), 14),  # The base rates' is 0, not 1e-17.
        }
        if not many:
            own = matrix.by_class().row(self.positive)
            scores |= {"precision": own["precision"], "recall": own["recall"]}
        if self.costs:
            scores["expected_cost"] = self.costs.expected(*pair)
        return {name: float(value) for name, value in scores.items()}

    def table(self) -> Table:
        """Return the held-out metrics of each version, beside those of quoting the base rates."""
        versions = {version: self.scores(version) for version in (*self.log_probabilities, BASE_RATE)}
        columns = {version: list(scores.values()) for version, scores in versions.items()}
        note = f"{len(self.y):,} rows, each scored while held out in one of {self.fold.max() + 1} folds."
        if self.repeats:
            note += f" {self.repeats:,} repeat another row, and were held out with it."
        if not self.beats_base_rate:
            note += " The classifier has learnt nothing: it does no better than the base rates."
        return Table({"metric": [name.replace("_", " ") for name in versions["raw"]], **columns}, [note])

    def _sections(self) -> list[Section]:
        return [[self.table()]]


def evaluate(
    classifier: Any,
    X: Any,
    y: Any,
    *,
    calibration: str | None = "auto",
    positive: Any = None,
    costs: Costs | None = None,
    folds: int = 5,
    groups: Any = None,
    seed: Seed = 0,
) -> Evaluation:
    """Cross-validate a classifier with its calibration, which is fitted inside each fold's training rows.

    Parameters
    ----------
    classifier, X, y
        One of this package's classifiers, or a ``Pipeline`` that ends in one; the rows; their classes.
    calibration : str or None
        A ``method`` of ``CalibratedNB``, or None for the raw probabilities alone.
    positive, costs : optional
        Of two classes, the one to find (by default the second), and the ``Costs`` of the two mistakes.
    folds, groups, seed : optional
        Rows of one of ``groups``, or by default identical rows, share one of the ``folds``.

    Returns
    -------
    Evaluation
        Each row's held-out probabilities, their metrics, and the model fitted to all rows.
    """
    X = prepared(classifier, X)
    classes, codes = encode_labels(y)
    need_two_classes(classes)
    same_length(X=range(X.shape[0] if hasattr(X, "shape") else len(X)), y=codes)
    if calibration is not None:
        choice("calibration", calibration, CHOICES)
    if not isinstance(costs, Costs | None):
        raise InputError(f"costs must be a Costs(false_positive=..., false_negative=...); got {costs!r:.60}.")
    if len(classes) == 2:
        positive = classes.tolist()[1 if positive is None else position("positive", positive, classes)]
    elif costs or positive is not None:
        raise InputError(f"costs and positive need exactly two classes; got {listed(classes)}.")
    y, rng = classes[codes], generator(seed)
    distinct, groups = encode_labels(copies(X, y, classifier) if groups is None else groups, "groups")
    fold = assign_folds(y, groups, folds, rng)
    used = int(fold.max()) + 1

    def fitted(rows: Array) -> Any:
        if calibration is None:
            return clone(classifier).fit(take(X, rows), y[rows])
        model = CalibratedNB(classifier, method=calibration, folds=folds, seed=int(rng.integers(2**32)))
        return model.fit(take(X, rows), y[rows], groups[rows])

    logs = {name: np.empty((len(y), len(classes))) for name in ["raw", "calibrated"][: 1 + bool(calibration)]}
    with progress("Fitting classifiers", used + 1) as advance:
        final = fitted(np.arange(len(y)))
        advance(1)
        for f in range(used):
            model, test = fitted(np.flatnonzero(fold != f)), np.flatnonzero(fold == f)
            held, inner = take(X, test), model.classifier_ if calibration else model
            logs["raw"][test] = log_probabilities(raw_log_odds(inner, held))
            if calibration:
                logs["calibrated"][test] = model.predict_log_proba(held)
            advance(1)
    return Evaluation(final, classes, y, logs, fold, len(y) - len(distinct), positive, costs)
