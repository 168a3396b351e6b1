"""Random small models, written in disguise, with their answers by brute force on the plain scale."""

import numpy as np
from scipy import special, stats

import bayes_ppl as bp

LOCATIONS = {
    "normal": lambda m: stats.norm.logpdf(m, 1, 3),
    "t": lambda m: stats.t.logpdf(m, 4, 0, 2),
    "logistic": lambda m: stats.logistic.logpdf(m, -1, 1.5),
    "two modes": lambda m: (
        np.logaddexp(stats.norm.logpdf(m, -2, 0.5), stats.norm.logpdf(m, 3, 1)) - np.log(2)
    ),
}
SCALES = {
    "gamma": lambda s: stats.gamma.logpdf(s, 3, scale=0.5),
    "inverse gamma variance": lambda s: stats.invgamma.logpdf(s**2, 2.5, scale=2) + np.log(2 * s),
    "half-normal": lambda s: stats.halfnorm.logpdf(s, scale=2),
    "half-cauchy": lambda s: stats.halfcauchy.logpdf(s),
    "log-normal": lambda s: stats.lognorm.logpdf(s, 0.7),
}
LIKELIHOODS = {
    "normal": lambda y, m, s: stats.norm.logpdf(y, m, s),
    "normal, known sd": lambda y, m, s: stats.norm.logpdf(y, m, 1.5 + 0 * s),
    "t": lambda y, m, s: stats.t.logpdf(y, 5, m, s),
    "gumbel": lambda y, m, s: stats.gumbel_r.logpdf(y, m, s),
    "poisson": lambda y, m, s: stats.poisson.logpmf(np.abs(y).round(), s + 0 * m),
    "product": lambda y, m, s: stats.norm.logpdf(y, m * s, 1),
}
#: How the scale is written: its lower bound, the scale as a function of it, and that function's log slope.
WRITTEN = {
    "sd": (0, lambda x: x, lambda x: 0 * x),
    "variance": (0, np.sqrt, lambda x: -np.log(4 * x) / 2),
    "precision": (0, lambda x: x**-0.5, lambda x: -1.5 * np.log(x) - np.log(2)),
    "log": (-np.inf, np.exp, lambda x: x),
    "softplus": (-np.inf, lambda x: np.logaddexp(0, x), special.log_expit),
}


class Disguised(bp.LogDensity):
    """``a`` is a location in odd units, perhaps non-centred, and ``b`` a scale in one of several forms."""

    shapes = {"a": (), "b": ()}  # noqa: RUF012
    deterministics = {"location": (), "scale": ()}  # noqa: RUF012

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.parts = [str(rng.choice(list(table))) for table in (LOCATIONS, SCALES, LIKELIHOODS, WRITTEN)]
        self.y = rng.normal(rng.normal(0, 2), rng.uniform(0.7, 2), rng.integers(3, 12))
        self.unit, self.other_unit = 10.0 ** rng.integers(-6, 7, 2) * [rng.choice([-1, 1]), 1]
        self.origin, self.non_centred = self.unit * rng.choice([0, 3, 1000]), rng.random() < 0.3
        lower = WRITTEN[self.parts[3]][0]
        self.supports = {"b": bp.Support(lower)} if rng.random() < 0.7 else {}
        self.lower = lower

    def plain(self, m, s):
        location, scale, likelihood, _ = self.parts
        terms = LIKELIHOODS[likelihood](self.y, m[..., None], s[..., None]).sum(axis=-1)
        return LOCATIONS[location](m) + SCALES[scale](s) + terms

    def start(self, rng):
        return {"a": self.origin + self.unit, "b": self.other_unit}

    def compute(self, values):
        scale = WRITTEN[self.parts[3]][1](values["b"] / self.other_unit)
        return {
            "location": (values["a"] - self.origin) / self.unit * (scale if self.non_centred else 1),
            "scale": scale,
        }

    def log_density(self, values):
        m, s = self.compute(values).values()
        slopes = WRITTEN[self.parts[3]][2](values["b"] / self.other_unit) - np.log(
            abs(self.unit) * self.other_unit
        )
        density = self.plain(m, s) + slopes + (np.log(s) if self.non_centred else 0)
        return np.where(values["b"] > self.lower, density, -np.inf)

    def brute_force(self):
        """Return the log evidence, and the mean and sd of the location and the scale."""
        t, log_s = np.linspace(-11, 11, 551)[:, None], np.arange(-18, 16, 0.1)
        # A product of the two has a ridge that narrows towards m = 0.
        centre, width = (0, 0.01) if self.parts[2] == "product" else (self.y.mean(), 0.2)
        m, s = centre + width * np.sinh(t) + 0 * log_s, np.exp(log_s) + 0 * t
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(self.plain(m, s) + np.log(width * np.cosh(t) * s * 0.04 * 0.1), nan=-np.inf)
        weights = special.softmax(logs)
        found = {name: ((weights * x).sum(), x) for name, x in (("location", m), ("scale", s))}
        return special.logsumexp(logs), {
            n: (mean, (weights * (x - mean) ** 2).sum() ** 0.5) for n, (mean, x) in found.items()
        }


def errors(seed):
    """Return the largest error as a share of what was stated, and the method; None if it was refused."""
    model = Disguised(seed)
    try:
        truth = bp.derive(model, progress=False, patience=0.02)
    except bp.DeriveError as refusal:
        if refusal.improper:
            raise
        return None
    evidence, moments = model.brute_force()
    shares = [abs(truth.log_evidence - evidence) / (truth.error + 1e-7)]
    for name, (mean, sd) in moments.items():
        if name == "scale" and model.parts[1:3] == ["half-cauchy", "normal, known sd"]:
            shares.append(0 if truth[name].mean() == np.inf else np.inf)
        elif (miss := abs(truth[name].mean() - mean) / min(sd, 10)) > truth.error + 1e-6:
            shares.append(miss / (truth.error + 1e-6 + 4 * truth.error_of(name)))
    return max(shares), truth.method
