"""Bayes factors between models of the same data, from their exact evidence."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.display import Readable
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.model import Model
from bayes_ppl.core.table import Table

# The scale of Kass and Raftery (1995), "Bayes factors", JASA 90, 773-795.
_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "positive"), (0, "slight"))


@dataclass(frozen=True, eq=False, repr=False)
class BayesFactors(Readable):
    """Models in the order given, with their evidence, log Bayes factors and probabilities."""

    reasons: tuple[str, ...]
    table: Table

    @property
    def best(self) -> str:
        """The name of the model with the most evidence."""
        return str(self.table["model"][np.argmax(self.table["log_evidence"])])

    @property
    def log_bayes_factor(self) -> float:
        """The log Bayes factor of the first model given against the second."""
        return float(self.table["log_evidence"][0] - self.table["log_evidence"][1])

    @property
    def headline(self) -> str:
        second = np.argsort(-self.table["log_evidence"], kind="stable")[1]
        gap = abs(float(self.table["log_bayes_factor"][second]))
        strength = next(word for least, word in _STRENGTHS if not least or gap >= math.log(least))
        factor = f"{math.exp(gap):.3g}" if gap < 700 else f"10^{gap / math.log(10):.0f}"
        rival = self.table["model"][second]
        if factor == "1":
            return f"The data do not tell {self.best} from {rival}: Bayes factor 1."
        return f"The evidence for {self.best} over {rival} is {strength}: Bayes factor {factor}."


def bayes_factor(*models: Model | Mapping[str, Model], prior: object = None) -> BayesFactors:
    """Weigh two or more models of the same data, given one by one or as a dictionary by name.

    ``prior`` gives the models' prior weights, which are otherwise equal. Refused are an improper prior,
    which has no evidence, and models whose evidence is not of the same thing.

    Examples
    --------
    >>> from bayes_ppl import BetaBinomial
    >>> vague = BetaBinomial(successes=30, trials=50)
    >>> bayes_factor({"vague": vague, "fair": vague.replace(alpha=50, beta=50)}).headline
    'The evidence for fair over vague is slight: Bayes factor 2.44.'
    """
    named = _named(models)
    weights = np.ones(len(named)) if prior is None else inputs.positives("prior", prior)
    inputs.same_length(prior=weights, models=named)
    first = next(iter(named))
    evidence, forms = [], {}
    for name, model in named.items():
        _require_same_data(first, named[first], name, model)
        posterior = model.solve()
        if posterior.log_evidence is None:
            raise InputError(
                f"every model must have a proper prior, or it has no evidence; got {name} with "
                f"{model.describe_prior()}. Give it a proper prior."
            )
        evidence.append(posterior.log_evidence)
        likelihood = model.likelihood(posterior.draw(1, np.random.default_rng(0)))
        forms[name] = ("probability" if likelihood.discrete else "density") + (
            " of whole rows" if likelihood.event_ndim else ""
        )
        if forms[name] != forms[first]:
            raise InputError(
                f"the models must measure the data alike; got a {forms[first]} from {first} "
                f"and a {forms[name]} from {name}."
            )
    against_best = np.array(evidence) - max(evidence)
    columns = {
        "model": list(named),
        "log_evidence": evidence,
        "log_bayes_factor": against_best,
        "probability": special.softmax(against_best + np.log(weights)),
    }
    odds = "equal prior weights" if prior is None else "the prior weights given"
    reasons = [f"Prior of {name}: {model.describe_prior()}" for name, model in named.items()]
    if scaled := [name for name, model in named.items() if model.scaled_from_data]:
        reasons.append(
            f"A Bayes factor depends on the width of a prior however many data there are, and the prior of "
            f"{', '.join(scaled)} was scaled from the data: state one before you report this number."
        )
    note = f"log_bayes_factor is against the best model; probability takes {odds}."
    return BayesFactors(tuple(reasons), Table(columns, notes=[note]))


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
        if spec.role == "data" and spec.kind == "column" and field in b.specs and field not in pairs:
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
