"""The speed of the hierarchies: ``python -m benchmarks.speed_groups``."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import bayes_ppl as bp
from benchmarks.timing import Row, process, report, timed
from tests.oracles import pooled_grids


def rates(size: int, most_trials: int = 60, concentration: float = 15) -> bp.HierarchicalBinomial:
    """Return fresh groups whose rates average 0.15."""
    rng = np.random.default_rng()
    trials = rng.integers(10, most_trials, size)
    truth = rng.beta(0.15 * concentration, 0.85 * concentration, size)
    return bp.HierarchicalBinomial(successes=rng.binomial(trials, truth), trials=trials)


def effects(size: int, spread: float = 1) -> bp.HierarchicalNormal:
    """Return fresh estimates with unequal errors."""
    rng = np.random.default_rng()
    errors = rng.uniform(0.5, 3, size)
    return bp.HierarchicalNormal(estimates=rng.normal(0, np.hypot(errors, spread)), errors=errors)


def _against_pymc() -> Row:
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)
    data, fits = rates(71), []

    def ours() -> tuple[Any, ...]:
        theta = bp.HierarchicalBinomial(successes=data.successes, trials=data.trials).solve()["theta"]
        return theta.mean(), theta.interval(0.95), theta.std()

    def theirs() -> None:
        fits.append(pm.sample(model=data.to_pymc(), chains=4, progressbar=False, quiet=True))

    theirs()
    peer_seconds = timed(theirs)
    mean, _, sd = ours()
    sampled = fits[-1]["posterior"]["theta"].mean(("chain", "draw")).values
    assert np.abs((sampled - mean) / sd).max() < 0.2, "the exact and sampled means differ"
    work = "71 groups, with means and intervals of all, to 1e-6"
    return Row(work, timed(ours), "pm.sample, warm", peer_seconds, ratio=10)


def _whole_process(work: str, model: str) -> Row:
    script = f"from benchmarks.speed_groups import *; {model}.solve().summary()"
    seconds, megabytes = process(["-c", script])
    return Row(work, seconds, most_seconds=20, megabytes=megabytes, most_megabytes=2000)


FEATURES: dict[str, Callable[[Any], object]] = {
    "solve and summary": lambda model: model.solve().summary(),
    "solve and pooling table": lambda model: model.solve().pooling(),
    "solve and 4,000 draws": lambda model: model.solve().draw(4000, np.random.default_rng()),
    "solve and predictive interval": lambda model: model.solve().predictive(20).interval(),
}


def rows() -> Iterator[Row]:
    """Yield the comparison with PyMC, the limits at 100,000 groups, and the sweep."""
    yield _against_pymc()
    yield _whole_process("Summary of 100,000 groups of up to 5,000 trials", "rates(100_000, 5000)")
    yield _whole_process("Summary of 100,000 Normal groups", "effects(100_000)")
    yield _whole_process("Summary of 100,000 groups with one shared rate", "rates(100_000, 5000, 1e15)")
    for words, (name, *design) in {
        "Poisson groups": ("events", 0.4, 10),
        "Poisson groups with one shared rate": ("events", 0, 10),
        "groups of a million raw rows in all": ("rows", 0.5, 10),
        "groups of raw rows with one shared mean": ("rows", 0, 10),
        "2x2 tables": ("trials", 0.3, 5),
    }.items():
        code = f"pooled_grids.{name}(np.random.default_rng(), 100_000, *{design})"
        yield _whole_process(f"Summary of 100,000 {words}", code)
    for make in (rates, effects):
        for size in (100, 1000):
            model = make(size)
            for feature, work in FEATURES.items():
                yield Row(
                    f"{type(model).__name__}, {size:,} groups: {feature}", timed(partial(work, model), 0.1)
                )
    for draw, *design in (
        (pooled_grids.events, 0.4, 10),
        (pooled_grids.rows, 0.5, 10),
        (pooled_grids.trials, 0.3, 5),
    ):
        for size in (50, 500):
            other: Any = draw(np.random.default_rng(), size, *design)
            seconds = timed(lambda: repr(other.solve()), 0.1)  # noqa: B023
            yield Row(f"{type(other).__name__}, {size:,} groups: solve and print", seconds)


if __name__ == "__main__":
    report(rows())
