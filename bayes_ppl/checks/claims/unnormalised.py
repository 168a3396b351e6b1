"""A claim that is a log density up to a constant."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayes_ppl.checks.claims.scales import trial_points
from bayes_ppl.checks.user_functions import OfOneDraw, takes
from bayes_ppl.checks.wrapped import Wrapped
from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity, Support
from bayes_ppl.derivation.derive import derive
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.distributions.families import is_family
from bayes_ppl.distributions.foreign import double_precision


class Formula(Wrapped):
    """A user's ``function``, as a density of some of a model's variables, within their priors' bounds."""

    def __init__(self, model: LogDensity, function: Any, names: Collection[str]) -> None:
        super().__init__(model)
        self.shapes = {name: (model.shapes | model.deterministics)[name] for name in names}  # type: ignore[operator]
        self.supports = {name: model.supports[name] for name in names if name in model.supports}
        self.deterministics, self.equations, self.normalised = {}, (), False
        trial = trial_points(model)
        trial |= model.compute(trial) if set(names) - set(trial) else {}
        with double_precision():
            self._function = OfOneDraw(
                "the claimed log density", function, {name: trial[name] for name in names}
            )
        self.vectorised, self.epsilon = self._function.vectorised, LogDensity.epsilon
        if self._function.shape:
            raise InputError(
                f"the claimed log density must be one number, a sum; got the shape {self._function.shape}."
            )

    def log_density(self, values: Values) -> Array:
        with double_precision():
            return self._function(values)

    evaluate = LogDensity.evaluate

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        drawn = self.inner.draw_prior(size, rng)
        return (
            {name: drawn[name] for name in self.shapes} if drawn and set(drawn) >= set(self.shapes) else None
        )

    def start(self, rng: np.random.Generator) -> Values | None:
        start = self.inner.start(rng)
        return (
            {name: start[name] for name in self.shapes} if start and set(start) >= set(self.shapes) else None
        )

    def compute(self, values: Values) -> dict[str, Array]:
        return {}


class Normalised(Distribution):
    """A ``formula`` in one number, less its log ``constant``. All but the density come from ``derived``."""

    formula: Formula
    constant: float
    derived: Distribution
    rounding: float

    def __post_init__(self) -> None:
        vars(self).update(discrete=self.derived.discrete)

    @property
    def shape(self) -> Shape:
        return ()

    def logpdf(self, x: Any) -> Any:
        found = self.formula.evaluate({self.formula.names[0]: np.ravel(x)})[0]
        return np.where(np.isnan(found), -np.inf, found - self.constant).reshape(np.shape(x))[()]

    def support(self) -> tuple[Any, Any]:
        support = self.formula.supports.get(self.formula.names[0], Support())
        return support.lower, support.upper

    def cdf(self, x: Any) -> Any:
        return self.derived.cdf(x)

    def cdf_below(self, x: Array) -> Array:
        return self.derived.cdf_below(x)

    def ppf(self, q: Any) -> Any:
        return self.derived.ppf(q)

    def mean(self) -> Any:
        return self.derived.mean()

    def var(self) -> Any:
        return self.derived.var()

    def mode(self) -> Any:
        return self.derived.mode()

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.derived.draw(rng, shape)


def normalised_entries(claim: Mapping[Any, Any], model: LogDensity) -> dict[Any, Any]:
    """Return the claim with a distribution for each entry that is a log density of its own variable."""
    entries = dict(claim)
    for name, item in claim.items():
        words = list(takes(item).required)
        if name not in words or "index" in words or name not in {**model.shapes, **model.deterministics}:
            continue
        if len(words) > 1:
            raise InputError(
                f"the log density claimed for {name} must take {name} alone, as its constant would vary with "
                "other variables. Claim one function of all the variables instead."
            )
        formula = Formula(model, item, [name])
        try:
            found = derive(formula, seed=0, progress=False)
        except DeriveError as error:
            raise InputError(
                f"the log density claimed for {name} could not be normalised: {error}"
            ) from error
        own = found[name]
        if formula.shapes[name] and (not is_family(own) or found.method != "closed form"):
            raise InputError(
                f"the log density claimed for the vector {name} is of no known family. Claim one function of "
                "all the variables instead."
            )
        entries[name] = own if is_family(own) else Normalised(formula, found.log_normaliser, own, found.error)
    return entries
