"""Independent elements of an exponential family, whose log density is linear in known statistics.

Each family is written on the free coordinate. So one class serves a Gamma variable, its reciprocal, their
square roots and their logarithms, and another a Beta variable, its odds and its log odds.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl import distributions as laws
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.blocks.block import LOG_REACH, MANY, Block
from bayes_ppl.derivation.mapped import Mapped, on_interval
from bayes_ppl.derivation.space import Space, Target

#: A family is confirmed only within its ``reach``, over which any far wider density is as good as flat. So a
#: coordinate with no bounds must have a smaller sd than this.
_WIDEST = 100.0
_SHAPE_ROUNDING = 1e-11


def _solved(matrix: Array, right: Array) -> Array:
    """Solve many small systems, with NaN for those that are singular."""
    if matrix.shape[-1] == 2:
        (a, b), (c, d), (e, f) = *np.moveaxis(matrix, (-2, -1), (0, 1)), np.moveaxis(right, -1, 0)
        return np.stack([d * e - b * f, a * f - c * e], axis=-1) / (a * d - b * c)[..., None]
    usable = np.isfinite(np.linalg.slogdet(matrix)[1])[..., None]
    safe = np.where(usable[..., None], matrix, np.eye(matrix.shape[-1]))
    return np.where(usable, np.linalg.solve(safe, right[..., None])[..., 0], np.nan)


def _shape(fitted: Array) -> Array:
    """Return a shape without its rounding if it is a whole or half number, where a moment ceases to exist."""
    nearest = np.round(2 * fitted) / 2
    return np.where(np.abs(fitted - nearest) < _SHAPE_ROUNDING * np.minimum(nearest, 1), nearest, fitted)[()]


class ExponentialFamily(Block):
    """Units of ``width`` coordinates, fitted at ``offsets`` from their centre, one for each statistic.

    The offsets are wide however narrow the conditional, which keeps the fit well conditioned.
    """

    offsets: Array
    width = 1
    reach = LOG_REACH

    def prepare(self, target: Target, states: Array) -> bool:
        self.units = len(self.index) // self.width
        self._by_gradient = (
            self.width == 1 and self.units > MANY and target.gradient(states[:1], self.index) is not None
        )
        self.probes = 2 * len(self.offsets) if self._by_gradient else 1 + self.units * len(self.offsets)
        u = states[:1].copy()
        for _ in range(3):
            params = self._fit_at(target, u)
            centre = self.centre(params)
            if not np.isfinite(centre).all():
                return False
            if np.abs(centre - u[:, self.index]).max() < 3:
                break
            u[:, self.index] = centre
        self.reference = params[0]
        return True

    @abstractmethod
    def statistics(self, u: Array) -> Array:
        """Return the statistics of (..., units, width) coordinates, along the last axis."""

    def base(self, u: Array) -> Any:
        """Return the part of each unit's log density that has no parameter."""
        return 0.0

    def parameters(self, natural: Array) -> Array:
        """Return the parameters from the coefficients of the statistics; NaN if they give no distribution."""
        return np.where(natural > 0, natural, np.nan)

    def fit(self, target: Target, u: Array, guess: Array) -> tuple[Array, float]:
        return self._fit_at(target, u), 0.0

    def _fit_at(self, target: Target, u: Array) -> Array:
        rows, count = len(u), len(self.offsets)
        shifts = np.tile(np.concatenate([np.zeros((1, self.width)), self.offsets]), self.units)
        at = self.interval.snapped(u[:, None, self.index] + shifts)
        units = at.reshape(rows, count + 1, self.units, self.width)
        if self._by_gradient:
            points = np.repeat(u, count, axis=0)
            points[:, self.index] = at[:, 1:].reshape(len(points), -1)
            rise = np.asarray(target.gradient(points, self.index)).reshape(rows, count, -1)
            statistics, base = self.slopes(units[:, 1:])
        else:
            u = u.copy()
            u[:, self.index] = at[:, 0]
            index = np.tile(self.index.reshape(self.units, self.width), (count, 1))
            to = np.concatenate([units[:, 0, :1], units[:, 1:].reshape(rows, -1, self.width)], axis=1)
            density = target.moved(u, np.concatenate([index[:1], index]), to)[0]
            rise = (density[:, 1:] - density[:, :1]).reshape(rows, count, -1)
            statistics, base = self.statistics(units), self.base(units) + np.zeros(units.shape[:-1])
            statistics, base = statistics[:, 1:] - statistics[:, :1], base[:, 1:] - base[:, :1]
        return self.parameters(_solved(statistics.swapaxes(1, 2), (rise - base).swapaxes(1, 2)))

    def slopes(self, u: Array) -> tuple[Array, Any]:
        """Return the derivatives of ``statistics`` and ``base``, for a family of single numbers."""
        raise NotImplementedError


