"""The speed of A/B comparisons and stopping rules: ``python -m benchmarks.speed_ab``."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import bayes_ppl as bp
from bayes_ppl.core.inputs import Array
from bayes_ppl.decisions import AsymmetricCost, EValue, ExpectedLoss, ProbabilityThreshold
from benchmarks.timing import Row, allocated, report, timed

#: Takes successes and trials, and returns the probabilities of being best and the expected losses.
type Engine = Callable[[list[int], list[int]], Any]


def ours(successes: list[int], trials: list[int]) -> Any:
    posterior = bp.ABTest(successes=successes, trials=trials).solve()
    return posterior.prob_best, posterior.expected_loss


def bayesian_testing(successes: list[int], trials: list[int]) -> Any:
    from bayesian_testing.experiments import BinaryDataTest

    test = BinaryDataTest()
    for arm, (k, n) in enumerate(zip(successes, trials, strict=True)):
        test.add_variant_data_agg(str(arm), n, k, a_prior=1, b_prior=1)
    results = test.evaluate(seed=0)
    return [[arm[name] for arm in results] for name in ("prob_being_best", "expected_loss")]


def numpy_draws(successes: list[int], trials: list[int]) -> Any:
    k, n = np.array(successes), np.array(trials)
    draws = np.random.default_rng(0).beta(k + 1, n - k + 1, (20_000, len(k)))
    best = draws.max(axis=1, keepdims=True)
    return (draws == best).mean(axis=0), (best - draws).mean(axis=0)


def cprior(successes: list[int], trials: list[int]) -> Any:
    from cprior.cdist import BetaABTest, BetaModel, BetaMVTest

    models = {
        str(i): BetaModel(alpha=k + 1, beta=n - k + 1)
        for i, (k, n) in enumerate(zip(successes, trials, strict=True))
    }
    if len(models) == 2:
        pair = BetaABTest(*models.values())
        return pair.probability(variant="all"), pair.expected_loss(variant="all")
    test = BetaMVTest(dict(zip("ABCDEFGHIJ", models.values(), strict=True)))
    measures = (test.probability_vs_all, test.expected_loss_vs_all)
    return [[measure(method="quad", variant=arm) for arm in test.models] for measure in measures]


def _against_peers(rng: np.random.Generator) -> Iterator[Row]:
    sampled: tuple[str, Engine] = ("20,000 NumPy draws", numpy_draws)
    if importlib.util.find_spec("bayesian_testing"):
        sampled = ("bayesian-testing", bayesian_testing)
    for arms in (2, 10):
        trials = rng.integers(300, 3000) + rng.integers(50, size=arms)
        data = (rng.binomial(trials, rng.uniform(0.03, 0.3)).tolist(), trials.tolist())
        peers: list[tuple[str, Engine, float, float | None]] = [(*sampled, 0.02, 25 if arms == 2 else 50)]
        if importlib.util.find_spec("cprior"):
            peers.append(("cprior", cprior, 1e-6, 200 if arms == 10 else None))
        for name, peer, tolerance, ratio in peers:
            np.testing.assert_allclose(ours(*data), peer(*data), rtol=0, atol=tolerance)
            work = f"A/B, P(best) and loss, {arms} arms"
            yield Row(work, timed(partial(ours, *data)), name, timed(partial(peer, *data)), ratio)


def _raw_rows(rng: np.random.Generator, size: int = 3_000_000) -> Iterator[Row]:
    outcomes, codes = (rng.random(size) < 0.1).astype(np.int64), rng.integers(3, size=size)
    words = np.array(["baseline", "new_checkout", "one_click"])
    text, objects = pd.Series(words.astype(object)[codes], dtype="str"), words.astype(object)[codes]
    # What we are given, and the column that pandas groups by.
    forms: dict[str, tuple[Any, Any]] = {
        "pandas text, on two cores": (text, text),
        "pandas objects": (pd.Series(objects, dtype=object),) * 2,
        "pandas objects, each a copy": (pd.Series(words[codes].astype(object), dtype=object),) * 2,
        "pandas categories": (text.astype("category"),) * 2,
        "pandas integers": (pd.Series(codes),) * 2,
        "NumPy text, on two cores": (words[codes], text),
        "NumPy objects": (objects, pd.Series(objects, dtype=object)),
        "NumPy integers": (codes, codes),
        "polars text": (pl.Series(words).gather(codes), text),
    }
    for name, (labels, column) in forms.items():
        frame = pd.DataFrame({"outcome": outcomes, "arm": column})
        work = partial(bp.ABTest, successes=frame["outcome"] if "pandas" in name else outcomes, arms=labels)

        def grouped(frame: pd.DataFrame = frame) -> Array:
            return frame.groupby("arm")["outcome"].agg(["sum", "size"]).to_numpy().T

        np.testing.assert_array_equal([work().successes, work().trials], grouped())
        times = timed(work, 0.3), "pandas groupby", timed(grouped, 0.3)
        label = f"A/B from {size:,} raw rows, {name}"
        yield Row(label, *times, ratio=2, megabytes=allocated(work), most_megabytes=20)


def _printed(kind: Any, **fields: Any) -> Callable[[], str]:
    return lambda: repr(kind(**fields).solve())


def _sweep(rng: np.random.Generator) -> Iterator[Row]:
    for arms in (2, 10, 100):
        trials = np.floor(10 ** rng.uniform(2, 7, arms)).astype(int)
        work = _printed(bp.ABTest, successes=rng.binomial(trials, 0.07), trials=trials)
        yield Row(f"A/B printed with lifts, {arms} arms of unlike size", timed(work, 0.2))
    for arms in (2, 10):
        priced = {"value": rng.uniform(9, 11, arms), "split": np.ones(arms)}
        work = _printed(bp.ABTest, successes=rng.binomial(1000, 0.1, arms), trials=[1000] * arms, **priced)
        yield Row(f"A/B printed with values and a split, {arms} arms", timed(work, 0.2))
    for size in (100_000, 1_000_000):
        metrics: dict[Any, Array] = {
            bp.ABCounts: rng.poisson(2, size),
            bp.ABWaiting: rng.exponential(2, size),
            bp.ABNormal: rng.normal(5, 2, size),
            bp.ABLogNormal: rng.lognormal(1, 1, size),
            bp.ABRevenue: rng.lognormal(1, 1, size) * (rng.random(size) < 0.2),
            bp.ABRatings: rng.integers(1, 6, size),
        }
        for kind, values in metrics.items():
            data: dict[str, Any] = {
                "counts" if kind is bp.ABCounts else "x": values,
                "arms": rng.integers(3, size=size),
            }
            yield Row(f"{kind.name} printed, 3 arms, {size:,} rows", timed(_printed(kind, **data), 0.05))
    for strata in (30, 300):
        n = rng.integers(200, 2000, 3 * strata)
        cells = {"arms": np.repeat(list("ABC"), strata), "strata": np.tile(np.arange(strata), 3)}
        rates = np.tile(rng.uniform(0.05, 0.15, strata), 3)
        summary = {
            "mean": rng.normal(10 * rates, 2 / np.sqrt(n)),
            "sd": rng.uniform(1.9, 2.1, n.size),
            "n": n,
        }
        tables = {
            "ab-test by strata": _printed(bp.ABTest, successes=rng.binomial(n, rates), trials=n, **cells),
            "ab-summary by strata": _printed(bp.ABSummary, **summary, **cells),
            "ab-summary by batches": _printed(bp.ABSummary, **summary, arms=cells["arms"]),
        }
        for name, work in tables.items():
            yield Row(f"{name} printed, 3 arms x {strata}", timed(work, 0.05))
    for looks in (100, 1000):
        data = {"successes": rng.binomial(500, 0.1, (looks, 2)), "trials": np.full((looks, 2), 500)}
        yield Row(f"Sequential test, {looks:,} looks", timed(partial(bp.sequential, **data), 0.1))


def rows() -> Iterator[Row]:
    """Yield the rows beside peers, the limits, and a sweep of sizes."""
    rng = np.random.default_rng()
    yield from _against_peers(rng)
    for rule in (EValue(), ProbabilityThreshold(), ExpectedLoss(1e-4), AsymmetricCost(19)):
        work = partial(rule.simulate, [0.1, 0.1], 200, 100, simulations=10_000, seed=rng)
        yield Row(
            f"10,000 sequential tests of 100 looks, {rule.name} rule", timed(work, 0.02), most_seconds=10
        )
    yield from _raw_rows(rng)
    yield from _sweep(rng)


if __name__ == "__main__":
    report(rows())
