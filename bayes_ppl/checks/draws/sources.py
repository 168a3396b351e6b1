"""Draws by name, from a data frame, a file, or another library's fit. None of those libraries is imported."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import bayes_ppl
from bayes_ppl.checks.draws.arrays import unpack
from bayes_ppl.checks.draws.mixing import ess_of_mean
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError

#: What programs call the columns that number chains and draws. The plain names may be a model's variables.
CHAIN = ("chain__", ".chain", "chain")
DRAW = ("draw__", ".draw", "iter__", ".iteration", "draw", "iteration")
#: Columns that are no variable: those, a table's row numbers, and Stan's and PyMC's statistics.
BOOKKEEPING = re.compile(rf"(?i){'|'.join(map(re.escape, CHAIN + DRAW))}|Unnamed: \d+|.*__|diverging")
NETCDF = (b"\x89HDF", b"CDF")
#: A member by which each kind of fit is known: ArviZ's, xarray's, CmdStanPy's, NumPyro's, emcee's, a frame's.
_MARKS = ("posterior", "data_vars", "stan_variables", "get_samples", "get_chain", "columns")
#: An ensemble's warm-up is taken to last this many autocorrelation times after its log density has settled.
_SETTLING = 5


class Source(NamedTuple):
    """The variables and the sampler's statistics by name, and a sentence on anything that was left out."""

    values: Mapping[str, Any]
    stats: Mapping[str, Any]
    notes: tuple[str, ...] = ()
    #: Weights that were given for the rows of a data frame, arranged as its draws are.
    log_weights: Array | None = None


def _paths(draws: Any) -> list[str | os.PathLike[str]]:
    items = list(draws) if isinstance(draws, list | tuple) else [draws]
    return items if all(isinstance(item, str | os.PathLike) for item in items) else []


def are_draws(given: Any) -> bool:
    """Say whether ``given`` holds draws, and not distributions or a model."""
    if _paths(given) or any(hasattr(given, mark) for mark in _MARKS):
        return True

    def numeric(item: Any) -> bool:
        if isinstance(item, list | tuple):
            return bool(item) and numeric(item[0])
        return isinstance(item, int | float) or (hasattr(item, "__array__") and not hasattr(item, "owner"))

    return isinstance(given, Mapping) and bool(given) and all(map(numeric, given.values()))


@contextmanager
def opened(draws: Any, shapes: Mapping[str, Shape] | None, log_weights: Any = None) -> Iterator[Source]:
    """Yield what ``draws`` hold. ``shapes`` are the variables wanted, if known, in their model's order."""
    paths = _paths(draws)
    if len(paths) == 1 and _is_netcdf(Path(paths[0])):
        with _open_netcdf(paths[0]) as tree:
            yield _unpack(tree, shapes, None)
    else:
        given = bayes_ppl.read_draws(paths, None if shapes is None else list(shapes)) if paths else draws
        yield _unpack(given, shapes, log_weights)


