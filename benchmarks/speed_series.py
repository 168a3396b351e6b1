"""The speed of the change-point models, beside ruptures, ``numpy.cumsum`` and a plain recursion."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import bayes_ppl as bp
from bayes_ppl.core.inputs import Array
from benchmarks.timing import Row, process, report, timed

rng = np.random.default_rng()

_LONG = """
import numpy as np, bayes_ppl as bp
bp.ChangePoint(x=np.random.default_rng().normal(size=10**7), noise_sd=1).solve().summary()
"""
_PRUNED = """
import numpy as np, bayes_ppl as bp
rng = np.random.default_rng()
x = rng.normal(rng.normal(0, 3, 2000)[np.cumsum(rng.random(10**6) < 1e-3)])
assert 800 < bp.ManyChanges(x=x, rivals={rivals}).solve().count.mode() < 1150
"""


def series(size: int, changes: int = 1) -> Array:
    """Return unit noise about levels 3 and 6 in turn."""
    return rng.normal(3 + 3 * (np.arange(size) * (changes + 1) // size % 2))


def once(work: Callable[[], object]) -> float:
    """Return the wall time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def split_by_split(x: Array) -> int:
    """Return the least-squares split, with each split's cost computed afresh."""
    return 1 + int(np.argmin([k * x[:k].var() + (x.size - k) * x[k:].var() for k in range(1, x.size)]))


def plain_recursion(model: bp.ManyChanges) -> Array:
    """Return the change probabilities by the textbook recursion, one row of segments at a time."""
    x, size, odds = model.x - model.prior_mean, model.x.size, np.log(model.hazard / (1 - model.hazard))
    a, b = model.prior_shape, model.prior_scale
    count = b / a / model.prior_sd**2

    def one_way(x: Array) -> Array:
        logs = np.zeros(size + 1)
        for end in range(1, size + 1):
            last, n = x[:end][::-1], np.arange(1, end + 1)
            scale = b + (np.cumsum(last**2) - np.cumsum(last) ** 2 / (count + n)) / 2
            segment = special.gammaln(a + n / 2) - (a + n / 2) * np.log(scale) - np.log1p(n / count) / 2
            logs[end] = (
                special.logsumexp(segment + logs[:end][::-1]) + odds + a * np.log(b) - special.gammaln(a)
            )
        return logs

    forward, backward = one_way(x), one_way(x[::-1])[::-1]
    return np.exp(forward + backward - forward[-1])[1:-1]


def _one_change() -> Iterator[Row]:
    def solve(x: Array) -> int:
        return int(bp.ChangePoint(x=x, noise_sd=1).solve()["change_index"].mode())

    x = series(10**4)
    peer: Callable[[], int]
    try:
        import ruptures

        name, peer = "ruptures Binseg", lambda: ruptures.Binseg(jump=1).fit(x).predict(n_bkps=1)[0]
    except ImportError:
        name, peer = "baseline, each split afresh in NumPy", partial(split_by_split, x)
    assert abs(peer() - solve(x)) <= 1
    yield Row(
        "One change, T = 1e4, the textbook place", timed(partial(solve, x)), name, timed(peer), ratio=500
    )

    for size, most in ((10**4, 0.025), (10**6, 5)):
        x = series(size)
        seconds = timed(lambda: bp.ChangePoint(x=x).solve().prob_change)  # noqa: B023
        yield Row(f"One change against its rivals, T = {size:,}", seconds, most_seconds=most)

    x = series(10**7)
    ours, cumsum = timed(partial(solve, x), 1.5), timed(x.cumsum)
    yield Row("One change, T = 1e7", ours, "numpy.cumsum", cumsum, ratio=1 / 15)
    seconds, megabytes = process(["-c", _LONG])
    work = "One change, T = 1e7, flat posterior: a new process, with summary()"
    yield Row(work, seconds, megabytes=megabytes, most_megabytes=1500)


