"""What the models of groups share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs, labels
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Factor, Joint, Values
from bayes_ppl.core.model import Model, Statistic

some_counts = partial(inputs.counts, least=1)


class Hierarchy(Model):
    """A ``theta`` for each group, drawn from one population."""

    latent = ("theta",)
    #: The distribution of every ``theta``; its arguments name the population's variables.
    _theta: ClassVar[Callable[..., Distribution]]
    #: The names of the groups; set on the instance.
    _names: ClassVar[tuple[str, ...]]

    def _prior_from(self, **population: Factor) -> Joint:
        dims, coords = {"theta": ("group",)}, {"group": self._names}
        return Joint({**population, "theta": self._theta}, dims=dims, coords=coords)

    def new_groups(self, values: Values) -> dict[str, Distribution]:
        return {"theta": Joint({"theta": self._theta}).given("theta", values)}

    def residuals(self, data: Array) -> None:
        """Return None, as groups have no order."""


def coded(groups: Any, **columns: Array) -> tuple[Array, tuple[str, ...]]:
    """Return the number of each row's group, and the groups' names: sorted, if any has several rows."""
    codes, names = labels.encode("groups", groups, sort=True, spell=labels.text)
    inputs.same_length(**dict(islice(columns.items(), 1)), groups=codes)
    return codes.astype(np.intp), names


def by_group(groups: Any, **columns: Array) -> dict[str, Any]:
    """Return the names of the ``groups``, and each column summed over the rows of each."""
    codes, names = coded(groups, **columns)
    return {"groups": names} | {n: inputs.numbers(n, np.bincount(codes, each)) for n, each in columns.items()}


def spread_statistics(what: str, of_groups: Callable[[Array], Array]) -> dict[str, Statistic]:
    """Return the predictive check's statistics of ``what`` each group has, which ``of_groups`` gives."""
    return {
        "spread between groups": lambda data: of_groups(data).std(axis=1),
        f"lowest {what}": lambda data: of_groups(data).min(axis=1),
        f"highest {what}": lambda data: of_groups(data).max(axis=1),
    }


def rate_statistics(events: str, sizes: Array) -> dict[str, Statistic]:
    """Return those of counts of ``events``, in groups of these ``sizes``."""
    tried = sizes > 0
    rates = spread_statistics("rate", lambda data: data[:, tried] / sizes[tried]) if tried.sum() > 1 else {}
    return {f"total {events}": lambda data: data.sum(axis=1), **rates}
