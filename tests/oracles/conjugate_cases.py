"""Random instances of every conjugate pair, for the accuracy and speed benchmarks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array


class Case:
    """Random fields for ``n`` rows. Unless ``tame``, counts, priors, offsets and scales span their ranges."""

    def __init__(self, rng: np.random.Generator, n: int, *, tame: bool = False) -> None:
        self.rng, self.n, self.tame = rng, n, tame
        self.scale = self.power(-9, 9)
        self.offset = 0.0 if tame or rng.random() < 0.5 else 1e9 * min(self.scale, 1)

    def power(self, low: float, high: float, size: Any = None) -> Any:
        """Return ten to a random power."""
        low, high = (0, 1) if self.tame else (low, high)
        return 10 ** self.rng.uniform(low, high, size)

    def weight(self, size: Any = None) -> Any:
        """Return the strength of a prior."""
        return self.power(-3, 9, size)

    def counts(self, *shape: int) -> Array:
        """Return counts of wildly different sizes, from 0 up."""
        return np.floor(self.power(-1, self.rng.uniform(0, 12), shape or self.n))

    def values(self, *shape: int) -> Array:
        """Return Normal values about the offset."""
        return self.offset + self.scale * self.rng.normal(size=shape)

    def amounts(self) -> Array:
        """Return values above zero, beyond the offset."""
        return self.offset + self.scale * self.rng.gamma(2, size=self.n)

    def matrix(self, size: int) -> Array:
        """Return a positive definite matrix of moderate size."""
        root = self.rng.normal(size=(size, size + 1))
        return root @ root.T

    def beta(self, size: Any = None) -> dict[str, Any]:
        """Return a Beta prior, or ``size`` of them."""
        return {"alpha": self.weight(size), "beta": self.weight(size)}

    def gamma(self, unit: float, size: Any = None) -> dict[str, Any]:
        """Return a Gamma prior whose rate is in ``unit``."""
        shape = self.weight(size)
        return {"prior_shape": shape, "prior_rate": shape * unit * self.power(-2, 2, size)}

    def variance(self) -> dict[str, Any]:
        """Return an Inverse-Gamma prior."""
        shape, scale = self.gamma(self.scale**2).values()
        return {"prior_shape": shape, "prior_scale": scale}

    def wishart(self) -> dict[str, Any]:
        """Return rows of three columns, and an inverse Wishart prior."""
        df = 3 + int(self.weight())
        return {
            "x": self.values(self.n, 3),
            "prior_df": df,
            "prior_scale": df * self.scale**2 * self.matrix(3),
        }

    def binomial(self) -> dict[str, Any]:
        """Return successes and trials."""
        trials = self.counts()
        rate = self.rng.choice([0, 1e-9, 0.3, 1]) if not self.tame else 0.3
        return {"successes": self.rng.binomial(trials.astype(np.int64), rate), "trials": trials}

    def poisson(self) -> dict[str, Any]:
        """Return counts and exposures."""
        expected = self.counts() + 0.1
        return {"counts": self.rng.poisson(expected), "exposure": expected * self.scale}

    def known_noise(self, size: Any = None) -> dict[str, Any]:
        """Return Normal values of known sd, and a Normal prior."""
        prior = {"prior_mean": self.values(size or 1), "prior_sd": self.scale / np.sqrt(self.weight(size))}
        return {"x": self.values(self.n), "noise_sd": self.scale, **prior}

    def lifetimes(self, power: float) -> dict[str, Any]:
        """Return times, some censored, and a Gamma prior."""
        censored = np.append(self.rng.random(self.n - 1) < 0.3, False)
        return {"x": self.amounts(), "censored": censored, **self.gamma((self.offset + self.scale) ** power)}

    def regression(self) -> dict[str, Any]:
        """Return two predictors, a response and a prior. The offset is in the response or one predictor."""
        z, in_x = self.rng.normal(size=(self.n, 2)), self.rng.random() < 0.5
        y = self.values(self.n) + self.scale * z @ [2, -1] - self.offset * in_x
        mean = np.array([-2 * self.offset if in_x else self.offset, 0, 0]) + self.scale * np.array([1, 2, 0])
        x = z + np.array([self.offset / self.scale * in_x, 0])
        return {"x": x, "y": y, "prior_mean": mean, "prior_precision": self.weight(3), **self.variance()}

    def sample(self) -> dict[str, Any]:
        """Return a sample from a finite population."""
        population = int(self.power(0, 7) * 99)
        trials = int(population * self.rng.random() ** 4)
        return {"successes": self.rng.binomial(trials, 0.3), "trials": trials, "population": population}


FIELDS: dict[str, Callable[[Case], dict[str, Any]]] = {
    "beta-binomial": lambda c: c.binomial() | c.beta(),
    "beta-binomial-mixture": lambda c: c.binomial() | c.beta(3),
    "beta-geometric": lambda c: {"trials": 1 + c.counts()} | c.beta(),
    "beta-negative-binomial": lambda c: {"failures": c.counts(), "successes": c.weight()} | c.beta(),
    "dirichlet-categorical": lambda c: {
        "x": c.rng.integers(0, 4, c.n),
        "categories": range(4),
        "alpha": c.weight(4),
    },
    "dirichlet-multinomial": lambda c: {"counts": c.counts(c.n, 4), "alpha": c.weight(4)},
    "gamma-exponential": lambda c: c.lifetimes(1),
    "gamma-poisson": lambda c: c.poisson() | c.gamma(c.scale),
    "gamma-poisson-mixture": lambda c: c.poisson() | c.gamma(c.scale, 3),
    "gamma-rate": lambda c: {"x": c.amounts(), "shape": c.weight()} | c.gamma(c.scale),
    "gaussian": lambda c: (
        {"x": c.values(c.n), "prior_mean": c.values(), "prior_count": c.weight()} | c.variance()
    ),
    "gaussian-mean": Case.known_noise,
    "gaussian-mean-mixture": lambda c: c.known_noise(3),
    "gaussian-variance": lambda c: {"x": c.values(c.n), "mean": c.offset} | c.variance(),
    "hypergeometric": lambda c: c.sample() | c.beta(),
    "inverse-gamma-scale": lambda c: {"x": c.amounts(), "shape": c.weight()} | c.gamma(1 / c.scale),
    "linear-regression": Case.regression,
    "log-normal": lambda c: {"x": c.amounts(), "prior_mean": 0, "prior_count": c.weight()} | c.variance(),
    "multivariate-gaussian": lambda c: c.wishart() | {"prior_mean": c.values(3), "prior_count": c.weight()},
    "multivariate-gaussian-covariance": lambda c: c.wishart() | {"mean": c.offset},
    "multivariate-gaussian-mean": lambda c: {
        "x": c.values(c.n, 3),
        "covariance": c.scale**2 * c.matrix(3),
        "prior_mean": c.values(3),
        "prior_covariance": c.scale**2 * c.matrix(3) / c.weight(),
    },
    "pareto-shape": lambda c: {"x": c.amounts() + c.scale, "minimum": c.offset + c.scale} | c.gamma(1),
    "uniform-bound": lambda c: {
        "x": c.amounts(),
        "prior_shape": c.weight(),
        "prior_minimum": c.offset + c.scale,
    },
    "von-mises-direction": lambda c: {
        "concentration": (concentration := c.weight()),
        "x": c.rng.vonmises(3, concentration, c.n),
        "prior_direction": 2.5,
        "prior_concentration": c.weight(),
    },
    "weibull-rate": lambda c: {"shape": (shape := c.power(-1, 0.7))} | c.lifetimes(shape),
}
