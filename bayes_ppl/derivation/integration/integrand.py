"""What is left to integrate numerically, as a density on all of a real space."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.charts import Interval
from bayes_ppl.derivation.space import Target
from bayes_ppl.derivation.support import far_states, is_crossed, is_round, nearby, walls


def find_faces(
    model: Target, u: Array, left: Array, moving: list[tuple[int, int]], rng: np.random.Generator
) -> Array:
    """Return the walls that are flat, such as ``a < b`` or ``a + b < 1``, among the coordinates ``left``.

    Each is a row ``(slopes, limit)`` of ``slopes @ x < limit``, on the natural scale.
    """
    space, faces = model.space, list[Array]()
    for j, side in (wall for wall in moving if wall[0] in left):
        states = nearby(model, u, 2 * len(left) + 4, rng, 0.05)
        wall, matters = walls(model, states, np.full(len(states), j), np.full(len(states), side))
        x = space.interval.value(states)[:, left]
        design = np.column_stack([x[:, left != j] - x[0, left != j], np.ones(len(x))])
        if not np.isfinite(wall).all():
            continue
        units = np.abs(design).max(axis=0).clip(min=1e-300)
        fit = np.linalg.lstsq(design / units, wall)[0] / units
        if np.abs(design @ fit - wall).max() > 1e-11 * np.abs(wall).max() + 1e-8 * np.ptp(wall):
            continue
        slopes = np.where(np.abs(fit[:-1] * units[:-1]) > 1e-7 * np.ptp(wall), fit[:-1], 0)
        slopes = _tidied(slopes)
        limit = wall[0] - x[0, left != j] @ slopes
        limit = 0.0 if abs(limit) < 1e-12 * np.abs(x[0]).max() else _tidied(np.array([limit]))[0]
        face = side * np.append(np.insert(-slopes, np.flatnonzero(left == j)[0], 1), limit)
        # A wall that is flat here may bend further off, as ``x < max(a, b)`` does.
        far = far_states(model, u)
        ends = limit + space.interval.value(far)[:, left[left != j]] @ slopes
        past = ends + side * 1e-6 * (np.abs(ends) + np.abs(wall[0] - x[0, left == j]))
        if (matters.any() or is_round(face).all()) and not is_crossed(model, far, j, past):
            faces.append(face)
    return np.reshape(faces, (-1, len(left) + 1))


def _tidied(x: Array) -> Array:
    return np.where(is_round(x), [float(f"{each:.5e}") for each in x], x)


def _distinct(faces: Array) -> Array:
    """Scale each face by its largest slope, and keep the tightest of those that are parallel."""
    faces = faces[np.abs(faces[:, :-1]).max(axis=1, initial=0) > 1e-9]
    faces = faces / np.abs(faces[:, :-1]).max(axis=1, keepdims=True, initial=0)
    faces = faces[np.argsort(faces[:, -1])]
    return faces[np.unique(faces[:, :-1].round(7) + 0.0, axis=0, return_index=True)[1]]


class Integrand:
    """``target`` over the coordinates ``order``, each measured between the bounds that earlier ones set."""

    def __init__(self, target: Target, u: Array, order: Array, faces: Array) -> None:
        self.target, self.u, self.order, self.faces = target, u, order, faces
        self.size, self.work = len(order), target.work
        self.interval = target.space.interval[order]
        #: The work of one point.
        self.cost = target.cost * target.work.point
        #: Beyond these lower and upper limits, the log density is continued as a straight line.
        self.limits = np.array([[-np.inf], [np.inf]]).repeat(self.size, axis=1)
        #: How far the slope of that line may be off.
        self.slack = 0.0
        self._bounds: dict[int, Array] = {}
        involved = np.flatnonzero(faces[:, :-1].any(axis=0))
        for j in involved:
            for side, end in ((-1, self.interval.lower[j]), (1, self.interval.upper[j])):
                if np.isfinite(end):
                    faces = np.vstack([faces, side * np.append(np.eye(self.size)[j], end)])
        # Fourier-Motzkin elimination: what the bounds of the last coordinate imply for those before it.
        for j in involved[::-1]:
            faces = _distinct(faces)
            own = faces[np.abs(faces[:, j]) > 1e-9]
            self._bounds[j] = own = own / np.abs(own[:, [j]])
            implied = (own[own[:, j] > 0, None] + own[own[:, j] < 0]).reshape(-1, self.size + 1)
            faces = np.vstack([faces[np.abs(faces[:, j]) <= 1e-9], implied])
        #: Which coordinates are logs or logits.
        self.logged = self.interval.bounded | target.space.tied[order]
        self.logged[[j for j, own in self._bounds.items() if len(own)]] = True

    def range_of(self, j: int, x: Array) -> Interval:
        """Return the bounds of the ``j``-th coordinate, given the natural values of those before it."""
        if j not in self._bounds:
            return self.interval[j]
        low, high = np.full(x.shape[:-1], -np.inf), np.full(x.shape[:-1], np.inf)
        for face in self._bounds[j]:
            end = face[-1] - x[..., :j] @ face[:j]
            low, high = (np.maximum(low, -end), high) if face[j] < 0 else (low, np.minimum(high, end))
        return Interval(low + 0.0, high)

    def to_space(self, v: Array) -> tuple[Array, Array]:
        """Return the space's own coordinates, and the log Jacobian."""
        u, log_jacobian = v.copy(), np.zeros(len(v))
        x = np.array(self.interval.value(v)) if self._bounds else v
        for j in sorted(self._bounds):
            bounds = self.range_of(j, x)
            at = bounds.snapped(v[:, j])
            x[:, j] = bounds.value(at)
            u[:, j] = self.interval[j].free(x[:, j])
            log_jacobian += bounds.log_slope(at) - self.interval[j].log_slope(u[:, j])
        return u, log_jacobian

    def from_space(self, u: Array) -> Array:
        """Undo ``to_space``."""
        v, x = u.copy(), self.interval.value(u)
        for j in self._bounds:
            v[:, j] = self.range_of(j, x).free(x[:, j])
        return v

    def points(self, v: Array) -> Array:
        """Return whole rows of the space's coordinates."""
        points = np.tile(self.u, (len(v), 1))
        points[:, self.order] = self.to_space(v)[0]
        return points

    def __call__(self, v: Array) -> tuple[Array, Array]:
        """Return the log density, NaN where rounding hides it, and its error."""
        flat = v.reshape(math.prod(v.shape[:-1]), self.size)
        within = np.clip(flat, *self.limits)
        row, j = np.nonzero(np.abs(flat - within) > 0)
        beyond = (flat - within)[row, j]
        inward = np.sign(beyond)[:, None] * np.eye(self.size)[j]
        found, noise = self._evaluate(np.vstack([within, within[row] - inward, within[row] - 2 * inward]))
        (density, near, far), noise = np.split(found, [len(flat), len(flat) + len(row)]), noise[: len(flat)]
        slope = density[row] - near
        bend = np.maximum(np.abs(slope - near + far) + noise[row], self.slack)
        np.add.at(density, row, np.where(density[row] == -np.inf, 0, np.abs(beyond) * np.minimum(slope, 0)))
        np.add.at(noise, row, np.nan_to_num(np.abs(beyond) * bend, posinf=0).clip(max=1))
        return density.reshape(v.shape[:-1]), noise.reshape(v.shape[:-1])

    def _evaluate(self, v: Array) -> tuple[Array, Array]:
        u, log_jacobian = self.to_space(v)
        density, noise = np.full(len(u), np.nan), np.zeros(len(u))
        if (known := np.isfinite(u.sum(axis=1) + log_jacobian)).any():
            found = self.target.moved(self.u[None], self.order, u[known][None])
            density[known], noise[known] = found[0][0], found[1][0]
        return np.where(noise > 0.1 + 1e-6 * np.abs(density), np.nan, density + log_jacobian), noise

    def starting_with(self, j: int) -> tuple[Integrand, Array]:
        """Return the same with the ``j``-th coordinate first, and the permutation."""
        turn = np.append(j, np.delete(np.arange(self.size), j))
        turned = Integrand(self.target, self.u, self.order[turn], self.faces[:, [*turn, -1]])
        turned.limits, turned.slack = self.limits[:, turn], self.slack
        return turned, turn

    def affordable(self, work: float, least: int, most: int) -> int:
        """Return how many points take about that much work."""
        return int(np.clip(work / self.cost, least, most))


@dataclass(frozen=True, eq=False)
class Rule:
    """Weighted nodes ``v``. The ``weights`` sum to one, and ``log_total`` is the log of the integral."""

    v: Array
    weights: Array
    log_total: float
    #: The error from rounding, and from any mass that is out of floating point's reach.
    rounding: float
    #: About how much of the mass lies beyond the nodes.
    beyond: float = 0.0

    @classmethod
    def of(cls, v: Array, log_weights: Array, noise: Array, log_lost: float = -np.inf) -> Rule:
        """Keep the nodes that have weight."""
        top = np.nanmax(log_weights)
        kept = log_weights > top - 200
        weights = np.exp(log_weights[kept] - top)
        total = weights.sum()
        beyond = float(np.exp(log_lost - top) / total)
        rounding = float(weights @ noise[kept] / total) + beyond
        return cls(v[kept], weights / total, float(top + np.log(total)), rounding, beyond)
