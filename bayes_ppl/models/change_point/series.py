"""What models of a series share: fields, priors that follow its units, and predictive statistics."""

from __future__ import annotations

import contextlib
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.model import Counterpart, Model, Statistic, TooLongToSampleError
from bayes_ppl.core.table import prose
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.rivals.priors import SHAPE, Reading, Source, Stated
from bayes_ppl.models.change_point.rivals.readings import readings
from bayes_ppl.models.change_point.rivals.robust import is_coarse, quietest_variance
from bayes_ppl.models.change_point.rivals.season import without_season
from bayes_ppl.models.change_point.rivals.weighing import listed
from bayes_ppl.models.change_point.scans import largest_shift
from bayes_ppl.models.change_point.segments import (
    KnownNoise,
    Segments,
    UnknownNoise,
    origin_for,
)

#: The most points in a series. Summarising a flat posterior takes about 120 bytes a point.
LONGEST = 50_000_000
SEASON = "the number of rows in a season, such as 12 for months"


def with_gaps(check: Callable[..., Array]) -> Callable[[str, ArrayLike], Array]:
    """Return ``check`` for a series, which may have missing values and must not be too long."""

    def column(name: str, value: ArrayLike) -> Array:
        size = (
            len(value) if isinstance(value, list | tuple | range) else math.prod(getattr(value, "shape", ()))
        )
        if size > LONGEST:
            raise InputError(f"{name} must have at most {LONGEST:,} values; got {size:,}.")
        return check(name, value, missing=True)

    return column


def require_cycles(season: int, rows: Array, time: Array | None, least: int) -> None:
    """Refuse a ``season`` that has fewer than ``least`` of ``rows`` in a phase, or times that skip rows."""
    fewest = 0 if season > rows.size else int(np.bincount(rows % season, minlength=season).min())
    if fewest < least:
        raise InputError(
            f"season needs at least {least} values in each of its phases; got season={season}, and a phase "
            f"with {fewest}."
        )
    # Working days skip weekends once in a season, and that is no fault.
    steps = np.diff(timeline.clock(time, rows[-1] + 1 if time is None else len(time)))
    if time is not None and (odd := np.abs(steps[season:] - steps[:-season]) > 0.5 * np.median(steps)).any():
        i = int(np.argmax(odd))
        i += season * bool(steps[i + season] > steps[i])
        raise InputError(
            f"season counts rows, so time must skip none; got {timeline.label(time, i)}, then "
            f"{timeline.label(time, i + 1)}. Add a row with a missing value for each time that is left out."
        )


class Fitted(NamedTuple):
    """At some ``rows``, the level (2.5%, 50%, 97.5%) and the 95% range of observations."""

    rows: Array
    level: Array
    points: Array


class Timed(Model):
    """Observations in time order, of which some may be missing."""

    time: Column = field(
        "data", "labels", timeline.checked, "an increasing label for each", default=None, names="row"
    )
    rivals: bool = field(
        "setting",
        "flag",
        inputs.flag,
        "weigh changes against a trend, serial correlation, outliers and overdispersion",
        default=True,
        if_absent=False,
    )
    season: int | None = field("setting", "number", partial(inputs.count, least=2), SEASON, default=None)

    #: The most points that the sampler is given.
    longest_sampled: ClassVar[int]
    #: The fewest values in each phase from which a season can be told from a change.
    fewest_cycles: ClassVar[int] = 3
    #: Whether only the rivals allow for a season, and the variables do not.
    season_is_rival: ClassVar[bool] = True
    #: Whether the observations are counts, whose rivals describe their square roots.
    of_counts: ClassVar[bool] = False

    def _check_lengths(self) -> None:
        if len(self.observed) < 2:
            raise InputError(f"{self.outcome} must have at least 2 values; got {len(self.observed)}.")
        if self.time is not None:
            inputs.same_length(**{self.outcome: self.observed, "time": self.time})
        if self.season:
            if not self.rivals and self.season_is_rival:
                raise InputError("a season is modelled with the rival explanations, so it needs rivals=True.")
            require_cycles(self.season, self.positions, self.time, self.fewest_cycles)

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

    @property
    def _weighed(self) -> bool:
        return self.rivals and len(self.present) > 1

    @property
    def _clock(self) -> Array:
        return timeline.clock(self.time, len(self.observed))

    def _rivals_tried(self) -> str:
        rivals = [*["a season"] * bool(self.season), "a trend", "serial correlation", "outliers"]
        return listed([*rivals, "overdispersion"] if self.of_counts else rivals)

    def counterpart(self) -> Counterpart:
        if len(self.observed) > self.longest_sampled:
            raise TooLongToSampleError(
                f"{self.outcome} must have at most {self.longest_sampled:,} values to be sampled; "
                f"got {len(self.observed):,}."
            )
        return Counterpart(self.to_pymc(), sampler="smc")

    def cautions(self) -> list[str]:
        """Return sentences on how the data were read, where a reader should know."""
        missing = len(self.observed) - len(self.present)
        gaps = [f"Missing values, each kept in its place in time: {missing:,}."] if missing else []
        return gaps + timeline.cautions(self.time)


