"""Coordinate ascent for published mean-field approximations, each with planted slips.

Each function takes a slip or None, and returns the model, the converged factors and, if known, the ELBO.
"""

import numpy as np
import pymc as pm
from scipy import special, stats

_ROUNDS = 600


def _data(size, seed=0):
    return np.random.default_rng(seed).normal(1.3, 0.8, size)


def normal_gamma(slip=None, size=40):
    """Bishop 2006, section 10.1.3."""
    y, m0, k0, a0, b0 = _data(size), 0.4, 2.5, 2.2, 1.7
    with pm.Model() as model:
        tau = pm.Gamma("tau", a0, b0)
        pm.Normal("y", pm.Normal("mu", m0, tau=k0 * tau), tau=tau, observed=y)
    mean, a, b = (k0 * m0 + y.sum()) / (k0 + size), a0 + (size + (slip != "n for n + 1")) / 2, b0
    for _ in range(_ROUNDS):
        variance = b / a / (k0 + size)
        spread = 0 if slip == "square of the mean" else variance
        squares = np.sum((y - mean) ** 2) + k0 * (mean - m0) ** 2 + (size + k0) * spread
        b = b0 + squares / 2
    q = {"mu": stats.norm(mean, variance**0.5), "tau": stats.gamma(a, scale=1 / b)}
    log_tau = special.digamma(a) - np.log(b)
    elbo = (size + 1) / 2 * (log_tau - np.log(2 * np.pi)) + np.log(k0) / 2 - a / b * squares / 2
    elbo += a0 * np.log(b0) - special.gammaln(a0) + (a0 - 1) * log_tau - b0 * a / b
    return model, q, elbo + q["mu"].entropy() + q["tau"].entropy()


