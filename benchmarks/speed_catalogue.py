"""The speed of the conjugate pairs: ``python -m benchmarks.speed_catalogue``."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import bayes_ppl as bp
from benchmarks.timing import Row, allocated, report, timed
from tests.oracles.conjugate_cases import FIELDS, Case

type Work = Callable[[], Any]


def _updates(rng: np.random.Generator) -> Iterator[tuple[str, Work, Work, Work]]:
    """Yield each update with an interval: ours, that of conjugate-models, and one by hand in SciPy."""
    trials = int(rng.integers(50, 5000))
    k, counts, x = int(rng.binomial(trials, 0.3)), rng.poisson(3, 100), rng.normal(size=100)

    def peer(function: str, prior: str, shapes: tuple[Any, ...], **data: Any) -> Any:
        from conjugate import distributions, models

        return getattr(models, function)(prior=getattr(distributions, prior)(*shapes), **data)

    yield (
        "One conjugate update and interval: Beta-Binomial",
        lambda: bp.BetaBinomial(successes=k, trials=trials, alpha=2, beta=3).solve()["theta"].interval(0.95),
        lambda: peer("binomial_beta", "Beta", (2, 3), n=trials, x=k).dist.interval(0.95),
        lambda: stats.beta(2 + k, 3 + trials - k).interval(0.95),
    )
    yield (
        "The same: Gamma-Poisson, 100 counts",
        lambda: bp.GammaPoisson(counts=counts, prior_shape=2, prior_rate=3).solve()["rate"].interval(0.95),
        lambda: peer("poisson_gamma", "Gamma", (2, 3), x_total=counts.sum(), n=100).dist.interval(0.95),
        lambda: stats.gamma(2 + counts.sum(), scale=1 / 103).interval(0.95),
    )
    prior: dict[str, Any] = {"prior_mean": 0, "prior_count": 1, "prior_shape": 2, "prior_scale": 3}

    def peer_variance() -> Any:
        after = peer(
            "normal", "NormalInverseGamma", (0, 2, 3, None, 1), x_total=x.sum(), x2_total=x @ x, n=100
        )
        return after.inverse_gamma.dist.interval(0.95)

    yield (
        "The same: Gaussian variance, mean unknown, 100 values",
        lambda: bp.Gaussian(x=x, **prior).solve()["variance"].interval(0.95),
        peer_variance,
        lambda: stats.invgamma(52, scale=3 + (x @ x - x.sum() ** 2 / 101) / 2).interval(0.95),
    )


def _everything(kind: type[bp.Model], fields: dict[str, Any]) -> object:
    """Check the input, solve, and print: the summary, the findings and the evidence."""
    return repr(kind(**fields).solve())


def rows() -> Iterator[Row]:
    """Yield the updates beside their peer, then every pair at three sizes."""
    rng = np.random.default_rng()
    installed = importlib.util.find_spec("conjugate") is not None
    for work, ours, theirs, by_hand in _updates(rng):
        name, peer = ("conjugate-models", theirs) if installed else ("a frozen SciPy distribution", by_hand)
        np.testing.assert_allclose(ours(), peer(), rtol=1e-10)
        yield Row(work, timed(ours), name, timed(peer), ratio=5)

    for name, make in FIELDS.items():
        if name != "hypergeometric":
            for n in (10, 100_000, 1_000_000):
                job = partial(_everything, bp.models.find(name), make(Case(rng, n, tame=True)))
                memory = allocated(job) if n > 100_000 else None
                yield Row(f"{name}: solve and print, {n:,} rows", timed(job, 0.05), megabytes=memory)
    for population in (100, 10**6, 10**7):
        sample = {"successes": 7, "trials": 50, "population": population}
        job = partial(_everything, bp.Hypergeometric, sample)
        yield Row(f"hypergeometric: solve and print, population {population:,}", timed(job, 0.05))
    for size in (10, 100):
        x = rng.normal(size=(10_000, size))
        job = partial(_everything, bp.LinearRegression, {"x": x, "y": rng.normal(size=len(x))})
        yield Row(f"linear-regression: default prior, 10,000 rows of {size}", timed(job, 0.05))
        job = partial(_everything, bp.MultivariateGaussian, {"x": x})
        yield Row(f"multivariate-gaussian: default prior, 10,000 rows of {size}", timed(job, 0.05))
    wide = bp.MultivariateGaussian(x=rng.normal(size=(2500, 1000)))
    yield Row("multivariate-gaussian, 1,000 columns: solve", timed(wide.solve, 0.05))
    yield Row("The same: print", timed(wide.solve().__repr__, 0.05), most_seconds=2)


if __name__ == "__main__":
    report(rows())
