"""The probabilities of several categories, from one label for each observation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs, labels
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.counts import Category
from bayes_ppl.models.conjugate.proportions.dirichlet_prior import DirichletPrior, update
from bayes_ppl.models.conjugate.vectors import VectorPosterior

if TYPE_CHECKING:
    import pymc as pm


class DirichletCategorical(DirichletPrior):
    """Labels drawn from fixed categories, under a Dirichlet prior.

    Left out, ``categories`` are the labels seen, sorted. The posterior's ``predictive()`` is the
    distribution of the next label's position in ``categories``.

    Examples
    --------
    >>> posterior = DirichletCategorical(x=["a", "b", "a"], categories=["a", "b", "c"]).solve()
    >>> posterior.predictive().pmf([0, 1, 2]).round(4).tolist()
    [0.5, 0.3333, 0.1667]
    """

    x: Column = field("data", "labels", None, "the label of each observation")

    outcome = "x"
    equations = (
        r"\theta \sim \mathrm{Dirichlet}(\alpha)",
        r"x_i \mid \theta \sim \mathrm{Categorical}(\theta)",
    )
    #: Each observation's position in ``categories``; set on the instance.
    _positions: ClassVar[Array]

    def _settle(self) -> None:
        codes, seen = labels.encode("x", self.x, spell=labels.text)
        if self.categories is None:
            distinct = labels.factorize(labels.column("x", self.x))[1]
            numeric = all(isinstance(label, int | float | np.number) for label in distinct)
            names = tuple(dict.fromkeys(map(labels.text, sorted(distinct, key=None if numeric else str))))
        else:
            order, names = labels.encode("categories", self.categories, spell=labels.text)
            inputs.labels("categories", [names[i] for i in order], len(order))
        position = {name: i for i, name in enumerate(names)}
        if unknown := [label for label in seen if label not in position]:
            raise InputError(
                f"x must hold only labels in categories; got {unknown[0]!r}. List them all from the start."
            )
        x = np.array(seen, dtype=object)[codes]
        x.flags.writeable = False
        self._set(
            x=x, categories=names, _positions=np.array([position[each] for each in seen], np.intp)[codes]
        )
        super()._settle()

    @classmethod
    def example(cls) -> Self:
        categories = ["bus", "car", "foot"]
        x = np.random.default_rng(0).choice(categories, 30, p=[0.3, 0.5, 0.2])
        return cls(x=x, categories=categories, alpha=[2, 3, 1.5])

    @property
    def observed(self) -> Array:
        """Each observation's position in ``categories``."""
        return self._positions.astype(float)

    def with_observed(self, observed: Array) -> Self:
        return self.replace(x=np.array(self.categories, dtype=object)[np.asarray(observed, dtype=np.intp)])

    def _totals(self) -> Array:
        return np.bincount(self._positions, minlength=len(self.categories))

    def solve(self) -> Posterior:
        """Return the posterior: with N the count of each label, ``theta | x ~ Dirichlet(alpha + N)``."""
        alpha = update(self.alpha, self._totals())
        return self._posterior(lambda: Category(alpha / alpha.sum()), kind=VectorPosterior, alpha=alpha)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"category": self.categories}) as model:
            theta = pm.Dirichlet("theta", a=self._data("alpha"), shape=len(self.categories), dims="category")
            position = {label: float(i) for i, label in enumerate(self.categories)}
            x = pm.Data("x_data", np.array([position[label] for label in self.x]))
            pm.Categorical("x", p=theta, observed=x, shape=x.shape)
        return model

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        yield self._predicted("a new label", posterior.predictive(), x=self.categories[:1])

    def likelihood(self, values: Values) -> Category:
        return Category(values["theta"][:, None, :])

    def residuals(self, data: Array) -> None:
        return None

    def statistics(self) -> dict[str, Statistic]:
        size = len(self.categories)

        def totals(data: Array) -> Array:
            cells = data.astype(np.intp) + size * np.arange(len(data))[:, None]
            return np.bincount(cells.ravel(), minlength=size * len(data)).reshape(-1, size)

        return {
            "largest total": lambda data: totals(data).max(axis=1),
            "smallest total": lambda data: totals(data).min(axis=1),
            "switches of label": lambda data: np.count_nonzero(np.diff(data), axis=1),
        }
