"""Horseshoe regression, with half-Cauchy scales as mixtures of inverse Gammas (Makalic and Schmidt 2016).

``local`` and ``overall`` are their lambda^2 and tau^2.
"""

import numpy as np
import pymc as pm

_rng = np.random.default_rng(2)
X = _rng.normal(size=(10, 3))
DATA = {"y": X @ [2.0, 0.0, 0.3] + _rng.normal(size=10)}
NOISE = (3.0, 2.5)
SLIPS = {"no noise variance": "local", "p for p + 1": "overall", "local for its inverse": "nu"}


def model():
    with pm.Model() as built:
        variance = pm.InverseGamma("variance", *NOISE)
        nu, xi = pm.InverseGamma("nu", 0.5, 1, shape=3), pm.InverseGamma("xi", 0.5, 1)
        local, overall = pm.InverseGamma("local", 0.5, 1 / nu), pm.InverseGamma("overall", 0.5, 1 / xi)
        beta = pm.Normal("beta", 0, pm.math.sqrt(local * overall * variance))
        pm.Normal("y", X @ beta, pm.math.sqrt(variance), observed=DATA["y"])
    return built


def conditionals(stats, slip, y):
    n, p = X.shape

    def beta(variance, local, overall):
        inverse = np.linalg.inv(X.T @ X + np.diag(1 / (local * overall)))
        return stats.multivariate_normal(inverse @ X.T @ y, variance * inverse)

    def variance(beta, local, overall):
        squares = np.sum((y - X @ beta) ** 2) + np.sum(beta**2 / local) / overall
        return stats.invgamma(NOISE[0] + (n + p) / 2, scale=NOISE[1] + squares / 2)

    def local(beta, nu, overall, variance):
        noise = 1 if slip == "no noise variance" else variance
        return stats.invgamma(1, scale=1 / nu + beta**2 / (2 * overall * noise))

    def overall(beta, xi, local, variance):
        shape = (p if slip == "p for p + 1" else p + 1) / 2
        return stats.invgamma(shape, scale=1 / xi + np.sum(beta**2 / local) / (2 * variance))

    def nu(local):
        return stats.invgamma(1, scale=1 + (local if slip == "local for its inverse" else 1 / local))

    def xi(overall):
        return stats.invgamma(1, scale=1 + 1 / overall)

    return {"beta": beta, "variance": variance, "local": local, "overall": overall, "nu": nu, "xi": xi}
