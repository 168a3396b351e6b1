"""Effective sample sizes and R-hat of (element, chain, draw) arrays.

These are the estimators of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and give ArviZ's numbers.
They take many elements at once, as the draws test needs eight series for each. Every chain is split in two,
so one chain is enough.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy import fft, special

from bayes_ppl.core.inputs import Array
from bayes_ppl.numerics.threads import run_all

#: Elements are taken in blocks of about this many numbers, which stay in the processor's cache.
_BLOCK = 100_000


def ess_of_mean(series: Array) -> Array:
    """Return the effective sample size for the mean of each series, whose values must be of order 1."""
    # In single precision, the rounding of a mean would swamp a series that hardly varies.
    return np.concatenate(run_all(lambda block: _ess(_split(block - block[:, :1, :1])), blocks(series)))


@np.errstate(all="ignore")
def rank_diagnostics(draws: Array) -> dict[str, Array]:
    """Return rank-normalised R-hat, and the bulk and tail effective sample sizes."""
    halves = _split(draws)
    ordered = np.sort(draws.reshape(len(draws), -1), axis=1)
    bulk = _normal_scores(halves)
    # Sorting is quicker than np.median. The halves hold an even number of draws.
    middle = halves[0].size // 2
    median = np.sort(halves.reshape(len(draws), -1), axis=1)[:, middle - 1 : middle + 1].mean(axis=1)
    folded = _normal_scores(np.abs(halves - median[:, None, None]))
    ends = ordered[:, (np.array([0.05, 0.95]) * (ordered.shape[1] - 1)).astype(int)]
    tails = [_ess((halves <= end[:, None, None]).astype(np.float32)) for end in ends.T]
    return {
        "r_hat": np.fmax(_r_hat(bulk), _r_hat(folded)),
        "ess_bulk": _ess(bulk),
        "ess_tail": np.minimum(*tails),
    }


def blocks(series: Array) -> list[Array]:
    """Return views of a few elements each."""
    step = max(1, _BLOCK // (series.shape[1] * series.shape[2]))
    return [series[start : start + step] for start in range(0, max(1, len(series)), step)]


def autocovariance(series: Array) -> Array:
    """Return each element's autocovariance at every lag, averaged over its chains."""
    length = series.shape[2]
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(series - series.mean(axis=2, keepdims=True), padded)
    return fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :length] / length


def _split(series: Array) -> Array:
    half = series.shape[2] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=1)


@np.errstate(all="ignore")
def _ess(halves: Array) -> Array:
    """Sum autocorrelations in pairs while those are positive, making them decrease (Geyer, 1992)."""
    _, chains, length = halves.shape
    size, rows = chains * length, np.arange(len(halves))
    covariance = autocovariance(halves).astype(float)
    within = covariance[:, :1] * length / (length - 1)
    pooled = covariance[:, :1] + halves.mean(axis=2, dtype=float).var(axis=1, ddof=1, keepdims=True)
    rho = 1 - (within - covariance) / pooled
    rho[:, 0] = 1
    count = (length - 1) // 2
    pairs = rho[:, 0 : 2 * count : 2] + rho[:, 1 : 2 * count : 2]
    last = np.minimum(np.logical_and.accumulate(pairs > 0, axis=1).sum(axis=1), count - 1)
    total = np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=np.arange(count) < last[:, None])
    rest = np.where(pairs[rows, last] >= 0, rho[rows, 2 * last], np.maximum(rho[rows, 2 * last], 0))
    time = np.maximum(2 * total + rest - 1, 1 / np.log10(size))
    return np.where(np.ptp(halves, axis=(1, 2)) < 1e-15, size, size / time)


def _r_hat(halves: Array) -> Array:
    between, within = halves.mean(axis=2).var(axis=1, ddof=1), halves.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + 1 - 1 / halves.shape[2])


def ranks(flat: Array) -> tuple[Array, Array]:
    """Return the lowest and the highest rank, from 0, of each value's ties within its row."""
    size, order = flat.shape[1], np.argsort(flat, axis=1)
    places, steps = np.arange(size), np.diff(np.take_along_axis(flat, order, 1), axis=1) != 0
    low = np.empty(flat.shape, dtype=np.int32)
    if steps.all():
        np.put_along_axis(low, order, places, 1)
        return low, low
    first = np.maximum.accumulate(np.insert(steps, 0, True, axis=1) * places, axis=1)
    from_end = np.maximum.accumulate(np.insert(steps[:, ::-1], 0, True, axis=1) * places, axis=1)
    high = np.empty_like(low)
    np.put_along_axis(low, order, first, 1)
    np.put_along_axis(high, order, size - 1 - from_end[:, ::-1], 1)
    return low, high


def _normal_scores(halves: Array) -> Array:
    """Return the Normal quantile of each value's rank; tied values share their mean rank."""
    return _quantiles(halves[0].size)[np.add(*ranks(halves.reshape(len(halves), -1)))].reshape(halves.shape)


@lru_cache(maxsize=1)
def _quantiles(size: int) -> Array:
    return special.ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
