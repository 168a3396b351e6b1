"""Normal groups with a common variance, and Normal means (Hoff 2009, section 8.3)."""

import numpy as np
import pymc as pm

GROUP = np.repeat(np.arange(4), [2, 3, 5, 2])
DATA = {"y": np.array([1.2, 2.6, -0.4, 0.9, 0.3, 3.4, 2.2, 4.1, 2.9, 1.8, 0.6, 1.5])}
PRIOR_MEAN, PRIOR_SD, BETWEEN, WITHIN = 0.8, 1.7, (3.0, 4.5), (2.5, 2.2)
SLIPS = {"average group size": "theta", "rows for groups": "mu", "no half": "between"}


def model():
    with pm.Model() as built:
        mu = pm.Normal("mu", PRIOR_MEAN, PRIOR_SD)
        between, within = pm.InverseGamma("between", *BETWEEN), pm.InverseGamma("within", *WITHIN)
        theta = pm.Normal("theta", mu, pm.math.sqrt(between), shape=4)
        pm.Normal("y", theta[GROUP], pm.math.sqrt(within), observed=DATA["y"])
    return built


def conditionals(stats, slip, y):
    sizes = np.bincount(GROUP)
    means = np.bincount(GROUP, y) / sizes

    def theta(mu, between, within):
        n = sizes.mean() if slip == "average group size" else sizes
        spread = 1 / (n / within + 1 / between)
        return stats.norm(spread * (n * means / within + mu / between), np.sqrt(spread))

    def mu(theta, between):
        m = len(y) if slip == "rows for groups" else len(theta)
        spread = 1 / (m / between + 1 / PRIOR_SD**2)
        return stats.norm(spread * (m * theta.mean() / between + PRIOR_MEAN / PRIOR_SD**2), np.sqrt(spread))

    def between(theta, mu):
        squares = np.sum((theta - mu) ** 2) / (1 if slip == "no half" else 2)
        return stats.invgamma(BETWEEN[0] + len(theta) / 2, scale=BETWEEN[1] + squares)

    def within(theta):
        return stats.invgamma(WITHIN[0] + len(y) / 2, scale=WITHIN[1] + np.sum((y - theta[GROUP]) ** 2) / 2)

    return {"theta": theta, "mu": mu, "between": between, "within": within}
