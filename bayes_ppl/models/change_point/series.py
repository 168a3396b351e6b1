"""What models of a series share: fields, priors that follow its units, and predictive statistics."""

from __future__ import annotations

import contextlib
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.model import Model, Statistic, TooLongToSampleError
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.rivals.priors import SHAPE, Reading, Stated, readings, root_moments, roots
from bayes_ppl.models.change_point.rivals.robust import quietest_variance
from bayes_ppl.models.change_point.scans import largest_shift
from bayes_ppl.models.change_point.segments import (
    KnownNoise,
    PoissonNoise,
    Segments,
    UnknownNoise,
    origin_for,
)
from bayes_ppl.models.conjugate.model import flag

#: The most points in a series. Summarising a flat posterior takes about 120 bytes a point.
LONGEST = 50_000_000


def _with_gaps(check: Callable[..., Array]) -> Callable[[str, ArrayLike], Array]:
    def column(name: str, value: ArrayLike) -> Array:
        size = (
            len(value) if isinstance(value, list | tuple | range) else math.prod(getattr(value, "shape", ()))
        )
        if size > LONGEST:
            raise InputError(f"{name} must have at most {LONGEST:,} values; got {size:,}.")
        return check(name, value, missing=True)

    return column


class Fitted(NamedTuple):
    """At some ``rows``, the level (2.5%, 50%, 97.5%) and the 95% range of observations."""

    rows: Array
    level: Array
    points: Array


class Series(Model):
    """Observations in time order, of which some may be missing."""

    time: Column = field(
        "data", "labels", timeline.checked, "an increasing label for each", default=None, names="row"
    )
    rivals: bool = field(
        "setting",
        "flag",
        flag,
        "weigh changes against a trend, serial correlation, outliers and overdispersion",
        default=True,
        if_absent=False,
    )

    #: The most points that the sampler is given.
    longest_sampled: ClassVar[int]
    #: The most points for which every correlation is weighed; in longer series only the plausible ones are.
    longest_unscreened: ClassVar[int]
    #: Whether the observations are counts, whose rivals describe their square roots.
    of_counts: ClassVar[bool] = False

    def _check_lengths(self) -> None:
        if self.observed.size < 2:
            raise InputError(f"{self.outcome} must have at least 2 values; got {self.observed.size}.")
        if self.time is not None:
            inputs.same_length(**{self.outcome: self.observed, "time": self.time})

    def _require_data(self, name: str) -> None:
        if getattr(self, name) is None and not self.present.size:
            raise InputError(
                f"{name} must be given when there are no data to scale it from; got {name}=None."
            )

    @cached_property
    def present(self) -> Array:
        """The observations that are not missing."""
        values = self.observed
        return values[~np.isnan(values)] if np.isnan(values.sum()) else values

    @property
    def positions(self) -> Array:
        """The place of each observation that is not missing, counted from 0."""
        return np.flatnonzero(~np.isnan(self.observed))

    @abstractmethod
    def segments(self) -> Segments:
        """Return the conjugate family of a stretch without a change."""

    def _stated(self) -> Stated:
        """Return the parts of the prior that the rivals must keep to."""
        return Stated()

    def _chosen(self, name: str) -> float | None:
        """Return a prior field, or None if it is what leaving it out gives: a copy must be the same model."""
        value = getattr(self, name)
        if value is not None and name not in self.scaled_from_data:
            with contextlib.suppress(InputError):
                return None if getattr(self.replace(**{name: None}), name) == value else value
            return value
        return None

    @property
    def _weighed(self) -> bool:
        return self.rivals and self.present.size > 1

    @property
    def _clock(self) -> Array:
        return timeline.clock(self.time, self.observed.size)

    def _readings(self) -> tuple[Array, list[Reading]]:
        """Return the series on the scale of the rivals, and its readings with and without outliers."""
        values = roots(self.observed) if self.of_counts else self.observed
        screen = self.present.size > self.longest_unscreened
        return values, readings(values, self._clock, self._stated(), counts=self.of_counts, screen=screen)

    def _refuse_long_sampling(self) -> None:
        if self.observed.size > self.longest_sampled:
            raise TooLongToSampleError(
                f"{self.outcome} must have at most {self.longest_sampled:,} values to be sampled; "
                f"got {self.observed.size:,}."
            )

    def cautions(self) -> list[str]:
        """Return sentences on how the data were read, where a reader should know."""
        missing = self.observed.size - self.present.size
        gaps = [f"Missing values, each kept in its place in time: {missing:,}."] if missing else []
        return gaps + timeline.cautions(self.time)

    def statistics(self) -> dict[str, Statistic]:
        general = super().statistics()
        if self.present.size < 3:
            return general
        return {"size of the shift": largest_shift, **general}


