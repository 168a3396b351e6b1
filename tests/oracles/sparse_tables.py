"""Small tables of mostly-zero features, and ``GaussianNB``'s accuracy on them beside scikit-learn's."""

from __future__ import annotations

import numpy as np
from sklearn import naive_bayes

from bayes_ppl.core.inputs import Array
from bayes_ppl.naive_bayes import GaussianNB

#: Amounts that one class alone shows; amounts at varied rates; counts; flags; two measurements among noise.
KINDS = ("own", "varied", "counts", "flags", "noise")
_SCORED = 400


def table(kind: str, width: int, y: Array, rng: np.random.Generator) -> Array:
    """Return a row for each of the classes ``y``."""
    shape, each = (len(y), width), (y.max() + 1, width)
    if kind == "own":
        return (
            (np.arange(width) % each[0] == y[:, None])
            * (rng.random(shape) < 0.25)
            * rng.exponential(1, shape)
        )
    if kind == "varied":
        return (rng.random(shape) < rng.beta(0.3, 3, each)[y]) * rng.lognormal(size=shape)
    if kind == "counts":
        return rng.poisson(rng.gamma(0.3, 0.6, each)[y])
    if kind == "flags":
        return rng.binomial(1, rng.uniform(0, 0.25, each)[y])
    X = (rng.random(shape) < 0.08) * rng.exponential(1, shape)
    X[:, :2] = rng.normal(1.5 * y[:, None], 1, (len(y), 2))
    return X


def gaps(
    kind: str,
    width: int,
    classes: int,
    rows: int,
    *,
    tables: int,
    rng: np.random.Generator,
    decades: float = 0,
) -> Array:
    """Return our accuracy on new rows less scikit-learn's, with units that span so many ``decades``."""
    y, found = np.arange(rows + _SCORED) % classes, []
    for _ in range(tables):
        X = table(kind, width, y, rng) * 10 ** rng.uniform(0, decades, width)
        if X[:rows].var(axis=0).any():
            fits = (each().fit(X[:rows], y[:rows]) for each in (GaussianNB, naive_bayes.GaussianNB))
            found.append(np.subtract(*(np.mean(fit.predict(X[rows:]) == y[rows:]) for fit in fits)))
    return np.array(found)
