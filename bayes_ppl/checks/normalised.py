"""A claimed distribution must be one: the identity would take a missing constant for part of the evidence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.table import factor
from bayes_ppl.distributions.composite import PerDraw, Stacked
from bayes_ppl.distributions.families import is_family
from bayes_ppl.distributions.multivariate import MultivariateNormal
from bayes_ppl.distributions.scipy_adapters import Frozen, Univariate, adapt, is_built_in

#: Draws behind the integral of a multivariate density, and as many again for every 20 dimensions.
_DRAWS = 1000
#: Up to this many dimensions, a Normal density is recognised and integrated exactly.
_MOST_EXACT = 30
#: An integral with a larger standard error, in logs, shows nothing.
_COARSEST = 0.2
#: A Monte Carlo integral may be off by this many standard errors, and below that it is as good as exact.
_ERRORS, _EXACT = 6, 1e-5


def has_invalid_parameters(distribution: Distribution) -> bool:
    """Return whether parameters are NaN, or such as SciPy rejects."""
    if isinstance(distribution, Stacked):
        return any(map(has_invalid_parameters, distribution.each))
    arrays = [x for x in distribution.parameters().values() if isinstance(x, float | np.ndarray)]
    if any(np.isnan(x).any() for x in (*distribution.support(), *arrays)):
        return True
    if not is_family(distribution):
        return False
    # Our own families take any numbers, and show bad ones in their draws.
    try:
        with np.errstate(all="ignore"):
            drawn = distribution.draw(np.random.default_rng(0), distribution.shape)
            return bool(
                np.isnan(distribution.logpdf(drawn)).any() or np.any(drawn < distribution.support()[0])
            )
    except ValueError:
        return True


def require_valid(name: str, distribution: Distribution) -> None:
    """Refuse invalid parameters, and a home-made density of one number that does not integrate to one."""
    if has_invalid_parameters(distribution):
        raise InputError(
            f"the claim for {name} must have valid parameters; got some that are NaN or out of range."
        )
    for part in _home_made(distribution):
        if not part.event_ndim:
            require_normalised(name, part)


@np.errstate(all="ignore")
def require_normalised(name: str, distribution: Distribution) -> float:
    """Refuse a home-made density that does not integrate to one; return the log error that may remain."""
    hidden = 0.0
    for part in _home_made(distribution):
        rng = np.random.default_rng(0)
        if part.event_ndim:
            total, error = (_mass if part.discrete else _bridge)(part, rng)
            if not error < _COARSEST:
                raise InputError(
                    f"the density claimed for {name} must integrate to 1, which could not be checked from "
                    "its draws; write it with SciPy's distributions."
                )
            wrong = np.abs(np.log(total)) > 1e-6 + _ERRORS * error
            hidden = max(hidden, float(_ERRORS * error))
        else:
            drawn = np.sort(part.draw(rng, (15, *part.shape)), axis=0)
            total, error = (_sum if part.discrete else _integral)(part, drawn[[0, 7, -1]])
            wrong = np.abs(total - 1) > 1e-6 + 10 * error
        if np.any(wrong):
            digits = 6 if np.max(error) < 1e-4 else 3
            raise InputError(
                f"the density claimed for {name} must integrate to 1; got "
                f"{factor(np.extract(wrong, total)[0], digits)}. Include every constant, and any determinant."
            )
    return hidden if hidden > _EXACT else 0.0


def _home_made(distribution: Any) -> Iterator[Distribution]:
    """Yield the parts of a distribution whose density the user wrote."""
    if isinstance(distribution, Stacked | PerDraw):
        for part in distribution.each:
            yield from _home_made(part)
    elif not isinstance(distribution, Univariate | Frozen):
        if not type(distribution).__module__.startswith("bayes_ppl."):
            yield distribution
    elif not is_built_in(frozen := distribution.frozen):
        # A mixture or a transform of SciPy's is normalised if what it is made from is.
        inner = [frozen._dist] if hasattr(frozen, "_dist") else getattr(frozen, "components", [])
        if inner and type(frozen).__module__.startswith("scipy."):
            for part in inner:
                yield from _home_made(adapt("", part))
        else:
            yield distribution


def _log_density(distribution: Distribution, rows: Array) -> Array:
    terms = np.reshape(distribution.logpdf(rows.reshape(-1, *distribution.shape)), (len(rows), -1))
    return np.nan_to_num(terms.sum(axis=1), nan=-np.inf, neginf=-np.inf)


def _mass(distribution: Distribution, rng: np.random.Generator) -> tuple[Any, Any]:
    """Hold the probability claimed for a set of draws against how often other draws fall in that set."""
    rows = distribution.draw(rng, (20 * _DRAWS, *distribution.shape)).reshape(20 * _DRAWS, -1)
    distinct, which = np.unique(rows, axis=0, return_inverse=True)
    chosen = np.unique(which[: 2 * _DRAWS])
    hits = np.isin(which[2 * _DRAWS :], chosen)
    total = np.exp(_log_density(distribution, distinct[chosen])).sum() / hits.mean()
    return total, np.sqrt((1 - hits.mean() + 1 / len(hits)) / hits.sum())


def _bridge(distribution: Distribution, rng: np.random.Generator) -> tuple[Any, Any]:
    """Return the integral and the standard error of its log, by bridge sampling from a fitted Normal.

    The work is done in the subspace that the draws span: shares sum to one, and matrices may be symmetric.
    """
    size = _DRAWS * (1 + int(np.prod(distribution.shape)) // 20)
    fitting, rows = distribution.draw(rng, (2 * size, *distribution.shape)).reshape(2, size, -1)
    centre, widths = fitting.mean(axis=0), np.where(fitting.std(axis=0) > 0, fitting.std(axis=0), 1)
    _, lengths, axes = np.linalg.svd((fitting - centre) / widths / np.sqrt(size), full_matrices=False)
    lengths, axes = lengths[lengths > 1e-7], axes[lengths > 1e-7]
    root, rank = (axes * lengths[:, None] * widths).T, len(lengths)
    z, logs = (rows - centre) / widths @ axes.T / lengths, _log_density(distribution, rows)

    normal = _normal_through(z, logs) or MultivariateNormal(np.zeros(rank), np.eye(rank))
    proposed = normal.draw(rng, z.shape)
    up = _log_density(distribution, centre + proposed @ root.T) - normal.logpdf(proposed)
    down = logs - normal.logpdf(z)
    middle = np.median(down)
    weights = np.array([1 / (1 + np.exp(middle - up)), 1 / (1 + np.exp(down - middle))])
    means = weights.mean(axis=1)
    error = np.sqrt((weights.var(axis=1) / means**2).sum() / size)
    # On a subspace, volume is measured either within it, as a singular Normal does, or over the free
    # elements alone, as a Dirichlet does.
    free = linalg.qr(root.T, mode="r", pivoting=True)[1][:rank]
    volumes = np.log(np.linalg.svd(root, compute_uv=False)).sum(), np.linalg.slogdet(root[free])[1]
    return np.exp(min((middle + np.log(means[0] / means[1]) + v for v in volumes), key=abs)), error


def _normal_through(z: Array, logs: Array) -> MultivariateNormal | None:
    """Return the Normal whose log density is ``logs`` at ``z``, up to a constant, if there is one."""
    rank = z.shape[1]
    if rank > _MOST_EXACT or not np.isfinite(logs).all():
        return None
    i, j = np.triu_indices(rank)
    design = np.column_stack([np.ones(len(z)), z, z[:, i] * z[:, j]])
    fitted = np.linalg.lstsq(design, logs)[0]
    half = np.zeros((rank, rank))
    half[i, j] = -fitted[1 + rank :]
    if np.abs(design @ fitted - logs).max() > 1e-4 or np.linalg.eigvalsh(half + half.T)[0] <= 0:
        return None
    covariance = np.linalg.inv(half + half.T)
    return MultivariateNormal(covariance @ fitted[1 : 1 + rank], np.linalg.cholesky(covariance))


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