def _is_netcdf(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.is_file() and file.read(4).startswith(NETCDF)
    except OSError:
        return False


def _open_netcdf(path: str | os.PathLike[str]) -> Any:
    """Open a netCDF file without reading it: most of a fit can be its pointwise likelihoods."""
    import xarray as xr

    try:
        return xr.open_datatree(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(
            f"draws must be a readable netCDF-4 file; got {os.fspath(path)!r}: {error}"
        ) from error


def _unpack(draws: Any, shapes: Mapping[str, Shape] | None, log_weights: Any) -> Source:
    if hasattr(draws, "columns") and not hasattr(draws, "stan_variables"):
        return _from_frame(draws, shapes or (), log_weights)
    if hasattr(draws, "stan_variables"):
        return _from_cmdstanpy(draws)
    if hasattr(draws, "get_samples"):
        return _from_numpyro(draws)
    if hasattr(draws, "get_chain"):
        return _from_emcee(draws, shapes)
    return Source(*unpack(draws))


def _from_cmdstanpy(fit: Any) -> Source:
    if not hasattr(fit, "draws") and not hasattr(fit, "variational_sample"):
        raise InputError(f"draws must be a fit that holds draws; got {type(fit).__name__}.")
    chains = getattr(fit, "chains", 1)
    values = {name: x.reshape(chains, -1, *x.shape[1:]) for name, x in fit.stan_variables().items()}
    if not hasattr(fit, "divergences"):
        return Source(values, {})
    # Unlike the variables, these keep any warm-up that was saved.
    length = next(iter(values.values())).shape[1]
    stats = {name: x[-length:].T for name, x in fit.method_variables().items()}
    return Source(values, stats | {"energy": stats.get("energy__")})


def _from_numpyro(mcmc: Any) -> Source:
    values = mcmc.get_samples(group_by_chain=True) if mcmc.last_state is not None else None
    if not isinstance(values, Mapping):
        raise InputError("draws must be a NumPyro MCMC that has been run on a model with named variables.")
    stats = mcmc.get_extra_fields(group_by_chain=True)
    return Source(values, {name: stats[name] for name in ("diverging", "energy") if name in stats})


def _from_emcee(sampler: Any, shapes: Mapping[str, Shape] | None) -> Source:
    """Leave out the warm-up, and set the walkers end to end in four chains, as each alone is short."""
    if not sampler.iteration:
        raise InputError("draws must be an emcee sampler that has been run; got one with no steps.")
    steps = sampler.get_chain()
    warm_up = _warm_up(steps, sampler.get_log_prob())
    walkers, size = steps.shape[1:]
    chains = next((n for n in (4, 5, 3, 2) if not walkers % n), walkers)
    flat = np.swapaxes(steps[warm_up:], 0, 1).reshape(chains, -1, size)
    note = f"Of emcee's {len(steps):,} steps, the first {warm_up:,} were left out as warm-up."
    if named := getattr(sampler, "parameter_names", None):
        return Source({name: flat[..., index] for name, index in named.items()}, {}, (note,))
    ends = np.cumsum([0, *map(math.prod, (shapes or {}).values())])
    if shapes is None or size not in ends:
        wanted = f"the elements of {', '.join(shapes):.200}, in that order" if shapes else "named"
        raise InputError(
            f"emcee's parameters must be {wanted}; got {size} without names. Set its parameter_names."
        )
    values = {
        name: flat[..., start:stop].reshape(chains, -1, *shape)
        for (name, shape), start, stop in zip(shapes.items(), ends, ends[1:], strict=False)
        if stop <= size
    }
    return Source(values, {}, (note, f"Its parameters were taken to be {', '.join(values)}, in that order."))


@np.errstate(all="ignore")
def _warm_up(steps: Array, log_densities: Array) -> int:
    """Return how many steps pass until the worst walker is as good as usual and as bad, and a while more."""
    half = len(steps) // 2
    if half < 8:
        return half
    worst = log_densities.min(axis=1)
    usual = np.median(worst[half:])
    climbed = np.argmax(worst >= usual)
    spread_out = climbed + np.argmax(worst[climbed:] <= usual)
    late = steps[half:].T
    ess = ess_of_mean(1.0 * (late > np.median(late, axis=(1, 2), keepdims=True)))
    return int(min(half, 2 * spread_out + _SETTLING * late[0].size / np.nanmin(ess)))


def _from_frame(frame: Any, names: Collection[str], log_weights: Any) -> Source:
    levels = [level for level in getattr(getattr(frame, "index", None), "names", ()) if level]
    if len(levels) > 2 and {"chain", "draw"} <= set(levels):
        # xarray's to_dataframe repeats each variable along the axes of all the others.
        data = frame.to_xarray()
        repeats = {
            name: {d: 0 for d in levels if d not in ("chain", "draw") and (x == x.isel({d: 0})).all()}
            for name, x in data.items()
        }
        values = {name: data[name].isel(repeats[name], drop=True) for name in data}
        return Source(values, values)
    frame = frame.reset_index(allow_duplicates=True) if set(levels) - set(frame.columns) else frame
    if len(set(frame.columns)) < len(frame.columns):
        raise InputError(f"the columns of the draws must differ in name; got {list(frame.columns)!r:.200}.")
    columns = {str(name): frame[name].to_numpy() for name in frame.columns}
    rows = rows_by_chain(
        list(columns),
        names,
        np.arange(len(frame)),
        lambda name: _codes(columns[name]),
        lambda name: columns[name] if columns[name].dtype.kind in "iuf" else np.zeros(len(frame)),
    )
    for name, column in columns.items():
        if column.dtype == object and len(column) and isinstance(column[0], np.ndarray | list):
            columns[name] = np.array(column.tolist())
    values = {name: column[rows] for name, column in columns.items()}
    by_row = np.shape(log_weights) == (len(frame),)
    return Source(values, values, log_weights=np.asarray(log_weights)[rows] if by_row else None)


def _codes(column: Array) -> Array:
    """Number the distinct values in order of first appearance."""
    _, first, codes = np.unique(column.astype(str), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def rows_by_chain(
    columns: Sequence[str],
    names: Collection[str],
    order: Array,
    codes: Callable[[str], Array],
    numbers: Callable[[str], Array],
) -> Array:
    """Return the index of each (chain, draw) among a table's rows, which are numbered by ``order``.

    ``codes`` gives a column's distinct values as whole numbers from 0, and ``numbers`` the values themselves.
    """
    # Whatever follows Stan's lp__ under a plain name is a variable of the model.
    variables = {*names, *(columns[columns.index("lp__") :] if "lp__" in columns else ())}
    free = {name.lower(): name for name in columns if name not in variables or not name.isalpha()}
    chain, draw = (next((free[name] for name in each if name in free), None) for each in (CHAIN, DRAW))
    chains = codes(chain) if chain else np.zeros(len(order), dtype=int)
    sizes = np.bincount(chains, minlength=1)
    if len(set(sizes)) > 1:
        raise InputError(f"the chains must be equally long; got lengths {sizes.tolist()!r:.100}.")
    order = numbers(draw) if draw else order
    rows = np.lexsort((order, chains)).reshape(len(sizes), sizes[0])
    if (order % 1).any() or not np.diff(order[rows]).all():
        # A column with fractions or repeats does not number the draws of a chain.
        rows = np.argsort(chains, kind="stable").reshape(rows.shape)
    return rows
