"""The terms of a PyMC model's density at each draw, as ArviZ's ``loo`` and ``psense`` read them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.graph import NUMPY, Batched, labels
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.tree import to_tree

if TYPE_CHECKING:
    import xarray as xr


def pointwise_groups(model: pm.Model, draws: xr.DataTree) -> xr.DataTree:
    """Return ``log_likelihood``, ``log_prior`` and ``observed_data`` for a ``posterior`` group."""
    points = {v: v.type() for v in model.free_RVs}
    data = {v: model.rvs_to_values[v] for v in model.observed_RVs}
    terms = internals.stabilised(internals.log_terms(data | points))
    lead, arrays = (draws.sizes["chain"], draws.sizes["draw"]), [draws[v.name].to_numpy() for v in points]
    found = Batched(list(points.values()), terms)(*(x.reshape(-1, *x.shape[2:]) for x in arrays))
    by_name = {v.name: x.reshape(*lead, *x.shape[1:]) for v, x in zip(data | points, found, strict=True)}
    observed: dict[str, Array] = {v.name: np.atleast_1d(x.eval(mode=NUMPY)) for v, x in data.items()}
    dims, coords = labels(model, observed=True)
    tree = to_tree({"observed_data": observed}, dims, coords)
    # The term of a vector whose elements are tied has fewer axes than the vector.
    kept = {name: dims[name][: x.ndim - 2] for name, x in by_name.items() if name in dims}
    groups = {"log_likelihood": data, "log_prior": points}
    tree.update(
        to_tree({k: {v.name: by_name[v.name] for v in own} for k, own in groups.items()}, kept, coords)
    )
    return tree
