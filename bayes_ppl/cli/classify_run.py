"""The work of ``bayes-ppl classify``, apart from its options so that ``--help`` loads no scikit-learn."""

from __future__ import annotations

import argparse
import io
import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import metadata
from typing import Any

from bayes_ppl.cli.classify_columns import Features, choose_features, default_positive, read_target
from bayes_ppl.cli.options import table_from
from bayes_ppl.cli.output import print_json, say
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.table import Table, printable
from bayes_ppl.decisions import Costs, Evaluation, evaluate, reliability
from bayes_ppl.io.results.export import to_csv, to_json
from bayes_ppl.io.results.folder import check_folder, write_folder
from bayes_ppl.io.tables.layout import MOST_ROWS
from bayes_ppl.io.tables.sheet import Sheet
from bayes_ppl.naive_bayes import BernoulliNB, ComplementNB, MixedNB, MultinomialNB, TextNB
from bayes_ppl.report import classifier as report

KINDS = {
    None: MultinomialNB,
    "multinomial": MultinomialNB,
    "bernoulli": BernoulliNB,
    "complement": ComplementNB,
}
LIBRARIES = ("bayes-ppl", "numpy", "scipy", "scikit-learn")
MOST_FOLDS = 20


def _check(arguments: argparse.Namespace) -> Costs | None:
    """Refuse options that cannot work, before any file is read, and return the costs."""
    inputs.positive("--alpha", arguments.alpha)
    inputs.count("--seed", arguments.seed)
    if not 2 <= arguments.folds <= MOST_FOLDS:
        raise InputError(f"--folds must be from 2 to {MOST_FOLDS}; got {arguments.folds}.")
    if arguments.kind and arguments.text is None:
        raise InputError(f"--kind must go with --text; got --kind {arguments.kind} alone.")
    if arguments.groups and arguments.split_repeats:
        raise InputError("--groups already says which rows stay together; got --split-repeats too.")
    if arguments.file == arguments.predict == "-":
        raise InputError("only one of FILE and --predict may be standard input; got - for both.")
    if (arguments.cost_fp is None) != (arguments.cost_fn is None):
        raise InputError("--cost-fp and --cost-fn must be given together; got only one.")
    if arguments.out:
        check_folder(arguments.out, ["report.html", "result.json", "held_out.csv"])
    if arguments.cost_fp is None:
        return None
    return Costs(
        false_positive=inputs.positive("--cost-fp", arguments.cost_fp),
        false_negative=inputs.positive("--cost-fn", arguments.cost_fn),
    )


def _second_file(
    arguments: argparse.Namespace, features: Features, first: Sheet, X: Any
) -> tuple[Sheet, Any]:
    """Read the file to score, whose columns may come in any order."""
    try:
        # The first file's header row, last row and worksheet say nothing about this one, and a row
        # that looks like a total does no harm by being scored.
        own = {"file": arguments.predict, "header_row": None, "last_row": MOST_ROWS + 1, "sheet": None}
        sheet = table_from(argparse.Namespace(**vars(arguments) | own), features.names)
        told, new = len(sheet.notes), features.read_like(sheet, first, X)
    except InputError as error:
        raise InputError(f"in the file to score: {error}") from error
    for note in sheet.notes[told:]:
        say(f"In the file to score: {note}")
    return sheet, new


def _groups(sheet: Sheet, arguments: argparse.Namespace) -> Any:
    """Return what ``evaluate`` takes as ``groups``."""
    if arguments.groups is None:
        return range(len(sheet)) if arguments.split_repeats else None
    column = sheet.find(arguments.groups)
    others = filter(None, [arguments.target, arguments.text, *arguments.categorical, *arguments.numeric])
    if column in map(sheet.find, others):
        raise InputError(
            f"--groups must name a column that is neither the target nor a feature; got {column!r}."
        )
    return sheet.groups(column)[1]


def _scored(evaluation: Evaluation, sheet: Sheet, shares: Array, names: Sequence[str], **more: Any) -> Table:
    """Return each row's place in its file, its own columns ``names``, its class and its probabilities."""
    columns = {**more, "predicted": evaluation.decide(shares)}
    columns |= {f"P({label})": column for label, column in zip(evaluation.classes, shares.T, strict=True)}
    own = {"row": sheet.rows}
    for name in filter(sheet.has, names):
        heading = sheet.find(name)
        while heading in own or heading in columns:
            heading += " (in the file)"
        with suppress(InputError):  # A column of lists, or of formulas never computed, has no text.
            own[heading] = sheet.labels(name, missing=True)
    return Table(own | columns)


