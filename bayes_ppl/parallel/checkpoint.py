"""Finished work in an SQLite file, so that a run can go on after an interruption.

A checkpoint knows its run by plain settings, and by doing a few stored pieces again: that shows a change in
any code or data behind them.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

import bayes_ppl
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.model import Model

#: What a piece of work gives: numbers, text and lists of them. A piece that failed has an "error".
type Outcome = dict[str, Any]

_APPLICATION = int.from_bytes(b"bppl")
#: Format 0 knew a run by its bytecode.
_FORMAT = 1
#: Code that is compiled afresh can round differently, by about 1e-9.
_ROUNDING = 1e-6
#: SQLite's codes for a fault of the machine, as opposed to one of the file's contents.
_MACHINE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY)


class Checkpoint:
    """Outcomes by number. They are stored as JSON, so opening a checkpoint runs no code."""

    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self._connection, self._name = connection, name

    def finished(self, total: int) -> Iterator[tuple[int, Outcome]]:
        """Yield what is stored of the first ``total`` pieces."""
        with _naming_faults(self._name):
            for number, text, checksum in self._connection.execute(
                "SELECT number, CAST(value AS BLOB), checksum FROM pieces WHERE number < ?", (total,)
            ):
                if checksum != _checksum(number, text or b""):
                    raise _damaged(self._name, f"entry {number} does not match its checksum")
                yield number, json.loads(text)

    def confirm(self, repeated: Mapping[int, Outcome]) -> None:
        """Refuse the checkpoint unless the pieces that were done again came out as it has them."""
        for number, stored in self.finished(max(repeated) + 1):
            if number in repeated and not _same(stored, repeated[number]):
                raise _refusal(
                    self._name,
                    f"whose entry {number} came out differently when it was run again. The model, the data "
                    "or a function has changed, or a function does not repeat itself given its seed",
                )

    def add(self, pieces: Iterable[tuple[int, Outcome]]) -> None:
        """Store ``pieces`` in one transaction. Failures are left out, so that they are tried again."""
        texts = ((number, json.dumps(outcome)) for number, outcome in pieces if "error" not in outcome)
        rows = [(number, text, _checksum(number, text.encode())) for number, text in texts]
        with _naming_faults(self._name), self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO pieces VALUES (?, ?, ?)", rows)


@contextmanager
def resume(
    path: str | os.PathLike[str] | None, settings: Mapping[str, Any], seed: Seed
) -> Iterator[tuple[Checkpoint | None, int]]:
    """Yield the checkpoint at ``path``, if any, and the seed to use: without ``seed``, the stored one.

    A file that holds anything but a run with these ``settings`` is refused and left untouched.
    """
    number = inputs.seed_number(seed)
    if path is None:
        yield None, number
        return
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint must be the path of a file; got checkpoint={path!r:.60}.")
    name = os.fspath(path)
    digests = {key: _digest(value) for key, value in {"version": bayes_ppl.__version__, **settings}.items()}
    with _naming_faults(name):
        connection = sqlite3.connect(os.path.abspath(name))
    with closing(connection):
        with _naming_faults(name):
            stored = _open(connection, name, digests | {"seed": str(number)})
        if changed := [key for key in digests if stored.get(key) != digests[key]]:
            raise _refusal(name, f"which holds another {changed[0]}")
        if not str(stored.get("seed")).isdecimal():
            raise _damaged(name, "it has lost its seed")
        if seed is not None and int(stored["seed"]) != number:
            raise _refusal(name, f"which holds seed {stored['seed']}")
        yield Checkpoint(connection, name), int(stored["seed"])


def _open(connection: sqlite3.Connection, name: str, settings: Mapping[str, str]) -> dict[str, str]:
    """Return the stored settings, after starting an empty file with ``settings``."""
    if not connection.execute("PRAGMA page_count").fetchone()[0]:
        with connection:
            connection.execute("BEGIN")
            connection.execute(f"PRAGMA application_id = {_APPLICATION}")
            connection.execute(f"PRAGMA user_version = {_FORMAT}")
            connection.execute("CREATE TABLE settings (name TEXT, value TEXT)")
            connection.execute("CREATE TABLE pieces (number INTEGER PRIMARY KEY, value TEXT, checksum INT)")
            connection.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise _foreign(name, "it is another program's database")
    if connection.execute("PRAGMA user_version").fetchone()[0] != _FORMAT:
        raise _refusal(name, "which another version of bayes_ppl wrote")
    return dict(connection.execute("SELECT * FROM settings"))


@contextmanager
def _naming_faults(name: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _MACHINE:
            raise OSError(f"the checkpoint {name!r} cannot be written or read: {error}") from error
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB):
            raise _foreign(name, str(error)) from error
        raise _damaged(name, str(error)) from error


def _refusal(name: str, why: str) -> InputError:
    return InputError(f"checkpoint must come from this same run; got {name!r}, {why}. Name another file.")


def _foreign(name: str, why: str) -> InputError:
    return InputError(f"checkpoint must be a new file or an earlier checkpoint; got {name!r}: {why}.")


def _damaged(name: str, why: str) -> InputError:
    return InputError(f"the checkpoint {name!r} is damaged: {why}. Name another file.")


def _checksum(number: int, text: bytes) -> int:
    return zlib.crc32(b"%d %b" % (number, text))


def _same(stored: Outcome, fresh: Outcome) -> bool:
    return stored.keys() == fresh.keys() and all(
        json.dumps(value) == json.dumps(fresh[key])
        or (type(value) is type(fresh[key]) is float and math.isclose(value, fresh[key], rel_tol=_ROUNDING))
        for key, value in stored.items()
    )


def _digest(value: Any, *, attributes: bool = True) -> str:
    """Return a digest of the data in ``value``. Any other object counts by the data in its own attributes."""
    parts: Iterable[Any]
    match value:
        case None | str() | bytes() | int() | float() | np.generic():
            return repr(value)
        case np.ndarray() if value.dtype != object:
            return f"{value.dtype}{value.shape}{hashlib.blake2b(value.tobytes()).hexdigest()}"
        case Model():
            parts = [value.name, value.fields()]
        case Mapping():
            parts = value.items()
        case list() | tuple():
            parts = value
        case set() | frozenset():
            parts = sorted(map(repr, value))
        case np.ndarray():
            parts = value.ravel().tolist()
        case _ if hasattr(value, "__array__") and hasattr(value, "__len__"):
            parts = [np.asarray(value), *(np.asarray(getattr(value, a, ())) for a in ("index", "columns"))]
        case _ if hasattr(value, "__dict__"):
            return _digest(vars(value), attributes=False) if attributes else type(value).__name__
        case _:
            return repr(value).partition(" at 0x")[0]
    return hashlib.blake2b(
        repr([_digest(part, attributes=attributes) for part in parts]).encode()
    ).hexdigest()
