"""The modes of what is left to integrate, and whether its tails fall off."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.charts import LARGEST_LOG
from bayes_ppl.derivation.errors import DeriveError, ImproperError
from bayes_ppl.derivation.integration.integrand import Integrand
from bayes_ppl.derivation.support import constants

#: A mode is kept if the log of its mass is within this of the largest's.
_RELEVANT = 30.0
_MOST_MODES, _ROUNDS, _STEPS = 48, 5, 60
#: Tails are followed out to this many sds, in so many steps.
_FARTHEST, _RUNGS = 1e13, 40
#: The steps, in sds, of each short line on which narrow peaks are sought.
_DASH = 0.02 * np.arange(-4, 5)
_STRIDES = np.array([0.01, 0.1, 0.4, 1.0, 3.0, 12.0, 60.0])


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak at ``v``, whose Normal approximation has the covariance ``axes @ axes.T``."""

    v: Array
    height: float
    axes: Array
    #: Whether the search stopped on level ground, or against a wall.
    flat: bool = False

    @property
    def log_mass(self) -> float:
        """The log of its mass by that approximation, but for a constant."""
        return self.height + np.linalg.slogdet(self.axes)[1]

    def distance(self, v: Array) -> Array:
        """Return how many sds away each point is."""
        return np.linalg.norm(np.linalg.solve(self.axes, (v - self.v).T), axis=0)


def _known(density: Array) -> Array:
    return np.where(np.isnan(density), -np.inf, density)


def _climb(f: Integrand, v: Array, axes: Array, modes: list[Mode]) -> None:
    """Add to ``modes`` the new peaks that Newton's method reaches from each of ``v``.

    Differences are taken at half an sd, so a kink or a flat top gets a sensible width.
    """
    size, (i, j) = f.size, np.tril_indices(f.size, -1)
    eye = np.eye(size)
    stencil = np.concatenate([eye, -eye, eye[i] + eye[j]])
    height, noise = f(v)
    v, height, noise = (each[np.isfinite(height)] for each in (v, height, noise))
    axes = np.tile(axes, (len(v), 1, 1))
    for step in range(_STEPS + 1):
        for mode in modes:
            apart = (mode.distance(v) > 1) | (height > mode.height + 1)
            v, height, noise, axes = (each[apart] for each in (v, height, noise, axes))
        if not len(v):
            return
        radius = 0.5 * np.sqrt(np.maximum(1, 1e4 * noise))[:, None]
        around = v[:, None] + radius[..., None] * stencil @ axes.mT
        near, near_noise = f(around)
        up, down, both = np.split(near - height[:, None], [size, 2 * size], axis=1)
        # Against a wall, the side that is allowed stands for both. Between two, the axis shrinks.
        up, down = (
            np.where(np.isfinite(a), a, np.where(np.isfinite(b), -np.abs(b), -50))
            for a, b in ((up, down), (down, up))
        )
        curvature = np.zeros((len(v), size, size))
        curvature[:, i, j] = np.nan_to_num(up[:, i] + up[:, j] - both, posinf=0, neginf=0)
        curvature[:, range(size), range(size)] = -(up + down)
        values, vectors = np.linalg.eigh(np.clip(curvature / radius[..., None] ** 2, -1e200, 1e200))
        slope = np.einsum("sij,si->sj", vectors, (up - down) / 2 / radius)
        newton = np.einsum("sij,sj->si", axes @ vectors, slope / np.maximum(np.abs(values), 1e-2))
        ahead = v[:, None] + _STRIDES[:, None] * newton[:, None]
        far, far_noise = f(ahead)
        tried = _known(np.column_stack([height, near, far]))
        best = np.arange(len(v)), tried.argmax(axis=1)
        gain, height = tried[best] - height, tried[best]
        v = np.concatenate([v[:, None], around, ahead], axis=1)[best]
        noise = np.column_stack([noise, near_noise, far_noise])[best]
        steady = ((np.abs(values) > 0.4) & (np.abs(values) < 2.5)).all(axis=1)
        axes = axes @ vectors / np.clip(np.abs(values), 1e-2, 1e3)[:, None] ** (0.5 if step < 10 else 0.25)
        done = ((steady | (step > _STEPS / 3)) & (gain < 0.01 + 10 * noise)) | (step == _STEPS)
        for k in np.flatnonzero(done)[np.argsort(-height[done])]:
            if np.linalg.cond(axes[k] / np.abs(axes[k]).max(axis=1, keepdims=True)) > 1e14:
                axes[k] = np.diag(np.abs(axes[k]).max(axis=1))
            if all(mode.distance(v[k : k + 1])[0] > 1 or height[k] > mode.height + 1 for mode in modes):
                modes.append(Mode(v[k], height[k], axes[k], not steady[k] or noise[k] > 1))
        # A start that creeps along far below the best peak will not become one that matters.
        floor = max((mode.height for mode in modes), default=-np.inf) - 3 * _RELEVANT
        going = ~done & ((step < 8) | (height + 30 * gain > floor))
        v, height, noise, axes = (each[going] for each in (v, height, noise, axes))


