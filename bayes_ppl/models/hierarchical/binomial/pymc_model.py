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
from bayes_ppl.models.hierarchical.binomial.priors import DISPERSIONS, LOGIT_SD, NARROWER


class _InverseLomaxRV(RandomVariable):
    name, signature, dtype = "inverse_lomax", "(),(),()->()", "floatX"
    _print_name = ("InverseLomax", r"\operatorname{InverseLomax}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, shape: Any, scale: Any, spike: Any, size: Any) -> Any:
        shape, scale, spike = np.broadcast_arrays(shape, scale, spike)
        return scale * NARROWER ** rng.binomial(1, spike, size) / rng.pareto(shape, size)


class _InverseLomax(PositiveContinuous):
    """The distribution with CDF ``(1 + scale / x)^-shape``, whose scale is larger with chance ``spike``."""

    rv_op = _InverseLomaxRV()

    @classmethod
    def dist(cls, shape: Any, scale: Any, spike: Any, /, **options: Any) -> Any:
        return super().dist(
            [pt.as_tensor(shape), pt.as_tensor(scale), pt.as_tensor(np.float64(spike))], **options
        )

    @staticmethod
    def support_point(rv: Any, size: Any, shape: Any, scale: Any, spike: Any) -> Any:
        return shape * scale * pt.ones(rv.shape)

    @staticmethod
    def logp(value: Any, shape: Any, scale: Any, spike: Any) -> Any:
        slab, narrow = (
            pt.log(shape * each) - 2 * pt.log(value + each) - (shape - 1) * pt.log1p(each / value)
            for each in (scale, NARROWER * scale)
        )
        density = slab + pt.log(1 - spike + spike * pt.exp(narrow - slab))
        return pt.switch(value > 0, density, -np.inf)


def textbook(successes: Array, trials: Array, groups: tuple[str, ...], prior: str) -> pm.Model:
    """Return the centred model. It is right, but samplers miss its funnel at high concentration."""
    with pm.Model(coords={"group": groups}) as model:
        if prior in DISPERSIONS:
            tail, scale, spike = DISPERSIONS[prior]
            mean = pm.LogitNormal("population_mean", mu=0, sigma=LOGIT_SD)
            size = _InverseLomax("concentration", tail, 1 / (scale * mean * (1 - mean)), spike)
        elif prior == "uniform":
            mean, size = pm.Uniform("population_mean", 0, 1), _InverseLomax("concentration", 1.0, 1.0, 0.0)
        else:
            mean = pm.Uniform("population_mean", 0, 1)
            size = pm.HalfFlat("concentration")
            pm.Potential("concentration_prior", -1.5 * pt.log(size))
        theta = pm.Beta("theta", alpha=mean * size, beta=(1 - mean) * size, dims="group")
        n = pm.Data("trials", trials, dims="group").astype("int64")
        k = pm.Data("successes_data", successes, dims="group")
        pm.Binomial("successes", n=n, p=theta, observed=k, dims="group")
    return model


def log_rising(start: Any, steps: Any) -> Any:
    """Return ``log(start (start + 1) ... (start + steps - 1))``, where log-gamma values would cancel too."""
    small, large = pt.minimum(start, 2e3), pt.maximum(start, 5e2)
    end = large + steps
    series = (large - 0.5) * pt.log1p(steps / large) + steps * (pt.log(end) - 1) + (1 / end - 1 / large) / 12
    return pt.switch(start < 1e3, pt.gammaln(small + steps) - pt.gammaln(small), series)


def summed_rising(name: str, start: Any, steps: Array) -> Any:
    """Return the sum of ``log_rising`` over ``steps``, working it out once for each that is distinct."""
    distinct, repeats = np.unique(steps, return_counts=True)
    terms = log_rising(start, pm.Data(f"distinct_{name}", distinct.astype(float)))
    return pt.sum(pm.Data(f"repeats_of_{name}", repeats.astype(float)) * terms)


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
        pm.Potential("jacobian", pt.log(unit))

        # Each prior is written as a density of the logit of the mean and the log of the concentration.
        log_variance = -pt.softplus(log_odds) - pt.softplus(-log_odds)
        if prior in DISPERSIONS:
            tail, scale, spike = DISPERSIONS[prior]
            log_d = -log_size - log_variance
            pm.Potential("mean_prior", pm.logp(pm.Normal.dist(0, LOGIT_SD), log_odds))
            slab, narrow = (
                np.log(tail / scale) + each - (tail + 1) * pt.softplus(each - np.log(scale))
                for each in (log_d, log_d + np.log(NARROWER))
            )
            pm.Potential("concentration_prior", slab + pt.log1p(spike * pt.expm1(narrow - slab)))
        else:
            pm.Potential("mean_prior", log_variance)
            density = log_size - 2 * pt.softplus(log_size) if prior == "uniform" else -log_size / 2
            pm.Potential("concentration_prior", density)
        rising = (
            summed_rising("successes", mean * size, successes)
            + summed_rising("failures", pt.sigmoid(-log_odds) * size, trials - successes)
            - summed_rising("trials", size, trials)
        )
        ways = pt.gammaln(n + 1) - pt.gammaln(hits + 1) - pt.gammaln(misses + 1)
        pm.Potential("successes", rising + pt.sum(ways))

    def complete(values: Values, rng: np.random.Generator) -> Values:
        m, total = values["population_mean"][..., None], values["concentration"][..., None]
        return {"theta": rng.beta(m * total + successes, (1 - m) * total + (trials - successes))}

    return Counterpart(model, sampler="nuts", complete=complete, target_accept=0.95)
