"""Print, as Markdown tables, how ``verify`` does on right claims and on wrong elements of vectors."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np

import bayes_ppl as bp
from tests.oracles.right_claims import RIGHT_CLAIMS, build
from tests.oracles.wrong_elements import VECTORS, vector

_VERDICTS = ("agree", "inconclusive", "disagree")
_SIZES = (5, 12, 30, 80, 200, 500)


def _right(seeds: int, sample: bool) -> Iterator[list[str]]:
    yield ["Claim", *(f'"{verdict}"' for verdict in _VERDICTS)]
    total: Counter[str] = Counter()
    for name in RIGHT_CLAIMS:
        model, claim = build(name)
        counts: Counter[str] = Counter()
        for seed in range(seeds):
            result = bp.verify(model, claim, sample=sample, seed=seed, progress=False)
            counts[result.verdict] += 1
            if not result:
                print(name, seed, *result.reasons, file=sys.stderr)
        total += counts
        yield [name.replace("_", " "), *(str(counts[verdict]) for verdict in _VERDICTS)]
    yield [f"all {len(RIGHT_CLAIMS)}", *(str(total[verdict]) for verdict in _VERDICTS)]


def right_claims(seeds: int | None) -> Iterator[list[str]]:
    """Run the identity alone on each right claim."""
    return _right(seeds or 100, sample=False)


def right_claims_sampled(seeds: int | None) -> Iterator[list[str]]:
    """Run the identity and the sampler on each right claim."""
    return _right(seeds or 3, sample=True)


def wrong_element(seeds: int | None) -> Iterator[list[str]]:
    """Count the runs in which one planted element is named, and nothing else is."""
    yield ["Vector", *(f"{size} elements" for size in _SIZES)]
    for kind in VECTORS:
        cells = []
        for size in _SIZES:
            model, spoil = vector(kind, size)
            runs, named = (seeds or 30) // (1 + size // 250), 0
            for seed in range(runs):
                rng = np.random.default_rng([size, seed])
                wrong = rng.integers(size, size=1)
                result = bp.verify(model, {"x": spoil(wrong, rng)}, sample=False, seed=seed, progress=False)
                if [fault.variable for fault in result.faults] == [f"x[{wrong[0]}]"]:
                    named += 1
                else:
                    print(kind, size, seed, wrong, *result.reasons, file=sys.stderr)
            cells.append(f"{named} of {runs}")
        yield [kind, *cells]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (right_claims, right_claims_sampled, wrong_element)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables)}; by default all"
    )
    parser.add_argument("--seeds", type=int, help="runs a case; by default 100, 3 and 30")
    chosen = parser.parse_args()
    for title in chosen.tables or tables:
        print(f"\n{title}\n")
        for index, cells in enumerate(tables[title](chosen.seeds)):
            print("| " + " | ".join(cells) + " |", flush=True)
            if not index:
                print("|---" * len(cells) + "|")
