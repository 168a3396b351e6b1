"""What to hold draws against when there is only a model: its derived posterior, or else a long run."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.draws import diagnostics, rounding, scores
from bayes_ppl.checks.draws.check import MOST_VALUES, examine
from bayes_ppl.checks.draws.loading import Loaded, read
from bayes_ppl.checks.draws.sampled import Sampled
from bayes_ppl.checks.draws.testable import usable
from bayes_ppl.checks.draws.two_samples import Comparison, Options, alike, examine_both, in_batches, together
from bayes_ppl.checks.result import DrawsTest
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values, end_to_end
from bayes_ppl.core.progress import progress as shown
from bayes_ppl.core.protocols import LogDensity, Run, SamplerError
from bayes_ppl.derivation.derive import derive
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.posterior import DerivedPosterior
from bayes_ppl.distributions.empirical import Empirical
from bayes_ppl.samplers import fit
from bayes_ppl.samplers.population import Population

#: A run is lengthened until it has this ESS, which adds a fifth to the error of draws whose own is 1,700.
_WANTED_ESS = 4000
#: The chains and the draws in each that a language's own sampler starts with, and its longest run.
_CHAINS, _DRAWS, _MOST_DRAWS = 8, 2000, 8000
#: The same for a population of chains, and the sweeps in each window of its warm-up.
_POPULATION, _SWEEPS, _MOST_SWEEPS, _WINDOWS = 32, 250, 4000, (25, 25, 50, 100, 200)
#: A population stops growing its run after this many evaluations of the model, times its numbers of data.
_MOST_WORK = 2e9
#: Its other moves make up for the share of trajectories that may diverge.
_DIVERGENT_SHARE = 1e-3
#: Independent draws from a derived posterior, against which dependence is tested.
_EXACT_DRAWS = 12_000
#: Draws beyond all of a long run may show a region that it missed, if they are this share of the whole.
_BEYOND = 0.005


class Part(Joint):
    """Some of the variables and Deterministics of the derived posterior ``whole``.

    The marginals of any in ``known`` are read from those draws of it.
    """

    def __init__(self, whole: DerivedPosterior, names: Collection[str], known: Values | None = None) -> None:
        marginals: dict[str, Any] = {name: partial(whole.__getitem__, name) for name in names}
        marginals |= {name: Empirical(x) for name, x in (known or {}).items()}
        super().__init__({}, marginals=marginals, dims=whole.dims, coords=whole.coords)
        self.whole = whole
        self._grids = {n: grid for n, x in (known or {}).items() if (grid := rounding.detect(x))}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._marginals)

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        values = _completed(self.whole.density, self.whole.draw(size, rng), self.names)
        return values | {name: grid.apply(values[name]) for name, grid in self._grids.items()}


def _completed(density: LogDensity, values: Values, names: Collection[str]) -> dict[str, Array]:
    """Return the variables and Deterministics ``names`` at each of ``values``."""
    missing = [name for name in names if name not in values]
    parts = [
        {name: x for name, x in density.compute(batch).items() if name in missing}
        for batch in (in_batches(density, values) if missing else ())
    ]
    return {n: np.concatenate([part[n] for part in parts]) if n in missing else values[n] for n in names}


def against_model(draws: Any, model: Any, log_weights: Any, options: Options) -> Comparison:
    """Test draws of any of a model's variables and Deterministics. ``model`` may be derived already."""
    density = model.density if isinstance(model, DerivedPosterior) else backends.log_density(model)
    shapes = {**density.shapes, **density.deterministics}
    loaded = read(draws, shapes, log_weights, dims=density.dims, coords=density.coords)
    try:
        truth = model if isinstance(model, DerivedPosterior) else derive(density, seed=options["rng"])
        found = _against_derived(loaded, truth, options)
    except DeriveError as error:
        if error.improper or isinstance(model, DerivedPosterior):
            raise
        found = _against_run(loaded, model, density, options)
        found = found._replace(notes=(*found.notes, f"There is no exact reference, as {error}"))
    if absent := ", ".join(name for name in density.names if name not in loaded.values):
        note, phrase = f"There are no draws of {absent:.200}.", f"{absent:.200}, with no draws"
        found = found._replace(notes=(note, *found.notes), assumed=(phrase, *found.assumed))
    return found._replace(assumed=(*found.assumed, "whether the model fits the data"))


