"""A Normal sample with independent priors on its mean and variance (Hoff 2009, chapter 6)."""

import numpy as np
import pymc as pm

DATA = {"y": np.array([2.3, 0.4, 3.1, 1.7, 2.8, -0.6])}
PRIOR_MEAN, PRIOR_SD, SHAPE, SCALE = 0.7, 1.6, 2.5, 4.2
SLIPS = {"variance for sd": "mu", "n - 1 for n": "variance", "squares about the sample mean": "variance"}


def model():
    with pm.Model() as built:
        mu = pm.Normal("mu", PRIOR_MEAN, PRIOR_SD)
        variance = pm.InverseGamma("variance", SHAPE, SCALE)
        pm.Normal("y", mu, pm.math.sqrt(variance), observed=DATA["y"])
    return built


def conditionals(stats, slip, y):
    def mu(variance):
        spread = 1 / (1 / PRIOR_SD**2 + len(y) / variance)
        mean = spread * (PRIOR_MEAN / PRIOR_SD**2 + y.sum() / variance)
        return stats.norm(mean, spread if slip == "variance for sd" else np.sqrt(spread))

    def variance(mu):
        n = len(y) - (slip == "n - 1 for n")
        centre = y.mean() if slip == "squares about the sample mean" else mu
        return stats.invgamma(SHAPE + n / 2, scale=SCALE + np.sum((y - centre) ** 2) / 2)

    return {"mu": mu, "variance": variance}
