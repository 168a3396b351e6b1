"""``bayes-ppl classify``: fit Naive Bayes to a file, judge it on held-out rows, and score another."""

from __future__ import annotations

import argparse
from typing import Any

from bayes_ppl.cli.options import FILE_HELP, add_table_options


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "classify", help="fit calibrated Naive Bayes, and judge it on held-out rows"
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("file", metavar="FILE", help=FILE_HELP)
    add("--target", required=True, metavar="COLUMN", help="the column of classes")
    add("--text", metavar="COLUMN", help="classify by the words of this column alone")
    add("--predict", metavar="FILE", help="score this second file too")
    add("--out", metavar="DIR", help="write the report, figures and probabilities here")
    add("--json", action="store_true", help="print strict JSON")

    add = parser.add_argument_group("decisions, for two classes").add_argument
    add("--positive", metavar="CLASS", help="the class to find (default: 1, yes or true, or else the rarer)")
    add("--cost-fp", type=float, metavar="COST", help="the cost of a false positive")
    add("--cost-fn", type=float, metavar="COST", help="the cost of a false negative")

    add = parser.add_argument_group("the classifier").add_argument
    columns: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add("--ignore", **columns, help="columns to leave out")
    add("--categorical", **columns, help="columns to treat as labels, even if they hold numbers")
    add("--numeric", **columns, help="columns to treat as measurements, whatever they look like")
    add(
        "--kind", choices=["multinomial", "bernoulli", "complement"], help="for --text (default: multinomial)"
    )
    add("--alpha", type=float, default=1.0, help="the count added to each word or level (default: 1)")
    methods = ["auto", "platt", "isotonic", "none"]
    add("--calibration", choices=methods, default="auto", help="(default: auto, Platt's where it helps)")
    add("--folds", type=int, default=5, metavar="N", help="for cross-validation, 2 to 20 (default: 5)")
    add(
        "--groups",
        metavar="COLUMN",
        help="hold out together the rows that share this label, such as a patient",
    )
    add("--split-repeats", action="store_true", help="identical rows are separate cases, not copies")
    add("--seed", type=int, default=0, metavar="N", help="for assigning rows to folds (default: 0)")
    add_table_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Classify, and print or save the results."""
    from bayes_ppl.cli.classify_run import classify

    classify(arguments)
    return 0
