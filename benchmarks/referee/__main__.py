"""Print the referee's false-alarm rates, power and planted faults as Markdown tables."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import bayes_ppl as bp
from benchmarks.referee.conditionals import conditionals, mean_field
from benchmarks.referee.kernels import kernel_power, kernel_samplers, kernel_verdicts
from benchmarks.referee.references import against_models, ports, two_samplers
from tests.oracles import many_dimensions as many
from tests.oracles.chains import TARGETS, Case, normal_scores
from tests.oracles.right_models import FAMILIES
from tests.oracles.wrong_formulas import wrong_formulas
from tests.oracles.wrong_samplers import HOME_MADE, centred_funnel


def _rates(counts: Counter[str], runs: int, *names: str) -> list[str]:
    return [f"{counts[name] / runs:.2%}" if name in counts or "KS" not in name else "" for name in names]


def false_alarms(runs: int) -> Iterator[list[str]]:
    """Run ``check_draws`` on correct chains."""
    yield ["Target", "Lag-1 correlation", '"disagree"', '"agree"', "Plain KS rejects", "Thinned KS rejects"]
    cases = [Case("Normal", correlation) for correlation in (-0.4, 0, 0.4, 0.8, 0.9, 0.95)]
    cases += [Case("Normal", correlation, sticky=True) for correlation in (0.4, 0.95)]
    cases += [Case(target, correlation) for target in list(TARGETS)[1:] for correlation in (-0.4, 0.4, 0.95)]
    cases += [Case("Bernoulli(0.03)", 0.95, sticky=True)]
    for seed, case in enumerate(cases):
        own = runs // 4 if case.target == "70 Normals" else runs
        rates = _rates(case.tally(own, seed), own, "disagree", "agree", "plain KS", "thinned KS")
        yield [case.target + (", repeating draws" if case.sticky else ""), f"{case.correlation:g}", *rates]


def other_false_alarms(runs: int) -> Iterator[list[str]]:
    """Run ``check_draws`` on correct draws that are dependent, weighted or in one chain."""
    yield ["Draws", "Runs", '"disagree"', '"agree"']
    normal = {"x": stats.norm()}

    def weighted(rng: np.random.Generator, loc: float, scale: float) -> many.Pair:
        x = rng.normal(loc, scale, (4, 1000))
        return {"x": x, "log_weights": stats.norm.logpdf(x) - stats.norm.logpdf(x, loc, scale)}, normal

    cases: dict[str, tuple[Callable[[np.random.Generator], many.Pair], int]] = {
        f"10 {name}, lag-1 correlation {lag}": (
            partial(case, size=10, correlation=lag),
            runs // (10 if case is many.hierarchy else 2),
        )
        for name, case in many.RIGHT.items()
        for lag in (0.4, 0.95)
    }
    cases["one chain of 4,000, lag-1 correlation 0.4"] = (
        lambda rng: ({"x": normal_scores(rng, 0.4, (1, 4000))}, normal),
        runs,
    )
    for loc, scale in ((1, 2), (0.5, 0.8)):
        name = f"a Normal, weighted from a proposal of mean {loc} and sd {scale}"
        cases[name] = (partial(weighted, loc=loc, scale=scale), runs // 2)
    for seed, (name, (case, own)) in enumerate(cases.items(), start=200):
        rng = np.random.default_rng(seed)
        counts: Counter[str] = Counter(bp.check_draws(*case(rng)).verdict for _ in range(own))
        yield [name, f"{own:,}", *_rates(counts, own, "disagree", "agree")]


def thin_faults(runs: int) -> Iterator[list[str]]:
    """Run ``check_draws`` on faults that are spread over many elements."""
    sizes, own = (20, 200, 1000), max(1, runs // 400)
    yield [f"Caught, of {own} runs", *(f"{size:,} elements" for size in sizes)]
    rng = np.random.default_rng(300)
    for fault in many.THIN_FAULTS:
        verdicts = [[bp.check_draws(*fault(rng, size)).verdict for _ in range(own)] for size in sizes]
        yield [str(fault.__doc__).rstrip("."), *(str(each.count("disagree")) for each in verdicts)]


def blame(runs: int) -> Iterator[list[str]]:
    """Spoil one element of a Normal vector of 5 to 500, at random, and see what ``check_draws`` names."""
    yield ["Fault in one element", "Neighbours' correlation", "Runs", "Named", "Named alone"]
    rng, own = np.random.default_rng(400), runs // 40
    for name, shift, stretch in (("mean off by 0.25 sd", 0.25, 1), ("sd off by +20%", 0, 1.2)):
        for between in (0, 0.9):
            named = alone = 0
            for size in np.geomspace(5, 500, own).round().astype(int).tolist():
                (draws, claim), wrong = many.correlated(rng, size, 0.4, between), rng.integers(size)
                draws["x"][..., wrong] = shift + stretch * draws["x"][..., wrong]
                blamed = {fault.variable for fault in bp.check_draws(draws, claim).faults}
                named, alone = named + (f"x[{wrong}]" in blamed), alone + (blamed == {f"x[{wrong}]"})
            yield [name, *map(str, (between, own, named, alone))]


def power(runs: int) -> Iterator[list[str]]:
    """Run ``check_draws`` on chains that are slightly off."""
    yield ["Fault", '"disagree"', '"agree"', "Plain KS rejects", "Thinned KS rejects"]
    cases = {f"mean off by {shift:g} sd": Case("Normal", 0.4, shift=shift) for shift in (0.05, 0.15, 0.2)}
    cases |= {
        f"sd off by {stretch - 1:+.0%}": Case("Normal", 0.4, stretch=stretch) for stretch in (1.08, 0.92)
    }
    for seed, (name, case) in enumerate(cases.items(), start=100):
        yield [name, *_rates(case.tally(runs, seed), runs, "disagree", "agree", "plain KS", "thinned KS")]


def real_samplers(runs: int) -> Iterator[list[str]]:
    """Run ``compare`` on correct models."""
    yield ["Model", "Runs", '"agree"', '"inconclusive"', '"disagree"']
    total: Counter[str] = Counter()
    for name, (make, share) in FAMILIES.items():
        counts: Counter[str] = Counter()
        for seed in range(round(share * runs / 2)):
            result = bp.compare(make(np.random.default_rng(seed)), seed=seed, progress=False)
            counts[result.verdict] += 1
            if not result:
                print(name, seed, *result.reasons, file=sys.stderr)
        total += counts
        yield [name, *map(str, [counts.total(), counts["agree"], counts["inconclusive"], counts["disagree"]])]
    yield ["all", *map(str, [total.total(), total["agree"], total["inconclusive"], total["disagree"]])]


def planted(runs: int) -> Iterator[list[str]]:
    """Run the referee on each planted fault, with ten seeds."""
    yield ["Planted fault", "Cause", "Caught, of 10 seeds", "Blamed most often"]

    def row(name: str, cause: str, results: list[bp.Result]) -> list[str]:
        caught = [result for result in results if result.cause == cause]
        blamed = Counter(f"`{r.faults[0].variable}`: {r.faults[0].kind}" for r in caught).most_common(1)
        return [name, cause, str(len(caught)), blamed[0][0] if blamed else ""]

    for case in wrong_formulas():
        options: dict[str, Any] = {"log_evidence": case.log_evidence, "sample": False, "progress": False}
        yield row(
            case.name, "formula", [bp.verify(case.model, case.wrong, seed=s, **options) for s in range(10)]
        )
    for sampler in (*HOME_MADE, centred_funnel):
        yield row(str(sampler.__doc__).rstrip("."), "sampler", [sampler(seed) for seed in range(10)])


if __name__ == "__main__":
    every = (false_alarms, other_false_alarms, power, thin_faults, blame, real_samplers, planted)
    tables = {
        table.__name__: table
        for table in (
            *every,
            two_samplers,
            against_models,
            ports,
            conditionals,
            mean_field,
            kernel_verdicts,
            kernel_power,
            kernel_samplers,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables)}; by default all"
    )
    parser.add_argument(
        "--runs", type=int, default=2000, help="runs of a quick case; slow ones do a share of it"
    )
    chosen = parser.parse_args()
    for title in chosen.tables or tables:
        print(f"\n{title}\n")
        for index, cells in enumerate(tables[title](chosen.runs)):
            print(
                "| " + " | ".join(cells) + " |" + ("\n" + "|---" * len(cells) + "|") * (index == 0),
                flush=True,
            )
