"""False and true wins of A/B tests, by shape and by batch: ``python -m benchmarks.decisions_ab``."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

import bayes_ppl as bp
from tests.oracles.ab_shapes import chosen, experiment, ramp

KINDS = ("revenue", "log-normal", "normal", "waiting", "counts", "censored")
PAIRS = (
    ("Gamma(1)", "Gamma(4)"),
    ("Gamma(0.3)", "Gamma(4)"),
    ("LogNormal(1)", "LogNormal(0.3)"),
    ("LogNormal(1.5)", "Gamma(4)"),
    ("Lomax(3)", "uniform"),
    ("three prices", "Gamma(4)"),
    ("Weibull(0.7)", "Weibull(2)"),
    ("two humps", "Gamma(1)"),
    ("LogNormal(1.5)", "Gamma(1)"),
    ("three prices", "Gamma(1)"),
)


def _row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _header(*cells: str) -> None:
    print()
    _row(*cells)
    print("|---" * len(cells) + "|")


def _percent(shares: Any) -> str:
    return " / ".join(f"{100 * share:.1f}" for share in shares)


def shapes(options: argparse.Namespace, rng: np.random.Generator) -> None:
    """Print the share of tests that choose each of two arms of equal mean, then the power."""

    def shares(kind: str, pair: tuple[str, str], lift: float = 0, **settings: Any) -> Any:
        return chosen(
            experiment(kind, pair, options.size, rng, lift, **settings) for _ in range(options.tests)
        )

    _header(f"Equal means, {options.size} amounts an arm: % first / second", *options.kinds)
    for pair in PAIRS:
        _row(
            ", ".join(pair),
            *(_percent(shares(kind, pair, trust_model=options.trust_model)) for kind in options.kinds),
        )
    lift = 3.5 / options.size**0.5
    _header(f"A lift of {lift:.0%}: % found, by default / under trust_model", *options.kinds)
    for shape in ("Gamma(1)", "LogNormal(1)"):
        found = (
            [shares(kind, (shape, shape), lift, trust_model=t)[1] for t in (False, True)]
            for kind in options.kinds
        )
        _row(shape, *map(_percent, found))


def batches(options: argparse.Namespace, rng: np.random.Generator) -> None:
    """Print the share of ramp-ups that choose the new arm."""
    _header("Batches", "Lift", "% by default", "With strata", "From totals")
    for count, lift in (2, 0), (10, 0), (30, 0), (10, 0.2):
        tests: list[Any] = [ramp(count, rng, lift) | {"comparison_draws": 2000} for _ in range(options.tests)]
        ways: list[dict[str, Any]] = [{}, {"strata": np.arange(2 * count) // 2}, {"trust_model": True}]
        _row(count, lift, *(_percent(chosen(bp.ABTest(**each, **way) for each in tests)[1:]) for way in ways))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=2000, help="simulated tests for each figure")
    parser.add_argument("--size", type=int, default=50, help="amounts in each arm")
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=KINDS)
    parser.add_argument("--trust-model", action="store_true", help="the same shapes without the bootstrap")
    arguments = parser.parse_args()
    shapes(arguments, np.random.default_rng(2027))
    batches(arguments, np.random.default_rng(2027))
