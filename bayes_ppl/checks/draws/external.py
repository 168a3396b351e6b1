"""Draws from any sampler, held against an exact posterior."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.draws.check import examine
from bayes_ppl.checks.result import DrawsTest, Result
from bayes_ppl.checks.verdict import decide
from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.joint import Joint

TOLERANCE = 0.2
SOURCE = "draws handed in"


def check_draws(
    draws: Any, exact: Any, *, tolerance: float = TOLERANCE, joint: bool = True, seed: Seed = 0
) -> Result:
    """Say whether ``draws`` come from ``exact``.

    Parameters
    ----------
    draws
        (chain, draw, ...) arrays by variable name, a DataTree or Dataset, or the path of a netCDF file.
        Variables that ``exact`` does not name are ignored.
    exact
        A Posterior, or a claim as ``verify`` takes it. It is taken to be right.
    tolerance
        "Agree" needs every mean, spread and correlation pinned this closely, in posterior sds.
    joint
        A dictionary of distributions says that its variables are independent. Pass False if it holds only
        the marginals of variables that are not; dependence is then left untested.
    seed
        It places discrete draws within their ties for figures; the verdict does not depend on it.

    Examples
    --------
    >>> from scipy import stats
    >>> draws = {"theta": stats.beta(32, 22).rvs((4, 1000), random_state=0)}
    >>> check_draws(draws, {"theta": stats.beta(32, 22)}).verdict
    'agree'
    >>> check_draws(draws, {"theta": stats.beta(30, 22)}).verdict
    'disagree'
    """
    exact, seed = as_joint(exact), inputs.seed_number(seed)
    test, fit = examine_external(draws, exact, tolerance, inputs.generator(seed), joint)
    verdict, cause, reasons = decide(None, test)
    reasons += ("Dependence between variables was not tested.",) * (not joint)
    return Result(
        verdict, cause, reasons, None, test, exact, getattr(exact, "model", None), fit, SOURCE, seed
    )


def examine_external(
    draws: Any, exact: Joint, tolerance: float, rng: np.random.Generator, joint: bool = True
) -> tuple[DrawsTest, Any]:
    """Return the test of a user's draws, and those draws as a DataTree."""
    tolerance = inputs.positive("tolerance", tolerance)
    given, stats = _unpack(draws)
    found = {name: _find(name, shape, given, exact) for name, shape in exact.shapes.items()}
    arrays = {name: array for name, array in found.items() if array is not None}
    if not arrays:
        raise InputError(
            f"draws must hold at least one of {', '.join(exact.names)}; got "
            f"{', '.join(map(str, given)) or 'nothing':.200}."
        )
    sizes = {name: array.shape[:2] for name, array in arrays.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"every variable must have the same numbers of chains and draws; got {sizes}.")
    flags = next((np.asarray(stats[key]) for key in ("diverging", "divergent__") if key in stats), None)
    recorded: dict[str, Any] = {"diverging": flags, "energy": stats.get("energy")}
    kept = {key: np.asarray(v) for key, v in recorded.items() if np.shape(v) == next(iter(sizes.values()))}
    divergences = None if flags is None else int(np.count_nonzero(flags))
    test = examine(arrays, exact, tolerance=tolerance, divergences=divergences, rng=rng, joint=joint)
    return test, exact.to_tree(arrays, sample_stats=kept)


def _unpack(draws: Any) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """Return the variables and the sampler's statistics."""
    if isinstance(draws, str | os.PathLike):
        import xarray as xr

        try:
            draws = xr.load_datatree(draws, engine="h5netcdf")
        except (OSError, ValueError) as error:
            raise InputError(
                f"draws must be a readable netCDF-4 file; got {os.fspath(draws)!r}: {error}"
            ) from error
    if hasattr(draws, "posterior"):
        return draws.posterior.data_vars, draws.sample_stats.data_vars if hasattr(
            draws, "sample_stats"
        ) else {}
    draws = getattr(draws, "data_vars", draws)
    if not isinstance(draws, Mapping):
        raise InputError(
            'draws must be a dictionary such as {"theta": array}, a DataTree or a netCDF file; '
            f"got {type(draws).__name__}."
        )
    return draws, draws


def _find(name: str, shape: Shape, given: Mapping[str, Any], exact: Joint) -> Array | None:
    """Return the draws of one variable as (chain, draw, *shape), or None if there are none."""
    if name not in given:
        # Stan writes each element as a column of its own: theta[1] or theta.1.
        pattern = re.compile(re.escape(name) + r"[.\[](\d+(?:[.,]\d+)*)\]?")
        matches = filter(None, (pattern.fullmatch(key) for key in given if isinstance(key, str)))
        keys = sorted(matches, key=lambda match: [int(part) for part in re.split("[.,]", match[1])])
        if not keys:
            return None
        if len(keys) != np.prod(shape):
            raise InputError(f"draws must hold all {np.prod(shape):.0f} elements of {name}; got {len(keys)}.")
        parts = [_array(key[0], (), given[key[0]]) for key in keys]
        return np.stack(parts, axis=-1).reshape(*parts[0].shape, *shape)
    value = given[name]
    if hasattr(value, "dims"):
        value = value.transpose("chain", "draw", ..., missing_dims="ignore")
        own = exact.dims.get(name, ())
        value = value.transpose(..., *own) if set(own) <= set(value.dims) else value
        for theirs, ours in zip(reversed(value.dims), reversed(own), strict=False):
            # Where both sides carry the same labels, the labels decide the order.
            have = [str(label) for label in value[theirs].values] if theirs in value.coords else []
            want = [str(label) for label in exact.coords.get(ours, ())]
            if want and sorted(have) == sorted(want) and have != [str(i) for i in range(len(have))]:
                value = value.isel({theirs: np.argsort(have)[np.argsort(np.argsort(want))]})
    return _array(name, shape, value)


def _array(name: str, shape: Shape, value: Any) -> Array:
    try:
        array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
        array = (
            array
            if array.dtype.kind == "f"
            else array.astype(np.int64 if array.dtype.kind in "biu" else float)
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the draws of {name} must be numbers, in chains of equal length: {error}"
        ) from error
    if array.ndim == len(shape) + 1:
        array = array[None]
    if array.ndim < 2 or [n for n in array.shape[2:] if n != 1] != [n for n in shape if n != 1]:
        raise InputError(
            f"the draws of {name} must have the shape {('chain', 'draw', *shape)}; got {np.shape(value)}."
        )
    return array.reshape(*array.shape[:2], *shape)


examine_handed_in = examine_external
