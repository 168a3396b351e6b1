"""The files of a saved result: result.json, with its draws in posterior.nc and long arrays in arrays.npz."""

from __future__ import annotations

import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.io.results.answers import record_answer
from bayes_ppl.io.results.codec import Decoder, Encoder
from bayes_ppl.io.results.export import jsonable
from bayes_ppl.io.results.folder import checksum
from bayes_ppl.io.results.netcdf import from_netcdf, to_netcdf
from bayes_ppl.io.results.record import Record

FORMAT, VERSION = "bayes-ppl result", 1
RESULT, DRAWS, ARRAYS = "result.json", "posterior.nc", "arrays.npz"


def result_files(record: Record) -> dict[str, bytes]:
    """Return the files that hold ``record``, by name. Where nothing was sampled, the draws are exact ones."""
    encode = Encoder(record.fit)
    encoded = encode(record)
    files = {}
    if record.fit is not None:
        files[DRAWS] = to_netcdf(record.fit)
    elif isinstance(record.exact, Posterior):
        files[DRAWS] = to_netcdf(record.exact.sample(seed=record.seed, pointwise=False))
    if encode.arrays:
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **encode.arrays)
        files[ARRAYS] = archive.getvalue()
    head = {"format": FORMAT, "format_version": VERSION, "title": record.title, **record_answer(record)}
    head |= {"notes": record.notes, "versions": record.versions}
    head["checksums"] = {name: checksum(content) for name, content in files.items()}
    # The answer is indented for people to read; the record, on the last line, is for ``load``.
    readable = json.dumps(jsonable(head), indent=2, allow_nan=False).removesuffix("\n}")
    files[RESULT] = f'{readable},\n  "record": {json.dumps(encoded, allow_nan=False)}\n}}\n'.encode()
    return files


def load(folder: str | os.PathLike[str]) -> Record:
    """Return the record that ``save`` wrote to ``folder``: model, verdict, draws and every check.

    Nothing is sampled, and no code is read from the files. ``load(folder).save(other)`` redraws the
    report. The exact posterior is solved afresh from the saved data and prior.
    """
    path = Path(folder) if Path(folder).is_file() else Path(folder, RESULT)
    try:
        # Another kind of file must not be called damaged, with the advice to remove it.
        stored = json.loads(_read(path)) if path.suffix == ".json" else None
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise InputError(
                f"{path} is not a result that bayes-ppl saved from a model. Name a folder that run, compare "
                "or demo wrote; for a classifier's report, run classify again."
            )
        if stored["format_version"] != VERSION:
            raise InputError(
                f"{path} has format version {stored['format_version']!r}, and this bayes-ppl reads version "
                f"{VERSION}. Upgrade bayes-ppl to read it."
            )
        files = {name: _checked(path.with_name(name), digest) for name, digest in stored["checksums"].items()}
        arrays: Any = np.load(io.BytesIO(files[ARRAYS]), allow_pickle=False) if ARRAYS in files else {}
        record = Decoder(arrays, from_netcdf(files[DRAWS]) if DRAWS in files else None)(stored["record"])
        if not isinstance(record, Record):
            raise TypeError("it holds no record")
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Remove it and run again.") from error
    return record


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _checked(path: Path, digest: str) -> bytes:
    content = _read(path)
    if checksum(content) != digest:
        raise InputError(
            f"{path} is cut short, changed, or from another run than {RESULT}. Remove it and run again."
        )
    return content
