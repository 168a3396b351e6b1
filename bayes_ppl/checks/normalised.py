"""A claimed distribution must be one: the identity would take a missing constant for part of the evidence."""

from __future__ import annotations

import sys

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.scipy_adapters import Univariate


def require_valid(name: str, distribution: Distribution) -> None:
    """Refuse parameters that SciPy rejects, and a home-made density that does not integrate to one."""
    if any(np.isnan(end).any() for end in distribution.support()):
        raise InputError(
            f"the claim for {name} must have valid parameters; SciPy rejects those that it was given."
        )
    for part in distribution.each if isinstance(distribution, Stacked) else ():
        require_valid(name, part)
    if not isinstance(distribution, Univariate):
        return
    family = type(getattr(distribution.frozen, "dist", distribution.frozen))
    # ``make_distribution`` defines its classes on the fly, inside SciPy.
    if family.__module__.startswith("scipy") and hasattr(sys.modules[family.__module__], family.__name__):
        return
    drawn = np.sort(distribution.draw(np.random.default_rng(0), (15, *distribution.shape)), axis=0)
    total, error = (_sum if distribution.discrete else _integral)(distribution, drawn[[0, 7, -1]])
    wrong = np.abs(total - 1) > 1e-6 + 10 * error
    if np.any(wrong):
        raise InputError(
            f"the density claimed for {name} must integrate to 1; got {np.extract(wrong, total)[0]:.7g}."
        )


def _sum(distribution: Distribution, drawn: Array) -> tuple[Array, Array]:
    reach = int(min(20 * np.max(drawn[2] - drawn[0]) + 100, 100_000))
    terms = distribution.pdf(
        drawn[1] + np.arange(-reach, reach + 1).reshape(-1, *[1] * len(distribution.shape))
    )
    return terms.sum(axis=0), reach * (terms[0] + terms[-1])


def _integral(distribution: Distribution, drawn: Array) -> tuple[Array, Array]:
    """Map the four pieces that three draws mark off onto (0, 1); an infinite one through t / (1 - t)."""
    from scipy.integrate import quad_vec

    low, high = distribution.support()
    edges = np.stack(np.broadcast_arrays(low, *drawn, high))
    near, far = edges[[1, 1, 2, 3]], edges[[0, 2, 3, 4]]
    endless = np.isinf(far)
    length = np.where(endless, np.sign(far) * (drawn[2] - drawn[0]), far - near)

    def density(t: float) -> Array:
        step, stretch = np.where(endless, t / (1 - t), t), np.where(endless, (1 - t) ** -2, 1)
        values = distribution.pdf(near + step * length) * np.abs(length) * stretch
        return np.nan_to_num(values, posinf=0).sum(axis=0)

    return quad_vec(density, 0, 1 - 1e-12, epsrel=1e-8, limit=50)
