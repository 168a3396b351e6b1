"""A user's Python file that defines a model, as ``derive`` and ``verify`` run it."""

from __future__ import annotations

import argparse
import contextlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bayes_ppl.cli.output import say
from bayes_ppl.cli.saving import add_seed
from bayes_ppl.core.inputs import InputError
from bayes_ppl.io.checking import load_pymc


def add_script(parser: argparse.ArgumentParser, defines: str) -> None:
    """Add the file, which ``defines`` some names, and --seed."""
    parser.add_argument(
        "script", type=Path, metavar="MODEL.py", help=f"a Python file that defines {defines}; it is run"
    )
    add_seed(parser)


@contextlib.contextmanager
def running(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the names that the file defines. It prints to standard error, and its errors are bad input."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name a Python file that defines model.")
    load_pymc(say)
    search, arguments = list(sys.path), sys.argv
    # As for ``python model.py``, it may import the files beside it, and it sees no options of ours.
    sys.path[:0], sys.argv = [str(path.resolve().parent)], [str(path)]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            try:
                names = runpy.run_path(str(path), run_name="bayes_ppl_model")
            except (Exception, SystemExit) as error:
                raise _failure(path, error) from error
            if "model" not in names:
                raise InputError(f"{path} must define model, outside any function or __main__ block.")
            try:
                yield names
            except Exception as error:
                if isinstance(error, InputError) or not _lines(path, error):
                    raise
                raise _failure(path, error) from error
    finally:
        sys.path[:], sys.argv = search, arguments


def _lines(path: Path, error: BaseException) -> list[int | None]:
    return [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]


def _failure(path: Path, error: BaseException) -> InputError:
    lines = _lines(path, error)
    place = f"{path}, line {lines[-1]}" if lines else str(path)
    return InputError(f"{place}: {type(error).__name__}: {error!s:.500}")
