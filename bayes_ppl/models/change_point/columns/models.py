"""One change, or any number, in the mean of several Gaussian columns at once."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Derived, Recomputed, Unchecked
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Counterpart, Statistic
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.distributions.multivariate import MultivariateNormal
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.columns.means import Means
from bayes_ppl.models.change_point.columns.posterior import ColumnsChangePosterior, ColumnsPosterior
from bayes_ppl.models.change_point.columns.weighing import ColumnsWeighing, components, noise_covariance
from bayes_ppl.models.change_point.distributions import Bernoulli, Segmentation
from bayes_ppl.models.change_point.recursion import Recursion
from bayes_ppl.models.change_point.rivals import answers
from bayes_ppl.models.change_point.rivals.priors import Source, Stated
from bayes_ppl.models.change_point.rivals.readings import readings
from bayes_ppl.models.change_point.rivals.season import without_season
from bayes_ppl.models.change_point.rivals.weighing import ManyChangesWeighing, OneChangeWeighing
from bayes_ppl.models.change_point.scans import obvious_changes
from bayes_ppl.models.change_point.segments import refuse_rounding, rounding
from bayes_ppl.models.change_point.series import Timed
from bayes_ppl.models.conjugate.gaussian.rows import SQUARE, VECTOR, Tabular, brief, square

if TYPE_CHECKING:
    import pymc as pm

#: The most columns, and the most numbers in all whose components' rivals are refereed.
WIDEST, MOST_REFEREED = 50, 600


class Columns(Timed, Tabular):
    """Rows in time order, with Gaussian noise of known covariance. A row with a missing value is missing."""

    x: Column = field(
        "data",
        "matrix",
        partial(inputs.matrix, missing=True),
        "the columns, in time order",
        axes=("row", "column"),
    )
    covariance: Column = field(
        "setting",
        "matrix",
        square,
        "the covariance of the noise; estimated if left out",
        default=None,
        axes=SQUARE,
    )
    prior_mean: Column = field(
        "prior", "column", inputs.numbers, "the prior mean row", default=None, axes=VECTOR
    )
    prior_count: Defaulted = field(
        "prior", "number", inputs.positive, "how many rows that is worth", default=None
    )

    outcome = "x"
    #: The most rows, to the power ``cost``, times columns: about a minute's work.
    most_work: ClassVar[int]
    cost: ClassVar[int]

    def _settle(self) -> None:
        super()._settle()
        self._check_lengths()
        rows, width = self.x.shape
        if width > WIDEST:
            raise InputError(f"x must have at most {WIDEST} columns; got {width:,}. Is it transposed?")
        if rows**self.cost * width > self.most_work:
            most = int((self.most_work / width) ** (1 / self.cost))
            raise InputError(f"x must have at most {most:,} rows of {width} columns; got {rows:,}.")
        self._vector("prior_mean", width)
        self._square("covariance", width)
        if self.covariance is None:
            enough = len(self.present) > 2 * width + 2
            estimate = (
                noise_covariance(self._adjusted[self.positions]) if enough else np.zeros((width, width))
            )
            self._scale_square(
                "covariance", estimate, f"x has over {2 * width + 2} whole rows, and noise in every column"
            )
        self._require_data("prior_mean")
        self._require_data("prior_count")
        if self.prior_mean is None:
            self._scale(prior_mean=self.present.mean(axis=0))
        if self.prior_count is None:
            away = np.linalg.solve(np.linalg.cholesky(self.covariance), (self.present - self.prior_mean).T)
            self._scale(prior_count=1 / max(1.0, float(np.square(away).mean(axis=0).max())))

    @cached_property
    def observed(self) -> Array:
        return np.where(np.isnan(self.x).any(axis=1, keepdims=True), np.nan, self.x)

    @property
    def positions(self) -> Array:
        return np.flatnonzero(~np.isnan(self.observed[:, 0]))

    @cached_property
    def present(self) -> Array:
        return self.x[self.positions]

    @cached_property
    def _adjusted(self) -> Array:
        if not self.season:
            return self.observed
        return np.column_stack([without_season(each, self.season, None) for each in self.observed.T])

    @cached_property
    def _means(self) -> Means:
        means = Means(self.observed, self.prior_mean, np.linalg.cholesky(self.covariance), self.prior_count)
        refuse_rounding(rounding(means.constant), means.constant)
        return means

    def _sources(self) -> list[Source]:
        """Return each component as a series for the rivals."""
        whitened = Means(self._adjusted, self.prior_mean, self._means.root, 1).whitened
        return [
            Source(
                each,
                self._clock,
                Stated(obvious=max(1, obvious_changes(each[self.positions]))),
                seasonal=bool(self.season),
            )
            for each in components(whitened).T.copy()
        ]

    @abstractmethod
    def _weigh(self) -> ColumnsWeighing | None:
        """Return the changes weighed against their rivals; None without ``rivals``."""

    @abstractmethod
    def _along(self, values: Values) -> Array:
        """Return, for each draw and time, the mean row."""

    @abstractmethod
    def _following(self, values: Values, rng: np.random.Generator) -> Array:
        """Return, for each draw, the mean of one more row."""

    def _pymc_means(self, *names: str, **shape: Any) -> tuple[Any, list[Any]]:
        import pymc as pm

        covariance, centre = pm.Data("covariance", self.covariance), pm.Data("prior_mean", self.prior_mean)
        spread = covariance / pm.Data("prior_count", self.prior_count)
        return covariance, [pm.MvNormal(name, mu=centre, cov=spread, **shape) for name in names]

    def counterpart(self) -> Counterpart:
        self._refuse_long_sampling()
        return Counterpart(self.to_pymc(), sampler="smc")

    def likelihood(self, values: Values) -> MultivariateNormal:
        return MultivariateNormal(self._along(values), self._means.root)

    def log_likelihood(self, values: Values) -> Array:
        return self.likelihood(values).logpdf(np.nan_to_num(self.observed))[:, self.positions]

    def statistics(self) -> dict[str, Statistic]:
        def column(function: Any, j: int) -> Statistic:
            return lambda data: function(data[..., j], axis=1)

        functions = {"variance": np.nanvar, "minimum": np.nanmin, "maximum": np.nanmax}
        return {
            f"{name} of {label}": column(function, j)
            for j, label in enumerate(self.columns[:4])
            for name, function in functions.items()
        }

    def answers(self, posterior: ColumnsPosterior) -> Iterator[Answer]:
        def new(values: Values, rng: np.random.Generator) -> Array:
            means = self._following(values, rng)
            return means + rng.multivariate_normal(
                0 * self.prior_mean, self.covariance, len(means), method="cholesky"
            )

        yield Derived("the predictive distribution", posterior.predictive(), new)
        if (weighing := posterior._weighing) is None:
            yield Recomputed(
                "the changes' places", 1 + posterior.change_probability, 1 + self._by_gap(posterior)
            )
            yield Unchecked("prob_change and the best segmentation")
            return
        yield Unchecked(
            "how the components' evidence is combined into prob_change, and what follows from that"
        )
        for number, part in enumerate(weighing.parts, 1):
            rough = max(each.rounding for each in part.weighing.readings) > answers.MOST_ROUNDING
            if rough or self.x.size > MOST_REFEREED:
                yield Unchecked(f"the rivals of component {number}")
            else:
                yield from answers.evidence(part.weighing, f"component {number}'s rivals")[0]

    def _by_gap(self, posterior: ColumnsPosterior) -> Array:
        if "change" in posterior:
            return posterior["change"].mean()
        return posterior["change_index"].pdf(np.arange(1, len(self.x)))

    def _describe_means(self) -> str:
        return (
            f"each mean ~ Normal({brief(self.prior_mean)}, covariance / {self.prior_count:.6g}), where "
            f"covariance = {brief(self.covariance)}{self._scaled_note()}"
        )


class MultivariateChangePoint(Columns):
    """One change that the columns of ``x`` make together, in their means.

    Left out, the ``covariance`` of the noise follows the differences between neighbouring rows,
    ``prior_mean`` is the mean row, and ``prior_count`` lets the prior reach the furthest row.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([[0, 5], [2, 3]], [30, 20], axis=0))
    >>> MultivariateChangePoint(x=x).solve().best.tolist()
    [30]
    """

    longest_sampled, most_work, cost = 2000, 5_000_000, 1
    equations = (
        r"k \sim \mathrm{Uniform}\{1, \dots, T - 1\}",
        r"\mu_1, \mu_2 \sim \mathrm{Normal}(m, \Sigma / \kappa)",
        r"x_t \sim \mathrm{Normal}(\mu_1, \Sigma) \text{ for } t \le k",
        r"x_t \sim \mathrm{Normal}(\mu_2, \Sigma) \text{ for } t > k",
    )

    @classmethod
    def example(cls) -> Self:
        covariance, means = [[1.0, 0.4], [0.4, 2.0]], np.repeat([[0, 1], [1.2, 0]], [6, 5], axis=0)
        x = means + np.random.default_rng(7).multivariate_normal([0, 0], covariance, 11, method="cholesky")
        return cls(x=x, covariance=covariance, prior_mean=[0.5, 0.3], prior_count=0.4)

    def _joint(self, logs: Array, before: Any, after: Any) -> dict[str, Any]:
        """Return the joint; ``before`` and ``after`` give the start and end of each side of a place."""
        means, gaps, sides = self._means, np.arange(1, len(self.x)), {"mu_before": before, "mu_after": after}

        def given(side: Any, change_index: Array) -> MultivariateNormal:
            return means.given(*side(change_index.astype(np.intp)))

        def marginal(side: Any) -> Any:
            return means.mixed(np.exp(logs), *means.posterior(*side(gaps)))

        return {
            "factors": {"change_index": Tabulated(logs, 1)}
            | {n: partial(given, side) for n, side in sides.items()},
            "marginals": {name: partial(marginal, side) for name, side in sides.items()},
            "dims": dict.fromkeys(sides, VECTOR),
            "coords": {"column": self.columns},
        }

    def solve(self) -> ColumnsChangePosterior:
        """Return the exact posterior, by scoring every place of the change."""
        means, size, gaps = self._means, len(self.x), np.arange(1, len(self.x))
        scores = means.scores(0, gaps) + means.scores(gaps, size)
        logs, total = special.log_softmax(scores), special.logsumexp(scores) - math.log(size - 1)
        locs, factors = means.posterior(gaps, size)
        odds = total - means.scores(0, size)
        return ColumnsChangePosterior(
            self,
            **self._joint(logs, lambda k: (0, k), lambda k: (k, size)),
            textbook=lambda: (np.exp(logs), special.expit([-odds, odds]), gaps[[logs.argmax()]]),
            log_evidence=total + means.constant,
            predictive=lambda: means.mixed(np.exp(logs), locs, 1 + factors),
        )

    def prior_distribution(self) -> Joint:
        gaps = len(self.x) - 1
        return Joint(**self._joint(np.full(gaps, -math.log(gaps)), lambda k: (k, k), lambda k: (k, k)))

    def _weigh(self) -> ColumnsWeighing | None:
        if not self._weighed:
            return None
        screen = len(self.present) > 2000
        each = [
            OneChangeWeighing(readings(replace(source, stated=Stated()), screen=screen), shared=False)
            for source in self._sources()
        ]
        return ColumnsWeighing(each, None, math.log(0.5))

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"column": self.columns}) as model:
            is_before = self._pymc_is_before()
            covariance, sides = self._pymc_means("mu_before", "mu_after", dims="column")
            x = pm.Data("x_data", self.present)
            pm.MvNormal(
                "x", mu=pm.math.where(is_before[:, None], *sides), cov=covariance, observed=x, shape=x.shape
            )
        return model

    def _along(self, values: Values) -> Array:
        old = np.arange(len(self.x)) < values["change_index"][:, None]
        return np.where(old[..., None], values["mu_before"][:, None], values["mu_after"][:, None])

    def _following(self, values: Values, rng: np.random.Generator) -> Array:
        return values["mu_after"]

    def describe_prior(self) -> str:
        return f"change_index uniform; {self._describe_means()}"


class MultivariateManyChanges(Columns):
    """Any number of changes that the columns of ``x`` make together, in their means.

    ``hazard`` is as for ``ManyChanges``, and the rest of the prior as for ``MultivariateChangePoint``.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([[0, 5], [4, 3], [4, 8]], 20, axis=0))
    >>> MultivariateManyChanges(x=x).solve().best.tolist()
    [20, 40]
    """

    hazard: Defaulted = field(
        "prior", "number", inputs.probability, "the chance of a change at each step", default=None
    )

    longest_sampled, most_work, cost = 15, 100_000_000, 2
    latent = ("change", "mu")
    equations = (
        r"c_t \sim \mathrm{Bernoulli}(h), \quad s(t) = \text{the start of the segment that holds } t",
        r"\mu_s \sim \mathrm{Normal}(m, \Sigma / \kappa), \quad x_t \sim \mathrm{Normal}(\mu_{s(t)}, \Sigma)",
    )

    def _settle(self) -> None:
        super()._settle()
        if self.hazard is None:
            self._scale(hazard=self._usual_hazard)

    @cached_property
    def _usual_hazard(self) -> float:
        obvious = (obvious_changes(each) for each in self._adjusted[self.positions].T.copy())
        return max(1, *obvious) / len(self.x)

    @classmethod
    def example(cls) -> Self:
        x = [[0.3, 1.1], [-0.5, 0.2], [2.9, -1.0], [3.4, -2.2], [2.1, -0.4]]
        return cls(x=x, covariance=[[1, 0.3], [0.3, 1.5]], prior_mean=[1, 0], prior_count=0.4, hazard=0.25)

    def _ends(self, change: Array) -> tuple[Array, Array]:
        """Return, for each draw and time, the segment that starts then; it is empty if none does."""
        rows = np.arange(len(self.x))
        following = np.pad(
            np.where(change == 1, rows[1:], rows.size), ((0, 0), (0, 1)), constant_values=rows.size
        )
        ends = np.minimum.accumulate(following[:, ::-1], axis=1)[:, ::-1]
        return rows, np.where(np.pad(change == 1, ((0, 0), (1, 0)), constant_values=True), ends, rows)

    def solve(self) -> ColumnsPosterior:
        """Return the exact posterior over the number and places of changes."""
        means, size, hazard = self._means, len(self.x), self.hazard
        recursion = Recursion(means, hazard / (1 - hazard))

        def by_start() -> Stacked:
            covers = np.exp(recursion.log_steps()) * np.append(recursion.smoothed[0], 1)[:, None]
            weights = np.vstack([np.maximum(1 - covers.sum(axis=0), 0), covers])
            ends = np.arange(size + 1)
            return Stacked(
                [means.mixed(weights[:, i], *means.posterior(i, np.maximum(ends, i))) for i in range(size)]
            )

        def predictive() -> Any:
            starts, _, logs = recursion.ending
            locs, factors = means.posterior(np.append(starts, size), size)
            return means.mixed(np.append((1 - hazard) * np.exp(logs), hazard), locs, 1 + factors)

        return ColumnsPosterior(
            self,
            {
                "change": Segmentation(recursion, lambda change: means.scores(*self._ends(change))),
                "mu": lambda change: means.given(*self._ends(change)),
            },
            lambda: (*recursion.smoothed, recursion.best()),
            marginals={"mu": by_start} if size <= self.longest_sampled else {},
            dims={"change": ["first_new"], "mu": ["start", "column"]},
            coords={
                "first_new": timeline.Labels(self.time, range(1, size)),
                "start": timeline.Labels(self.time, range(size)),
                "column": self.columns,
            },
            log_evidence=recursion.log_total + (size - 1) * math.log1p(-hazard) + means.constant,
            predictive=predictive,
        )

    def prior_distribution(self) -> Joint:
        rows = np.arange(len(self.x))
        return Joint(
            {"change": Bernoulli(1, np.full(rows.size - 1, self.hazard)), "mu": self._means.given(rows, rows)}
        )

    def _weigh(self) -> ColumnsWeighing | None:
        if not self._weighed:
            return None
        stated, screen = None if self.hazard == self._usual_hazard else self.hazard, len(self.present) > 200
        each = [
            ManyChangesWeighing(readings(source, screen=screen), hazard=stated, keep=None)
            for source in self._sources()
        ]
        log_none = (len(self.x) - 1) * math.log1p(-stated) if stated else math.log(0.5)
        return ColumnsWeighing(each, self.hazard, log_none)

    def to_pymc(self) -> pm.Model:
        import pymc as pm
        import pytensor.tensor as pt

        with pm.Model() as model:
            in_force = self._pymc_in_force(self.hazard)
            covariance, (mu,) = self._pymc_means("mu", shape=self.x.shape)
            x, means = (
                pm.Data("x_data", self.present),
                pt.stack([in_force(mu[:, j]) for j in range(self.x.shape[1])]),
            )
            pm.MvNormal("x", mu=means.T, cov=covariance, observed=x, shape=x.shape)
        return model

    def _along(self, values: Values) -> Array:
        begun = np.maximum.accumulate(values["change"] * np.arange(1, len(self.x)), axis=1)
        return np.take_along_axis(
            values["mu"], np.pad(begun, ((0, 0), (1, 0))).astype(np.intp)[..., None], axis=1
        )

    def _following(self, values: Values, rng: np.random.Generator) -> Array:
        last = self._along(values)[:, -1]
        new = rng.multivariate_normal(
            self.prior_mean, self.covariance / self.prior_count, len(last), method="cholesky"
        )
        return np.where(rng.random((len(last), 1)) < self.hazard, new, last)

    def describe_prior(self) -> str:
        return f"a change at each step with probability {self.hazard:.6g}; {self._describe_means()}"
