"""Print the referee's false-alarm rates, power and planted faults as Markdown tables."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

import bayes_ppl as bp
from tests.oracles.chains import TARGETS, Case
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
        rates = _rates(case.tally(runs, seed), runs, "disagree", "agree", "plain KS", "thinned KS")
        yield [case.target + ", repeating draws" * case.sticky, f"{case.correlation:g}", *rates]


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
    tables = {table.__name__: table for table in (false_alarms, power, real_samplers, planted)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables)}; by default all"
    )
    parser.add_argument(
        "--runs", type=int, default=2000, help="runs a case; real_samplers does half as many in all"
    )
    chosen = parser.parse_args()
    for title in chosen.tables or tables:
        print(f"\n{title}\n")
        for index, cells in enumerate(tables[title](chosen.runs)):
            print(
                "| " + " | ".join(cells) + " |" + ("\n" + "|---" * len(cells) + "|") * (index == 0),
                flush=True,
            )
