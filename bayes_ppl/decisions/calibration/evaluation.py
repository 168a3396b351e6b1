"""Judging a classifier on rows that neither it nor its calibration has seen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import clone

from bayes_ppl.core.display import Displayed, Section
from bayes_ppl.core.inputs import Array, InputError, Seed, choice, generator, probability, same_length
from bayes_ppl.core.progress import progress
from bayes_ppl.core.table import Table
from bayes_ppl.decisions.calibration.classifier import (
    CHOICES,
    CalibratedNB,
    log_probabilities,
    prepared,
    raw_log_odds,
)
from bayes_ppl.decisions.calibration.intervals import Interval, Intervals
from bayes_ppl.decisions.calibration.scores import Confusion, auc, calibration_error, confusion
from bayes_ppl.decisions.costs import Costs
from bayes_ppl.naive_bayes.folds import assign_folds, copies, take
from bayes_ppl.naive_bayes.labelled import encode_labels, listed, need_two_classes, position

#: The version that gives every row the classes' shares of all rows.
BASE_RATE = "base rate"
METRICS = (
    "accuracy",
    "auc",
    "log_loss",
    "brier_score",
    "calibration_error",
    "precision",
    "recall",
    "expected_cost",
)
#: A classifier that knows nothing gains this many standard errors in about 2% of evaluations.
STANDARD_ERRORS = 2.0
#: Probabilities this close, relatively, are tied, so that rounding never decides a row.
TIE = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Displayed):
    """Held-out predictions for every row, and ``model``, fitted to all rows for later use.

    ``log_probabilities`` has the versions ``"raw"`` and, unless calibration is off, ``"calibrated"``, in
    which each fold's training rows decided whether to calibrate. Methods also take ``"base rate"``.
    ``positive`` is the class that thresholds and costs are about, or None among many classes.
    ``groups`` numbers the rows that were held out together: copies, unless the caller ``grouped`` them.
    """

    model: Any
    classes: Array
    y: Array
    log_probabilities: Mapping[str, Array]
    fold: Array
    groups: Array
    grouped: bool
    positive: Any
    costs: Costs | None

    @property
    def repeats(self) -> int:
        """The number of rows that repeat another, and were held out with it."""
        return 0 if self.grouped else len(self.y) - int(self.groups.max()) - 1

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
            return np.tile(np.log(self._truth.mean(axis=0)), (len(self.y), 1))
        return self.log_probabilities[version or self.version]

    @property
    def beats_base_rate(self) -> bool:
        """Whether its log loss or its accuracy is better than the base rates', beyond chance."""
        truth, ours, base = self._truth, self._logs(None), self._logs(BASE_RATE)
        hits = (self.classes[ours.argmax(axis=1)] == self.y, self.classes[base.argmax(axis=1)] == self.y)
        gains = (np.maximum(ours - base, -1e100)[truth], hits[0].astype(float) - hits[1])
        margin = STANDARD_ERRORS / np.sqrt(self.groups.max() + 1)
        # The small constant keeps rounding from passing for a gain.
        return any(gain.mean() > margin * gain.std() + 1e-9 for gain in gains)

    def probabilities(self, version: str | None = None) -> Array:
        """Return the held-out probability of each class for each row."""
        return np.exp(self._logs(version))

    def decide(self, probabilities: Array) -> Array:
        """Return the most probable class of each row or, given costs, the one that costs least.

        A tie goes to the first of many classes, and to the one of two that is not ``positive``.
        """
        if self.positive is None:
            best = probabilities >= (1 - TIE) * probabilities.max(axis=1, keepdims=True)
            return self.classes[best.argmax(axis=1)]
        k = position("positive", self.positive, self.classes)
        flagged = probabilities[:, k] - self.threshold > TIE * self.threshold * (1 - self.threshold)
        return self.classes[np.where(flagged, k, 1 - k)]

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

    @cached_property
    def _truth(self) -> Array:
        return self.y[:, None] == self.classes

    def _ranked(self, version: str | None) -> tuple[Array, Array]:
        """Return columns of truth and of log-odds, which keep their order where probabilities round to 1."""
        logs = self._logs(version)
        if self.positive is not None:
            return self._truth[:, 1:], logs[:, 1:] - logs[:, :1]
        top = logs > np.log(0.5)
        lesser = np.where(top, -np.inf, logs)
        rest = np.where(top, logsumexp(lesser, axis=1, keepdims=True), np.log1p(-np.exp(lesser)))
        return self._truth, logs - rest

    @cached_property
    def _aucs(self) -> dict[str, float]:
        columns = {version: self._ranked(version) for version in self.log_probabilities}
        areas = {version: list(map(auc, truth.T, odds.T)) for version, (truth, odds) in columns.items()}
        return {version: float(np.mean(each)) for version, each in areas.items()} | {BASE_RATE: 0.5}

    @cached_property
    def _intervals(self) -> Intervals:
        return Intervals(self.groups).cross_validated(self.fold, self._truth, self._aucs["raw"])

    def _means(self, version: str | None) -> dict[str, tuple[Array, float, Array | None]]:
        """Return the metrics that are means: each row's term, the most it can be, and the rows that count."""
        logs, many = self._logs(version), self.positive is None
        decided = self.decide(np.exp(logs))
        right, squares = decided == self.y, np.square(np.exp(logs) - self._truth).sum(axis=1)
        means: dict[str, Any] = {
            "accuracy": (right, 1.0, None),
            "log_loss": (-logs[self._truth], np.inf, None),
            "brier_score": (squares, 2.0, None) if many else (squares / 2, 1.0, None),
        }
        if many:
            return means
        happened = self.y == self.positive
        means |= {"precision": (right, 1.0, decided == self.positive), "recall": (right, 1.0, happened)}
        if self.costs:
            each = self.costs.false_negative, self.costs.false_positive
            means["expected_cost"] = (~right * np.where(happened, *each), max(each), None)
        return means

    def scores(self, version: str | None = None) -> dict[str, float]:
        """Return the held-out metrics.

        Among many classes the Brier score sums over the classes, and the AUC is the mean of each class's
        against the rest.
        """
        scores = {
            name: float(terms.mean() if rows is None else terms[rows].mean() if rows.any() else np.nan)
            for name, (terms, _, rows) in self._means(version).items()
        }
        scores["auc"] = self._aucs[version or self.version]
        # The base rates' calibration error is 0, not 1e-17.
        scores["calibration_error"] = round(calibration_error(*self.outcomes(version)), 14)
        return {name: scores[name] for name in METRICS if name in scores}

    def intervals(self, version: str | None = None, confidence: float = 0.95) -> dict[str, Interval]:
        """Return a confidence interval for each of ``scores``, on new rows, or on new groups.

        Parameters
        ----------
        version : str, optional
            "raw", "calibrated" or "base rate"; left out, the one that ``model`` gives.
        confidence : float

        Returns
        -------
        dict
            The lower and upper end, by metric; NaN where the metric is undefined or infinite.
        """
        of, pair = (
            replace(self._intervals, confidence=probability("confidence", confidence)),
            self.outcomes(version),
        )
        found = {name: of.mean(*terms) for name, terms in self._means(version).items()}
        found["auc"] = of.auc(*self._ranked(version))
        found["calibration_error"] = of.calibration_error(*pair, calibration_error(*pair))
        return {name: found[name] for name in METRICS if name in found}

    def by_class(self) -> Table:
        """Return each class's rows, precision and recall, with 95% intervals."""
        decided, of = self.decide(self.probabilities()), self._intervals
        table, right = self.confusion().by_class(), decided == self.y
        columns = {name: table.columns[name] for name in ("class", "rows")}
        for name, rows in ("precision", decided), ("recall", self.y):
            lower, upper = np.transpose([of.mean(right, where=rows == label) for label in columns["class"]])
            columns |= {name: table[name], f"{name}_lower": lower, f"{name}_upper": upper}
        return Table(columns, ["lower and upper bound 95% confidence intervals."])

    def table(self) -> Table:
        """Return the held-out metrics of each version, with intervals, beside those of the base rates."""
        columns: dict[str, Any] = {each: list(self.scores(each).values()) for each in self.log_probabilities}
        intervals = self.intervals()
        columns["lower"], columns["upper"] = np.transpose(list(intervals.values()))
        columns[BASE_RATE] = list(self.scores(BASE_RATE).values())
        note = f"{len(self.y):,} rows, each scored while held out in one of {self.fold.max() + 1} folds."
        if self.grouped:
            note += f" They form {self.groups.max() + 1:,} groups, and each was held out whole."
        if self.repeats:
            note += f" {self.repeats:,} repeat another row, and were held out with it."
        if not self.beats_base_rate:
            note += " The classifier has learnt nothing: it does no better than the base rates."
        names = [name.replace("_", " ").replace("auc", "AUC") for name in intervals]
        bounds = f"lower and upper bound the 95% confidence interval of the {self.version} value."
        return Table({"metric": names, **columns}, [note, bounds])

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
        Rows of one of ``groups``, or by default identical rows, share one of the ``folds``, and the
        intervals allow for their being alike.

    Returns
    -------
    Evaluation
        Each row's held-out probabilities, their metrics with intervals, and the model fitted to all rows.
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
    copied = groups is None
    distinct, groups = encode_labels(copies(X, y) if copied else groups, "groups")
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
    return Evaluation(
        final, classes, y, logs, fold, groups, not copied and len(distinct) < len(y), positive, costs
    )
