"""The exponential families of shares and of positive definite matrices."""

from __future__ import annotations

import numpy as np
from scipy import special

from bayes_ppl import distributions as laws
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.blocks.block import MANY
from bayes_ppl.derivation.blocks.families import ExponentialFamily
from bayes_ppl.derivation.charts import PositiveDefinite, Simplex
from bayes_ppl.derivation.mapped import stacked
from bayes_ppl.derivation.space import Space, Target
from bayes_ppl.numerics.sparse_cholesky import cholesky


class _Whole(ExponentialFamily):
    """All of one tied variable."""

    def __init__(self, space: Space, index: Array) -> None:
        super().__init__(space, index)
        self.chart = space.ties[list(space.shapes)[space.owner[index[0]]]]
        self.width = self.chart.width

    def _units(self, at: Array) -> Array:
        return at.reshape(*at.shape[:-1], self.chart.units, -1)


class DirichletFamily(_Whole):
    """Each row of shares is Dirichlet."""

    chart: Simplex

    def __init__(self, space: Space, index: Array) -> None:
        super().__init__(space, index)
        self.offsets = np.concatenate([np.eye(self.width), -np.ones((1, self.width))])
        self.scores = len(index) + self.chart.units

    def prepare(self, target: Target, states: Array) -> bool:
        self._sloped = len(self.index) > MANY and target.gradient(states[:1], self.index) is not None
        found = super().prepare(target, states)
        self.probes = 4 if self._sloped else self.probes
        return found

    def _fit_at(self, target: Target, u: Array) -> Array:
        """By the log of a share x, the slope is its concentration less x times their total."""
        if not self._sloped:
            return super()._fit_at(target, u)
        name, points = list(self.space.shapes)[self.space.owner[self.index[0]]], np.stack([u, u])
        points[1][:, self.index] += np.resize(np.resize([1.0, -1.0], self.width), len(self.index))
        target.work.add(4 * len(u))
        values = self.space.natural(np.nan_to_num(points.reshape(2 * len(u), -1)))[0]
        slopes = self.space.density.gradient_by(values, (name,)) or {}
        x, rise = (each[name].reshape(2, len(u), self.chart.units, -1) for each in (values, slopes))
        rise = x * rise + 1
        rise -= x * rise.sum(axis=-1, keepdims=True)
        total = np.vecdot(rise[0] - rise[1], x[1] - x[0]) / np.vecdot(x[1] - x[0], x[1] - x[0])
        return self.parameters(rise[0] + total[..., None] * x[0])

    def statistics(self, u: Array) -> Array:
        return self.chart.log_shares(u)

    def _of_logs(self, logs: Array) -> Array:
        return (logs[..., :-1] - logs[..., -1:]).reshape(*logs.shape[:-2], -1)

    def centre(self, params: Array) -> Array:
        return self._of_logs(np.log(params))

    def log_density(self, params: Array, at: Array) -> Array:
        logs = self.chart.log_shares(self._units(at))
        return (laws.Dirichlet(params[:, None]).logpdf(np.exp(logs)) + logs.sum(axis=-1)).sum(axis=-1)

    def quantile(self, params: Array, z: Array) -> Array:
        return self._of_logs(laws.LogGamma(params[:, None], 1.0).ppf(special.ndtr(self._units(z))))

    def scatter(self, params: Array, z: Array) -> Array:
        shifts = 8 * np.tanh(self._units(z) / np.sqrt(np.maximum(params[:, None], 1)) / 8)
        return self._of_logs(np.log(params[:, None]) + shifts)

    def marginal(self, params: Array, which: Array) -> Distribution:
        return laws.Dirichlet(params.reshape(*params.shape[:-2], *self.chart.shape))

    def family(self, which: Array) -> str:
        return "Dirichlet"


