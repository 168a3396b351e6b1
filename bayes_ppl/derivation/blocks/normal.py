"""Coordinates that are jointly Normal given the rest. A positive variable is then log-normal."""

from __future__ import annotations

import math

import numpy as np
from scipy import linalg

from bayes_ppl import distributions as laws
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.blocks import sparsity
from bayes_ppl.derivation.blocks.block import LOG_REACH, MANY, Block
from bayes_ppl.derivation.mapped import on_interval
from bayes_ppl.derivation.space import BLOCK, Target
from bayes_ppl.numerics.sparse_cholesky import SparseCholesky
from bayes_ppl.numerics.special import LOG_2PI

#: Differences of a quadratic are exact, and steps of this many sds leave them only relative rounding.
_STRETCH = 100.0
#: The longest step in a logarithm or a logit.
_LOG_STEP = 6.0
#: Above the first size the entries are searched for, not tried one by one; the second is the most if dense.
_SEARCHED, _MOST_DENSE = 64, 3000
#: Partial correlations below the first are rounding. Scaled eigenvalues below the second are zero.
_NO_ENTRY, _SINGULAR = 1e-10, 1e-14
#: A step is at least this share of the point that it starts from, so that rounding leaves most of it.
_LEAST_STEP = 1e-3
#: A curvature is seen if it is this large over a trial sd, which else grows by this factor, so many times.
_SEEN, _WIDER, _TRIALS = 1e-6, 1e5, 4
#: A derivative that changes by less than this share of itself has changed only by rounding.
_UNMOVED = 1e-13
#: A precision is sparse with at most the first share of its entries, and its border has at most the second.
_SPARSE, _BORDER = 1 / 4, 1 / 8
#: Matrices commute if their products differ by less than this share.
_COMMUTE = 1e-7
#: A probe moves a logarithm or a logit by at most this much, within which floating point holds it.
_LOG_PROBE = 20.0


