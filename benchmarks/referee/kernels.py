"""The false alarms and the power of ``check_kernel``."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import bayes_ppl as bp
from bayes_ppl import backends
from tests.oracles.gibbs import SAMPLERS
from tests.oracles.kernels import RIGHT, WRONG

_check = partial(bp.check_kernel, workers=1, progress=False)
_KERNELS: dict[str, Any] = RIGHT | WRONG
_VERDICTS = ("agree", "inconclusive", "disagree")


def _timed(model: Any, step: Any) -> list[str]:
    """Return the verdict and the CPU time of a run with default settings, one state to a call."""
    start = time.process_time()
    return [_check(model, step, seed=0).verdict, f"{time.process_time() - start:.1f} s"]


def _median_steps(results: list[Any]) -> str:
    return f"{np.median([result.steps for result in results]):,.0f}"


def kernel_verdicts(runs: int) -> Iterator[list[str]]:
    """Run right and wrong kernels for 12 observations with default settings, many states to a call."""
    yield ["Kernel", "Runs", *(f'"{each}"' for each in _VERDICTS), "Median steps", "One state a call", "Time"]
    for number, (name, (make, step)) in enumerate(_KERNELS.items()):
        model, own = make(), runs // (10 if name in RIGHT else 20)
        results = [_check(model, step, vectorised=True, seed=number * runs + seed) for seed in range(own)]
        counts = Counter[str](result.verdict for result in results)
        tally = [str(counts[each]) for each in _VERDICTS]
        yield [name, str(own), *tally, _median_steps(results), *_timed(model, step)]


def _ks_rejects(batches: Any, step: Any, steps: int, rng: np.random.Generator) -> bool:
    """Gandy and Scott's two-sample test at 1%, on the variables, the log likelihood and the log prior."""
    columns = []
    for moves in (False, True):
        state, data = batches.draw(steps, rng)
        state |= step(state, data, rng) if moves else {}
        terms = batches.log_terms(state, data)
        columns.append([*state.values(), *(sum(terms[name] for name in part) for part in (data, state))])
    p_values = [stats.ks_2samp(a, b, method="asymp").pvalue for a, b in zip(*columns, strict=True)]
    return bool(min(p_values) * len(p_values) <= 0.01)


def kernel_power(runs: int) -> Iterator[list[str]]:
    """Give the paired test and a two-sample KS test the same number of steps, each at a level of 1%."""
    sizes, own = (250, 1000, 4000, 16_000), runs // 20
    yield [f"Caught, of {own} runs: paired / KS", *(f"{size:,} steps" for size in sizes)]
    rng = np.random.default_rng(500)
    for name, (make, step) in ((name, _KERNELS[name]) for name in ("Gibbs", *WRONG)):
        model, cells = make(), []
        batches = backends.simulator(model).batches()
        for size in sizes:
            paired = (
                _check(model, step, vectorised=True, steps=size, level=0.01, seed=rng) for _ in range(own)
            )
            caught = sum(result.verdict == "disagree" for result in paired)
            cells.append(f"{caught} / {sum(_ks_rejects(batches, step, size, rng) for _ in range(own))}")
        yield [name, *cells]


def kernel_samplers(runs: int) -> Iterator[list[str]]:
    """Run the published samplers: right, to a tolerance of 0.25 to save time; and with each slip."""
    own, few = runs // 20, max(1, runs // 400)
    yield [
        "Sampler",
        f'"agree", of {own}',
        '"disagree"',
        f"Slips blamed rightly, of {3 * few}",
        "Named updates, default tolerance",
        "Time",
    ]
    for name, sampler in SAMPLERS.items():
        model = sampler.model()
        counts = Counter(_check(model, sampler.step(), tolerance=0.25, seed=s).verdict for s in range(own))
        blamed = sum(
            _check(model, sampler.updates(slip), seed=seed).wrong == (update,)
            for slip, update in sampler.slips.items()
            for seed in range(few)
        )
        tally = [str(each) for each in (counts["agree"], counts["disagree"], blamed)]
        yield [name, *tally, *_timed(model, sampler.updates())]
