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


def autoregressive(rng, size, correlation, df=None):
    """Return AR(1) noise of variance 1, or whose shocks are Student's t on that scale."""
    shocks = rng.standard_t(df, size + 200) if df else rng.normal(size=size + 200)
    noise = signal.lfilter([1], [1, -correlation], shocks)[200:]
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
    "AR(1) at 0.7, t(3) shocks": lambda rng, n: autoregressive(rng, n, 0.7, df=3),
    "AR(1) at 0.9 under as much noise": lambda rng, n: rng.normal(autoregressive(rng, n, 0.9)),
    "exponential noise": lambda rng, n: rng.exponential(size=n),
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
#: These hold a change of variance, but none of mean.
UNEVEN = {
    "noise rising fivefold": lambda rng, n: rng.normal(0, np.where(ramp(n) > rng.uniform(0.5, 0.9), 5, 1)),
    "noise growing steadily": lambda rng, n: rng.normal(0, 8 ** ramp(n)),
}
CHANGING = {
    "step of 1 sd": lambda rng, n: rng.normal(1.0 * step(rng, n)),
    "step of 2 sd": lambda rng, n: rng.normal(2.0 * step(rng, n)),
    "step of 4 sd on a trend": lambda rng, n: rng.normal(4.0 * step(rng, n) + 10 * ramp(n)),
    "step of 8 sd on a wandering level": lambda rng, n: rng.normal(
        autoregressive(rng, n, 0.95) + 8 * step(rng, n)
    ),
    "exponential, mean from 1 to 4": lambda rng, n: rng.exponential(1 + 3 * step(rng, n)),
    "0/1 from 10% to 60%": lambda rng, n: zeros_and_ones(rng, n, 0.1 + 0.5 * step(rng, n)),
}
CHANGING_COUNTS = {
    "rate from 20 to 30": lambda rng, n: rng.poisson(20 + 10 * step(rng, n)),
    "rate from 3 to 1": lambda rng, n: rng.poisson(3 - 2 * step(rng, n)),
    "mean from 50 to 100, variance 550": lambda rng, n: overdispersed(rng, n, 50 + 50 * step(rng, n), 550),
}


def sizes(rng, size, low, high):
    """Return exposures or trials that drift from ``low`` to ``high``, double halfway, and vary by row."""
    return np.ceil(np.geomspace(low, high, size) * (1 + (ramp(size) > 0.5)) * rng.lognormal(0, 0.5, size))


def exposed(low, high, rate):
    def case(rng, n):
        exposure = sizes(rng, n, low, high)
        return {"counts": rng.poisson(rate(rng, n) * exposure), "exposure": exposure}

    return case


def tried(low, high, rate):
    def case(rng, n):
        trials = sizes(rng, n, low, high).astype(int)
        return {"successes": rng.binomial(trials, rate(rng, n)), "trials": trials}

    return case


def seasonal(case, season=12, height=3):
    return lambda rng, n: {"x": case(rng, n) + np.resize(rng.normal(0, height, season), n), "season": season}


def columns(shared, width=4, correlation=0.6):
    """Return a case of correlated columns, to each of which ``shared`` is added."""

    def case(rng, n):
        noise = rng.normal(size=(n, width)) + rng.normal(0, np.sqrt(correlation / (1 - correlation)), (n, 1))
        return (noise * np.sqrt(1 - correlation) + np.reshape(shared(rng, n), (n, -1))) * 10.0 ** np.arange(
            width
        )

    return case


#: Names that start with "step" hold a change.
EXPOSED = {
    "steady and rare": exposed(1, 30, lambda rng, n: 0.05),
    "steady": exposed(20, 2000, lambda rng, n: 0.5),
    "overdispersed": exposed(20, 2000, lambda rng, n: rng.gamma(10, 0.05, n)),
    "trend": exposed(20, 200, lambda rng, n: 0.5 + 0.3 * ramp(n)),
    "step of 30%": exposed(50, 200, lambda rng, n: 0.5 + 0.15 * step(rng, n)),
}
TRIED = {
    "steady 0/1": lambda rng, n: zeros_and_ones(rng, n, 0.1),
    "steady, few trials": tried(1, 20, lambda rng, n: 0.9),
    "steady, many trials": tried(1000, 100_000, lambda rng, n: 0.02),
    "overdispersed": tried(100, 10_000, lambda rng, n: rng.beta(20, 180, n)),
    "wandering": tried(100, 1000, lambda rng, n: 0.2 + 0.04 * autoregressive(rng, n, 0.9)),
    "trend": tried(100, 1000, lambda rng, n: 0.1 + 0.05 * ramp(n)),
    "step from 10% to 14%": tried(100, 400, lambda rng, n: 0.1 + 0.04 * step(rng, n)),
}
SEASONAL = {
    name: seasonal((STEADY | CHANGING)[name], season=10)
    for name in ("plain noise", "trend of 3 sd", "AR(1) at 0.9", "step of 2 sd")
}
COLUMNS = {
    "correlated noise": columns(lambda rng, n: np.zeros(n)),
    "ten such columns": columns(lambda rng, n: np.zeros(n), width=10),
    "a shared trend": columns(lambda rng, n: 2 * ramp(n)),
    "a shared wandering level": columns(lambda rng, n: 2 * autoregressive(rng, n, 0.9)),
    "AR(1) in each": lambda rng, n: np.column_stack([autoregressive(rng, n, 0.8) for _ in range(4)]),
    "step of 2 sd in one": columns(lambda rng, n: np.outer(step(rng, n), [0, 2, 0, 0])),
    "step of 1 sd in each": columns(lambda rng, n: np.outer(step(rng, n), [1, -1, 1, 1])),
}
BINOMIAL = bp.BinomialChangePoint, bp.BinomialManyChanges
MULTIVARIATE = bp.MultivariateChangePoint, bp.MultivariateManyChanges
TABLES = (POISSON, EXPOSED), (BINOMIAL, TRIED), (GAUSSIAN[::2], SEASONAL), (MULTIVARIATE, COLUMNS)


def sure_of_a_change(model, case, size, runs, rng, **fields):
    """Return in how many of ``runs`` series ``prob_change`` passes 0.95. A case may give several fields."""
    made = (case(rng, size) for _ in range(runs))
    given = (each if isinstance(each, dict) else {model.outcome: each} for each in made)
    return sum(model(**each, **fields).solve().prob_change > 0.95 for each in given)


def covered(case, size, runs, rng):
    """Return in how many of ``runs`` series the 95% interval of an intervention holds its effect of 1."""
    hits = 0
    for _ in range(runs):
        made, first = case(rng, size), rng.integers(size // 5, size - size // 5)
        made = made if isinstance(made, dict) else {"x": made}
        made["x"] = made["x"] + (np.arange(size) >= first)
        hits += 0.025 < bp.Intervention(**made, start=first + 1).solve()["effect"].cdf(1) < 0.975
    return hits
