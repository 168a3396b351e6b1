"""The Bayesian lasso (Park and Casella 2008). ``precision`` is their 1 / tau^2, and ``penalty`` lambda^2."""

import numpy as np
import pymc as pm

_rng = np.random.default_rng(1)
X = _rng.normal(size=(10, 3))
DATA = {"y": X @ [1.5, 0.0, -0.7] + _rng.normal(size=10)}
NOISE, PENALTY = (3.0, 2.5), (4.0, 1.5)
SLIPS = {"no prior of beta": "variance", "mean as SciPy's mu": "precision", "rate for scale": "penalty"}


def model():
    with pm.Model() as built:
        variance, penalty = pm.InverseGamma("variance", *NOISE), pm.Gamma("penalty", *PENALTY)
        precision = pm.InverseGamma("precision", 1, penalty / 2, shape=3)
        beta = pm.Normal("beta", 0, pm.math.sqrt(variance / precision), shape=3)
        pm.Normal("y", X @ beta, pm.math.sqrt(variance), observed=DATA["y"])
    return built


def conditionals(stats, slip, y):
    n, p = X.shape

    def beta(variance, precision):
        inverse = np.linalg.inv(X.T @ X + np.diag(precision))
        return stats.multivariate_normal(inverse @ X.T @ y, variance * inverse)

    def variance(beta, precision):
        squares = np.sum((y - X @ beta) ** 2)
        if slip == "no prior of beta":
            return stats.invgamma(NOISE[0] + n / 2, scale=NOISE[1] + squares / 2)
        return stats.invgamma(NOISE[0] + (n + p) / 2, scale=NOISE[1] + (squares + precision @ beta**2) / 2)

    def precision(beta, variance, penalty):
        mean = np.sqrt(penalty * variance / beta**2)
        return stats.invgauss(mean if slip == "mean as SciPy's mu" else mean / penalty, scale=penalty)

    def penalty(precision):
        rate = PENALTY[1] + np.sum(1 / precision) / 2
        return stats.gamma(PENALTY[0] + p, scale=rate if slip == "rate for scale" else 1 / rate)

    return {"beta": beta, "variance": variance, "precision": precision, "penalty": penalty}
