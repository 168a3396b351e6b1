"""Naive Bayes for counts of words: Multinomial and Complement."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from bayes_ppl.core.inputs import Array, InputError, choice, same_length
from bayes_ppl.naive_bayes.base import NaiveBayes
from bayes_ppl.naive_bayes.blocks import Matrix, block_of, cells_of, weighed, with_cells, without_duplicates
from bayes_ppl.naive_bayes.cells import missing_cells
from bayes_ppl.naive_bayes.labelled import Labelled
from bayes_ppl.naive_bayes.likelihood import (
    Contrast,
    Scores,
    Terms,
    each_part,
    log_ratio,
    log_shares,
    pseudo_counts,
    with_vetoes,
)
from bayes_ppl.naive_bayes.priors import distribution, in_class_order
from bayes_ppl.numerics.special import log_rising


def _counts(block: Matrix, rows: Any) -> Matrix:
    """Return a checked block of counts, in which a missing cell adds nothing."""
    missing = missing_cells(block, rows, signed=False)
    return block if missing is None else with_cells(block, np.where(missing, 0, cells_of(block)))


def _entries(block: Matrix, rows: slice) -> Matrix:
    """Return a checked block as a sparse matrix that stores each cell once."""
    return without_duplicates(sparse.csr_array(_counts(block, rows), dtype=np.float64))


def _log_probabilities(counts: Array, added: Any) -> Scores:
    """Return smoothed log shares as words by classes, the layout in which a sparse product is fastest."""
    smoothed = np.add(counts.T, np.asarray(added)[..., None], order="C")
    totals = counts.sum(axis=1) + np.broadcast_to(added, len(smoothed)).sum()
    return log_shares(smoothed, totals, len(smoothed))


class WordWeights:
    """A likelihood in which each occurrence of a word adds a fixed weight to each class."""

    def __init__(self, table: Scores) -> None:
        self.table = table

    def scorer(self, data: Matrix) -> Callable[[slice], Scores]:
        def score(rows: slice) -> Scores:
            block = _counts(block_of(data, rows), rows)
            return each_part(self.table, lambda table: weighed(block, table))

        return score

    def terms(self, row: Matrix) -> Terms:
        cells = sparse.csr_array(row, dtype=np.float64, copy=True)
        cells.sum_duplicates()
        seen = cells.data > 0
        columns, counts = cells.indices[seen], cells.data[seen]
        values = [int(x) if x.is_integer() else x for x in counts]
        skipped = [(j, "missing") for j in cells.indices[np.isnan(cells.data)]]
        return Terms(columns, values, self._weigh(columns, counts), skipped)

    def _weigh(self, columns: Array, counts: Array) -> Scores:
        return each_part(self.table, lambda table: table[columns].T * counts)

    def contrast(self, k: int, rest: Array) -> Contrast:
        shares = np.exp(with_vetoes(self.table))
        own, others = shares[:, k], shares @ rest
        return Contrast(["present"] * len(own), log_ratio(own, others), kl_div(own, others))


class ComplementWeights(WordWeights):
    """Weights that count against a class as far as a word is common outside it."""

    def __init__(self, table: Scores, counts: Array) -> None:
        super().__init__(table)
        self.counts = counts

    def contrast(self, k: int, rest: Array) -> Contrast:
        evidence = with_vetoes(each_part(self.table, lambda table: table[:, k] - table @ rest))
        seen = self.counts[k] > 0
        expected = np.where(seen, evidence, 0) * self.counts[k] / (self.counts[k].sum() or 1)
        return Contrast(["present"] * len(seen), evidence, expected)


class WordUrn(WordWeights):
    """The Dirichlet-multinomial predictive, in which each repeat of a word surprises less than the last."""

    def __init__(self, counts: Array, alpha: Any) -> None:
        super().__init__(_log_probabilities(counts, alpha))
        self.concentration = np.add(counts.T, np.asarray(alpha)[..., None], order="C")
        self.total = self.concentration.sum(axis=0)

    def _weigh(self, columns: Array, counts: Array) -> Scores:
        weights = self.table.finite[columns] * counts[:, None]
        repeated = counts != 1
        weights[repeated] += _reinforcement(self.concentration[columns[repeated]], counts[repeated])
        return Scores(weights.T)

    def scorer(self, data: Matrix) -> Callable[[slice], Scores]:
        def score(rows: slice) -> Scores:
            block = _entries(block_of(data, rows), rows)
            scores = block @ self.table.finite - _reinforcement(self.total, block.sum(axis=1))
            repeated = np.flatnonzero((block.data != 1) & (block.data != 0))
            extra = _reinforcement(self.concentration[block.indices[repeated]], block.data[repeated])
            np.add.at(scores, np.searchsorted(block.indptr, repeated, side="right") - 1, extra)
            return Scores(scores.T)

        return score

    def terms(self, row: Matrix) -> Terms:
        words = super().terms(row)
        length = sum(words.values)
        scores = np.hstack([words.scores.finite, -_reinforcement(self.total, np.array([float(length)])).T])
        return Terms(np.append(words.columns, -1), [*words.values, length], Scores(scores), words.skipped)


def _reinforcement(a: Array, x: Array) -> Array:
    """Return log(a (a + 1) ... (a + x - 1) / a^x): what the urn adds to x draws at a fixed probability."""
    return log_rising(a, x[:, None]) - x[:, None] * np.log(a)


class _CountNB(NaiveBayes):
    def _count(self, data: Matrix, rows: Labelled) -> Array:
        return rows.sums(data, lambda block, where: [_counts(block, where)])[0]

    @property
    def feature_count_(self) -> Array:
        """The weighted count of each feature (columns) in each class (rows)."""
        return self._tally

    @property
    def feature_log_prob_(self) -> Array:
        """What one occurrence of each feature (columns) adds to the score of each class (rows)."""
        return with_vetoes(self._likelihood.table).T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = True
        return tags


class MultinomialNB(_CountNB):
    """Naive Bayes for counts, such as the words of a message.

    ``alpha`` is the Dirichlet prior on each class's word probabilities. ``estimate`` is their posterior
    ``"mean"`` (add alpha), their mode ``"map"`` (add alpha - 1), ``"ml"`` (add nothing), or
    ``"predictive"``, which averages over the whole posterior. ``force_alpha=False`` raises an alpha
    below 1e-10 to that.

    Examples
    --------
    >>> model = MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"])
    >>> model.predict_proba([[0, 1]]).round(2).tolist()
    [[0.2, 0.8]]
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        estimate: str = "mean",
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.estimate = estimate

    def _estimate(self, tally: Array) -> WordWeights:
        added = pseudo_counts(self, tally.shape[1])
        if self.estimate == "predictive":
            return WordUrn(tally, added)
        return WordWeights(_log_probabilities(tally, added))

    @classmethod
    def from_probabilities(
        cls,
        prior: Mapping[Any, float],
        probabilities: Mapping[Any, Any],
        features: Sequence[str] | None = None,
    ) -> Self:
        """Return the classifier in which ``probabilities[label]`` lists that class's word probabilities."""
        classes = cls._stated_classes(prior)
        given = zip(classes.tolist(), in_class_order("probabilities", probabilities, classes), strict=True)
        rows = {f"probabilities[{label!r}]": row for label, row in given}
        table = [distribution(name, row) for name, row in rows.items()]
        same_length(**rows)
        return cls(estimate="ml")._state(prior, np.array(table), len(table[0]), features)


