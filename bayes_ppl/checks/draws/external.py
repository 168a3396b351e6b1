"""Draws from any sampler, held against an exact posterior."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.draws import arrays, weights
from bayes_ppl.checks.draws.check import examine, require_room
from bayes_ppl.checks.quantities import Quantities
from bayes_ppl.checks.result import DrawsTest, Result
from bayes_ppl.checks.verdict import decide
from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.joint import Joint
from bayes_ppl.distributions.circular import Circular, wrap
from bayes_ppl.distributions.empirical import reference_generator

TOLERANCE = 0.2
SOURCE = "external draws"


def check_draws(
    draws: Any,
    exact: Any,
    *,
    tolerance: float = TOLERANCE,
    joint: bool = True,
    quantities: Quantities = None,
    log_weights: Any = None,
    seed: Seed = 0,
) -> Result:
    """Say whether ``draws`` come from ``exact``.

    Parameters
    ----------
    draws
        (chain, draw, ...) arrays by variable name, a DataTree or Dataset, or the path of a netCDF file.
        Labelled elements are matched by label. Variables that ``exact`` does not name are ignored.
    exact
        A Posterior, or a claim as ``verify`` takes it. It is taken to be right.
    tolerance
        "Agree" needs the errors in means, and in rank-based spreads and correlations, to be bounded by this
        many posterior sds.
    joint
        A dictionary of distributions says that its variables are independent. Pass False if it holds only
        the marginals of variables that are not; dependence is then left untested.
    quantities
        More to test, as for ``sbc``: functions whose arguments name variables, and that return one number
        for one draw.
    log_weights
        The log of each draw's importance weight, as a (chain, draw) array, up to a constant in each chain.
        An entry of that name among the draws serves too.
    seed
        It places discrete draws within their ties for figures; the verdict does not depend on it.

    Returns
    -------
    Result
        The verdict with its reasons, a fault for each element that is off, and a table of them all.

    Examples
    --------
    >>> from scipy import stats
    >>> draws = {"theta": stats.beta(32, 22).rvs((4, 1000), random_state=0)}
    >>> check_draws(draws, {"theta": stats.beta(32, 22)}).verdict
    'agree'
    >>> check_draws(draws, {"theta": stats.beta(30, 22)}).verdict
    'disagree'
    """
    if quantities is not None and not joint:
        raise InputError("quantities need the joint distribution, which joint=False says is not known.")
    exact, seed = as_joint(exact), inputs.seed_number(seed)
    test, fit = examine_external(
        draws, exact, tolerance, inputs.generator(seed), joint, quantities, log_weights
    )
    verdict, cause, reasons = decide(None, test)
    if not joint:
        reasons += ("Dependence between variables was not tested.",)
    model, assumed = getattr(exact, "model", None), "the exact posterior itself, which is taken to be right"
    result = Result(verdict, cause, reasons, None, test, exact, model, fit, SOURCE, seed)
    return dataclasses.replace(result, checked=test.checked, not_checked=(*test.not_checked, assumed))


def examine_external(
    draws: Any,
    exact: Joint,
    tolerance: float,
    rng: np.random.Generator,
    joint: bool = True,
    quantities: Quantities = None,
    log_weights: Any = None,
) -> tuple[DrawsTest, Any]:
    """Return the test of a user's draws, and the draws that were tested as a DataTree."""
    tolerance = inputs.positive("tolerance", tolerance)
    if isinstance(draws, str | os.PathLike):
        with _open(draws) as tree:
            return examine_external(tree, exact, tolerance, rng, joint, quantities, log_weights)
    given, stats = arrays.unpack(draws)
    found = _variables(given, exact)
    size = next(iter(found.values())).shape[:2]
    flags = arrays.diverging(stats)
    divergences = None if flags is None else int(np.count_nonzero(flags))
    recorded: dict[str, Any] = {"diverging": flags, "energy": stats.get("energy")}
    kept = {key: np.asarray(value) for key, value in recorded.items() if np.shape(value) == size}

    log_weights = weights.log_weights_among({**stats, **given}, exact.names, log_weights, size)
    if log_weights is not None:
        chosen = np.arange(size[0])[:, None], weights.resample(log_weights, reference_generator())
        found, kept = ({name: array[chosen] for name, array in part.items()} for part in (found, kept))
    test = examine(
        found,
        exact,
        tolerance=tolerance,
        divergences=divergences,
        rng=rng,
        joint=joint,
        quantities=quantities,
    )
    if log_weights is not None:
        test = weights.qualify(test, log_weights)
    return test, exact.to_tree(found, sample_stats=kept)


def _open(path: str | os.PathLike[str]) -> Any:
    """Open a netCDF file without reading it: most of a fit can be its pointwise likelihoods."""
    import xarray as xr

    try:
        return xr.open_datatree(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(
            f"draws must be a readable netCDF-4 file; got {os.fspath(path)!r}: {error}"
        ) from error


def _variables(given: Mapping[str, Any], exact: Joint) -> dict[str, Array]:
    """Return the draws of each variable of ``exact`` that has any."""
    keys = {name: own for name in exact.shapes if (own := arrays.columns_of(name, given, exact.names))}
    if not keys:
        raise InputError(
            f"draws must hold at least one of {', '.join(exact.names):.200}; got "
            f"{', '.join(map(str, given)) or 'nothing':.200}."
        )
    require_room(sum(getattr(given[key], "size", 0) for own in keys.values() for key in own))
    found = {name: arrays.find(name, exact.shapes[name], given, own, exact) for name, own in keys.items()}
    sizes = {name: array.shape[:2] for name, array in found.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"every variable must have the same numbers of chains and draws; got {sizes}.")
    example = exact.draw(1, reference_generator())
    for name, array in found.items():
        if name in exact.factors and _is_angle(exact.given(name, example)):
            found[name] = wrap(array)
        arrays.require_chains_first(name, found[name])
    return found


def _is_angle(distribution: Distribution) -> bool:
    """Say whether a distribution, or each one in a list of them, is the same on every turn of a circle."""
    parts = getattr(distribution, "each", None)
    return all(map(_is_angle, parts)) if parts else isinstance(distribution, Circular)
