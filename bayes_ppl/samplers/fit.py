"""Sample a model's PyMC counterpart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, Seed
from bayes_ppl.core.model import Counterpart, Model
from bayes_ppl.core.pointwise import with_pointwise
from bayes_ppl.samplers.run import Run

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

__all__ = ["Run", "fit", "labels", "run", "to_tree"]


def run(
    counterpart: Counterpart,
    *,
    draws: int = 1000,
    chains: int = 4,
    seed: Seed = None,
    tune: int = 400,
    cores: int | None = None,
) -> Run:
    """Return draws of every variable, with those that were summed or integrated out filled in."""
    rng = inputs.generator(seed)
    model, start = counterpart.model, int(rng.integers(2**63))
    if counterpart.sampler == "smc" or (counterpart.sampler == "auto" and model.discrete_value_vars):
        from bayes_ppl.samplers.smc import sampler as smc

        result = smc.sample(model, draws=draws, chains=chains, seed=start)
    else:
        from bayes_ppl.samplers import nutpie as nuts

        accept = counterpart.target_accept
        result = nuts.sample(
            model, draws=draws, chains=chains, seed=start, tune=tune, target_accept=accept, cores=cores
        )
    if counterpart.complete is None:
        return result
    flat = {name: array.reshape(chains * draws, *array.shape[2:]) for name, array in result.values.items()}
    more = {
        name: a.reshape(chains, draws, *a.shape[1:]) for name, a in counterpart.complete(flat, rng).items()
    }
    return Run({**result.values, **more}, result.stats, result.sampler)


def to_tree(result: Run, model: pm.Model, observed: Mapping[str, Array]) -> xr.DataTree:
    """Return the draws of the free variables of ``model`` as a DataTree, with its dims and coords."""
    from bayes_ppl.core.tree import to_tree

    values = {variable.name: result.values[variable.name] for variable in model.free_RVs}
    return to_tree(
        {"posterior": values, "sample_stats": result.stats, "observed_data": observed}, **labels(model)
    )


def labels(model: pm.Model) -> dict[str, Any]:
    """Return the ``dims`` of the free variables of ``model``, and the ``coords`` that label them."""
    named = ((variable.name, model.named_vars_to_dims.get(variable.name)) for variable in model.free_RVs)
    return {
        "dims": {name: axes for name, axes in named if axes and all(axes)},
        "coords": {name: values for name, values in model.coords.items() if values is not None},
    }


def fit(
    model: Model, *, draws: int = 1000, chains: int = 4, seed: Seed = None, pointwise: bool | None = None
) -> xr.DataTree:
    """Return ``draws`` draws a chain from the model's PyMC counterpart, as a DataTree.

    The first call compiles; later calls with other data or priors do not. Nothing is checked, not even
    convergence: ``compare`` does that. ``pointwise`` is as for ``Posterior.sample``.
    """
    draws, chains = inputs.count("draws", draws, least=1), inputs.count("chains", chains, least=1)
    counterpart = model.counterpart()
    result = run(counterpart, draws=draws, chains=chains, seed=seed)
    textbook = counterpart.model if type(model).counterpart is Model.counterpart else model.to_pymc()
    return with_pointwise(
        to_tree(result, textbook, {model.outcome: np.array(model.observed)}), model, pointwise
    )