def regression(slip=None, size=30, width=4):
    """Every coefficient is a factor, with a precision of its own (Bishop 2006, sections 10.3 and 10.1.2)."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(size, width)) + 0.4
    y, (a0, b0), (c0, d0) = X[:, 0] * 1.5 + rng.normal(size=size), (1.5, 0.7), (2.5, 1.8)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, tau=pm.Gamma("alpha", a0, b0, shape=width))
        pm.Normal("y", X @ beta, pm.math.sqrt(pm.InverseGamma("variance", c0, d0)), observed=y)
    b, d, gram = np.ones(width), 1.0, X.T @ X
    for _ in range(_ROUNDS):
        noise = (c0 + size / 2 - (slip == "inverse of the mean")) / d
        precision = noise * gram + np.diag((a0 + 0.5) / b)
        mean = np.linalg.solve(precision, noise * X.T @ y)
        variances = (
            np.diag(np.linalg.inv(precision)) if slip == "marginal variances" else 1 / np.diag(precision)
        )
        b = b0 + (mean**2 + variances) / 2
        d = d0 + (np.sum((y - X @ mean) ** 2) + np.diag(gram) @ variances) / 2
    q = {
        "beta": stats.norm(mean, variances**0.5),
        "alpha": stats.gamma(a0 + 0.5, scale=1 / b),
        "variance": stats.invgamma(c0 + size / 2, scale=d),
    }
    return model, q, None


def mixture(slip=None, size=40):
    """Bishop 2006, section 10.2, in one dimension: each mean shares a factor with its precision."""
    y, (alpha, m0, k0, a0, b0) = _data(size) + 2.5 * (np.arange(size) % 4 == 0), (1.5, 2.2, 0.3, 2.5, 1.4)
    with pm.Model() as model:
        tau = pm.Gamma("tau", a0, b0, shape=2)
        mu, z = (
            pm.Normal("mu", m0, tau=k0 * tau),
            pm.Categorical("z", pm.Dirichlet("w", [alpha] * 2), shape=size),
        )
        pm.Normal("y", mu[z], tau=tau[z], observed=y)
    r = np.eye(2)[1 * (np.arange(size) % 4 == 0)]
    for _ in range(_ROUNDS):
        n = r.sum(axis=0)
        k, a = k0 + n, a0 + n / 2
        m = (k0 * m0 + y @ r) / k
        b = b0 + (y**2 @ r + k0 * m0**2 - k * m**2) / 2
        log_w = np.log(alpha + n) if slip == "log of the mean" else special.digamma(alpha + n)
        squares = a / b * (y[:, None] - m) ** 2 + 1 / k
        r = special.softmax(log_w + (special.digamma(a) - np.log(b) - squares) / 2, axis=1)
    q = {
        "w": stats.dirichlet(n + (1 if slip == "flat prior" else alpha)),
        "tau": stats.gamma(a, scale=1 / b),
        "mu": lambda tau: stats.norm(m, (k * tau) ** -0.5),
        "z": stats.bernoulli(r[:, 1]),
    }
    return model, q, None


def wishart(slip=None, size=12):
    """A mean vector and a precision matrix, with independent priors."""
    y, df, scale = _data((size, 2)) @ [[1, 0.6], [0, 1]], 5, np.array([[0.6, 0.1], [0.1, 0.4]])
    with pm.Model() as model:
        mu, precision = pm.Normal("mu", 0.5, 2, shape=2), pm.Wishart("precision", df, scale)
        pm.MvNormal("y", mu, tau=precision, observed=y)
    fitted = scale
    for _ in range(_ROUNDS):
        cov = np.linalg.inv(np.eye(2) / 4 + size * (df + size) * fitted)
        mean = cov @ (0.5 / 4 + (df + size) * fitted @ y.sum(axis=0))
        spread = cov if slip == "one covariance for n" else size * cov
        fitted = np.linalg.inv(np.linalg.inv(scale) + (y - mean).T @ (y - mean) + spread)
    return (
        model,
        {"mu": stats.multivariate_normal(mean, cov), "precision": stats.wishart(df + size, fitted)},
        None,
    )


def probit(slip=None, size=25):
    """Consonni and Marin 2007."""
    X = np.column_stack([np.ones(size), _data(size) - 1.3])
    y = (X[:, 1] + _data(size, 1) > 1.3).astype(int)
    with pm.Model() as model:
        z = pm.Normal("z", X @ pm.Normal("beta", 0.3, 1.5, shape=2), 1)
        pm.Bernoulli("y", pm.math.switch(z > 0, 1.0, 0.0), observed=y)
    cov, mean, sign = np.linalg.inv(X.T @ X + np.eye(2) / 1.5**2), np.zeros(2), 2 * y - 1
    for _ in range(_ROUNDS):
        loc = X @ mean
        pull = (
            sign
            * stats.norm.pdf(loc)
            / (1 if slip == "density for the Mills ratio" else special.ndtr(sign * loc))
        )
        mean = cov @ (X.T @ (loc + pull) + 0.3 / 1.5**2)
    latent = stats.truncnorm(np.where(y, -loc, -np.inf), np.where(y, np.inf, -loc), loc)
    return model, {"beta": stats.multivariate_normal(mean, cov), "z": latent}, None


def ising(slip=None, size=20):
    """A chain of spins in a field (Murphy 2012, section 21.3.2)."""
    field, coupling = _data(size) - 1.3, 0.35
    with pm.Model() as model:
        spin = 2 * pm.Bernoulli("x", 0.5, shape=size) - 1
        pm.Potential("energy", (field * spin).sum() + coupling * (spin[1:] * spin[:-1]).sum())
    mean = np.zeros(size)
    for _ in range(_ROUNDS):
        seen = (mean + 1) / 2 if slip == "probability for mean" else mean
        mean = np.tanh(field + coupling * np.convolve(seen, [1, 0, 1], "same"))
    return model, {"x": stats.bernoulli((mean + 1) / 2)}, None


#: For each approximation, its slips and the factor to blame for each.
MEAN_FIELD = {
    normal_gamma: {"n for n + 1": "tau", "square of the mean": "tau"},
    regression: {"inverse of the mean": "beta", "marginal variances": "beta"},
    mixture: {"log of the mean": "z", "flat prior": "w"},
    wishart: {"one covariance for n": "precision"},
    probit: {"density for the Mills ratio": "beta"},
    ising: {"probability for mean": "x"},
}
