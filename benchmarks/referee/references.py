"""Error rates of ``check_draws`` where the reference is other draws or a model, and ``same_model``."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator

import numpy as np

import bayes_ppl as bp
from tests.oracles import references
from tests.oracles.ports import LANGUAGES
from tests.oracles.slips import SLIPS, slipped
from tests.oracles.two_samplers import RIGHT, WRONG, normals, run


def _shares(counts: Counter[str]) -> list[str]:
    return [f"{counts.total():,}", *(f"{counts[v] / counts.total():.1%}" for v in ("disagree", "agree"))]


def two_samplers(runs: int) -> Iterator[list[str]]:
    """Hold four chains of 1,000 against four others, of the same or of another distribution."""
    yield ["Draws", "Lag-1 correlations", "Runs", '"disagree"', '"agree"']
    cases = [
        (name, shaping, shaping, lags, 12, 4)
        for name, shaping in RIGHT.items()
        for lags in ((0.4, 0.4), (0.9, 0.0))
    ]
    cases += [("100 Normals", normals, normals, lags, 100, 40) for lags in ((0.4, 0.4), (0.7, 0.0))]
    cases += [(name, *pair, (0.4, 0.4), 12, 10) for name, pair in WRONG.items()]
    for seed, (name, first, second, lags, size, fewer) in enumerate(cases, start=500):
        rng = np.random.default_rng(seed)
        counts: Counter[str] = Counter(
            bp.check_draws(run(rng, first, lags[0], size=size), run(rng, second, lags[1], size=size)).verdict
            for _ in range(runs // fewer)
        )
        yield [name, "{:g} and {:g}".format(*lags), *_shares(counts)]


def against_models(runs: int) -> Iterator[list[str]]:
    """Hold four chains of 1,000, with lag-1 correlation 0.4, against a model alone."""
    yield ["Reference", "Draws", "Runs", '"disagree"', '"agree"']
    routes = {
        "derived: a Normal's mean, variance and sd": (
            bp.derive(references.normal_model(), seed=0),
            references.normal_draws,
            runs // 8,
        ),
        "a long run: 14 mixed logistics": (references.tangled_model(), references.tangled_draws, runs // 40),
    }
    faults = {"right": (0, True), "one mean off by 0.2 sd": (0.2, True), "dependence lost": (0, False)}
    rng = np.random.default_rng(600)
    for (name, (model, draws, count)), (fault, how) in itertools.product(routes.items(), faults.items()):
        seeds = range(count if fault == "right" else count // 5)
        counts: Counter[str] = Counter(bp.check_draws(draws(rng, *how), model, seed=s).verdict for s in seeds)
        yield [name, fault, *_shares(counts)]


def ports(runs: int) -> Iterator[list[str]]:
    """Run ``same_model`` between each pair of languages, in both orders. This needs NumPyro and CmdStan."""
    yield ["Port", "Runs", '"agree"', '"disagree"', "Named the right variables, and no others"]
    right = {language: slipped(language) for language in LANGUAGES}
    for slip, variables in [(None, set()), *SLIPS.items()]:
        ported = {language: slipped(language, slip) for language in LANGUAGES}
        pairs = list(itertools.permutations(LANGUAGES, 2)) * max(1, runs // 2000)
        results = [bp.same_model(right[a], ported[b], seed=seed) for seed, (a, b) in enumerate(pairs)]
        counts = Counter(result.verdict for result in results)
        named = sum({fault.variable for fault in result.faults} == variables for result in results)
        yield [slip or "right", *map(str, (len(results), counts["agree"], counts["disagree"], named))]
