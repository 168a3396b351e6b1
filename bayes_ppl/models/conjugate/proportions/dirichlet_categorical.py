"""The probabilities of several categories, from one label for each observation."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.distributions.counts import Category
from bayes_ppl.models.conjugate.proportions.dirichlet_prior import DirichletPrior

if TYPE_CHECKING:
    import pymc as pm


def _items(name: str, value: Any) -> list[Any]:
    array = np.asarray(value, dtype=object)
    if not array.ndim or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must be one column of labels; got {name}={value!r:.60}.")
    return np.ma.array(array, mask=np.ma.getmask(value)).ravel().tolist()


def _text(name: str, item: Any) -> str:
    """Return a label as text, in which 2 and 2.0 are the same."""
    if item is None or type(item).__name__ in ("NAType", "NaTType") or item != item:
        raise InputError(f"{name} must have no missing label; got {item!r}.")
    return str(int(item) if isinstance(item, float | np.floating) and item.is_integer() else item)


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
        items = _items("x", self.x)
        try:
            texts = {item: _text("x", item) for item in dict.fromkeys(items)}
        except TypeError as error:
            raise InputError(f"x must be one column of labels; got x={self.x!r:.60}.") from error
        if self.categories is None:
            numeric = all(isinstance(item, int | float | np.number) for item in texts)
            names = list(dict.fromkeys(texts[item] for item in sorted(texts, key=None if numeric else str)))
        else:
            names = [_text("categories", item) for item in _items("categories", self.categories)]
        self._set(categories=inputs.labels("categories", names, len(names)))
        position = {name: i for i, name in enumerate(names)}
        if unknown := [text for text in texts.values() if text not in position]:
            raise InputError(
                f"x must hold only labels in categories; got {unknown[0]!r}. List them all from the start."
            )
        lookup = {item: position[text] for item, text in texts.items()}
        positions = np.fromiter(map(lookup.__getitem__, items), np.intp, len(items))
        labels = np.array(names, dtype=object)[positions]
        labels.flags.writeable = False
        self._set(x=labels, _positions=positions)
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

    def _predictive(self, alpha: Array) -> Callable[..., Category]:
        return lambda: Category(alpha / alpha.sum())

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x = pm.Data("x_data", self.observed)
            pm.Categorical("x", p=self._pymc_prior(model), observed=x, shape=x.shape)
        return model

    def likelihood(self, values: Values) -> Category:
        return Category(values["theta"][:, None, :])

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
