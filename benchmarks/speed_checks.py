"""Speed and memory of predictive checks, sensitivity and simulation-based calibration."""

from __future__ import annotations

import importlib.util
import logging
import tempfile
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pymc as pm

import bayes_ppl as bp
from benchmarks.timing import Row, allocated, process, report, timed

COLD = """
import bayes_ppl as bp
assert bp.sbc(bp.BetaBinomial(successes=30, trials=50), simulations=1000, seed=0).verdict == "agree"
"""
# What sbc asks of the sampler for each simulation.
SAMPLING = {"draws": 495, "tune": 400, "chains": 1}


def _peer_simulations(count: int) -> None:
    with pm.Model() as model:
        theta = pm.Beta("theta", 1, 1)
        pm.Binomial("successes", 50, theta, observed=pm.Data("data", [30]))
    if importlib.util.find_spec("simuk"):
        import simuk

        options = {"sample_kwargs": dict(SAMPLING), "seed": 0, "progress_bar": False}
        simuk.SBC(model, num_simulations=count, **options).run_simulations()
        return
    for successes in np.random.default_rng(0).integers(51, size=count):
        pm.set_data({"data": [successes]}, model=model)
        pm.sample(model=model, progressbar=False, compute_convergence_checks=False, **SAMPLING)


def calibration() -> Iterator[Row]:
    _peer_simulations(1)
    start = time.perf_counter()
    _peer_simulations(4)
    peer = "simuk" if importlib.util.find_spec("simuk") else "a pm.sample loop"
    theirs = (time.perf_counter() - start) / 4
    with tempfile.TemporaryDirectory() as empty:
        seconds, _ = process(["-c", COLD], PYTENSOR_FLAGS=f"base_compiledir={empty}")
    work = "SBC, 1,000 Beta-Binomial fits by PyMC, with start-up and a cold compile"
    yield Row(work, seconds, f"{peer}, scaled from 4 turns", 1000 * theirs, ratio=100)

    run = partial(bp.sbc, bp.BetaBinomial(successes=30, trials=50), seed=0, workers=1, progress=False)
    run(simulations=1)
    ours = timed(partial(run, simulations=200)) / 200
    yield Row("SBC, one simulation on one core, 400 + 495 draws", ours, peer, theirs, ratio=100)

    exact = partial(run, engine="exact")
    few = allocated(partial(exact, simulations=300))
    yield Row("SBC, exact engine, 300 simulations", timed(partial(exact, simulations=300)), megabytes=few)
    many = partial(exact, simulations=3000)
    # Beyond what 300 need, each simulation may keep its three ranks and two flags, and a copy for the test.
    limit = few + 3000 * 50 / 1e6
    yield Row(
        "SBC, exact engine, 3,000 simulations",
        timed(many, 0.1),
        megabytes=allocated(many),
        most_megabytes=limit,
    )


def predictive(rng: np.random.Generator) -> Iterator[Row]:
    model = bp.GaussianMean(x=rng.normal(size=100), noise_sd=1)
    pymc_model, draws = model.to_pymc(), model.solve().sample(4000, seed=rng)

    def peer() -> float:
        tree = pm.sample_posterior_predictive(
            draws, pymc_model, freeze_vars=["mu"], progressbar=False, random_seed=0
        )
        data = tree["posterior_predictive"]["x"].values
        tails = [np.mean(f(data, axis=-1) > f(model.x)) for f in (np.mean, np.var, np.min, np.max)]
        return tails[-1]

    ours = partial(bp.ppc, model, engine="pymc", fit=draws, seed=0)
    assert abs(ours().table.row("maximum")["tail_pymc"] - peer()) < 0.05
    work = "Predictive check from given draws, 100 points"
    yield Row(work, timed(ours), "pm.sample_posterior_predictive", timed(peer), ratio=2)
    for size in (20, 1000, 10_000):
        check = partial(bp.ppc, bp.Gaussian(x=rng.normal(size=size)), engine="exact", draws=4000, seed=0)
        work = f"Predictive check, exact, 4,000 data sets of {size:,} points"
        yield Row(work, timed(check, 0.1), megabytes=allocated(check), most_megabytes=50)


def priors(rng: np.random.Generator) -> Iterator[Row]:
    for size in (20, 10_000, 100_000):
        model = bp.ChangePoint(x=rng.normal(size=size) + (np.arange(size) > size / 3), noise_sd=1)
        yield Row(f"Sensitivity, change point, {size:,} points", timed(partial(bp.sensitivity, model), 0.2))
    for size in (6, 70, 700):
        trials = rng.integers(10, 50, size)
        groups = bp.HierarchicalBinomial(successes=rng.binomial(trials, rng.beta(3, 12, size)), trials=trials)
        yield Row(f"Sensitivity, hierarchy of {size} groups", timed(partial(bp.sensitivity, groups), 0.1))
    yield Row("A Beta prior from two quantiles", timed(partial(bp.beta_prior, *np.sort(rng.random(2))), 0.1))


def rows() -> Iterator[Row]:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    rng = np.random.default_rng()
    yield from calibration()
    yield from predictive(rng)
    yield from priors(rng)


if __name__ == "__main__":
    report(rows())
