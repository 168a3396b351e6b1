"""Why a row got its class, and which features tell most about each class."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bayes_ppl.core.display import Displayed, Section
from bayes_ppl.core.inputs import Array, InputError, choice, count
from bayes_ppl.core.table import SHOWN_ROWS, Table, figure
from bayes_ppl.naive_bayes.labelled import listed, plain
from bayes_ppl.naive_bayes.likelihood import Likelihood, Terms


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """The log-odds of one class against another: ``prior`` plus one of ``terms`` for each feature.

    Positive numbers speak for ``towards``. ``ignored`` holds what gave no evidence (missing cells,
    unseen levels, unknown words). All logarithms are natural.
    """

    towards: Any
    against: Any
    prior: float
    features: tuple[str, ...]
    values: tuple[Any, ...]
    terms: Array
    ignored: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def log_odds(self) -> float:
        """The posterior log-odds."""
        return math.fsum([self.prior, *self.terms])

    @property
    def probability(self) -> float:
        """The probability of ``towards``, given that the class is one of these two."""
        return float(expit(self.log_odds))

    def table(self, most: int | None = None) -> Table:
        """Return the prior and terms, largest first, with a running total. Past ``most``, they merge."""
        order = np.argsort(-np.abs(self.terms), kind="stable")
        shown = order if most is None or len(order) <= count("most", most) + 1 else order[:most]
        names = ["(prior)", *(self.features[i] for i in shown)]
        values = [None, *(self.values[i] for i in shown)]
        terms = [self.prior, *self.terms[shown]]
        if rest := len(order) - len(shown):
            names.append(f"({rest:,} smaller terms)")
            values.append(None)
            terms.append(math.fsum(self.terms[order[len(shown) :]]))
        notes = [
            f"Log-odds of {self.towards} against {self.against}: {figure(self.log_odds)}; "
            f"probability {figure(self.probability)}.",
            *self.notes,
        ]
        if self.ignored:
            notes.append(
                f"Ignored: {', '.join(self.ignored[:30])}{', ...' if len(self.ignored) > 30 else ''}"
            )
        columns = {"feature": names, "value": values, "log_odds": terms, "total": np.cumsum(terms)}
        return Table(columns, notes)  # type: ignore[arg-type]

    def _sections(self) -> list[Section]:
        return [[self.table(SHOWN_ROWS // 3)]]


def explain_terms(
    terms: Terms, log_prior: Array, classes: Array, pair: tuple[int, int], names: Sequence[Any]
) -> Explanation:
    """Return the explanation of the first class of ``pair`` against the second."""
    a, b = pair
    if a == b or log_prior[a] == log_prior[b] == -np.inf:
        raise InputError(
            f"towards and against must be two classes, not both of prior 0; got {listed(classes[[a, b]])}."
        )
    prior = float(log_prior[a] - log_prior[b])
    finite, vetoes = terms.scores
    weights = finite[a] - finite[b]
    notes = []
    if vetoes is not None and math.isfinite(prior):
        net = vetoes[b] - vetoes[a]
        if (net > 0).any() and (net < 0).any():
            notes.append(
                "Zero counts give both classes zero likelihood. The class with fewer zeros wins, as it would "
                "with very little smoothing; zeros that cancel show their finite part."
            )
        if lead := np.sign(np.round(net.sum(), 9)):
            weights = np.where(np.sign(net) == lead, lead * np.inf, weights)
    return Explanation(
        towards=plain(classes[a]),
        against=plain(classes[b]),
        prior=prior,
        features=tuple("(length)" if j < 0 else str(names[j]) for j in terms.columns),
        values=tuple(map(plain, terms.values)),
        terms=weights,
        ignored=tuple(f"{names[j]} ({reason})" for j, reason in terms.skipped),
        notes=tuple(notes),
    )


def rank_features(
    likelihood: Likelihood, prior: Array, classes: Array, names: Sequence[Any], most: int, by: str
) -> Table:
    """Return the ``most`` features that speak most for each class against the rest."""
    most, by = count("most", most, least=1), choice("by", by, ("expected", "evidence"))
    columns: dict[str, list[Any]] = {key: [] for key in ("class", "feature", "when", "evidence", "expected")}
    for k, label in enumerate(classes):
        others = np.arange(len(classes)) != k
        rest = prior * others if prior[others].any() else others
        contrast = likelihood.contrast(k, rest / rest.sum())
        # Ties, as among infinite values, go to the larger value of the other measure.
        keys = (-contrast.evidence, -contrast.expected)
        order = np.lexsort(keys if by == "expected" else keys[::-1])
        for j in order[contrast.evidence[order] > 0][:most]:
            cells = (label, str(names[j]), contrast.signs[j], contrast.evidence[j], contrast.expected[j])
            for column, cell in zip(columns.values(), cells, strict=True):
                column.append(plain(cell))
    note = (
        "evidence: the log-odds added for the class, against the rest, when the feature is as shown. "
        "expected: the feature's share of the Kullback-Leibler divergence of the class from the rest."
    )
    return Table(columns, [note])
