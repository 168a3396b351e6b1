"""Models that are in no catalogue, each with its log evidence and some means from a fine product grid.

Every case returns (PyMC model, reference). The reference is a function, so that timings can leave it out. It
gives {"log_evidence": ..., variable: mean, ...}, from a marginal likelihood that is written out by hand.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats


def on_grid(log_density, **axes):
    """Integrate over even axes. ``log_density`` returns the log density, and quantities to average."""
    grids = np.meshgrid(*axes.values(), indexing="ij", sparse=True)
    logs, quantities = log_density(**dict(zip(axes, grids, strict=True)))
    cell = np.prod([axis[1] - axis[0] for axis in axes.values()])
    weights = special.softmax(logs)
    means = {
        name: np.tensordot(weights, x + np.zeros(logs.shape + np.shape(x)[logs.ndim :]), logs.ndim)
        for name, x in quantities.items()
    }
    return {"log_evidence": special.logsumexp(logs) + np.log(cell), **means}


def _half_normal(log_sd, scale):
    return stats.halfnorm.logpdf(np.exp(log_sd), scale=scale) + log_sd


def varying_intercepts(groups=85, rows=919, centred=True, seed=0):
    rng = np.random.default_rng(seed)
    group = np.append(np.arange(groups), rng.integers(groups, size=rows - groups))
    y = 1.3 + 0.4 * rng.standard_normal(groups)[group] + 0.8 * rng.standard_normal(rows)
    with pm.Model() as model:
        mu, tau, sigma = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 1), pm.HalfNormal("sigma", 2)
        if centred:
            a = pm.Normal("a", mu, tau, shape=groups)
        else:
            a = pm.Deterministic("a", mu + tau * pm.Normal("z", shape=groups))
        pm.Normal("y", a[group], sigma, observed=y)
    n = np.bincount(group)
    means = np.bincount(group, y) / n
    within = np.square(y - means[group]).sum()

    def log_density(log_tau, log_sigma):
        tau2, sigma2 = np.exp(2 * log_tau)[..., None], np.exp(2 * log_sigma)[..., None]
        v = tau2 + sigma2 / n
        precision, pull = (1 / v).sum(-1) + 1 / 25, (means / v).sum(-1)
        logs = (
            -(np.log(v * n) + means**2 / v).sum(-1) / 2 + pull**2 / precision / 2 - np.log(25 * precision) / 2
        )
        logs += -(rows - groups) * log_sigma - within / 2 / sigma2[..., 0] - rows / 2 * np.log(2 * np.pi)
        mu = pull / precision
        found = {"mu": mu, "tau": np.exp(log_tau), "a": mu[..., None] + tau2 / v * (means - mu[..., None])}
        return logs + _half_normal(log_tau, 1) + _half_normal(log_sigma, 2), found

    return model, lambda: on_grid(
        log_density, log_tau=np.arange(-22, 2.5, 0.04), log_sigma=np.linspace(-1, 1, 2 + int(4 * rows**0.5))
    )


def varying_slopes(groups=12, each=10, correlated=False, seed=1):
    rng = np.random.default_rng(seed)
    x = np.linspace(-1, 1, each)
    y = (
        rng.normal(1, 1, (groups, 1))
        + rng.normal(-0.5, 0.8, (groups, 1)) * x
        + rng.normal(0, 0.5, (groups, each))
    )
    group, design = np.repeat(np.arange(groups), each), np.column_stack([np.ones(each), x])
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 3, shape=2), pm.HalfNormal("sigma", 1)
        if correlated:
            root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1.5, shape=2))
            effects = pm.MvNormal("effects", mu, chol=root, shape=(groups, 2))
        else:
            effects = pm.Normal("effects", mu, pm.HalfNormal("root_stds", 1.5, shape=2), shape=(groups, 2))
        pm.Normal("y", effects[group, 0] + effects[group, 1] * np.tile(x, groups), sigma, observed=y.ravel())
    fitted = np.linalg.lstsq(design, y.T)[0].T
    residual, gram = np.square(y - fitted @ design.T).sum(), np.diag(design.T @ design)
    centre = fitted.mean(axis=0)
    scatter = (fitted - centre).T @ (fitted - centre)

    def normal(a, b, c, squares, count):
        determinant = a * b - c**2
        quadratic = (b * squares[0, 0] + a * squares[1, 1] - 2 * c * squares[0, 1]) / determinant
        return -count * np.log(determinant) / 2 - quadratic / 2

    def log_density(first, second, log_sigma, angle=0.0):
        rho, noise = np.tanh(angle), np.exp(2 * log_sigma)
        a, b = np.exp(2 * first) + noise / gram[0], np.exp(2 * second) + noise / gram[1]
        c = rho * np.exp(first + second)
        logs = normal(a, b, c, scatter, groups - 1) - np.log(groups)
        logs = logs + normal(a / groups + 9, b / groups + 9, c / groups, np.outer(centre, centre), 1)
        logs += -groups * (each - 2) * log_sigma - residual / noise / 2 - groups * np.log(gram).sum() / 2
        logs += _half_normal(first, 1.5) + _half_normal(second, 1.5) + _half_normal(log_sigma, 1)
        logs += np.log(0.75 * (1 - rho**2) ** 2) if correlated else 0
        sds = np.stack(np.broadcast_arrays(np.exp(first), np.exp(second)), axis=-1)
        return logs - y.size / 2 * np.log(2 * np.pi), {"sigma": np.exp(log_sigma), "root_stds": sds}

    axes = {
        "first": np.arange(-2, 2.3, 0.12),
        "second": np.arange(-9, 2.3, 0.12),
        "log_sigma": np.arange(-1.3, 0, 0.05),
    }
    return model, lambda: on_grid(
        log_density, **axes, **({"angle": np.arange(-5, 5, 0.2)} if correlated else {})
    )


def poisson_gamma(groups=30, seed=2):
    rng = np.random.default_rng(seed)
    exposure = rng.uniform(1, 20, groups)
    y = rng.poisson(rng.gamma(2, 0.4, groups) * exposure)
    with pm.Model() as model:
        a, b = pm.Exponential("a", 0.5), pm.Gamma("b", 2, 0.5)
        pm.Poisson("y", pm.Gamma("rate", a, b, shape=groups) * exposure, observed=y)

    def log_density(log_a, log_b):
        a, b = np.exp(log_a), np.exp(log_b)
        logs = stats.nbinom.logpmf(y, a[..., None], b[..., None] / (b[..., None] + exposure)).sum(-1)
        logs += stats.expon.logpdf(a, scale=2) + stats.gamma.logpdf(b, 2, scale=2) + log_a + log_b
        return logs, {"a": a, "b": b, "rate": (a[..., None] + y) / (b[..., None] + exposure)}

    return model, lambda: on_grid(log_density, log_a=np.arange(-3, 4, 0.05), log_b=np.arange(-4, 5, 0.05))


def local_level(points=1000, centred=True, seed=3):
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.normal(0, 0.3, points)) + rng.standard_normal(points)
    with pm.Model() as model:
        drift, noise = pm.InverseGamma("drift", 2, 0.2), pm.InverseGamma("noise", 2, 1)
        if centred:
            level = pm.GaussianRandomWalk(
                "level", sigma=pt.sqrt(drift), init_dist=pm.Normal.dist(0, 10), steps=points - 1
            )
        else:
            sds = pt.concatenate([[10.0], pt.full(points - 1, pt.sqrt(drift))])
            level = pm.Deterministic("level", pt.cumsum(pm.Normal("z", shape=points) * sds))
        pm.Normal("y", level, pt.sqrt(noise), observed=y)

    def log_density(log_drift, log_noise):
        drift, noise = np.exp(log_drift), np.exp(log_noise)
        logs = (
            stats.invgamma.logpdf(drift, 2, scale=0.2)
            + stats.invgamma.logpdf(noise, 2)
            + log_drift
            + log_noise
        )
        mean, variance = 0.0, 100.0
        for value in y:  # Kalman's filter
            logs = (
                logs
                - np.log(2 * np.pi * (variance + noise)) / 2
                - (value - mean) ** 2 / (variance + noise) / 2
            )
            gain = variance / (variance + noise)
            mean, variance = mean + gain * (value - mean), gain * noise + drift
        return logs, {"drift": drift, "noise": noise, "level[-1]": mean}

    return model, lambda: on_grid(
        log_density, log_drift=np.arange(-7, 2, 0.08), log_noise=np.arange(-2.5, 2.5, 0.03)
    )


def student_t(rows=15, seed=4):
    y = 3 + 2 * np.random.default_rng(seed).standard_t(4, rows)
    with pm.Model() as model:
        pm.StudentT("y", nu=4, mu=pm.Normal("loc", 0, 10), sigma=pm.HalfCauchy("scale", 5), observed=y)

    def log_density(loc, log_scale):
        scale = np.exp(log_scale)
        logs = stats.t.logpdf(y, 4, loc[..., None], scale[..., None]).sum(-1) + stats.norm.logpdf(loc, 0, 10)
        return logs + stats.halfcauchy.logpdf(scale, scale=5) + log_scale, {"loc": loc, "scale": scale}

    return model, lambda: on_grid(log_density, loc=np.arange(-15, 20, 0.1), log_scale=np.arange(-3, 5, 0.05))


def logistic(rows=60, seed=5):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(rows), rng.normal(1, 1, rows), rng.integers(2, size=rows)])
    y = rng.random(rows) < special.expit(x @ [-1, 1, 0.5])
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("beta", 0, 2.5, shape=3), observed=y)

    def log_density(a, b, c):
        beta = np.stack(np.broadcast_arrays(a, b, c), axis=-1)
        logs = special.log_expit(beta @ x.T * np.where(y, 1, -1)).sum(-1)
        return logs + stats.norm.logpdf(beta, 0, 2.5).sum(-1), {"beta": beta}

    return model, lambda: on_grid(
        log_density, a=np.arange(-7, 4, 0.25), b=np.arange(-2, 5, 0.16), c=np.arange(-5, 6, 0.3)
    )


def gamma_shape_and_rate(rows=25, seed=6):
    y = np.random.default_rng(seed).gamma(3, 2, rows)
    with pm.Model() as model:
        pm.Gamma("y", pm.LogNormal("shape", 0, 1.5), pm.Gamma("rate", 1, 0.5), observed=y)

    def log_density(log_shape, log_rate):
        shape, rate = np.exp(log_shape), np.exp(log_rate)
        logs = stats.gamma.logpdf(y, shape[..., None], scale=1 / rate[..., None]).sum(-1)
        logs += stats.norm.logpdf(log_shape, 0, 1.5) + stats.expon.logpdf(rate, scale=2) + log_rate
        return logs, {"shape": shape, "rate": rate}

    return model, lambda: on_grid(
        log_density, log_shape=np.arange(-3, 4, 0.04), log_rate=np.arange(-6, 3, 0.04)
    )


def worst_error(truth, reference):
    """Return the largest error of the log evidence, or of a mean in posterior sds."""
    errors = [abs(truth.log_evidence - reference.pop("log_evidence"))]
    for name, mean in reference.items():
        law, at = (truth[name[:-4]], -1) if name.endswith("[-1]") else (truth[name], ...)
        errors.append(np.max(np.abs(np.asarray(law.mean())[at] - mean) / np.asarray(law.std())[at]))
    return float(max(errors))
