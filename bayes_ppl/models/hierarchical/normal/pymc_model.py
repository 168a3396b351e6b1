"""The hierarchy in PyMC: as a textbook writes it, and in the form that is sampled."""

from __future__ import annotations

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Counterpart
from bayes_ppl.models.hierarchical.normal.distributions import Prior


def textbook(estimates: Array, errors: Array, groups: tuple[str, ...], prior: Prior) -> pm.Model:
    """Return the centred model. It is right, but samplers miss its funnel at small spreads."""
    with pm.Model(coords={"group": groups}) as model:
        mu = pm.Normal("mu", mu=pm.Data("prior_mean", prior.mean), sigma=pm.Data("prior_sd", prior.sd))
        spread = pm.HalfCauchy("spread", beta=pm.Data("spread_scale", prior.spread_scale))
        theta = pm.Normal("theta", mu=mu, sigma=spread, dims="group")
        sigma = pm.Data("errors", errors, dims="group")
        y = pm.Data("estimates_data", estimates, dims="group")
        pm.Normal("estimates", mu=theta, sigma=sigma, observed=y, dims="group")
    return model


def collapsed(estimates: Array, errors: Array, prior: Prior) -> Counterpart:
    """Return the model with the effects integrated out; they are drawn afterwards from their Normals.

    The non-centred form would serve weak data only: with small errors it has a funnel of its own.
    """
    with pm.Model() as model:
        y, sigma = pm.Data("estimates_data", estimates), pm.Data("errors", errors)
        prior_mean, prior_sd = pm.Data("prior_mean", prior.mean), pm.Data("prior_sd", prior.sd)
        log_share, offset = pm.Flat("log_spread_share"), pm.Flat("mu_offset")
        # Chains start at a spread wide enough to explain any conflict between the data and the prior.
        widest = pt.sqrt(pt.mean((y - prior_mean) ** 2) + pt.min(sigma) ** 2)
        spread = pm.Deterministic("spread", widest * pt.exp(log_share))
        scale = pm.Data("spread_scale", prior.spread_scale)
        pm.Potential("spread_prior", pm.logp(pm.HalfCauchy.dist(scale), spread) + pt.log(spread))

        # mu is known more sharply as the spread shrinks. Sampling it in units of its standard error
        # removes that funnel; with the Jacobian, any such change of variable is exact. The prior of mu
        # enters as one more estimate.
        centres = pt.concatenate([y, prior_mean[None]])
        anchor = centres[pt.argmin(pt.concatenate([sigma, prior_sd[None]]))]
        gaps = centres - anchor
        sds = pt.concatenate([pt.sqrt(sigma**2 + spread**2), prior_sd[None]])
        unit = pt.sum(sds**-2) ** -0.5
        shift = pt.sum(gaps * (unit / sds) ** 2) + unit * offset
        pm.Deterministic("mu", anchor + shift)
        pm.Potential("estimates", pm.logp(pm.Normal.dist(shift, sds), gaps).sum() + pt.log(unit))

    def complete(values: Values, rng: np.random.Generator) -> Values:
        mu = values["mu"][:, None]
        from_group, from_population = errors**-2, values["spread"][:, None] ** -2
        precision = from_group + from_population
        return {"theta": rng.normal(mu + (estimates - mu) * (from_group / precision), precision**-0.5)}

    return Counterpart(model, sampler="nuts", complete=complete, target_accept=0.95)
