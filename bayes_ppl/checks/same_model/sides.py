"""A model on other variables than its own: a subset, with the rest integrated out or held fixed."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from bayes_ppl.checks.collapse import collapse
from bayes_ppl.checks.conditionals.restricted import Case, Restricted
from bayes_ppl.checks.identity.residual import take
from bayes_ppl.checks.wrapped import Only, Wrapped
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.progress import progress
from bayes_ppl.core.protocols import LogDensity, Support
from bayes_ppl.derivation.derive import derive
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.space import Space

#: A closed form is costly if one point takes more than this many numbers of data, over all its evaluations.
_CHEAP = 10_000


class _Given(Restricted):
    """A model's density as a function of its other variables, with some held at one ``point``."""

    def __init__(self, inner: LogDensity, point: Values, near: Values) -> None:
        free = {name: name for name in inner.shapes if name not in point}
        super().__init__(inner, free, [Case({**take(near, [0]), **point})])
        self._near = near

    def gradient(self, values: Values) -> dict[str, Array] | None:
        slopes = self.inner.gradient(self.original(values))
        return slopes and {name: x for name, x in slopes.items() if name in self.shapes}

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        rows = rng.integers(len(self._near[self.names[0]]), size=size)
        return {name: self._near[name][rows] for name in self.shapes}


class Collapsed(Only):
    """A model with its ``latent`` variables integrated out in closed form, or else afresh at each point.

    ``near`` holds points of the whole model that it allows. Where ``derive`` refuses, the density is NaN.
    """

    def __init__(self, inner: LogDensity, latent: Collection[str], near: Values, seed: int) -> None:
        super().__init__(inner, [name for name in inner.shapes if name not in latent])
        self.latent, self.vectorised, self._near, self._seed = list(latent), False, near, seed
        self.refusals: list[str] = []
        try:
            self._closed: LogDensity | None = collapse(inner, self.latent, np.random.default_rng(seed))
        except DeriveError:
            self._closed = None
        self.methods = {"closed form"} if self._closed else set()
        self.data_size = self._closed.data_size if self._closed else self.data_size
        #: Whether only a few points can be afforded.
        self.costly = not self._closed or self.data_size > _CHEAP

    def evaluate(self, values: Values) -> tuple[Array, Array]:
        if self._closed:
            return self._closed.evaluate(values)
        size = len(values[self.names[0]])
        found = np.empty((2, size))
        with progress(f"integrating out {', '.join(self.latent):.60}", size) as advance:
            for row in range(size):
                found[:, row] = self._at({name: values[name][[row]] for name in self.names})
                advance(1)
        return found[0], found[1]

    def _at(self, point: Values) -> tuple[float, float]:
        given = _Given(self.inner, point, self._near)
        density, terms = given.evaluate({name: self._near[name] for name in self.latent})
        if not self.within_bounds(point)[0]:
            return -np.inf, 0.0
        if len(self.refusals) > 2 and not self.methods:
            return np.nan, np.inf
        try:
            derived = derive(given, seed=self._seed, progress=False, patience=0.1)
        except DeriveError as error:
            if not np.isfinite(density).any() and "no point was found" in str(error):
                return -np.inf, 0.0
            self.refusals.append(str(error))
            return np.nan, np.inf
        self.methods.add(derived.method)
        return derived.log_normaliser, terms[np.nanargmax(density)] + 2 * derived.error / self.epsilon


class Bounded(Wrapped):
    """A model with further ``supports``: bounds that a search has found, or the other model's ties.

    A point near a tie, such as shares that sum to 1.000001, is moved onto it: programs differ off it.
    """

    def __init__(self, inner: LogDensity, supports: Mapping[str, Support]) -> None:
        super().__init__(inner)
        self.shapes, self.supports = inner.shapes, {**inner.supports, **supports}
        self._ties = Space(self).ties

    def gradient(self, values: Values) -> dict[str, Array] | None:
        return self.inner.gradient(values)

    @np.errstate(all="ignore")
    def evaluate(self, values: Values) -> tuple[Array, Array]:
        moved, inside = dict(values), np.ones(len(values[self.names[0]]), dtype=bool)
        for name, chart in self._ties.items():
            moved[name] = chart.value(chart.free(values[name]))[0]
            sound = np.isfinite(moved[name]) & (
                np.abs(moved[name] - values[name]) <= 1 + np.abs(values[name])
            )
            inside &= sound.reshape(len(inside), -1).all(axis=1)
        density, terms = np.full(len(inside), -np.inf), np.zeros(len(inside))
        if inside.any():
            density[inside], terms[inside] = self.inner.evaluate(take(moved, np.flatnonzero(inside)))
        return np.where(density < np.inf, density, -np.inf), terms
