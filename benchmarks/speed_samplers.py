"""Speed of the checks of samplers, approximations and ports, at a usual size and at ten times it."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from scipy import stats

import bayes_ppl as bp
from benchmarks.timing import Row, process, report
from tests.oracles import mean_field

EACH, SD = 5, 1.5
QUIET: dict[str, Any] = {"seed": 0, "progress": False}


def _hierarchy(groups: int, centred: bool = True) -> tuple[pm.Model, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.normal(rng.normal(size=groups), SD, (EACH, groups))
    with pm.Model() as model:
        sd = pm.math.sqrt(pm.InverseGamma("variance", 3, 2))
        if centred:
            theta = pm.Normal("theta", 0, sd, shape=groups)
        else:
            theta = pm.Deterministic("theta", sd * pm.Normal("z", shape=groups))
        pm.Normal("y", theta, SD, observed=y)
    return model, y


def _effects(y: np.ndarray, variance: float) -> tuple[np.ndarray, float]:
    precision = EACH / SD**2 + 1 / variance
    return y.sum(axis=0) / SD**2 / precision, precision**-0.5


def conditionals(groups: int) -> Callable[[], Any]:
    model, y = _hierarchy(groups)
    claims = {
        "theta": lambda variance, index: stats.norm(*_effects(y[:, index], variance)),
        "variance": lambda theta: stats.invgamma(3 + groups / 2, scale=2 + theta @ theta / 2),
    }
    return partial(bp.verify_conditionals, model, claims, **QUIET)


def collapsed(tokens: int) -> Callable[[], Any]:
    topics, words = 3, 10
    document, word = np.arange(tokens) // 10, np.random.default_rng(0).integers(words, size=tokens)
    with pm.Model() as model:
        theta = pm.Dirichlet("theta", np.full((tokens // 10, topics), 0.7))
        phi = pm.Dirichlet("phi", np.full((topics, words), 0.4))
        pm.Categorical("word", phi[pm.Categorical("z", theta[document])], observed=word)

    def topic(z: np.ndarray, index: int) -> Any:
        alike = (document == document[index], word == word[index], True)
        here, same, every = (np.bincount(z, each & (np.arange(tokens) != index), topics) for each in alike)
        shares = (here + 0.7) * (same + 0.4) / (every + words * 0.4)
        return bp.distributions.Category(shares / shares.sum())

    return partial(bp.verify_conditionals, model, {"z": topic}, collapse=["theta", "phi"], **QUIET)


def kernel(groups: int) -> Callable[[], Any]:
    updates = {
        "theta": lambda state, data, rng: rng.normal(*_effects(data["y"], state["variance"])),
        "variance": lambda state, _, rng: (2 + np.sum(state["theta"] ** 2) / 2) / rng.gamma(3 + groups / 2),
    }
    return partial(bp.check_kernel, _hierarchy(groups)[0], updates, workers=1, **QUIET)


def cavi(points: int) -> Callable[[], Any]:
    return partial(bp.verify_cavi, *mean_field.mixture(size=points)[:2], **QUIET)


def approximation(width: int) -> Callable[[], Any]:
    model, q, _ = mean_field.regression(size=20 * width, width=width)
    return partial(bp.check_approximation, model, q, tolerance=10, **QUIET)


def port(groups: int) -> Callable[[], Any]:
    return partial(bp.same_model, _hierarchy(groups)[0], _hierarchy(groups, centred=False)[0], seed=0)


def two_samplers(size: int) -> Callable[[], Any]:
    one, other = np.random.default_rng(0).normal(size=(2, 4, 1000, size))
    return partial(bp.check_draws, {"x": one}, {"x": other})


CASES = {
    "`verify_conditionals`, a hierarchy by element, {} groups": (conditionals, 20),
    "`verify_conditionals`, collapsed LDA, {} tokens": (collapsed, 20),
    "`check_kernel`, a hierarchy in two updates, {} groups": (kernel, 8),
    "`verify_cavi`, a Gaussian mixture, {} points": (cavi, 40),
    "`check_approximation`, a regression of width {}": (approximation, 1),
    "`same_model`, centred against non-centred, {} groups": (port, 20),
    "`check_draws`, two samplers' 4,000 draws of {} numbers": (two_samplers, 20),
}


def rows() -> Iterator[Row]:
    """Time each check once, from its model. Of the commands, only ``report`` reaches them."""
    conditionals(2)()
    for work, (prepare, usual) in CASES.items():
        for size in (usual, 10 * usual):
            run, start = prepare(size), time.perf_counter()
            result = run()
            seconds = time.perf_counter() - start
            assert result, result
            yield Row(work.format(size), seconds, most_seconds=2 if size == usual else 20)
            if prepare is kernel:
                with tempfile.TemporaryDirectory() as folder:
                    seconds, peak = process(["-m", "bayes_ppl", "report", str(result.save(folder))])
                yield Row("`bayes-ppl report` on that result", seconds, most_seconds=5, megabytes=peak)


if __name__ == "__main__":
    report(rows())