def _result(evaluation: Evaluation, features: Features, arguments: argparse.Namespace) -> dict[str, Any]:
    """Return what goes into JSON, which depends on the data and the options alone."""
    return {
        "version": 1,
        "answers": [
            {"question": a.question, "answer": a.answer, "details": a.details}
            for a in report.answers(evaluation)
        ],
        "rows": len(evaluation.y),
        "repeated_rows": evaluation.repeats,
        "classes": evaluation.classes,
        "positive": evaluation.positive,
        "features": {features.text: arguments.kind or "multinomial"} if features.text else features.types,
        **{name: getattr(arguments, name) for name in ("alpha", "calibration", "folds", "seed")},
        "split_repeats": arguments.split_repeats,
        "groups": arguments.groups,
        "costs": evaluation.costs,
        "threshold": None if evaluation.positive is None else evaluation.threshold,
        "metrics": evaluation.scores(),
        "intervals": evaluation.intervals(),
        "raw_metrics": evaluation.scores("raw"),
        "raw_intervals": evaluation.intervals("raw"),
        "base_rate_metrics": evaluation.scores("base rate"),
        "beats_base_rate": evaluation.beats_base_rate,
        "calibrated": bool(getattr(evaluation.model, "maps_", None)),
        "by_class": evaluation.by_class(),
        "confusion": evaluation.confusion().counts,
        "reliability": reliability(*evaluation.outcomes()).table(),
        "telling_features": evaluation.classifier.telling_features(),
    }


def _summary(evaluation: Evaluation) -> str:
    answers = [
        "\n  ".join(map(printable, [f"{each.question} {each.answer}.", *each.details]))
        for each in report.answers(evaluation)
    ]
    matrix = evaluation.confusion()
    tables = [evaluation.table(), matrix.table() if len(matrix.classes) <= 4 else evaluation.by_class()]
    return "\n\n".join(["\n".join(answers), *map(repr, tables)])


def classify(arguments: argparse.Namespace) -> None:
    """Read, evaluate, score and write, as the options say."""
    costs = _check(arguments)
    sheet = table_from(
        arguments, [name for name in (arguments.target, arguments.text, arguments.groups) if name]
    )
    told, y = len(sheet.notes), read_target(sheet, arguments.target)
    groups = _groups(sheet, arguments)
    ignore = [*arguments.ignore, *filter(None, [arguments.groups])]
    features = choose_features(
        sheet, arguments.target, arguments.text, ignore, arguments.categorical, arguments.numeric
    )
    names = [*features.identifiers, *filter(None, [arguments.groups])]
    X = features.read(sheet)
    for note in sheet.notes[told:] + features.readings():
        say(note)
    second = _second_file(arguments, features, sheet, X) if arguments.predict else None
    alpha = arguments.alpha
    evaluation = evaluate(
        TextNB(KINDS[arguments.kind](alpha=alpha))
        if features.text
        else MixedNB(types=features.types, alpha=alpha),
        X,
        y,
        calibration=None if arguments.calibration == "none" else arguments.calibration,
        positive=default_positive(y) if arguments.positive is None else arguments.positive,
        costs=costs,
        folds=arguments.folds,
        groups=groups,
        seed=arguments.seed,
    )
    if 2 * evaluation.repeats > len(y):
        sheet.notes.append(
            "Most rows repeat another, and were taken for copies. If they are separate cases, the scores "
            "are too low and the probabilities underconfident: add --split-repeats."
        )
        say(sheet.notes[-1])
    result = _result(evaluation, features, arguments)
    scored = second and partial(_scored, evaluation, second[0], evaluation.model.predict_proba(second[1]))
    predictions = scored and scored(names)
    if arguments.out:
        plates = report.plates(evaluation, X)
        versions = {"python": platform.python_version()} | {
            name: metadata.version(name) for name in LIBRARIES
        }
        title, facts = f"Predicting {sheet.find(arguments.target)}", {"seed": arguments.seed, **versions}
        held = _scored(
            evaluation, sheet, evaluation.probabilities(), names, fold=evaluation.fold + 1, truth=y
        )
        files: dict[str, Any] = {
            "report.html": report.page(evaluation, plates, title=title, notes=sheet.notes, facts=facts),
            "result.json": to_json(result | {"versions": versions}),
            "held_out.csv": to_csv(held),
            **({"predictions.csv": to_csv(scored(second[0].names))} if second and scored else {}),
            **{f"figures/{plate.name}.png": plate.png for plate in plates},
        }
        write_folder(arguments.out, files)
        say(f"Wrote report.html and {len(files) - 1} other files to {arguments.out}.")
        if features.text:
            say("The report holds every word of the messages, for its explorer, but no whole message.")
    if arguments.json:
        print_json(result | ({"predictions": predictions} if predictions else {}))
    elif arguments.out or not predictions:
        print(_summary(evaluation))
    else:
        print(_summary(evaluation), end="\n\n", file=sys.stderr)
        if sys.stdout.isatty():
            print(predictions)
            return
        if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would use its code page and its line ends.
            sys.stdout.reconfigure(encoding="utf-8", newline="\n")
        sys.stdout.write(to_csv(predictions).lstrip("\ufeff").replace("\r\n", "\n"))
