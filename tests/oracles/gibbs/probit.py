"""Probit regression by data augmentation (Albert and Chib 1993)."""

import numpy as np
import pymc as pm

X = np.column_stack([np.ones(10), np.linspace(-1.4, 1.7, 10)])
DATA = {"y": np.array([0, 0, 1, 0, 0, 1, 1, 0, 1, 1])}
PRIOR_MEAN, PRIOR_SD = np.array([0.4, -0.6]), 0.8
SLIPS = {"bounds not standardised": "z", "no prior mean": "beta", "prior variance for precision": "beta"}


def model():
    with pm.Model() as built:
        beta = pm.Normal("beta", PRIOR_MEAN, PRIOR_SD)
        z = pm.Normal("z", X @ beta, 1)
        pm.Bernoulli("y", pm.math.switch(z > 0, 1.0, 0.0), observed=DATA["y"])
    return built


def conditionals(stats, slip, y):
    def z(beta):
        mean = X @ beta
        end = 0 if slip == "bounds not standardised" else -mean
        return stats.truncnorm(np.where(y, end, -np.inf), np.where(y, np.inf, end), mean, 1.0)

    def beta(z):
        prior = PRIOR_SD**2 if slip == "prior variance for precision" else PRIOR_SD**-2
        covariance = np.linalg.inv(X.T @ X + prior * np.eye(2))
        pull = 0 if slip == "no prior mean" else prior * PRIOR_MEAN
        return stats.multivariate_normal(covariance @ (X.T @ z + pull), covariance)

    return {"z": z, "beta": beta}
