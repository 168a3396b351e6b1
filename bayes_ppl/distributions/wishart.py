"""The Wishart distribution and its inverse, over the last two axes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Gamma, InverseGamma, StudentT
from bayes_ppl.distributions.multivariate import Multivariate, inverse_root, log_root_determinant
from bayes_ppl.numerics.roots import find_root
from bayes_ppl.numerics.special import LOG_2PI, log_gamma_density

#: Up to these degrees of freedom, tails are too heavy for the quicker rule of quadrature.
_HEAVY = 20


@np.errstate(all="ignore")
def is_covariance(matrix: Array, margin: float = 1e-14) -> Array:
    """Say which matrices are symmetric, and positive definite by ``margin`` when scaled to correlations."""
    sd = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
    correlation = matrix / sd[..., :, None] / sd[..., None, :]
    symmetric = np.all(np.abs(correlation - correlation.mT) <= 1e-12, axis=(-2, -1))
    least = np.linalg.eigvalsh(np.where(symmetric[..., None, None], correlation, 0))[..., 0]
    return least > margin * matrix.shape[-1]


class _Bartlett(Multivariate):
    """A matrix made from Bartlett's triangle: independent chis on the diagonal, and Normals below it."""

    df: float
    scale: Array
    event_ndim: ClassVar[int] = 2

    @abstractmethod
    def _triangle(self, x: Array) -> Array:
        """Return the triangle of ``x``."""

    @abstractmethod
    def _root(self, triangle: Array) -> Array:
        """Return a square root of the matrix that has this triangle."""

    @abstractmethod
    def _log_jacobian(self, log_squares: Array) -> Array:
        """Return the log Jacobian, but for a power of 2, from the logarithms of the chi-squares."""

    def _parts(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the shapes of the halved chi-squares, their values, and the Normals."""
        triangle, size = self._triangle(x), len(self.scale)
        halves = np.square(np.diagonal(triangle, axis1=-2, axis2=-1)) / 2
        return (self.df - np.arange(size)) / 2, halves, triangle[..., *np.tril_indices(size, -1)]

    def logpdf(self, x: Any) -> Any:
        x, size = np.asarray(x, dtype=float), len(self.scale)
        ok = is_covariance(x)
        shapes, halves, normals = self._parts(np.where(ok[..., None, None], x, self.scale))
        # The density of Bartlett's independent parts, in which no large terms cancel, times the Jacobian.
        value = log_gamma_density(halves, shapes, 1.0).sum(-1) - (np.square(normals) + LOG_2PI).sum(-1) / 2
        value += self._log_jacobian(np.log(2 * halves)) - size * np.log(2)
        log_determinant = log_root_determinant(self._root(np.eye(size)))
        return np.where(ok, value - (size + 1) * log_determinant, -np.inf)[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        index = np.arange(len(self.scale))
        triangle = np.tril(rng.standard_normal(shape))
        triangle[..., index, index] = np.sqrt(rng.chisquare(self.df - index, shape[:-1]))
        root = self._root(triangle)
        square = root @ root.mT
        return (square + square.mT) / 2

    def uniforms(self, x: Array) -> Array:
        shapes, halves, normals = self._parts(x)
        return np.concatenate([special.gammainc(shapes, halves), special.ndtr(normals)], axis=-1)


class Wishart(_Bartlett):
    """A matrix with ``df`` degrees of freedom and mean ``df * scale``."""

    def marginal(self) -> ScatterEntry:
        sd = np.sqrt(np.diag(self.scale))
        outer = np.where(np.eye(len(sd), dtype=bool), self.scale, np.outer(sd, sd))
        return ScatterEntry(self.df, outer + self.scale, outer - self.scale)

    def _triangle(self, x: Array) -> Array:
        return inverse_root(np.linalg.cholesky(self.scale)) @ np.linalg.cholesky(x)

    def _root(self, triangle: Array) -> Array:
        return np.linalg.cholesky(self.scale) @ triangle

    def _log_jacobian(self, log_squares: Array) -> Array:
        return -log_squares @ np.arange(len(self.scale))[::-1] / 2


def _upper_root(x: Array) -> Array:
    """Factor ``x`` with its order reversed: an upper root, whose inverse gives a lower root of inv(x)."""
    return np.flip(np.linalg.cholesky(np.flip(x, (-2, -1))), (-2, -1))


class InverseWishart(_Bartlett):
    """A matrix whose inverse is Wishart with ``df`` degrees of freedom and scale ``inv(scale)``."""

    def marginal(self) -> CovarianceEntry:
        diagonal = np.diag(self.scale)
        slope = self.scale / diagonal[:, None]
        unexplained = np.maximum(diagonal - slope * self.scale, 0) / diagonal[:, None]
        df = self.df - len(diagonal) + 1
        return CovarianceEntry(df, diagonal[:, None], slope, np.sqrt(unexplained / (df + 1)))

    def _triangle(self, x: Array) -> Array:
        return (inverse_root(_upper_root(x)) @ _upper_root(self.scale)).mT

    def _root(self, triangle: Array) -> Array:
        return _upper_root(self.scale) @ inverse_root(triangle.mT)

    def _log_jacobian(self, log_squares: Array) -> Array:
        size = len(self.scale)
        return log_squares @ (size + 1 - np.arange(size)[::-1] / 2)


def _even_rule(distribution: Distribution) -> Iterator[tuple[Any, Any]]:
    """Yield the weights and nodes of the trapezoid rule on normal scores."""
    scores = np.linspace(-6.5, 6.5, 49)
    yield from zip(special.softmax(-(scores**2) / 2), distribution.ppf(special.ndtr(scores)), strict=True)


def _split_rule(distribution: Distribution, split: Array) -> Iterator[tuple[Any, Any]]:
    """Yield the weights and nodes of tanh-sinh rules on the probabilities below and above ``split``."""
    steps = np.linspace(-2.75, 2.75, 89)
    shares = special.expit(np.pi * np.sinh(steps))
    weights = np.cosh(steps) * shares * shares[::-1]
    for weight, share in zip(weights / weights.sum(), shares, strict=True):
        for start, length in ((0, split), (split, 1 - split)):
            yield weight * length, distribution.ppf(np.clip(start + share * length, 1e-30, 1 - 1e-15))


class _Entry(Distribution):
    """An entry of a random matrix, made of two independent parts."""

    @abstractmethod
    def _corners(self, tail: Array) -> list[Array]:
        """Return values between which it lies when neither part is in a ``tail`` of that probability."""

    @abstractmethod
    def _average(self, x: Any, density: bool) -> Array:
        """Return the CDF or density, as an average over one part of the other's CDF or density."""

    def cdf(self, x: Any) -> Any:
        return np.clip(self._average(x, density=False), 0, 1)[()]

    def ppf(self, q: Any) -> Any:
        q = np.asarray(q, dtype=float)
        inner = np.where((q > 0) & (q < 1), q, 0.5)
        ends = np.clip(self._corners(np.minimum(inner, 1 - inner) / 4), -1e300, 1e300)
        target = special.ndtri(inner)
        root = find_root(lambda x: special.ndtri(self.cdf(x)) - target, ends.min(0), ends.max(0), 1e-10)
        return np.select([q == 0, q == 1, q == inner], [*self.support(), root], np.nan)[()]

    def mode(self) -> Any:
        low, high = self.interval(0.999)
        steps = np.linspace(0, 1, 17).reshape(-1, *[1] * len(self.shape))
        for _ in range(14):
            stride = (high - low) / 16
            peak = low + stride * np.argmax(self.logpdf(low + steps * (high - low)), axis=0)
            low, high = peak - stride, peak + stride
        return peak


class ScatterEntry(_Entry):
    """One entry of a Wishart matrix: ``plus`` times a Gamma(df / 2, 1), less ``minus`` times another.

    On the diagonal ``minus`` is 0. Elsewhere probabilities come by quadrature, to within 1e-8.
    """

    df: float
    plus: Any
    minus: Any

    def support(self) -> tuple[Any, Any]:
        return np.where(self.minus == 0, 0.0, -np.inf), np.inf

    @np.errstate(all="ignore")
    def _average(self, x: Any, density: bool) -> Array:
        x, plus, minus = np.broadcast_arrays(x, self.plus, self.minus)
        # A light-tailed average is over the smaller part. A heavy one must keep the other's argument above 0.
        part, light = Gamma(self.df / 2, 1.0), self.df > _HEAVY
        flip = plus < minus if light else (x < 0) & (minus > 0)
        x, kept, other = np.where(flip, -x, x), np.where(flip, minus, plus), np.where(flip, plus, minus)
        total = np.zeros(x.shape)
        for weight, value in _even_rule(part) if light else _split_rule(part, np.asarray(0.5)):
            at = (x + other * value) / kept
            total += weight * (part.pdf(at) / kept if density else part.cdf(at))
        return total if density else np.where(flip, 1 - total, total)

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        return np.log(self._average(x, density=True))

    def _corners(self, tail: Array) -> list[Array]:
        low, high = (Gamma(self.df / 2, 1.0).ppf(q) for q in (tail, 1 - tail))
        return [self.plus * low - self.minus * high, self.plus * high - self.minus * low]

    def mean(self) -> Any:
        return self.df / 2 * (self.plus - self.minus)

    def var(self) -> Any:
        return self.df / 2 * (self.plus**2 + self.minus**2)

    def mode(self) -> Any:
        return np.where(self.minus == 0, self.plus * max(self.df / 2 - 1, 0), super().mode())[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        first, second = rng.standard_gamma(self.df / 2, (2, *shape))
        return self.plus * first - self.minus * second


class CovarianceEntry(_Entry):
    """One entry of an inverse Wishart matrix: a variance times an independent regression slope.

    The variance is InverseGamma(df / 2, scale / 2), and the slope is StudentT(df + 1, slope, error). On the
    diagonal the slope is exactly 1. Elsewhere probabilities come by quadrature, to within 1e-8.
    """

    df: float
    scale: Any
    slope: Any
    error: Any

    def support(self) -> tuple[Any, Any]:
        return np.where(self.error == 0, 0.0, -np.inf), np.inf

    def _factors(self) -> tuple[InverseGamma, StudentT]:
        return InverseGamma(self.df / 2, self.scale / 2), StudentT(self.df + 1, self.slope, self.error)

    @np.errstate(all="ignore")
    def _average(self, x: Any, density: bool) -> Array:
        x, slope, error = np.broadcast_arrays(np.divide(x, self.scale), self.slope, self.error)
        variance, noise = InverseGamma(self.df / 2, 0.5), StudentT(self.df + 1, 0.0, 1.0)

        def given_slope(x: Array, slope: Array) -> Array:
            if density:
                return variance.pdf(x / slope) / np.abs(slope)
            return np.where(slope > 0, variance.cdf(x / slope), variance.sf(x / slope))

        # Average over the factor that varies less, so that the other's CDF is smooth across the nodes.
        fixed = error == 0
        steady = (error * np.sqrt(max(self.df, 100) / 2) < np.abs(slope)) & (self.df > _HEAVY) & ~fixed
        result = np.empty(x.shape)
        result[fixed] = given_slope(x[fixed], slope[fixed])
        at, middle, width = (each[steady] for each in (x, slope, error))
        result[steady] = sum(w * given_slope(at, middle + width * t) for w, t in _even_rule(noise))

        at, middle, width = (each[~steady & ~fixed] for each in (x, slope, error))
        step = variance.cdf(np.abs(at) / np.hypot(middle, width))
        total = np.zeros(at.shape)
        for weight, value in _even_rule(variance) if self.df > _HEAVY else _split_rule(variance, step):
            z = (at / value - middle) / width
            total += weight * (noise.pdf(z) / value / width if density else noise.cdf(z))
        result[~steady & ~fixed] = total
        return result

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        return np.log(self._average(x, density=True)) - np.log(self.scale)

    def _corners(self, tail: Array) -> list[Array]:
        variance, slope = self._factors()
        return [variance.ppf(a) * slope.ppf(b) for a in (tail, 1 - tail) for b in (tail, 1 - tail)]

    def mean(self) -> Any:
        if self.df > 2:
            return self._factors()[0].mean() * self.slope
        return np.where(self.error == 0, np.inf, np.nan)[()]

    def var(self) -> Any:
        if self.df <= 4:
            return np.full(self.shape, np.inf)[()]
        variance, slope = self._factors()
        return variance.var() * self.slope**2 + (variance.var() + variance.mean() ** 2) * slope.var()

    def mode(self) -> Any:
        return np.where(self.error == 0, self._factors()[0].mode(), super().mode())[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        variance, slope = self._factors()
        return variance.draw(rng, shape) * slope.draw(rng, shape)
