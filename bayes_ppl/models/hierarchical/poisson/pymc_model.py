"""The hierarchy in PyMC: as a textbook writes it, and in the form that is sampled."""

from __future__ import annotations

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Counterpart
from bayes_ppl.models.hierarchical.binomial.pymc_model import summed_rising
from bayes_ppl.models.hierarchical.spread_prior import SpreadPrior


def textbook(
    counts: Array,
    exposure: Array,
    groups: tuple[str, ...],
    prior_mean: float,
    prior_shape: float,
    spread_prior: str,
    spread_scale: float,
) -> pm.Model:
    """Return the centred model. It is right, but samplers miss its funnel at small spreads."""
    with pm.Model(coords={"group": groups}) as model:
        shape = pm.Data("prior_shape", prior_shape)
        mean = pm.Gamma("population_mean", alpha=shape, beta=shape / pm.Data("prior_mean", prior_mean))
        spread = SpreadPrior(spread_prior, spread_scale).in_pymc("relative_spread")
        theta = pm.Gamma("theta", mu=mean, sigma=mean * spread, dims="group")
        expected = theta * pm.Data("exposure", exposure, dims="group")
        pm.Poisson("counts", mu=expected, observed=pm.Data("counts_data", counts, dims="group"), dims="group")
    return model


def collapsed(
    counts: Array, exposure: Array, prior_mean: float, prior_shape: float, prior: SpreadPrior
) -> Counterpart:
    """Return the model with the rates integrated out; they are drawn afterwards from their Gammas."""
    with pm.Model() as model:
        k, size = pm.Data("counts_data", counts), pm.Data("exposure", exposure)
        shape = pm.Data("prior_shape", prior_shape)
        rate = shape / pm.Data("prior_mean", prior_mean)
        log_spread, offset = pm.Flat("log_relative_spread"), pm.Flat("mean_offset")
        spread, concentration = (
            pm.Deterministic("relative_spread", pt.exp(log_spread)),
            pt.exp(-2 * log_spread),
        )
        prior.in_pymc("relative_spread", spread)

        # The mean is known more sharply as the spread shrinks. Sampling it in units of a rough standard
        # error removes that funnel; with the Jacobian, any such change of variable is exact.
        worth = 1 / (1 + size * (shape + pt.sum(k)) / (rate + pt.sum(size)) / (1 + concentration))
        events = shape + pt.sum(worth * k)
        log_mean = pt.log(events / (rate + pt.sum(worth * size))) + offset / pt.sqrt(events)
        mean = pm.Deterministic("population_mean", pt.exp(log_mean))
        pm.Potential("jacobian", log_spread + log_mean - pt.log(events) / 2)
        pm.Potential("mean_prior", pm.logp(pm.Gamma.dist(shape, rate), mean))

        log_odds = log_mean + 2 * log_spread + pt.log(pt.switch(size > 0, size, 1))
        terms = -k * pt.softplus(-log_odds) - concentration * pt.softplus(log_odds) * (size > 0)
        rising = summed_rising("counts", concentration, counts)
        pm.Potential("counts", pt.sum(terms - pt.gammaln(k + 1)) + rising)

    def complete(values: Values, rng: np.random.Generator) -> Values:
        m, variance = values["population_mean"][..., None], values["relative_spread"][..., None] ** 2
        return {"theta": rng.gamma(1 / variance + counts, m * variance / (1 + m * variance * exposure))}

    return Counterpart(model, sampler="nuts", complete=complete, target_accept=0.95)
