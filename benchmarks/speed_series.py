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
assert 800 < bp.ManyChanges(x=x, rivals=False).solve().count.mode() < 1150
"""
_MANY = """
import numpy as np, bayes_ppl as bp
rng = np.random.default_rng({seed})
model = bp.ManyChanges(x=rng.normal(rng.normal(0, 2, 100)[np.cumsum(rng.random(10**4) < 2e-3)]))
{work}
"""


def series(size: int, changes: int = 1) -> Array:
    """Return unit noise about a level that moves by 1 to 4, at places drawn at random away from the ends."""
    steps = np.zeros(size)
    steps[rng.integers(size // 10, size - size // 10, changes)] = rng.uniform(1, 4, changes) * rng.choice(
        [-1, 1], changes
    )
    return rng.normal(10 + steps.cumsum())


def once(work: Callable[[], object]) -> float:
    """Return the wall time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def typical(work: Callable[[Array], object], count: int, size: int, changes: int = 1) -> float:
    """Return the median time over ``count`` fresh series, as the rivals worth weighing vary among them."""
    return float(np.median([once(partial(work, series(size, changes))) for _ in range(count)]))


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
    ours, peer_seconds = timed(partial(solve, x)), timed(peer)
    yield Row("One change, T = 1e4, the textbook place", ours, name, peer_seconds, ratio=500)
    seconds = typical(lambda x: bp.ChangePoint(x=x).solve().prob_change, 21, 10**4)
    yield Row("One change against its rivals, T = 1e4", seconds, name, peer_seconds, ratio=20)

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
    yield Row("Many changes, T = 1e3, exact", typical(solve, 21, 1000, 5), most_seconds=1.07 / 20)
    yield Row("Many changes, T = 1e4, exact", typical(solve, 5, 10**4, 9), most_seconds=3)
    yield Row("The same, of a series with no change", typical(solve, 1, 10**4, 0))
    yield Row("Many changes, T = 1e5, pruned", typical(solve, 1, 10**5, 100))
    seconds, megabytes = process(["-c", _PRUNED])
    work = "Many changes, T = 1e6, pruned, no rivals: a new process"
    yield Row(work, seconds, most_seconds=60, megabytes=megabytes, most_megabytes=2000)
    script = partial(_MANY.format, seed=rng.integers(2**32))
    seconds, solved = process(["-c", script(work="repr(model.solve())")])
    yield Row("Many changes, T = 1e4, solved and printed: a new process", seconds, megabytes=solved)
    seconds, megabytes = process(["-c", script(work="bp.sensitivity(model)")])
    yield Row("`sensitivity` of the same", seconds, megabytes=megabytes, most_megabytes=2 * solved)


def _columns(size: int, changes: int) -> Array:
    return series(size, changes)[:, None] * rng.normal(size=5) + rng.normal(size=(size, 5))


def _binomial(size: int, changes: int) -> dict[str, Array]:
    trials = rng.integers(50, 200, size)
    level = np.repeat(rng.uniform(0.05, 0.2, changes + 1), -(-size // (changes + 1)))[:size]
    return {"successes": rng.binomial(trials, level), "trials": trials}


def _seasonal(size: int, changes: int) -> Array:
    return series(size, changes) + np.resize(rng.normal(0, 2, 12), size)


#: Each model's usual length, and a function from a length to its fields.
MODELS: dict[str, tuple[int, Callable[[int], dict[str, Any]]]] = {
    "ChangePoint": (10**5, lambda n: {"x": series(n)}),
    "ChangePoint, known noise": (10**5, lambda n: {"x": series(n), "noise_sd": 1}),
    "ChangePoint, a season of 12": (10**4, lambda n: {"x": _seasonal(n, 1), "season": 12}),
    "VarianceChangePoint": (10**5, lambda n: {"x": series(n)}),
    "PoissonChangePoint": (10**5, lambda n: {"counts": rng.poisson(np.abs(series(n)))}),
    "BinomialChangePoint": (10**4, lambda n: _binomial(n, 1)),
    "MultivariateChangePoint, 5 columns": (1000, lambda n: {"x": _columns(n, 1)}),
    "ManyChanges, a season of 12": (300, lambda n: {"x": _seasonal(n, 4), "season": 12}),
    "PoissonManyChanges": (300, lambda n: {"counts": rng.poisson(np.abs(series(n, 4)))}),
    "BinomialManyChanges": (300, lambda n: _binomial(n, 4)),
    "MultivariateManyChanges, 5 columns": (100, lambda n: {"x": _columns(n, 4)}),
    "Intervention": (1000, lambda n: {"x": series(n, 0), "start": n // 2}),
    "Intervention, a season of 12": (1000, lambda n: {"x": _seasonal(n, 0), "start": n // 2, "season": 12}),
}


def _printed(name: str, fields: dict[str, Any]) -> str:
    return repr(getattr(bp, name.partition(",")[0])(**fields).solve())


def rows() -> Iterator[Row]:
    """Yield the rows beside peers, then every feature at a usual size and ten times it."""
    yield from _one_change()
    yield from _many_changes()
    for name, (usual, fields) in MODELS.items():
        for size in (usual, 10 * usual):
            seconds = timed(partial(_printed, name, fields(size)), 0.05)
            yield Row(f"{name}, solved and printed, T = {size:,}", seconds, most_seconds=5)
    for size in (10**5, 10**6):
        x, label = series(size), f"T = {size:,}"
        flat = bp.VarianceChangePoint(x=rng.normal(size=size)).solve()
        yield Row(f"VarianceChangePoint, summary() of a flat posterior, {label}", once(flat.summary))
        yield Row(f"cusum, {label}", timed(partial(bp.cusum, x), 0.05))
        yield Row(f"t_scan, 19 permutations, {label}", once(partial(bp.t_scan, x, permutations=19)))
    for size in (1000, 10**4):
        stream = bp.ManyChanges.online(hazard=0.01, noise_sd=1, prior_mean=10, prior_sd=3)
        yield Row(f"Online changes, {size:,} points", once(partial(stream.update, series(size, 5))))
    bp.fit(bp.ChangePoint(x=series(30), noise_sd=1))
    for size in (100, 1000):
        model = bp.ChangePoint(x=series(size), noise_sd=1)
        yield Row(f"SMC, 4 x 1000 draws of one change, T = {size:,}", once(partial(bp.fit, model)))


if __name__ == "__main__":
    report(rows())
