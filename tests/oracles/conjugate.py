"""The plain textbook formulas of each conjugate pair, for mpmath to work out with 120 digits.

Each function takes a model's fields as mpmath numbers, and returns the log evidence and the posterior
mean of the first element of the last variable. They share no code with the models.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace as Fields
from typing import Any

import mpmath as mp
import numpy as np
from mpmath import fsum, log, loggamma

from bayes_ppl import Model, PriorMixture

type Answer = tuple[Any, Any]


def exact(model: Model) -> Answer:
    """Return the log evidence of ``model``, and one posterior mean. Call it within ``mp.workdps(120)``."""
    if isinstance(model, PriorMixture):
        parts = [exact(component) for component in model.components]
        weights = [mp.mpf(w) * mp.exp(part[0]) for w, part in zip(model.weights, parts, strict=True)]
        mean = mp.fdot(weights, [part[1] for part in parts]) / fsum(weights)
        return log(fsum(weights) / fsum(model.weights)), mean
    fields = model.fields() | {model.outcome: model.observed}
    convert = np.frompyfunc(mp.mpf, 1, 1)
    numbers = {
        n: convert(np.asarray(v, float)) for n, v in fields.items() if np.asarray(v).dtype.kind in "fi"
    }
    return _FORMULAS[model.name](Fields(**numbers))


def _logs(x: Any) -> Any:
    return fsum(map(log, x))


def _log_beta(*shapes: Any) -> Any:
    return fsum(map(loggamma, shapes)) - loggamma(fsum(shapes))


def _choose(*parts: Any) -> Any:
    return loggamma(fsum(parts) + 1) - fsum(loggamma(part + 1) for part in parts)


def _beta(f: Fields, successes: Any, failures: Any, constant: Any) -> Answer:
    a, b = f.alpha + successes, f.beta + failures
    return constant + _log_beta(a, b) - _log_beta(f.alpha, f.beta), a / (a + b)


def _binomial(f: Fields) -> Answer:
    failures = f.trials - f.successes
    return _beta(f, fsum(f.successes), fsum(failures), fsum(map(_choose, f.successes, failures)))


def _negative_binomial(f: Fields) -> Answer:
    constant = fsum(_choose(k, f.successes - 1) for k in f.failures)
    return _beta(f, len(f.failures) * f.successes, fsum(f.failures), constant)


def _hypergeometric(f: Fields) -> Answer:
    evidence, rate = _binomial(f)
    return evidence, f.successes[0] + (f.population - f.trials) * rate


def _dirichlet(f: Fields, totals: Any, constant: Any) -> Answer:
    after = f.alpha + totals
    return constant + _log_beta(*after) - _log_beta(*f.alpha), after[0] / fsum(after)


def _gamma(f: Fields, events: Any, exposure: Any, constant: Any) -> Answer:
    a, b = f.prior_shape + events, f.prior_rate + exposure
    before = f.prior_shape * log(f.prior_rate) - loggamma(f.prior_shape)
    return constant + before + loggamma(a) - a * log(b), a / b


def _poisson(f: Fields) -> Answer:
    constant = fsum(k * log(t) - loggamma(k + 1) for k, t in zip(f.counts, f.exposure, strict=True))
    return _gamma(f, fsum(f.counts), fsum(f.exposure), constant)


def _weibull(f: Fields) -> Answer:
    k, events = getattr(f, "shape", 1), f.x[f.censored == 0]
    return _gamma(f, len(events), fsum(f.x**k), len(events) * log(k) + (k - 1) * _logs(events))


def _known_shape(f: Fields, sign: int) -> Answer:
    constant = (sign * f.shape - 1) * _logs(f.x) - len(f.x) * loggamma(f.shape)
    return _gamma(f, len(f.x) * f.shape, fsum(f.x**sign), constant)


def _uniform(f: Fields) -> Answer:
    a, least = f.prior_shape + len(f.x), max(f.prior_minimum, *f.x)
    evidence = log(f.prior_shape / a) + f.prior_shape * log(f.prior_minimum) - a * log(least)
    return evidence, a * least / (a - 1)


def _von_mises(f: Fields) -> Answer:
    total = f.prior_concentration * mp.expj(f.prior_direction) + f.concentration * fsum(map(mp.expj, f.x))
    ratio = mp.besseli(0, abs(total)) / mp.besseli(0, f.prior_concentration)
    return log(ratio) - len(f.x) * log(2 * mp.pi * mp.besseli(0, f.concentration)), mp.arg(total)


def _variance(f: Fields, n: int, squares: Any) -> Answer:
    a, b = f.prior_shape + mp.mpf(n) / 2, f.prior_scale + squares / 2
    before = f.prior_shape * log(f.prior_scale) - loggamma(f.prior_shape)
    return before + loggamma(a) - a * log(b) - n * log(2 * mp.pi) / 2, b / (a - 1)


def _regression(f: Fields, design: Any, y: Any, prior_precision: Any, prior_mean: Any) -> Answer:
    design, y, before, m = map(mp.matrix, (design, y, prior_precision, prior_mean))
    after = before + design.T * design
    mean = after**-1 * (before * m + design.T * y)
    squares = (y.T * y + m.T * before * m - mean.T * after * mean)[0]
    return _variance(f, len(y), squares)[0] + log(mp.det(before) / mp.det(after)) / 2, mean[0]


def _gaussian(f: Fields, y: Any) -> Answer:
    return _regression(f, [1] * len(y), y, [f.prior_count], [f.prior_mean])


def _log_normal(f: Fields) -> Answer:
    evidence, mean = _gaussian(f, list(map(log, f.x)))
    return evidence - _logs(f.x), mean


def _known_noise(x: Any, covariance: Any, prior_mean: Any, prior_covariance: Any) -> Answer:
    x, m = mp.matrix(x), mp.matrix(prior_mean)
    noise, before = mp.matrix(covariance) ** -1, mp.matrix(prior_covariance) ** -1
    after = before + x.rows * noise
    mean = after**-1 * (before * m + noise * x.T * mp.ones(x.rows, 1))
    squares = fsum((x[i, :] * noise * x[i, :].T)[0] for i in range(x.rows))
    squares += (m.T * before * m - mean.T * after * mean)[0]
    volume = x.rows * log(mp.det(noise / (2 * mp.pi))) + log(mp.det(before) / mp.det(after))
    return (volume - squares) / 2, mean[0]


def _covariance(f: Fields, squares: Any) -> Answer:
    (n, size), scale = f.x.shape, f.prior_scale + squares

    def constant(df: Any, matrix: Any) -> Any:
        return fsum(loggamma((df - j) / 2) for j in range(size)) - df / 2 * log(mp.det(mp.matrix(matrix)))

    evidence = (
        constant(f.prior_df + n, scale) - constant(f.prior_df, f.prior_scale) - n * size * log(mp.pi) / 2
    )
    return evidence, scale[0, 0] / (f.prior_df + n - size - 1)


def _mean_and_covariance(f: Fields) -> Answer:
    k, m, after = f.prior_count, f.prior_mean, f.prior_count + len(f.x)
    mean = (m * k + f.x.sum(axis=0)) / after
    evidence = _covariance(f, f.x.T @ f.x + np.outer(m, m) * k - np.outer(mean, mean) * after)[0]
    return evidence + len(m) * log(k / after) / 2, mean[0]


_FORMULAS: dict[str, Callable[[Fields], Answer]] = {
    "beta-binomial": _binomial,
    "beta-geometric": lambda f: _beta(f, len(f.trials), fsum(f.trials - 1), 0),
    "beta-negative-binomial": _negative_binomial,
    "hypergeometric": _hypergeometric,
    "dirichlet-categorical": lambda f: _dirichlet(f, np.bincount(f.x.astype(int), minlength=len(f.alpha)), 0),
    "dirichlet-multinomial": lambda f: _dirichlet(f, f.counts.sum(axis=0), fsum(map(_choose, *f.counts.T))),
    "gamma-poisson": _poisson,
    "gamma-exponential": _weibull,
    "weibull-rate": _weibull,
    "gamma-rate": lambda f: _known_shape(f, 1),
    "inverse-gamma-scale": lambda f: _known_shape(f, -1),
    "pareto-shape": lambda f: _gamma(f, len(f.x), _logs(f.x / f.minimum), -_logs(f.x)),
    "uniform-bound": _uniform,
    "von-mises-direction": _von_mises,
    "gaussian-mean": lambda f: _known_noise(f.x, [f.noise_sd**2], [f.prior_mean], [f.prior_sd**2]),
    "gaussian-variance": lambda f: _variance(f, len(f.x), fsum((f.x - f.mean) ** 2)),
    "gaussian": lambda f: _gaussian(f, f.x),
    "log-normal": _log_normal,
    "linear-regression": lambda f: _regression(
        f, np.insert(f.x, 0, 1, axis=1), f.y, f.prior_precision, f.prior_mean
    ),
    "multivariate-gaussian-mean": lambda f: _known_noise(f.x, f.covariance, f.prior_mean, f.prior_covariance),
    "multivariate-gaussian-covariance": lambda f: _covariance(f, (f.x - f.mean).T @ (f.x - f.mean)),
    "multivariate-gaussian": _mean_and_covariance,
}
