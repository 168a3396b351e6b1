"""Run every analysis, and rewrite their figures and their report."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path

from analyses.runner import FIGURES, Analysis, options, show

NAMES = (
    "beta_binomial",
    "gaussian_mean",
    "predictive_checks",
    "ab_test",
    "change_points",
    "pooling",
    "text_naive_bayes",
    "breast_cancer",
    "naive_bayes_by_hand",
    "referee",
    "lasso_sampler",
    "derive",
)

INTRODUCTION = """\
# Analyses

Short scripts, each answering one question. `make analyses` runs them all with fixed seeds, and writes
this page and `figures/`: every number below comes from the scripts, so edit them and not this page. Run one
with `python -m analyses.pooling`, which also prints its tables; `--format svg` or `pdf` changes the figures.
"""


def _text(words: str) -> str:
    """Keep Markdown from reading a dollar sign as maths, or a star as emphasis."""
    return words.replace("$", r"\$").replace("*", r"\*")


def section(number: int, analysis: Analysis, figures: str, suffix: str) -> str:
    """Return one analysis as Markdown."""
    first, *rest = analysis.figures
    links = [f"[script]({analysis.name}.py)"]
    links += [
        f"[{drawn.name.replace('-', ' ')}]({figures}/{analysis.name}_{drawn.name}.{suffix})" for drawn in rest
    ]
    return (
        f"\n## {number}. {analysis.question}\n\n"
        f"**Model.** {_text(analysis.model)} **Preprocessing.** {_text(analysis.preprocessing)}\n\n"
        f"**Finding.** {_text(analysis.finding)}\n\n"
        f"![{analysis.question}]({figures}/{analysis.name}_{first.name}.{suffix})\n\n"
        f"*{_text(first.caption)}*\n\n"
        f"**Decision.** {_text(analysis.decision)} **Limits.** {_text(analysis.limits)}\n\n"
        f"More: {', '.join(links)}.\n"
    )


def main() -> None:
    """Write ``analyses/README.md``; with ``--out``, the report goes there beside the figures."""
    parser = options()
    chosen = parser.parse_args()
    if chosen.quick and chosen.out == FIGURES:
        parser.error("--quick gives rough numbers, so it needs an --out of its own")
    page = Path(__file__).with_name("README.md") if chosen.out == FIGURES else chosen.out / "README.md"
    figures, sections = Path(os.path.relpath(chosen.out, page.parent)).as_posix(), []
    for number, name in enumerate(NAMES, start=1):
        print(f"[{number}/{len(NAMES)}] {name}", file=sys.stderr, flush=True)
        analysis = importlib.import_module(f"analyses.{name}").analyse(chosen.quick)
        show(analysis, chosen.out, chosen.format)
        sections.append(section(number, analysis, figures, chosen.format))
    page.write_text(INTRODUCTION + "".join(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
