"""The Poisson and raw-row hierarchies by brute force: SciPy's densities on a product of Gauss panels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.core.inputs import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_SCORES = special.ndtr(np.array([-6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6]))


def spread_prior(model: Any, spread: Array) -> Array:
    """Return the log density of the prior that the model names."""
    family = {"half-cauchy": stats.halfcauchy, "half-normal": stats.halfnorm}.get(model.spread_prior)
    return family.logpdf(spread, scale=model.spread_scale) if family else 0 * spread


def _axis(marginal: Any, *more: float) -> tuple[Array, Array]:
    """Return positive nodes and their weights. The solver's answer only says where panels should end."""
    inner = np.log(marginal.ppf(_SCORES))
    outer = np.array([0.1, 0.3, 1, 3])
    around = (
        np.log(more)[:, None] + np.ptp(inner[5:8]) * np.outer([-1, 1], [0, *0.25 ** np.arange(6)]).ravel()
    )
    edges = np.unique(
        np.r_[inner, (inner[1:] + inner[:-1]) / 2, inner[0] - outer, inner[-1] + outer, around.ravel()]
    )
    half = np.diff(edges)[:, None] / 2
    x = np.exp(edges[:-1, None] + half * (_NODES + 1))
    return x.ravel(), (x * half * _WEIGHTS).ravel()


def _normalised(log_density: Array, first: Array, second: Array) -> tuple[Array, float]:
    masses = np.exp(log_density - log_density.max()) * np.outer(first, second)
    return masses / masses.sum(), float(np.log(masses.sum()) + log_density.max())


def _gaps(
    posterior: Any, evidence: float, below: list[float], moments: list[tuple[Any, Any]]
) -> dict[str, float]:
    return {
        "CDF": float(np.abs(below).max()),
        "moments": max(float(np.max(np.abs(ours / truth - 1))) for ours, truth in moments),
        "log evidence": abs(posterior.log_evidence - evidence) if posterior.log_evidence else 0.0,
    }


def poisson_errors(model: bp.HierarchicalPoisson) -> dict[str, float]:
    """Return the worst error of a probability, of a mean or an sd (relative), and of the evidence."""
    posterior, k, size = model.solve(), model.counts, model.exposure
    theta, new, mean, spread = (
        posterior["theta"],
        posterior.new_group(),
        *map(posterior.get, posterior.names[:2]),
    )
    x, x_new = theta.ppf(0.8), new.ppf(0.8)
    (m, across), (c, down) = _axis(mean, x[0], x[-1], x_new), _axis(spread, spread.median())
    shape = c[:, None] ** -2.0
    rate = shape / m
    log_density = stats.gamma.logpdf(m, model.prior_shape, scale=model.prior_mean / model.prior_shape)
    log_density = log_density + spread_prior(model, c)[:, None]
    for count, exposure in zip(k[size > 0], size[size > 0], strict=True):
        choices = -special.betaln(shape, count + 1) - np.log(shape + count)
        log_density += choices - count * np.log1p(rate / exposure) - shape * np.log1p(exposure / rate)
    weights, evidence = _normalised(log_density, down, across)

    def average(values: Any) -> float:
        return float(np.sum(weights * values))

    def gamma_below(a: Array, y: Array) -> Array:
        # SciPy's function is slow at huge shapes, where the cube root is Normal to 1e-8.
        huge = special.ndtr((np.cbrt(y / a) - 1 + 1 / (9 * a)) * 3 * np.sqrt(a))
        return np.where(a > 1e6, huge, special.gammainc(np.minimum(a, 1e6), y * (a <= 1e6)))

    below = [average(m < mean.median()) - 0.5, average(c[:, None] < spread.median()) - 0.5]
    below.append(average(gamma_below(shape, rate * x_new)) - 0.8)
    below.append(
        average(np.exp(-shape * np.log1p(size.max() / rate))) - posterior.predictive(size.max()).pmf(0)
    )
    moments = [(mean.mean(), average(m)), (spread.mean(), average(c[:, None]))]
    for i in (0, -1):
        a, b = shape + k[i], rate + size[i]
        below.append(average(gamma_below(a, b * x[i])) - 0.8)
        first = average(a / b)
        moments += [(theta.mean()[i], first), (theta.var()[i], average(a / b**2 + (a / b - first) ** 2))]
        moments.append((posterior.shrinkage[i], average(rate / b)))
    return _gaps(posterior, evidence, below, moments)


