"""Rough measures of a series' noise that a few changes hardly move. They set priors, and decide nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from bayes_ppl.core.inputs import Array

#: The median absolute difference of two independent standard Normals.
_MEDIAN_GAP = 0.9539
#: Points in the stretches over which the size of the noise is taken to be steady.
_STRETCH = 32
#: The log odds that make a suspect plain. A rough sd overrates mild ones by about this much.
_PLAIN = 6.0


def stretches(values: Array) -> list[Array]:
    """Return up to ten consecutive parts, of at least twelve values where there are that many."""
    return np.array_split(values, min(max(values.size // 12, 1), 10))


def quietest_variance(x: Array) -> float:
    """Estimate the variance of the noise from successive differences, which ignore the level.

    The largest is left out, as it may be a change. Of a few it goes only if it stands out, or the rest would
    make plain noise look like a change. Of up to ten stretches the quietest is taken, because an
    Inverse-Gamma prior allows variances far above its scale, but not far below.
    """
    halves = np.square(np.diff(x)) / 2
    if halves.size > 2:
        rest = np.delete(halves, np.argmax(halves))
        chance = 0.02 / halves.size
        if rest.size >= 24 or halves.max() > rest.mean() * special.fdtri(1, rest.size, 1 - chance):
            halves = rest
    variances = [float(part.mean()) for part in stretches(halves)]
    return min((variance for variance in variances if variance > 0), default=0.0)


def coarse_variance(x: Array) -> float:
    """Estimate the variance of coarse data, whose few moves all count; the largest only as the next."""
    halves = np.square(np.diff(x)) / 2
    second = np.partition(halves, -2)[-2] if halves.size > 1 else 0
    return size_biased(np.array([part.mean() for part in stretches(np.minimum(halves, second or np.inf))]))


def size_biased(variances: Array) -> float:
    """Return the mean of variances, each weighted by itself: too small a variance invents changes."""
    return float(variances @ variances / variances.sum()) if variances.any() else 0.0


def is_coarse(x: Array) -> bool:
    """Return whether runs of equal values are common, as in 0/1 data, rare counts and rounded readings.

    Such a run has no variance, so it must not be taken for a quiet segment. From one tie in three, runs are
    long enough for that. But one flat stretch, beside a dozen points or more that vary, is a real change.
    """
    moves = np.flatnonzero(x[1:] != x[:-1])
    longest = np.diff(moves, prepend=-1, append=x.size - 1).max() - 1
    gaps = x.size - 1 - (longest if moves.size >= 12 else 0)
    return bool(3 * (gaps - moves.size) >= gaps)


def log_prior_of_outliers(count: Array | int, size: int) -> Array:
    """Return the log prior odds that just ``count`` given points are outliers, against none being so.

    Each is one with a chance that is Beta(1, size / 4): a few are expected, and many are not ruled out.
    """
    return special.betaln(1 + count, 1.25 * size - count) - special.betaln(1, 1.25 * size)


def suspects(x: Array, resolution: float | None) -> list[Array]:
    """Return up to three nested sets of points that may be outliers, each as places in order.

    Each point is measured from the median of the five around it, which follows steps and slopes, in units of
    the noise nearby. One set is the furthest, as many as make the best case for outliers. A smaller one
    holds only the plain cases, lest doubtful ones sink them. Outliers may mean heavy tails, where lesser ones
    lie, some side by side: a larger set adds every point that is 3 of the series' sds from the median of
    eleven. The sd of coarse data is at least ``resolution``, or else their least move.
    """
    steps = np.diff(x)
    if x.size < 8 or not steps.any():
        return []
    drift = np.median(steps)
    level, sd = x - drift * np.arange(x.size), _noise_nearby(x, np.abs(steps - drift), resolution)
    scores = np.abs(level - _running_median(level)) / sd
    far = np.flatnonzero(scores > 2.5)
    far = far[np.argsort(-scores[far], kind="stable")][: x.size // 5]
    # A Cauchy as wide as the point is far, in place of the Normal.
    gains = np.square(scores[far]) / 2 - np.log(scores[far] * math.sqrt(2 * math.pi))
    case = np.append(0, gains.cumsum()) + log_prior_of_outliers(np.arange(far.size + 1), x.size)
    first = np.sort(far[: case.argmax()])
    if not first.size:
        return []
    plain = np.sort(far[: (case - _PLAIN * np.arange(case.size)).argmax()])
    second = np.union1d(first, np.flatnonzero(np.abs(level - wide_median(level)) > 3 * np.min(sd)))
    sets = [plain, first, second] if second.size <= x.size // 5 else [plain, first]
    return list({each.size: each for each in sets if each.size}.values())


def wide_median(x: Array, width: int = 11) -> Array:
    """Return the median of the ``width`` points around each."""
    from scipy import ndimage

    half = width // 2
    return ndimage.median_filter(np.pad(x, half, mode="reflect"), width)[half:-half]


def variance_changes(squares: Array) -> Array:
    """Return the edges of stretches in which ``squares`` have one mean, by binary segmentation."""
    edges, waiting = [0, squares.size], [(0, squares.size)]
    while waiting and len(edges) < 12:
        low, high = waiting.pop(0)
        part, n = squares[low:high], np.arange(1.0, high - low)
        before, after = part.cumsum()[:-1] / n, (part[::-1].cumsum()[:-1] / n)[::-1]
        gains = (part.size * math.log(part.mean()) - n * np.log(before) - n[::-1] * np.log(after))[3:-3] / 2
        if gains.size and gains.max() > math.log(squares.size) + 1:
            edges.append(cut := low + 4 + int(gains.argmax()))
            waiting += [(low, cut), (cut, high)]
    return np.sort(edges)


def likeliest_wanders(x: Array, options: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return up to three of the ``options``, each a correlation and its share, by Whittle's likelihood."""
    power = np.square(np.abs(np.fft.rfft(x - x.mean())[1:]))
    # Frequencies are gathered in bands, over which no option's spectrum varies much.
    firsts = np.unique(np.geomspace(1, power.size, 60).astype(np.intp)) - 1
    sums, sizes = np.add.reduceat(power, firsts), np.diff(firsts, append=power.size)
    cosines, (r, share) = np.cos(2 * np.pi * (firsts + (sizes + 1) / 2) / x.size), np.transpose([options])
    spectra = 1 - share + share * (1 - r**2) / (1 + r**2 - 2 * r * cosines)
    costs = power.size * np.log((sums / spectra).sum(axis=1) + 1e-300) + np.log(spectra) @ sizes
    return [options[i] for i in np.argsort(costs)[:3] if costs[i] < costs.min() + 5]


