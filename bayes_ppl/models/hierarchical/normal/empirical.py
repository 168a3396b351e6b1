"""Empirical Bayes: the population fixed at an estimate, by moments or by marginal likelihood."""

from __future__ import annotations

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.hierarchical.normal.spread import Estimates
from bayes_ppl.models.hierarchical.pooling import PointFit, pools_completely
from bayes_ppl.numerics.trapezoid import climb

#: A few groups often show too small a spread, and a prior scaled to that would repeat the mistake. Under one
#: scaled to three times it, the 95% interval of mu covers over 90% of the time even with two groups.
_SPREAD_ALLOWANCE = 3
#: Other groups begin to count, and count in full, at these shares of the best one's precision, which a
#: single one has at ten and at five times its error; or once they differ from it by these normal scores.
_SHARES, _SCORES = (0.01, 0.04), (2.5, 3.5)


def point_fits(estimates: Array, errors: Array) -> dict[str, PointFit]:
    """Return complete pooling and both empirical Bayes fits. A group without data has a NaN estimate."""
    seen = ~np.isnan(estimates)
    data = Estimates(estimates[seen], errors[seen])

    def fit(spread: float, remark: str = "") -> PointFit:
        mean = data.weighted(np.array([spread]))[0, 0]
        theta = np.full(len(seen), mean)
        theta[seen] += (data.y - mean) * (spread**2 / (spread**2 + data.variances))
        return PointFit(float(data.origin + mean), float(spread), data.origin + theta, remark)

    if len(data.y) < 2:
        moments = likelihood = PointFit(remark="has no solution: it needs two groups.")
    else:
        moments, likelihood = fit(*by_moments(data)), fit(*_by_likelihood(data))
    return {"complete_pooling": fit(0.0), "moment_matching": moments, "marginal_likelihood": likelihood}


def centre_and_scale(data: Estimates) -> tuple[float, float]:
    """Return the weighted mean of the estimates, and a generous sd of an informative one about mu.

    Each variance includes the restricted maximum-likelihood spread, and is weighted by what it tells of the
    spread: its inverse square. So a study with a huge error counts for nothing. As a spread shows only
    between two groups, the most precise one counts as no more precise than the next; but if it has no
    ``company``, the answer is what it would give alone.
    """
    spread = _by_likelihood(data, restricted=True)[0] if len(data.y) > 1 else 0.0
    variances = data.variances + spread**2
    second = np.sort(variances)[:2].max()
    shares = second / np.maximum(variances, second)
    mean = data.weighted(np.array([spread]))[0, 0]
    typical = second * shares.sum() / (shares @ shares) + (_SPREAD_ALLOWANCE**2 - 1) * spread**2
    weight = company(data)
    return float(data.origin + weight * mean), float(
        np.sqrt(typical**weight * data.variances.min() ** (1 - weight))
    )


@np.errstate(over="ignore")
def company(data: Estimates) -> float:
    """Return how far the other groups add to the most precise one, from 0 to 1.

    They add nothing if together they could hardly move its estimate, and do not contradict it either. Their
    errors then say nothing of the spread, and nor does a gap of one or two of those errors.
    """
    if len(data.y) < 2:
        return 0.0
    mean, precision, _ = data.weighted(np.zeros(1))[:, 0]
    share = precision * data.variances.min() - 1
    cochran = np.sum(np.square(data.y - mean) / data.variances)
    score = -special.ndtri(special.chdtrc(len(data.y) - 1, cochran) / 2)
    return float(max(np.interp(share, _SHARES, (0, 1)), np.interp(score, _SCORES, (0, 1))))


def funnel_asymmetry(estimates: Array, errors: Array, smallness: Array) -> tuple[float, float]:
    """Return the t statistic and p-value of the slope of the estimates on each study's ``smallness``.

    It is Egger's regression with a spread about the line, found by moments (Thompson and Sharp, 1999).
    """
    x, y = (each - each[np.argmin(errors)] for each in (smallness, estimates))
    design, freedom = np.column_stack([np.ones(len(x)), x / np.ptp(x)]), len(x) - 2

    def fit(sds: Array) -> tuple[float, float, Array]:
        """Return the slope's normal score, the sum of squares that the line leaves, and the leverages."""
        basis, triangle = np.linalg.qr(design / sds[:, None])
        scores = y / sds @ basis
        left = y / sds - basis @ scores
        return scores[1] * np.sign(triangle[1, 1]), left @ left, np.square(basis).sum(axis=1)

    _, squares, leverages = fit(errors)
    between = max(squares - freedom, 0) / (np.maximum(1 - leverages, 0) @ errors**-2)
    score, squares, _ = fit(np.sqrt(errors**2 + between))
    t = float(score / np.sqrt(max(squares / freedom, 1)))
    return t, float(2 * special.stdtr(freedom, -abs(t)))


def by_moments(data: Estimates) -> tuple[float, str]:
    """Set the weighted sum of squares equal to its expectation, as DerSimonian and Laird do."""
    mean, precision, _ = data.weighted(np.zeros(1))[:, 0]
    scatter, noise = np.sum(np.square(data.y - mean) / data.variances), len(data.y) - 1
    if scatter <= noise:
        return 0.0, pools_completely("estimates", scatter / noise, "their errors alone")
    # The sum of weights less their weighted mean, written over pairs so that one huge weight cannot cancel.
    weights = 1 / data.variances
    room = 2 * weights[1:] @ (np.cumsum(weights[:-1]) / precision)
    return np.sqrt((scatter - noise) / room), ""


def _by_likelihood(data: Estimates, restricted: bool = False) -> tuple[float, str]:
    """Scan the profile (or ``restricted``) likelihood of the log spread, and climb its highest peak."""

    def profile(v: Array) -> Array:
        _, precision, height = data.weighted(np.exp(v))
        return height - np.log(precision) / 2 if restricted else height

    smallest = np.sqrt(data.variances.min())
    v = np.arange(np.log(smallest / len(data.y)) - 5, np.log(smallest + np.ptp(data.y)) + 1, 0.25)
    best, limit = int(np.argmax(profile(v))), profile(np.array([-np.inf]))[0]
    if best:
        top, _, reached = climb(lambda _, points: profile(points[0])[None], v[[best]], np.ones(1), 1e-3)
        if reached[0] > limit + 1e-9 * len(data.y):
            return np.exp(top[0]), ""
    return 0.0, "gives complete pooling: the best fit has no spread between groups."
