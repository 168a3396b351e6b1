"""A hierarchy's table and predictions, worked out again from their definitions for ``compare``."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import optimize

from bayes_ppl.core.answers import Answer, Derived, Expectation, Recomputed, Unchecked
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.hierarchical.pooling import PooledPosterior

#: Of more groups than this, an evenly spaced sample is checked against draws.
_MOST_GROUPS = 100
#: A maximum may be missed by this much log likelihood, which is about a thousandth of a standard error.
_SHORTFALL = 1e-6


class Definitions(ABC):
    """The groups' data, and the textbook formula of each quantity. ``spread`` is the sd between groups."""

    #: Each group's own estimate; NaN if it has no data.
    raw: Array
    #: The argument of ``predictive`` that says how precise the further data are, and a value to check.
    design: dict[str, float]
    #: What ``log_likelihood`` may lose to terms that cancel.
    rounding = 0.0

    @abstractmethod
    def weight(self, mean: float, spread: float) -> Array:
        """Return the weight that each group gives a population that is known."""

    @abstractmethod
    def drawn_weight(self, values: Values, groups: Array) -> Array:
        """Return the same for some ``groups``, at each draw."""

    @abstractmethod
    def pooled(self) -> float:
        """Return the estimate of one value shared by all groups."""

    @abstractmethod
    def by_moments(self) -> tuple[float, float]:
        """Return the mean and the spread that explain the scatter; NaN if none do."""

    @abstractmethod
    def log_likelihood(self, mean: float, spread: float) -> float:
        """Return the marginal log likelihood, up to a constant; NaN if it has no maximum."""

    @abstractmethod
    def new_group(self, values: Values, rng: np.random.Generator) -> Array:
        """Draw theta in a new group, once for each draw of the population."""

    @abstractmethod
    def observe(self, theta: Array, values: Values, rng: np.random.Generator) -> Array:
        """Draw further data of the given ``design``, once for each ``theta``."""

    def answers(self, posterior: PooledPosterior) -> Iterator[Answer]:
        """Yield the columns of the pooling table, the new group and the predictive distributions."""
        table, size = posterior.pooling(), len(self.raw)
        some = np.unique(np.linspace(0, size - 1, _MOST_GROUPS).round().astype(int))
        yield Expectation("shrinkage", table["shrinkage"][some], lambda v, _: self.drawn_weight(v, some))
        theta = posterior["theta"]
        yield Recomputed("the table's full Bayes estimates", table["full_bayes"], theta.mean())
        yield Recomputed("the table's sds", table["sd"], theta.std())
        yield Recomputed("no pooling", table["no_pooling"], self.raw)

        if (mover := posterior.furthest_moved) is not None:
            moves = np.abs(self.raw - table["full_bayes"])
            yield Recomputed("the group that moves furthest", moves[mover], np.nanmax(moves))
        if posterior.point_fits["moment_matching"].spread == 0:
            yield Unchecked("the ratio of variances in the note on moment matching")

        best = posterior.point_fits["marginal_likelihood"]
        for name, (mean, spread) in {
            "complete_pooling": (self.pooled(), 0.0),
            "moment_matching": self.by_moments(),
            "marginal_likelihood": (best.mean, best.spread),
        }.items():
            fit, weight = posterior.point_fits[name], self.weight(mean, spread)
            estimates = weight * mean + (1 - weight) * np.nan_to_num(self.raw)
            words = name.replace("_", " ")
            yield Recomputed(words, np.append(table[name], fit.mean), np.append(estimates, mean))
            yield Recomputed(f"the spread by {words}", fit.spread, spread if np.isfinite(mean) else np.nan)
        reached = self.log_likelihood(best.mean, best.spread)
        yield Recomputed("the maximum of the marginal likelihood", reached, self._maximum(reached))

        yield Derived("theta in a new group", posterior.new_group(), self.new_group)
        predictive = partial(posterior.predictive, **self.design)
        yield Derived(
            "the predictive of a new group",
            predictive(),
            lambda v, rng: self.observe(self.new_group(v, rng), v, rng),
        )
        for i in dict.fromkeys([0, size - 1]):
            group = posterior.groups[i]
            yield Derived(
                f"the predictive of group {group}", predictive(group=group), partial(self._again, i)
            )

    def _again(self, group: int, values: Values, rng: np.random.Generator) -> Array:
        return self.observe(values["theta"][:, group], values, rng)

    def _maximum(self, reached: float) -> float:
        """Return the highest log likelihood that a general optimiser finds, if that beats ``reached``."""
        centre = self.pooled()
        found = self.log_likelihood(centre, 0.0)
        if np.isfinite(found) and (unit := np.nanstd(self.raw)) > 0:

            def loss(x: Array) -> float:
                return -self.log_likelihood(centre + unit * x[0], unit * abs(x[1]))

            for start in (1e-4, 0.05, 0.7):
                simplex = start * np.array([[0, 1], [0.1, 1], [0, 0.7]])
                if not np.isfinite(loss(simplex[0])):
                    continue
                options = {"initial_simplex": simplex, "xatol": 1e-6, "fatol": _SHORTFALL}
                found = max(
                    found, -optimize.minimize(loss, simplex[0], method="Nelder-Mead", options=options).fun
                )
        rounding = self.rounding + 1e-8 * len(self.raw) + 1e-12 * abs(found)
        return reached if reached >= found - _SHORTFALL - rounding else found
