"""Other priors for a user's model, which must be sampled again under each."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.draws.diagnostics import convergence_doubts, join
from bayes_ppl.checks.draws.mixing import blocks, rank_diagnostics
from bayes_ppl.checks.sensitivity.grid import OWN, given_changes, in_words
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.joint import Joint, Values, end_to_end
from bayes_ppl.core.protocols import Sampler, Variables
from bayes_ppl.distributions.empirical import Empirical
from bayes_ppl.samplers.fit import default_sampler, require_room

_CHAINS = 4
#: The priors of up to this many variables are also changed one at a time.
_MOST_ALONE = 8


class Refits:
    """``fits`` samples the model under each prior, by label, and gathers ``doubts`` about the chains."""

    def __init__(
        self,
        adjustable: backends.AdjustablePriors,
        priors: Any,
        grid: Mapping[str, Any],
        draws: int,
        rng: np.random.Generator,
    ) -> None:
        self._variables, self._draws, self._rng = adjustable.variables, draws, rng
        self._priors = adjustable
        self.doubts: list[str] = []
        self.offsets = [] if priors is not None or grid else adjustable.offsets
        self._least_ess = np.inf
        settings: dict[str, tuple[Any, Any]] = {OWN: (adjustable.data, {})}
        if priors is not None or grid:
            for change in given_changes(list(adjustable.data), priors, grid):
                values = adjustable.values(change)
                if not all(np.array_equal(values[name], adjustable.data[name]) for name in change):
                    label = ", ".join(f"{name}={in_words(value, 12)}" for name, value in change.items())
                    settings[f"{label} ({len(settings)})" if label in settings else label] = values, {}
        else:
            roots = adjustable.roots
            sets = {f"prior of {name}": [name] for name in roots if len(roots) <= _MOST_ALONE}
            for words, names in (sets | ({"all priors": roots} if len(roots) > 1 else {})).items():
                for power in (0.5, 2):
                    settings[f"{words} to the power {power}"] = adjustable.data, dict.fromkeys(names, power)
        if len(settings) == 1:
            raise InputError("there must be another prior to try; got only the model's own.")
        self.fits: dict[str, Callable[[], Joint]] = {
            label: partial(self._fit, label, *setting) for label, setting in settings.items()
        }

    @property
    def error(self) -> float:
        """A bound on the standard error of the gap between two of the fits' CDFs."""
        return math.sqrt(0.5 / self._least_ess)

    def _fit(self, label: str, values: Mapping[str, Any], powers: Mapping[str, float]) -> Joint:
        self._priors.set(values, powers)
        variables = self._variables
        chains, doubts, ess = sample_checked(self._priors.model, variables, self._draws, self._rng)
        self._least_ess = min(self._least_ess, ess)
        self.doubts += [
            f"With {'the prior ' if label == OWN else ''}{label}: {doubt}" for doubt in doubts[:1]
        ]
        marginals = {name: Empirical(x) for name, x in end_to_end(chains).items()}
        return Joint(marginals, dims=variables.dims, coords=variables.coords)


def sample_checked(
    model: Any, variables: Variables, draws: int, rng: np.random.Generator
) -> tuple[Values, list[str], float]:
    """Return four chains of ``draws``, any doubts about their convergence, and their least bulk ESS."""
    require_room(_CHAINS, draws, sum(map(math.prod, variables.shapes.values())))
    sampler: Sampler | None = default_sampler(model)
    while sampler:
        run = sampler.sample(draws, _CHAINS, rng)
        divergences = int(np.sum(run.stats.get("diverging", 0)))
        sampler = sampler.stricter() if divergences else None
    chains = {name: run.values[name] for name in variables.shapes}

    labelled = Joint({}, dims=variables.dims, coords=variables.coords)
    names = [each for name, shape in variables.shapes.items() for each in labelled.element_names(name, shape)]
    elements = np.concatenate([x.reshape(*x.shape[:2], -1) for x in chains.values()], axis=2, dtype=float)
    columns = join([rank_diagnostics(block) for block in blocks(np.moveaxis(elements, 2, 0))])
    # A discrete variable may rightly never move; a continuous one that stands still is stuck.
    discrete = np.concatenate([np.full(x[0, 0].size, x.dtype.kind != "f") for x in chains.values()])
    judged = ~discrete | (np.ptp(elements, axis=(0, 1)) > 0)
    doubts = [f"{divergences:,} transitions diverged."] if divergences else []
    doubts += convergence_doubts(names, columns, judged)
    return chains, doubts, np.nanmin(columns["ess_bulk"][judged], initial=np.inf)
