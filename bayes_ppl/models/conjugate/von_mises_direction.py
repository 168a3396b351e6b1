"""The mean direction of angles whose concentration is known."""

from __future__ import annotations

import cmath
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Expectation
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values, summary_table
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table, figure, prose
from bayes_ppl.distributions.circular import VonMises, VonMisesAboutVonMises, wrap
from bayes_ppl.models.conjugate.model import Conjugate

if TYPE_CHECKING:
    import pymc as pm


def _angles(name: str, value: Any) -> Array:
    array = inputs.numbers(name, value)
    inputs.require(name, array, np.abs(array) <= 2 * np.pi, "be in radians, between -2 pi and 2 pi")
    return inputs.numbers(name, wrap(array))


def _angle(name: str, value: Any) -> float:
    return float(_angles(name, inputs.number(name, value))[0])


def _from_zero(name: str, value: Any) -> float:
    if (number := inputs.number(name, value)) < 0:
        raise InputError(f"{name} must be 0 or more; got {name}={number:.15g}.")
    return number


def update(direction: float, length: float, x: Array, concentration: float) -> tuple[float, float]:
    """Return m and c of ``c exp(i m) = length exp(i direction) + concentration sum(exp(i x))``."""
    total = cmath.rect(length, direction) + concentration * _resultant(x)
    return cmath.phase(total), abs(total)


def _resultant(x: Array) -> complex:
    return complex(np.cos(x).sum(), np.sin(x).sum())


class VonMisesDirection(Conjugate):
    """Von Mises angles of known ``concentration``, with a von Mises prior; the default prior is uniform.

    Angles are in radians, and are kept between -pi and pi.

    Examples
    --------
    >>> VonMisesDirection(x=[0.2, 0.4, 0.6], concentration=5).solve()["direction"]
    VonMises(loc=0.4, concentration=14.8006657784)
    """

    x: Column = field("data", "column", _angles, "the angles, in radians")
    concentration: float = field("setting", "number", inputs.positive, "the known concentration of an angle")
    prior_direction: float = field("prior", "number", _angle, "the prior's direction", default=0.0)
    prior_concentration: float = field(
        "prior", "number", _from_zero, "the prior's concentration; 0 is uniform", default=0.0
    )

    outcome = "x"
    equations = (
        r"\mu \sim \mathrm{VonMises}(m, c)",
        r"x_i \mid \mu \sim \mathrm{VonMises}(\mu, \kappa)",
    )

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(0).vonmises(1.0, 2.5, 15)
        return cls(x=x, concentration=2.5, prior_direction=0.4, prior_concentration=1.5)

    def solve(self) -> Posterior:
        """Return the posterior, whose ``predictive()`` is the distribution of one new angle."""
        direction, length = update(self.prior_direction, self.prior_concentration, self.x, self.concentration)
        return self._posterior(
            lambda: VonMisesAboutVonMises(direction, length, self.concentration),
            kind=_DirectionPosterior,
            prior_direction=direction,
            prior_concentration=length,
        )

    def _centre(self) -> dict[str, float]:
        return {"direction": self.prior_direction}

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            # PyMC refuses a concentration of 0; this one gives the same density to every digit.
            kappa = pm.math.maximum(self._data("prior_concentration"), 1e-100)
            direction = pm.VonMises("direction", mu=self._data("prior_direction"), kappa=kappa)
            x = self._data("x")
            pm.VonMises("x", mu=direction, kappa=self._data("concentration"), observed=x, shape=x.shape)
        return model

    def prior_distribution(self) -> Joint:
        return Joint({"direction": VonMises(self.prior_direction, self.prior_concentration)})

    def describe_prior(self) -> str:
        if not self.prior_concentration:
            return "direction is uniform on the circle"
        return f"direction ~ VonMises({prose(self.prior_direction)}, {self.prior_concentration:.6g})"

    def answers(self, posterior: Any) -> Iterator[Answer]:
        yield from super().answers(posterior)
        row = posterior.summary().row("direction")

        def turn(values: Values, start: str) -> Array:
            return np.angle(np.exp(1j * (values["direction"] - row[start])))

        def in_arc(values: Values, _: object) -> Array:
            return turn(values, "lower") % (2 * np.pi) <= row["upper"] - row["lower"]

        yield Expectation("the mass of the 95% arc", 0.95, in_arc)
        yield Expectation("the mean angle from the circular mean", 0, lambda values, _: turn(values, "mean"))
        yield Expectation(
            "the circular variance", row["sd"] ** 2, lambda values, _: turn(values, "mean") ** 2
        )

    def likelihood(self, values: Values) -> VonMises:
        return VonMises(values["direction"][:, None], self.concentration)

    def maximum_likelihood(self) -> dict[str, float]:
        return {"direction": cmath.phase(total)} if (total := _resultant(self.x)) else {}

    def residuals(self, data: Array) -> Array:
        return np.stack([np.cos(data), np.sin(data)], axis=-1)

    def statistics(self) -> dict[str, Statistic]:
        def length(data: Array) -> Array:
            return np.hypot(np.cos(data).mean(axis=1), np.sin(data).mean(axis=1))

        statistics: dict[str, Statistic] = {
            "mean cosine": lambda data: np.cos(data).mean(axis=1),
            "mean sine": lambda data: np.sin(data).mean(axis=1),
        }
        if self.x.size < 2:
            return statistics
        return statistics | {"resultant length": length, "the same, angles doubled": lambda x: length(2 * x)}


class _DirectionPosterior(Posterior):
    """Summaries are taken on the circle, so that they do not depend on where it is cut."""

    def summary(self, confidence: float = 0.95) -> Table:
        direction = self["direction"]
        assert isinstance(direction, VonMises)
        numbers = (direction.loc, direction.spread(), direction.loc, *direction.arc(confidence))
        note = f"On the circle, in radians: lower and upper bound the central {100 * confidence:g}% arc."
        return replace(summary_table(["direction"], np.vstack(numbers), confidence), notes=[note])

    def findings(self) -> list[str]:
        row = self.summary().row("direction")
        if np.isclose(row["upper"] - row["lower"], 0.95 * 2 * np.pi, rtol=1e-9):
            return ["direction has a uniform posterior: no direction is favoured."]
        mean, low, high = (figure(row[name], row["sd"]) for name in ("mean", "lower", "upper"))
        return [f"direction has circular mean {mean} radians, with 95% arc {low} to {high}."]
