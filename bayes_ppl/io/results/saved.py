"""The files of a saved result: result.json, with its draws in posterior.nc and long arrays in arrays.npz."""

from __future__ import annotations

import io
import json
import os
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.io.results.answers import record_answer
from bayes_ppl.io.results.codec import Decoder, Encoder
from bayes_ppl.io.results.export import jsonable
from bayes_ppl.io.results.folder import checksum
from bayes_ppl.io.results.integrity import differences, is_intact, with_digest
from bayes_ppl.io.results.netcdf import from_netcdf, to_netcdf
from bayes_ppl.io.results.record import Record
from bayes_ppl.io.results.snapshot import SavedPosterior

FORMAT, VERSION = "bayes-ppl result", 3
RESULT, DRAWS, ARRAYS = "result.json", "posterior.nc", "arrays.npz"
#: Exact draws are saved for ArviZ alone, so a large posterior gets fewer: as many as fit in 32 MB.
EXACT_DRAWS, MOST_DRAWN_NUMBERS = 4000, 4_000_000


def result_files(record: Record) -> dict[str, bytes]:
    """Return the files that hold ``record``, by name. Where nothing was sampled, the draws are exact ones."""
    encode = Encoder(record.fit)
    encoded = encode(record)
    files = {}
    if (draws := _draws(record)) is not None:
        files[DRAWS] = to_netcdf(draws)
    if encode.arrays:
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **encode.arrays)
        files[ARRAYS] = archive.getvalue()
    head = {"format": FORMAT, "format_version": VERSION, **_head(record)}
    head["checksums"] = {name: checksum(content) for name, content in files.items()}
    return files | {RESULT: with_digest(head, encoded)}


def _draws(record: Record) -> Any:
    if record.fit is not None or not isinstance(record.exact, Posterior):
        return record.fit
    if isinstance(record.exact, SavedPosterior):
        return record.exact.draws
    if record.exact_draws:
        return record.exact.sample(record.exact_draws, record.seed, pointwise=False)
    each_chain = max(1, min(EXACT_DRAWS, MOST_DRAWN_NUMBERS // record.exact.draw_size) // 4)
    return record.exact.sample(4 * each_chain, record.seed, pointwise=False)


def _head(record: Record) -> Any:
    return jsonable(
        {"title": record.title, **record_answer(record), "notes": record.notes, "versions": record.versions}
    )


def load(folder: str | os.PathLike[str]) -> Record:
    """Return the record that ``save`` wrote. Nothing is sampled, and no code is read from the files.

    Parameters
    ----------
    folder
        The folder of a saved result, or the result.json in it.

    Returns
    -------
    Record
        The model, the verdict, the draws and every check. The model is solved again from the saved data
        and prior. If it is not registered, or no longer gives the saved answer, the saved numbers stand in.
    """
    return read_result(folder)[0]


def read_result(folder: str | os.PathLike[str]) -> tuple[Record, dict[str, bytes]]:
    """Return a saved record, and the files that hold it."""
    path = Path(folder) if Path(folder).is_file() else Path(folder, RESULT)
    try:
        # Another kind of file must not be called damaged, with the advice to remove it.
        stored = json.loads(content := _read(path)) if path.suffix == ".json" else None
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise InputError(
                f"{path} is not a result that bayes-ppl saved from a model. Name a folder that run, compare "
                "or demo wrote; for a classifier's report, run classify again."
            )
        if stored["format_version"] > VERSION:
            raise InputError(
                f"{path} has format version {stored['format_version']}, and this bayes-ppl reads up to "
                f"{VERSION}. Upgrade bayes-ppl to read it; if no later release wrote it, it is damaged."
            )
        if (intact := is_intact(path, content, stored)) is False:
            raise ValueError("it does not match the checksum that was saved with it")
        files = {name: _checked(path.with_name(name), digest) for name, digest in stored["checksums"].items()}
        if stored["format_version"] == 1:
            _migrate(stored)
        return _record(stored, files, bool(intact)), files | {RESULT: content}
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Remove it and run again.") from error


def _migrate(stored: dict[str, Any]) -> None:
    """Version 1 kept the posterior of a user's own model as a claim, with no word of its model."""
    fields = stored["record"]["fields"]
    if "summary" in stored and fields["exact"]["is"] == "claim":
        prior = stored["prior"]
        model = {"is": "same", "id": fields["model"]["id"]} if fields["model"] else None
        # What verify saved has no model of its own, and so no data; the name is all that is known.
        named = {"is": "model", "name": stored["model"], "scaled_from_data": prior["scaled_from_data"]}
        fields["exact"] |= {
            "is": "posterior",
            "model": model or named,
            "log_evidence": stored["log_evidence"],
        }


def _record(stored: dict[str, Any], files: dict[str, bytes], intact: bool) -> Record:
    """Solve the model again and hold it against the head; a difference is damage unless ``intact``."""
    arrays: Any = np.load(io.BytesIO(files[ARRAYS]), allow_pickle=False) if ARRAYS in files else {}
    draws = from_netcdf(files[DRAWS]) if DRAWS in files else None
    try:
        record: Record = Decoder(arrays, draws, stored, solve=True)(stored["record"])
        found = _head(record)
        difference = next(differences(stored, found), None)
    except (InputError, TypeError) as error:
        difference = str(error).removesuffix(".")
    if difference is None:
        old, new = ({row["variable"] for row in head.get("summary", ())} for head in (stored, found))
        if old <= new and stored.get("conclusion") == found.get("conclusion"):
            return record
    elif not intact:
        raise ValueError(difference)
    record = Decoder(arrays, draws, stored, solve=False)(stored["record"])
    note = "These are the numbers that were saved. The model's present code gives another answer, or none."
    return replace(record, notes=record.notes if note in record.notes else (*record.notes, note))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _checked(path: Path, digest: str) -> bytes:
    content = _read(path)
    if checksum(content) != digest:
        raise InputError(
            f"{path} is cut short, damaged, or from another run than {RESULT}. Remove it and run again."
        )
    return content
