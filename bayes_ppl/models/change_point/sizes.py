"""The exposure of each count, or the trials behind each number of successes."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.models.change_point.segments import BinomialNoise, CountNoise, Segments


def one_for_each(name: str, given: Any, counts: Array) -> Array:
    """Return the "exposure" or "trials" of each of ``counts``. It may be missing only where the count is."""
    sizes = (inputs.counts if name == "trials" else inputs.numbers)(name, given, missing=True)
    if sizes.size != 1:
        inputs.same_length(**{"successes" if name == "trials" else "counts": counts, name: sizes})
    sizes = np.broadcast_to(sizes, counts.shape)
    inputs.require(name, sizes, np.isnan(counts) | ~np.isnan(sizes), "be given wherever there is a count")
    if name == "trials":
        inputs.successes_within_trials(counts, sizes)
    else:
        inputs.require(name, sizes, ~(sizes < 0), "not be negative")
        inputs.require(
            name, sizes, ~((sizes == 0) & (counts > 0)), "be positive wherever an event was counted"
        )
    return np.nan_to_num(sizes)


def checked_sizes(family: Segments, values: Array, exposure: Any, trials: Any) -> Array:
    """Return the size of each of ``values``, from whichever argument suits the family; by default 1."""
    name, given, other = ("exposure", exposure, trials)
    if isinstance(family, BinomialNoise):
        name, given, other = "trials", trials, exposure
    if other is not None or (given is not None and not isinstance(family, CountNoise)):
        raise InputError("exposure goes only with Poisson counts, and trials only with successes.")
    return one_for_each(name, 1 if given is None else given, values)


def next_size(family: Segments, exposure: Any, trials: Any) -> tuple[float, ...]:
    """Return the size of one new observation, as further arguments of the family's ``predictive``."""
    if exposure is None and trials is None:
        return ()
    checked_sizes(family, np.zeros(1), exposure, trials)
    return (
        inputs.positive("exposure", exposure) if trials is None else inputs.count("trials", trials, least=1),
    )
