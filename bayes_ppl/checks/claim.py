"""A user's claimed posterior, as a joint distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_ppl.checks.claims import markov
from bayes_ppl.checks.claims.functions import Conditional
from bayes_ppl.checks.normalised import require_valid
from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Factor, Joint, Values
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.empirical import Empirical, reference_generator
from bayes_ppl.distributions.scipy_adapters import ProbabilityTable, adapt, split_pair


def _on_fractions(distribution: Distribution) -> bool:
    if isinstance(distribution, Stacked):
        return any(map(_on_fractions, distribution.each))
    return isinstance(distribution, ProbabilityTable) and distribution.values.dtype.kind == "f"


class Claim(Joint):
    """A dictionary of distributions, or of functions of earlier variables that return one."""

    #: The relative error to expect in parameters that the user found by linear algebra.
    rounding = 0.0
    #: Whether the density of many points is found at once, and not by a call for each.
    vectorised = True

    def __init__(self, claim: Mapping[str, Any], shapes: Mapping[str, Shape], **labels: Any) -> None:
        rng = np.random.default_rng(0)
        factors: dict[str, Factor] = {}
        trial: dict[str, Array] = {}
        estimated = {}
        for name, item in claim.items():
            factor = _factor(name, item, trial, list(claim), shapes.get(name))
            if isinstance(factor, Distribution):
                example, drawn = factor, factor.draw(rng, (7, *factor.shape))
            else:
                example, drawn = factor.example, factor.draw(trial, rng)
            whole = example.discrete and not _on_fractions(example)
            factors[name], trial[name] = factor, drawn.astype(int if whole else float)
            parts = example.each if isinstance(example, Stacked) else [example]
            self.rounding = max(
                self.rounding, *(getattr(part, "rounding", 0.0) for part in (example, *parts))
            )
            known = all(getattr(part, "has_marginals", True) for part in parts)
            self.vectorised &= known and getattr(factor, "quick", True)
            if example is not factor or not known:
                estimated[name] = partial(self._estimate, name)
        super().__init__(factors, marginals=estimated, **labels)

    def parents(self, name: str) -> tuple[str, ...]:
        return tuple(getattr(self.factors[name], "arguments", ()))

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        values: dict[str, Array] = {}
        for name, factor in self.factors.items():
            if isinstance(factor, Distribution):
                values[name] = factor.draw(rng, (size, *factor.shape))
            elif isinstance(factor, Conditional | markov.Steps):
                values[name] = factor.draw(values, rng)
        return values

    @cached_property
    def _reference(self) -> Values:
        quick = all(getattr(factor, "quick", True) for factor in self.factors.values())
        size = sum(int(np.prod(shape)) for shape in self.shapes.values())
        return self.draw(max(10_000, min(200_000, 5_000_000 // size) * quick), reference_generator())

    def _estimate(self, name: str) -> Distribution:
        return Empirical(self._reference[name])


def _factor(
    name: str, item: Any, trial: Values, names: Sequence[str], shape: Shape | None
) -> Distribution | Conditional | markov.Steps:
    if markov.is_chain(item):
        steps = markov.Steps(name, item, trial, names, shape)
        return steps if steps.arguments else steps()
    factor = adapt(name, item)
    if not isinstance(factor, Distribution):
        return Conditional(name, factor, trial, names)
    require_valid(name, factor)
    return factor


def as_joint(claim: Any, shapes: Mapping[str, Shape] | None = None, **labels: Any) -> Joint:
    """Return a posterior as it is, and a dictionary of distributions as a ``Claim``.

    The model's ``shapes`` give the length of a Markov chain that is written as one function.
    """
    if isinstance(claim, Joint):
        return claim
    if isinstance(claim, Mapping):
        parts = [
            split_pair(key, item) if isinstance(key, tuple) else {key: item} for key, item in claim.items()
        ]
        claim = {name: item for part in parts for name, item in part.items()}
        if len(claim) < sum(map(len, parts)):
            raise InputError("the claim must name each variable once; got one in a pair and again elsewhere.")
    if not isinstance(claim, Mapping) or not claim or not all(isinstance(name, str) for name in claim):
        raise InputError(
            'the claim must be a Posterior, or a dictionary by variable name such as {"theta": '
            f"scipy.stats.beta(32, 22)}}; got {claim!r:.60}."
        )
    for name in claim:
        if "/" in name or name in ("chain", "draw"):
            raise InputError(f"a variable must have a name that a DataTree can hold; got {name!r}.")
    return Claim(claim, shapes or {}, **labels)
