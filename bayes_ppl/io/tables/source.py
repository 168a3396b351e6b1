"""The bytes of an input file, and its name in messages."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from bayes_ppl.core.inputs import InputError
from bayes_ppl.io.tables.layout import MOST_BYTES, refuse_size


@contextmanager
def naming(source: str | os.PathLike[str]) -> Iterator[None]:
    """Put the name of the file before any refusal of its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{'standard input' if source == '-' else source}: {error}") from error


def read_bytes(source: str | os.PathLike[str]) -> bytes:
    """Return the content of a file, or of standard input, unless it is past the limit."""
    try:
        if source != "-":
            refuse_size("a file", os.stat(source).st_size, MOST_BYTES, "bytes")
        with nullcontext(sys.stdin.buffer) if source == "-" else open(source, "rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from error
    refuse_size("a file", len(raw), MOST_BYTES, "bytes")
    return raw