class NormalBlock(Block):
    """A row of ``params`` is the mean, each axis's conditional sd, and the factored precision.

    The axes are the coordinates if the precision is sparse. Otherwise they are the columns of ``basis``,
    in which it is diagonal whenever it is a sum of two fixed matrices times functions of the rest.
    """

    basis: Array | None = None
    _colours: Array

    def prepare(self, target: Target, states: Array) -> bool:
        size, u = len(self.index), states[:1]
        self.reach = LOG_REACH if self.interval.bounded.any() else np.inf
        self._by_gradient = size > MANY and target.gradient(u, self.index) is not None
        sd = (1 + np.abs(u[:, self.index])) / 10
        found = self._search(target, states[:2], sd) if self._by_gradient and size > _SEARCHED else None
        if found is None and size > _MOST_DENSE:
            return False
        self._use(*(found or np.tril_indices(size, -1)))
        for _ in range(_TRIALS):
            diagonal = self._differences(target, u, sd)[1][:, :size]
            resolved = (diagonal * sd**2 > _SEEN) | (self.interval.bounded & (diagonal > _SEEN))
            sd = np.where(resolved, diagonal**-0.5, _WIDER * sd)
            if resolved.all():
                break
        if not resolved.all() or (found is None and (sd := self._choose_axes(target, states, sd)) is None):
            return False
        self.solver = SparseCholesky(size, self._rows, self._columns)
        params = self.fit(target, u, np.concatenate([u[:, self.index], sd], axis=1))[0]
        self.reference = params[0]
        return bool(np.isfinite(params).all() and 1 / self.conditioning(params)[0] > 100 * _SINGULAR)

    def conditioning(self, params: Array) -> Array:
        sd = params[:, len(self.index) : 2 * len(self.index)]
        singular = 1 / (self.solver.pivots(self._factor(params)).T * sd**2).min(axis=1)
        # Turning the axes spills the rounding of a wide one into a narrow one, as in a funnel's neck.
        return singular if self.basis is None else np.maximum(singular, sd.max(axis=1) / sd.min(axis=1))

    def _search(self, target: Target, states: Array, sd: Array) -> tuple[Array, Array] | None:
        rng = np.random.default_rng(0)
        steps = self._steps(states[:1], sd)[0] * rng.uniform(0.5, 1, len(self.index))

        def responds(moved: Array) -> Array:
            slopes = self._gradients(target, states, np.concatenate([0 * moved[:1], moved])[None] * steps)
            return (np.abs(slopes[:, 1:] - slopes[:, :1]) > _UNMOVED * np.abs(slopes[:, :1])).any(axis=0)

        return sparsity.find_entries(responds, len(self.index), rng)

    def _choose_axes(self, target: Target, states: Array, sd: Array) -> Array | None:
        """Keep the entries that are not zero, or else turn the axes. Return the sd along each."""
        size, steady = len(self.index), not self.space.discrete[target.left].any()
        scaled = self._scaled_precisions(target, states, sd)
        if not np.isfinite(scaled).all() or np.linalg.eigvalsh(scaled[0])[0] < _SINGULAR * size:
            return None
        rows, columns = _entries(scaled)
        if (steady or size > _SEARCHED) and len(rows) <= (size > MANY) * _SPARSE * math.comb(size, 2):
            self._use(rows, columns)
            return sd
        if steady and size > 2 * MANY and (turn := self._diagonal_but_for_a_border(scaled)) is not None:
            self._turn(sd.T * turn)
            return np.ones_like(sd)
        self._turn(sd.T * linalg.inv(linalg.cholesky(scaled[0])))
        sd = np.ones_like(sd)
        if steady:
            scaled = self._scaled_precisions(target, states, sd)
            try:
                turn = linalg.eigh(scaled[1], scaled[0])[1]
            except (linalg.LinAlgError, ValueError):
                return None
            if not len(_entries(turn.T @ scaled @ turn)[0]):
                self._turn(self.basis @ turn)
                self._use(rows[:0], columns[:0])
        return sd

    def _diagonal_but_for_a_border(self, scaled: Array) -> Array | None:
        """Return axes in which only a few rows of the precision have entries, and use those entries.

        The steps of a non-centred series are so, beside its first value or an intercept.
        """
        size, owners = len(self.index), self.space.owner[self.index]
        largest = np.flatnonzero(owners == np.bincount(owners).argmax())
        for inner in (np.arange(size), largest, largest[1:]):
            first, second, third = scaled[:3, inner[:, None], inner]
            root, x = linalg.cho_factor(first), np.cos(np.arange(len(inner)) ** 2)
            # Matrices are diagonal in the same axes if they commute, once the first is made the identity.
            one, other = (a @ linalg.cho_solve(root, b @ x) for a, b in ((second, third), (third, second)))
            if (
                size - len(inner) <= _BORDER * size
                and np.abs(one - other).max() < _COMMUTE * np.abs(one).max()
            ):
                turn, border = np.eye(size), ~np.isin(np.arange(size), inner)
                turn[inner[:, None], inner] = linalg.eigh(second, first)[1]
                self._use(*np.nonzero(np.tril(border | border[:, None], -1)))
                return turn
        return None

    def _scaled_precisions(self, target: Target, states: Array, sd: Array) -> Array:
        size, entries = len(self.index), self._differences(target, states, sd + 0 * states[:, :1])[1]
        matrices = np.zeros((len(states), size, size))
        matrices[:, range(size), range(size)] = entries[:, :size]
        matrices[:, self._rows, self._columns] = matrices[:, self._columns, self._rows] = entries[:, size:]
        return matrices * sd * sd.T

    def _turn(self, basis: Array) -> None:
        self.basis, units = basis, np.abs(basis).max(axis=1)
        self._inverse = np.linalg.inv(basis / units[:, None]) / units
        self._log_volume = np.linalg.slogdet(basis)[1]

    def _use(self, rows: Array, columns: Array) -> None:
        self._rows, self._columns, size = rows, columns, len(self.index)
        self.probes = 1 + 2 * size + len(rows)
        if self._by_gradient:
            full = len(rows) == math.comb(size, 2)
            found = (np.arange(size), rows, columns) if full else sparsity.colouring(size, rows, columns)
            self._colours, self._read, self._shown = found
            self.probes = 2 * (2 + int(self._colours.max()))

    def _steps(self, u: Array, sd: Array) -> Array:
        far = (
            np.abs(u[:, self.index])
            if self.basis is None
            else np.abs(u[:, self.index]) @ np.abs(self._inverse.T)
        )
        steps = sd * np.maximum(_STRETCH, _LEAST_STEP * (far / sd).max(axis=1, keepdims=True))
        if self.basis is None:
            return np.minimum(steps, np.where(self.interval.bounded, _LOG_STEP, np.inf))
        reach = np.abs(self.basis[self.interval.bounded]).sum(axis=0)
        return np.minimum(steps, _LOG_STEP / reach / (len(self.index) if self._by_gradient else 1))

    def _from_axes(self, y: Array) -> Array:
        return y if self.basis is None else _times(y, self.basis)

    def _gradients(self, target: Target, u: Array, moves: Array) -> Array:
        """Return the gradient along the axes, after each of (rows, probes, axes) ``moves``."""
        moves = np.broadcast_to(moves, (len(u), *moves.shape[1:]))
        slopes, step = np.empty((len(u) * moves.shape[1], len(self.index))), max(1, BLOCK // u.shape[1])
        for first in range(0, len(slopes), step):
            row, probe = np.divmod(np.arange(first, min(first + step, len(slopes))), moves.shape[1])
            points = u[row]
            points[:, self.index] += self._from_axes(moves[row, probe])
            slopes[first : first + step] = target.gradient(points, self.index)
        return (slopes if self.basis is None else slopes @ self.basis).reshape(moves.shape)

    def _differences(self, target: Target, u: Array, sd: Array) -> tuple[Array, Array]:
        """Return the gradient along the axes, and the entries of the precision."""
        size, steps, i, j = len(self.index), self._steps(u, sd), self._rows, self._columns
        target.work.require(len(u) * self.probes * target.cost)
        if (rows := max(1, int(4 * BLOCK / size / self.probes))) < len(u):
            parts = [
                self._differences(target, u[k : k + rows], sd[k : k + rows]) for k in range(0, len(u), rows)
            ]
            return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        if self._by_gradient:
            moved = self._colours == np.arange(-1, self._colours.max() + 1)[:, None]
            slopes = self._gradients(target, u, steps[:, None] * moved)
            read, shown = (np.append(np.arange(size), each) for each in (self._read, self._shown))
            return slopes[:, 0], (slopes[:, 0, read] - slopes[:, 1 + self._colours[shown], read]) / steps[
                :, shown
            ]
        axes = np.eye(size)
        moves = steps[:, None] * np.concatenate([0 * axes[:1], axes, -axes, axes[i] + axes[j]])
        density = target.moved(u, self.index, u[:, None, self.index] + self._from_axes(moves))[0]
        up, down, both = np.split(density[:, 1:] - density[:, :1], [size, 2 * size], axis=1)
        entries = [-(up + down) / steps**2, (up[:, i] + up[:, j] - both) / steps[:, i] / steps[:, j]]
        return (up - down) / steps / 2, np.concatenate(entries, axis=1)

    def fit(self, target: Target, u: Array, guess: Array) -> tuple[Array, float]:
        size = len(self.index)
        slope, entries = self._differences(target, u, guess[:, size : 2 * size])
        factor = self.solver.factor(entries.T)
        mean = u[:, self.index] + self._from_axes(self.solver.solve(factor, slope.T[..., None])[..., 0].T)
        return np.concatenate([mean, entries[:, :size] ** -0.5, factor.T], axis=1), 0.0

    def _factor(self, params: Array) -> Array:
        return np.ascontiguousarray(params[:, 2 * len(self.index) :].T)

    def centre(self, params: Array) -> Array:
        return params[:, : len(self.index)]

    def log_density(self, params: Array, at: Array) -> Array:
        y, factor = at - self.centre(params)[:, None], self._factor(params)
        y, volume = (y, 0.0) if self.basis is None else (_times(y, self._inverse), self._log_volume)
        squares = np.square(self.solver.whiten(factor, y.transpose(2, 0, 1))).sum(axis=0)
        constant = np.log(self.solver.pivots(factor)).sum(axis=0) - len(self.index) * LOG_2PI
        return (constant[:, None] - squares) / 2 - volume

    def deviations(self, params: Array, z: Array) -> Array:
        """Return the draws that the Normal scores ``z`` give, less their mean."""
        z = np.broadcast_to(z, (len(params), *z.shape[1:]))
        return self._from_axes(
            self.solver.colour(self._factor(params), z.transpose(2, 0, 1)).transpose(1, 2, 0)
        )

    def quantile(self, params: Array, z: Array) -> Array:
        return self.centre(params)[:, None] + self.deviations(params, z)

    def scatter(self, params: Array, z: Array) -> Array:
        moves = self.deviations(params, z)
        if self.interval.bounded.any():
            moves = np.where(self.interval.bounded, _LOG_PROBE * np.tanh(moves / _LOG_PROBE), moves)
        return self.centre(params)[:, None] + moves

    def summary(self, params: Array) -> Array:
        """Return the mean and the sd of each coordinate, along a last axis."""
        if self.basis is None:
            variances = self.solver.variances(self._factor(params)).T
        else:
            alone = self.solver.alone
            variances = self.solver.pivots(self._factor(params))[alone].T ** -1 @ self.basis[:, alone].T ** 2
            if not alone.all():
                variances += np.square(self.deviations(params, np.eye(len(alone))[None, ~alone])).sum(axis=1)
        return np.stack([self.centre(params), np.sqrt(variances)], axis=-1)

    def marginal(self, params: Array, which: Array) -> Distribution:
        """Take a ``summary``. With degrees of freedom after the mean and scale, the law is Student's t."""
        loc, scale, *df = (each[()] for each in np.moveaxis(params[..., which, :], -1, 0))

        def positive(sign: int) -> Distribution:
            centre = sign * loc
            return laws.LogStudentT(df[0], centre, scale) if df else laws.LogNormalValue(centre, scale)

        free = laws.StudentT(df[0], loc, scale) if df else laws.Normal(loc, scale)
        return on_interval(self.interval[which], free, positive=positive)

    def family(self, which: Array) -> str:
        ends = np.isfinite([self.interval.lower[which], self.interval.upper[which]]).sum(axis=0)
        return (
            ("Normal", "log-normal", "logit-normal")[ends[0]]
            if np.ptp(ends) == 0
            else "Normal, on free scales"
        )


def _times(vectors: Array, matrix: Array) -> Array:
    return (vectors.reshape(-1, vectors.shape[-1]) @ matrix.T).reshape(vectors.shape)


def _entries(matrices: Array) -> tuple[Array, Array]:
    """Return the places below the diagonal where any of the matrices has an entry."""
    roots = np.sqrt(np.abs(np.diagonal(matrices, 0, 1, 2)))
    present = (np.abs(matrices) > _NO_ENTRY * roots[:, None] * roots[..., None]).any(axis=0)
    rows, columns = np.nonzero(np.tril(present, -1))
    return rows, columns
