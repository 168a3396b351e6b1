"""One variable's draws as a (chain, draw, ...) array, from whatever a sampler returned."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_ppl.checks.draws.mixing import autocovariance
from bayes_ppl.core.alignment import as_text, only_counts, order_of
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint

#: Axes are called wrong only on a correlation of this size and of this many standard errors.
_CLEAR_CORRELATION, _CLEAR_ERRORS = 0.05, 6
#: Fewer rows than this are not the steps of a run.
_FEWEST_STEPS = 20
#: What PyMC and Stan call the flags of divergent draws.
DIVERGING = ("diverging", "divergent__")


def unpack(draws: Any) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """Return the variables and the sampler's statistics, from a DataTree, a Dataset or a dictionary."""
    if hasattr(draws, "posterior"):
        stats = draws.sample_stats.data_vars if hasattr(draws, "sample_stats") else {}
        return draws.posterior.data_vars, stats
    draws = getattr(draws, "data_vars", draws)
    if not isinstance(draws, Mapping):
        raise InputError(
            'draws must be a dictionary such as {"theta": array}, a DataTree, a data frame, the path of a '
            f"file, or a fit from CmdStanPy, NumPyro or emcee; got {type(draws).__name__}."
        )
    return draws, draws


def diverging(stats: Mapping[str, Any]) -> Array | None:
    """Return which draws diverged, if the sampler's statistics record that."""
    return next((np.asarray(stats[key]) for key in DIVERGING if key in stats), None)


def columns_of(name: str, given: Collection[str], variables: Sequence[str]) -> list[str]:
    """Return the keys that hold ``name``: itself, or elements such as theta[1], theta.1 or theta[old]."""
    if name in given:
        return [name]
    others = [other for other in variables if other.startswith((f"{name}[", f"{name}."))]
    return [
        key
        for key in given
        if isinstance(key, str)
        and key.startswith((f"{name}[", f"{name}."))
        and not any(key == other or key.startswith((f"{other}[", f"{other}.")) for other in others)
    ]


def find(name: str, shape: Shape, given: Mapping[str, Any], keys: Sequence[str], exact: Joint) -> Array:
    """Return the draws under ``keys`` as (chain, draw, *shape), in the order of the labels of ``exact``."""
    dims = exact.dims.get(name) or [""] * len(shape)
    wanted = [[*map(as_text, exact.coords.get(dim, range(n)))] for dim, n in zip(dims, shape, strict=True)]
    if name not in keys:
        return _from_columns(name, shape, {key: given[key] for key in keys}, wanted)
    value = given[name]
    if hasattr(value, "dims"):
        value = value.transpose("chain", "draw", ..., missing_dims="ignore")
        value = value.transpose(..., *dims) if set(dims) <= set(value.dims) else value
        for dim, ours in zip(reversed(value.dims), reversed(wanted), strict=False):
            if dim in value.indexes and dim not in ("chain", "draw") and value.sizes[dim] == len(ours):
                theirs = list(map(as_text, value.indexes[dim]))
                if not only_counts(ours) or set(theirs) == set(ours):
                    value = value.isel({dim: _order(name, theirs, ours)})
    return as_array(name, shape, value)


def _order(name: str, theirs: list[str], ours: list[str]) -> Array:
    """Return the order that turns an axis's labels into ``ours``. Numbers from 0 or 1 are positions."""
    if (order := order_of(theirs, ours)) is not None:
        if theirs != ours and (only_counts(theirs) or only_counts(theirs, 1)):
            raise InputError(
                f"the draws of {name} are numbered {', '.join(theirs):.100}, which may be positions or the "
                f"labels {', '.join(ours):.100}; put them in the labels' order, or in one plain array."
            )
        return order
    for start in (0, 1):
        if (order := order_of(theirs, range(start, start + len(ours)))) is not None:
            return order
    raise InputError(
        f"the elements of {name} must be numbered from 0 or 1, or labelled {', '.join(ours):.100} as in the "
        f"posterior; got {', '.join(theirs):.100}."
    )