def means_errors(model: bp.HierarchicalMeans) -> dict[str, float]:
    """Return the same for raw rows, from the eigenvectors of their covariance."""
    posterior = model.solve()
    spread, noise, theta = posterior["spread"], posterior["noise_sd"], posterior["theta"]
    (t, down), (s, across) = _axis(spread, spread.median()), _axis(noise, noise.median())
    design = (model.groups[:, None] == np.array(posterior.groups)).astype(float)
    values, vectors = np.linalg.eigh(design @ design.T)
    variances = s[:, None] ** 2 + t[:, None, None] ** 2 * values.round(9)
    y, one = (model.x - model.prior_mean) @ vectors, vectors.sum(axis=0)

    def product(a: Array, b: Array) -> Array:
        return (1 / variances) @ (a * b)

    precision = product(one, one) + model.prior_sd**-2
    mu = product(one, y) / precision
    squares = np.sum((y - mu[..., None] * one) ** 2 / variances, axis=2) + (mu / model.prior_sd) ** 2
    log_density = (
        -(np.log(2 * np.pi * variances).sum(axis=2) + squares + np.log(precision * model.prior_sd**2)) / 2
    )
    log_density += spread_prior(model, t)[:, None] + stats.halfcauchy.logpdf(s, scale=model.noise_scale)
    weights, evidence = _normalised(log_density, down, across)

    def miss(
        distribution: Any, loc: Array, variance: Array, pick: Callable[[Any], Any] = np.asarray
    ) -> float:
        x = pick(distribution.ppf(0.8)) - model.prior_mean
        return float(np.sum(weights * special.ndtr((x - loc) / np.sqrt(variance)))) - 0.8

    between = t[:, None] ** 2
    below = [weights[t < spread.median()].sum() - 0.5, weights[:, s < noise.median()].sum() - 0.5]
    below += [
        miss(posterior["mu"], mu, 1 / precision),
        miss(posterior.predictive(), mu, 1 / precision + between + s**2),
    ]
    for i in (0, -1):
        rows = model.x[design[:, i] > 0] - model.prior_mean
        own = 1 / (len(rows) / s**2 + 1 / between)
        loc = own * (rows.sum() / s**2 + mu / between)
        below.append(miss(theta, loc, own + (own / between) ** 2 / precision, lambda x, i=i: x[i]))  # type: ignore[misc]
    moments = [(noise.mean(), weights.sum(axis=0) @ s), (spread.mean(), weights.sum(axis=1) @ t)]
    return _gaps(posterior, evidence, below, moments)


def _family(rng: np.random.Generator, flat: bool) -> str:
    return str(rng.choice(["half-normal", "half-cauchy", "flat"][: 2 + flat]))


def random_poisson(rng: np.random.Generator) -> bp.HierarchicalPoisson:
    """Return 1 to 30 groups in any unit, which expect from a hundredth of an event to 100,000."""
    size, unit, spread = rng.choice([1, 2, 3, 8, 30]), 10 ** rng.uniform(-9, 9), 10 ** rng.uniform(-2, 0.4)
    expected = 10 ** (rng.uniform(-1, 4) + rng.uniform(-1, 1, size))
    counts = rng.poisson(expected * rng.gamma(spread**-2, spread**2, size))
    family = _family(rng, np.count_nonzero(counts) > 1) if counts.any() else "half-normal"
    return bp.HierarchicalPoisson(counts=counts, exposure=expected * unit, spread_prior=family)


def random_means(rng: np.random.Generator) -> bp.HierarchicalMeans:
    """Return 1 to 12 groups of 1 to 8 rows, of any unit and offset, with a spread from none to huge."""
    size, unit = rng.choice([1, 2, 3, 6, 12]), 10 ** rng.uniform(-9, 9)
    groups = np.repeat(np.arange(size), np.append(2, rng.integers(1, rng.choice([2, 9]), size - 1)))
    x = rng.normal(0, 10 ** rng.uniform(-2, 3), size)[groups] + rng.normal(
        rng.choice([0, 1e6]), 1, len(groups)
    )
    return bp.HierarchicalMeans(x=x * unit, groups=groups, spread_prior=_family(rng, size > 2))


def covered(make: Callable[[], Any], name: str, truth: float, runs: int) -> float:
    """Return how often the 95% interval of the variable ``name`` holds the ``truth``."""
    return float(np.mean([abs(make().solve()[name].cdf(truth) - 0.5) <= 0.475 for _ in range(runs)]))


def events(rng: np.random.Generator, groups: int, spread: float, expected: float) -> bp.HierarchicalPoisson:
    """Return groups whose rates have mean 0.001 and this relative ``spread``; exposures vary fourfold."""
    exposure, size = 1000 * expected * 2 ** rng.uniform(-1, 1, groups), max(spread, 1e-6) ** -2
    return bp.HierarchicalPoisson(
        counts=rng.poisson(exposure * rng.gamma(size, 0.001 / size, groups)), exposure=exposure
    )


def rows(rng: np.random.Generator, groups: int, spread: float, size: float) -> bp.HierarchicalMeans:
    """Return groups about 50 with a noise of 1, and a geometric number of rows whose mean is ``size``."""
    index = np.append(0, np.repeat(np.arange(groups), rng.geometric(1 / size, groups)))
    return bp.HierarchicalMeans(x=rng.normal(rng.normal(50, spread, groups)[index]), groups=index)


def trials(
    rng: np.random.Generator, groups: int, spread: float, expected: float, shared: float = 0, **fields: Any
) -> bp.MetaAnalysis:
    """Return studies of some 1,000 an arm, log risk ratios near -0.7 and ``expected`` control events.

    The controls' risk takes this ``shared`` part of each study's departure from the mean effect.
    """
    size = (1000 * 2 ** rng.uniform(-1, 1, groups)).astype(int)
    risk = expected / 1000 * rng.lognormal(0, 0.3, groups)
    away = rng.lognormal(0, spread, groups)
    risk /= away**shared
    treated = rng.binomial(size, np.minimum(risk * np.exp(-0.7) * away, 1))
    control = rng.binomial(size, risk)
    control[0] += not (treated + control).any()
    return bp.MetaAnalysis(
        treated_events=treated, treated_total=size, control_events=control, control_total=size, **fields
    )
