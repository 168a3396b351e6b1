"""How a stopping rule behaves, by simulation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.display import Displayed, Section
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.progress import progress
from bayes_ppl.core.table import Table
from bayes_ppl.decisions.stopping.evidence import Evidence, Setting
from bayes_ppl.models.ab.ab_test import MOST_TRIALS, ABTest

MOST_LOOKS, _MOST_SIMULATIONS = 100_000, 10_000_000
#: Tests are simulated at most this many, and this many over the arms squared, at a time.
_MOST_TESTS, _BLOCK = 10_000, 1 << 20
#: At this many simulations times looks times arms, the quickest rule takes about an hour.
_MOST_WORK = 20_000_000_000


class StoppingRule(Protocol):
    """What a simulation needs of a rule."""

    control_can_win: ClassVar[bool]

    def winners(self, evidence: Evidence) -> Array:
        """Return which of the (tests, arms) stop their tests."""


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Displayed):
    """The outcome of many simulated tests in which the arms have the true ``rates``."""

    rates: Array
    simulations: int
    #: The share of tests that named an arm that is not strictly the best.
    false_win_rate: float
    #: The share that named the best arm; NaN if no arm is strictly the best.
    power: float
    #: The mean number of trials, over all arms, until a test stopped or ran out of looks.
    expected_sample_size: float
    #: The mean shortfall in true rate of the arm chosen, which is the control if a test never stopped.
    regret: float
    #: The share of tests that stopped with each arm.
    wins: Array
    #: The share of tests that had stopped by each look.
    stopped: Array

    def error(self, share: float) -> float:
        """Return the Monte Carlo standard error of one of the shares."""
        return math.sqrt((share * (1 - share) + 1 / self.simulations) / self.simulations)

    def _sections(self) -> list[Section]:
        return [[summarise([self])]]


def summarise(simulations: list[Simulation]) -> Table:
    """Return one row for each simulation."""
    columns: dict[str, Any] = {
        "true_rates": [", ".join(f"{rate:.4g}" for rate in each.rates) for each in simulations]
    }
    for name in ("false_win_rate", "power", "expected_sample_size", "regret"):
        columns[name] = [getattr(each, name) for each in simulations]
    columns["never_stopped"] = [1 - each.stopped[-1] for each in simulations]
    first = simulations[0]
    note = (
        f"From {first.simulations:,} simulated tests of {len(first.stopped):,} looks each; "
        f"shares have a standard error of at most {first.error(0.5):.1g}."
    )
    return Table(columns, notes=[note])


def setting_of(test: ABTest) -> Setting:
    """Return what the rules need to know of a test."""
    return Setting(
        test.alpha, test.beta, test.arms.index(test.control), test.lower_is_better, test.trust_model
    )


def _design(trials: Any, looks: int | None, arms: int) -> Array:
    """Return the new trials of each arm at each look."""
    if looks is None and np.ndim(trials) != 2:
        raise InputError("give looks, or trials as a table with one row for each look; got neither.")
    table = inputs.matrix("trials", trials) if looks is None else inputs.numbers("trials", trials)[None]
    looks = inputs.count("looks", len(table) if looks is None else looks, least=1)
    inputs.require("trials", table, (table >= 0) & (table == np.floor(table)), "be whole numbers, 0 or more")
    if table.shape[1] not in (1, arms):
        raise InputError(f"trials must give one number a look, or {arms}, one an arm; got {table.shape[1]}.")
    if looks > MOST_LOOKS:
        raise InputError(f"looks must be at most {MOST_LOOKS:,}; got looks={looks:,}.")
    design = np.broadcast_to(table, (looks, arms))
    if (most := design.sum(axis=0).max()) > MOST_TRIALS:
        raise InputError(f"trials must total at most {MOST_TRIALS:g} in each arm; got {most:.15g}.")
    return design


def simulate(
    rule: StoppingRule,
    test: ABTest,
    rates: Array,
    trials: Any,
    looks: int | None,
    simulations: int,
    seed: Seed,
) -> Simulation:
    """Run ``simulations`` tests with the prior and settings of ``test``, a look at a time."""
    arms, setting, rng = len(rates), setting_of(test), inputs.generator(seed)
    design, simulations = _design(trials, looks, arms), inputs.count("simulations", simulations, least=1)
    inputs.within_limit({"simulations": simulations}, most=_MOST_SIMULATIONS)
    inputs.within_limit({"simulations": simulations, "looks": len(design), "arms": arms}, most=_MOST_WORK)
    stops = np.zeros(design.shape)
    sizes = np.diff([*range(0, simulations, min(_MOST_TESTS, _BLOCK // arms**2)), simulations])
    with progress("Simulating looks", len(sizes) * len(design)) as advance:
        for size in sizes:
            evidence = Evidence(setting, arms, size)
            for look, batch in enumerate(design):
                if running := len(evidence.successes):
                    evidence.add(rng.binomial(batch.astype(np.int64), rates, (running, arms)), batch)
                    reached = rule.winners(evidence)
                    stops[look] += reached.sum(axis=0)
                    if reached.any():
                        evidence.keep(~reached.any(axis=1))
                advance(1)

    wins, stopped = stops.sum(axis=0) / simulations, stops.sum(axis=1).cumsum() / simulations
    shortfall = rates - rates.min() if setting.lower_is_better else rates.max() - rates
    best = (shortfall == 0) & (np.count_nonzero(shortfall == 0) == 1)
    claims = rule.control_can_win | (np.arange(arms) != setting.control)
    return Simulation(
        rates=rates,
        simulations=simulations,
        false_win_rate=float(wins[claims & ~best].sum()),
        power=float(wins[best][0]) if best.any() else math.nan,
        expected_sample_size=float(design.sum(axis=1) @ (1 - np.append(0, stopped[:-1]))),
        regret=float(wins @ shortfall + (1 - stopped[-1]) * shortfall[setting.control]),
        wins=wins,
        stopped=stopped,
    )
