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
from bayes_ppl.checks.draws.check import require_testable
from bayes_ppl.checks.draws.sources import BOOKKEEPING, CHAIN, NETCDF, rows_by_chain
from bayes_ppl.checks.draws.weights import WEIGHTS
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.io.reader import parse
from bayes_ppl.io.results.netcdf import from_netcdf
from bayes_ppl.io.tables.layout import Layout
from bayes_ppl.io.tables.sheet import Sheet
from bayes_ppl.io.tables.source import naming, read_bytes


def read_draws(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], names: Sequence[str] | None = None
) -> Any:
    """Read another sampler's draws, as ``check_draws`` and the command line do.

    Parameters
    ----------
    paths
        A netCDF file, an .npz archive, or tables such as CmdStan's: one for all chains, or one for each.
    names
        The variables to read; by default, all.

    Returns
    -------
    dict or xarray.DataTree
        A (chain, draw, ...) array for each column; or the tree in a netCDF file.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not paths:
        raise InputError("paths must name at least one file of draws; got none.")
    parts = []
    for path in paths:
        with naming(path):
            raw = read_bytes(path)
            if raw.startswith(NETCDF):
                if len(paths) > 1:
                    raise InputError("a netCDF file holds all the chains, so give it alone.")
                return from_netcdf(raw)
            parts.append(_from_npz(raw, names) if Path(path).suffix == ".npz" else _from_table(raw, names))
            require_testable(sum(array.size for part in parts for array in part.values()))
    if len({frozenset((name, array.shape[1:]) for name, array in part.items()) for part in parts}) > 1:
        raise InputError("the files of draws must hold the same variables, and equally many draws.")
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _wanted(columns: Sequence[str], names: Sequence[str] | None) -> list[str]:
    """Return the columns that hold the variables, and those that mark divergences or give weights."""
    if names is None:
        own = [column for column in columns if not BOOKKEEPING.fullmatch(column)]
    else:
        own = [column for name in names for column in columns_of(name, columns, names)]
    if not own:
        wanted = f"be named {', '.join(names)}" if names else "hold a variable"
        raise InputError(f"the draws must {wanted}; got {', '.join(columns) or 'no numbers':.200}.")
    return own + [column for column in columns if column in DIVERGING or WEIGHTS.fullmatch(column)]


def _from_npz(raw: bytes, names: Sequence[str] | None) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(raw), allow_pickle=False) as archive:
            wanted = _wanted(archive.files, names)
            require_testable(sum(archive.zip.getinfo(f"{name}.npy").file_size for name in wanted) // 8)
            arrays = {name: archive[name] for name in wanted}
    except InputError:
        raise
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError("the file is not an archive of numeric arrays, as numpy.savez writes.") from error
    shapes = {name: array.shape for name, array in arrays.items()}
    if len({shape[:2] for shape in shapes.values()}) > 1 or min(map(len, shapes.values())) < 2:
        raise InputError(f"every array must start with the same axes, (chain, draw); got shapes {shapes}.")
    return arrays


def _from_table(raw: bytes, names: Sequence[str] | None) -> dict[str, Array]:
    if raw.startswith(b"#"):
        if re.search(rb"(?m)^#\s*save_warmup ?= ?(1|true)", raw):
            if b"\n# Adaptation terminated" not in raw:
                raise InputError("CmdStan saved its warm-up, but not where it ends; did the run finish?")
            raw = re.sub(rb"(?ms)(^lp__.*?\n).*?^# Adaptation terminated", rb"\1#", raw, count=1)
        raw = re.sub(rb"(?m)^#.*\n?", b"", raw).lstrip()
        if raw.startswith((b"lp__,", b"lp_approx__,")):
            return _from_cmdstan(raw, names)
    sheet = Sheet(parse(raw, Layout(), [*(names or ()), *CHAIN]), Layout())
    wanted = _wanted([c for c in sheet.names if names or c in DIVERGING or _holds_draws(sheet, c)], names)
    rows = rows_by_chain(sheet.names, names or (), sheet.rows, lambda c: sheet.levels(c)[1], sheet.numbers)
    return {column: sheet.numbers(column, missing=True)[rows] for column in wanted}


def _holds_draws(sheet: Sheet, column: str) -> bool:
    """Say whether a column is mostly numbers, so that a stray cell is refused and does not hide it."""
    if sheet.is_numeric(column):
        return True
    cells = sheet.levels(column, missing=True)[0]
    return 2 * sum(bool(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+|-)?", cell)) for cell in cells) > len(cells)


def _from_cmdstan(raw: bytes, names: Sequence[str] | None) -> dict[str, Array]:
    """Read one chain, in the order of its rows. Only the columns wanted are parsed, of however many."""
    header, *rows = raw.decode(errors="replace").strip().splitlines()
    places = {column: i for i, column in enumerate(header.split(","))}
    wanted = _wanted(list(places), names)
    if "log_g__" in places and rows and re.match(r"0,0,0,", rows[0]):
        # ADVI begins with the mean of its approximation, which is no draw.
        rows = rows[1:]
    if not rows or rows[-1].count(",") != header.count(","):
        raise InputError("CmdStan's output is cut short; did the run finish?")
    require_testable(len(rows) * len(wanted))
    try:
        table = np.loadtxt(rows, delimiter=",", usecols=[places[column] for column in wanted], ndmin=2)
    except ValueError as error:
        raise InputError(f"CmdStan's output must hold numbers alone: {error}") from error
    return dict(zip(wanted, table.T[:, None], strict=True))