class Series(Timed):
    """One column of observations, whose segments have a conjugate family."""

    more_rivals: bool = field(
        "setting",
        "flag",
        inputs.flag,
        "also weigh a wandering level, and noise that is uneven, heavy-tailed or skewed",
        default=True,
        if_absent=False,
    )

    #: The most points for which every correlation is weighed; in longer series only the plausible ones are.
    longest_unscreened: ClassVar[int]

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
    def sizes(self) -> Array | None:
        """The exposure or the trials of each row, where it has any."""
        return None

    @property
    def present_sizes(self) -> Array | None:
        """Those of the observations that are not missing."""
        return None if self.sizes is None else self.sizes[self.positions]

    def _unadjusted(self) -> Source:
        return Source(self.observed, self._clock, self._stated())

    def _source(self) -> Source:
        """Return the series on the scale of the rivals."""
        source = replace(self._unadjusted(), more_rivals=self.more_rivals)
        if not self.season:
            return source
        values = without_season(source.values, self.season, source.weights)
        return replace(source, values=values, seasonal=True, coarse=is_coarse(self.present))

    def _readings(self, *, shared: bool = False) -> list[Reading]:
        return readings(self._source(), screen=self.present.size > self.longest_unscreened, shared=shared)

    def shown(self) -> tuple[str, Array, Array | None]:
        """Return the series' name, its values on the scale of its level, and those less any season."""
        return self.called(self.outcome), self.observed, self._source().values if self.season else None

    def _spread(self, predictive: Callable[..., Distribution]) -> Array:
        """Return the range of 95% of observations on that scale, given a function for their distribution."""
        return np.array(predictive().interval(0.95))

    def statistics(self) -> dict[str, Statistic]:
        general = super().statistics()
        if self.present.size < 3:
            return general
        return {"size of the shift": lambda data: largest_shift(self._comparable(data)), **general}

    def _comparable(self, data: Array) -> Array:
        """Return stacked data sets on a scale where rows of different sizes can be compared."""
        return data

    def residuals(self, data: Array) -> Array | None:
        return self._comparable(data)

    @property
    def _steady(self) -> Array:
        """The values that are not missing, on a scale where only a change moves their level."""
        return self.present


class Measurements(Series):
    """A series of real numbers, with Gaussian noise."""

    x: Column = field(
        "data", "column", with_gaps(inputs.numbers), "the observations in time order; some may be missing"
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
            return f"each mean ~ Normal({prose(self.prior_mean)}, sd {self.prior_sd:.6g})"
        return (
            f"{self._describe_variance()}; each mean ~ Normal({prose(self.prior_mean)}, "
            f"sd {self.prior_sd:.6g} "
            f"x sqrt(variance / {self.prior_scale / self.prior_shape:.6g}))"
        )
