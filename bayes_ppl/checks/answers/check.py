"""Everything that a posterior reports beyond its joint density, once the identity has proved that."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.answers import counterpart, densities, monte_carlo
from bayes_ppl.checks.answers.monte_carlo import Label, Mismatch, first_off
from bayes_ppl.checks.draws.pathologies import MOST_LOST
from bayes_ppl.checks.draws.scores import beyond_floats
from bayes_ppl.checks.identity.check import check_identity
from bayes_ppl.checks.result import Fault, Kind
from bayes_ppl.core.answers import Derived, Evidence, Expectation, Predicted, Recomputed, Unchecked
from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import ImproperPriorError, Model, TooLongToSampleError
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.distributions.empirical import Empirical

#: So many exact draws find an error of 0.1 sd all but surely.
MOST_DRAWS = 20_000
#: Larger posteriors get fewer draws, to keep to this many numbers, and none once fewer than 200 would fit.
MOST_NUMBERS, _FEWEST_DRAWS = 4_000_000, 200
#: The draws at which densities are compared; fewer where any slip shows at most of them.
_POINTS, _FEW_POINTS = 32, 9
#: The draws at which a counterpart's way to fill in variables is tried.
_FILLED_IN = 2000
#: Two routes to one number may differ by this share of it, or of the largest beside it.
_ROUNDING = 1e-6
#: The start of the phrase for a constant that only ``derive`` can check.
UNINTEGRATED = "that the joint density of"


class AnswersCheck:
    """Gathers ``faults``, and phrases for what was ``checked`` and ``not_checked``."""

    def __init__(self, exact: Posterior, rng: np.random.Generator) -> None:
        self.exact, self.rng = exact, rng
        self.faults: list[Fault] = []
        self.checked: list[str] = []
        self.not_checked: list[str] = []
        #: False if the density fails to integrate to 1, so that the identity does not give the evidence.
        self.normalised = True
        self._of_draws: list[Expectation | Derived] = []
        size = min(MOST_DRAWS, MOST_NUMBERS // sum(map(math.prod, exact.shapes.values())))
        with np.errstate(all="ignore"):
            self._draws = exact.draw(size if size >= _FEWEST_DRAWS else 2, rng)
        self._size = size if size >= _FEWEST_DRAWS else 0
        self._source = f"{size:,} draws from the joint posterior"

    def _note(self, name: str, kind: Kind, wrong: Mismatch | None, source: str) -> bool:
        if wrong:
            self.faults.append(Fault(name, kind, wrong.sentence(source)))
        return bool(wrong)

    def _few(self, size: int) -> Values:
        return {name: x[:size] for name, x in self._draws.items()}

    def _label(self, name: str, shape: Shape) -> Label:
        return lambda index: self.exact.element_names(name, shape)[index]

    def constants(self) -> None:
        """Check that the joint density integrates to 1: it is the product of factors that each do."""
        exact, before, unknown = self.exact, len(self.faults), []
        for name in exact.names:
            factor = exact.given(name, self._few(1)) if name in exact.factors else None
            if factor is None or factor.event_ndim:
                unknown.append(name)
            else:
                wrong = densities.slope(factor, self._label(name, exact.shapes[name]))
                self._note(name, "evidence", wrong, "the slope of its CDF is")
        own_formula = type(exact).log_density is not Posterior.log_density and set(exact.factors) == set(
            exact.names
        )
        if own_formula and (gap := densities.excess_over_factors(exact, self._few(_POINTS))):
            message = (
                f"The posterior's density integrates to exp({gap:.6g}), not 1, so its evidence is off too."
            )
            self.faults.append(Fault("log_evidence", "evidence", message))
        self.normalised = len(self.faults) == before
        if unknown:
            self.not_checked.append(f"{UNINTEGRATED} {', '.join(unknown)} integrates to 1")

    def marginals(self) -> None:
        """Check each marginal's quantiles, CDF, moments, density and mode."""
        if not self._size:
            self.not_checked.append("the marginals, as there are too many")
            return
        for name in filter(self.exact.__contains__, self._draws):
            whole = self.exact[name]
            marginal, label = whole.marginal(), self._label(name, whole.shape)
            if not self._distribution(name, marginal, self._draws[name], label):
                self._note(name, "answer", densities.mode(marginal, label), "the density is higher at")
        self.checked.append(f"every marginal, against {self._source}")

    def _distribution(self, name: str, reported: Distribution, draws: Array, label: Label) -> bool:
        """Note what is off; return whether nothing more can be learnt from the density."""
        wrong = monte_carlo.distribution(reported, draws, self._size, label)
        return (
            self._note(name, "answer", wrong, "draws from the joint posterior give")
            or isinstance(reported, Empirical)
            or self._note(name, "answer", densities.slope(reported, label), "the slope of its CDF is")
        )

    def answers(self, model: Model) -> None:
        """Check each of ``model.answers``."""
        lost = self._size and max(beyond_floats(each.marginal()).max() for each in self.exact.values())
        for answer in _answers(model, self.exact):
            if isinstance(answer, Unchecked):
                self.not_checked.append(answer.name)
            elif isinstance(answer, Evidence):
                self._evidence(answer)
            elif isinstance(answer, Recomputed):
                self._recomputed(answer)
            elif (
                self._size
                and lost <= MOST_LOST
                and self._against(answer, self._draws, self._size, exact=True)
            ):
                self._of_draws.append(answer)
            else:
                self.not_checked.append(f"{answer.name}, which draws cannot resolve here")
        if self._of_draws:
            self.checked.append(f"{', '.join(each.name for each in self._of_draws)}, against {self._source}")

    def _against(
        self, answer: Expectation | Derived, values: Values, effective: float, *, exact: bool
    ) -> bool:
        """Note what is off in ``answer``; return False if its draws cannot tell."""
        with np.errstate(all="ignore"):
            draws = np.asarray(answer.of_draws(values, self.rng))
        if np.isnan(draws).any() or (isinstance(answer, Expectation) and _no_scale(answer.value, draws)):
            return False
        label = _indexed(answer.name, draws.shape[1:])
        source = "draws from the joint posterior give" if exact else "the sampler's draws give"
        if isinstance(answer, Expectation):
            wrong = monte_carlo.expectation(np.asarray(answer.value, dtype=float), draws, effective, label)
            self._note(answer.name, "answer", wrong, source)
        elif exact:
            self._distribution(answer.name, answer.distribution.marginal(), draws, label)
        else:
            wrong = monte_carlo.distribution(answer.distribution.marginal(), draws, effective, label)
            self._note(answer.name, "answer", wrong, source)
        return True

    def against_sampler(self, values: Values, effective: float) -> tuple[Fault, ...]:
        """Return the faults that a sampler's draws show in answers that the exact draws have passed."""
        before = len(self.faults)
        names = [each.name for each in self._of_draws if self._against(each, values, effective, exact=False)]
        if names:
            self.checked.append(f"{', '.join(names)}, against the sampler's draws")
        found, self.faults[before:] = self.faults[before:], []
        return tuple(found)

    def _evidence(self, answer: Evidence) -> None:
        density = backends.log_density(answer.model)
        identity = check_identity(density, answer.posterior, answer.log_evidence, self.rng)
        if identity.holds is None:
            self.not_checked.append(f"{answer.name}, as rounding is too coarse")
            return
        self.checked.append(f"{answer.name}, by the density identity")
        for fault in identity.faults[:1]:
            self.faults.append(Fault(answer.name, "answer", f"In {answer.name}: {fault.message}"))

    @np.errstate(all="ignore")
    def _recomputed(self, answer: Recomputed) -> None:
        value, reference = (np.asarray(x, dtype=float) for x in (answer.value, answer.reference))
        self.checked.append(f"{answer.name}, recomputed")
        if value.shape != reference.shape:
            message = (
                f"{answer.name} has the shape {value.shape}, and an "
                f"independent calculation gives {reference.shape}."
            )
            self.faults.append(Fault(answer.name, "answer", message))
            return
        floor = _ROUNDING**2 * np.abs(reference[np.isfinite(reference)]).max(initial=0)
        wrong = ~np.isclose(value, reference, rtol=_ROUNDING, atol=floor, equal_nan=True)
        sentence = first_off(wrong, _indexed(answer.name, value.shape), "The value of ", value, reference)
        self._note(answer.name, "answer", sentence, "a second route gives")

    def prior_and_likelihood(self, model: Model, textbook: LogDensity, rounding: float) -> None:
        """Check the model's own prior and likelihood, on which predictive checks and ``loo`` rest."""
        phrase = "the prior and likelihood that other checks use"
        try:
            gap = densities.excess_over_textbook(model, textbook, self._few(_FEW_POINTS), rounding)
        except ImproperPriorError:
            gap = math.nan
        (self.not_checked if math.isnan(gap) else self.checked).append(phrase)
        if abs(gap) > 0:
            message = "prior_distribution() times likelihood() is not to_pymc(): "
            message += f"their log densities differ by {gap:.2g} at a typical draw."
            self.faults.append(Fault("likelihood", "answer", message))

    def maximum_likelihood(self, model: Model) -> None:
        """Check that the likelihood is no higher near the maximum-likelihood estimates."""
        if not model.maximum_likelihood():
            return
        gain = densities.likelihood_gain(model, self._few(_POINTS))
        (self.not_checked if math.isnan(gain) else self.checked).append("the maximum-likelihood estimates")
        if gain > 0:
            message = "The maximum-likelihood estimate is not the maximum: "
            message += f"the log likelihood rises by {gain:.2g} from it."
            self.faults.append(Fault("maximum likelihood", "answer", message))

    def counterpart(self, model: Model, textbook: LogDensity) -> None:
        """Check the model that the sampler runs, where that is not ``to_pymc()`` itself."""
        if type(model).counterpart is Model.counterpart:
            return
        phrase = "that the sampler's form of the model is the textbook one"
        with contextlib.suppress(TooLongToSampleError):
            try:
                points = self._few(_FILLED_IN)
                wrong = counterpart.mismatch(model.counterpart(), textbook, self.exact, points, self.rng)
            except counterpart.NotComparableError:
                self.not_checked.append(phrase)
                return
            self.checked.append(phrase)
            if wrong:
                self.faults.append(Fault("counterpart", "answer", wrong))


