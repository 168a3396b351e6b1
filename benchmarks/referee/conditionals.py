"""How ``verify_conditionals`` and ``verify_cavi`` do on published algorithms."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import bayes_ppl as bp
from bayes_ppl.checks.conditionals.result import ConditionalsCheck
from tests.oracles.gibbs import SAMPLERS, Gibbs
from tests.oracles.mean_field import MEAN_FIELD


def conditionals(runs: int) -> Iterator[list[str]]:
    """Run each right sampler on every seed, and each fault on a fiftieth of them."""
    seeds = max(1, runs // 20)
    yield ["Sampler", '"agree"', "Slips blamed rightly", "Errors of 1e-6 caught", "CPU s: median, most"]
    few = range(max(1, seeds // 50))
    for name, sampler in SAMPLERS.items():
        times: list[float] = []
        check = partial(_timed, sampler, times)
        right = [check(sampler.conditionals(), seed) for seed in range(seeds)]
        for result in right:
            if not result:
                print(name, result.seed, *result.reasons, file=sys.stderr)
        slips = [
            check(sampler.conditionals(s), i).wrong == (at,) for s, at in sampler.slips.items() for i in few
        ]
        tiny = [
            check(sampler.nudged(at, 1e-6), i).wrong == (at,) for at in sampler.conditionals() for i in few
        ]
        timing = f"{np.median(times):.1f}, {max(times):.1f}"
        yield [name.replace("_", " "), _share(right), _share(slips), _share(tiny), timing]


def _timed(sampler: Gibbs, times: list[float], claims: Any, seed: int) -> ConditionalsCheck:
    model, start = sampler.model(), time.process_time()
    result = bp.verify_conditionals(model, claims, collapse=sampler.collapse, seed=seed, progress=False)
    times.append(time.process_time() - start)
    return result


def mean_field(runs: int) -> Iterator[list[str]]:
    """Run each right set of updates on every seed, and each slip on a tenth of them."""
    seeds = max(1, runs // 100)
    yield ["Approximation", '"agree"', "Largest error (sd)", "Slips blamed rightly"]
    for fit, slips in MEAN_FIELD.items():
        model, q, elbo = fit()
        right = [bp.verify_cavi(model, q, elbo=elbo, seed=seed) for seed in range(seeds)]
        wrong = [
            [fault.variable for fault in bp.verify_cavi(model, claim, seed=seed).faults[:1]] == [at]
            for claim, at in ((fit(slip)[1], at) for slip, at in slips.items())
            for seed in range(max(1, seeds // 10))
        ]
        largest = max(result.table["error"].max() for result in right)
        yield [fit.__name__.replace("_", " "), _share(right), f"{largest:.0e}", _share(wrong)]


def _share(results: list[Any]) -> str:
    return f"{sum(map(bool, results))} of {len(results)}"
