"""An approximation as independent factors, each a function of independent standard Normal scores."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl import backends
from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.conditionals.restricted import Joined
from bayes_ppl.checks.conditionals.update import distribution_for, is_vector
from bayes_ppl.checks.identity.check import require_same_variables
from bayes_ppl.checks.identity.residual import flat, take
from bayes_ppl.checks.normalised import require_normalised
from bayes_ppl.checks.result import Fault
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.distributions.composite import PerDraw, Stacked
from bayes_ppl.distributions.families import family_of

#: A discrete element is summed over if all but this much of its probability lies on this many values.
_TAIL, _MOST_VALUES = 1e-12, 2000
#: A support this short is taken whole, as the optimum may favour a value that the claim all but rules out.
_SHORT = 200
#: Past this score, a probability cannot be told from 1.
FURTHEST = 7.5
#: SciPy's Sobol sequence has this many dimensions.
_MOST_SOBOL = 21_201
#: A sparse Dirichlet's shares underflow. Each break of its stick takes at least this much.
_LEAST_SHARE = 1e-280


def read(model: Any, q: Any) -> tuple[LogDensity, Joint]:
    """Return the model's density and the approximation, in the same variables."""
    density = backends.log_density(model)
    if isinstance(q, Mapping) and not isinstance(q, Joint):
        groups = [key for key, item in q.items() if isinstance(key, tuple) and is_vector(item)]
        if unknown := [name for group in groups for name in group if name not in density.shapes]:
            raise InputError(
                f"q must name free variables ({', '.join(density.names):.300}); got {unknown[0]!r}."
            )
        density = Joined(density, groups) if groups else density
        q = {", ".join(key) if key in groups else key: item for key, item in q.items()}
        q = {k: distribution_for(k, x, density.shapes[k]) if k in density.shapes else x for k, x in q.items()}
    claim = as_joint(q, dims=density.dims, coords=density.coords)
    require_same_variables(density, claim)
    drawn = claim.draw(1, np.random.default_rng(0))
    for name in claim.factors:
        require_normalised(name, factor := claim.given(name, drawn))
        if factor.discrete != (whole := name in density.discrete):
            kind = "discrete" if whole else "continuous"
            raise InputError(f"the factor of {name} must be {kind}, as the variable is in the model.")
    return density, claim


