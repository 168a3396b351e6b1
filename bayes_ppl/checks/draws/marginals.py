"""The averages that the draws test takes of each element alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from bayes_ppl.checks.draws.averages import Averages, Scope, Subject, Words, averages
from bayes_ppl.checks.result import Kind
from bayes_ppl.core.inputs import Array

#: Beyond this, a bounded score understates the error too much to be quoted.
_LARGE = 0.7


def _about(size: float, amount: str) -> str:
    return f"about {amount}" if abs(size) < _LARGE else "a wide margin"


def _location(phrase: str, size: float) -> str:
    side = "high" if size > 0 else "low"
    return f"The draws of {phrase} lie too {side}, by {_about(size, f'{abs(size):.2g} sd')}"


def _spread(phrase: str, size: float) -> str:
    side = "wide" if size > 0 else "narrow"
    return f"The draws of {phrase} are too {side}, by {_about(2 * size, f'{100 * abs(size):.2g}%')}"


#: What each polynomial detects, and its share of the false alarms.
DEGREES: tuple[tuple[Kind, Words, float], ...] = (
    ("location", _location, 0.3),
    ("spread", _spread, 0.6),
    ("shape", lambda phrase, _: f"The draws of {phrase} have the wrong skew", 0.05),
    ("shape", lambda phrase, _: f"The draws of {phrase} have the wrong tails", 0.05),
)


def uniformity(
    subjects: Sequence[Subject],
    polynomials: Array,
    scope: Scope,
    weight: float,
    floor: Array | float = 0.0,
    other: Array | None = None,
) -> list[Averages]:
    """Test that scores are uniform, or like ``other`` ones, from (4, element, chain, draw) polynomials."""
    average = partial(averages, scope=scope, floor=floor)
    return [
        average(
            kind, subjects, polynomials[i], words, weight=share * weight, degree=i + 1, other=pick(other, i)
        )
        for i, (kind, words, share) in enumerate(DEGREES)
    ]


def pick(array: Array | None, *index: int) -> Array | None:
    """Return part of an array, if there is one."""
    return None if array is None else array[index]


@np.errstate(all="ignore")
def raw_means(
    columns: dict[str, Array], floor: Array, discrete: Array, derived: Array, ranks: Averages
) -> Averages:
    """Hold each mean itself to the bound where the exact sd is finite; this checks the table's means too.

    Nothing shows whether a ``derived`` quantity, such as a ratio, has a finite sd, so it is held on ranks.
    """
    sd, ess = columns["exact_sd"], columns["ess_mean"]
    finite = np.isfinite(sd) & (sd > 0) & ~derived
    ratio, standard_error = columns["sampled_sd"] / sd, np.sqrt(1 / ess + floor)
    mean = np.where(finite, columns["error"] / sd, ranks.mean)
    error = np.where(finite, np.maximum(1, ratio) * standard_error, ranks.error)
    columns["error_in_mcse"] = mean / np.where(finite & (ratio > 0), ratio * standard_error, error)

    def words(phrase: str, size: float) -> str:
        side = "above" if size > 0 else "below"
        return f"The sampled mean of {phrase} is {abs(size):.2g} sd {side} the exact one"

    # A rare value of a discrete variable leaves its ESS unknown; an ESS of 0 all but turns the test off.
    trusted = np.where(discrete | derived, 0, np.where(finite, ess, ranks.ess))
    return Averages(
        "location", ranks.subjects, mean, error, trusted, 0.002, len(sd), words, Scope.MARGINAL, 1
    )
