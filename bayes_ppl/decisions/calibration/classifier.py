"""A Naive Bayes classifier whose probabilities are calibrated on held-out rows."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from bayes_ppl.core.inputs import Array, InputError, Seed, choice
from bayes_ppl.decisions.calibration.maps import METHODS, Isotonic, Platt, calibrate
from bayes_ppl.naive_bayes.folds import assign_folds, copies, read_once, take
from bayes_ppl.naive_bayes.labelled import encode_labels
from bayes_ppl.naive_bayes.priors import class_prior

CHOICES = ("auto", *METHODS)
#: The log likelihood that each map must gain to be kept. Its two parameters gain 1 by chance on average,
#: and over 4 in under 2% of fits.
LEAST_GAIN = 4.0


def innermost(classifier: Any) -> Any:
    """Return the fitted Naive Bayes classifier itself, from inside a pipeline or a ``TextNB``."""
    last = classifier[-1] if isinstance(classifier, Pipeline) else classifier
    return getattr(last, "classifier_", last)


def prepared(classifier: Any, X: Any) -> Any:
    """Refuse a classifier without log-odds, and return ``X`` in the form that is quickest to refit on."""
    if not hasattr(classifier[-1] if isinstance(classifier, Pipeline) else classifier, "predict_log_odds"):
        raise InputError(
            f"classifier must be a Naive Bayes classifier of this package, or a Pipeline that ends in one; "
            f"got {classifier!r:.60}."
        )
    if isinstance(classifier, type):
        raise InputError(f"classifier must be an instance, such as {classifier.__name__}(); got the class.")
    return read_once(classifier, X)


def raw_log_odds(classifier: Any, X: Any) -> Array:
    """Return log-odds as columns: one for the second of two classes, or one for each of many."""
    if isinstance(classifier, Pipeline):
        X, classifier = classifier[:-1].transform(X) if len(classifier) > 1 else X, classifier[-1]
    log_odds = classifier.predict_log_odds(X)
    return log_odds.reshape(len(log_odds), -1)


def log_probabilities(log_odds: Array) -> Array:
    """Return log probabilities from columns of log-odds against the rest, scaled to sum to 1."""
    if log_odds.shape[1] == 1:
        return log_expit(np.hstack([-log_odds, log_odds]))
    return log_softmax(log_expit(log_odds), axis=1)


def _mapped(maps: list[Platt | Isotonic], raw: Array) -> Array:
    return log_probabilities(np.column_stack([each.log_odds(z) for each, z in zip(maps, raw.T, strict=True)]))


class CalibratedNB(ClassifierMixin, BaseEstimator):
    """Fit ``classifier`` to all rows, and calibrate it on log-odds that each row got while held out.

    Many classes are calibrated each against the rest. Identical rows, or rows of one of the ``groups``
    passed to ``fit``, are held out together. Calibrated probabilities hold at the training rows' base
    rates, whatever prior ``classifier`` has; see ``rebase``.

    Parameters
    ----------
    classifier : estimator
        One of this package's classifiers, or a ``Pipeline`` that ends in one.
    method : str
        ``"platt"``, ``"isotonic"``, or ``"auto"``: Platt's method where it helps the held-out rows.
        Where it does not, ``maps_`` is None and the probabilities are the classifier's own.
    folds, seed : int
        How the rows are dealt out to be held out.
    """

    def __init__(self, classifier: Any, *, method: str = "auto", folds: int = 5, seed: Seed = 0) -> None:
        self.classifier = classifier
        self.method = method
        self.folds = folds
        self.seed = seed

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn the classifier and its calibration from rows ``X`` and their labels ``y``."""
        choice("method", self.method, CHOICES)
        X = prepared(self.classifier, X)
        fitted = clone(self.classifier).fit(X, y)
        classes, codes = encode_labels(y)
        fold = assign_folds(classes[codes], copies(X, y) if groups is None else groups, self.folds, self.seed)
        targets = [1] if len(classes) == 2 else range(len(classes))
        held = np.empty((len(codes), len(targets)))
        for f in range(fold.max() + 1):
            train, test = np.flatnonzero(fold != f), np.flatnonzero(fold == f)
            model = clone(self.classifier).fit(take(X, train), classes[codes[train]])
            held[test] = raw_log_odds(model, take(X, test))
        method = "platt" if self.method == "auto" else self.method
        maps = [calibrate(z, codes == k, method) for z, k in zip(held.T, targets, strict=True)]
        gain = (_mapped(maps, held) - log_probabilities(held))[np.arange(len(codes)), codes].sum()
        self.maps_ = maps if self.method != "auto" or gain > LEAST_GAIN * len(maps) else None
        self.classifier_, self.classes_ = fitted, classes
        rates = np.bincount(codes) / len(codes) if self.maps_ else innermost(fitted).class_prior_
        self.class_prior_ = self._base_rates = rates
        return self

    def rebase(self, prior: Any) -> Self:
        """Return a copy for a population with other base rates, given as to a classifier's ``rebase``."""
        check_is_fitted(self)
        rebased = copy.copy(self)
        rebased.class_prior_ = class_prior("prior", prior, self.classes_)
        return rebased

    def predict_log_proba(self, X: Any) -> Array:
        """Return the calibrated log probability of each class for each row."""
        check_is_fitted(self)
        raw = raw_log_odds(self.classifier_, X)
        logs = _mapped(self.maps_, raw) if self.maps_ else log_probabilities(raw)
        with np.errstate(divide="ignore"):
            return log_softmax(logs + np.log(self.class_prior_ / self._base_rates), axis=1)

    def predict_proba(self, X: Any) -> Array:
        """Return the calibrated probability of each class for each row."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in ``fit``."""
        return self.classifier_.n_features_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.classifier).input_tags
        return tags
