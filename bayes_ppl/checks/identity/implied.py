"""The parameters that a log density implies, if it belongs to a known multivariate family."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_ppl.core.inputs import Array

#: A log density, up to a constant, of points given as rows.
type Density = Callable[[Array], Array]

#: Ranks to try for the error in a Hessian. One wrong entry of a covariance or a precision gives rank 2.
_RANKS = (1, 8, 32)
#: A whole Hessian takes the cube of its side in numbers, some seconds at this side.
_LARGEST_SIDE = 600
_BLOCK = 1 << 21


@dataclass(frozen=True, eq=False)
class Ellipse:
    """A multivariate Normal (``df`` infinite) or t. ``error`` is the relative error of the fit."""

    loc: Array
    scale: Array
    df: float
    error: float = 0.0


@np.errstate(all="ignore")
def fit_ellipse(
    density: Density, loc: Array, root: Array, noise: float, rng: np.random.Generator
) -> Ellipse | None:
    """Return the Normal or t that ``density`` is on the span of ``root`` about ``loc``, if it is either.

    With ``power = 1 / (df + rank)``, ``density ** (-2 power)`` is quadratic, as in the limit its log is.
    The fit is fastest when ``root`` is nearly the root of the true scale matrix.
    """
    rank, top = root.shape[1], density(loc[None])[0]

    def drop(z: Array) -> Array:
        return 2 * (top - density(loc + z @ root.T))

    def raised(drops: Array, power: float) -> Array:
        return np.expm1(power * drops) / power if power else drops

    tests = rng.standard_normal((8, rank))
    allowed = 8 * noise * (1 + (tests**2).sum(axis=1))
    along = np.array([drop(step * tests) for step in (-0.5, 1, 1.5)])

    def cubic(power: float) -> Array:
        """The part of each line that no parabola through the origin fits."""
        return np.array([0.5, 1, -0.5]) @ raised(along, power)

    power = 0.0
    if not (np.abs(cubic(0)) <= allowed).all():
        from scipy.optimize import brentq

        if not cubic(0)[0] * cubic(1 / rank)[0] < 0:
            return None
        power = brentq(lambda p: cubic(p)[0], 0, 1 / rank, xtol=1e-18)
        if not (np.abs(cubic(power)) <= allowed).all():
            return None
    found = _quadratic(lambda z: raised(drop(z), power), tests, allowed, np.abs(cubic(power)).max(), rng)
    if found is None:
        return None
    gradient, hessian, misfit = found
    curvatures = np.linalg.eigvalsh(hessian / 2)
    if not curvatures[0] > 0:
        return None
    centre = -np.linalg.solve(hessian, gradient)
    scale = 2 * np.linalg.inv(hessian) * (1 + power * gradient @ centre / 2) / (1 - power * rank)
    error = 10 * misfit * (1 + np.linalg.norm(centre)) / min(1, curvatures[0])
    return Ellipse(loc + root @ centre, root @ scale @ root.T, 1 / power - rank if power else np.inf, error)


def _quadratic(
    f: Density, tests: Array, allowed: Array, rounding: float, rng: np.random.Generator
) -> tuple[Array, Array, float] | None:
    """Return the gradient and Hessian at 0 of ``f``, which is 0 there, and their misfit at ``tests``.

    The Hessian is first sought as a multiple of the identity plus a matrix of low rank, whose range a few
    products with random vectors reveal.
    """
    size = tests.shape[1]
    axes, wanted = np.eye(size), f(tests)
    gradient = (f(axes) - f(-axes)) / 2
    for rank in (*(rank for rank in _RANKS if 4 * rank < size), size):
        if rank < size:
            sketch = np.linalg.qr(rng.standard_normal((size, rank)))[0].T
            products = _second_differences(f, sketch, axes)
            common = float(np.median(np.linalg.eigvalsh(products @ sketch.T)))
            basis = np.linalg.qr((products - common * sketch).T)[0].T
        elif size <= _LARGEST_SIDE:
            common, basis = 0.0, axes
        else:
            return None
        hessian = (
            common * axes + basis.T @ (_second_differences(f, basis, basis) - common * np.eye(rank)) @ basis
        )
        misfit = np.abs(tests @ gradient + ((tests @ hessian) * tests).sum(axis=1) / 2 - wanted)
        # A low rank must explain nearly all of the fault, however much the claim's own rounding may excuse.
        fault = np.abs(wanted - common * (tests**2).sum(axis=1) / 2).max()
        enough = rank == size or misfit.max() <= 1e-4 * fault + size * (30 * rounding + 1e-10)
        if enough and (misfit <= allowed).all():
            return gradient, hessian, float(misfit.max())
        if not np.isfinite(misfit).all():
            break
    return None


def _second_differences(f: Density, first: Array, second: Array) -> Array:
    """Return ``a @ hessian @ b`` for each row ``a`` of ``first`` and ``b`` of ``second``."""
    pairs = np.ones((len(first), len(second)), dtype=bool)
    i, j = np.nonzero(np.triu(pairs) if first is second else pairs)
    sums = np.zeros(pairs.shape)
    for rows in np.array_split(np.arange(len(i)), 1 + len(i) * first.shape[1] // _BLOCK):
        sums[i[rows], j[rows]] = f(first[i[rows]] + second[j[rows]])
    if first is second:
        sums[j, i] = sums[i, j]
    return np.nan_to_num(sums - f(first)[:, None] - f(second), nan=1e100, posinf=1e100, neginf=1e100)


@dataclass(frozen=True, eq=False)
class Natural:
    """Coefficients of sufficient statistics in the claim and in the model, and the ``error`` of each."""

    claimed: Array
    implied: Array
    error: Array


@np.errstate(all="ignore")
def fit_natural(statistics: Array, claim: Array, model: Array, noise: float) -> Natural | None:
    """Regress both log densities on an exponential family's ``statistics``; None unless both are of it."""
    kept = np.isfinite(statistics).all(axis=1) & np.isfinite(claim) & np.isfinite(model)
    if kept.sum() < statistics.shape[1] + 8:
        return None
    design, sides = (x[kept] - x[kept].mean(axis=0) for x in (statistics, np.column_stack([claim, model])))
    widths = design.std(axis=0)
    if not widths.all():
        return None
    inverse = np.linalg.pinv(design / widths, rtol=1e-12) / widths[:, None]
    fitted = inverse @ sides
    misfit = np.abs(design @ fitted - sides).max()
    if not misfit <= 8 * noise:
        return None
    return Natural(fitted[:, 0], fitted[:, 1], 10 * max(misfit, noise / 100) * np.abs(inverse).sum(axis=1))
