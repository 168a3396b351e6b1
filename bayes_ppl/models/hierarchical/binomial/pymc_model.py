"""The hierarchy in PyMC: as a textbook writes it, and in the form that is sampled."""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pytensor.tensor.random.op import RandomVariable

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Counterpart


class _UniformOddsRV(RandomVariable):
    name, signature, dtype = "uniform_odds", "->()", "floatX"
    _print_name = ("UniformOdds", r"\operatorname{UniformOdds}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, size: Any) -> Any:
        return np.exp(rng.logistic(size=size))


class _UniformOdds(PositiveContinuous):
    """The odds of a uniform probability, which have density (1 + K)^-2. PyMC has no such distribution."""

    rv_op = _UniformOddsRV()

    @classmethod
    def dist(cls, **options: Any) -> Any:
        return super().dist([], **options)

    @staticmethod
    def support_point(rv: Any, size: Any) -> Any:
        return pt.ones(rv.shape)

    @staticmethod
    def logp(value: Any) -> Any:
        return pt.switch(value < 0, -np.inf, -2 * pt.log1p(value))


def textbook(successes: Array, trials: Array, groups: tuple[str, ...], prior: str) -> pm.Model:
    """Return the centred model. It is right, but samplers miss its funnel at high concentration."""
    with pm.Model(coords={"group": groups}) as model:
        mean = pm.Uniform("population_mean", 0, 1)
        if prior == "uniform":
            size = _UniformOdds("concentration")
        else:
            size = pm.HalfFlat("concentration")
            pm.Potential("concentration_prior", -1.5 * pt.log(size))
        theta = pm.Beta("theta", alpha=mean * size, beta=(1 - mean) * size, dims="group")
        n = pm.Data("trials", trials, dims="group").astype("int64")
        k = pm.Data("successes_data", successes, dims="group")
        pm.Binomial("successes", n=n, p=theta, observed=k, dims="group")
    return model


def _log_rising(start: Any, steps: Any) -> Any:
    """Return ``log(start (start + 1) ... (start + steps - 1))``, where log-gamma values would cancel too."""
    small, large = pt.minimum(start, 2e3), pt.maximum(start, 5e2)
    end = large + steps
    series = (large - 0.5) * pt.log1p(steps / large) + steps * (pt.log(end) - 1) + (1 / end - 1 / large) / 12
    return pt.switch(start < 1e3, pt.gammaln(small + steps) - pt.gammaln(small), series)


def collapsed(successes: Array, trials: Array, prior: str) -> Counterpart:
    """Return the model with the rates integrated out; they are drawn afterwards from their Betas."""
    with pm.Model() as model:
        hits, n = pm.Data("successes_data", successes), pm.Data("trials", trials)
        misses = n - hits
        log_size, offset = pm.Flat("log_concentration"), pm.Flat("mean_offset")
        size = pm.Deterministic("concentration", pt.exp(log_size))

        # The mean is known more sharply as the concentration grows. Sampling it in units of a rough
        # standard error removes that funnel; with the Jacobian, any such change of variable is exact.
        worth = (1 + size) / (pt.maximum(n, 1) + size)
        up, down = 1 + pt.sum(worth * hits), 1 + pt.sum(worth * misses)
        unit = pt.sqrt(1 / up + 1 / down)
        log_odds = pt.log(up) - pt.log(down) + unit * offset
        mean = pm.Deterministic("population_mean", pt.sigmoid(log_odds))
        pm.Potential("mean_prior", pt.log(unit) - pt.softplus(log_odds) - pt.softplus(-log_odds))

        proper = pm.Data("proper", float(prior == "uniform"))
        densities = log_size - 2 * pt.softplus(log_size), -log_size / 2
        pm.Potential("concentration_prior", proper * densities[0] + (1 - proper) * densities[1])
        rising = _log_rising(mean * size, hits) + _log_rising(pt.sigmoid(-log_odds) * size, misses)
        ways = pt.gammaln(n + 1) - pt.gammaln(hits + 1) - pt.gammaln(misses + 1)
        pm.Potential("successes", pt.sum(rising - _log_rising(size, n) + ways))

    def complete(values: Values, rng: np.random.Generator) -> Values:
        m, total = values["population_mean"][..., None], values["concentration"][..., None]
        return {"theta": rng.beta(m * total + successes, (1 - m) * total + (trials - successes))}

    return Counterpart(model, sampler="nuts", complete=complete, target_accept=0.95)
