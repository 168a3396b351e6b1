"""Series of counts: events over an exposure, and successes out of trials."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.discrete import Binomial, Poisson
from bayes_ppl.models.change_point.rivals.priors import Source, Stated
from bayes_ppl.models.change_point.rivals.robust import is_coarse
from bayes_ppl.models.change_point.rivals.roots import BinomialRoots, PoissonRoots, Roots
from bayes_ppl.models.change_point.segments import BinomialNoise, CountNoise, PoissonNoise, Stats
from bayes_ppl.models.change_point.series import Series, with_gaps
from bayes_ppl.models.change_point.sizes import one_for_each


class Counts(Series):
    """Counts with a rate, in rows that may differ in size. A row of size 0 is a missing one."""

    of_counts = True
    #: The field that holds the sizes.
    sized_by: ClassVar[str]

    @abstractmethod
    def segments(self) -> CountNoise:
        """Return the conjugate family of a stretch without a change."""

    @abstractmethod
    def _roots(self, size: float) -> Roots:
        """Return the scale of the rivals, for rows of about this size."""

    @abstractmethod
    def _default_prior(self) -> bool:
        """Return whether the prior of a rate is what leaving it out gives."""

    @abstractmethod
    def _given_rate(self, rate: Array) -> Distribution:
        """Return the distribution of each row's count."""

    @abstractmethod
    def _describe_rates(self) -> str:
        """Return the prior of a rate, in words."""

    @cached_property
    def sizes(self) -> Array | None:
        given = getattr(self, self.sized_by)
        return None if given is None else one_for_each(self.sized_by, given, getattr(self, self.outcome))

    @cached_property
    def observed(self) -> Array:
        counts = getattr(self, self.outcome)
        return counts if self.sizes is None or self.sizes.all() else np.where(self.sizes > 0, counts, np.nan)

    @property
    def _total_size(self) -> float:
        return float(self.present.size if self.sizes is None else self.sizes[self.positions].sum())

    @cached_property
    def _scale_of_rivals(self) -> Roots:
        sizes = self.present_sizes
        return self._roots(
            1.0 if sizes is None or not sizes.size else float(np.quantile(sizes, 0.5, method="lower"))
        )

    @property
    def _steady(self) -> Array:
        return self._unadjusted_values[0][self.positions] if self.sizes is not None else self.present

    @property
    def _unadjusted_values(self) -> tuple[Array, Array | None]:
        return self._scale_of_rivals.series(self.observed, self.sizes)

    def _unadjusted(self) -> Source:
        values, weights = self._unadjusted_values
        coarse = weights is not None and is_coarse(self._rarer())
        return Source(values, self._clock, self._stated(), self._scale_of_rivals, weights, coarse=coarse)

    def _rarer(self) -> Array:
        """Return the counts whose ties would show that they are coarse."""
        return self.present

    def _stated(self) -> Stated:
        if self._default_prior():
            return Stated()
        prior, roots = self.segments().level(Stats(0.0, 0.0, 0.0)), self._scale_of_rivals
        mean, sd = float(prior.mean()), float(prior.std())
        step = sd if mean + sd < prior.support()[1] else -min(sd, 0.999 * mean)
        middle, other = roots.moments(np.array([mean, mean + step]), roots.size)[0]
        return Stated(mean=middle, sd=max(abs(other - middle), 1e-6))

    def shown(self) -> tuple[str, Array, Array | None]:
        adjusted = self._scale_of_rivals.rates(self._source().values) if self.season else None
        if self.sizes is None:
            return self.called(self.outcome), self.observed, adjusted
        return (
            f"{self.called(self.outcome)} / {self.called(self.sized_by)}",
            self.observed / np.where(self.sizes, self.sizes, 1),
            adjusted,
        )

    def _spread(self, predictive: Callable[..., Distribution]) -> Array:
        size = self._scale_of_rivals.size
        return np.array(predictive(size).interval(0.95)) / size

    def _comparable(self, data: Array) -> Array:
        if self.sizes is None:
            return data
        # Pearson's residuals about the pooled rate, up to a factor.
        pooled = np.nansum(data, axis=1, keepdims=True) / self._total_size
        return (data - pooled * self.sizes) / np.sqrt(np.where(self.sizes, self.sizes, 1))

    def _pymc_sizes(self) -> Any:
        import pymc as pm

        return 1.0 if self.sizes is None else pm.Data(self.sized_by, self.sizes[self.positions])

    @property
    def _each_size(self) -> Array | float:
        return 1.0 if self.sizes is None else np.where(self.sizes, self.sizes, 1)