class Measurements(Series):
    """A series of real numbers, with Gaussian noise."""

    x: Column = field(
        "data", "column", _with_gaps(inputs.numbers), "the observations in time order; some may be missing"
    )
    prior_mean: Defaulted = field("prior", "number", inputs.number, "the prior mean of a level", default=None)
    prior_shape: Defaulted = field(
        "prior", "number", inputs.positive, "the shape of the prior on an unknown variance", default=None
    )
    prior_scale: Defaulted = field(
        "prior", "number", inputs.positive, "the scale of the prior on an unknown variance", default=None
    )

    outcome = "x"

    @cached_property
    def _range(self) -> tuple[float, float]:
        return (float(self.present.min()), float(self.present.max())) if self.present.size else (0.0, 0.0)

    @property
    def _reach(self) -> float:
        """The distance from the prior mean to the furthest point."""
        return max(abs(end - self.prior_mean) for end in self._range)

    def _settle_mean(self) -> None:
        self._check_lengths()
        if self.prior_mean is None:
            self._require_data("prior_mean")
            low, high = self._range
            self._scale(prior_mean=min(max(float(self.present.mean()), low), high))

    def _settle_variance(self) -> None:
        if self.prior_shape is None:
            self._set(prior_shape=SHAPE)
        if self.prior_scale is None:
            low, high = self._range
            if low == high and self.present.size:
                raise InputError(f"prior_scale must be given when x does not vary; got every x={low:.15g}.")
            self._require_data("prior_scale")
            noise = quietest_variance(self.present) or ((high - low) / 100) ** 2
            self._scale(prior_scale=inputs.positive("prior_scale", noise * self.prior_shape / SHAPE))

    def _stated(self) -> Stated:
        shape = None if self.prior_shape == SHAPE else self.prior_shape
        return Stated(mean=self._chosen("prior_mean"), shape=shape, scale=self._chosen("prior_scale"))

    def _unknown_noise[T: UnknownNoise](self, family: type[T], prior_count: float) -> T:
        return family(
            origin=origin_for(*self._range),
            prior_mean=self.prior_mean,
            prior_count=prior_count,
            prior_shape=self.prior_shape,
            prior_scale=self.prior_scale,
        )

    def _describe_variance(self) -> str:
        return f"variance ~ InverseGamma({self.prior_shape:.6g}, scale {self.prior_scale:.6g})"


class Levels(Measurements):
    """Measurements whose levels have the prior scale ``prior_sd``, and whose noise may be known."""

    noise_sd: Defaulted = field(
        "setting", "number", inputs.positive, "the sd of one observation; inferred if left out", default=None
    )
    prior_sd: Defaulted = field("prior", "number", inputs.positive, "the prior sd of a level", default=None)

    #: The family to use when the noise is unknown.
    inferred: ClassVar[type[UnknownNoise]] = UnknownNoise

    def _settle(self) -> None:
        self._settle_mean()
        if self.noise_sd is None:
            self._settle_variance()
        elif self.prior_shape is not None or self.prior_scale is not None:
            raise InputError(
                "prior_shape and prior_scale describe unknown noise, so they must be left out when noise_sd "
                f"is given; got noise_sd={self.noise_sd:.15g}."
            )
        self._require_data("prior_sd")
        self._scale(prior_sd=max(self.noise_sd or math.sqrt(self.prior_scale), self._reach))

    def segments(self) -> KnownNoise | UnknownNoise:
        if self.noise_sd is None:
            return self._unknown_noise(self.inferred, self.prior_scale / self.prior_shape / self.prior_sd**2)
        return KnownNoise(
            origin=origin_for(*self._range),
            prior_mean=self.prior_mean,
            prior_count=(self.noise_sd / self.prior_sd) ** 2,
            variance=self.noise_sd**2,
        )

    def _stated(self) -> Stated:
        variance = None if self.noise_sd is None else self.noise_sd**2
        return replace(super()._stated(), sd=self._chosen("prior_sd"), variance=variance)

    def _pymc_scales(self, **shape: Any) -> tuple[Any, Any]:
        """Add the noise to the open PyMC model; return its sd, and the prior sd of a level."""
        import pymc as pm

        spread = pm.Data("prior_sd", self.prior_sd)
        if self.noise_sd is not None:
            return pm.Data("noise_sd", self.noise_sd), spread
        alpha, beta = pm.Data("prior_shape", self.prior_shape), pm.Data("prior_scale", self.prior_scale)
        noise = pm.math.sqrt(pm.InverseGamma("variance", alpha=alpha, beta=beta, **shape))
        return noise, spread * noise / pm.math.sqrt(beta / alpha)

    def _describe_levels(self) -> str:
        if self.noise_sd is not None:
            return f"each mean ~ Normal({self.prior_mean:.12g}, sd {self.prior_sd:.6g})"
        return (
            f"{self._describe_variance()}; each mean ~ Normal({self.prior_mean:.12g}, sd {self.prior_sd:.6g} "
            f"x sqrt(variance / {self.prior_scale / self.prior_shape:.6g}))"
        )


class Events(Series):
    """A series of Poisson counts, over periods of equal exposure."""

    counts: Column = field(
        "data", "column", _with_gaps(inputs.counts), "the counts in time order; some may be missing"
    )
    prior_shape: float = field("prior", "number", inputs.positive, "the shape of a rate's prior", default=1.0)
    prior_rate: Defaulted = field("prior", "number", inputs.positive, "the rate of that prior", default=None)

    outcome = "counts"
    of_counts = True

    def _settle(self) -> None:
        self._check_lengths()
        if self.prior_rate is None:
            self._require_data("prior_rate")
            self._scale(prior_rate=self.prior_shape * (self.present.size + 1) / float(self.present.sum() + 1))

    def segments(self) -> PoissonNoise:
        family = PoissonNoise(prior_shape=self.prior_shape, prior_rate=self.prior_rate, reference=1)
        return family.near(self.present)

    def _stated(self) -> Stated:
        if self.prior_shape == 1 and self._chosen("prior_rate") is None:
            return Stated()
        mean, sd = self.prior_shape / self.prior_rate, math.sqrt(self.prior_shape) / self.prior_rate
        middle, upper = root_moments(mean)[0], root_moments(mean + sd)[0]
        return Stated(mean=middle, sd=max(upper - middle, 1e-6))

    def _describe_rates(self) -> str:
        return f"each rate ~ Gamma({self.prior_shape:.6g}, rate {self.prior_rate:.6g})"
