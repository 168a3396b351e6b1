"""Random hierarchies, and the solvers' errors on them against adaptive integration."""

from __future__ import annotations

from typing import Any

import numpy as np

import bayes_ppl as bp
from bayes_ppl.models.hierarchical.binomial.counts import Successes
from tests.oracles.hierarchies import Effects, Rates, precise_likelihood

COUNTS: list[tuple[Any, ...]] = [
    ([3, 15, 2, 20, 7, 1], [10, 30, 5, 40, 15, 4], "bda3"),
    ([0, 0, 0, 0], [5, 10, 20, 40], "uniform"),
    ([3, 0], [10, 0], "bda3"),
    ([0, 1, 0], [1e6, 1e3, 10], "uniform"),
    ([3e11, 3e11 + 1e5, 1], [1e12, 1e12, 3], "bda3"),
    ([1e11, 5e8, 9e5], [1e12, 1e9, 1e6], "uniform"),
    ([9, 11, 10, 10], [5e4] * 4, "logit-normal"),
    ([0, 1, 0], [1e6, 1e3, 10], "logit-normal"),
    ([1, 1, 2], [1e5] * 3, "logit-normal"),
    ([1e11, 5e8, 9e5], [1e12, 1e9, 1e6], "logit-normal"),
    ([9, 11, 10, 10], [5e4] * 4, "spike-and-slab"),
    ([0, 0, 0, 0], [5, 10, 20, 40], "spike-and-slab"),
    ([1, 1, 2], [1e5] * 3, "spike-and-slab"),
    ([2, 1, 2], [1e5] * 3, "spike-and-slab"),
]


def rate_errors(model: bp.HierarchicalBinomial) -> dict[str, float]:
    """Return the error of the evidence, and of the probability below a quantile of each variable."""
    posterior, reference = model.solve(), Rates(model)
    groups = zip(model.successes, model.trials, posterior["theta"].ppf(0.8), strict=True)
    first, *_, last = groups
    below = [
        reference.mean_below(posterior["population_mean"].ppf(0.8)),
        reference.concentration_below(posterior["concentration"].ppf(0.8)),
        reference.rate_below(*first),
        reference.rate_below(*last),
    ]
    errors = {"probability below a quantile": float(np.abs(np.subtract(below, 0.8)).max())}
    if posterior.log_evidence is not None:
        errors["log evidence"] = abs(posterior.log_evidence - reference.log_evidence)
    return errors


def likelihood_errors(model: bp.HierarchicalBinomial) -> dict[str, float]:
    """Return the error of the log likelihood at posterior draws, relative once it is above 1 in size."""
    draws = model.solve().draw(5, np.random.default_rng(0))
    u, v = np.log(draws["population_mean"] / (1 - draws["population_mean"])), np.log(draws["concentration"])
    ours = Successes.distinct(model.successes, model.trials)[0].log_likelihood(u[:, None], v)[:, 0]
    truth = np.array([precise_likelihood(model, *point) for point in zip(u, v, strict=True)])
    return {"log likelihood": float(np.max(np.abs(ours - truth) / np.maximum(np.abs(truth), 1)))}


def effect_errors(model: bp.HierarchicalNormal) -> dict[str, float]:
    """Return the error of the evidence, and the worst error of a CDF."""
    posterior, reference = model.solve(), Effects(model)
    theta, new = posterior["theta"], posterior.new_group()
    x, x_new = theta.ppf(0.8), new.ppf(0.1)
    gaps = [posterior["spread"].cdf(each) - reference.spread_below(each) for each in reference.spreads[::4]]
    gaps += [theta.cdf(x)[i] - reference.below(x[i], model.estimates[i], model.errors[i]) for i in (0, -1)]
    x_mu = posterior["mu"].ppf(0.3)
    gaps.append(posterior["mu"].cdf(x_mu) - reference.mu_below(x_mu))
    gaps.append(new.cdf(x_new) - reference.below(x_new))
    return {
        "CDF": float(np.abs(gaps).max()),
        "log evidence": abs((posterior.log_evidence or 0) - reference.log_evidence),
    }


def random_rates(rng: np.random.Generator) -> bp.HierarchicalBinomial:
    """Return groups of 0 to 1e12 trials, from a population of any mean and concentration."""
    size = rng.choice([1, 2, 3, 5, 10])
    trials = np.floor(10 ** rng.uniform(-0.5, rng.choice([1, 2, 4, 7, 12]), size))
    mean, total = 1 / (1 + 10 ** (rng.uniform(-1, 1) * rng.choice([1, 9]))), 10 ** rng.uniform(-3, 14)
    successes = rng.binomial(trials.astype(int), rng.beta(mean * total, (1 - mean) * total, size))
    proper = rng.random() < 0.7 or not np.any((successes > 0) & (successes < trials))
    prior = str(rng.choice(["spike-and-slab", "logit-normal", "uniform"])) if proper else "bda3"
    return bp.HierarchicalBinomial(successes=successes, trials=trials, prior=prior)


def random_effects(rng: np.random.Generator) -> bp.HierarchicalNormal:
    """Return estimates of any scale and offset, with errors and priors many powers of ten apart."""
    scale = 10 ** rng.uniform(-9, 9)
    errors = scale * 10 ** rng.uniform(0, rng.choice([0.3, 6]), rng.choice([1, 2, 3, 8]))
    offset = rng.choice([0, 1e9]) * scale
    return bp.HierarchicalNormal(
        estimates=offset + rng.normal(0, np.hypot(errors, scale * 10 ** rng.uniform(-3, 4))),
        errors=errors,
        prior_mean=rng.choice([0, offset]),
        prior_sd=scale * 10 ** rng.uniform(-3, 9),
        spread_scale=scale * 10 ** rng.uniform(-3, 9),
    )


def coverage(
    rate: float, groups: int, spread: float, events: float, runs: int, rng: np.random.Generator, prior: str
) -> tuple[float, float]:
    """Return how often the 95% interval holds the population's ``rate``, and the median ratio of its ends.

    The groups' rates have sd ``spread * rate * (1 - rate)``. Their trials vary fourfold, about the number
    that gives ``events`` successes.
    """
    size = 1 / (max(spread, 1e-6) ** 2 * rate * (1 - rate)) - 1
    ends = []
    for _ in range(runs):
        trials = np.ceil(events / rate * 2 ** rng.uniform(-1, 1, groups)).astype(int)
        successes = rng.binomial(trials, rng.beta(rate * size, (1 - rate) * size, groups))
        model = bp.HierarchicalBinomial(successes=successes, trials=trials, prior=prior)
        ends.append(model.solve()["population_mean"].interval(0.95))
    low, high = np.transpose(ends)
    return float(np.mean((low <= rate) & (rate <= high))), float(np.median(high / low))
