"""High-precision answers for comparisons of arms, by routes that share nothing with the quadrature."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import mpmath as mp
import numpy as np
from numpy.polynomial import polynomial

#: Takes the shapes of X ~ Beta(a, b) and Y ~ Beta(c, d), and returns P(X > Y).
type Exceeds = Callable[[Any, Any, Any, Any], Any]


def _log_beta(a: Any, b: Any) -> Any:
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def by_sum(a: Any, b: Any, c: Any, d: Any) -> Any:
    """For whole ``a``, X exceeds y with a probability that is a sum of ``a`` terms; average it over Y."""
    term, total = mp.exp(_log_beta(c, b + d) - _log_beta(c, d)), 0
    for i in range(int(a)):
        total += term
        term *= (b + i) * (c + i) / ((i + 1) * (b + c + d + i))
    return total


def by_steps(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Start from 1/2 at X = Y, and move the shapes of X by whole steps, each of which has a closed form."""
    total, shapes = mp.mpf(0.5), [c, d]
    for side, (target, sign) in enumerate([(a, 1), (b, -1)]):
        steps = int(mp.nint(target - shapes[side]))
        shapes[side] += min(steps, 0)
        x, y = shapes
        h = mp.exp(_log_beta(x + c, y + d) - _log_beta(x, y) - _log_beta(c, d))
        moved, other, rival = shapes[side], shapes[1 - side], (c, d)[side]
        for _ in range(abs(steps)):
            total += (sign if steps > 0 else -sign) * h / moved
            h *= (moved + rival) * (moved + other) / (moved * (moved + other + c + d))
            moved += 1
        shapes[side] = target
    return total


def by_cumulants(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Expand the difference of the logits about a Normal. The error is near 1e-13 for shapes over 1e9."""
    mean, variance, third, fourth = (
        mp.psi(n, a) + mp.psi(n, d) + (-1) ** (n + 1) * (mp.psi(n, b) + mp.psi(n, c)) for n in range(4)
    )
    z, skew, kurtosis = -mean / mp.sqrt(variance), third / variance**1.5, fourth / variance**2
    terms = (
        skew / 6 * (z**2 - 1) + kurtosis / 24 * (z**3 - 3 * z) + skew**2 / 72 * (z**5 - 10 * z**3 + 15 * z)
    )
    return mp.ncdf(-z) + mp.npdf(z) * terms


def two_rates(exceeds: Exceeds, shapes: Sequence[Any], digits: int = 60) -> tuple[list[float], list[float]]:
    """Return the probabilities of being best and the losses of Beta(a, b) and Beta(c, d)."""
    with mp.workdps(digits):
        a, b, c, d = map(mp.mpf, shapes)
        first, gap = exceeds(a, b, c, d), a / (a + b) - c / (c + d)
        # Weighting a Beta by its own value adds 1 to its first shape.
        shortfall = a / (a + b) * exceeds(a + 1, b, c, d) - c / (c + d) * exceeds(a, b, c + 1, d)
        return [float(first), float(1 - first)], [float(shortfall - gap), float(shortfall)]


def many_rates(successes: Sequence[int], trials: Sequence[int]) -> tuple[list[float], list[float]]:
    """Return the same for any number of arms under flat priors, from polynomials with rational terms."""
    densities = []
    for k, n in zip(successes, trials, strict=True):
        terms = [(n + 1) * math.comb(n, k) * math.comb(n - k, i) * (-1) ** i for i in range(n - k + 1)]
        densities.append(np.array([Fraction(term) for term in [0] * k + terms]))
    below = [np.array([Fraction(0), *(density / range(1, len(density) + 1))]) for density in densities]
    best, highest = [], Fraction(0)
    for i, wins in enumerate(densities):
        for other in below[:i] + below[i + 1 :]:
            wins = polynomial.polymul(wins, other)
        best.append(float(sum(term / (power + 1) for power, term in enumerate(wins))))
        highest += sum(term / (power + 2) for power, term in enumerate(wins))
    return best, [float(highest - Fraction(k + 1, n + 2)) for k, n in zip(successes, trials, strict=True)]


def gamma_exceeds(a: Any, rate: Any, c: Any, other_rate: Any) -> Any:
    """Return P(X > Y) for two Gammas: X / (X + Y) is a Beta once both have the same rate."""
    return mp.betainc(c, a, 0, mp.mpf(other_rate) / (mp.mpf(rate) + other_rate), regularized=True)


def two_gammas(
    shapes: Sequence[float], rates: Sequence[float], power: int
) -> tuple[list[float], list[float]]:
    """Return the probabilities and losses of two Gamma variables raised to ``power``, 1 or -1."""
    best, loss = [], []
    with mp.workdps(50):
        for ours, theirs in ((0, 1), (1, 0)):
            a, r, c, s = (mp.mpf(x) for x in (shapes[ours], rates[ours], shapes[theirs], rates[theirs]))

            def wins(a: Any, r: Any, c: Any, s: Any) -> Any:
                return gamma_exceeds(a, r, c, s) if power > 0 else gamma_exceeds(c, s, a, r)

            mean, rival = (mp.rf(shape, power) / rate**power for shape, rate in ((a, r), (c, s)))
            best.append(float(wins(a, r, c, s)))
            loss.append(float(rival * wins(c + power, s, a, r) - mean * wins(c, s, a + power, r)))
    return best, loss