def _running_median(x: Array) -> Array:
    a, b, c, d, e = sliding_window_view(np.pad(x, 2, mode="reflect"), x.size)
    # Without the least and the greatest of four, the median of five is that of the three that remain.
    low, high = np.maximum(np.minimum(a, b), np.minimum(d, e)), np.minimum(np.maximum(a, b), np.maximum(d, e))
    return np.clip(c, np.minimum(low, high), np.maximum(low, high))


def _noise_nearby(x: Array, gaps: Array, resolution: float | None) -> Array | float:
    """Return the sd of the noise at each point: the series' own, unless a stretch nearby is noisier."""
    overall, moves = np.median(gaps) / _MEDIAN_GAP, np.abs(np.diff(x))
    if is_coarse(x) or overall < 1e-9 * moves.max():
        # The two largest moves may be the way to an outlier and back.
        usual = np.minimum(moves, np.partition(moves, -3)[-3])
        variance = size_biased(np.array([np.square(part).mean() / 2 for part in stretches(usual)]))
        return max(math.sqrt(variance), resolution or moves[moves > 0].min())
    count = max(gaps.size // _STRETCH, 1)
    width = gaps.size // count
    firsts = np.linspace(0, gaps.size - width, count).astype(np.intp)
    local = np.pad(np.median(sliding_window_view(gaps, width)[firsts], axis=1) / _MEDIAN_GAP, 1)
    # A stretch counts only where it is clearly noisier; medians of so few vary by a fifth.
    nearby = np.maximum(np.maximum(local[:-2], local[2:]), local[1:-1])
    return np.repeat(np.where(nearby > 1.6 * overall, nearby, overall), np.diff(firsts, append=x.size))


def correlation_range(x: Array, headroom: float) -> tuple[float, float]:
    """Return bounds on the correlation of neighbours in the noise, each wrong about once in a thousand.

    Under AR(1), differences two apart have 1 + correlation times the variance of those one apart, and a
    change spoils only three of them. That misses slow wandering under fast noise,
    so the upper bound also heeds the correlation within stretches; ``headroom`` scales its margin.
    """
    if x.size < 8:
        return -1.0, 1.0
    near, far = (trimmed_variance(x[lag:] - x[:-lag]) for lag in (1, 2))
    if not near > 1e-18 * x.var() or np.mean(x[1:] == x[:-1]) > 0.75:
        # The few differences that are not 0 are then the changes themselves.
        return -1.0, 1.0
    estimate = min(far / near - 1, 3.0)
    within = correlation_within(x)
    margin = 5 / math.sqrt(x.size)
    return estimate - margin * (1 + max(estimate, 0) / 2), max(estimate, within * 1.1) + margin * headroom


def correlation_within(x: Array) -> float:
    """Return the median correlation of neighbours in stretches of some dozens of points."""
    parts = _centred_parts(x)
    products = np.vecdot(parts[:, 1:], parts[:, :-1])
    return float(np.median(products / np.maximum(np.vecdot(parts, parts), 1e-300)))


def variance_from_slopes(x: Array) -> float:
    """Return the variance of the series without its few largest jumps."""
    steps = np.diff(x)
    limit = np.quantile(np.abs(steps), 0.9)
    return float(np.clip(steps, -limit, limit).cumsum().var())


def variance_within(x: Array) -> float:
    """Return the median variance of stretches of some dozens of points."""
    return float(np.median(_centred_parts(x).var(axis=1)))


def _centred_parts(x: Array) -> Array:
    width = min(x.size, 2 * _STRETCH)
    parts = x[: x.size // width * width].reshape(-1, width)
    return parts - parts.mean(axis=1, keepdims=True)


def trimmed_variance(steps: Array) -> float:
    """Return the variance of differences, without those that are over about four sds from their median."""
    squares = np.square(steps - np.median(steps))
    limit = 6 * np.quantile(squares, 0.9)
    return float(squares[squares <= limit].mean() if limit else squares.mean())
