"""A user's draws as equally weighted (chain, draw, ...) arrays, in the order of a posterior's labels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayes_ppl.checks.draws import arrays, weights
from bayes_ppl.checks.draws.check import require_testable
from bayes_ppl.checks.draws.sampled import blank
from bayes_ppl.checks.draws.sources import Source, opened
from bayes_ppl.checks.result import DrawsTest
from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint
from bayes_ppl.distributions.circular import Circular, wrap
from bayes_ppl.distributions.empirical import reference_generator


class Loaded(NamedTuple):
    """The draws, their statistics for figures, any weights that they had, and notes on how they were read."""

    values: dict[str, Array]
    stats: dict[str, Array]
    divergences: int | None
    log_weights: Array | None
    notes: tuple[str, ...]

    def qualify(self, test: DrawsTest) -> DrawsTest:
        """Return a test of these draws, with whatever their weights leave in doubt."""
        return test if self.log_weights is None else weights.qualify(test, self.log_weights)


def read(draws: Any, shapes: Mapping[str, Shape], log_weights: Any = None, **labels: Any) -> Loaded:
    """Return whichever of the variables in ``shapes`` have ``draws``; ``labels`` are dims and coords."""
    with opened(draws, shapes, log_weights) as source:
        return load(source, blank(shapes, **labels), log_weights)


def load(source: Source, exact: Joint, log_weights: Any = None) -> Loaded:
    """Return the draws of each variable of ``exact`` that has any, resampled if they are weighted."""
    given, stats = source.values, source.stats
    found = _variables(given, exact)
    size = next(iter(found.values())).shape[:2]
    flags = arrays.diverging(stats)
    divergences = None if flags is None else int(np.count_nonzero(flags))
    recorded: dict[str, Any] = {"diverging": flags, "energy": stats.get("energy")}
    kept = {key: np.asarray(value) for key, value in recorded.items() if np.shape(value) == size}

    log_weights = source.log_weights if source.log_weights is not None else log_weights
    log_weights = weights.log_weights_among({**stats, **given}, exact.names, log_weights, size)
    if log_weights is not None:
        chosen = np.arange(size[0])[:, None], weights.resample(log_weights, reference_generator())
        found, kept = ({name: array[chosen] for name, array in part.items()} for part in (found, kept))
    return Loaded(found, kept, divergences, log_weights, source.notes)


def _variables(given: Mapping[str, Any], exact: Joint) -> dict[str, Array]:
    """Return the draws of each variable of ``exact`` that has any."""
    keys = {name: own for name in exact.shapes if (own := arrays.columns_of(name, given, exact.names))}
    if not keys:
        raise InputError(
            f"draws must hold at least one of {', '.join(exact.names):.200}; got "
            f"{', '.join(map(str, given)) or 'nothing':.200}."
        )
    require_testable(sum(getattr(given[key], "size", 0) for own in keys.values() for key in own))
    found = {name: arrays.find(name, exact.shapes[name], given, own, exact) for name, own in keys.items()}
    sizes = {name: array.shape[:2] for name, array in found.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"every variable must have the same numbers of chains and draws; got {sizes}.")
    example = exact.draw(1, reference_generator())
    for name, array in found.items():
        if name in exact.factors and _is_angle(exact.given(name, example)):
            found[name] = wrap(array)
        arrays.require_chains_first(name, found[name])
    return found


def _is_angle(distribution: Distribution) -> bool:
    """Say whether a distribution, or each one in a list of them, is the same on every turn of a circle."""
    parts = getattr(distribution, "each", None)
    return all(map(_is_angle, parts)) if parts else isinstance(distribution, Circular)