def _shares(z: Array, concentration: Array) -> Array:
    """Break the stick, the smallest shares first, so that what is left never underflows."""
    order = np.broadcast_to(np.argsort(concentration, axis=-1), z.shape)
    rising = np.sort(concentration, axis=-1)
    own, later = rising[..., :-1], np.cumsum(rising[..., :0:-1], axis=-1)[..., ::-1]
    # What is left is found on its own, as one less a share would lose its digits.
    left = special.betaincinv(later, own, special.ndtr(-z[..., :-1]))
    shares = np.cumulative_prod(left, axis=-1, include_initial=True)
    shares[..., :-1] *= np.maximum(special.betaincinv(own, later, special.ndtr(z[..., :-1])), _LEAST_SHARE)
    shares = np.maximum(shares / shares.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
    return np.take_along_axis(shares, np.argsort(order, axis=-1), axis=-1)


def _wishart(z: Array, df: Array, scale: Array) -> Array:
    """Bartlett's decomposition."""
    triangle, index = np.tril(z), np.arange(z.shape[-1])
    triangle[..., index, index] = np.sqrt(
        special.chdtri(df[..., None] - index, special.ndtr(-z[..., index, index]))
    )
    root = np.linalg.cholesky(scale) @ triangle
    return _symmetric(root @ root.mT)


def _symmetric(matrix: Array) -> Array:
    return (matrix + matrix.mT) / 2


_FROM_SCORES = {
    "Dirichlet": _shares,
    "MultivariateNormal": lambda z, mean, cov: mean + np.matvec(np.linalg.cholesky(cov), z),
    "Wishart": _wishart,
    "InverseWishart": lambda z, df, scale: _symmetric(np.linalg.inv(_wishart(z, df, np.linalg.inv(scale)))),
}


def _from_scores(distribution: Distribution, z: Array) -> Array | None:
    """Return the values that Normal scores of the same shape stand for; None if no such map is known."""
    if not distribution.event_ndim:
        x, (low, high) = distribution.ppf(special.ndtr(z)), distribution.support()
        if distribution.discrete:
            return np.asarray(x).astype(int)
        return np.clip(
            x, np.maximum(np.nextafter(low, high), low + np.finfo(float).tiny), np.nextafter(high, low)
        )
    rows = distribution.which if isinstance(distribution, PerDraw) else ...
    family = family_of(Stacked(distribution.each) if isinstance(distribution, PerDraw) else distribution)
    if family is None or family.name not in _FROM_SCORES:
        return None
    parameters = (x[rows] for x in family.parameters.values())
    try:
        return _FROM_SCORES[family.name](z, *parameters)  # type: ignore[operator]
    except np.linalg.LinAlgError:
        return None  # The covariance is singular.


class Factor:
    """The variables ``names``, which are independent of all others under ``claim``.

    They have one coordinate for each element: a Normal score, or the value itself if ``table`` is not None.
    """

    def __init__(self, claim: Joint, names: Sequence[str]) -> None:
        self.claim, self.names, self.name = claim, tuple(names), ", ".join(names)
        self.shapes = {name: claim.shapes[name] for name in names}
        self.size = sum(map(math.prod, self.shapes.values()))
        self.whole = len(names) == len(claim.names) > len(claim.factors)
        #: The distribution, if the factor is that of one variable.
        self.distribution = claim.given(names[0], {}) if len(names) == 1 and not self.whole else None
        shape = self.shapes[names[0]]
        #: The shape of its array of independent parts: elements, or rows.
        self.parts = shape[: len(shape) - self.distribution.event_ndim] if self.distribution else ()

    @np.errstate(all="ignore")
    def from_scores(self, z: Array) -> dict[str, Array] | None:
        """Return the values that rows of Normal scores stand for; None if no such map is known."""
        values: dict[str, Array] = {}
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        for (name, shape), own in zip(self.shapes.items(), np.hsplit(z, ends[:-1]), strict=True):
            x = (
                None
                if self.whole
                else _from_scores(self.claim.given(name, values), own.reshape(len(z), *shape))
            )
            if x is None:
                return None
            values[name] = x
        return values

    @cached_property
    def smooth(self) -> bool:
        """Whether the values are a known, continuous function of the scores."""
        found = self.from_scores(np.zeros((2, self.size)))
        return found is not None and all(x.dtype.kind == "f" for x in found.values())

    @cached_property
    @np.errstate(all="ignore")
    def table(self) -> tuple[Array, Array] | None:
        """For discrete elements, a column of values for each, and their probabilities. Short ones repeat."""
        own = self.distribution
        if not own or not own.discrete or own.event_ndim:
            return None
        low, high = (np.broadcast_to(end, own.shape).astype(float) for end in own.support())
        if not (high - low < _SHORT).all():
            low, high = (np.broadcast_to(own.ppf(level), own.shape) for level in (_TAIL, 1 - _TAIL))
        if not np.max(high - low) < _MOST_VALUES:
            return None
        steps = low + np.arange(int(np.max(high - low)) + 1).reshape(-1, *[1] * low.ndim)
        values = np.minimum(steps, high).astype(int)
        weights = np.nan_to_num(np.exp(own.logpdf(values))) * (steps <= high)
        return values.reshape(len(steps), -1), (weights / weights.sum(axis=0)).reshape(len(steps), -1)

    def at(self, coordinates: Array) -> dict[str, Array]:
        """Return the values at rows of coordinates. The factor must be smooth, or have a table."""
        if self.table:
            return {self.name: coordinates.astype(int).reshape(-1, *self.shapes[self.name])}
        values = self.from_scores(coordinates)
        assert values is not None
        return values

    @property
    def centre(self) -> Array:
        """The coordinates of each element's median, or of its mode if it is discrete."""
        if self.table:
            return self.table[0][np.argmax(self.table[1], axis=0), np.arange(self.size)]
        return np.zeros(self.size)

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        """Return random coordinates. Every value of a discrete element is as likely as any other."""
        if self.table:
            return self.table[0][
                rng.integers(len(self.table[0]), size=(count, self.size)), np.arange(self.size)
            ]
        return rng.standard_normal((count, self.size))

    def probes(self, count: int, rng: np.random.Generator) -> Values:
        """Return values that are spread over all that the factor can take."""
        return self.at(self.scattered(count, rng)) if self.table or self.smooth else self.draw(count, rng)

    def draw(self, count: int, rng: np.random.Generator) -> Values:
        """Return independent draws."""
        if self.whole:
            return self.claim.draw(count, rng)
        values: dict[str, Array] = {}
        for name, shape in self.shapes.items():
            values[name] = self.claim.given(name, values).draw(rng, (count, *shape))
        return values

    @np.errstate(all="ignore")
    def log_density(self, values: Values) -> Array:
        """Return the factor's log density at each point."""
        if self.whole:
            return self.claim.log_density(values)
        terms = (self.claim.given(name, values).logpdf(values[name]) for name in self.names)
        sums = np.array([np.reshape(each, (len(each), -1)).sum(axis=1) for each in terms])
        # What is claimed given an impossible value does not count.
        return np.where((sums == -np.inf).any(axis=0), -np.inf, sums.sum(axis=0))


def factors_of(claim: Joint) -> list[Factor]:
    """Split a claim into its independent factors: variables that a function links belong together."""
    if len(claim.factors) < len(claim.names):
        return [Factor(claim, claim.names)]
    groups: list[set[str]] = []
    for name in claim.names:
        linked = [group for group in groups if group.intersection(claim.parents(name))]
        groups = [group for group in groups if group not in linked] + [{name}.union(*linked)]
    return [Factor(claim, [name for name in claim.names if name in group]) for group in groups]


def even_draws(factors: Sequence[Factor], count: int, rng: np.random.Generator) -> dict[str, Array]:
    """Return draws that are spread evenly, by a scrambled Sobol sequence. ``count`` is a power of two."""
    from scipy.stats import qmc

    ends = np.cumsum([factor.size for factor in factors])
    shape = (count, int(ends[-1]))
    uniforms = (
        qmc.Sobol(shape[1], bits=48, rng=rng).random(count) if shape[1] <= _MOST_SOBOL else rng.random(shape)
    )
    scores = np.hsplit(np.clip(special.ndtri(uniforms), -FURTHEST, FURTHEST), ends[:-1])
    values: dict[str, Array] = {}
    for factor, own in zip(factors, scores, strict=True):
        values |= factor.from_scores(own) or factor.draw(count, rng)
    return values


@np.errstate(all="ignore")
def extremes(factor: Factor, reach: float) -> Values | None:
    """Return values at which each element is ``reach`` Normal scores out, either way; None with no scores."""
    directions = np.ones((1, factor.size))
    if not factor.distribution or factor.distribution.event_ndim:
        if not (moved := factor.from_scores(np.eye(factor.size + 1, factor.size))):
            return None
        slopes = (flat(moved)[:-1] - flat(moved)[-1]).T
        directions = np.nan_to_num(slopes / np.linalg.norm(slopes, axis=1, keepdims=True))
    return factor.from_scores(reach * np.vstack([directions, -directions]))


def ruled_out(density: LogDensity, factors: Sequence[Factor], drawn: Values, heights: Array) -> Fault:
    """Return the fault of an approximation, at some of whose draws the log density is not finite."""
    allowed = np.isfinite(heights)
    names = [factor.name for factor in factors]
    if allowed.any():
        base, bad = (
            take(drawn, np.full(min(64, np.sum(~allowed)), np.argmax(allowed))),
            take(drawn, np.flatnonzero(~allowed)[:64]),
        )
        alone = (base | {name: bad[name] for name in factor.names} for factor in factors)
        names = [
            n
            for n, each in zip(names, alone, strict=True)
            if not np.isfinite(density.evaluate(each)[0]).all()
        ] or names
    message = f"The model rules out {100 * np.mean(~allowed):.3g}% of the draws of {', '.join(names)} from q."
    return Fault(", ".join(names), "support", message)
