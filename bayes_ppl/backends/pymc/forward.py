"""Data sets simulated by a PyMC model's own random variables, sharing nothing with the exact side."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pymc as pm
from pymc.distributions.transforms import _default_transform
from pymc.pytensorf import reseed_rngs
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from bayes_ppl.backends.pymc.graph import NUMPY, Batched, shape_function
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Model


class Forward:
    """Draws ``outputs`` given ``inputs``, one point a call. NumPy does the work, so nothing is compiled."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._inputs = inputs
        self._function = pm.compile(inputs, outputs, mode=NUMPY, random_seed=False, on_unused_input="ignore")
        shared = self._function.get_shared()
        self._generators = [v for v in ancestors(outputs) if isinstance(v.type, RandomType) and v in shared]

    def seed(self, rng: np.random.Generator) -> None:
        """Make the next draws depend on ``rng`` alone."""
        reseed_rngs(self._generators, int(rng.integers(2**63)))

    def __call__(self, *point: Array) -> list[Array]:
        return self._function(
            *(np.asarray(x, dtype=v.dtype) for x, v in zip(point, self._inputs, strict=True))
        )


def require_drawable(pymc_model: pm.Model) -> None:
    """Refuse a model whose forward simulation would not follow its density."""
    if pymc_model.potentials:
        raise InputError(
            "the PyMC model must have no Potential, as simulation from the prior would ignore it; "
            f"got {pymc_model.potentials[0].name!r}. Write that term as a distribution."
        )
    for variable in pymc_model.free_RVs:
        if isinstance(variable.owner.op, pm.Flat | pm.HalfFlat):
            raise InputError(
                f"the prior must be proper, so that it can be drawn from; got a flat prior on "
                f"{variable.name}. Give it a wide Normal or HalfNormal."
            )
        transform = pymc_model.rvs_to_transforms[variable]
        if transform and type(transform) is not type(_default_transform(variable.owner.op, variable)):
            raise InputError(
                "every variable must keep its default transform, as simulation from the prior would ignore "
                f"a constraint; got {transform.name!r} on {variable.name}. Write it into the distributions."
            )


def simulator(model: Model, values: Values | None, rng: np.random.Generator) -> Callable[[int, int], Array]:
    """Return a function from ``start, stop`` to data sets for those rows of ``values``, or for the prior."""
    pymc_model = model.to_pymc()
    outcome, free = pymc_model[model.outcome], pymc_model.free_RVs
    op = outcome.owner.op
    if values is None:
        require_drawable(pymc_model)
    columns = [] if values is None else [values[variable.name] for variable in free]

    if columns and isinstance(op, RandomVariable):
        # The parameters of a plain distribution can be worked out for many draws at once.
        parameters, shape = Batched(free, op.dist_params(outcome.owner)), shape_function([outcome])()[0]

        def simulate(start: int, stop: int) -> Array:
            size = (stop - start, *shape[: len(shape) - op.ndim_supp])
            return op.rng_fn(rng, *parameters(*(column[start:stop] for column in columns)), size)
    else:
        forward = Forward(free if columns else [], [outcome])
        forward.seed(rng)

        def simulate(start: int, stop: int) -> Array:
            return np.stack([forward(*(column[i] for column in columns))[0] for i in range(start, stop)])

    return lambda start, stop: model.as_recorded(_as_observed(model.observed, simulate(start, stop)), rng)


def _as_observed(observed: Array, simulated: Array) -> Array:
    """Lay data sets out like the real one, whether PyMC observes every place or only those not missing."""
    present = ~np.isnan(observed.ravel())
    rows = simulated.reshape(len(simulated), -1)
    if present.all():
        return rows.astype(float, copy=False).reshape(-1, *observed.shape)
    data = np.full((len(rows), observed.size), np.nan)
    data[:, present] = rows[:, present] if rows.shape[1] == observed.size else rows
    return data.reshape(-1, *observed.shape)
