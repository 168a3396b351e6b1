"""What a sampler returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from bayes_ppl.core.inputs import Array


class SamplerError(RuntimeError):
    """The sampler could not start, or could not finish."""


@dataclass(frozen=True, eq=False)
class Run:
    """Draws of each variable and the sampler's statistics, as (chain, draw, ...) arrays."""

    values: Mapping[str, Array]
    stats: Mapping[str, Array]
    sampler: str
