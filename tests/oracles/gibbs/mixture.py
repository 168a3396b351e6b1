"""A mixture of Normals, with each point's component as a variable (Diebolt and Robert 1994)."""

import numpy as np
import pymc as pm
from scipy import special

DATA = {"y": np.array([-2.1, -1.4, -2.8, 0.3, 0.9, 2.7, 3.4, 2.2])}
K, ALPHA, PRIOR_MEAN, PRIOR_SD, SHAPE, SCALE = 3, 1.5, 0.4, 2.5, 2.5, 1.8
SLIPS = {"no normalising sd": "z", "another prior count": "weights", "all points counted": "variance"}


def model():
    with pm.Model() as built:
        weights = pm.Dirichlet("weights", np.full(K, ALPHA))
        mu = pm.Normal("mu", PRIOR_MEAN, PRIOR_SD, shape=K)
        variance = pm.InverseGamma("variance", SHAPE, SCALE, shape=K)
        z = pm.Categorical("z", weights, shape=len(DATA["y"]))
        pm.Normal("y", mu[z], pm.math.sqrt(variance[z]), observed=DATA["y"])
    return built


def conditionals(stats, slip, y):
    def z(weights, mu, variance, index):
        logs = np.log(weights) - (y[index] - mu) ** 2 / (2 * variance)
        if slip != "no normalising sd":
            logs -= np.log(variance) / 2
        return stats.rv_discrete(values=(np.arange(K), special.softmax(logs)))

    def weights(z):
        return stats.dirichlet(
            np.bincount(z, minlength=K) + (0.5 if slip == "another prior count" else ALPHA)
        )

    def mu(z, variance):
        spread = 1 / (np.bincount(z, minlength=K) / variance + 1 / PRIOR_SD**2)
        mean = spread * (np.bincount(z, y, K) / variance + PRIOR_MEAN / PRIOR_SD**2)
        return stats.norm(mean, np.sqrt(spread))

    def variance(z, mu):
        n = len(y) if slip == "all points counted" else np.bincount(z, minlength=K)
        return stats.invgamma(SHAPE + n / 2, scale=SCALE + np.bincount(z, (y - mu[z]) ** 2, K) / 2)

    return {"z": z, "weights": weights, "mu": mu, "variance": variance}