def _many_changes() -> Iterator[Row]:
    def solve(x: Array, rivals: bool = True) -> Array:
        return bp.ManyChanges(x=x, rivals=rivals).solve().change_probability

    x = series(1000, 5)
    baseline = partial(plain_recursion, bp.ManyChanges(x=x))
    np.testing.assert_allclose(solve(x, rivals=False), baseline(), atol=1e-8)
    peer = "baseline, row by row in SciPy (bayesian-changepoint needs torch)"
    # bayesian-changepoint took 1.07 s on this work; the ceiling is a twentieth of that.
    ours = timed(partial(solve, x, rivals=False))
    yield Row("Many changes, T = 1e3, exact, no rivals", ours, peer, timed(baseline), ratio=2)
    yield Row("Many changes, T = 1e3, exact", timed(partial(solve, x)), most_seconds=1.07 / 20)
    yield Row("Many changes, T = 1e4, exact", once(partial(solve, series(10**4, 9))), most_seconds=3)
    seconds, megabytes = process(["-c", _PRUNED.format(rivals=False)])
    work = "Many changes, T = 1e6, pruned, no rivals: a new process"
    yield Row(work, seconds, most_seconds=60, megabytes=megabytes, most_megabytes=2000)
    seconds, megabytes = process(["-c", _PRUNED.format(rivals=True)])
    yield Row(
        "Many changes, T = 1e6, pruned: a new process", seconds, megabytes=megabytes, most_megabytes=2000
    )


def _other_tables() -> Iterator[Row]:
    x, trials = series(10**5), rng.integers(50, 200, 10**5)
    successes, wide = (
        rng.binomial(trials, special.expit(x / 10 - 2)),
        np.column_stack([series(10**4) for _ in range(5)]),
    )
    models: dict[str, Callable[[], Any]] = {
        "BinomialChangePoint, T = 1e5": partial(bp.BinomialChangePoint, successes=successes, trials=trials),
        "ChangePoint with a season of 12, T = 1e5": partial(bp.ChangePoint, x=x, season=12),
        "MultivariateChangePoint, 1e4 x 5": partial(bp.MultivariateChangePoint, x=wide),
        "MultivariateManyChanges, 1e3 x 5": partial(bp.MultivariateManyChanges, x=wide[::10]),
        "Intervention with a season of 12, T = 1e4": partial(
            bp.Intervention, x=x[::10], start=5001, season=12
        ),
    }
    for name, build in models.items():
        yield Row(f"{name}, solved and printed", once(lambda: repr(build().solve())), most_seconds=5)  # noqa: B023


def _sweep(size: int) -> Iterator[Row]:
    x, label = series(size), f"T = {size:,}"
    models: dict[str, Callable[[], Any]] = {
        "ChangePoint, known noise": partial(bp.ChangePoint, x=x, noise_sd=1),
        "ChangePoint": partial(bp.ChangePoint, x=x),
        "VarianceChangePoint": partial(bp.VarianceChangePoint, x=x),
        "PoissonChangePoint": partial(bp.PoissonChangePoint, counts=rng.poisson(np.abs(x))),
    }
    for name, build in models.items():
        seconds = timed(lambda: repr(build().solve()), 0.1)  # noqa: B023
        yield Row(f"{name}, solved and printed, {label}", seconds, most_seconds=5)
    flat = bp.VarianceChangePoint(x=rng.normal(size=size))
    yield Row(
        f"VarianceChangePoint, summary() of a flat posterior, {label}", once(lambda: flat.solve().summary())
    )
    yield Row(f"cusum, {label}", timed(partial(bp.cusum, x), 0.05))
    yield Row(f"t_scan, 19 permutations, {label}", once(partial(bp.t_scan, x, permutations=19)))


def rows() -> Iterator[Row]:
    """Yield the rows beside peers, then every feature at three sizes."""
    yield from _one_change()
    yield from _many_changes()
    yield from _other_tables()
    for size in (100, 10**5, 10**6):
        yield from _sweep(size)
    for size in (100, 1000, 10**4):
        stream = bp.ManyChanges.online(hazard=0.01, noise_sd=1, prior_mean=4, prior_sd=3)
        yield Row(f"Online changes, {size:,} points", once(partial(stream.update, series(size, 5))))
    bp.fit(bp.ChangePoint(x=series(30), noise_sd=1))
    for size in (30, 100, 1000):
        model = bp.ChangePoint(x=series(size), noise_sd=1)
        yield Row(f"SMC, 4 x 1000 draws of one change, T = {size:,}", once(partial(bp.fit, model)))


if __name__ == "__main__":
    report(rows())
