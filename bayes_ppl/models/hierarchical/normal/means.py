"""Group means from raw rows, partly pooled, with the noise unknown."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Factor, Values
from bayes_ppl.core.model import Counterpart, Statistic
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.models.hierarchical.model import coded, spread_statistics
from bayes_ppl.models.hierarchical.normal.base import POPULATION, NormalPopulation
from bayes_ppl.models.hierarchical.normal.empirical import centre_and_scale
from bayes_ppl.models.hierarchical.normal.exact import MeansPosterior
from bayes_ppl.models.hierarchical.normal.noise import SpreadAndNoise
from bayes_ppl.models.hierarchical.normal.spread import Estimates
from bayes_ppl.models.hierarchical.spread_prior import SpreadPrior
from bayes_ppl.numerics.special import centre

if TYPE_CHECKING:
    import pymc as pm


class HierarchicalMeans(NormalPopulation):
    """Group means from raw rows, partly pooled, with the noise unknown.

    This is the one-way random-effects, or varying-intercept, model. A group may have one row.

    Parameters
    ----------
    x : array_like
        The measurement in each row.
    groups : array_like
        The group of each row. The groups are put in sorted order.
    prior_mean, prior_sd, spread_scale, spread_prior : optional
        As for ``HierarchicalNormal``. Left out, they follow the groups' means and the sd within groups.
    noise_scale : float, optional
        The median of the half-Cauchy prior of ``noise_sd``. Left out, it is the sd of all rows.

    Examples
    --------
    >>> model = HierarchicalMeans(x=[4.1, 5.0, 4.4, 6.2, 6.9, 5.5], groups=["a", "a", "a", "b", "b", "c"])
    >>> model.solve()["theta"].mean().round(1)
    array([4.6, 6.4, 5.5])
    """

    x: Column = field("data", "column", inputs.numbers, "the measurement in each row")
    groups: Any = field("data", "labels", None, "the group of each row")
    noise_scale: Defaulted = field(
        "prior", "number", inputs.positive, "the prior median of the sd within groups", default=None
    )

    outcome = "x"
    equations = (
        *POPULATION,
        r"\sigma \sim \mathrm{HalfCauchy}(B)",
        r"x_i \mid \theta, \sigma \sim \mathrm{Normal}(\theta_{g_i}, \sigma^2)",
    )
    #: The number of each row's group, and each group's size and mean, and the scatter about those means.
    _codes: ClassVar[Array]
    _summary: ClassVar[tuple[Array, Array, float]]

    def _settle(self) -> None:
        codes, names = coded(self.groups, x=self.x)
        sizes, first = np.bincount(codes).astype(float), np.empty(len(names))
        # Measured from one of its own rows, a group keeps its digits under any offset.
        first[codes] = self.x
        gaps = self.x - first[codes]
        shifts = np.bincount(codes, gaps) / sizes
        scatter = float(np.square(gaps - shifts[codes]).sum())
        if not scatter > inputs.LARGEST_NUMBER**-2:
            got = "one row in each" if len(names) == len(codes) else "equal values in each"
            raise InputError(
                "x must vary within some group, or the noise cannot be "
                "separated from the spread between groups; "
                f"got {got}. If you know the standard errors, use HierarchicalNormal."
            )
        groups = np.array(names, dtype=object)[codes]
        groups.flags.writeable = False
        self._set(groups=groups, _codes=codes, _summary=(first + shifts, sizes, scatter))
        self._set_groups(names, len(names))
        if None in (self.prior_mean, self.prior_sd, self.spread_scale):
            noise = math.sqrt(scatter / (len(codes) - len(names)))
            mean, scale = centre_and_scale(Estimates(first + shifts, noise / np.sqrt(sizes)))
            self._scale_prior(mean, math.hypot(scale, noise))
        self._scale(noise_scale=math.sqrt(centre(self.x)[1] / (len(codes) - 1)))

    @classmethod
    def example(cls) -> Self:
        return cls(
            x=[4.1, 5.0, 4.4, 3.6, 6.2, 6.9, 5.4, 5.5, 4.9, 5.8, 3.9, 5.1, 4.6, 6.0],
            groups=list("AAAABBBCDDEEEF"),
            prior_mean=5,
            prior_sd=2,
            spread_scale=0.8,
            noise_scale=0.5,
        )

    def solve(self) -> MeansPosterior:
        """Return the posterior, by quadrature over the two sds; given those, everything is Normal.

        Its ``predictive(rows=1, group=None)`` is the distribution of the mean of further rows.
        """
        means, sizes, _ = self._summary
        return MeansPosterior(
            self, means, sizes, SpreadAndNoise(*self._summary, self._prior, self.noise_scale)
        )

    def to_pymc(self) -> pm.Model:
        from bayes_ppl.models.hierarchical.normal.pymc_model import textbook_rows

        return textbook_rows(self.x, self.groups, self._names, self._prior, self.noise_scale)

    def counterpart(self) -> Counterpart:
        from bayes_ppl.models.hierarchical.normal.pymc_model import collapsed_rows

        return collapsed_rows(self.x, self.groups, self._names, self._prior, self.noise_scale)

    def _population(self) -> dict[str, Factor]:
        noise = SpreadPrior("half-cauchy", self.noise_scale).distribution()
        return super()._population() | {"noise_sd": noise}

    def _describe_population(self) -> str:
        return f"{super()._describe_population()}; noise_sd ~ HalfCauchy({self.noise_scale:.6g})"

    def likelihood(self, values: Values) -> Normal:
        return Normal(values["theta"][:, self._codes], values["noise_sd"][:, None])

    def maximum_likelihood(self) -> dict[str, Array]:
        return {"theta": self._summary[0]}

    def answers(self, posterior: MeansPosterior) -> Iterator[Answer]:
        from bayes_ppl.models.hierarchical.normal.definitions import MeanDefinitions

        return MeanDefinitions(self.x, self.groups, self._names).answers(posterior)

    def statistics(self) -> dict[str, Statistic]:
        """Check the shape of the population by the groups' means, and of the noise by what is left."""
        order, sizes = np.argsort(self._codes, kind="stable"), self._summary[1].astype(int)
        starts, several = np.cumsum(sizes) - sizes, sizes > 1

        def means(data: Array) -> Array:
            return np.add.reduceat(data[:, order], starts, axis=1) / sizes

        def squares(data: Array) -> Array:
            return np.square(data[:, order] - means(data).repeat(sizes, axis=1))

        def largest(data: Array) -> Array:
            each = squares(data)
            return np.sqrt(each.max(axis=1) / each.sum(axis=1) * (sizes - 1).sum())

        def unequal(data: Array) -> Array:
            freedom = sizes[several] - 1
            sds = np.sqrt(np.add.reduceat(squares(data), starts, axis=1)[:, several] / freedom)
            return np.sqrt(
                np.square(sds / np.average(sds, 1, freedom, keepdims=True) - 1) @ freedom / freedom.sum()
            )

        statistics: dict[str, Statistic] = {"largest residual": largest}
        if several.sum() > 1:
            statistics["variation of the groups' sds"] = unequal
        if len(sizes) > 1:
            statistics |= spread_statistics("group mean", means)
        return statistics
