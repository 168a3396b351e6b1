"""Series with and without a change, as data really are, and how often a model is sure of one."""

import numpy as np
from scipy import signal

import bayes_ppl as bp

GAUSSIAN = bp.ChangePoint, bp.VarianceChangePoint, bp.ManyChanges
POISSON = bp.PoissonChangePoint, bp.PoissonManyChanges


def ramp(size):
    return np.linspace(0, 1, size)


def step(rng, size):
    """Return 0 then 1, changing anywhere in the middle three fifths."""
    return np.arange(size) >= rng.integers(size // 5, size - size // 5 + 1)


def autoregressive(rng, size, correlation):
    """Return AR(1) noise of variance 1."""
    noise = signal.lfilter([1], [1, -correlation], rng.normal(size=size + 200))[200:]
    return noise * np.sqrt(1 - correlation**2)


def spiked(rng, x, height):
    return x + height * (np.arange(x.size) == rng.integers(x.size))


def overdispersed(rng, size, mean, variance):
    return rng.negative_binomial(mean**2 / (variance - mean), mean / variance, size)


def zeros_and_ones(rng, size, chance):
    x = rng.random(size) < chance
    return 1.0 * x if 0 < x.sum() < size else zeros_and_ones(rng, size, chance)


STEADY = {
    "plain noise": lambda rng, n: rng.normal(size=n),
    "trend of 1 sd": lambda rng, n: rng.normal(ramp(n)),
    "trend of 2 sd": lambda rng, n: rng.normal(2 * ramp(n)),
    "trend of 3 sd": lambda rng, n: rng.normal(3 * ramp(n)),
    "trend of 30 sd": lambda rng, n: rng.normal(30 * ramp(n)),
    "logarithmic growth of 30 sd": lambda rng, n: rng.normal(10 * np.log1p(20 * ramp(n))),
    "AR(1) at 0.5": lambda rng, n: autoregressive(rng, n, 0.5),
    "AR(1) at 0.9": lambda rng, n: autoregressive(rng, n, 0.9),
    "AR(1) at 0.7 on a trend": lambda rng, n: autoregressive(rng, n, 0.7) + 20 * ramp(n),
    "a spike of 12 sd": lambda rng, n: spiked(rng, rng.normal(size=n), 12),
    "t(3) noise": lambda rng, n: rng.standard_t(3, n),
    "0/1 at 10%": lambda rng, n: zeros_and_ones(rng, n, 0.1),
    "0/1 at 40%": lambda rng, n: zeros_and_ones(rng, n, 0.4),
}
STEADY_COUNTS = {
    "Poisson, mean 0.1": lambda rng, n: rng.poisson(0.1, n),
    "Poisson, mean 50": lambda rng, n: rng.poisson(50, n),
    "mean 50, variance 550": lambda rng, n: overdispersed(rng, n, 50, 550),
    "mean 1, variance 5": lambda rng, n: overdispersed(rng, n, 1, 5),
    "rate rising from 1 to 4": lambda rng, n: rng.poisson(1 + 3 * ramp(n)),
    "rate rising from 5 to 50": lambda rng, n: rng.poisson(5 + 45 * ramp(n)),
    "a spike of 40 on mean 5": lambda rng, n: spiked(rng, rng.poisson(5, n), 40),
    "log rate AR(1) at 0.9": lambda rng, n: rng.poisson(20 * np.exp(0.4 * autoregressive(rng, n, 0.9))),
}
CHANGING = {
    "step of 1 sd": lambda rng, n: rng.normal(1.0 * step(rng, n)),
    "step of 2 sd": lambda rng, n: rng.normal(2.0 * step(rng, n)),
    "step of 4 sd on a trend": lambda rng, n: rng.normal(4.0 * step(rng, n) + 10 * ramp(n)),
    "0/1 from 10% to 60%": lambda rng, n: zeros_and_ones(rng, n, 0.1 + 0.5 * step(rng, n)),
}
CHANGING_COUNTS = {
    "rate from 20 to 30": lambda rng, n: rng.poisson(20 + 10 * step(rng, n)),
    "rate from 3 to 1": lambda rng, n: rng.poisson(3 - 2 * step(rng, n)),
    "mean from 50 to 100, variance 550": lambda rng, n: overdispersed(rng, n, 50 + 50 * step(rng, n), 550),
}


def sure_of_a_change(model, case, size, runs, rng, **fields):
    """Return in how many of ``runs`` series ``prob_change`` passes 0.95."""
    made = (model(**{model.outcome: case(rng, size)}, **fields) for _ in range(runs))
    return sum(each.solve().prob_change > 0.95 for each in made)
