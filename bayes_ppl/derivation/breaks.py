"""The jumps, kinks and poles of a function of the variables, found along lines through the posterior."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.solution import Solution
from bayes_ppl.derivation.space import BLOCK

#: The least and the most points on all lines together, and the least on each of several.
_FEWEST, _MOST, _PER_LINE, _LINES = 128, 4096, 256, 4
#: A line reaches this many sds, but a logarithm moves by at most the second number.
_REACH, _LOG_REACH = 300.0, 15.0
#: At a break, the second difference is this many times those that are so many points away.
_SPIKE, _APART = 4.0, 3
#: A break is rounding below this share of the value, and harmless if it moves the mean by as many sds.
_SLIGHT = 1e-9
#: A pole counts wherever the density does not underflow.
_UNDERFLOW = 745.0
#: Each of so many rounds looks at these multiples of a step, and makes the step eight times shorter.
_ZOOMS, _ZOOM = 6, np.arange(-16, 17) / 8
#: A pole's order is read at these distances from it, in first steps; its integral diverges from this order.
_NEAR, _DIVERGES = 1e-3 * np.array([[-1], [1]]) * [1, 2, 4], 0.95
#: So many breaks are looked into at once. If none of them is a pole, the rest are taken not to be.
_AT_ONCE = 16


class Breaks:
    """Where ``function`` is not smooth. ``u`` holds typical points, at which it has the ``values``."""

    def __init__(
        self, solution: Solution, function: Callable[[Array], Array], u: Array, values: Array
    ) -> None:
        space, self._model, self._function = solution.space, solution.problem.model, function
        self._logged, self._shape = space.interval.bounded | space.tied, values.shape[1:]
        #: Whether a rule for smooth functions would get the mean wrong.
        self.rough = False
        #: What the poles add to the mean and to the variance of each element: nothing, or no finite number.
        self._added = np.zeros((2, values[0].size))
        count = int(np.clip(BLOCK / 4 / solution.f.work.point, _FEWEST, _MOST))
        lines, moves = int(np.clip(count // _PER_LINE, 1, _LINES)), ~(space.discrete | space.held)
        steps = (u[lines : 2 * lines] - u[2 * lines : 3 * lines]) * moves
        sizes = np.nan_to_num(steps / u.std(axis=0))[:, moves]
        self._origins, self._steps = u[:lines], steps / np.sqrt(np.square(sizes).mean(axis=1, keepdims=True))
        self._dimensions = moves.sum()
        s = np.linspace(-1, 1, count // lines)
        t = np.sinh(np.arcsinh(_REACH) * (s + s**5) / 2)
        along = self._values(np.arange(lines)[:, None], t)
        bends = np.abs(np.diff(along, 2, axis=1))
        own, beside = bends[:, _APART:-_APART], np.maximum(bends[:, : -2 * _APART], bends[:, 2 * _APART :])
        floor = _SPIKE * beside + _SLIGHT * np.abs(along[:, _APART + 1 : -_APART - 1])
        line, at, element = spikes = np.nonzero((own > floor) & np.isfinite(own))
        if not len(line):
            return
        depth = self._depths(t)[line, at + _APART + 1]
        sd = values.reshape(len(u), -1).std(axis=0)[element]
        self.rough = bool((own[spikes] * np.exp(-depth) > _SLIGHT * np.nan_to_num(sd)).any())
        order = np.argsort(-own[spikes] / np.fmax(sd, floor[spikes]))
        order = order[depth[order] < _UNDERFLOW]
        while len(some := order[:_AT_ONCE]):
            where = at[some] + _APART + 1
            if not self._poles(
                line[some], element[some], t[where], np.gradient(t)[where], floor[spikes][some]
            ):
                break
            order = order[_AT_ONCE:]
            order = order[~np.isnan(self._added[0, element[order]])]

    def _points(self, line: Array, t: Array) -> Array:
        shift = t[..., None] * self._steps[line]
        shift[..., self._logged] = _LOG_REACH * np.tanh(shift[..., self._logged] / _LOG_REACH)
        return (self._origins[line] + shift).reshape(-1, shift.shape[-1])

    def _values(self, line: Array, t: Array) -> Array:
        return self._function(self._points(line, t)).reshape(*np.broadcast_shapes(line.shape, t.shape), -1)

    def _depths(self, t: Array) -> Array:
        """Return about how far the log density of one coordinate is down, at each point of each line."""
        lines = np.arange(len(self._origins))[:, None]
        density = self._model(self._points(lines, t))[0].reshape(len(lines), -1)
        drop = (np.nanmax(density, axis=1, keepdims=True) - density) / self._dimensions
        return np.where(np.isfinite(density), np.minimum(drop, t**2 / 2), np.inf)

    def _poles(self, line: Array, element: Array, t: Array, step: Array, floor: Array) -> bool:
        """Note which moments these breaks make infinite, and say whether any does."""
        rows, line = np.arange(len(line)), line[:, None]
        for zoom in range(_ZOOMS):
            grid = t[:, None] + step[:, None] * _ZOOM / 8**zoom
            bends = np.abs(np.diff(self._values(line, grid)[rows, :, element], 2))
            t = grid[rows, 1 + np.nan_to_num(bends).argmax(axis=1)]
        near = t[:, None] + step[:, None] * _NEAR.ravel()
        rises = -np.diff(self._values(line, near)[rows, :, element].reshape(-1, *_NEAR.shape))
        density = self._model(self._points(line, near))[0].reshape(-1, *_NEAR.shape)
        # The function goes as distance ** -order, and the density as distance ** vanishes.
        order = np.where(
            np.abs(rises[..., 0]) > floor[:, None], np.log2(rises[..., 0] / rises[..., 1]), np.nan
        )
        vanishes = (2 * (density[..., 1] - density[..., 0]) - (density[..., 2] - density[..., 1])) / np.log(2)
        for power, added in enumerate(self._added, 1):
            infinite = power * order - vanishes > _DIVERGES
            np.add.at(added, element, np.where(infinite, rises[..., 0] ** power * np.inf, 0).sum(axis=1))
        return bool(infinite.any())

    @property
    def has_poles(self) -> bool:
        """Whether a moment is infinite, or does not exist."""
        return bool(self._added.any())

    def corrected(self, find_moments: Callable[[], tuple[Any, Any]]) -> tuple[Any, Any]:
        """Return the moments, with those that a pole makes infinite; NaN for a mean with both signs."""
        added = self._added.reshape(2, *self._shape)
        mean, variance = (0.0, 0.0) if added[0].all() else find_moments()
        return np.where(added[0], added[0], mean)[()], np.where(added.any(axis=0), np.inf, variance)[()]
