"""A prior from two of its quantiles."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.numerics.roots import find_root

#: Each quantile of a Beta prior holds its tail probability to this relative error.
TOLERANCE = 1e-6


def normal_prior(
    lower: float, upper: float, probabilities: Sequence[float] = (0.025, 0.975)
) -> dict[str, float]:
    """Return ``prior_mean`` and ``prior_sd`` of the Normal with quantiles ``lower`` and ``upper``.

    Examples
    --------
    >>> {name: round(value, 3) for name, value in normal_prior(10, 30).items()}
    {'prior_mean': 20.0, 'prior_sd': 5.102}
    """
    lower, upper = inputs.number("lower", lower), inputs.number("upper", upper)
    below, above = special.ndtri(_checked(lower, upper, probabilities))
    sd = (upper - lower) / (above - below)
    return {"prior_mean": float(lower - below * sd), "prior_sd": float(sd)}


def beta_prior(
    lower: float, upper: float, probabilities: Sequence[float] = (0.025, 0.975)
) -> dict[str, float]:
    """Return ``alpha`` and ``beta`` of the Beta with quantiles ``lower`` and ``upper``.

    Examples
    --------
    >>> {name: round(value, 3) for name, value in beta_prior(0.1, 0.5, (0.1, 0.5)).items()}
    {'alpha': 1.0, 'beta': 1.0}
    """
    lower, upper = inputs.probability("lower", lower), inputs.probability("upper", upper)
    p, q = _checked(lower, upper, probabilities)

    def shapes(log_total: Array) -> tuple[Array, Array]:
        """Return the shapes with this sum that put probability ``p`` below ``lower``."""

        def split(log_odds: Array) -> tuple[Array, Array]:
            return np.exp(log_total) * special.expit(log_odds), np.exp(log_total) * special.expit(-log_odds)

        return split(find_root(lambda log_odds: _miss(*split(log_odds), lower, p), -300.0, 300.0))

    # As the sum grows the Beta closes in on ``lower``, so the probability below ``upper`` rises from p to 1.
    alpha, beta = shapes(find_root(lambda log_total: _miss(*shapes(log_total), upper, q), -30.0, 33.0))
    if not (
        abs(_miss(alpha, beta, lower, p)) <= TOLERANCE and abs(_miss(alpha, beta, upper, q)) <= TOLERANCE
    ):
        raise InputError(
            "lower and upper must be quantiles of a Beta whose shapes sum to between 1e-13 and 1e14; "
            f"got lower={lower:.15g}, upper={upper:.15g} at probabilities {p:.15g} and {q:.15g}."
        )
    return {"alpha": float(alpha), "beta": float(beta)}


def _miss(alpha: Array, beta: Array, x: float, probability: float) -> Array:
    """Return how far P(X <= x) exceeds ``probability``, relative to the nearer tail."""
    if probability < 0.5:
        return np.tanh(special.betainc(alpha, beta, x) / probability - 1)
    return np.tanh(1 - special.betaincc(alpha, beta, x) / (1 - probability))


def _checked(lower: float, upper: float, probabilities: Sequence[float]) -> Array:
    if lower >= upper:
        raise InputError(f"lower must be below upper; got lower={lower:.15g}, upper={upper:.15g}.")
    levels = inputs.numbers("probabilities", probabilities)
    if len(levels) != 2 or not 0 < levels[0] < levels[1] < 1:
        raise InputError(
            "probabilities must be two rising numbers between 0 and 1; "
            f"got probabilities={probabilities!r:.60}."
        )
    return levels
