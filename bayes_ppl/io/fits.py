"""Draws that another sampler left in files: netCDF, NumPy's .npz, or tables such as CmdStan's."""

from __future__ import annotations

import io
import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.tree import to_tree
from bayes_ppl.io.reader import parse
from bayes_ppl.io.results.netcdf import from_netcdf
from bayes_ppl.io.tables.layout import Layout
from bayes_ppl.io.tables.sheet import Sheet
from bayes_ppl.io.tables.source import naming, read_bytes

#: The index in "theta[3]" and "theta[2,1]", or in "theta.3" as CmdStan writes it.
INDEX = re.compile(r"\[[\d, ]+\]$|(\.\d+)+$")
CHAIN, DRAW = ("chain", ".chain", "chain__"), ("draw", ".draw", "draw__", "iteration", ".iteration", "iter__")
DIVERGING = ("divergent__", "diverging")


def read_draws(paths: Sequence[str | os.PathLike[str]], names: Sequence[str]) -> xr.DataTree:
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
    if len({tuple((name, array.shape[1:]) for name, array in part.items()) for part in parts}) > 1:
        raise InputError("the files of draws must hold the same variables, and equally many draws.")
    draws = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    stats = {name: draws.pop(name) != 0 for name in DIVERGING if name in draws}
    return to_tree({"posterior": draws, "sample_stats": stats}, {}, {})


def _from_npz(raw: bytes, names: Sequence[str]) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(raw), allow_pickle=False) as archive:
            _require_some(names, archive.files)
            arrays = {name: archive[name] for name in (*names, *DIVERGING) if name in archive}
    except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile) as error:
        if isinstance(error, InputError):
            raise
        raise InputError("the file is not an archive of numeric arrays, as numpy.savez writes.") from error
    shapes = {name: array.shape for name, array in arrays.items()}
    if len({shape[:2] for shape in shapes.values()}) > 1 or min(map(len, shapes.values())) < 2:
        raise InputError(f"every array must start with the same axes, (chain, draw); got shapes {shapes}.")
    return arrays


def _from_table(raw: bytes, names: Sequence[str]) -> dict[str, Array]:
    if raw.startswith(b"#"):
        if re.search(rb"^#\s*save_warmup ?= ?(1|true)", raw, re.MULTILINE):
            raw = re.sub(rb"(?ms)(^lp__.*?\n).*?^# Adaptation terminated", rb"\1#", raw, count=1)
        raw = re.sub(rb"(?m)^#.*\n?", b"", raw)
    sheet = Sheet(parse(raw, Layout(), [*names, *CHAIN]), Layout())
    _require_some(names, [INDEX.sub("", column) for column in sheet.names])
    rows = _rows_by_chain(sheet)
    wanted = (column for column in sheet.names if INDEX.sub("", column) in (*names, *DIVERGING))
    return {column.replace(", ", ","): sheet.numbers(column, missing=True)[rows] for column in wanted}


def _require_some(names: Sequence[str], present: Sequence[str]) -> None:
    if not set(names) & set(present):
        raise InputError(f"the draws must be named {', '.join(names)}; got {', '.join(present):.200}.")


def _rows_by_chain(sheet: Sheet) -> Array:
    """Return the index of each (chain, draw) among the rows."""
    chain, draw = (next((name for name in each if sheet.has(name)), None) for each in (CHAIN, DRAW))
    chains = sheet.levels(chain)[1] if chain else np.zeros(len(sheet), dtype=int)
    sizes = np.bincount(chains)
    if len(set(sizes)) > 1:
        raise InputError(f"the chains must be equally long; got lengths {sizes.tolist()!r:.100}.")
    return np.lexsort((sheet.numbers(draw) if draw else sheet.rows, chains)).reshape(len(sizes), -1)
