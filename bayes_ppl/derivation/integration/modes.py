"""The modes of what is left to integrate, and whether its tails fall off."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.charts import LARGEST, LARGEST_LOG
from bayes_ppl.derivation.errors import DeriveError, ImproperError
from bayes_ppl.derivation.integration.integrand import Integrand
from bayes_ppl.derivation.support import DECADES, constants, shrinkage

#: A mode is kept if the log of its mass is within this of the largest's.
_RELEVANT = 30.0
#: The most modes, rounds of searching, and steps of one climb.
_MOST_MODES, _ROUNDS, _STEPS = 48, 5, 60
#: The work of one scan or one batch of starts, and the fewest and the most points of a scan.
_WORK, _FEWEST_SCANNED, _MOST_SCANNED = 3e6, 16, 1000
#: A scan's ladder has at most so many rungs. It reaches this far in a logarithm, or this many times the
#: model's largest number.
_LADDER, _LOG_REACH, _REACH = 100, 30.0, 1e3
#: A difference is real if it is this many times the rounding. A peak must rise by the second on a scan, and
#: by the third on a short line, where the mode's own curvature gives less.
_ROUNDINGS, _RISE, _NARROW_RISE = 100, 1e-9, 0.05
#: The steps, in sds, of each short line on which narrow peaks are sought. Their centres are spread this many
#: times as wide as the mode, and so many peaks are climbed, with axes this much shorter than the mode's.
_DASH, _SPREAD, _CLIMBED, _NARROWER = 0.02 * np.arange(-4, 5), 1.5, 4, 1e3
#: That search may be made so many times, which share the work of one survey.
_SURVEYS = 4
#: It is made so many times where it has found something.
_MOST_SURVEYS = 40
#: Random starts lie about this far from a mode in a logarithm, or so many sds, times one of the factors.
_LOG_AWAY, _SDS_AWAY, _FACTORS = 2.5, 10, (0.3, 1, 2)

#: The multiples of Newton's step that are tried.
_STRIDES = np.array([0.01, 0.1, 0.4, 1.0, 3.0, 12.0, 60.0])
#: The drop that stands for a wall on both sides, which shortens the axis.
_WALLED = 50.0
#: In the climb's own units, a curvature is held between the first two, and has settled between the second.
_CURVATURES, _STEADY = (1e-2, 1e3), (0.4, 2.5)
#: After so many steps, axes adapt by half as much, and a start that gains too slowly is given up.
_DAMPED, _PATIENT = 10, 8
#: A climb ends when a step gains less than this.
_GAIN = 0.01
#: Axes whose condition number is above this cannot be inverted.
_SINGULAR = 1e14

#: Tails are followed out to this many sds, in so many steps, and are judged from this many sds on.
_FARTHEST, _RUNGS, _NEAREST = 1e13, 40, 5
#: A ray's share of a coordinate, in its sds, that only rounding gave it. Far out it would cross other modes.
_STRAY = 1e-9
#: A tail is read while its rounding is below this. Minus infinity within this distance is a wall.
_CLEAR, _WALL_WITHIN = 1e-4, 100
#: An exponential tail falls by at least the first, and by the second times what its last fall predicts.
_LEAST_FALL, _STEADILY = 1e-6, 0.9
#: So many falls in a row that are as predicted are no rounding.
_REGULAR = 4
#: A power-law tail must fall by at least this power of the distance.
_LEAST_POWER = 1.001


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
        radius = 0.5 * np.maximum(1, _ROUNDINGS * np.sqrt(noise))[:, None]
        around = v[:, None] + radius[..., None] * stencil @ axes.mT
        near, near_noise = f(around)
        up, down, both = np.split(near - height[:, None], [size, 2 * size], axis=1)
        # Against a wall, the side that is allowed stands for both. Between two, the axis shrinks.
        up, down = (
            np.where(np.isfinite(a), a, np.where(np.isfinite(b), -np.abs(b), -_WALLED))
            for a, b in ((up, down), (down, up))
        )
        curvature = np.zeros((len(v), size, size))
        curvature[:, i, j] = np.nan_to_num(up[:, i] + up[:, j] - both, posinf=0, neginf=0)
        curvature[:, range(size), range(size)] = -(up + down)
        values, vectors = np.linalg.eigh(np.clip(curvature / radius[..., None] ** 2, -LARGEST, LARGEST))
        slope = np.einsum("sij,si->sj", vectors, (up - down) / 2 / radius)
        newton = np.einsum("sij,sj->si", axes @ vectors, slope / np.maximum(np.abs(values), _CURVATURES[0]))
        ahead = v[:, None] + _STRIDES[:, None] * newton[:, None]
        far, far_noise = f(ahead)
        tried = _known(np.column_stack([height, near, far]))
        best = np.arange(len(v)), tried.argmax(axis=1)
        gain, height = tried[best] - height, tried[best]
        v = np.concatenate([v[:, None], around, ahead], axis=1)[best]
        noise = np.column_stack([noise, near_noise, far_noise])[best]
        steady = ((np.abs(values) > _STEADY[0]) & (np.abs(values) < _STEADY[1])).all(axis=1)
        axes = (
            axes
            @ vectors
            / np.clip(np.abs(values), *_CURVATURES)[:, None] ** (0.5 if step < _DAMPED else 0.25)
        )
        done = ((steady | (step > _STEPS / 3)) & (gain < _GAIN + 10 * noise)) | (step == _STEPS)
        for k in np.flatnonzero(done)[np.argsort(-height[done])]:
            if np.linalg.cond(axes[k] / np.abs(axes[k]).max(axis=1, keepdims=True)) > _SINGULAR:
                axes[k] = np.diag(np.abs(axes[k]).max(axis=1))
            if all(mode.distance(v[k : k + 1])[0] > 1 or height[k] > mode.height + 1 for mode in modes):
                modes.append(Mode(v[k], height[k], axes[k], not steady[k] or noise[k] > 1))
        # A start that creeps along far below the best peak will not become one that matters.
        floor = max((mode.height for mode in modes), default=-np.inf) - 3 * _RELEVANT
        going = ~done & ((step < _PATIENT) | (height + _STEPS / 2 * gain > floor))
        v, height, noise, axes = (each[going] for each in (v, height, noise, axes))


def scan_points(f: Integrand, mode: Mode, j: int, prior: Array) -> Array:
    """Return values of one coordinate: near the mode and far, from the prior, and the model's numbers."""
    count = f.affordable(_WORK / f.size**2, _FEWEST_SCANNED, _MOST_SCANNED // f.size**2)
    sd, natural = np.linalg.norm(mode.axes[j]), f.interval.value(f.to_space(mode.v[None])[0])[0]
    numbers = constants(f.target.space, count)
    reach = _LOG_REACH if f.logged[j] else _REACH * (sd + np.abs(numbers).max())
    ladder = sd * np.sinh(np.linspace(-1, 1, min(count, _LADDER)) * np.arcsinh(reach / sd))
    spread = np.quantile(prior[:, j], np.linspace(0, 1, count)) if len(prior) else np.zeros(0)
    # Draws from a wide prior are only worth trying as closely as a mode like this one could be seen.
    spread = spread[np.unique((spread / sd / 2).round(), return_index=True)[1]]
    # Under a vague prior, the data's own scale may be any smaller order of magnitude.
    rungs = min(_MOST_SCANNED, f.work.survey(_SURVEYS * f.target.cost) // 2) // f.size**2
    small = (
        _SPREAD
        * sd
        * np.logspace(-DECADES, 0, 0 if f.logged[j] or abs(mode.v[j]) > _SDS_AWAY * sd else rungs)
    )
    at = np.unique(
        np.r_[mode.v[j] + ladder, spread, small, -small, f.range_of(j, natural).free(numbers), mode.v[j]]
    )
    return at[np.isfinite(at)]


def _rises(density: Array, noise: Array) -> Array:
    """Return how far each inner point of a line is above both its neighbours, beyond rounding."""
    most = density + _ROUNDINGS * noise
    return (density - _ROUNDINGS * noise)[..., 1:-1] - np.maximum(most[..., :-2], most[..., 2:])


def _peaks_along_axes(f: Integrand, mode: Mode, prior: Array, modes: list[Mode]) -> None:
    for j in range(f.size):
        at = scan_points(f, mode, j, prior)
        points = np.tile(mode.v, (len(at), 1))
        points[:, j] = at
        density, noise = f(points)
        peaks = 1 + np.flatnonzero(_rises(density, noise) > _RISE)
        peaks = peaks[np.argsort(-density[peaks])][: 4 * _MOST_MODES // f.size**2]
        if len(peaks := peaks[mode.distance(points[peaks]) > 1]):
            axes = mode.axes.copy()
            axes[j] *= min(1, (at[peaks + 1] - at[peaks - 1]).min() / np.linalg.norm(axes[j]))
            _climb(f, points[peaks], axes, modes)


def _peaks_within(
    f: Integrand, mode: Mode, through: Array, modes: list[Mode], rng: np.random.Generator
) -> None:
    """Look along short lines, all over a mode and ``through`` some points, for far narrower peaks on it."""
    count = f.work.survey(_SURVEYS * f.target.cost) // len(_DASH)
    centres = np.vstack([through, mode.v + _SPREAD * rng.standard_normal((count, f.size)) @ mode.axes.T])
    points = centres[:, None] + _DASH[:, None] * (rng.standard_normal(centres.shape) @ mode.axes.T)[:, None]
    points[len(through) :] *= shrinkage(centres[len(through) :], ~f.logged, rng)[:, None]
    density, noise = f(points)
    rise, inner = _rises(density, noise), density[:, 1:-1]
    if (peaks := np.isfinite(rise) & (rise > _NARROW_RISE) & (inner > mode.height - _RELEVANT)).any():
        _climb(f, points[:, 1:-1][peaks][np.argsort(-inner[peaks])[:_CLIMBED]], mode.axes / _NARROWER, modes)


def _narrow_peaks(
    f: Integrand, through: Array, modes: list[Mode], surveyed: list[Mode], rng: np.random.Generator
) -> None:
    """Search within the highest mode. One narrow peak may be the way to a narrower, as each datum is fitted.

    So if any is much narrower than the widest mode, the lower ones are searched too, and the widest again.
    """
    while True:
        ranked = sorted(modes, key=lambda mode: -mode.height)
        volumes = [mode.log_mass - mode.height for mode in ranked]
        more = max(volumes) - min(volumes) > -np.log(_DASH[-1]) and len(surveyed) < _MOST_SURVEYS
        wanted = [mode for mode in ranked[: None if more else 1] if mode not in surveyed]
        if not (wanted or more):
            return
        again = more and (not wanted or len(surveyed) % _SURVEYS == 1)
        surveyed.append(ranked[int(np.argmax(volumes))] if again else wanted[0])
        _peaks_within(f, surveyed[-1], through, modes, rng)


def _starts(f: Integrand, mode: Mode, prior: Array, rng: np.random.Generator) -> Array:
    """Return places where another mode may be: mirror images, relabellings, prior draws and far points."""
    count = f.affordable(_WORK / f.size**2, 6, 12 * f.size)
    u = f.to_space(mode.v[None])[0][0]
    images = [-u, *(u * (1 - 2 * np.eye(f.size)))]
    for pair in combinations(range(f.size), 2):
        images.append(u.copy())
        images[-1][[*pair]] = u[[*pair[::-1]]]
    sd = np.linalg.norm(mode.axes, axis=1)
    reach = np.where(f.logged, _LOG_AWAY, _SDS_AWAY * sd + np.abs(mode.v)) * rng.choice(_FACTORS, (count, 1))
    wide = mode.v + reach * rng.standard_normal((count, f.size))
    # A location may sit at any number in the data, with a scale that is far smaller.
    numbers = rng.choice(constants(f.target.space, _MOST_SCANNED), (count, f.size))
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
    through, starts, surveyed = starts[heights > -np.inf], starts[np.argsort(-heights)[:2]], list[Mode]()
    start = Mode(starts[0], heights.max(), np.diag(np.where(f.logged, 0.5, 0.1 + 0.1 * np.abs(starts[0]))))
    _climb(f, starts, start.axes, modes)
    if any(mode.flat or np.abs(mode.v).max() > LARGEST**0.75 for mode in modes):
        require_proper(f, start)
    if not _relevant(modes):
        raise DeriveError("the density could not be evaluated once the rest had been integrated out")
    for _ in range(_ROUNDS):
        before = _relevant(modes)
        require_proper(f, before[0])
        _peaks_along_axes(f, before[0], prior, modes)
        if f.size > 1:
            _climb(f, _starts(f, before[0], prior, rng), before[0].axes, modes)
        _narrow_peaks(f, through, modes, surveyed, rng)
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
    rays[np.abs(rays) < _STRAY * sds] = 0
    # A climb up a level tail ends with an enormous width, which must not put every rung out of range.
    rays /= np.maximum(1, np.abs(rays[:, f.logged]).max(axis=1, initial=0))[:, None]
    farthest = np.minimum(_FARTHEST, 0.9 * LARGEST_LOG / np.abs(rays[:, f.logged]).max(axis=1, initial=0))
    reach = farthest[:, None] ** np.linspace(0, 1, _RUNGS)
    density, noise = f(mode.v + reach[..., None] * rays[:, None])
    clear = np.isfinite(density) & (noise < _CLEAR + 30 * noise[:, :1] + 1e-12 * np.abs(density))
    for ray, row, error, far, count in zip(
        rays, density, noise, reach, np.cumprod(clear, axis=1).sum(axis=1), strict=True
    ):
        k, ratio = count - 1, far[1]
        walled = count < _RUNGS and row[count] == -np.inf and np.abs(ray * far[k]).max() < _WALL_WITHIN
        if k < 2 or far[k] < _NEAREST or walled:
            continue
        earlier, later = -np.diff(row[k - 2 : count])
        # It must fall faster than 1 / distance, or else steadily, however slowly.
        steady = earlier > 0 and later > max(_STEADILY * ratio * earlier, _LEAST_FALL + _ROUNDINGS * error[k])
        # A fall as slight as a vague Gamma's is told from rounding by how regular it is.
        falls = -np.diff(row[max(k - _REGULAR, 0) : count])
        steady |= later > _LEAST_FALL and np.allclose(falls[1:] / falls[:-1], ratio, rtol=1 - _STEADILY)
        # A rise far below the mode is a ripple, or a mode of no weight.
        ripple = later < -1 and (earlier > 0 or row[k] < mode.height - 10 * _RELEVANT)
        if later > _LEAST_POWER * np.log(ratio) + 10 * error[k] or steady or ripple:
            continue
        j = int(np.argmax(np.abs(ray) / sds))
        # Where floats end a ray early, the drift of its other coordinates may hide the fall along this one.
        back = mode.v + np.where(np.arange(f.size) == j, far[k - 2], far[k]) * ray
        if np.count_nonzero(ray) > 1 and f.logged[j] and count < _RUNGS and f(back[None])[0][0] > row[k] + 1:
            continue
        ends = f.range_of(j, f.interval.value(f.to_space(mode.v[None])[0])[0])
        end = float(ends.upper if ray[j] > 0 else ends.lower)
        goes = f"goes to {end:g}" if np.isfinite(end) else "grows" if end > 0 else "falls"
        raise ImproperError(
            "the posterior is improper: its density does not fall off fast enough as "
            f"{f.target.space.describe(f.order[[j]])} {goes}, so its integral is infinite. Give that "
            "variable a proper prior."
        )
