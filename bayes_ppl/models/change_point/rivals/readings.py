"""The readings of a series: as it stands, without suspect points, and with noise that is not evenly Normal.

Each pays, in ``log_prior``, for whatever a scan chose for it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.change_point.rivals import robust
from bayes_ppl.models.change_point.rivals.priors import Reading, Skew, Source, Stated, noises

#: The prior odds of skewed noise and of heavy-tailed shocks, and the degrees of freedom of those.
SKEWED, SHOCKS, DF = 0.1, 0.3, 4
#: A shock that fades more slowly than this is a change.
SLOWEST_SHOCK = 0.95


def readings(source: Source, *, screen: bool, shared: bool = False) -> list[Reading]:
    """Return every reading of a series whose segments may have a ``shared`` variance.

    With ``screen``, correlations that the differences of neighbours rule out get no prior weight.
    """
    present, stated = np.flatnonzero(~np.isnan(source.values)), source.stated
    even = source.evened(present)
    # A wandering level takes up faint correlation that the screen misses.
    bounds = robust.correlation_range(even, 0.8 if source.more_rivals else 1)
    resolution = source.roots.resolution if source.roots else stated.variance and math.sqrt(stated.variance)

    def read(outliers: Array, source: Source = source) -> Reading:
        kept, outliers = np.delete(present, outliers), present[outliers]
        mean = float(source.values[kept].mean()) if stated.mean is None else stated.mean
        found = noises(source, source.evened(kept), mean, bounds, screen=screen)
        width = float(np.median(np.abs(source.values[outliers] - mean))) if outliers.size else 0.0
        width = max(width, math.sqrt(found[0].scale / found[0].shape))
        odds = float(robust.log_prior_of_outliers(outliers.size, present.size))
        weights = None if source.weights is None else source.weights[kept]
        return Reading(source, kept, source.values[kept], weights, mean, found, outliers, width, odds)

    found = [read(each) for each in (present[:0], *robust.suspects(even, resolution))]
    whole = found[0]
    if source.more_rivals and not (source.coarse or robust.is_coarse(whole.values)):
        if shared and not (source.roots or stated.variance):
            found += [uneven for each in dict.fromkeys([whole, found[-1]]) for uneven in _uneven(each)]
        found += _shocked(whole, even)
        if not source.roots and replace(stated, obvious=1) == Stated() and bounds[0] < 0.5:
            for skew in _skews(even):
                straightened = read(present[:0], replace(source, values=skew.straightened(source.values)))
                odds = math.log(SKEWED)
                found.append(
                    replace(straightened, kind="skewed noise", log_prior=odds, skew=skew, plain=whole)
                )
    total = np.logaddexp.reduce([each.log_prior for each in found])
    return [replace(each, log_prior=float(each.log_prior - total)) for each in found]


def _shocked(reading: Reading, x: Array) -> Iterator[Reading]:
    """Yield the reading in which correlated noise is driven by Student's t, if that is the likelier.

    A t is a mixture of Normals. Each shock gets the precision that its size suggests, and the reading pays
    for that choice what makes its evidence a lower bound on the t's own.
    """
    correlated = [each for each in reading.noises if 0 < each.correlation < SLOWEST_SHOCK and each.share == 1]
    within = robust.correlation_within(x) if correlated and x.size > 8 else 0
    # Short stretches understate a correlation by about this much.
    correlation = within + (1 + 3 * within) / min(x.size, 64)
    if within < 0.15 or correlation > SLOWEST_SHOCK:
        return
    shocks = x[1:] - correlation * x[:-1]
    shocks -= (level := robust.wide_median(shocks, 31))
    first = (x[0] - level[0] / (1 - correlation)) * math.sqrt(1 - correlation**2)
    squares = np.square(np.append(first, shocks))
    variance = float(np.median(squares))
    if not variance:
        return
    for _ in range(8):
        precisions = (DF + 1) / (DF + squares / variance)
        variance = float(precisions @ squares) / x.size
    constant = math.lgamma((DF + 1) / 2) - math.lgamma(DF / 2) - math.log(DF / 2) / 2
    constant += (DF + 1) / 2 * (1 + math.log(DF / (DF + 1)))
    odds = math.log(SHOCKS) + x.size * constant + DF / 2 * float(np.sum(np.log(precisions) - precisions))
    if odds + np.log(precisions * squares.mean() / variance).sum() / 2 > 0:
        weights = precisions if reading.weights is None else precisions * reading.weights
        odds += reading.log_prior
        yield replace(reading, kind="large shocks", weights=weights, noises=tuple(correlated), log_prior=odds)


def _uneven(reading: Reading) -> Iterator[Reading]:
    """Yield the reading in which the noise is larger in some stretches, if a scan finds that it is."""
    squares = np.square(np.diff(reading.values) - np.median(np.diff(reading.values)))
    if squares.size < 12 or np.count_nonzero(squares) < 2:
        return
    # The largest difference may be the change itself.
    squares = np.minimum(squares, np.partition(squares, -2)[-2]) + 1e-6 * squares.mean()
    edges = robust.variance_changes(squares)
    if edges.size > 2:
        variances = np.repeat(np.add.reduceat(squares, edges[:-1]) / np.diff(edges), np.diff(edges))
        variances = np.maximum(np.append(variances, 0), np.append(0, variances))
        weights = variances.min() / variances
        # The prior is scaled to the quietest stretch. Each other has a place and a variance to pay for.
        odds = reading.log_prior - (edges.size - 2) * (math.log(squares.size) + 1)
        yield replace(reading, kind="uneven noise", weights=weights, log_prior=odds)


def _skews(x: Array) -> Iterator[Skew]:
    """Yield the cube root that evens the noise, if it makes the differences of neighbours likelier."""
    # The values of a smooth series say nothing of the shape of its noise.
    if x.size < 8 or robust.correlation_within(x) > 0.7:
        return
    median = float(np.median(x))
    sign = 1 if x.mean() > median else -1
    end = float(x.min() if sign > 0 else x.max())
    if end == median:
        return
    skew = Skew(sign, end - (median - end) / math.sqrt(x.size), abs(median - end))
    before, after = (robust.trimmed_variance(np.diff(each)) for each in (x, skew.straightened(x)))
    if after and skew.log_jacobian(x) + x.size / 2 * math.log(max(before / after, 1e-300)) > 1:
        yield skew
