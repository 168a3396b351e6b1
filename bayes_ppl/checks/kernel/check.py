"""Does a user's MCMC step leave the posterior unchanged? (Geweke 2004; Gandy and Scott 2020)."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.kernel.evidence import Evidence, Plan
from bayes_ppl.checks.kernel.jumps import gibbs_jumps
from bayes_ppl.checks.kernel.pairs import Pairs, quietly
from bayes_ppl.checks.kernel.result import KernelCheck
from bayes_ppl.checks.kernel.source import Source
from bayes_ppl.checks.kernel.statistics import Statistics
from bayes_ppl.checks.kernel.updates import SWEEP, Step, Update, as_steps, ignores_data, plan
from bayes_ppl.checks.kernel.verdict import judge
from bayes_ppl.checks.quantities import Quantities, as_quantities
from bayes_ppl.checks.sbc.simulation import require_few_lost
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Model
from bayes_ppl.core.progress import progress
from bayes_ppl.core.protocols import Simulator
from bayes_ppl.parallel.executor import check_workers, distribute

if TYPE_CHECKING:
    import pymc as pm

#: The most unknowns, and the most numbers in one draw with its data. A slip shows best on a small model.
MOST_UNKNOWNS, MOST_NUMBERS = 2_000, 20_000
_FIRST_LOOK, _GROWTH = 1000, 1.5
_REFERENCE, _TRIALS = 2000, 40
#: A block has at most this many draws, and this many numbers.
_BLOCK, _BLOCK_NUMBERS = 1000, 500_000
#: Once the sweep has failed, up to this many times the steps are taken to find the update at fault.
_SEARCH = 8
#: All cores are used for a look that would take this many seconds, which repays the start of each worker.
_WORTH_SHARING = 15


def check_kernel(
    model: pm.Model | Model | Simulator,
    step: Step | Mapping[str, Step],
    *,
    variables: Sequence[str] | None = None,
    auxiliary: Step | None = None,
    quantities: Quantities = None,
    vectorised: bool = False,
    steps: int | None = None,
    max_steps: int = 500_000,
    level: float = 0.001,
    tolerance: float = 0.05,
    seed: Seed = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> KernelCheck:
    """Test that one step of an MCMC sampler leaves the posterior unchanged. No chain is run.

    Unknowns drawn from the prior are an exact draw from the posterior of the data simulated from them.
    Many such states are compared before and after one step.

    Parameters
    ----------
    model
        A PyMC model, or anything else that can be simulated. Its prior must be proper. Its observations
        only give the shape of the data.
    step
        ``step(state, data, rng)`` returns the next state, or the entries that change, or changes ``state``
        in place. ``state`` holds each free variable by name, on its natural scale. ``data`` holds the
        simulated observations by name, and any other ``pm.Data``. A dictionary of such functions is a
        sweep of named updates, which are tested alone and in turn.
    variables
        The variables that ``step`` is meant to move; by default all. The verdict covers no others.
    auxiliary
        ``auxiliary(state, data, rng)`` returns the other entries that ``step`` reads from the state, such
        as a step size or a cached log density.
    quantities
        More to test: functions whose arguments name variables (or ``data``), and that return one number.
    vectorised
        Whether ``step`` takes many states at once, with their data, along a leading axis.
    steps, max_steps
        A fixed number of steps; or else more are taken until the verdict is clear, up to ``max_steps``.
    level
        The rate of false alarms, over all tests and looks together.
    tolerance
        "Agree" needs the bias in every tested mean to be bounded by this many sds.
    workers, client
        As for ``sbc``. By default all local cores are used once the work is long. The result is the same.

    Returns
    -------
    KernelCheck
        The verdict, its reasons, the names of the ``wrong`` updates, and a row for each update.

    Examples
    --------
    >>> from bayes_ppl import BetaBinomial
    >>> def forgets_the_prior(state, data, rng):
    ...     return {"theta": rng.beta(1 + data["successes"].sum(), 11 - data["successes"].sum())}
    >>> check_kernel(BetaBinomial(successes=3, trials=10, alpha=4, beta=4), forgets_the_prior, seed=0).verdict
    'disagree'
    """
    looks = _looks(steps, max_steps)
    level, tolerance = inputs.probability("level", level), inputs.probability("tolerance", tolerance)
    workers, number = check_workers(workers, client), inputs.seed_number(seed)
    named = as_steps(step, auxiliary)
    whole = Update(SWEEP if len(named) > 1 else next(iter(named)), named, auxiliary, vectorised)
    source = Source(backends.simulator(model.to_pymc() if isinstance(model, Model) else model))
    chosen = [variables] if isinstance(variables, str) else source.shapes if variables is None else variables
    scope = np.isin(source.owners, [inputs.choice("variables", name, list(source.shapes)) for name in chosen])
    own = as_quantities(quantities, source.shapes, [*source.elements, *source.simulator.derived])
    with quietly():
        rng = np.random.default_rng(number)
        trial, block = _trial(source, rng)
        updates = plan(whole, source, *trial)
        reference = [source.draw(block, rng) for _ in range(_REFERENCE // block)]
        statistics = Statistics(source, own, reference)
        scope &= statistics.scores.varies[: statistics.size]
        if not scope.any():
            raise InputError(f"variables must name one that varies under the prior; got {list(chosen)}.")
        design = Plan(gibbs_jumps(statistics, *reference[0], rng), scope, looks, level, tolerance)
    pairs = Pairs(statistics, updates, number)
    history = _run(pairs, design, block, workers=workers, client=client, show=progress)
    with quietly():
        blind = ignores_data(whole, source, *trial)
    return judge(history, pairs, blind)


def _looks(steps: int | None, most: int) -> tuple[int, ...]:
    """Return the numbers of steps at which the evidence is looked at. They are fixed in advance."""
    if steps is not None:
        return (inputs.count("steps", steps, least=100),)
    most, looks = inputs.count("max_steps", most, least=100), [_FIRST_LOOK]
    while looks[-1] < most:
        looks.append(int(round(looks[-1] * _GROWTH, -3)))
    return (*looks[:-1], most)


def _trial(source: Source, rng: np.random.Generator) -> tuple[tuple[Values, Values], int]:
    """Return a few draws, and the size of a block; or refuse a model that is too large or too vague."""
    advice = "An error shows as well on a small model: use fewer groups and observations."
    inputs.within_limit({"unknowns": len(source.elements)}, most=MOST_UNKNOWNS, advice=advice)
    values, data = source.draw(_TRIALS, rng)
    if not data:
        source.simulator.simulate(rng)  # Not one draw worked, so its error is no matter of range.
    require_few_lost(_TRIALS - len(next(iter(values.values()))), _TRIALS)
    if source.batches is None and all(np.isnan(term).all() for term in source.terms(values, data).values()):
        source.simulator.derive(data[""][0], values)  # Likewise.
    size = sum(array[:1].size for array in (*values.values(), *data.values()))
    inputs.within_limit({"unknowns and observations": size}, most=MOST_NUMBERS, advice=advice)
    return (values, data), min(_BLOCK, _BLOCK_NUMBERS // size)


def _run(pairs: Pairs, design: Plan, block: int, show: bool, **where: Any) -> list[Evidence]:
    """Return the evidence at each look, up to the one that decides."""
    history: list[Evidence] = []
    pace, search = 0.0, np.inf
    for start, stop in zip((0, *design.looks), design.looks, strict=False):
        blocks = [(first, min(block, stop - first)) for first in range(start, stop, block)]
        share, began = pace * (stop - start) > _WORTH_SHARING, time.monotonic()
        least, done = 2 if share else len(blocks) + 1, {}
        with progress("Steps before the next look", stop, show=show, done=start) as advance:
            for number, outcome in distribute(
                pairs, blocks, label="", block=1, all_cores_from=least, checkpoint=None, show=False, **where
            ):
                done[number] = outcome["tally"]
                advance(done[number].steps)
        # In order, so that the sums round alike wherever the work was done.
        tallies = [*(each.tally for each in history[-1:]), *(done[number] for number in sorted(done))]
        history.append(found := Evidence(sum(tallies[1:], tallies[0]), design))
        pace = pace if share else (time.monotonic() - began) / (stop - start)
        if found.wrong.any():
            search = min(search, _SEARCH * stop)
            if len(found.wrong) == 1 or found.wrong[:-1].any() or stop >= search:
                break
        elif found.settled:
            break
    return history