class Scalars(ExponentialFamily):
    """Single numbers. ``power`` multiplies the coordinate: -2 for the sd of an Inverse-Gamma variance."""

    steps: tuple[float, ...] = (-1.0, 1.0)

    def __init__(self, space: Space, index: Array, power: float = 1.0) -> None:
        super().__init__(space, index)
        self.power, self.reach = power, self.reach / max(1, abs(power))
        self.offsets = np.array(self.steps)[:, None] / max(1, abs(power))

    def prepare(self, target: Target, states: Array) -> bool:
        return super().prepare(target, states) and bool(
            np.all(self.interval.bounded | (self.frame(self.reference)[1] < _WIDEST))
        )

    @abstractmethod
    def law(self, params: Array) -> Distribution:
        """Return the distribution of the coordinates."""

    @abstractmethod
    def frame(self, params: Array) -> tuple[Array, Array]:
        """Return a typical value of each coordinate, and roughly its sd."""

    def centre(self, params: Array) -> Array:
        return self.frame(params)[0]

    def log_density(self, params: Array, at: Array) -> Array:
        return self.law(params[:, None]).logpdf(at).sum(axis=-1)

    def quantile(self, params: Array, z: Array) -> Array:
        return self.law(params[:, None]).ppf(special.ndtr(z))

    def scatter(self, params: Array, z: Array) -> Array:
        centre, sd = self.frame(params[:, None])
        return centre + self.reach * np.tanh(np.minimum(sd, 1) * z / self.reach)


class GammaFamily(Scalars):
    """``exp(power * u)`` is Gamma(shape, rate)."""

    def statistics(self, u: Array) -> Array:
        return np.concatenate([self.power * u, -np.exp(self.power * u)], axis=-1)

    def slopes(self, u: Array) -> tuple[Array, Any]:
        return self.power * np.concatenate([np.ones_like(u), -np.exp(self.power * u)], axis=-1), 0.0

    def law(self, params: Array) -> Distribution:
        return laws.LogGamma(params[..., 0], params[..., 1], self.power)

    def frame(self, params: Array) -> tuple[Array, Array]:
        return np.log(params[..., 0] / params[..., 1]) / self.power, params[..., 0] ** -0.5 / abs(self.power)

    def scales(self, params: Array, at: Array) -> tuple[Array, Array, Array]:
        return np.exp(-self.power * at), _shape(params[..., 0]), params[..., 1]

    def marginal(self, params: Array, which: Array) -> Distribution:
        shape, rate = _shape(params[..., which, 0]), params[..., which, 1][()]

        def positive(sign: int) -> Distribution:
            named = {1.0: laws.Gamma, -1.0: laws.InverseGamma}.get(power := sign * self.power)
            return named(shape, rate) if named else laws.GeneralisedGamma(shape, rate, power)

        return on_interval(self.interval[which], laws.LogGamma(shape, rate, self.power), positive=positive)

    def family(self, which: Array) -> str:
        ends = self.interval[which]
        if np.all(np.isfinite(ends.lower) == np.isfinite(ends.upper)):
            return "log of a Gamma" if self.power == 1 else "log of a power of a Gamma"
        power = self.power * (1 if np.isfinite(ends.lower).all() else -1)
        names = {1.0: "Gamma", -1.0: "InverseGamma", 2.0: "root of a Gamma", -2.0: "root of an InverseGamma"}
        return names.get(power, "GeneralisedGamma")


class BetaFamily(Scalars):
    """The logistic function of ``u`` is Beta(alpha, beta)."""

    reach = 18.0

    def statistics(self, u: Array) -> Array:
        return special.log_expit(np.concatenate([u, -u], axis=-1))

    def slopes(self, u: Array) -> tuple[Array, Any]:
        return np.concatenate([special.expit(-u), -special.expit(u)], axis=-1), 0.0

    def law(self, params: Array) -> Distribution:
        return laws.LogitBeta(params[..., 0], params[..., 1])

    def frame(self, params: Array) -> tuple[Array, Array]:
        return np.log(params[..., 0] / params[..., 1]), np.sqrt(1 / params[..., 0] + 1 / params[..., 1])

    def marginal(self, params: Array, which: Array) -> Distribution:
        a, b = _shape(params[..., which, 0]), _shape(params[..., which, 1])
        return on_interval(
            self.interval[which],
            laws.LogitBeta(a, b),
            positive=lambda sign: laws.BetaPrime(a, b, 1.0) if sign > 0 else laws.BetaPrime(b, a, 1.0),
            unit=laws.Beta(a, b),
        )

    def family(self, which: Array) -> str:
        ends = np.isfinite([self.interval.lower[which], self.interval.upper[which]]).sum(axis=0).min()
        return ("LogitBeta", "BetaPrime", "Beta")[ends]