class WishartFamily(_Whole):
    """Each matrix is Wishart. Its parameters are the degrees of freedom, then the inverse of the scale."""

    chart: PositiveDefinite
    reach = 6.0
    sign = 1

    def __init__(self, space: Space, index: Array) -> None:
        super().__init__(space, index)
        self.order, self._lower = self.chart.order, np.tril_indices(self.chart.order)
        self.offsets = np.concatenate([np.eye(self.width), -np.eye(1, self.width)]) / 2

    def _power(self, matrices: Array, sign: int) -> Array:
        if sign > 0:
            return matrices
        root = cholesky(matrices)
        usable = np.isfinite(root).all(axis=(-2, -1), keepdims=True)
        inverse = np.linalg.inv(np.where(usable, root, np.eye(self.order)))
        return np.where(usable, inverse.mT @ inverse, np.nan)

    def statistics(self, u: Array) -> Array:
        entries = self._power(self.chart.value(u)[0], self.sign)[..., *self._lower]
        weights = np.where(np.equal(*self._lower), -0.5, -1.0)
        return np.concatenate(
            [self.sign * u[..., : self.order].sum(-1, keepdims=True), entries * weights], -1
        )

    def base(self, u: Array) -> Array:
        return self.chart.value(u)[1] - (self.order + 1) * u[..., : self.order].sum(axis=-1)

    def parameters(self, natural: Array) -> Array:
        return np.where(natural[..., :1] > self.order - 1, natural, np.nan)

    def _matrix(self, params: Array) -> Array:
        matrix = np.empty((*params.shape[:-1], self.order, self.order))
        matrix[..., *self._lower] = matrix[..., *self._lower[::-1]] = params[..., 1:]
        return matrix

    def _free(self, precision_like: Array) -> Array:
        free = self.chart.free(self._power(precision_like, self.sign))
        return free.reshape(*free.shape[:-2], -1)

    def centre(self, params: Array) -> Array:
        return self._free(self._power(self._matrix(params), -1) * params[..., 0, None, None])

    def log_density(self, params: Array, at: Array) -> Array:
        df, units = params[..., 0], self._units(at)
        half_log_determinant = np.log(np.diagonal(cholesky(self._matrix(params)), 0, -2, -1) / 2**0.5).sum(-1)
        gammas = special.gammaln((df[..., None] - np.arange(self.order)) / 2).sum(axis=-1)
        constant = df * half_log_determinant - gammas - self.order * (self.order - 1) / 4 * np.log(np.pi)
        terms = (self.statistics(units) * params[:, None]).sum(axis=-1) + self.base(units)
        return (terms + constant[:, None]).sum(axis=-1)

    def quantile(self, params: Array, z: Array) -> Array:
        z, params, diagonal = self._units(z), params[:, None], np.arange(self.order)
        triangle = np.zeros((*z.shape[:-1], self.order, self.order))
        halves = special.gammaincinv((params[..., :1] - diagonal) / 2, special.ndtr(z[..., : self.order]))
        triangle[..., diagonal, diagonal], triangle[..., *self.chart.below] = (
            np.sqrt(2 * halves),
            z[..., self.order :],
        )
        root = cholesky(self._power(self._matrix(params), -1)) @ triangle
        return self._free(root @ root.mT)

    def scatter(self, params: Array, z: Array) -> Array:
        sd = np.repeat(params[:, None, :, 0], self.width, axis=-1) ** -0.5
        return self.centre(params)[:, None] + self.reach * np.tanh(sd * z / self.reach)

    def scales(self, params: Array, at: Array) -> tuple[Array, Array, Array]:
        variances = np.diagonal(self._power(self.chart.value(self._units(at))[0], -self.sign), 0, -2, -1)
        shapes = (params[..., :1] - self.order + 1) / 2 + np.zeros(self.order)
        parts = variances, shapes, np.diagonal(self._matrix(params), 0, -2, -1) / 2
        first, second, third = (part.reshape(*part.shape[:-2], -1) for part in parts)
        return first, second, third

    def marginal(self, params: Array, which: Array) -> Distribution:
        params = params.reshape(*params.shape[:-2], *self.chart.shape[:-2], -1)
        family = laws.Wishart if self.sign > 0 else laws.InverseWishart
        scales = self._power(self._matrix(params), -self.sign)
        return stacked(params.shape[:-1], lambda at: family(float(params[*at, 0]), scales[at]))

    def family(self, which: Array) -> str:
        return "Wishart" if self.sign > 0 else "InverseWishart"


class InverseWishartFamily(WishartFamily):
    """Each matrix is inverse Wishart. Its parameters are the degrees of freedom, then the scale."""

    sign = -1
