"""Draws that another sampler left in files: netCDF, NumPy's .npz, or tables such as CmdStan's."""

from __future__ import annotations

import io
import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayes_ppl.checks.draws.arrays import DIVERGING, columns_of
from bayes_ppl.checks.draws.check import require_room
from bayes_ppl.checks.draws.weights import WEIGHTS
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.io.reader import parse
from bayes_ppl.io.results.netcdf import from_netcdf
from bayes_ppl.io.tables.layout import Layout
from bayes_ppl.io.tables.sheet import Sheet
from bayes_ppl.io.tables.source import naming, read_bytes

#: What programs call the columns that number chains and draws. The plain names may be a model's variables.
CHAIN = ("chain__", ".chain", "chain")
DRAW = ("draw__", ".draw", "iter__", ".iteration", "draw", "iteration")


def read_draws(paths: Sequence[str | os.PathLike[str]], names: Sequence[str]) -> Any:
    """Return the draws of the variables ``names`` in one file, or in a table for each chain."""
    parts = []
    for path in paths:
        with naming(path):
            raw = read_bytes(path)
            if raw.startswith((b"\x89HDF", b"CDF")):
                if len(paths) > 1:
                    raise InputError("a netCDF file holds all the chains, so give it alone.")
                return from_netcdf(raw)
            parts.append(_from_npz(raw, names) if Path(path).suffix == ".npz" else _from_table(raw, names))
            require_room(sum(array.size for part in parts for array in part.values()))
    if len({frozenset((name, array.shape[1:]) for name, array in part.items()) for part in parts}) > 1:
        raise InputError("the files of draws must hold the same variables, and equally many draws.")
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _wanted(columns: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the columns that hold the variables, and those that mark divergences or give weights."""
    own = [column for name in names for column in columns_of(name, columns, names)]
    if not own:
        raise InputError(f"the draws must be named {', '.join(names)}; got {', '.join(columns):.200}.")
    return own + [column for column in columns if column in DIVERGING or WEIGHTS.fullmatch(column)]


def _from_npz(raw: bytes, names: Sequence[str]) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(raw), allow_pickle=False) as archive:
            wanted = _wanted(archive.files, names)
            require_room(sum(archive.zip.getinfo(f"{name}.npy").file_size for name in wanted) // 8)
            arrays = {name: archive[name] for name in wanted}
    except InputError:
        raise
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError("the file is not an archive of numeric arrays, as numpy.savez writes.") from error
    shapes = {name: array.shape for name, array in arrays.items()}
    if len({shape[:2] for shape in shapes.values()}) > 1 or min(map(len, shapes.values())) < 2:
        raise InputError(f"every array must start with the same axes, (chain, draw); got shapes {shapes}.")
    return arrays


def _from_table(raw: bytes, names: Sequence[str]) -> dict[str, Array]:
    if raw.startswith(b"#"):
        if re.search(rb"(?m)^#\s*save_warmup ?= ?(1|true)", raw):
            if b"\n# Adaptation terminated" not in raw:
                raise InputError("CmdStan saved its warm-up, but not where it ends; did the run finish?")
            raw = re.sub(rb"(?ms)(^lp__.*?\n).*?^# Adaptation terminated", rb"\1#", raw, count=1)
        raw = re.sub(rb"(?m)^#.*\n?", b"", raw).lstrip()
        if raw.startswith((b"lp__,", b"lp_approx__,")):
            return _from_cmdstan(raw, names)
    sheet = Sheet(parse(raw, Layout(), [*names, *CHAIN]), Layout())
    wanted = _wanted(sheet.names, names)
    rows = _rows_by_chain(sheet, names)
    return {column: sheet.numbers(column, missing=True)[rows] for column in wanted}


def _from_cmdstan(raw: bytes, names: Sequence[str]) -> dict[str, Array]:
    """Read one chain, in the order of its rows. Only the columns wanted are parsed, of however many."""
    header, *rows = raw.decode(errors="replace").strip().splitlines()
    places = {column: i for i, column in enumerate(header.split(","))}
    wanted = _wanted(list(places), names)
    if "log_g__" in places and rows and re.match(r"0,0,0,", rows[0]):
        # ADVI begins with the mean of its approximation, which is no draw.
        rows = rows[1:]
    if not rows or rows[-1].count(",") != header.count(","):
        raise InputError("CmdStan's output is cut short; did the run finish?")
    require_room(len(rows) * len(wanted))
    try:
        table = np.loadtxt(rows, delimiter=",", usecols=[places[column] for column in wanted], ndmin=2)
    except ValueError as error:
        raise InputError(f"CmdStan's output must hold numbers alone: {error}") from error
    return dict(zip(wanted, table.T[:, None], strict=True))


def _rows_by_chain(sheet: Sheet, names: Sequence[str]) -> Array:
    """Return the index of each (chain, draw) among the rows."""
    # Whatever follows Stan's lp__ under a plain name is a variable of the model.
    variables = {*names, *(sheet.names[sheet.names.index("lp__") :] if "lp__" in sheet.names else ())}
    free = {name.lower(): name for name in sheet.names if name not in variables or not name.isalpha()}
    chain, draw = (next((free[name] for name in each if name in free), None) for each in (CHAIN, DRAW))
    chains = sheet.levels(chain)[1] if chain else np.zeros(len(sheet), dtype=int)
    sizes = np.bincount(chains)
    if len(set(sizes)) > 1:
        raise InputError(f"the chains must be equally long; got lengths {sizes.tolist()!r:.100}.")
    numbers = sheet.numbers(draw) if draw else sheet.rows
    rows = np.lexsort((numbers, chains)).reshape(len(sizes), -1)
    if (numbers % 1).any() or not np.diff(numbers[rows]).all():
        # A column with fractions or repeats does not number the draws of a chain.
        rows = np.argsort(chains, kind="stable").reshape(rows.shape)
    return rows
