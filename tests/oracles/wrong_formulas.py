"""Mistakes that derivations really contain. Each comes with the right claim, which must pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from scipy import special, stats

import bayes_ppl as bp
from analyses.referee import claim


@dataclass(frozen=True)
class WrongFormula:
    """A PyMC model, its posterior, a wrong claim, and the variable and kinds that may be blamed."""

    name: str
    model: pm.Model
    right: dict[str, Any]
    wrong: dict[str, Any]
    variable: str
    kinds: tuple[str, ...]
    log_evidence: float | None = None


def _rates() -> Iterator[WrongFormula]:
    coin = bp.BetaBinomial(successes=30, trials=50, alpha=2, beta=2).to_pymc()
    right = {"theta": stats.beta(32, 22)}
    truncated = stats.truncate(stats.make_distribution(stats.beta)(a=32, b=22), lb=0.25)
    for name, wrong, kinds in [
        ("a count off by one", stats.beta(33, 22), ("location",)),
        ("successes and failures swapped", stats.beta(22, 32), ("location",)),
        ("a dropped Beta prior", stats.beta(31, 21), ("location",)),
        ("a parameter off by one part in a million", stats.beta(32 * (1 + 1e-6), 22), ("location",)),
        ("a support truncated where the mass is 1e-7", truncated, ("support",)),
        (
            "a Normal with the Beta's mean and sd",
            stats.norm(16 / 27, right["theta"].std()),
            ("support", "shape"),
        ),
    ]:
        yield WrongFormula(name, coin, right, {"theta": wrong}, "theta", kinds)
    evidence = special.betaln(32, 22) - special.betaln(2, 2)
    yield WrongFormula(
        "evidence without the binomial coefficient",
        coin,
        right,
        right,
        "log_evidence",
        ("evidence",),
        evidence,
    )

    huge = bp.BetaBinomial(successes=3e8, trials=1e9).to_pymc()
    right, wrong = ({"theta": stats.beta(3e8 + extra, 7e8 + 1)} for extra in (1, 2))
    yield WrongFormula("a count off by one in 1e9 trials", huge, right, wrong, "theta", ("location",))

    with pm.Model(coords={"arm": ["A", "B", "C"]}) as arms:
        pm.Binomial("k", [40, 50, 60], pm.Beta("theta", 1, 1, dims="arm"), observed=[10, 20, 30])
    right, wrong = ({"theta": stats.beta([11, 21, 31], [31, failures, 31])} for failures in (31, 51))
    yield WrongFormula(
        "trials for failures, in one arm of three", arms, right, wrong, "theta[B]", ("location",)
    )

    with pm.Model() as shares:
        pm.Multinomial("counts", 20, pm.Dirichlet("p", np.full(3, 2.0)), observed=[3, 7, 10])
    right, wrong = ({"p": stats.dirichlet(np.array([3, 7, 10]) + added)} for added in (2, 1))
    yield WrongFormula("a Dirichlet that adds alpha - 1", shares, right, wrong, "p", ("location", "spread"))

    with pm.Model() as events:
        pm.Poisson("counts", pm.Gamma("rate", alpha=2, beta=1), observed=[3, 5, 4, 6])
    right, wrong = ({"rate": stats.gamma(20, scale=scale)} for scale in (1 / 5, 5))
    yield WrongFormula("a Gamma's rate for its scale", events, right, wrong, "rate", ("location",))

    with pm.Model() as ceiling:
        pm.Uniform("x", 0, pm.Pareto("top", alpha=2, m=1), observed=[0.5, 1.2, 0.9])
    right, wrong = ({"top": stats.pareto(5, scale=least)} for least in (1.2, 1))
    yield WrongFormula("a Pareto whose bound ignores the data", ceiling, right, wrong, "top", ("support",))


def _gaussians() -> Iterator[WrongFormula]:
    known = bp.GaussianMean(x=[1, 2, 3], noise_sd=1, prior_mean=0, prior_sd=1).to_pymc()
    right: dict[str, Any] = {"mu": stats.norm(1.5, 0.5)}
    for name, mu, kind in [
        ("a variance for an sd", stats.norm(1.5, 0.25), "spread"),
        ("a dropped Normal prior", stats.norm(2, 3**-0.5), "location"),
        ("a t with the Normal's centre and width", stats.t(4, 1.5, 0.438), "shape"),
    ]:
        yield WrongFormula(name, known, right, {"mu": mu}, "mu", (kind,))

    with pm.Model() as unknown:
        variance = pm.InverseGamma("variance", 1, 1)
        pm.Normal("x", pm.Normal("mu", 0, variance**0.5), variance**0.5, observed=[1, 2, 3])
    right = {
        "variance": stats.invgamma(2.5, scale=3.5),
        "mu": lambda variance: stats.norm(1.5, np.sqrt(variance / 4)),
    }
    for name, change, kinds in [
        ("right marginals taken as independent", {"mu": stats.t(5, 1.5, np.sqrt(3.5 / 10))}, ("dependence",)),
        (
            "a variance for an sd, in a conditional",
            {"mu": lambda variance: stats.norm(1.5, variance / 4)},
            ("spread",),
        ),
        (
            "a scale without the prior's disagreement",
            {"variance": stats.invgamma(2.5, scale=2)},
            ("location", "spread"),
        ),
        ("n for n / 2 in a shape", {"variance": stats.invgamma(4, scale=3.5)}, ("location", "spread")),
    ]:
        yield WrongFormula(name, unknown, right, right | change, next(iter(change)), kinds)

    design, y = np.column_stack([np.ones(5), np.arange(5.0)]), np.array([1.1, 1.9, 3.2, 3.9, 5.1])
    with pm.Model() as line:
        pm.Normal("y", design @ pm.Normal("b", 0, 1, shape=2), 1, observed=y)
    covariance = np.linalg.inv(design.T @ design + np.eye(2))
    mean = covariance @ design.T @ y
    right, wrong = (
        {"b": stats.multivariate_normal(mean, covariance)},
        {"b": stats.norm(mean, np.diag(covariance) ** 0.5)},
    )
    yield WrongFormula("regression without its covariance", line, right, wrong, "b", ("dependence",))

    with pm.Model() as mirrored:
        pm.NormalMixture("m", [0.5, 0.5], [-5, 5], 1)
    right = {"m": stats.Mixture([stats.Normal(mu=-5), stats.Normal(mu=5)])}
    yield WrongFormula(
        "one mode of two", mirrored, right, {"m": stats.norm(5, 1)}, "m", ("location", "spread", "shape")
    )


def _change_points() -> Iterator[WrongFormula]:
    rng = np.random.default_rng(1)
    x = np.concatenate([rng.normal(0, 1, 60), rng.normal(1, 1, 40)])
    model = bp.ChangePoint(x=x, noise_sd=1, prior_mean=0, prior_sd=10**0.5).to_pymc()
    right, kinds = claim(x, 10, slip=False), ("location", "spread", "shape")
    yield WrongFormula(
        "a wrong segment evidence", model, right, claim(x, 10, slip=True), "change_index", kinds
    )
    index = right["change_index"]
    late = right | {"change_index": stats.rv_discrete(values=(index.xk, np.roll(index.pk, 1)))}
    yield WrongFormula("a change index off by one", model, right, late, "change_index", kinds)


def wrong_formulas() -> list[WrongFormula]:
    """Return every planted formula."""
    return [*_rates(), *_gaussians(), *_change_points()]
