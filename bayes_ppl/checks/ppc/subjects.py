"""What a predictive check needs of a model: its data, its usual statistics, and ways to simulate."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.ppc.order import order_statistics
from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values, end_to_end
from bayes_ppl.core.model import Model, Statistic, TooLongToSampleError
from bayes_ppl.core.pointwise import flat_draws
from bayes_ppl.core.protocols import Simulator
from bayes_ppl.samplers.fit import default_sampler, require_room

#: Takes a range of draws, and returns the parameters at each and a data set simulated from them.
type Replicator = Callable[[int, int], tuple[Values, Array]]

#: Among fewer groups none can lie 2.5 sd from their mean, and new ones would test only the spread's prior.
_LEAST_GROUPS = 8


class Subject(ABC):
    """A model under check. ``notes`` gathers what the reader should know of how it was simulated."""

    outcome: str
    #: The user's name for the outcome, if it has another.
    heading = ""
    observed: Array
    #: The variables that a statistic may take.
    shapes: Mapping[str, Shape]
    #: How many numbers are fitted to the data.
    free: int
    converged = True

    def __init__(self, prior: bool, fit: Any, engine: str, seed: int) -> None:
        self.prior, self.fit, self.engine = prior, fit, engine
        self.exact_rng, self.pymc_rng = np.random.default_rng(seed).spawn(2)
        self.notes: list[str] = []

    @abstractmethod
    def statistics(self) -> dict[str, Statistic]:
        """Return the statistics to use if the user gives none."""

    @abstractmethod
    def engines(self, draws: int, least: int, wanted: Collection[str]) -> dict[str, tuple[Replicator, int]]:
        """Return each engine and how many data sets it has. Statistics take the ``wanted`` variables."""

    def unpack(self, data: Array) -> Any:
        """Return one data set as a user's statistic takes it."""
        return data


def forward(simulator: Simulator, values: Values | None, rng: np.random.Generator, keep: bool) -> Any:
    """Return what simulates from a range of ``values``, or else the prior, whose draws it may ``keep``."""

    def simulate(start: int, stop: int) -> tuple[Values, Values]:
        if values is None and keep:
            truth, data = zip(*(simulator.simulate(rng) for _ in range(start, stop)), strict=True)
            return _stacked(truth), _stacked(data)
        block = values and {name: value[start:stop] for name, value in values.items()}
        return block or {}, simulator.replicate(block, stop - start, rng)

    return simulate


def _stacked(rows: tuple[Values, ...]) -> Values:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def thinned(values: Values, draws: int, least: int) -> tuple[dict[str, Array], int]:
    """Return up to ``draws`` evenly spaced draws, and how many they are."""
    size = inputs.count("the number of draws in fit", len(next(iter(values.values()))), least=least)
    kept = np.linspace(0, size - 1, min(size, draws)).astype(int)
    return {name: value[kept] for name, value in values.items()}, len(kept)


class Catalogued(Subject):
    """One of this package's models."""

    def __init__(self, model: Model, *options: Any) -> None:
        super().__init__(*options)
        self.model, self.outcome, self.observed = model, model.outcome, model.observed
        self.heading = model.called(model.outcome)
        if np.isnan(self.observed).all():
            raise InputError(f"{model.outcome} must hold an observation for a predictive check; got none.")
        self._joint = model.prior_distribution() if self.prior else model.solve()
        self.shapes = self._joint.shapes
        self.free = sum(math.prod(shape) for name, shape in self.shapes.items() if name not in model.latent)
        self._anew: list[str] = []

    def statistics(self) -> dict[str, Statistic]:
        model = self.model
        of_order, self.notes = order_statistics(model.observed, model.residuals)
        # A group's own parameter follows its data, so only new groups can show that the population misfits.
        if not self.prior:
            names = model.new_groups(self._joint.draw(1, np.random.default_rng(0)))
            self._anew = [name for name in names if math.prod(self.shapes[name]) >= _LEAST_GROUPS]
        if self._anew:
            self.notes.append(
                f"Each simulated data set has new groups: {', '.join(self._anew)} is drawn from their "
                "population."
            )
        functions = model.statistics()
        return functions | {name: each for name, each in of_order.items() if name not in functions}

    def engines(self, draws: int, least: int, wanted: Collection[str]) -> dict[str, tuple[Replicator, int]]:
        found: dict[str, tuple[Replicator, int]] = {}
        if self.engine != "pymc":
            found["exact"] = self._from_exact, draws
        if self.engine != "exact":
            try:
                if not self.prior and self.fit is None:
                    _require_sampler_room(max(draws, 4000), self._joint.draw_size)
                found["pymc"] = self._from_pymc(draws, 1 if found else least, bool(wanted))
            except TooLongToSampleError as error:
                if not found:
                    raise
                self.notes.append(f"Only the exact engine was used: {error}")
        return found

    def _from_exact(self, start: int, stop: int) -> tuple[Values, Array]:
        model, rng = self.model, self.exact_rng
        values = self._joint.draw(stop - start, rng)
        values |= {name: model.new_groups(values)[name].draw(rng, values[name].shape) for name in self._anew}
        return values, model.replicate(values, rng)

    def _from_pymc(self, draws: int, least: int, keep: bool) -> tuple[Replicator, int]:
        model, rng, values = self.model, self.pymc_rng, None
        with backends.double_precision():
            simulator = backends.simulator(model.to_pymc(), from_prior=self.prior)
        if not self.prior:
            if self.fit is None:
                chains = default_sampler(model).sample(max(1000, -(-draws // 4)), 4, rng).values
                values = end_to_end(chains)
            else:
                values = flat_draws(self.fit, self.shapes)
            values, draws = thinned({n: v for n, v in values.items() if n not in self._anew}, draws, least)
        run = forward(simulator, values, rng, keep)

        def simulate(start: int, stop: int) -> tuple[Values, Array]:
            block, data = run(start, stop)
            return block, model.as_recorded_for_pymc(_as_observed(self.observed, data[self.outcome]), rng)

        return simulate, draws


def _require_sampler_room(draws: int, parameters: int) -> None:
    """Refuse to sample more numbers than can be held; the exact engine needs only a block at a time."""
    try:
        require_room(4, -(-draws // 4), parameters)
    except InputError as error:
        raise TooLongToSampleError(str(error)) from None


def _as_observed(observed: Array, simulated: Array) -> Array:
    """Lay data sets out like the real one, whether PyMC observes every place or only those not missing."""
    present = ~np.isnan(observed.ravel())
    rows = simulated.reshape(len(simulated), -1)
    if present.all():
        return rows.astype(float, copy=False).reshape(-1, *observed.shape)
    data = np.full((len(rows), observed.size), np.nan)
    data[:, present] = rows[:, present] if rows.shape[1] == observed.size else rows
    return data.reshape(-1, *observed.shape)