def _against_derived(loaded: Loaded, truth: DerivedPosterior, options: Options) -> Comparison:
    part = Part(truth, loaded.values)
    drawn = part.draw(
        max(100, min(_EXACT_DRAWS, MOST_VALUES // 4 // part.draw_size) // 4) * 4, options["rng"]
    )
    exact = {name: x.reshape(4, -1, *x.shape[1:]) for name, x in drawn.items()}
    # A Deterministic may be constant or have jumps, which only draws show, and which rounding must not part.
    lumpy = {n: x for n, x in drawn.items() if n not in truth.names and _has_ties(x)}
    ours, known = alike(usable(loaded.values)[0], lumpy)[0]
    values = loaded.values | {name: x.reshape(loaded.values[name].shape) for name, x in ours.items()}
    part = Part(truth, values, lumpy | known)
    errors = {name: float(truth.error_of(name)) for name in part.names if name not in lumpy}

    def dependence(flat: Values, chains: int, ess: float) -> Any:
        return together(flat, chains, Sampled(exact, dims=part.dims, coords=part.coords), ess, truth.density)

    test = examine(
        values, part, divergences=loaded.divergences, errors=errors, together=dependence, **options
    )
    note = f"The reference is the model's posterior, derived by {truth.method}"
    if truth.method not in ("closed form", "enumeration") and errors:
        note += f"; its CDFs are within {max(errors.values()):.1g}, which is allowed for"
    return Comparison(
        dataclasses.replace(test, reference="derived posterior"), loaded, part, (f"{note}.",), ()
    )


def _has_ties(x: Array) -> bool:
    return bool(np.any(np.mean(np.diff(np.sort(x.astype(float), axis=0), axis=0) == 0, axis=0) > 1e-3))


def _against_run(loaded: Loaded, model: Any, density: LogDensity, options: Options) -> Comparison:
    rng, flat = options["rng"], usable(loaded.values)[0]
    starts = flat if set(density.names) <= set(flat) else None
    run, sampler, doubts = long_run(model, density, rng, names=loaded.values, starts=starts)
    reference = Sampled(
        {name: run.values[name] for name in loaded.values}, dims=density.dims, coords=density.coords
    )
    test = examine_both(
        loaded.values,
        reference,
        "the reference run",
        divergences=loaded.divergences,
        density=density,
        **options,
    )
    if test.faults and not doubts:
        doubts = _missed_region(density, flat, end_to_end(run.values), rng)
    if doubts:
        test = _unsettled(test, doubts)
    chains, length = run.values[density.names[0]].shape[:2]
    note = (
        f"The reference is a run of {sampler}: {chains} chains of {length:,} draws. Its error is allowed for."
    )
    assumed = ("any mode that both the draws and the reference run miss",)
    return Comparison(
        dataclasses.replace(test, reference="reference run"), loaded, reference, (note,), assumed
    )


def _unsettled(test: DrawsTest, doubts: tuple[str, ...]) -> DrawsTest:
    """Return a test whose reference cannot be trusted, either to confirm the draws or to refute them."""
    seen = [f"Against that run: {fault.message}" for fault in test.faults[:1]]
    own = [doubt for doubt in test.doubts if "the reference run" not in doubt]
    return dataclasses.replace(test, faults=(), doubts=(*doubts, *seen, *own))


def _missed_region(
    density: LogDensity, flat: Values, known: Values, rng: np.random.Generator
) -> tuple[str, ...]:
    """Start chains at draws that lie beyond the whole reference run. If they stay, it missed something."""
    names = [name for name in density.names if name in flat]
    if not names:
        return ()

    def beyond(values: Values) -> Array:
        outside = [(values[n] < known[n].min(axis=0)) | (values[n] > known[n].max(axis=0)) for n in names]
        return np.concatenate([x.reshape(len(x), -1) for x in outside], axis=1)

    outside = beyond(flat)
    element = np.argmax(outside.mean(axis=0))
    if outside[:, element].mean() < _BEYOND:
        return ()
    rows = rng.choice(np.flatnonzero(outside[:, element]), _POPULATION)
    starts = {n: flat[n][rows] if n in flat else rng.choice(known[n], len(rows)) for n in density.names}
    if not np.isfinite(density.evaluate(starts)[0]).any():
        return ()
    chains = Population(density, _POPULATION, rng, starts, only=True)
    if beyond(chains.values(chains.warm_up(_WINDOWS[:4])[:, -1]))[:, element].mean() < 0.25:
        return ()
    return (
        "The draws visit a region that the reference run never does, and chains that start there stay: the "
        "posterior may have a mode that the reference missed.",
    )


def long_run(
    model: Any,
    density: LogDensity,
    rng: np.random.Generator,
    progress: object = None,
    *,
    names: Collection[str] | None = None,
    starts: Values | None = None,
) -> tuple[Run, str, tuple[str, ...]]:
    """Sample a model at length. Return the run, the sampler's name, and any reasons not to trust it.

    The run holds the variables, and the Deterministics among ``names``: by default, all. A model whose
    language has no sampler is run by a ``Population``, some of which starts from ``starts``.
    """
    shapes = {n: s for n, s in density.deterministics.items() if names is None or n in names}
    shapes = {**density.shapes, **shapes}
    room = MOST_VALUES // 2 // sum(map(math.prod, shapes.values()))

    def finished(values: Mapping[str, Array]) -> tuple[dict[str, Array], list[str], float]:
        """Return the run with its Deterministics, the doubts about its mixing, and its least ESS."""
        lead = values[density.names[0]].shape[:2]
        flat = _completed(density, end_to_end({name: values[name] for name in density.names}), shapes)
        raw = np.concatenate([scores.by_element(x, lead[0]) for x in flat.values()], dtype=float)
        columns, naming = diagnostics.sampled(raw), Joint({}, dims=density.dims, coords=density.coords)
        labels = [label for name in flat for label in naming.element_names(name, shapes[name])]
        moving = np.ptp(raw, axis=(1, 2)) > 1e-13 * np.abs(raw[:, 0, 0])
        doubts = diagnostics.convergence_doubts(labels, columns, moving if moving.any() else ~moving)
        ess = np.min(np.fmin(columns["ess_bulk"], columns["ess_tail"])[moving], initial=np.inf)
        found = {name: x.reshape(*lead, *x.shape[1:]) for name, x in flat.items()}
        return found, [doubt.split(";")[0] for doubt in doubts], float(ess)

    try:
        if not fit.has_sampler(model):
            raise SamplerError("the model's language has no sampler.")
        values, name, doubts = _own_sampler(model, rng, room, finished)
    except SamplerError:
        values, name, doubts = _population(density, rng, starts, room, finished, progress is not False)
    return Run(values), name, tuple(f"The reference run, by {name}, cannot be trusted: {d}." for d in doubts)


def _own_sampler(
    model: Any, rng: np.random.Generator, room: int, finished: Any
) -> tuple[Values, str, list[str]]:
    sampler, most = fit.default_sampler(model), max(100, min(_MOST_DRAWS, room // _CHAINS))
    draws = min(_DRAWS, most)
    while True:
        run = sampler.sample(draws, _CHAINS, rng)
        divergences = int(np.sum(run.stats.get("diverging", 0)))
        if divergences and (stricter := sampler.stricter()):
            sampler = stricter
            continue
        values, doubts, ess = finished(run.values)
        # Chains that sit apart have an ESS near their number, and a longer run would not help.
        if divergences or draws == most or ess < 4 * _CHAINS or (ess >= _WANTED_ESS and not doubts):
            return values, sampler.name, [f"it diverged {divergences:,} times"] if divergences else doubts
        draws = most


def _population(
    density: LogDensity, rng: np.random.Generator, starts: Values | None, room: int, finished: Any, show: bool
) -> tuple[Values, str, list[str]]:
    chains = Population(density, _POPULATION, rng, starts)
    with shown("warm-up of the reference run", sum(_WINDOWS), show=show) as advance:
        visited = chains.warm_up(_WINDOWS, advance)[:, :0]
    while True:
        with shown(
            "sweeps of the reference run", sweeps := max(_SWEEPS, visited.shape[1]), show=show
        ) as advance:
            visited = np.concatenate([visited, chains.run(sweeps, advance)], axis=1)
        values, doubts, ess = finished(chains.values(visited))
        spent = (
            2 * visited.shape[1] > min(_MOST_SWEEPS, room // _POPULATION)
            or chains.target.work.done > _MOST_WORK
        )
        if chains.divergences > _DIVERGENT_SHARE * visited[..., 0].size:
            doubts, spent = [f"it diverged {chains.divergences:,} times"], True
        if spent or (ess >= _WANTED_ESS and not doubts):
            return values, "population MCMC", doubts
