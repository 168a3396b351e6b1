"""A user's own model under a predictive check. Its observed variables are laid end to end as one data set."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.ppc.order import order_statistics
from bayes_ppl.checks.ppc.subjects import Replicator, Subject, forward, thinned
from bayes_ppl.checks.sensitivity.sampled import sample_checked
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values, end_to_end
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.pointwise import flat_draws
from bayes_ppl.derivation.derive import derive
from bayes_ppl.derivation.errors import DeriveError

#: Past this share of its usual work, ``derive`` would be slower than four chains of so many draws.
_PATIENCE, _DRAWS = 0.1, 1000
#: Each observation's predictive mean and sd come from this many data sets, or fewer if they are long.
_PILOT, _PILOT_NUMBERS = 1000, 10_000_000
#: Of more observed variables than this, as when they are written in a loop, none is checked alone.
_MOST_APART = 8
_SUMMARIES: dict[str, Any] = {"mean": np.mean, "variance": np.var, "minimum": np.min, "maximum": np.max}


class Program(Subject):
    """A model in a modelling language, which simulates the data under every engine."""

    def __init__(self, model: Any, *options: Any) -> None:
        super().__init__(*options)
        self._model, self._density = model, backends.log_density(model)
        self._simulator = backends.simulator(model, from_prior=self.prior)
        self._real = self._simulator.observed()
        self.outcome = ", ".join(self._real) if len(self._real) <= _MOST_APART else "observations"
        self.observed = np.concatenate([np.ravel(value) for value in self._real.values()], dtype=float)
        if not self.observed.size:
            raise InputError(f"{self.outcome} must hold an observation for a predictive check; got none.")
        ends = np.cumsum([0, *map(np.size, self._real.values())])
        self._places = dict(zip(self._real, map(slice, ends[:-1], ends[1:]), strict=True))
        self.shapes = {**self._density.shapes, **self._density.deterministics}
        self.free = sum(map(math.prod, self._density.shapes.values()))

    def unpack(self, data: Array) -> Any:
        """Return the one observed variable, or a dictionary of several."""
        parts = {
            name: data[place].reshape(np.shape(self._real[name])) for name, place in self._places.items()
        }
        return parts if len(parts) > 1 else parts.popitem()[1]

    def statistics(self) -> dict[str, Statistic]:
        pilot = self._replicator(min(_PILOT, max(100, _PILOT_NUMBERS // self.observed.size)), 1, ())
        data = pilot[0](0, pilot[1])[1]
        places = self._places if len(self._places) <= _MOST_APART else {self.outcome: slice(None)}
        found = {}
        for name, place in places.items():
            ordered = np.ndim(self._real.get(name, self.observed)) == 1 and self.observed.size > self.free
            for word, statistic in self._usual(place, data[:, place], ordered).items():
                found[word if len(places) == 1 else f"{word} of {name}"] = statistic
        return found

    @np.errstate(all="ignore")
    def _usual(self, place: slice, pilot: Array, ordered: bool) -> dict[str, Statistic]:
        """Return summaries of one variable, and of its residuals about the ``pilot`` data sets."""
        real = self.observed[place]
        if real.size == 1:
            return {"value": lambda data: data[:, place][:, 0]}
        found: dict[str, Any] = {
            word: lambda data, f=f: f(data[:, place], axis=1) for word, f in _SUMMARIES.items()
        }
        # Heavy tails would leave a mean and an sd to a few of the data sets.
        tame = np.clip(pilot, *np.quantile(pilot, [0.01, 0.99], axis=0))
        centre, sd = tame.mean(axis=0), tame.std(axis=0)
        sd = np.where(sd > 0, sd, sd.max() or 1)

        def residuals(data: Array) -> Array:
            return (data[:, place] - centre) / sd

        found["largest residual"] = lambda data: np.abs(residuals(data)).max(axis=1)
        if ordered:
            # Rows that were sorted by their own values would show a trend under any model.
            notes = order_statistics(self.observed, lambda data: data[:, place])[1]
            self.notes += [note for note in notes if note not in self.notes]
            found |= {} if notes else order_statistics(self.observed, residuals)[0]
        return found

    def engines(self, draws: int, least: int, wanted: Collection[str]) -> dict[str, tuple[Replicator, int]]:
        name = "exact" if not self.prior and self._exact is not None else "pymc"
        return {name: self._replicator(draws, least, wanted)}

    @cached_property
    def _exact(self) -> Joint | None:
        """The exact posterior, unless draws were given or asked for, or ``derive`` would take long."""
        if self.fit is not None or self.engine == "pymc":
            return None
        try:
            patience = 1.0 if self.engine == "exact" else _PATIENCE
            return derive(self._model, seed=self.exact_rng, patience=patience)
        except DeriveError as error:
            if error.improper or self.engine == "exact":
                raise
            return None

    def _draws(self, size: int) -> Values:
        if self._exact is not None:
            return self._exact.draw(size, self.exact_rng)
        return self._sampled

    @cached_property
    def _sampled(self) -> Values:
        if self.fit is not None:
            return flat_draws(self.fit, self._density.shapes)
        chains, doubts, _ = sample_checked(self._model, self._density, _DRAWS, self.pymc_rng)
        self.notes += doubts[:1]
        self.converged = not doubts
        return end_to_end(chains)

    def _replicator(self, draws: int, least: int, wanted: Collection[str]) -> tuple[Replicator, int]:
        values = None
        if not self.prior:
            values, draws = thinned(self._draws(draws), draws, least)
        run = forward(self._simulator, values, self.pymc_rng, bool(wanted))

        def simulate(start: int, stop: int) -> tuple[Values, Array]:
            try:
                block, data = run(start, stop)
            except NotImplementedError as error:
                raise InputError(f"the model must be able to simulate {self.outcome}. {error}") from error
            if any(name in self._density.deterministics for name in wanted):
                block = {**block, **self._density.compute(block)}
            return block, np.hstack(
                [data[name].reshape(stop - start, -1) for name in self._real], dtype=float
            )

        return simulate, draws
