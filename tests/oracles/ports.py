"""Five models, each written in all four languages, with their posteriors worked out by hand."""

from pathlib import Path

import numpy as np
from scipy import special, stats

import bayes_ppl as bp

LANGUAGES = ("pymc", "function", "numpyro", "stan")
COUNTS = np.array([3, 5, 4, 6])
X, Y = np.column_stack([np.ones(6), np.arange(6.0)]), np.array([0.3, 1.4, 1.6, 3.3, 4.1, 4.6])
EFFECTS, SES = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
VOTES, WEIGHTS = np.array([7, 2, 4]), np.array([2.0, 1.0, 3.0])
DATA = {"counts": COUNTS, "X": X, "y": Y, "effects": EFFECTS, "ses": SES, "votes": VOTES, "weights": WEIGHTS}
MODELS = ("pair", "regression", "schools", "simplex", "bound")


def in_pymc(name):
    import pymc as pm

    with pm.Model() as model:
        if name == "pair":
            pm.Poisson("counts", pm.Gamma("rate", 2, 1), observed=COUNTS)
        elif name == "regression":
            sd = pm.Deterministic("sd", pm.math.sqrt(pm.InverseGamma("variance", 3, 2)))
            pm.Normal("y", X @ pm.Normal("b", 0, 2 * sd, shape=2), sd, observed=Y)
        elif name == "schools":
            mu, tau, z = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), pm.Normal("z", shape=8)
            pm.Normal("effects", pm.Deterministic("theta", mu + tau * z), SES, observed=EFFECTS)
        elif name == "simplex":
            pm.Multinomial("votes", 13, pm.Dirichlet("shares", WEIGHTS), observed=VOTES)
        else:
            pm.Poisson("counts", top := pm.Gamma("top", 2, 1), observed=COUNTS)
            pm.Uniform("part", 0, top)
    return model


def numpyro_model(name, counts, X, y, effects, ses, votes, weights):
    import numpyro.distributions as dist
    from numpyro import deterministic, plate, sample

    if name == "pair":
        sample("counts", dist.Poisson(sample("rate", dist.Gamma(2, 1))), obs=counts)
    elif name == "regression":
        sd = deterministic("sd", sample("variance", dist.InverseGamma(3, 2)) ** 0.5)
        sample("y", dist.Normal(X @ sample("b", dist.Normal(0, 2 * sd).expand([2]).to_event()), sd), obs=y)
    elif name == "schools":
        mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
        with plate("school", 8):
            theta = deterministic("theta", mu + tau * sample("z", dist.Normal()))
            sample("effects", dist.Normal(theta, ses), obs=effects)
    elif name == "simplex":
        sample("votes", dist.Multinomial(13, sample("shares", dist.Dirichlet(weights))), obs=votes)
    else:
        sample("counts", dist.Poisson(top := sample("top", dist.Gamma(2, 1))), obs=counts)
        sample("part", dist.Uniform(0, top))


def _normal(x, mean, sd):
    return np.sum(-(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi)))


def _pair(rate):
    return (1 + COUNTS.sum()) * np.log(rate) - 5 * rate - special.gammaln(COUNTS + 1).sum()


def _simulate_pair(rng):
    rate = rng.gamma(2)
    return {"rate": rate}, {"counts": rng.poisson(rate, 4)}


def _regression(variance, b):
    prior = np.log(4) - 4 * np.log(variance) - 2 / variance
    return prior + _normal(b, 0, 2 * variance**0.5) + _normal(Y, X @ b, variance**0.5)


def _schools(mu, tau, z):
    prior = _normal(mu, 0, 5) + np.log(10 / np.pi / (25 + tau**2)) + _normal(z, 0, 1)
    return prior + _normal(EFFECTS, mu + tau * z, SES)


def _simplex(shares):
    constant = special.gammaln([6, 14]).sum() - special.gammaln([*WEIGHTS, *VOTES + 1]).sum()
    return constant + special.xlogy(WEIGHTS + VOTES - 1, shares).sum()


