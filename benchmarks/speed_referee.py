"""The speed of refitting, and of the referee."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial

import arviz_stats
import numpy as np
import pymc as pm
from arviz_base import from_dict
from scipy import stats

import bayes_ppl as bp
from benchmarks.timing import Row, process, report, timed

PLAIN = """
import arviz as az, pymc as pm
with pm.Model():
    pm.Binomial("k", {trials}, pm.Beta("theta", 1, 1), observed={successes})
    print(az.summary(pm.sample(chains=4, progressbar=False)))
"""
OURS = "import bayes_ppl as bp; print(bp.compare(bp.BetaBinomial(successes={successes}, trials={trials})))"
START = "import bayes_ppl as bp, numpy as np; rng = np.random.default_rng()"
GROUPS = """
trials = rng.integers(5, 300, 1000)
model = bp.HierarchicalBinomial(successes=rng.binomial(trials, rng.beta(4, 9, 1000)), trials=trials)
assert bp.compare(model).verdict == "agree"
"""
WRONG_CLAIM = """
import pymc as pm
from scipy import stats
y = rng.normal(rng.normal(), 2, {data})
with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu", 0, 2, shape={shape}), 2, observed=y)
n = y.size // int(np.prod({shape}))
claim = stats.norm(y.reshape(n, *{shape}).sum(axis=0) / (n + 1), 2.3 / (n + 1) ** 0.5)
assert bp.verify(model, {{"mu": claim}}, sample={sample}).verdict == "disagree"
"""


def _plain(model: bp.Model) -> object:
    return pm.sample(model=model.to_pymc(), chains=4, progressbar=False, quiet=True)


def _refits() -> Iterator[Row]:
    rng = np.random.default_rng()
    makers = {
        "Beta-Binomial": lambda: bp.BetaBinomial(successes=rng.integers(5, 45), trials=50),
        "Gaussian mean of 300 points": lambda: bp.GaussianMean(x=rng.normal(size=300), noise_sd=1),
    }
    for name, make in makers.items():
        model = make()
        assert bp.check_draws(bp.fit(model, seed=0), model.solve()).bound < 0.2  # type: ignore[operator]
        peer = timed(lambda make=make: _plain(make()), 2)  # type: ignore[misc]
        ours = timed(lambda make=make: bp.fit(make()))  # type: ignore[misc]
        yield Row(f"Refit with new data, 4 x 1000 draws: {name}", ours, "pm.sample", peer, ratio=15)
        ours = timed(lambda make=make: bp.compare(make(), progress=False))  # type: ignore[misc]
        yield Row(f"`compare` with new data: {name}", ours, "pm.sample", peer, ratio=2)


def _whole_processes(rng: np.random.Generator) -> Iterator[Row]:
    """Give each script a compile cache of its own, empty at first, and new data each time."""
    with tempfile.TemporaryDirectory() as folder:

        def run(side: int) -> tuple[float, float]:
            script = (OURS, PLAIN)[side].format(
                successes=rng.integers(100, 500), trials=rng.integers(600, 999)
            )
            return process(["-c", script], PYTENSOR_FLAGS=f"base_compiledir={folder}/{side}")

        for state, repeats, ratio in (("the first", 1, 1), ("a later", 3, 2)):
            ours, plain = (sorted(run(side) for _ in range(repeats))[repeats // 2] for side in (0, 1))
            work = f"`compare` in a script, {state} process, new data"
            yield Row(work, ours[0], "pm.sample and az.summary", plain[0], ratio=ratio, megabytes=ours[1])


def _large_models() -> Iterator[Row]:
    many_data = WRONG_CLAIM.format(data=10**6, shape=(), sample=True)
    many_parameters = WRONG_CLAIM.format(data=10**4, shape=(10**4,), sample=False)
    # Another hierarchy of the same kind leaves its compiled density on disk.
    bp.fit(bp.HierarchicalBinomial(successes=[3, 9, 4], trials=[20, 31, 17]))
    for work, script, most_seconds, most_megabytes in (
        ("`compare`, 1,000 groups", GROUPS, 15, 1000),
        ("`verify`, a wrong claim on 1,000,000 points", many_data, 10, None),
        ("`verify` without sampling, a wrong claim on 10,000 parameters", many_parameters, None, 700),
    ):
        seconds, megabytes = process(["-c", START + script])
        limits = {"most_seconds": most_seconds, "most_megabytes": most_megabytes}
        yield Row(f"{work}, whole process", seconds, megabytes=megabytes, **limits)  # type: ignore[arg-type]


def rows() -> Iterator[Row]:
    """Time refits, whole processes, the identity on data of three sizes, and the draws test."""
    yield from _refits()
    rng = np.random.default_rng()
    yield from _whole_processes(rng)
    yield from _large_models()
    for size in (100, 10_000, 100_000):
        model = bp.Gaussian(x=rng.normal(size=size))
        yield Row(
            f"Density identity, {size:,} points",
            timed(partial(bp.compare, model, sample=False, progress=False)),
        )
    for variables, draws in ((1, 1000), (1, 10_000), (70, 1000), (600, 1000)):
        x = {"x": rng.normal(size=(4, draws, variables))}
        ours = timed(partial(bp.check_draws, x, {"x": stats.norm(np.zeros(variables))}))
        peer = timed(partial(arviz_stats.summary, from_dict({"posterior": x})))
        work = f"`check_draws`, {variables} x 4 x {draws:,} draws"
        yield Row(work, ours, "az.summary (no test)", peer, ratio=2 if variables == 600 else None)


if __name__ == "__main__":
    report(rows())