def _answers(
    model: Model, exact: Posterior
) -> Iterator[Expectation | Derived | Evidence | Recomputed | Unchecked]:
    try:
        for answer in model.answers(exact):
            yield _simulated(answer) if isinstance(answer, Predicted) else answer
    except NotImplementedError:
        yield Unchecked("the predictive distribution and any later answers, as one is not implemented")


def _simulated(answer: Predicted) -> Derived:
    simulator = backends.simulator(answer.model, from_prior=False)

    def of_draws(values: Values, rng: np.random.Generator) -> Array:
        try:
            (data,) = simulator.replicate(values, len(next(iter(values.values()))), rng).values()
        except ValueError:
            # NumPy refuses to draw counts beyond its integers.
            return np.array(np.nan)
        return answer.summary(data)

    return Derived(answer.name, answer.distribution, of_draws)


def _no_scale(value: Array | float, draws: Array) -> bool:
    """Whether ``draws`` would pass any mean, as some are infinite, or all are 0 and might have any size."""
    return bool(np.isinf(draws).any() or (draws.dtype != bool and np.any(value) and not draws.any()))


def _indexed(name: str, shape: Shape) -> Label:
    if math.prod(shape) == 1:
        return lambda _: name
    return lambda index: f"{name} (element {', '.join(map(str, np.unravel_index(index, shape)))})"
