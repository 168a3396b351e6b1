"""Mutate the solvers of the five core models, and list the mutants that move a number yet get "agree"."""

from __future__ import annotations

import argparse
import resource
import sys
from collections import Counter
from pathlib import Path

from tests.oracles.mutation import CASES, trials

OUTCOMES = ("crashes", "harmless", "disagree", "inconclusive", "raises", "agree")
#: A mutant may ask for any amount of memory.
_MOST_BYTES = 8 << 30

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"any of {', '.join(CASES)}; by default all"
    )
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    print("| Model | Mutants | " + " | ".join(OUTCOMES) + " |\n" + "|---" * (len(OUTCOMES) + 2) + "|")
    for name in parser.parse_args().models or CASES:
        counts: Counter[str] = Counter()
        for mutant, outcome, names in trials(CASES[name]):
            counts[outcome] += 1
            if outcome == "agree":
                place = f"{Path(mutant.path).name}:{mutant.line} {mutant.function}"
                print(
                    f"{place}: {mutant.before:.70} -> {mutant.after:.70}; moves {', '.join(names)}",
                    file=sys.stderr,
                )
            elif counts.total() % 100 == 0:
                print(f"{name}: {counts.total()} mutants", file=sys.stderr)
        print(
            f"| {name} | {counts.total()} | " + " | ".join(str(counts[each]) for each in OUTCOMES) + " |",
            flush=True,
        )
