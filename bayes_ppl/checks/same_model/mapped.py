"""A model over another's variables, through a map whose Jacobian and inverse are found numerically."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from bayes_ppl.checks.identity.residual import take
from bayes_ppl.checks.wrapped import Only
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity, Support
from bayes_ppl.derivation.space import Space

type Function = Callable[[Values], Array]

#: Past this many coordinates a map's Jacobian is too dear for more than a few points; past the next, for any.
_CHEAP, _MOST_MAPPED = 40, 1000
#: The step for derivatives, in posterior sds. Its fourth power is about the error of the Jacobian.
_STEP = 2e-3
#: A search whose log Jacobian has fallen by this much has run into the edge of the map's range.
_FLATTENED = 6
#: Past this log or logit, floats may be too sparse for a search to reach its goal.
_LIMIT = 22
_NEWTON_STEPS = 40


class Mapped(Only):
    """The density of ``inner`` over the variables of ``source``, with the Jacobian.

    ``copies`` names the source of each inner variable that is the same numbers, and ``functions`` give all of
    them. The others stand in for the variables that are not copied. ``near`` holds typical points of the
    source. Derivatives are taken in the free coordinates of both, which is right under any constraint.
    """

    def __init__(
        self,
        inner: LogDensity,
        source: LogDensity,
        functions: Mapping[str, Function],
        copies: Mapping[str, str],
        near: Values,
    ) -> None:
        super().__init__(inner, ())
        self.shapes, self.dims, self.coords = source.shapes, source.dims, source.coords
        self.functions, self.copies, self.supports = functions, copies, dict(source.supports)
        for name, own in copies.items():
            support = inner.supports.get(name, Support())
            ends = (np.broadcast_to(end, (1, *inner.shapes[name])) for end in (support.lower, support.upper))
            lower, upper = (self._uncopied(name, end)[0] for end in ends)
            self.supports[own] = dataclasses.replace(support, lower=lower, upper=upper)
        change = (
            [name for name in source.names if name not in copies.values()],
            [name for name in inner.names if name not in copies],
        )
        #: The discrete variables that are functions of others, whose inverse ``recoding`` searches for.
        self.recoded = [name for name in change[1] if name in inner.discrete]
        self.replaced, self.moved = (
            [name for name in names if name not in model.discrete]
            for names, model in zip(change, (source, inner), strict=True)
        )
        sizes = [
            Space(Only(*each)).size if each[1] else 0
            for each in ((source, self.replaced), (inner, self.moved))
        ]
        if sizes[0] != sizes[1] or sizes[1] > _MOST_MAPPED:
            raise InputError(
                f"the mapping must be one to one, on at most {_MOST_MAPPED:,} free continuous numbers; got "
                f"{sizes[1]:,} in {', '.join(change[1]):.200} from {sizes[0]:,} in "
                f"{', '.join(change[0]) or 'no variable of its own':.200}."
            )
        self.costly, self._near = sizes[1] > _CHEAP, near
        if self.moved:
            self._from, self._to = Space(Only(source, self.replaced)), Space(Only(inner, self.moved))
            spread = np.subtract(*np.quantile(self._from.free(near), [0.75, 0.25], axis=0))
            self.vectorised, self._spread = False, np.where(spread > 0, spread, 1.0)
            self._require_one_to_one({name: x[:: 8 if self.costly else 1] for name, x in near.items()})

    def _require_one_to_one(self, values: Values) -> None:
        signs = np.linalg.slogdet(np.nan_to_num(self._slopes(self._from.free(values), values)[0]))[0]
        if not signs.any() or (signs.min() < 0 < signs.max()):
            raise InputError(
                f"the mapping must be one to one, and stay within the bounds of {', '.join(self.moved)}; "
                f"got a Jacobian that is 0, or changes sign, over {', '.join(self.replaced)}."
            )

    def _uncopied(self, name: str, x: Array) -> Array:
        """Return values of a copied variable in the shape and order of its source."""
        own, shape = self.copies[name], self.shapes[self.copies[name]]
        places = self.functions[name]({own: np.arange(x[0].size).reshape(1, *shape)})
        return x.reshape(len(x), -1)[:, np.argsort(places, axis=None)].reshape(len(x), *shape)

    def start(self, rng: np.random.Generator) -> Values:
        return {name: self._near[name][0] for name in self.shapes}

    def forward(self, values: Values) -> dict[str, Array]:
        """Return the inner model's variables."""
        return {name: function(values) for name, function in self.functions.items()}

    @np.errstate(all="ignore")
    def _image(self, u: Array, values: Values) -> Array:
        """Return the coordinates of the moved variables, where the replaced ones have coordinates ``u``."""
        known = {**values, **self._from.natural(u)[0]}
        return self._to.free({name: self.functions[name](known) for name in self.moved})

    @np.errstate(all="ignore")
    def _slopes(self, u: Array, values: Values) -> tuple[Array, Array]:
        """Return the Jacobian matrix at each point by differences of fourth order, over two lengths."""
        size = self._from.size
        logged = self._from.interval.bounded | self._from.tied
        unit = np.where(logged, np.clip(self._spread, 0.1, 1), np.maximum(self._spread, 1e-3 * np.abs(u)))
        steps = 2.0 ** np.round(np.log2(_STEP * unit)) + 0 * u
        repeated = take(values, np.repeat(np.arange(len(u)), size))

        def difference(length: int) -> Array:
            shift = length * steps[:, :, None] * np.eye(size)
            ends = (self._image((u[:, None] + s * shift).reshape(-1, size), repeated) for s in (1, -1))
            return np.subtract(*ends).reshape(shift.shape) / (2 * length * steps[:, :, None])

        one, two, four = map(difference, (1, 2, 4))
        return (4 * one - two) / 3, (4 * two - four) / 3

    @np.errstate(all="ignore")
    def evaluate(self, values: Values) -> tuple[Array, Array]:
        image = self.forward(values)
        density, terms = self.inner.evaluate(image)
        # Beyond the source's own bounds a map need not be one to one: a negative sd has a square too.
        for name in self.discrete.difference(self.copies.values()):
            density = np.where(self.supports[name].holds(values[name]), density, -np.inf)
        if not self.moved:
            return density, terms
        u = self._from.free(values)
        density = np.where(np.isnan(u).any(axis=1), -np.inf, density)
        # A value that has been rounded onto a bound, as expit(40) is, says nothing.
        density = np.where(np.isinf(self._to.free(image)).any(axis=1), np.nan, density)
        rows = np.flatnonzero(np.isfinite(density))
        for part in (
            np.array_split(rows, 1 + len(rows) * self._from.size**2 // 2_000_000) if len(rows) else ()
        ):
            own = take(values, part)
            fine, coarse = (np.linalg.slogdet(slopes)[1] for slopes in self._slopes(u[part], own))
            charts = self._to.natural(self._image(u[part], own))[1] - self._from.natural(u[part])[1]
            known = np.isfinite(fine + coarse + charts)
            density[part] += np.where(known, fine + charts, 0)
            terms[part] += np.where(known, np.abs(charts) + 8 * np.abs(fine - coarse) / self.epsilon, np.inf)
        return density, terms

    @np.errstate(all="ignore")
    def backward(self, wanted: Values) -> tuple[Values, Array, Array]:
        """Return points that map to the inner model's points ``wanted``, found by Newton's method.

        Also return which of those were reached, and which were not because they lie beyond the map's range.
        """
        size = len(wanted[self.inner.names[0]])
        values = take(self._near, np.arange(size) % len(self._near[self.names[0]]))
        values |= {own: self._uncopied(name, wanted[name]) for name, own in self.copies.items()}
        if not self.moved:
            return values, np.ones(size, dtype=bool), np.zeros(size, dtype=bool)
        u, goal = self._from.free(values), self._to.free(wanted)
        unit = 1e-6 * np.abs(goal) + np.nan_to_num(np.nanstd(self._image(u, values), axis=0)) + 1e-100
        logged, reach = self._from.interval.bounded | self._from.tied, np.ones((size, 1))

        def distance(u: Array) -> Array:
            return np.nan_to_num(np.linalg.norm((goal - self._image(u, values)) / unit, axis=1), nan=np.inf)

        def steepness(u: Array) -> Array:
            return np.linalg.slogdet(np.nan_to_num(self._slopes(u, values)[0]))[1]

        gap, begun = distance(u), u.copy()
        for _ in range(_NEWTON_STEPS):
            if not len(rows := np.flatnonzero(gap > 1e-6)):
                break
            own = take(values, rows)
            slopes = np.nan_to_num(self._slopes(u[rows], own)[0], posinf=0, neginf=0)
            slopes[np.linalg.slogdet(slopes)[0] == 0] = np.eye(u.shape[1])
            step = np.linalg.solve(slopes.mT, (goal[rows] - self._image(u[rows], own))[..., None])[..., 0]
            tried = u.copy()
            tried[rows] += (
                reach[rows] * step / np.max(np.abs(step) * logged / 3, axis=1, keepdims=True, initial=1)
            )
            better = (now := distance(tried)) < gap
            u[better], gap[better] = tried[better], now[better]
            reach = np.where(better[:, None], np.minimum(4 * reach, 1), reach / 4)
        # Floating point ends the search too, but abruptly: halfway there, the map has not yet flattened.
        blocked = (gap > 1e-3) & (steepness((begun + u) / 2) < steepness(begun) - _FLATTENED)
        unresolved = (logged & (np.abs(u) > _LIMIT)).any(axis=1) | (
            self._to.interval.bounded & (np.abs(goal) > _LIMIT)
        ).any(axis=1)
        return values | self._from.natural(u)[0], (gap <= 1e-3) | (unresolved & ~blocked), blocked
