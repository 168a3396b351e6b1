"""Finished work in an SQLite file, so that a run can go on after an interruption."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed

_APPLICATION = int.from_bytes(b"bppl")


class Checkpoint:
    """Values by number. They are stored as JSON, so opening a checkpoint runs no code."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def finished(self, total: int) -> Iterator[tuple[int, Any]]:
        """Yield what is stored of the first ``total`` pieces."""
        for number, text in self._connection.execute("SELECT * FROM pieces WHERE number < ?", (total,)):
            yield number, json.loads(text)

    def add(self, pieces: Iterable[tuple[int, Any]]) -> None:
        """Store all of ``pieces``, or none."""
        with self._connection:
            rows = ((number, json.dumps(value)) for number, value in pieces)
            self._connection.executemany("INSERT OR IGNORE INTO pieces VALUES (?, ?)", rows)


@contextmanager
def resume(
    path: str | os.PathLike[str] | None, identify: Callable[[], str], seed: Seed
) -> Iterator[tuple[Checkpoint | None, int]]:
    """Yield the checkpoint at ``path``, if any, and the seed to use: without ``seed``, the stored one.

    A file that holds anything but the run that ``identify`` describes is refused and left untouched.
    """
    number = inputs.seed_number(seed)
    if path is None:
        yield None, number
        return
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint must be the path of a file; got checkpoint={path!r:.60}.")
    fingerprint, name = identify(), os.fspath(path)
    try:
        with closing(sqlite3.connect(os.path.abspath(name), autocommit=False)) as connection:
            if not os.path.getsize(name):
                with connection:
                    connection.execute(f"PRAGMA application_id = {_APPLICATION}")
                    connection.execute("CREATE TABLE run (fingerprint TEXT, seed TEXT)")
                    connection.execute("CREATE TABLE pieces (number INTEGER PRIMARY KEY, value TEXT)")
                    connection.execute("INSERT INTO run VALUES (?, ?)", (fingerprint, str(number)))
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
                raise sqlite3.DatabaseError("it is another program's database")
            stored, stored_seed = connection.execute("SELECT * FROM run").fetchone()
    except sqlite3.Error as error:
        raise InputError(
            f"checkpoint must be a new file or an earlier checkpoint; got checkpoint={name!r}: {error}."
        ) from error
    if stored != fingerprint or (seed is not None and int(stored_seed) != number):
        other = (
            f"seed {stored_seed}" if stored == fingerprint else "another model, method, setting or version"
        )
        raise InputError(
            f"checkpoint must come from this same run; got checkpoint={name!r}, which holds {other}. "
            "Name another file."
        )
    with closing(sqlite3.connect(os.path.abspath(name))) as connection:
        yield Checkpoint(connection), int(stored_seed)
