"""A PyMC model as SMC sees it: a prior to draw from, and two log densities of points in real space."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pymc as pm
from pytensor.graph import clone_replace
from pytensor.graph.basic import Variable
from pytensor.tensor.random.op import RandomVariable

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.density import LogJoint
from bayes_ppl.backends.pymc.graph import Batched, shape_function
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.protocols import SamplerError


class Target:
    """PyMC's log prior and log likelihood at points given as the columns of a matrix.

    Continuous variables are on PyMC's unconstrained scale. A discrete variable is the floor of its
    coordinate, so its density is a histogram, and one kind of proposal serves every variable.
    """

    def __init__(self, model: pm.Model) -> None:
        self._model, self._free = model, list(model.free_RVs)
        values = [model.rvs_to_values[variable] for variable in self._free]
        self._whole = [value in model.discrete_value_vars for value in values]
        self._shapes = shape_function(self._free)()

        terms = [term.sum() for term in model.logp(vars=self._free, jacobian=True, sum=False)]
        # Each discrete variable is vetted before any term that may use it as an index.
        alone = [term for term, whole in zip(terms, self._whole, strict=True) if whole]
        rest = [term for term, whole in zip(terms, self._whole, strict=True) if not whole]
        in_order = [*alone, *([sum(rest)] if rest else []), model.datalogp]
        self._terms = [Batched(values, internals.stabilised([term])) for term in in_order]

        self._natural = Batched(values, model.replace_rvs_by_values(self._free))
        self._points = [variable.type() for variable in self._free]
        transforms = [model.rvs_to_transforms[variable] for variable in self._free]
        unconstrained = [
            transform.forward(variable, *variable.owner.inputs) if transform else variable
            for variable, transform in zip(self._free, transforms, strict=True)
        ]
        self._unconstrained = self._of_points(unconstrained)
        self._layout = shape_function(unconstrained)()
        sizes = [int(np.prod(shape)) for shape in self._layout]
        self._cuts = np.cumsum([0, *sizes]).tolist()
        #: Which coordinates belong to discrete variables.
        self.discrete = np.repeat(self._whole, sizes)
        #: The coordinates of each vector variable, if one of them is discrete.
        self.vectors = [range(*self._cuts[i : i + 2]) for i, s in enumerate(self._layout) if len(s) == 1]
        if not any(len(vector) > 1 and self.discrete[vector[0]] for vector in self.vectors):
            self.vectors = []

    def _of_points(self, outputs: Sequence[Variable]) -> Batched:
        swaps = dict(zip(self._free, self._points, strict=True))
        return Batched(self._points, clone_replace(list(outputs), swaps))

    def _values(self, points: Array) -> list[Array]:
        parts = (points[low:high].T for low, high in zip(self._cuts, self._cuts[1:], strict=False))
        return [
            (np.floor(np.clip(part, -(2**53), 2**53)) if whole else part).reshape(len(part), *shape)
            for part, whole, shape in zip(parts, self._whole, self._layout, strict=True)
        ]

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Return the log prior and the log likelihood; both are ``-inf`` where either is not finite."""
        alive = np.flatnonzero(np.isfinite(points).all(axis=0))
        terms, values = np.zeros((len(self._terms), points.shape[1])), self._values(points[:, alive])
        for term, function in zip(terms, self._terms, strict=True):
            if alive.size:
                (found,) = function(*values)
                term[alive], finite = found, np.isfinite(found)
                if not finite.all():
                    alive, values = alive[finite], [value[finite] for value in values]
        prior, likelihood = np.full((2, points.shape[1]), -np.inf)
        prior[alive], likelihood[alive] = terms[:-1, alive].sum(axis=0), terms[-1, alive]
        return prior, likelihood

    def variables(self, points: Array) -> dict[str, Array]:
        """Return each variable on its own scale, with a leading axis over the points."""
        return dict(zip((v.name for v in self._free), self._natural(*self._values(points)), strict=True))

    def draw_prior(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent points from the prior."""
        plain = all(isinstance(variable.owner.op, RandomVariable) for variable in self._free)
        draws = self._all_at_once(size, rng) if plain else None
        draws = draws or self._joint.draw_prior(size, rng)
        if draws is None:
            raise SamplerError(
                "SMC starts from the prior, and PyMC cannot draw from this one; replace any Flat or other "
                "improper prior with a wide proper one."
            )
        parts = self._unconstrained(*(draws[variable.name] for variable in self._free))
        points = np.concatenate([part.reshape(size, -1).T for part in parts], dtype=float)
        points[self.discrete] += rng.random((self.discrete.sum(), size))
        return np.ascontiguousarray(points)

    @cached_property
    def _joint(self) -> LogJoint:
        return LogJoint(self._model)

    @cached_property
    def _parameters(self) -> list[Batched]:
        return [self._of_points(variable.owner.op.dist_params(variable.owner)) for variable in self._free]

    @np.errstate(all="ignore")
    def _all_at_once(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        """Draw each variable in turn with its own generator function; None if one has none."""
        draws = [np.zeros((size, *shape)) for shape in self._shapes]
        for i, (variable, shape) in enumerate(zip(self._free, self._shapes, strict=True)):
            op = variable.owner.op
            try:
                batch = (size, *shape[: len(shape) - op.ndim_supp])
                draws[i] = np.asarray(op.rng_fn(rng, *self._parameters[i](*draws), batch))
            except (NotImplementedError, ValueError):
                return None
        return {variable.name: draw for variable, draw in zip(self._free, draws, strict=True)}
