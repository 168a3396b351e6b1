"""Whether a result.json is as it was written, and whether its record still gives the answer at its head."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bayes_ppl.core.table import prose
from bayes_ppl.io.results.folder import checksum, earlier_runs

#: How far a number may move when a model is solved again by other libraries on another processor.
SOLVER_TOLERANCE = 1e-7
#: The parts of the head that come from solving the model. The rest are copies of the record.
_SOLVED = ("prior", "settings", "method", "log_evidence", "findings", "conclusion", "summary", "tables")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*(?:e[+-]?\d+)?")
_BLANK = b"0" * 64


def dumps(head: Mapping[str, Any], record: Any) -> bytes:
    """Return the text of a result.json: the head indented for people, and the record on the last line."""
    # Streamed, as json.dumps would first list every token: 500 MB for the tables of 100,000 groups.
    with io.TextIOWrapper(buffer := io.BytesIO(), "ascii", newline="\n") as text:
        json.dump(head, text, indent=2, allow_nan=False)
        text.flush()
        buffer.seek(-len("\n}"), io.SEEK_END)
        buffer.write(f',\n  "record": {json.dumps(record, allow_nan=False)}\n}}\n'.encode())
        return buffer.getvalue()


def with_digest(head: Mapping[str, Any], record: Any) -> bytes:
    """Return the text with a ``digest`` first: the checksum of that text with zeros in the digest's place."""
    content = dumps({"digest": _BLANK.decode(), **head}, record)
    return content.replace(_BLANK, checksum(content).encode(), 1)


def is_intact(path: Path, content: bytes, stored: Mapping[str, Any]) -> bool | None:
    """Return whether a file is as it was written; None if nothing says what was written."""
    if stored["format_version"] != 1 or "digest" in stored:
        # Git and mail programs change the ends of lines.
        text = content.replace(b"\r\n", b"\n").replace(stored["digest"].encode(), _BLANK, 1)
        return bool(checksum(text) == stored["digest"])
    # Version 1 has no digest, but the ledger beside it may have one from the same run.
    runs = [run for run in earlier_runs(path.parent) if stored["checksums"].items() <= run.items()]
    digests = {run[path.name] for run in runs if path.name in run}
    head = {key: value for key, value in stored.items() if key != "record"}
    return checksum(dumps(head, stored["record"])) in digests if digests else None


def differences(saved: Mapping[str, Any], found: Mapping[str, Any]) -> Iterator[str]:
    """Yield a phrase for each value in the ``saved`` head that its record, as ``found``, does not give.

    Releases differ in their wording and add to their tables, so in what is solved again only numbers count.
    """
    tolerance = max(SOLVER_TOLERANCE, 10 * (found.get("numerical_error") or 0))
    for key in [key for key in saved if key in found and key != "numerical_error"]:
        yield from _compare(key, saved[key], found[key], tolerance if key in _SOLVED else 0, 1)


def _compare(where: str, saved: Any, found: Any, tolerance: float, scale: float) -> Iterator[str]:
    if saved == found:
        return
    if isinstance(saved, dict) and isinstance(found, dict):
        scale = max((abs(value) for value in saved.values() if isinstance(value, float)), default=1)
        for key in [key for key in saved if key in found]:
            allowed = SOLVER_TOLERANCE if key == "headline" else tolerance
            yield from _compare(f"{where}.{key}", saved[key], found[key], allowed, scale)
    elif isinstance(saved, list) and isinstance(found, list) and len(saved) == len(found):
        for i, pair in enumerate(zip(saved, found, strict=True)):
            yield from _compare(f"{where}[{i}]", *pair, tolerance, scale)
    elif not tolerance or _numbers_differ(saved, found, tolerance, scale):
        yield f"{where} is {saved!r:.200}, but its record gives {found!r:.200}"


def _numbers_differ(saved: Any, found: Any, tolerance: float, scale: float) -> bool:
    if isinstance(saved, int | float) and isinstance(found, int | float):
        # A number that should be 0 is left with the rounding of the largest in its row.
        return abs(saved - found) > tolerance * (abs(saved) + scale / 1000)
    if isinstance(saved, str) and isinstance(found, str) and _NUMBER.split(saved) == _NUMBER.split(found):
        pairs = zip(_NUMBER.findall(saved), _NUMBER.findall(found), strict=True)
        # Sentences also quote errors and probabilities that are themselves mostly rounding.
        return any(not _alike(*pair) and not all(re.search(r"e-[1-9]\d", n) for n in pair) for pair in pairs)
    return False


def _alike(saved: str, found: str) -> bool:
    """Earlier releases wrote more digits in sentences."""
    return saved == found or ("," not in saved and saved.count(".") == 1 and prose(float(saved)) == found)