class InverseGaussianFamily(Scalars):
    """``exp(power * u)`` is generalised inverse Gaussian, with parameters p, a and b."""

    steps = (-1.0, 0.6, 1.2)

    def statistics(self, u: Array) -> Array:
        t = self.power * u
        return np.concatenate([t, -np.exp(t) / 2, -np.exp(-t) / 2], axis=-1)

    def slopes(self, u: Array) -> tuple[Array, Any]:
        t = self.power * u
        return self.power * np.concatenate([np.ones_like(t), -np.exp(t) / 2, np.exp(-t) / 2], axis=-1), 0.0

    def parameters(self, natural: Array) -> Array:
        return np.where((natural[..., 1:] > 0).all(axis=-1, keepdims=True), natural, np.nan)

    def _positive(self, params: Array) -> Distribution:
        return laws.GeneralisedInverseGaussian(*(each[()] for each in np.moveaxis(params, -1, 0)))

    def law(self, params: Array) -> Distribution:
        power = self.power
        return Mapped(self._positive(params), lambda x: np.log(x) / power, lambda u: np.exp(power * u))

    def log_density(self, params: Array, at: Array) -> Array:
        t = self.power * at
        return (self._positive(params[:, None]).logpdf(np.exp(t)) + t + np.log(abs(self.power))).sum(axis=-1)

    def frame(self, params: Array) -> tuple[Array, Array]:
        p, a, b = np.moveaxis(params, -1, 0)
        root = np.sqrt(p**2 + a * b)
        return np.log(np.where(p > 0, (root + p) / a, b / (root - p))) / self.power, root**-0.5 / self.power

    def marginal(self, params: Array, which: Array) -> Distribution:
        own = params[..., which, :]
        p, a, b = (each[()] for each in np.moveaxis(own, -1, 0))
        inverse = np.all(np.abs(p + 0.5) < 1e-10)
        named = laws.InverseGaussian(np.sqrt(b / a), b) if inverse else self._positive(own)
        return on_interval(
            self.interval[which], self.law(own), positive=lambda sign: named if sign == self.power else None
        )

    def family(self, which: Array) -> str:
        if self.power != 1 or not np.all(self.interval[which].lower == 0):
            positive = np.all(self.interval[which].lower == 0)
            return f"{'root' if positive else 'function'} of a GeneralisedInverseGaussian"
        inverse = np.all(np.abs(self.reference[which, 0] + 0.5) < 1e-10)
        return "InverseGaussian" if inverse else "GeneralisedInverseGaussian"


class TruncatedNormalFamily(Scalars):
    """A bounded variable that is Normal(loc, scale) within its bounds."""

    reach = 15.0

    def __init__(self, space: Space, index: Array, power: float = 1.0) -> None:
        super().__init__(space, index)
        self._origin = np.where(np.isfinite(self.interval.lower), self.interval.lower, self.interval.upper)

    def statistics(self, u: Array) -> Array:
        x = self.interval.value(u[..., 0]) - self._origin
        return np.stack([x, -(x**2) / 2], axis=-1)

    def base(self, u: Array) -> Array:
        return self.interval.log_slope(u[..., 0])

    def slopes(self, u: Array) -> tuple[Array, Any]:
        x = self.interval.value(u[..., 0]) - self._origin
        slopes = np.stack([np.ones_like(x), -x], axis=-1) * np.exp(self.base(u))[..., None]
        return slopes, self.interval.log_slope_derivative(u[..., 0])

    def parameters(self, natural: Array) -> Array:
        return np.stack([self._origin + natural[..., 0] / natural[..., 1], natural[..., 1] ** -0.5], axis=-1)

    def marginal(self, params: Array, which: Any) -> Distribution:
        ends = self.interval[which]
        return laws.TruncatedNormal(
            params[..., which, 0][()], params[..., which, 1][()], ends.lower, ends.upper
        )

    def law(self, params: Array) -> Distribution:
        return Mapped(self.marginal(params, slice(None)), self.interval.free, self.interval.value)

    def log_density(self, params: Array, at: Array) -> Array:
        natural = self.marginal(params[:, None], slice(None)).logpdf(self.interval.value(at))
        return (natural + self.interval.log_slope(at)).sum(axis=-1)

    def frame(self, params: Array) -> tuple[Array, Array]:
        loc, scale, low, high = params[..., 0], params[..., 1], self.interval.lower, self.interval.upper
        beyond = np.maximum(np.maximum(low - loc, loc - high), 0)
        inset = np.minimum(scale**2 / (scale + beyond), (high - low) / 2)
        centre = self.interval.free(np.clip(loc, low + inset, high - inset))
        return centre, inset * np.exp(-self.interval.log_slope(centre))

    def family(self, which: Array) -> str:
        return "TruncatedNormal"
