"""Multinomial Naive Bayes as a Bayesian model: each class's word probabilities have a Dirichlet posterior."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import softmax

from bayes_ppl.core import inputs
from bayes_ppl.core.alignment import arranged, read
from bayes_ppl.core.answers import Answer, Predicted, Recomputed
from bayes_ppl.core.fields import Column, Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.labels import encode
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import figure
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.distributions.multinomial import DirichletMultinomial, Multinomial
from bayes_ppl.models.conjugate.model import SEVERAL, Conjugate, count_table, unchecked
from bayes_ppl.models.conjugate.proportions.dirichlet_prior import update

if TYPE_CHECKING:
    import pymc as pm

#: Findings describe this many classes.
_MOST_CLASSES = 6


def _count_matrix(name: str, value: Any) -> Array:
    if hasattr(value, "toarray"):
        raise InputError(
            f"{name} must be dense; got a sparse matrix. Pass {name}.toarray() for a few words, "
            "or use bayes_ppl.naive_bayes.MultinomialNB for a whole vocabulary."
        )
    table = count_table(name, value)
    inputs.countable_total(name, table)
    return table


def _concentration(name: str, value: Any) -> float | Array:
    if np.ndim(value) == 0:
        return inputs.positive(name, value)
    table = inputs.positives(name, np.ravel(value), least=1)
    return table.reshape(np.shape(value))


def _numbered(size: int) -> tuple[str, ...]:
    return tuple(f"word {j + 1}" for j in range(size))


class MultinomialNaiveBayes(Conjugate):
    """Word counts of labelled documents, with a Dirichlet prior on each class's word probabilities.

    Labels and document lengths are taken as given. ``alpha`` is one number, one for each word, or one
    for each class and word.

    Examples
    --------
    >>> posterior = MultinomialNaiveBayes(counts=[[3, 0], [0, 3]], labels=["ham", "spam"]).solve()
    >>> posterior["theta"].mean().tolist()
    [[0.8, 0.2], [0.2, 0.8]]
    >>> posterior.classify([[0, 2]]).round(3).tolist()
    [[0.091, 0.909]]
    """

    counts: Column = field(
        "data", "matrix", _count_matrix, "each document's count of each word", axes=("row", "word")
    )
    labels: Column = field("data", "labels", None, "the class of each document")
    words: Names = field("setting", "labels", None, "the names of the words", default=None, names="word")
    classes: Names = field("setting", "labels", None, "all classes, if some have no document", default=None)
    alpha: Any = field(
        "prior", "number", _concentration, "the prior count of each word", default=1.0, axes=("class", "word")
    )

    outcome = "counts"
    equations: ClassVar[tuple[str, ...]] = (
        r"\theta_c \sim \mathrm{Dirichlet}(\alpha)",
        r"x_i \mid \theta \sim \mathrm{Multinomial}(n_i, \theta_{y_i})",
    )

    def _axes_of(self, name: str, value: Any) -> tuple[str | None, ...]:
        flat = name == "alpha" and np.ndim(read(name, value)[0]) == 1
        return ("word",) if flat else super()._axes_of(name, value)

    def _settle(self) -> None:
        size = self.counts.shape[1]
        if size < 2:
            raise InputError(
                f"counts must have a column for each of at least 2 words; got shape {self.counts.shape}."
            )
        codes, seen = encode("labels", self.labels)
        inputs.same_length(counts=self.counts, labels=codes)
        declared = sorted(seen) if self.classes is None else self.classes
        classes = inputs.labels("classes", declared, np.size(declared))
        if unknown := sorted(set(seen) - set(classes)):
            raise InputError(f"labels must be among the classes {', '.join(classes)}; got {unknown[0]!r}.")
        if len(classes) < 2:
            raise InputError(f"labels must hold at least two classes; got {len(classes)}.")
        if np.shape(self.alpha) not in ((), (size,), (len(classes), size)):
            raise InputError(
                f"alpha must be one number, {size} numbers, or {len(classes)} rows of {size}; "
                f"got shape {np.shape(self.alpha)}."
            )
        self._match("class", classes, "classes")
        words = inputs.labels("words", _numbered(size) if self.words is None else self.words, size)
        self._set(labels=tuple(seen[code] for code in codes), classes=classes, words=words)

    @classmethod
    def example(cls) -> Self:
        counts = [[3, 2, 0], [2, 1, 1], [4, 1, 0], [0, 1, 3], [1, 0, 4], [0, 2, 2], [0, 1, 2]]
        return cls(counts=counts, labels=["spam"] * 3 + ["ham"] * 4, words=["cash", "now", "lunch"], alpha=2)

    def solve(self) -> WordPosterior:
        """Return the posterior: with N_c the word totals of class c, ``theta_c ~ Dirichlet(alpha + N_c)``.

        Its ``predictive(length=1)`` is each class's distribution of the counts in a new document.
        """
        alpha = update(self.alpha, self._totals())
        return self._posterior(
            lambda length=1: DirichletMultinomial(inputs.count("length", length), alpha),
            kind=WordPosterior,
            alpha=alpha,
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            alpha = pm.Data("alpha", np.ones((len(self.classes), len(self.words))) * self.alpha)
            theta = pm.Dirichlet("theta", a=alpha)
            owner = pm.Data(
                "class_index", np.array([self.classes.index(c) for c in self.labels], dtype=float)
            )
            lengths = pm.Data("lengths", self.counts.sum(axis=1)).astype("int64")
            observed = pm.Data("counts_data", self.observed)
            pm.Multinomial("counts", n=lengths, p=theta[owner.astype("int64")], observed=observed)
        return model

    def prior_distribution(self) -> Joint:
        alpha = np.broadcast_to(self.alpha, (len(self.classes), len(self.words)))
        coords = {"class": self.classes, "word": self.words}
        return Joint({"theta": Dirichlet(alpha)}, dims={"theta": tuple(coords)}, coords=coords)

    def describe_prior(self) -> str:
        low, high = np.min(self.alpha), np.max(self.alpha)
        alpha = f"{low:.12g}" if low == high else f"{low:.12g} to {high:.12g}"
        return f"theta ~ Dirichlet({alpha} for each of {len(self.words)} words) in each class"

    def answers(self, posterior: Any) -> Iterator[Answer]:
        counts = np.repeat(SEVERAL * np.eye(1, len(self.words)), len(self.classes), axis=0)
        documents = unchecked(self, counts=counts, labels=self.classes).to_pymc()
        yield Predicted("a new document of each class", posterior.predictive(SEVERAL), documents, np.asarray)
        # Polya's urn: a document's words come one at a time, and each adds to its own count.
        words, joint = [0, len(self.words) - 1, 0], []
        for label, prior in zip(self.classes, np.ones_like(counts) * self.alpha, strict=True):
            own = np.array([each == label for each in self.labels], dtype=bool)
            urn = prior + self.counts[own].sum(axis=0)
            chances = [(urn[word] + words[:i].count(word)) / (urn.sum() + i) for i, word in enumerate(words)]
            joint.append((own.sum() if own.size else 1) * np.prod(chances))
        reported = posterior.classify([np.bincount(words)])[0]
        yield Recomputed("a new document's class probabilities", reported, np.divide(joint, sum(joint)))

    def with_batch(self, prior: Mapping[str, Any], data: Mapping[str, Any]) -> Self:
        """Return the model of a further batch, which may name words that were only numbered."""
        named = self.words != _numbered(len(self.words))
        return Conjugate.with_batch(self if named else unchecked(self, words=None), prior, data)

    def likelihood(self, values: Values) -> Multinomial:
        return Multinomial(self.counts.sum(axis=1), values["theta"][:, self._owners()])

    def maximum_likelihood(self) -> dict[str, Array]:
        totals = self._totals()
        lengths = totals.sum(axis=1, keepdims=True)
        return {"theta": totals / lengths} if lengths.all() else {}

    def residuals(self, data: Array) -> None:
        return None

    def statistics(self) -> dict[str, Statistic]:
        """Return statistics that notice words coming in bursts, which the model does not expect."""
        if not len(self.counts):
            return {}
        return {
            "distinct words a document": lambda data: (data > 0).sum(axis=2).mean(axis=1),
            "most repeats of a word": lambda data: data.max(axis=(1, 2)),
        }

    def _owners(self) -> Array:
        index = {label: k for k, label in enumerate(self.classes)}
        return np.array([index[label] for label in self.labels], dtype=np.intp)

    def _totals(self) -> Array:
        totals = np.zeros((len(self.classes), len(self.words)))
        np.add.at(totals, self._owners(), self.counts)
        return totals


class WordPosterior(Posterior):
    """The posterior of the word probabilities, which can also classify new documents."""

    model: MultinomialNaiveBayes
    _earlier_documents: Any = 0

    def _documents(self) -> Array:
        return self._earlier_documents + np.bincount(self.model._owners(), minlength=len(self.model.classes))

    def update(self, **data: Any) -> Self:
        updated = super().update(**data)
        updated._earlier_documents = self._documents()
        return updated

    def classify(self, counts: Any) -> Array:
        """Return each new document's class probabilities under the full posterior predictive.

        The class prior is the share of documents seen in each class, or level if none has been seen.
        """
        if self.model.words != _numbered(len(self.model.words)):
            counts = arranged("counts", counts, [self.model.words])
        table, alpha = _count_matrix("counts", counts)[:, None], self["theta"].parameters()["alpha"]
        if table.shape[2] != alpha.shape[1]:
            raise InputError(
                f"counts must have {alpha.shape[1]} columns, one for each word; got {table.shape[2]}."
            )
        documents = self._documents()
        with np.errstate(divide="ignore"):
            prior = np.log(documents) if documents.any() else 0
        return softmax(DirichletMultinomial(table.sum(axis=2), alpha).logpdf(table) + prior, axis=1)

    def findings(self) -> list[str]:
        mean, sentences = self["theta"].mean(), []
        for k, label in enumerate(self.model.classes[:_MOST_CLASSES]):
            rest = np.delete(mean, k, axis=0).mean(axis=0)
            j = int(np.argmax(mean[k] / rest))
            sentences.append(
                f"The word that most favours {label} is {self.model.words[j]}: its posterior mean "
                f"probability is {figure(mean[k, j])} there, and {figure(rest[j])} elsewhere."
            )
        if len(mean) > _MOST_CLASSES:
            sentences.append(f"For {len(mean) - _MOST_CLASSES:,} more of the classes, see the summary.")
        return sentences
