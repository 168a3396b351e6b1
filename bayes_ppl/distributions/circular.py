"""Angles in radians."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.numerics.roots import find_root
from bayes_ppl.numerics.special import LOG_2PI

_NODES, _WEIGHTS = special.roots_sh_legendre(48)


def wrap(angle: Any) -> Array:
    """Return the same direction between -pi and pi; an angle that already lies there keeps every digit."""
    return angle - 2 * np.pi * np.round(np.divide(angle, 2 * np.pi))


class Circular(Distribution):
    """An angle that is symmetric about ``loc``, as a number from -pi to pi.

    ``mean``, ``var`` and the quantiles describe that number, which misleads if the mass lies across the
    cut at pi. ``loc``, ``arc`` and ``spread`` describe the direction wherever it lies.
    """

    loc: Any

    @abstractmethod
    def _log_density(self, turn: Any) -> Array:
        """Return the log density at ``turn`` radians from ``loc``."""

    @abstractmethod
    def _sharpness(self) -> Any:
        """Return k such that the density falls at least as fast as ``exp(k (cos(turn) - 1))``."""

    def _reach(self) -> Array:
        """Return a turn beyond which lies less than 1e-17 of the mass."""
        return 2 * np.arcsin(np.sqrt(20 / np.maximum(self._sharpness(), 20)))

    def _integral(self, end: Any, power: int = 0) -> Array:
        """Integrate ``turn ** power`` times the density from 0 to ``end``, by Gauss-Legendre."""
        end = np.clip(end, -self._reach(), self._reach())
        terms = (
            w * u**power * np.exp(self._log_density(end * u)) for u, w in zip(_NODES, _WEIGHTS, strict=True)
        )
        return end ** (power + 1) * sum(terms)

    def _wound(self, turn: Any) -> Array:
        """Return the mass from ``loc`` to ``turn`` radians on, counting whole circles."""
        return np.round(turn / (2 * np.pi)) + self._integral(wrap(turn))

    def _turn(self, mass: Any) -> Array:
        """Invert ``_wound``."""
        circles, reach = np.round(mass), self._reach() + np.zeros(np.shape(mass))
        return 2 * np.pi * circles + find_root(lambda t: self._integral(t) - (mass - circles), -reach, reach)

    def support(self) -> tuple[Any, Any]:
        return -np.pi, np.pi

    def logpdf(self, x: Any) -> Any:
        turn = np.clip(x, -np.pi, np.pi) - self.loc
        return np.where(np.abs(x) > np.pi, -np.inf, self._log_density(turn))[()]

    def cdf(self, x: Any) -> Any:
        mass = self._wound(np.clip(x, -np.pi, np.pi) - self.loc) - self._wound(-np.pi - self.loc)
        return np.clip(mass, 0, 1)[()]

    def ppf(self, q: Any) -> Any:
        q = np.asarray(q, dtype=float)
        inside = (q > 0) & (q < 1)
        angle = self.loc + self._turn(np.where(inside, q, 0.5) + self._wound(-np.pi - self.loc))
        return np.select([inside, q == 0, q == 1], [np.clip(angle, -np.pi, np.pi), -np.pi, np.pi], np.nan)[()]

    def _across(self, power: int) -> Array:
        """Integrate ``turn ** power`` over the mass that crosses the cut, and so moves by a whole circle."""
        return self._integral(np.pi, power) - self._integral(np.pi - np.abs(self.loc), power)

    def mean(self) -> Any:
        return self.loc - 2 * np.pi * np.sign(self.loc) * self._across(0)

    def var(self) -> Any:
        moved = self._across(0)
        return self.spread() ** 2 - 4 * np.pi * self._across(1) + 4 * np.pi**2 * moved * (1 - moved)

    def mode(self) -> Any:
        return self.loc + np.zeros(self.shape)[()]

    def spread(self) -> Any:
        """Return the root-mean-square turn from ``loc``, in radians."""
        return np.sqrt(2 * self._integral(np.pi, 2))

    def arc(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """Return the ends of the arc about ``loc`` that holds ``confidence``. An end may lie beyond pi."""
        turn = self._turn(inputs.probability("confidence", confidence) / 2)
        return self.loc - turn, self.loc + turn


class VonMises(Circular):
    """The von Mises distribution about ``loc``; at ``concentration`` 0 it is uniform."""

    concentration: Any

    def _log_density(self, turn: Any) -> Array:
        k = self.concentration
        return -2 * k * np.square(np.sin(turn / 2)) - np.log(special.i0e(k)) - LOG_2PI

    def _sharpness(self) -> Any:
        return self.concentration

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.vonmises(self.loc, self.concentration, shape)


class VonMisesAboutVonMises(Circular):
    """A von Mises angle of concentration ``noise``, whose centre is VonMises(loc, concentration)."""

    concentration: Any
    noise: Any

    def _log_density(self, turn: Any) -> Array:
        a, b = self.concentration, self.noise
        length = np.hypot(a - b, 2 * np.sqrt(a * b) * np.cos(turn / 2))
        shortfall = 4 * a * b * np.square(np.sin(turn / 2)) / (length + a + b)
        return np.log(special.i0e(length) / special.i0e(a) / special.i0e(b)) - shortfall - LOG_2PI

    def _sharpness(self) -> Any:
        return self.concentration * self.noise / (self.concentration + self.noise)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.vonmises(rng.vonmises(self.loc, self.concentration, shape), self.noise)
