"""The hierarchy in PyMC: as a textbook writes it, and in the form that is sampled."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Counterpart

if TYPE_CHECKING:
    from bayes_ppl.models.hierarchical.normal.model import HierarchicalNormal


def textbook(model: HierarchicalNormal) -> pm.Model:
    """Return the centred model. It is right, but samplers miss its funnel at small spreads."""
    with pm.Model(coords={"group": model.groups}) as twin:
        mu = pm.Normal(
            "mu", mu=pm.Data("prior_mean", model.prior_mean), sigma=pm.Data("prior_sd", model.prior_sd)
        )
        spread = pm.HalfCauchy("spread", beta=pm.Data("spread_scale", model.spread_scale))
        theta = pm.Normal("theta", mu=mu, sigma=spread, dims="group")
        errors = pm.Data("errors", model.errors, dims="group")
        estimates = pm.Data("estimates_data", model.estimates, dims="group")
        pm.Normal("estimates", mu=theta, sigma=errors, observed=estimates, dims="group")
    return twin


def collapsed(model: HierarchicalNormal) -> Counterpart:
    """Return the model with the effects integrated out; they are drawn afterwards from their Normals.

    The non-centred form would serve weak data only: with small errors it has a funnel of its own.
    """
    with pm.Model() as twin:
        estimates, errors = pm.Data("estimates_data", model.estimates), pm.Data("errors", model.errors)
        prior_mean, prior_sd = pm.Data("prior_mean", model.prior_mean), pm.Data("prior_sd", model.prior_sd)
        log_share, offset = pm.Flat("log_spread_share"), pm.Flat("mu_offset")
        # Chains start at a spread wide enough to explain any conflict between the data and the prior.
        widest = pt.sqrt(pt.mean((estimates - prior_mean) ** 2) + pt.min(errors) ** 2)
        spread = pm.Deterministic("spread", widest * pt.exp(log_share))
        scale = pm.Data("spread_scale", model.spread_scale)
        pm.Potential("spread_prior", pm.logp(pm.HalfCauchy.dist(scale), spread) + pt.log(spread))

        # mu is known more sharply as the spread shrinks. Sampling it in units of its standard error
        # removes that funnel; with the Jacobian, any such change of variable is exact. The prior of mu
        # enters as one more estimate.
        centres = pt.concatenate([estimates, prior_mean[None]])
        anchor = centres[pt.argmin(pt.concatenate([errors, prior_sd[None]]))]
        gaps = centres - anchor
        sds = pt.concatenate([pt.sqrt(errors**2 + spread**2), prior_sd[None]])
        unit = pt.sum(sds**-2) ** -0.5
        shift = pt.sum(gaps * (unit / sds) ** 2) + unit * offset
        pm.Deterministic("mu", anchor + shift)
        pm.Potential("estimates", pm.logp(pm.Normal.dist(shift, sds), gaps).sum() + pt.log(unit))

    def complete(values: Values, rng: np.random.Generator) -> Values:
        mu, from_group, from_population = (
            values["mu"][:, None],
            model.errors**-2,
            values["spread"][:, None] ** -2,
        )
        precision = from_group + from_population
        return {"theta": rng.normal(mu + (model.estimates - mu) * (from_group / precision), precision**-0.5)}

    return Counterpart(twin, sampler="nuts", complete=complete, target_accept=0.95)
