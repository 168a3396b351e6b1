"""The Metropolis proposals of the SMC sampler. All are built from particles, so none has a scale."""

from __future__ import annotations

import numpy as np

from bayes_ppl.core.inputs import Array

#: Degrees of freedom of each cluster: tails heavier than the target's keep particles from sticking there.
_DF = 6.0
_MOST_CLUSTERS = 12
#: The most particles that clusters are fitted to.
_FITTED = 2000


class Clusters:
    """A mixture of Student t's fitted to particles (columns), whose draws can hop between modes.

    Centres are seeded as in k-means++, so that a small, distant mode gets one of its own. Particles are
    then reassigned by density, so that each cluster takes the size and shape of its own mode.
    """

    def __init__(self, points: Array, rng: np.random.Generator) -> None:
        points = points[:, :: -(-points.shape[1] // _FITTED)]
        dimension, size = points.shape
        low, middle, high = np.sort(points, axis=1)[:, [size // 20, size // 2, -size // 20]].T[..., None]
        self._middle, self._unit = (
            middle,
            np.where(high > low, high - low, np.spacing(np.abs(middle) + 1e-150)),
        )
        standard = np.clip((points - middle) / self._unit, -1e50, 1e50)
        wanted = int(np.clip(size // (dimension * (dimension + 12)), 1, _MOST_CLUSTERS))
        self._fit(standard, _nearest_seed(np.arcsinh(standard), wanted, rng))
        for _ in range(2 * (wanted > 1)):
            self._fit(standard, np.argmax(self._terms(standard), axis=0))

    def _fit(self, standard: Array, labels: Array) -> None:
        member = (labels == np.flatnonzero(np.bincount(labels))[:, None]).astype(float)
        counts, dimension = member.sum(axis=1), len(standard)
        self._means = (member @ standard.T / counts[:, None])[..., None]
        deviations = (standard - self._means) * member[:, None]
        scatter = deviations @ deviations.mT
        # Small clusters borrow the spread of a typical one, and trust their correlations less.
        squares = np.diagonal(scatter, axis1=1, axis2=2)
        typical = np.sort(squares / counts[:, None], axis=0)[len(counts) // 2]
        extra = typical + squares * (dimension / counts[:, None] ** 2 + 1e-12) + 1e-30
        self._roots = np.linalg.cholesky(
            (scatter + extra[..., None] * np.eye(dimension)) / counts[:, None, None]
        )
        self._inverses = np.linalg.inv(self._roots)
        # Small modes are proposed more often than their share, as particles leave only as fast as that.
        self._weights = counts**0.75 / np.sum(counts**0.75)
        self._heights = np.log(self._weights) - np.log(np.diagonal(self._roots, axis1=1, axis2=2)).sum(axis=1)

    def _terms(self, standard: Array) -> Array:
        whitened = self._inverses @ (standard - self._means)
        distances = np.einsum("kdn,kdn->kn", whitened, whitened)
        return self._heights[:, None] - (_DF + len(standard)) / 2 * np.log(distances + _DF)

    def log_density(self, points: Array) -> Array:
        """Return the log density at each point, up to a constant."""
        terms = self._terms((points - self._middle) / self._unit)
        top = terms.max(axis=0)
        return top + np.log(np.exp(np.maximum(terms - top, -100)).sum(axis=0))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent points."""
        noise = rng.standard_normal((len(self._middle), size)) * np.sqrt(_DF / rng.chisquare(_DF, size))
        parts = np.split(noise, np.cumsum(rng.multinomial(size, self._weights))[:-1], axis=1)
        grouped = [
            mean + root @ part for mean, root, part in zip(self._means, self._roots, parts, strict=True)
        ]
        return self._middle + self._unit * np.concatenate(grouped, axis=1).take(rng.permutation(size), axis=1)


def _nearest_seed(points: Array, wanted: int, rng: np.random.Generator) -> Array:
    labels, nearest = np.zeros(points.shape[1], dtype=np.intp), np.full(points.shape[1], np.inf)
    seed = rng.integers(len(labels))
    for label in range(wanted):
        distances = np.square(points - points[:, seed, None]).sum(axis=0)
        labels[distances < nearest] = label
        nearest = np.minimum(nearest, distances)
        cumulative = nearest.cumsum()
        seed = np.searchsorted(cumulative, rng.random() * cumulative[-1])
    return labels


def jumps(now: Array, earlier: Array, rng: np.random.Generator) -> Array:
    """Return one symmetric step for each particle: a difference of two others (ter Braak, 2006).

    A step changes one coordinate, a few, or all. Whole differences carry particles between modes, and
    fractions of them explore within one. Some come from ``earlier``, hotter particles, and reach further.
    """
    dimension, size = now.shape
    kind, share, length = rng.random((3, size))
    pairs = rng.integers(size, size=(2, size))
    steps = now.take(pairs[0], axis=1) - now.take(pairs[1], axis=1)
    far = np.flatnonzero(kind < 0.2)
    steps[:, far] = np.subtract(
        *(earlier.take(rng.integers(earlier.shape[1], size=len(far)), axis=1) for _ in "ab")
    )
    moved = rng.random((dimension, size)) < np.select([share < 0.6, share < 0.9], [0, 1 / dimension], 1)
    moved[rng.integers(dimension, size=size), np.arange(size)] = True
    shrink = np.where(length < 0.6, 1, np.exp((0.6 - length) * 8) * 1.7 / np.sqrt(moved.sum(axis=0)))
    return np.where(moved, steps * shrink, 0)


def exchanged(points: Array, vectors: list[range], rng: np.random.Generator) -> Array:
    """Return ``points`` with two neighbouring entries swapped: in all ``vectors``, or else in one of them.

    An indicator can so move together with the values that belong to it. Places are counted from the end.
    """
    size, proposed = points.shape[1], points.copy()
    place, choice = rng.integers(1, max(map(len, vectors)), size), rng.integers(4 * len(vectors), size=size)
    for i, vector in enumerate(vectors):
        these = np.flatnonzero((place < len(vector)) & ((choice == i) | (choice >= len(vectors))))
        row = vector.stop - place[these]
        proposed[row, these], proposed[row - 1, these] = points[row - 1, these], points[row, these]
    return proposed
