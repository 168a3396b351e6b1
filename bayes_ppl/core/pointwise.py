"""The pointwise log likelihood and log prior that ArviZ's ``loo`` and ``psense`` read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError, within_limit
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import ImproperPriorError, Model
from bayes_ppl.numerics.arrays import slices

if TYPE_CHECKING:
    import xarray as xr

#: Unless asked for, log likelihoods are added only while they take a small part of a second.
MOST_UNASKED = 2_000_000
_BLOCK = 250_000


def with_pointwise(tree: xr.DataTree, model: Model, wanted: bool | None) -> xr.DataTree:
    """Apply ``add_pointwise`` if ``wanted``; left to choose, for up to 2e6 draws times observations."""
    draws = tree["posterior"]
    size = draws.sizes["chain"] * draws.sizes["draw"]
    if not (0 < size * model.observed.size <= MOST_UNASKED if wanted is None else wanted):
        return tree
    values = {
        str(name): array.values.reshape(size, *array.shape[2:]) for name, array in draws.data_vars.items()
    }
    return _add(tree, model, values)


def add_pointwise(tree: xr.DataTree, model: Model) -> xr.DataTree:
    """Return ``tree`` with ``log_likelihood``, ``log_prior`` and ``observed_data`` groups for ``model``.

    Parameters
    ----------
    tree
        Exact draws or a fit; it is left as it was.
    model
        The model that they were drawn for.

    Returns
    -------
    xarray.DataTree
        Missing observations get no term. The log prior has an entry for each variable given those before
        it, or one named ``prior`` where it does not split so. An improper prior is given up to a constant.

    Examples
    --------
    >>> from bayes_ppl import GaussianMean
    >>> model = GaussianMean(x=[1, 2, 4], noise_sd=1)
    >>> add_pointwise(model.solve().sample(400, seed=0), model)["log_likelihood"]["x"].shape
    (4, 100, 3)
    """
    return _add(tree.copy(), model, flat_draws(tree, model.solve().shapes))


def _add(tree: xr.DataTree, model: Model, values: Values) -> xr.DataTree:
    import xarray as xr

    chains, draws = tree["posterior"].sizes["chain"], tree["posterior"].sizes["draw"]
    size, observed = chains * draws, model.observed
    within_limit({"draws": size, "observations": observed.size}, advice="Take fewer draws.")
    terms = np.empty((size, model.log_likelihood({n: v[:1] for n, v in values.items()}).size))
    for rows in slices(size, max(1, observed.size), _BLOCK):
        part = {name: value[rows] for name, value in values.items()}
        terms[rows] = model.log_likelihood(part).reshape(terms[rows].shape)

    coords = {dim: tree["posterior"][dim] for dim in ("chain", "draw") if dim in tree["posterior"].coords}
    # The observations keep the name of their axis, unless missing ones or rows make the two differ.
    if "observed_data" not in tree.children:
        axes = [f"{model.outcome}_dim_{axis}" for axis in range(observed.ndim)]
        tree["observed_data"] = xr.Dataset({model.outcome: (axes, observed)})
    data = tree["observed_data"].get(model.outcome)
    if data is not None and data.shape == terms.shape[1:]:
        axis = str(data.dims[0])
        labels = np.asarray(data[axis])
    else:
        axis = "observation"
        labels = np.flatnonzero(~np.isnan(observed)) if np.isnan(observed).any() else np.arange(len(terms.T))
    tree["log_likelihood"] = xr.Dataset(
        {model.outcome: (("chain", "draw", axis), terms.reshape(chains, draws, len(labels)))},
        coords={**coords, axis: labels},
    )
    priors = _log_prior(model, values, terms.sum(axis=1))
    tree["log_prior"] = xr.Dataset(
        {name: (("chain", "draw"), term.reshape(chains, draws)) for name, term in priors.items()},
        coords=coords,
    )
    return tree


def flat_draws(tree: xr.DataTree, shapes: Mapping[str, Shape]) -> dict[str, Array]:
    """Return the draws in ``tree`` of every variable in ``shapes``, one chain after another."""
    if "posterior" not in getattr(tree, "children", ()):
        raise InputError(f"the draws must be a DataTree with a posterior group; got {type(tree).__name__}.")
    values = {}
    for name, shape in shapes.items():
        if name not in tree["posterior"].data_vars:
            raise InputError(f"the draws must hold {name}; got {', '.join(map(str, tree['posterior']))}.")
        array = tree["posterior"][name].transpose("chain", "draw", ...).values
        if array.shape[2:] != shape:
            raise InputError(f"each draw of {name} must have shape {shape}; got {array.shape[2:]}.")
        values[name] = array.reshape(-1, *shape)
    return values


def _log_prior(model: Model, values: Values, log_likelihood: Array) -> dict[str, Array]:
    try:
        prior = model.prior_distribution()
    except ImproperPriorError:
        return {"prior": model.solve().log_density(values) - log_likelihood}
    if set(prior.factors) != set(prior.names):
        return {"prior": prior.log_density(values)}
    return {
        name: np.reshape(prior.given(name, values).logpdf(values[name]), (len(log_likelihood), -1)).sum(
            axis=1
        )
        for name in prior.names
    }
