"""The hierarchy in PyMC: as a textbook writes it, and in the form that is sampled."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Counterpart
from bayes_ppl.models.hierarchical.normal.distributions import Prior


def _population(prior: Prior) -> Any:
    mu = pm.Normal("mu", mu=pm.Data("prior_mean", prior.mean), sigma=pm.Data("prior_sd", prior.sd))
    return mu, prior.spread.in_pymc("spread")


def textbook(estimates: Array, errors: Array, groups: tuple[str, ...], prior: Prior) -> pm.Model:
    """Return the centred model. It is right, but samplers miss its funnel at small spreads."""
    seen = ~np.isnan(estimates)
    dims = "group" if seen.all() else None
    with pm.Model(coords={"group": groups}) as model:
        theta = pm.Normal("theta", *_population(prior), dims="group")
        if not seen.all():
            theta = theta[pm.Data("seen", np.flatnonzero(seen))]
        sigma = pm.Data("errors", errors[seen], dims=dims)
        y = pm.Data("estimates_data", estimates[seen], dims=dims)
        pm.Normal("estimates", mu=theta, sigma=sigma, observed=y, dims=dims)
    return model


def textbook_rows(
    x: Array, labels: Array, names: tuple[str, ...], prior: Prior, noise_scale: float
) -> pm.Model:
    """Return the centred model of raw rows."""
    with pm.Model(coords={"group": names}) as model:
        population = _population(prior)
        noise = pm.HalfCauchy("noise_sd", beta=pm.Data("noise_scale", noise_scale))
        theta = pm.Normal("theta", *population, dims="group")
        index = pm.Data("group_of_row", _numbered(labels, names))
        pm.Normal("x", mu=theta[index], sigma=noise, observed=pm.Data("x_data", x))
    return model


def _numbered(labels: Array, names: tuple[str, ...]) -> Array:
    place = {name: i for i, name in enumerate(names)}
    return np.array([place[label] for label in labels])


def _collapse(y: Any, sigma: Any, prior: Prior) -> None:
    """Add mu and the spread, given estimates ``y`` with the effects integrated out."""
    prior_mean, prior_sd = pm.Data("prior_mean", prior.mean), pm.Data("prior_sd", prior.sd)
    log_share, offset = pm.Flat("log_spread_share"), pm.Flat("mu_offset")
    # Chains start at a spread wide enough to explain any conflict between the data and the prior.
    widest = pt.sqrt(pt.mean((y - prior_mean) ** 2) + pt.min(sigma) ** 2)
    spread = pm.Deterministic("spread", widest * pt.exp(log_share))
    prior.spread.in_pymc("spread", spread)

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
    pm.Potential("estimates", pm.logp(pm.Normal.dist(shift, sds), gaps).sum() + pt.log(unit) + pt.log(spread))


def _drawn_effects(estimates: Array, errors: Array, values: Values, rng: np.random.Generator) -> Values:
    mu = values["mu"][:, None]
    from_group, from_population = errors**-2, values["spread"][:, None] ** -2
    precision = from_group + from_population
    return {
        "theta": rng.normal(mu + np.nan_to_num(estimates - mu) * (from_group / precision), precision**-0.5)
    }


def collapsed(estimates: Array, errors: Array, prior: Prior) -> Counterpart:
    """Return the model with the effects integrated out; they are drawn afterwards from their Normals.

    The non-centred form would serve weak data only: with small errors it has a funnel of its own.
    """
    seen = ~np.isnan(estimates)
    with pm.Model() as model:
        _collapse(pm.Data("estimates_data", estimates[seen]), pm.Data("errors", errors[seen]), prior)
    return Counterpart(model, "nuts", partial(_drawn_effects, estimates, errors), target_accept=0.95)


def collapsed_rows(
    x: Array, labels: Array, names: tuple[str, ...], prior: Prior, noise_scale: float
) -> Counterpart:
    """Return the same for raw rows, which enter by their groups' means and the scatter about those."""
    index = _numbered(labels, names)
    sizes, sums = np.zeros((2, len(names)))
    np.add.at(sizes, index, 1)
    np.add.at(sums, index, x - x[0])
    means, residuals = x[0] + sums / sizes, x - x[0] - (sums / sizes)[index]
    with pm.Model() as model:
        n, squares = pm.Data("sizes", sizes), pm.Data("squares", residuals @ residuals)
        freedom = pt.sum(n - 1)
        noise = pm.Deterministic("noise_sd", pt.sqrt(squares / freedom) * pt.exp(pm.Flat("log_noise_share")))
        density = pm.logp(pm.HalfCauchy.dist(pm.Data("noise_scale", noise_scale)), noise)
        pm.Potential("noise_prior", density + pt.log(noise))
        constant = (freedom * np.log(2 * np.pi) + pt.sum(pt.log(n))) / 2
        pm.Potential("within", -freedom * pt.log(noise) - squares / noise**2 / 2 - constant)
        _collapse(pm.Data("means", means), noise / pt.sqrt(n), prior)

    def complete(values: Values, rng: np.random.Generator) -> Values:
        return _drawn_effects(means, values["noise_sd"][:, None] / np.sqrt(sizes), values, rng)

    return Counterpart(model, "nuts", complete, target_accept=0.95)
