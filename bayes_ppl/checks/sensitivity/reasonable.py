"""The evidence of several models under priors that a user might have chosen in place of the defaults."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_ppl.checks.sensitivity.grid import Change, accepts, positive_fields
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import Model
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.progress import progress

#: Fields move by this factor at a step. The steps reach from a flat prior to one for rates of 1e-15.
_STEP, _MOST_STEPS = math.sqrt(10), 30
#: A prior is unreasonable if it makes the data ten times less probable than the default, in every model.
_CONFLICT = math.log(10)
#: A search ends once a step adds less than this to the log evidence.
_LEAST_GAIN = 0.05
#: A prior is weak if the posterior's 95% interval holds at most this share of it (a Normal one is then five
#: times as wide), or if the ends of its own interval lie this factor apart, as for an exponential.
_WEAK_SHARE, _WEAK_SPAN = 0.3, 20


class Trial(NamedTuple):
    """The models under some priors, and the log evidence of each."""

    models: Sequence[Model]
    evidence: Array


def reasonable_priors(posteriors: Sequence[Posterior]) -> list[Trial]:
    """Return the models as they are, then under other values of the prior fields that were left out.

    Each positive field, and then all together, is made smaller and larger by one step, and by more for as
    long as the evidence rises and the prior stays weak. Each search starts from the best prior so far. Fields
    of one name move alike in all models. A model's ``other_priors`` are tried too.
    """
    models = [posterior.model for posterior in posteriors]
    own = Trial(models, np.array([posterior.log_evidence for posterior in posteriors]))
    free = [[name for name in positive_fields(model) if name in model.defaulted] for model in models]
    intervals = [_intervals(each) if each.model.defaulted else {} for each in posteriors]
    trials = [own]

    def attempt(start: Trial, changes: Mapping[int, Change]) -> Trial | None:
        """Return ``start`` with the models at these places changed, and keep it, if it is reasonable."""
        if not all(accepts(start.models[i], change) for i, change in changes.items()):
            return None
        changed, evidence = list(start.models), start.evidence.copy()
        for i, change in changes.items():
            changed[i] = changed[i].replace(**change)
            evidence[i] = changed[i].solve().log_evidence  # NaN under an improper prior
            if np.isnan(evidence[i]) or not _is_weak(changed[i], models[i], intervals[i]):
                return None
        if max((evidence - own.evidence)[list(changes)]) < -_CONFLICT:
            return None
        trials.append(Trial(changed, evidence))
        return trials[-1]

    def search(trial: Trial, names: list[str], factor: float) -> None:
        for _ in range(_MOST_STEPS):
            changes = {
                i: {name: getattr(model, name) * factor for name in names if name in free[i]}
                for i, model in enumerate(trial.models)
            }
            further = attempt(trial, {i: change for i, change in changes.items() if change})
            if further is None or further.evidence.sum() < trial.evidence.sum() + _LEAST_GAIN:
                return
            trial = further

    names = list(dict.fromkeys(name for each in free for name in each))
    directions = [[name] for name in names] + ([names] if len(names) > 1 else [])
    with progress("Solving under other priors", len(directions)) as advance:
        for direction in directions:
            best = max(trials, key=lambda trial: trial.evidence.sum())
            for start in [own] if best is own else [own, best]:
                search(start, direction, _STEP)
                search(start, direction, 1 / _STEP)
            advance(1)
    for i, model in enumerate(models):
        for change in model.other_priors():
            if set(change) <= set(model.defaulted):
                attempt(own, {i: change})
    return trials


def _intervals(posterior: Posterior) -> dict[str, tuple[Array, Array]]:
    """Return the 95% interval of each continuous variable whose prior has a known marginal."""
    prior = posterior.model.prior_distribution()
    return {
        name: posterior[name].marginal().interval(0.95)
        for name in prior
        if name in posterior and not prior[name].discrete
    }


def _is_weak(model: Model, default: Model, intervals: Mapping[str, tuple[Array, Array]]) -> bool:
    """Say whether the prior of each variable is weak, or no stronger than the default."""

    def share(prior: Joint, name: str) -> float:
        low, high = map(prior[name].marginal().cdf, intervals[name])
        return float(np.mean(high - low))

    new, old = model.prior_distribution(), default.prior_distribution()
    return all(
        share(new, name) <= max(_WEAK_SHARE, share(old, name)) or _spans_widely(new[name].marginal())
        for name in intervals
        if name in new
    )


def _spans_widely(prior: Distribution) -> bool:
    (least, most), (low, high) = prior.support(), prior.interval(0.95)
    from_below = np.isfinite(least) & (high - least >= _WEAK_SPAN * (low - least))
    return bool(np.all(from_below | np.isfinite(most) & (most - low >= _WEAK_SPAN * (most - high))))