def scan_points(f: Integrand, mode: Mode, j: int, prior: Array) -> Array:
    """Return values of one coordinate: near the mode and far, from the prior, and the model's numbers."""
    count = f.affordable(3e6 / f.size**2, 16, 1000 // f.size**2)
    sd, natural = np.linalg.norm(mode.axes[j]), f.interval.value(f.to_space(mode.v[None])[0])[0]
    numbers = constants(f.target.space, count)
    reach = 30.0 if f.logged[j] else 1e3 * (sd + np.abs(numbers).max())
    ladder = sd * np.sinh(np.linspace(-1, 1, min(count, 100)) * np.arcsinh(reach / sd))
    spread = np.quantile(prior[:, j], np.linspace(0, 1, count)) if len(prior) else np.zeros(0)
    # Draws from a wide prior are only worth trying as closely as a mode like this one could be seen.
    spread = spread[np.unique((spread / sd / 2).round(), return_index=True)[1]]
    at = np.unique(
        np.concatenate([mode.v[j] + ladder, spread, f.range_of(j, natural).free(numbers), [mode.v[j]]])
    )
    return at[np.isfinite(at)]


def _peaks_along_axes(f: Integrand, mode: Mode, prior: Array, modes: list[Mode]) -> None:
    for j in range(f.size):
        at = scan_points(f, mode, j, prior)
        points = np.tile(mode.v, (len(at), 1))
        points[:, j] = at
        density, noise = f(points)
        rise = (density - 100 * noise)[1:-1] - np.maximum(
            *((density + 100 * noise)[k:][: len(at) - 2] for k in (0, 2))
        )
        peaks = 1 + np.flatnonzero(rise > 1e-9)
        peaks = peaks[np.argsort(-density[peaks])][: 4 * _MOST_MODES // f.size**2]
        if len(peaks := peaks[mode.distance(points[peaks]) > 1]):
            axes = mode.axes.copy()
            axes[j] *= min(1, (at[peaks + 1] - at[peaks - 1]).min() / np.linalg.norm(axes[j]))
            _climb(f, points[peaks], axes, modes)


def _peaks_within(
    f: Integrand, mode: Mode, through: Array, modes: list[Mode], rng: np.random.Generator
) -> None:
    """Look along short lines, all over a mode and ``through`` some points, for far narrower peaks on it."""
    count = f.work.survey(f.cost) // len(_DASH)
    centres = np.vstack([through, mode.v + 1.5 * rng.standard_normal((count, f.size)) @ mode.axes.T])
    points = centres[:, None] + _DASH[:, None] * (rng.standard_normal(centres.shape) @ mode.axes.T)[:, None]
    density, noise = f(points)
    rise = (density - 100 * noise)[:, 1:-1] - np.maximum(
        (density + 100 * noise)[:, :-2], (density + 100 * noise)[:, 2:]
    )
    peaks = np.isfinite(rise) & (rise > 0.05) & (density[:, 1:-1] > mode.height - _RELEVANT)
    if peaks.any():
        _climb(f, points[:, 1:-1][peaks][np.argsort(-density[:, 1:-1][peaks])[:4]], mode.axes / 1e3, modes)


def _starts(f: Integrand, mode: Mode, prior: Array, rng: np.random.Generator) -> Array:
    """Return places where another mode may be: mirror images, relabellings, prior draws and far points."""
    count = f.affordable(3e6 / f.size**2, 6, 12 * f.size)
    u = f.to_space(mode.v[None])[0][0]
    images = [-u, *(u * (1 - 2 * np.eye(f.size)))]
    for pair in combinations(range(f.size), 2):
        images.append(u.copy())
        images[-1][[*pair]] = u[[*pair[::-1]]]
    sd = np.linalg.norm(mode.axes, axis=1)
    reach = np.where(f.logged, 2.5, 10 * sd + np.abs(mode.v)) * rng.choice([0.3, 1, 2], (count, 1))
    wide = mode.v + reach * rng.standard_normal((count, f.size))
    # A location may sit at any number in the data, with a scale that is far smaller.
    numbers = rng.choice(constants(f.target.space, 1024), (count, f.size))
    at_data = np.where(f.logged, mode.v - rng.exponential(2.0, (count, f.size)) + 1, numbers)
    mirrored = rng.permutation(f.from_space(np.array(images)))[: count // 2]
    return np.concatenate(
        [mirrored, wide[: count // 2], at_data[: count // 2], rng.permutation(prior)[: count // 2]]
    )


def _relevant(modes: list[Mode]) -> list[Mode]:
    ranked = sorted((mode for mode in modes if np.isfinite(mode.log_mass)), key=lambda mode: -mode.log_mass)
    return [mode for mode in ranked if mode.log_mass >= ranked[0].log_mass - _RELEVANT]


def find_modes(f: Integrand, starts: Array, prior: Array, rng: np.random.Generator) -> list[Mode]:
    """Return the modes that matter, the largest first. The search goes on until a round finds no new one."""
    modes: list[Mode] = []
    heights = _known(f(starts)[0])
    through, starts, surveyed = starts[heights > -np.inf], starts[np.argsort(-heights)[:2]], None
    start = Mode(starts[0], heights.max(), np.diag(np.where(f.logged, 0.5, 0.1 + 0.1 * np.abs(starts[0]))))
    _climb(f, starts, start.axes, modes)
    if any(mode.flat or np.abs(mode.v).max() > 1e100 for mode in modes):
        require_proper(f, start)
    if not _relevant(modes):
        raise DeriveError("the density could not be evaluated once the rest had been integrated out")
    for _ in range(_ROUNDS):
        before = _relevant(modes)
        require_proper(f, before[0])
        _peaks_along_axes(f, before[0], prior, modes)
        if f.size > 1:
            _climb(f, _starts(f, before[0], prior, rng), before[0].axes, modes)
        # One narrow peak may be the way to a narrower, as each further datum is fitted.
        while (highest := max(modes, key=lambda mode: mode.height)) is not surveyed:
            _peaks_within(f, surveyed := highest, through, modes, rng)
        found = _relevant(modes)
        for mode in found[1:]:
            if mode not in before:
                require_proper(f, mode)
        if all(mode in before for mode in found) or (f.size == 1 and found[0] is before[0]):
            return found
        if len(found) > _MOST_MODES and f.size > 1:
            break
    raise DeriveError(f"it has at least {len(found)} modes, and every search finds more")


def require_proper(f: Integrand, mode: Mode) -> None:
    """Refuse a density that levels off along some ray, at whatever depth, as under a prior of 1 / sd."""
    sds = np.linalg.norm(mode.axes, axis=1)
    rays = np.concatenate([np.diag(sds), mode.axes.T][: min(f.size, 2)])
    rays = np.concatenate([rays, -rays])
    # A climb up a level tail ends with an enormous width, which must not put every rung out of range.
    rays /= np.maximum(1, np.abs(rays[:, f.logged]).max(axis=1, initial=0))[:, None]
    farthest = np.minimum(_FARTHEST, 0.9 * LARGEST_LOG / np.abs(rays[:, f.logged]).max(axis=1, initial=0))
    reach = farthest[:, None] ** np.linspace(0, 1, _RUNGS)
    density, noise = f(mode.v + reach[..., None] * rays[:, None])
    clear = np.isfinite(density) & (noise < 1e-4 + 30 * noise[:, :1] + 1e-12 * np.abs(density))
    for ray, row, error, far, count in zip(
        rays, density, noise, reach, np.cumprod(clear, axis=1).sum(axis=1), strict=True
    ):
        k, ratio = count - 1, far[1]
        walled = count < _RUNGS and row[count] == -np.inf and np.abs(ray * far[k]).max() < 100
        if k < 2 or far[k] < 5 or walled:
            continue
        earlier, later = -np.diff(row[k - 2 : count])
        # It must fall faster than 1 / distance, or else steadily, however slowly.
        steady = earlier > 0 and later > max(0.9 * ratio * earlier, 1e-6 + 100 * error[k])
        # A rise far below the mode is a ripple, or a mode of no weight.
        ripple = later < -1 and (earlier > 0 or row[k] < mode.height - 10 * _RELEVANT)
        if later > 1.001 * np.log(ratio) + 10 * error[k] or steady or ripple:
            continue
        j = int(np.argmax(np.abs(ray) / sds))
        ends = f.range_of(j, f.interval.value(f.to_space(mode.v[None])[0])[0])
        end = float(ends.upper if ray[j] > 0 else ends.lower)
        goes = f"goes to {end:g}" if np.isfinite(end) else "grows" if end > 0 else "falls"
        raise ImproperError(
            "the posterior is improper: its density does not fall off fast enough as "
            f"{f.target.space.describe(f.order[[j]])} {goes}, so its integral is infinite. Give that "
            "variable a proper prior."
        )
