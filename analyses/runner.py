"""What every analysis returns, and the command line that they share.

An analysis is a module with ``def analyse(quick: bool) -> Analysis`` that ends in
``if __name__ == "__main__": main(analyse)``. Run one with ``python -m analyses.<name>``.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bayes_ppl.core.table import Table
from bayes_ppl.plots.style import Captioned

FIGURES = Path(__file__).resolve().parents[1] / "figures"


@dataclass(frozen=True)
class Analysis:
    """One analysis, as it goes into ``analyses/README.md``.

    The five pieces of prose are a sentence or two each. Every measured number in them is formatted
    from a computed value, so that the report cannot drift from the scripts. The first figure is the
    one that the report shows. They are saved as ``figures/<name>_<figure name>``.
    """

    name: str
    question: str
    model: str
    finding: str
    decision: str
    preprocessing: str
    limits: str
    tables: Mapping[str, Table]
    figures: Sequence[Captioned]


def options() -> argparse.ArgumentParser:
    """Return the parser of the options that every analysis takes."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--quick", action="store_true", help="fewer simulations, for a rough answer")
    parser.add_argument("--out", type=Path, default=FIGURES, help="the folder for figures")
    parser.add_argument(
        "--format", choices=["png", "svg", "pdf"], default="png", help="the format of figures"
    )
    return parser


def show(analysis: Analysis, out: Path, suffix: str) -> None:
    """Print an analysis and save its figures."""
    print(f"\n# {analysis.question}\n")
    for title, table in analysis.tables.items():
        print(f"{title}\n{table}\n")
    print(analysis.finding, analysis.decision, sep="\n")
    out.mkdir(parents=True, exist_ok=True)
    for drawn in analysis.figures:
        (out / f"{analysis.name}_{drawn.name}.{suffix}").write_bytes(drawn.file(suffix))


def main(analyse: Callable[[bool], Analysis]) -> None:
    """Run one analysis from the command line."""
    chosen = options().parse_args()
    show(analyse(chosen.quick), chosen.out, chosen.format)
