"""``bayes-ppl sequential``: apply a stopping rule to an A/B test, batch by batch."""

from __future__ import annotations

import argparse
import dataclasses
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bayes_ppl.cli.options import FILE_HELP, add_table_options, by_label, table_from
from bayes_ppl.cli.output import print_json, say
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.table import Table, printable
from bayes_ppl.io.results.export import to_csv, to_json

if TYPE_CHECKING:
    from bayes_ppl.decisions.stopping.rules import Rule
    from bayes_ppl.decisions.stopping.stream import SequentialTest

_RULE_OPTIONS = {
    "level": "e-value: the most false wins allowed (default: 0.05)",
    "effect": "e-value: the log odds ratio to find soonest (default: 0.2)",
    "threshold": "probability: the probability of being best to stop at (default: 0.95)",
    "tolerance": "expected-loss: the loss of rate to stop at (required)",
    "false_win": "cost: of adopting an arm that is not the best (required)",
    "missed_win": "cost: of passing over the best arm (default: 1)",
    "give_up": "cost: the probability at which the control is kept (default: 0.99)",
}
_FILES = ("result.json", "trajectory.csv", "figures/trajectory.png", "report.html")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    summary = "say when an A/B test may stop, and which arm won"
    parser = subparsers.add_parser("sequential", help=summary)
    parser.set_defaults(run=run)
    parser.add_argument("file", metavar="FILE", help=FILE_HELP)
    data = parser.add_argument_group("data")
    data.add_argument("--successes", metavar="COLUMN", required=True, help="the successes, or 0/1 outcomes")
    data.add_argument("--trials", metavar="COLUMN", help="the trials; omit for one row a user")
    data.add_argument("--arms", metavar="COLUMN", required=True, help="the arm of each row")
    data.add_argument("--batches", metavar="COLUMN", help="the batch, day or date of each row")
    data.add_argument(
        "--strata", metavar="COLUMN", help="the segment of each row; arms are compared within them"
    )
    data.add_argument("--running-totals", action=argparse.BooleanOptionalAction, help="counts are cumulative")
    test = parser.add_argument_group("test")
    test.add_argument("--control", metavar="LABEL", help="the arm in use now (default: the first)")
    test.add_argument(
        "--split", nargs="+", metavar="COLUMN_OR_NUMBER", help="the intended share of traffic in each arm"
    )
    test.add_argument("--lower-is-better", action="store_true", help="the best arm is the lowest")
    test.add_argument("--trust-model", action="store_true", help="pool the batches even where that misleads")
    for name in ("alpha", "beta"):
        test.add_argument(_flag(name), type=float, default=1.0, metavar="NUMBER", help="of the Beta prior")
    rule = parser.add_argument_group("rule")
    names = ["e-value", "probability", "expected-loss", "cost"]
    rule.add_argument("--rule", choices=names, default=names[0], help="when to stop (default: e-value)")
    for name, text in _RULE_OPTIONS.items():
        rule.add_argument(_flag(name), type=float, metavar="NUMBER", help=text)
    rates = parser.add_argument_group("simulated error rates")
    rates.add_argument("--simulations", type=int, default=2000, metavar="N", help="default: 2000")
    rates.add_argument(
        "--lift", type=float, metavar="NUMBER", help="the relative lift at which to find power"
    )
    rates.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--out", metavar="DIR", help="write a report, the trajectory and its figure here")
    parser.add_argument("--json", action="store_true", help="print strict JSON")
    add_table_options(parser)


def _rule(arguments: argparse.Namespace) -> Rule:
    from bayes_ppl.decisions.stopping.rules import RULES

    kind: Any = RULES[arguments.rule]
    given = {name: getattr(arguments, name) for name in _RULE_OPTIONS if getattr(arguments, name) is not None}
    fields = {each.name: each.default is dataclasses.MISSING for each in dataclasses.fields(kind)}
    if foreign := [name for name in given if name not in fields]:
        own = ", ".join(map(_flag, fields))
        raise InputError(f"--rule {kind.name} takes {own}; got {_flag(foreign[0])}.")
    if absent := [name for name, required in fields.items() if required and name not in given]:
        raise InputError(f"--rule {kind.name} needs {_flag(absent[0])}.")
    return kind(**given)


def _shares(words: list[str]) -> list[float]:
    try:
        return [float(share) for word in words for share in word.split(",")]
    except ValueError:
        raise InputError(
            f"--split must be a column, or a number for each arm; got {' '.join(words)}."
        ) from None


def _columns(arguments: argparse.Namespace) -> dict[str, Any]:
    names = {name: getattr(arguments, name) for name in ("successes", "trials", "arms", "batches", "strata")}
    sheet = table_from(arguments, [column for column in names.values() if column])
    told = len(sheet.notes)
    columns: dict[str, Any] = {
        name: sheet.numbers(names[name]) for name in ("successes", "trials") if names[name]
    }
    columns |= {name: sheet.labels(names[name]) for name in ("arms", "batches", "strata") if names[name]}
    if (split := arguments.split) and len(split) == 1 and sheet.has(split[0]):
        columns["split"] = sheet.numbers(split[0])
    elif split:
        columns["split"] = by_label(split) or _shares(split)
    if names["batches"]:
        # Labels that are neither numbers nor dates, such as "week one", keep their order in the file.
        with suppress(InputError):
            columns["batches"] = sheet.times(names["batches"])
    for note in sheet.notes[told:]:
        say(note)
    return columns


def run(arguments: argparse.Namespace) -> int:
    """Run the rule over the file. The status is 0 whether or not the test may stop."""
    from bayes_ppl.decisions.stopping.table import sequential
    from bayes_ppl.io.results.folder import check_folder

    rule = _rule(arguments)
    if arguments.out:
        check_folder(arguments.out, _FILES)
    names = ("running_totals", "control", "lower_is_better", "trust_model", "alpha", "beta")
    test = sequential(**_columns(arguments), rule=rule, **{name: getattr(arguments, name) for name in names})
    rates = test.error_rates(arguments.lift, simulations=arguments.simulations, seed=arguments.seed)
    findings = test.findings(float(rates["false_win_rate"][0]))
    tables = {"At the last look": test.latest(), "The rule, simulated on batches of these sizes": rates}
    answer = {
        "stopped": test.stopped,
        "winner": test.winner,
        "stopped_at": test.stopped_at,
        "split_p_value": test.split_test and test.split_test.p_value,
        "looks": len(test.batches),
        "rule": {"name": rule.name, **vars(rule)},
        "findings": findings,
        "seed": arguments.seed,
        "error_rates": rates,
        "trajectory": test.trajectory(),
    }
    if arguments.out:
        _write(arguments.out, test, answer, tables)
    if arguments.json:
        print_json(answer)
    else:
        print(
            *map(printable, findings), *(f"\n{title}\n{table}" for title, table in tables.items()), sep="\n"
        )
    return 0


def _write(folder: str, test: SequentialTest, answer: dict[str, Any], tables: dict[str, Table]) -> None:
    from bayes_ppl.io.results.folder import write_folder
    from bayes_ppl.plots.trajectory import figures
    from bayes_ppl.report.page import Page

    (drawn,) = figures(test)
    page = Page("Sequential A/B test", ", ".join(test.arms))
    page.text(*answer["findings"])
    page.figure(drawn)
    for title, table in tables.items():
        page.table(table, title)
    contents: list[str | bytes] = [to_json(answer), to_csv(answer["trajectory"]), drawn.png, page.html()]
    say(f"Wrote {write_folder(folder, dict(zip(_FILES, contents, strict=True))) / 'report.html'}")
