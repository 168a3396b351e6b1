"""Integrals that need no lattice: a long sum over one whole number, and a product of independent numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.integration.importance import sobol
from bayes_ppl.derivation.integration.integrand import Integrand, Rule
from bayes_ppl.derivation.integration.line import Line
from bayes_ppl.derivation.numerical import Curve
from bayes_ppl.distributions.discrete import Tabulated

#: The most values of one variable that are summed over, and how many are evaluated at once.
MOST_TERMS, _AT_ONCE = 1 << 22, 1 << 16
#: About how many points one line takes, with its search for modes.
POINTS_PER_LINE = 20_000
#: A product's joint nodes are nets of two to this power. So many, this much wider, confirm its independence.
_POWER, _CONFIRMED, _WIDER = 8, 512, 1.7
#: Terms add up if they miss by less than the first, plus the second times their rounding.
_ABSOLUTE, _ROUNDINGS = 1e-9, 200


class Sum:
    """The sum over every value of one whole number, from ``low`` to ``high``."""

    method = "enumeration"

    def __init__(self, f: Integrand, low: int, high: int) -> None:
        v = np.arange(low, high + 1.0)[:, None]
        f.work.require(len(v) * f.target.cost)
        density, noise = np.hstack([f(part) for part in np.array_split(v, 1 + len(v) // _AT_ONCE)])
        if np.isnan(density).any() or not np.isfinite(density).any():
            raise DeriveError("the density could not be evaluated at every value of what is left")
        self.rule = Rule.of(v, density, noise)
        self.law, self.error = Tabulated(density - self.rule.log_total, low), self.rule.rounding

    def rules(self) -> Iterator[Rule]:
        """Yield the only rule."""
        yield self.rule

    def ppf(self, q: Array) -> Array:
        """Return the points that uniforms give."""
        return self.law.ppf(q).astype(float)


def adds_up(f: Integrand, v: Array) -> bool:
    """Say whether the log density at the points ``v`` is a sum of one term for each coordinate."""
    index = np.tile(f.order, len(v))[:, None]
    alone, noise = (each.reshape(v.shape) for each in f.target.moved(f.u[None], index, v.reshape(1, -1, 1)))
    (base, base_noise), (whole, more) = f.target(f.u[None]), f(v)
    misses = np.abs((alone - base).sum(axis=1) - (whole - base))
    allowed = _ABSOLUTE + _ROUNDINGS * ((noise + base_noise).sum(axis=1) + more)
    return bool(np.isfinite(misses).any() and not (misses > allowed).any())


class Product:
    """Independent coordinates, each on its own line. What depends on several is known through a sample."""

    method = "quadrature"

    def __init__(self, f: Integrand, lines: Sequence[Line], rng: np.random.Generator) -> None:
        self.lines = lines
        if not adds_up(f, self.ppf(special.ndtr(_WIDER * rng.standard_normal((_CONFIRMED, f.size))))):
            raise DeriveError("unknowns that seemed to be independent are not so everywhere")
        base, v = f.target(f.u[None])[0][0], self.ppf(sobol(_POWER, f.size, rng))
        log_total = base + sum(line.rule.log_total - base for line in lines)
        rounding, self.error = sum(line.rule.rounding for line in lines), sum(line.error for line in lines)
        self.rule = Rule(v, np.full(len(v), 1 / len(v)), float(log_total), rounding)

    def rules(self) -> Iterator[Rule]:
        """Yield the only rule."""
        yield self.rule

    def curve(self, j: int) -> Curve:
        """Return the density of a coordinate."""
        return self.lines[j].curve(0)

    def ppf(self, q: Array) -> Array:
        """Return the points that rows of uniforms give."""
        return np.column_stack([line.ppf(own) for line, own in zip(self.lines, q.T, strict=True)])