def in_function(name):
    positive = (0, np.inf)
    arguments, more = {
        "pair": ((_pair, {"rate": 1.0}, {"rate": positive}), None),
        "regression": (
            (_regression, {"variance": 1.0, "b": np.zeros(2)}, {"variance": positive}),
            lambda variance, b: {"sd": variance**0.5},
        ),
        "schools": (
            (_schools, {"mu": 0.0, "tau": 1.0, "z": np.zeros(8)}, {"tau": positive}),
            lambda mu, tau, z: {"theta": mu + tau * z},
        ),
        "simplex": ((_simplex, {"shares": np.ones(3) / 3}, {"shares": "simplex"}), None),
        "bound": (
            (
                lambda top, part: _pair(top) - np.log(top) if part <= top else -np.inf,
                {"top": 2.0, "part": 1.0},
                {"top": positive, "part": positive},
            ),
            None,
        ),
    }[name]
    simulate = _simulate_pair if name == "pair" else None
    return bp.from_function(*arguments, normalised=True, deterministics=more, simulate=simulate)


def port(name, language):
    """Return the model ``name`` in ``language``, as a check takes it."""
    if language == "stan":
        return bp.from_stan(Path(__file__).with_name("stan") / f"{name}.stan", DATA)
    if language == "numpyro":
        return bp.from_numpyro(numpyro_model, name, **DATA)
    return in_pymc(name) if language == "pymc" else in_function(name)


def _regression_claim(error):
    covariance = np.linalg.inv(X.T @ X + np.eye(2) / 4)
    mean = covariance @ X.T @ Y
    return {
        "variance": stats.invgamma(6 + error, scale=2 + (Y @ Y - mean @ X.T @ Y) / 2),
        "b": lambda variance: stats.multivariate_normal(mean, variance * covariance),
    }


def claim(name, error=0.0):
    """Return the posterior, with ``error`` added to one parameter; None for the schools."""
    rate = stats.gamma(20 + error, scale=1 / 5)
    return {
        "pair": {"rate": rate},
        "regression": _regression_claim(error),
        "simplex": {"shares": stats.dirichlet(WEIGHTS + VOTES + [error, 0, 0])},
        "bound": {"top": rate, "part": lambda top: stats.uniform(0, top)},
    }.get(name)


def answers(name):
    """Return the log evidence, and the posterior mean of some quantities."""
    if name in ("pair", "bound"):
        evidence = special.gammaln(20) - 20 * np.log(5) - special.gammaln(COUNTS + 1).sum()
        return evidence, {"rate": 4} if name == "pair" else {"top": 4, "part": 2}
    if name == "regression":
        evidence = stats.multivariate_t(np.zeros(6), 2 / 3 * (np.eye(6) + 4 * X @ X.T), df=6).logpdf(Y)
        posterior = claim(name)
        return evidence, {"variance": posterior["variance"].mean(), "b": posterior["b"](1.0).mean}
    if name == "simplex":
        return stats.dirichlet_multinomial(WEIGHTS, 13).logpmf(VOTES), {"shares": (WEIGHTS + VOTES) / 19}
    # The half-Cauchy is uniform in the angle, and everything else is Normal given tau.
    nodes, weights = np.polynomial.legendre.leggauss(200)
    tau = 5 * np.tan(np.pi / 4 * (nodes + 1))
    prior = 25 + tau[:, None, None] ** 2 * np.eye(8)
    solved = np.linalg.solve(total := prior + np.diag(SES**2), EFFECTS)
    mass = weights / 2 * np.exp(-(solved @ EFFECTS + np.linalg.slogdet(2 * np.pi * total)[1]) / 2)
    means = {"mu": 25 * solved.sum(axis=1), "tau": tau, "theta": np.matvec(prior, solved)}
    return np.log(mass.sum()), {key: mass @ x / mass.sum() for key, x in means.items()}