def _from_columns(name: str, shape: Shape, columns: Mapping[str, Any], wanted: list[list[str]]) -> Array:
    if len(columns) != math.prod(shape):
        raise InputError(f"draws must hold all {math.prod(shape)} elements of {name}; got {len(columns)}.")
    parts = [as_array(key, (), value) for key, value in columns.items()]
    if len({part.shape for part in parts}) > 1:
        raise InputError(f"every element of {name} must have the same numbers of chains and draws.")
    if len(parts) == 1:
        return parts[0].reshape(*parts[0].shape, *shape)
    dotted = next(iter(columns))[len(name)] == "."
    inner = [key[len(name) + 1 :].removesuffix("." if dotted else "]") for key in columns]
    if dotted:
        # R turns every mark in a column's name into a dot: theta[new arm] becomes theta.new.arm.
        inner = [re.sub(r"\W", ".", text) for text in inner]
        wanted = [[re.sub(r"\W", ".", label) for label in axis] for axis in wanted]
    indices = [[text] if len(shape) == 1 else re.split(r"\.+" if dotted else ",", text) for text in inner]
    if {len(index) for index in indices} != {len(shape)}:
        raise InputError(
            f"each column of {name} must have {len(shape)} indices; got {', '.join(columns):.100}."
        )
    places = []
    for axis, ours in zip(zip(*indices, strict=True), wanted, strict=True):
        texts = [text if text in ours else text.strip(" '\"") for text in axis]
        theirs = list(dict.fromkeys(texts))
        place = dict(zip(theirs, np.argsort(_order(name, theirs, ours)), strict=True))
        places.append([place[text] for text in texts])
    flat = np.ravel_multi_index(places, shape)
    if len(set(flat)) < len(flat):
        raise InputError(f"draws must hold each element of {name} once; got {', '.join(columns):.100}.")
    return np.stack([parts[i] for i in np.argsort(flat)], axis=-1).reshape(*parts[0].shape, *shape)


def as_array(name: str, shape: Shape, value: Any) -> Array:
    """Return numbers as (chain, draw, *shape); without an axis for chains, they are one chain."""
    try:
        array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError(f"got {array.dtype}.")
        if array.dtype.kind != "f":
            array = array.astype(np.int64 if array.dtype.kind in "biu" else float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the draws of {name} must be real numbers, in chains of equal length: {error}"
        ) from error
    if array.ndim == len(shape) + 1:
        array = array[None]
    if array.ndim < 2 or [n for n in array.shape[2:] if n != 1] != [n for n in shape if n != 1]:
        raise InputError(
            f"the draws of {name} must have the shape {('chain', 'draw', *shape)}; got {np.shape(value)}."
        )
    return array.reshape(*array.shape[:2], *shape)


@np.errstate(all="ignore")
def require_chains_first(name: str, array: Array) -> None:
    """Refuse draws whose autocorrelation runs across the chains: every ESS would be far too large."""
    chains, length = array.shape[:2]
    if length < 2 or not array.size or 1 < chains < _FEWEST_STEPS:
        return
    x = array.reshape(chains, length, -1)[..., 0]
    side = np.where(x > np.median(x), 1.0, -1.0)
    side = (side - side.mean()) / side.std()
    if chains > 1:
        # Chains that are copies, or share a trend, resemble distant chains as much as their neighbours.
        excess = np.mean(side[1:] * (side[:-1] - np.roll(side, chains // 2, axis=0)[1:]), axis=1)
        along = np.mean(side[:, 1:] * side[:, :-1])
        if excess.mean() > max(_CLEAR_CORRELATION, along, _CLEAR_ERRORS * excess.std() / np.sqrt(chains)):
            raise InputError(
                f"the draws of {name} must have the axes (chain, draw, ...); got the shape {array.shape}, in "
                "which each row follows on from the last, as in emcee's (step, walker, ...). Swap the first "
                "two axes."
            )
    elif length >= 10 * _FEWEST_STEPS and np.mean(side > 0) > 0.4:
        rho = np.abs(autocovariance(side[None])[0, 1 : length // 10])
        lag = int(np.argmax(rho)) + 1
        if lag > 2 and rho[lag - 1] > 2 * rho[:2].max() + max(
            _CLEAR_CORRELATION, _CLEAR_ERRORS / length**0.5
        ):
            raise InputError(
                f"the draws of {name} must have the axes (chain, draw, ...); got one chain that looks like "
                f"{lag} interleaved ones, as from emcee's flat=True. Give each walker a row of its own."
            )
