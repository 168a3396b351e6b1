"""Bayes factors between models of the same data, from their exact evidence."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.checks.sensitivity.reasonable import Trial, reasonable_priors
from bayes_ppl.core import inputs
from bayes_ppl.core.display import Readable
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.model import Model
from bayes_ppl.core.table import Table

# The scale of Kass and Raftery (1995), "Bayes factors", JASA 90, 773-795.
_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "positive"), (1, "slight"))


@dataclass(frozen=True, eq=False, repr=False)
class BayesFactors(Readable):
    """Models in the order given, with their evidence, log Bayes factors and probabilities.

    ``log_evidences`` has a column for each model. Its first row is under the priors in use, and any others
    are under reasonable values of the prior fields that were left out.
    """

    reasons: tuple[str, ...]
    table: Table
    log_evidences: Array

    @property
    def best(self) -> str:
        """The name of the model with the most evidence."""
        return str(self.table["model"][np.argmax(self.table["log_evidence"])])

    @property
    def log_bayes_factor(self) -> float:
        """The log Bayes factor of the first model given against the second."""
        return float(self.table["log_evidence"][0] - self.table["log_evidence"][1])

    @property
    def log_range(self) -> tuple[float, float]:
        """The least and the greatest ``log_bayes_factor`` over reasonable priors."""
        gaps = self.log_evidences[:, 0] - self.log_evidences[:, 1]
        return float(gaps.min()), float(gaps.max())

    @property
    def settled(self) -> bool:
        """Whether the best model beats every other under every reasonable prior."""
        least = _closest(self.log_evidences)[1].min()
        return bool(least > 0) and _factor(least) != "1"

    @property
    def headline(self) -> str:
        place, gaps = _closest(self.log_evidences)
        rival, low, high = self.table["model"][place], _factor(gaps.min()), _factor(gaps.max())
        if low == high == "1":
            return f"The data do not distinguish {self.best} from {rival}: Bayes factor 1."
        if not self.settled:
            least = "a tie" if low == "1" else f"{low} for {rival}"
            return (
                f"The data do not settle it: over reasonable priors, the Bayes factor runs from {high} for "
                f"{self.best} to {least}."
            )
        strength = next(word for least, word in _STRENGTHS if gaps.min() >= math.log(least))
        span = f"Bayes factor {low}" + ("" if low == high else f" to {high} over reasonable priors")
        return f"The evidence for {self.best} over {rival} is {strength}: {span}."


def _closest(evidences: Array) -> tuple[int, Array]:
    """Return the rival that does best against the best model under any prior, and its gap under each."""
    best = int(np.argmax(evidences[0]))
    gaps = evidences[:, [best]] - evidences
    rival = min((i for i in range(gaps.shape[1]) if i != best), key=lambda i: gaps[:, i].min())
    return rival, gaps[:, rival]


def _factor(gap: float) -> str:
    return f"{math.exp(abs(gap)):.3g}" if abs(gap) < 700 else f"10^{abs(gap) / math.log(10):.0f}"


def bayes_factor(*models: Model | Mapping[str, Model], prior: object = None) -> BayesFactors:
    """Weigh two or more models of the same data, given one by one or as a dictionary by name.

    Where prior fields were left out, the evidence is graded by its least value over reasonable priors.
    Refused are an improper prior, which has no evidence, and models whose evidence is not of the same thing.

    Parameters
    ----------
    *models : Model, or one dictionary of them
    prior : array_like, optional
        The models' prior weights, which are otherwise equal.

    Returns
    -------
    BayesFactors

    Examples
    --------
    >>> from bayes_ppl import BetaBinomial
    >>> vague = BetaBinomial(successes=30, trials=50, alpha=1, beta=1)
    >>> bayes_factor({"vague": vague, "fair": vague.replace(alpha=50, beta=50)}).headline
    'The evidence for fair over vague is slight: Bayes factor 2.44.'
    """
    named = _named(models)
    weights = np.ones(len(named)) if prior is None else inputs.positives("prior", prior)
    inputs.same_length(prior=weights, models=named)
    first = next(iter(named))
    posteriors, forms = [], {}
    for name, model in named.items():
        _require_same_data(first, named[first], name, model)
        posterior = model.solve()
        if posterior.log_evidence is None:
            raise InputError(
                f"every model must have a proper prior, or it has no evidence; got {name} with "
                f"{model.describe_prior()}. Give it a proper prior."
            )
        posteriors.append(posterior)
        likelihood = model.likelihood(posterior.draw(1, np.random.default_rng(0)))
        forms[name] = ("probability" if likelihood.discrete else "density") + (
            " of whole rows" if likelihood.event_ndim else ""
        )
        if forms[name] != forms[first]:
            raise InputError(
                f"the models must measure the data alike; got a {forms[first]} from {first} "
                f"and a {forms[name]} from {name}."
            )
    evidence = np.array([posterior.log_evidence for posterior in posteriors])
    against_best = evidence - evidence.max()
    columns = {
        "model": list(named),
        "log_evidence": evidence,
        "log_bayes_factor": against_best,
        "probability": special.softmax(against_best + np.log(weights)),
    }
    odds = "equal prior weights" if prior is None else "the prior weights given"
    reasons = [f"Prior of {name}: {model.describe_prior()}" for name, model in named.items()]
    note = f"log_bayes_factor is against the best model; probability takes {odds}."
    trials = reasonable_priors(posteriors)
    evidences = np.array([trial.evidence for trial in trials])
    if len(trials) > 1:
        gaps = evidences - evidences[:, [np.argmax(evidence)]]
        columns |= {"lowest": gaps.min(axis=0), "highest": gaps.max(axis=0)}
        note += f" lowest and highest bound it over {len(trials)} reasonable priors."
        reasons += _least_favourable(named, trials[np.argmin(_closest(evidences)[1])])
    if scaled := [name for name, model in named.items() if model.scaled_from_data]:
        reasons.append(
            f"The prior of {', '.join(scaled)} was scaled from the data, which inflates its evidence."
        )
    return BayesFactors(tuple(reasons), Table(columns, notes=[note]), evidences)


def _least_favourable(named: Mapping[str, Model], trial: Trial) -> list[str]:
    changed = [
        f"The best model does worst with this prior for {name}: {other.describe_prior()}"
        for (name, model), other in zip(named.items(), trial.models, strict=True)
        if other is not model
    ]
    return [
        "A Bayes factor depends on the width of a prior however many data there are; state yours.",
        *changed,
    ]


def _named(models: tuple[Model | Mapping[str, Model], ...]) -> dict[str, Model]:
    names = None
    given: list[object] = list(models)
    if len(models) == 1 and isinstance(models[0], Mapping):
        names, given = list(models[0]), list(models[0].values())
    checked = [model for model in given if isinstance(model, Model)]
    if len(checked) < max(2, len(given)):
        kinds = ", ".join(type(model).__name__ for model in given)
        raise InputError(f"models must be two or more models; got {kinds or 'none'}.")
    if names is None:
        names = [model.name for model in checked]
        names = [f"{name} {i + 1}" if names.count(name) > 1 else name for i, name in enumerate(names)]
    return dict(zip(inputs.labels("models", names, len(checked)), checked, strict=True))


def _require_same_data(first: str, a: Model, second: str, b: Model) -> None:
    pairs: dict[str, tuple[Any, ...]] = {b.outcome: (a.observed, b.observed)}
    for field, spec in a.specs.items():
        # One model's outcome may share its name with the other's regressor.
        shared = field in b.specs and field not in (a.outcome, b.outcome)
        if shared and spec.role == "data" and spec.kind == "column":
            pairs[field] = (getattr(a, field), getattr(b, field))
    # A censored time has a probability where an exact one has a density. A model with no such field has none.
    marks = [getattr(model, "censored", None) for model in (a, b)]
    pairs["censored"] = tuple(np.flatnonzero([] if each is None else each) for each in marks)
    for field, (one, other) in pairs.items():
        given = one is not None and other is not None
        if given and not np.array_equal(np.atleast_1d(one), np.atleast_1d(other), equal_nan=True):
            raise InputError(
                f"the models must hold the same data, in the same order; got different {field} "
                f"in {first} and {second}."
            )