class ComplementNB(_CountNB):
    """Rennie and others' (2003) variant for unbalanced classes: each is judged by the counts of the rest.

    Its scores are not a posterior, so calibrate them before reading them as probabilities. Classes
    start level unless ``class_prior`` is given. ``norm`` scales each class's weights to sum to 1.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        class_prior: Any = None,
        norm: bool = False,
        estimate: str = "mean",
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.class_prior = class_prior
        self.norm = norm
        self.estimate = estimate

    def _default_prior(self, class_count: Array) -> Array:
        return (class_count > 0).astype(np.float64)

    def _estimate(self, tally: Array) -> ComplementWeights:
        choice("estimate", self.estimate, ("mean", "map", "ml"))
        added = pseudo_counts(self, tally.shape[1])
        table = _log_probabilities(tally.sum(axis=0) - tally, added)
        if self.norm and table.vetoes is not None:
            raise InputError(f"norm=True needs smoothing, as a count is zero; got alpha={self.alpha!r:.40}.")
        if self.norm:
            sums = table.finite.sum(axis=0)
            return ComplementWeights(Scores(table.finite / np.where(sums < 0, sums, 1)), tally)
        return ComplementWeights(each_part(table, lambda part: np.negative(part, out=part)), tally)

    @property
    def feature_all_(self) -> Array:
        """The weighted count of each feature in all classes."""
        return self._tally.sum(axis=0)