class Events(Counts):
    """A series of Poisson counts."""

    counts: Column = field(
        "data", "column", with_gaps(inputs.counts), "the counts in time order; some may be missing"
    )
    exposure: Column = field(
        "data",
        "column",
        with_gaps(inputs.numbers),
        "the exposure behind each count; 1 if left out",
        default=None,
    )
    prior_shape: float = field("prior", "number", inputs.positive, "the shape of a rate's prior", default=1.0)
    prior_rate: Defaulted = field("prior", "number", inputs.positive, "the rate of that prior", default=None)

    outcome, sized_by = "counts", "exposure"

    def _settle(self) -> None:
        self._check_lengths()
        if self.prior_rate is None:
            self._require_data("prior_rate")
            exposure = self._total_size * (self.present.size + 1) / self.present.size
            self._scale(prior_rate=self.prior_shape * exposure / float(self.present.sum() + 1))

    def segments(self) -> PoissonNoise:
        family = PoissonNoise(prior_shape=self.prior_shape, prior_rate=self.prior_rate, reference=1)
        return family.near(self.present, self.present_sizes)

    def _roots(self, size: float) -> Roots:
        return PoissonRoots(size)

    def _default_prior(self) -> bool:
        return self.prior_shape == 1 and self._chosen("prior_rate") is None

    def _given_rate(self, rate: Array) -> Poisson:
        return Poisson(rate * self._each_size)

    def _pymc_counts(self, rate: Any) -> None:
        import pymc as pm

        counts = pm.Data("counts_data", self.present).astype("int64")
        pm.Poisson("counts", mu=rate * self._pymc_sizes(), observed=counts, shape=counts.shape)

    def _describe_rates(self) -> str:
        return f"each rate ~ Gamma({self.prior_shape:.6g}, rate {self.prior_rate:.6g})"


class Proportions(Counts):
    """A series of successes out of trials."""

    successes: Column = field(
        "data", "column", with_gaps(inputs.counts), "the successes in time order; some may be missing"
    )
    trials: Column = field(
        "data", "column", with_gaps(inputs.counts), "the trials behind each; 1 if left out", default=None
    )
    alpha: Defaulted = field(
        "prior", "number", inputs.positive, "the prior's successes, for each rate", default=None
    )
    beta: Defaulted = field("prior", "number", inputs.positive, "the prior's failures", default=None)

    outcome, sized_by = "successes", "trials"

    def _settle(self) -> None:
        if self.trials is None:
            rule = "be 0 or 1 when trials is left out"
            inputs.require("successes", self.successes, ~(self.successes > 1), rule)
        self._check_lengths()
        if self.alpha is None or self.beta is None:
            self._require_data("alpha" if self.alpha is None else "beta")
            odds = float(self.present.sum() + 1) / float(self._total_size - self.present.sum() + 1)
            self._scale(alpha=self.beta * odds if self.beta else max(odds, 1.0))
            self._scale(beta=self.alpha / odds)

    def segments(self) -> BinomialNoise:
        family = BinomialNoise(alpha=self.alpha, beta=self.beta, reference=0.5)
        return family.near(self.present, self.present_sizes)

    def _roots(self, size: float) -> Roots:
        return BinomialRoots(size)

    def _rarer(self) -> Array:
        successes = self.present
        return successes if 2 * successes.sum() < self._total_size else self.present_sizes - successes

    def _default_prior(self) -> bool:
        if not self.present.size:
            return False
        usual = self.replace(alpha=None, beta=None)
        return math.isclose(usual.alpha, self.alpha) and math.isclose(usual.beta, self.beta)

    def _given_rate(self, rate: Array) -> Binomial:
        return Binomial(self._each_size, rate)

    def _pymc_successes(self, rate: Any) -> None:
        import pymc as pm

        successes = pm.Data("successes_data", self.present).astype("int64")
        trials = 1 if self.sizes is None else self._pymc_sizes().astype("int64")
        pm.Binomial("successes", n=trials, p=rate, observed=successes, shape=successes.shape)

    def _describe_rates(self) -> str:
        return f"each rate ~ Beta({self.alpha:.6g}, {self.beta:.6g})"
