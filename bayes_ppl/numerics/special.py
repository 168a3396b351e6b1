"""Functions and log densities that keep their digits when counts are huge.

Subtracting log-gamma values loses about ``n log(n)`` times the machine epsilon. Here each density is
a deviance plus Stirling's remainder, as in Loader (2000), "Fast and accurate computation of binomial
probabilities", so only the rounding of the arguments themselves is felt.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.numerics.arrays import Array

LOG_2PI = float(np.log(2 * np.pi))
_BLOCK = 1 << 14


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def log_ratio(x: Any, y: Any) -> Array:
    """Return ``log(x / y)``, right to the last digits even where the two are nearly equal."""
    excess = np.subtract(x, y) / y
    return np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(x) - np.log(y))


def beta_below(a: Any, b: Any, x: Any, complement: Any) -> Any:
    """Return the probability that Beta(a, b) is below ``x``, working from the smaller of x and 1 - x."""
    a, b, x, complement = np.broadcast_arrays(a, b, x, complement)
    small, result = x < 0.5, np.empty(x.shape)
    result[small] = special.betainc(a[small], b[small], x[small])
    result[~small] = special.betaincc(b[~small], a[~small], complement[~small])
    return result[()]


def stirling_remainder(a: Any) -> Array:
    """Return ``log Gamma(a) - (a - 1/2) log(a) + a - log(2 pi) / 2``."""
    small, large = np.minimum(a, 16.0), np.maximum(a, 16.0)
    r = (1 / large) ** 2
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / large
    direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_2PI / 2
    return np.where(np.less(a, 16), direct, series)


def log_rising(a: Any, n: Any) -> Array:
    """Return ``log Gamma(a + n) - log Gamma(a)``."""
    total = np.add(a, n)
    remainder = stirling_remainder(total) - stirling_remainder(a)
    return (np.subtract(a, 0.5)) * np.log1p(np.divide(n, a)) + n * (np.log(total) - 1) + remainder


def _kernel(a: Any, x: Any, scale: Any) -> Array:
    """Return ``a log(y) - y - log Gamma(a)`` at ``y = scale * x``, which may itself underflow."""
    excess = (scale * x - a) / a
    log_share = np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(x) + np.log(scale / a))
    return a * (log_share - excess) + (np.log(a) - LOG_2PI) / 2 - stirling_remainder(a)


@np.errstate(all="ignore")
def log_gamma_density(x: Any, shape: Any, rate: Any) -> Array:
    """Return the log density of Gamma(shape, rate) at ``x``."""
    x = np.asarray(x, dtype=float)
    at_zero = special.xlogy(np.subtract(shape, 1), 0) + np.log(rate)
    value = np.where(x == 0, at_zero, _kernel(shape, x, rate) - np.log(x))
    return np.where((x < 0) | np.isinf(x * rate), -np.inf, value)


@np.errstate(all="ignore")
def log_beta_density(x: Any, a: Any, b: Any, complement: Any = None) -> Array:
    """Return the log density of Beta(a, b) at ``x``. Pass ``complement`` if ``1 - x`` is known better."""
    x = np.asarray(x, dtype=float)
    y = 1 - x if complement is None else complement
    total = np.add(a, b)
    value = _kernel(a, x, total) + _kernel(b, y, total) - _kernel(total, 1.0, total) - np.log(x) - np.log(y)
    value = np.where(x == 0, special.xlogy(np.subtract(a, 1), 0) + np.log(b), value)
    value = np.where(y == 0, special.xlogy(np.subtract(b, 1), 0) + np.log(a), value)
    return np.where((x < 0) | (y < 0), -np.inf, value)


def log_binomial(k: Any, n: Any, p: Any, complement: Any = None) -> Array:
    """Return the log probability of ``k`` successes in ``n`` trials, for ``0 <= k <= n``."""
    return log_beta_density(p, k + 1.0, n - k + 1.0, complement) - np.log1p(n)


def log_beta_binomial(k: Any, n: Any, a: Any, b: Any) -> Array:
    """Return the log probability of ``k`` successes in ``n`` trials whose rate is Beta(a, b).

    It is likelihood times prior over posterior at any rate; at the posterior mean all three are tame.
    """
    after_a, after_b = a + k, b + (n - k)
    p, q = after_a / (after_a + after_b), after_b / (after_a + after_b)
    return log_binomial(k, n, p, q) + log_beta_density(p, a, b, q) - log_beta_density(p, after_a, after_b, q)


def log_standard_gamma(rng: np.random.Generator, a: Any, shape: tuple[int, ...]) -> Array:
    """Draw the log of a Gamma(a) as that of Gamma(a + 1) times U^(1/a), so a tiny ``a`` cannot underflow."""
    return np.log(rng.standard_gamma(a + 1, shape)) - rng.standard_exponential(shape) / a


def centre(x: Array, origin: float = 0.0) -> tuple[float, float]:
    """Return the mean of ``x - origin`` and the sum of squares about it, unharmed by a large offset."""
    if not x.size:
        return 0.0, 0.0
    # Blocks that stay in the processor's cache are several times faster than temporaries of full length.
    blocks = [x[start : start + _BLOCK] for start in range(0, x.size, _BLOCK)]
    mean = math.fsum((block - x[0]).sum() for block in blocks) / x.size
    squares = math.fsum(np.square(block - x[0] - mean).sum() for block in blocks)
    return float(x[0] - origin + mean), squares
