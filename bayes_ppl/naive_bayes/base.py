"""The classifier that every kind of Naive Bayes shares: learning, prediction and explanation."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from bayes_ppl.core.inputs import Array, InputError, labels
from bayes_ppl.core.table import Table
from bayes_ppl.naive_bayes.blocks import spans
from bayes_ppl.naive_bayes.explanation import Explanation, explain_terms, rank_features
from bayes_ppl.naive_bayes.labelled import Labelled, encode_labels, listed, need_two_classes, position
from bayes_ppl.naive_bayes.likelihood import Likelihood, Scores, with_vetoes
from bayes_ppl.naive_bayes.posterior import log_odds, log_posterior, posterior, settle
from bayes_ppl.naive_bayes.priors import class_prior
from bayes_ppl.naive_bayes.reading import one_row, read_numbers
from bayes_ppl.numerics.threads import run_all


@lru_cache(maxsize=1)
def _numbered(size: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(size))


class NaiveBayes(ClassifierMixin, BaseEstimator):
    """A prior over classes times a likelihood in which features are independent given the class.

    A subclass says how to tally rows (``_count``; tallies add with ``+``) and how a tally becomes a
    ``Likelihood`` (``_estimate``).
    """

    _prior_name = "class_prior"
    _stated = False
    _likelihood: Any
    n_features_in_: int

    def _read(self, X: Any, reset: bool) -> Any:
        return read_numbers(self, X, reset)

    def _read_batch(self, X: Any, first: bool) -> Any:
        return self._read(X, reset=first)

    def _count(self, data: Any, rows: Labelled) -> Any:
        raise NotImplementedError

    def _estimate(self, tally: Any) -> Likelihood:
        raise NotImplementedError

    def _extent(self, data: Any) -> Any:
        """Return the matrix whose size decides how ``data`` is cut into blocks."""
        return data

    def _default_prior(self, class_count: Array) -> Array:
        return class_count if getattr(self, "fit_prior", True) else np.ones(len(class_count))

    def _set_prior(self, classes: Array, class_count: Array) -> None:
        given = getattr(self, self._prior_name)
        shares = (
            self._default_prior(class_count)
            if given is None
            else class_prior(self._prior_name, given, classes)
        )
        self.class_prior_ = shares / shares.sum()
        with np.errstate(divide="ignore"):
            self.class_log_prior_ = np.log(self.class_prior_)

    def _adopt(self, classes: Array, class_count: Array, tally: Any) -> Self:
        """Become the model of a tally. Nothing changes if a setting is refused."""
        if not class_count.any():
            raise InputError("sample_weight must hold a weight above zero; got all zeros.")
        for name in ("fit_prior", "force_alpha", "norm"):
            if not isinstance(flag := getattr(self, name, True), bool | np.bool_):
                raise InputError(f"{name} must be True or False; got {name}={flag!r}.")
        likelihood = self._estimate(tally)
        self._set_prior(classes, class_count)
        self.classes_, self.class_count_, self._tally, self._likelihood = (
            classes,
            class_count,
            tally,
            likelihood,
        )
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows ``X`` and their labels ``y``. A weight of 2 counts a row twice."""
        for name in ("_likelihood", "_stated", "classes_"):
            self.__dict__.pop(name, None)
        data = self._read(X, reset=True)
        classes, codes = encode_labels(y)
        rows = Labelled.checked(codes, sample_weight, len(classes), data.shape[0])
        need_two_classes(classes)
        totals = rows.totals()
        if totals.any():
            need_two_classes(classes[totals > 0], "the rows with a sample_weight above zero")
        self._adopt(classes, totals, self._count(data, rows))
        if hasattr(self._likelihood, "check"):  # For faults that only further batches could mend.
            self._likelihood.check()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, as if all batches were one fit. The first needs ``classes``."""
        first = not self.__sklearn_is_fitted__()
        if self._stated:
            raise InputError("partial_fit needs counts to add to; this classifier has stated probabilities.")
        if first and classes is None:
            raise InputError("classes must be given on the first call to partial_fit; got classes=None.")
        known = self.classes_ if classes is None else encode_labels(classes, "classes")[0]
        need_two_classes(known, "classes")
        if not first and known.tolist() != self.classes_.tolist():
            raise InputError(f"classes must stay {listed(self.classes_)}; got {listed(known)}.")
        data = self._read_batch(X, first)
        seen, codes = encode_labels(y)
        codes = np.array([position("y", label, known) for label in seen], dtype=np.int32)[codes]
        rows = Labelled.checked(codes, sample_weight, len(known), data.shape[0])
        tally = self._count(data, rows)
        if first:
            return self._adopt(known, rows.totals(), tally)
        return self._adopt(known, self.class_count_ + rows.totals(), self._tally + tally)

    @staticmethod
    def _stated_classes(prior: Mapping[Any, float]) -> Array:
        if not isinstance(prior, Mapping):
            raise InputError(f"prior must map each class to its probability; got prior={prior!r:.60}.")
        classes = encode_labels(list(prior), "prior")[0]
        need_two_classes(classes, "prior")
        return classes

    def _state(self, prior: Mapping[Any, float], tally: Any, size: int, features: Any) -> Self:
        """Become the model of a tally that holds stated probabilities in place of counts."""
        classes = self._stated_classes(prior)
        shares = class_prior("prior", prior, classes)
        setattr(self, self._prior_name, shares)
        self._stated, self.n_features_in_ = True, size
        if features is not None:
            self.feature_names_in_ = np.array(labels("features", features, size), dtype=object)
        return self._adopt(classes, shares, tally)

    def __sklearn_is_fitted__(self) -> bool:
        return "_likelihood" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _need_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _predict(self, X: Any, finish: Callable[[Scores, Array], Array]) -> Array:
        self._need_fit()
        return self._apply(self._read(X, reset=False), finish)

    def _apply(self, data: Any, finish: Callable[[Scores, Array], Array]) -> Array:
        """Return ``finish(scores, log prior)``, whose last axis is the rows, for all rows, block by block."""
        score, log_prior = self._likelihood.scorer(data), self.class_log_prior_[:, None]
        first, *rest = spans(self._extent(data), len(log_prior))
        head = finish(score(first), log_prior).T
        if not rest:
            return np.ascontiguousarray(head)
        result = np.empty((data.shape[0], *head.shape[1:]), head.dtype)
        result[first] = head

        def fill(rows: slice) -> None:
            result[rows] = finish(score(rows), log_prior).T

        run_all(fill, rest)
        return result

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        best = self._predict(X, lambda scores, prior: settle(scores, prior).argmax(axis=0))
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class (columns, as in ``classes_``) for each row."""
        return self._predict(X, posterior)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the log probability of each class for each row."""
        return self._predict(X, log_posterior)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """Return log P(class) + log P(row | class), leaving out the multinomial coefficient."""
        return self._predict(X, lambda s, prior: np.where(prior > -np.inf, with_vetoes(s), 0) + prior)

    def predict_log_odds(self, X: Any) -> Array:
        """Return the log-odds of the second of two classes, or of each of many against the rest.

        These keep their order where probabilities round to 0 or 1, so calibrate and rank by them.
        """
        return self._predict(X, log_odds)

    def vetoed(self, X: Any) -> Array:
        """Return which rows zero counts rule out of every class. The class with fewest vetoes gets them."""
        return self._predict(
            X, lambda s, prior: ((with_vetoes(s) == -np.inf) | (prior == -np.inf)).all(axis=0)
        )

    def rebase(self, prior: Any) -> Self:
        """Return a copy for a population with other base rates, without refitting.

        ``prior`` maps classes to shares, lists them in class order, or is the share of the second of two.
        """
        self._need_fit()
        rebased = copy.copy(self)
        setattr(rebased, self._prior_name, class_prior("prior", prior, self.classes_))
        rebased._set_prior(self.classes_, self.class_count_)
        return rebased

    def _names(self, names: Sequence[Any] | None) -> Sequence[Any]:
        size = self.n_features_in_
        if names is None:
            return vars(self)["feature_names_in_"] if "feature_names_in_" in vars(self) else _numbered(size)
        if len(names) != size:
            raise InputError(f"names must have one name for each of {size} features; got {len(names)}.")
        return list(names)

    def explain(
        self, row: Any, *, towards: Any = None, against: Any = None, names: Sequence[Any] | None = None
    ) -> Explanation:
        """Split one row's log-odds into the prior and a term for each feature.

        With two classes the log-odds are those of the second; with more, of the winner against the
        runner-up. ``towards`` and ``against`` choose other classes, and ``names`` names the features.
        """
        self._need_fit()
        data = self._read(one_row(row, getattr(self, "feature_names_in_", None)), reset=False)
        if data.shape[0] != 1:
            raise InputError(f"row must be one row; got {data.shape[0]} rows.")
        ranking = np.argsort(-self._apply(data, settle)[0], kind="stable").tolist()
        ranking = [1, 0] if len(ranking) == 2 else ranking
        b = None if against is None else position("against", against, self.classes_)
        a = (
            next(k for k in ranking if k != b)
            if towards is None
            else position("towards", towards, self.classes_)
        )
        b = next(k for k in ranking if k != a) if b is None else b
        terms = self._likelihood.terms(data)
        return explain_terms(terms, self.class_log_prior_, self.classes_, (a, b), self._names(names))

    def telling_features(
        self, most: int = 10, *, by: str = "expected", names: Sequence[Any] | None = None
    ) -> Table:
        """Return the features that speak most for each class against the rest.

        ``by="evidence"`` ranks by the log-odds that a feature adds when seen, however seldom that is.
        """
        self._need_fit()
        return rank_features(self._likelihood, self.class_prior_, self.classes_, self._names(names), most, by)
