"""Options that commands share: a model's own, which follow from its fields, and those of a table."""

from __future__ import annotations

import argparse
import dataclasses
import difflib
import inspect
import json
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from bayes_ppl import models
from bayes_ppl.cli.output import BAD_INPUT, say
from bayes_ppl.core.fields import Spec
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.model import Model
from bayes_ppl.io.binding import bind, build, read_for
from bayes_ppl.io.tables.layout import Layout

if TYPE_CHECKING:
    from bayes_ppl.io.tables.sheet import Sheet

type Fill = Callable[[argparse.ArgumentParser], object]

FILE_HELP = "a CSV, TSV, Excel or Parquet file, or - for standard input"
PLACEHOLDERS = {"number": "NUMBER", "text": "TEXT", "matrix": "COLUMN", "labels": "COLUMN_OR_LABEL"}
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Parser(argparse.ArgumentParser):
    """A parser with short errors, which can put off adding its options until it is the one chosen."""

    def __init__(self, *, fill: Fill | None = None, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._fill = fill
        # Before Python 3.14, argparse takes -1e9 for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._fill is None:
            return super().parse_known_args(args, namespace)
        self._fill(self)
        self._fill = None
        # A field may be typed as Python spells it, too.
        words = [re.sub(r"^--\w+", lambda option: _flag(option[0][2:]), word) for word in args]
        chosen, rest = super().parse_known_args(words, namespace)
        if rest:
            near = difflib.get_close_matches(rest[0], self._option_string_actions, 1)
            guess = f" Did you mean {near[0]}?" if near else ""
            self.error(f"unrecognized arguments: {' '.join(rest)}.{guess}")
        return chosen, rest

    def error(self, message: str) -> NoReturn:
        say(f"bayes-ppl: {message}")
        say(f"See '{self.prog} --help'.")
        self.exit(BAD_INPUT)


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that settle how a file is read."""
    group = parser.add_argument_group("reading the file (needed only where a message asks)")
    for each in dataclasses.fields(Layout):
        row = each.name.endswith("_row")
        text = each.metadata["help"].replace("%", "%%")
        group.add_argument(
            _flag(each.name), type=int if row else str, metavar="N" if row else "TEXT", help=text
        )


def table_from(arguments: argparse.Namespace, expected: Sequence[str] = ()) -> Sheet:
    """Read ``arguments.file``. Column names that are ``expected`` help to find the header."""
    from bayes_ppl.io.reader import read_table

    sheet = read_table(arguments.file, _layout(arguments), expected=expected)
    _tell(sheet)
    return sheet


def add_models(parser: argparse.ArgumentParser, extra: Fill | None = None) -> None:
    """Add ``MODEL [FILE] --FIELD ...``; ``extra`` adds the command's own options after them."""
    subparsers = parser.add_subparsers(
        metavar="MODEL", required=True, parser_class=Parser, help="a name that 'bayes-ppl models' lists"
    )
    for name in models.names():
        subparsers.add_parser(name, fill=partial(_add_fields, name, extra))


def summary_of(kind: type[Model]) -> str:
    """Return the first paragraph of a model's documentation, on one line."""
    return " ".join((inspect.getdoc(kind) or "").split("\n\n")[0].replace("``", "").split())


def _add_fields(name: str, extra: Fill | None, parser: argparse.ArgumentParser) -> None:
    kind = models.find(name)
    parser.description = summary_of(kind)
    parser.usage = "%(prog)s [FILE] --FIELD COLUMN_OR_VALUE ... [options]"
    parser.set_defaults(model=kind, file_order=False, notes=())
    parser.add_argument("file", nargs="?", metavar="FILE", help=FILE_HELP)
    groups = {role: parser.add_argument_group(role) for role in ("data", "setting", "prior")}
    for field, spec in kind.specs.items():
        default = (
            " (required)" if spec.required else "" if spec.default is None else f" (default: {spec.default})"
        )
        form: dict[str, Any] = {
            "nargs": 1 if spec.kind in ("number", "text") else "+",
            "metavar": PLACEHOLDERS.get(spec.kind, "COLUMN_OR_NUMBER"),
        }
        groups[spec.role].add_argument(
            _flag(field),
            dest=f"field_{field}",
            help=(spec.help + default).replace("%", "%%"),
            **({"action": argparse.BooleanOptionalAction} if spec.kind == "flag" else form),
        )
    if "time" in kind.specs:
        groups["data"].add_argument("--file-order", action="store_true", help="take the rows as they stand")
    if extra:
        extra(parser)
    add_table_options(parser)


def model_from(arguments: argparse.Namespace) -> Model:
    """Return the model that the options of ``add_models`` describe, and set ``arguments.notes``."""
    kind: type[Model] = arguments.model
    typed = {name: getattr(arguments, f"field_{name}") for name in kind.specs}
    values = {name: words for name, words in typed.items() if isinstance(words, bool)}
    typed = {name: words for name, words in typed.items() if isinstance(words, list)}
    for words in typed.values():
        # An option that takes several values also swallows a FILE that follows it.
        if arguments.file is None and len(words) > 1 and (words[-1] == "-" or os.path.isfile(words[-1])):
            arguments.file = words.pop()
    if arguments.file is None:
        return build(
            kind, values | {name: _value(name, kind.specs[name], each) for name, each in typed.items()}
        )

    named = {name: words for name, words in typed.items() if _may_be_column(kind.specs[name], words)}
    surely = {name: words for name, words in named.items() if not _may_be_values(kind.specs[name], words)}
    expected, perhaps = ([word for words in each.values() for word in words] for each in (surely, named))
    sheet = read_for(kind, arguments.file, _layout(arguments), expected, perhaps)
    columns = {name: words for name, words in named.items() if name in surely or all(map(sheet.has, words))}
    if not columns:
        raise InputError(
            f"no option names a column of {arguments.file}, as in {_flag(kind.outcome)} COLUMN. "
            f"The columns are {', '.join(map(repr, sheet.names[:30]))}."
        )
    values |= {
        name: _value(name, kind.specs[name], each) for name, each in typed.items() if name not in columns
    }
    model = bind(kind, sheet, columns, values, file_order=arguments.file_order)
    arguments.notes = sheet.provenance(arguments.file)
    _tell(sheet)
    return model


def _may_be_values(spec: Spec, words: Sequence[str]) -> bool:
    return _is_literal(words) or (spec.kind == "labels" and "," in words[0])


def _may_be_column(spec: Spec, words: Sequence[str]) -> bool:
    """Data may be in a column named 2024, but a prior of 2024 is that number."""
    if spec.kind == "text" or (spec.kind == "labels" and len(words) > 1):
        return False
    if spec.axes == ("arm",) and by_label(words):
        return False
    return (spec.role == "data" and spec.kind != "number") or not _is_literal(words)


def by_label(words: Sequence[str]) -> dict[str, float]:
    """Return the numbers of words such as ``old=9 new=12``; nothing, unless all have that form."""
    pairs = [word.rpartition("=") for word in words]
    try:
        numbers = {label: float(number) for label, _, number in pairs if label}
    except ValueError:
        return {}
    return numbers if len(numbers) == len(words) else {}


def _is_literal(words: Sequence[str]) -> bool:
    return all(re.fullmatch(r"[\[\]\s,+\-.\de]*\d[\[\]\s,.]*", word, re.IGNORECASE) for word in words)


def _value(name: str, spec: Spec, words: Sequence[str]) -> Any:
    """Return what was typed for a field: text, labels, a number, a list, or a matrix in JSON."""
    if spec.kind == "text":
        return words[0]
    if spec.axes == ("arm",) and (named := by_label(words)):
        return named
    if spec.kind == "labels" and not (name == "time" and all(re.fullmatch(r"-?[\d.]+", w) for w in words)):
        return words[0].split(",") if len(words) == 1 else list(words)
    try:
        if words[0].startswith("["):
            return json.loads(" ".join(words))
        if (
            len(words) == 1
            and "," in words[0]
            and spec.kind != "number"
            and not THOUSANDS.fullmatch(words[0])
        ):
            words = words[0].split(",")
        numbers = [int(word) if re.fullmatch(r"[+-]?\d{1,18}", word) else float(word) for word in words]
    except ValueError:
        advice = (
            "Write numbers without commas, and put spaces between them."
            if _is_literal(words)
            else "If that is a column, name its FILE after the model."
        )
        raise InputError(f"{name} must hold numbers; got {name}={' '.join(words)!r:.80}. {advice}") from None
    return numbers[0] if len(numbers) == 1 else numbers


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _layout(arguments: argparse.Namespace) -> Layout:
    return Layout(**{each.name: getattr(arguments, each.name) for each in dataclasses.fields(Layout)})


def _tell(sheet: Sheet) -> None:
    for note in sheet.notes:
        say(note)
