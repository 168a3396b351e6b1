"""Weighted draws, as from importance sampling or SMC, resampled into chains of equal weight."""

from __future__ import annotations

import dataclasses
import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.checks.draws.arrays import as_array
from bayes_ppl.checks.draws.diagnostics import LEAST_ESS
from bayes_ppl.checks.result import DrawsTest
from bayes_ppl.core.inputs import Array, InputError

#: What samplers call their weights; R's posterior package writes .log_weight.
WEIGHTS = re.compile(r"\.?(log_?(importance_|sample_)?(w|weights?)|(importance_|sample_)?weights)(__)?")
#: Above this Pareto shape, no practical number of draws gives a reliable estimate (Vehtari et al., 2024).
MOST_PARETO_K = 0.7
#: A run that by chance misses the rare heavy weights understates its own error, so blame needs this p-value.
_ALPHA = 1e-4


def weight_keys(keys: Iterable[str], variables: Collection[str]) -> list[str]:
    """Return those of ``keys`` that are named as weights."""
    return [key for key in keys if WEIGHTS.fullmatch(str(key)) and key not in variables]


def log_weights_among(
    given: Mapping[str, Any], variables: Collection[str], log_weights: Any, size: tuple[int, ...]
) -> Array | None:
    """Return ``log_weights``, or else those among the draws, as a (chain, draw) array of ``size``."""
    if log_weights is None:
        keys = [key for key in weight_keys(given, variables) if np.ndim(given[key]) <= 2]
        if not keys:
            return None
        if len(keys) > 1 or not ("log" in keys[0] and "weight" in keys[0]):
            # A name as short as log_w may be a variable of the user's model.
            raise InputError(
                f"the draws hold {' and '.join(keys)}. If they are weighted, give the logs of the weights as "
                "log_weights; if not, leave that out."
            )
        log_weights = given[keys[0]]
    if hasattr(log_weights, "dims"):
        log_weights = log_weights.transpose("chain", "draw", ..., missing_dims="ignore")
    array = as_array("log_weights", (), log_weights).astype(float)
    if array.shape != size:
        raise InputError(f"log_weights must have the draws' shape (chain, draw), {size}; got {array.shape}.")
    if not np.isfinite(array.max(axis=1, initial=-np.inf)).all():
        raise InputError("log_weights must be finite or -inf, and not all -inf in any chain.")
    return array


def resample(log_weights: Array, rng: np.random.Generator) -> Array:
    """Return which draws stand for each chain, by systematic resampling.

    They keep their order, so copies lie side by side, and lower the ESS as a Metropolis sampler's repeats do.
    """
    length = log_weights.shape[1]
    totals = np.cumsum(special.softmax(log_weights, axis=1), axis=1)
    steps = np.arange(length)
    return np.array([np.searchsorted(t, t[-1] * (steps + 1 - rng.random()) / length) for t in totals])


def qualify(test: DrawsTest, log_weights: Array) -> DrawsTest:
    """Return the test of resampled draws, with whatever the weights leave in doubt."""
    checked = dict.fromkeys([*test.checked, "the weights, by resampling the draws"])
    test = dataclasses.replace(test, checked=tuple(checked))
    if doubt := _unreliable(log_weights):
        return dataclasses.replace(test, faults=(), doubts=(doubt,))
    if test.faults and test.p_value > _ALPHA:
        doubt = f"{test.faults[0].message} Uneven weights can do that by chance; take more draws."
        return dataclasses.replace(test, faults=(), doubts=(doubt, *test.doubts))
    return test


def pareto_k(log_weights: Array) -> float:
    """Return the shape of the weights' upper tail. They are one set, or (chain, draw) with a constant each.

    It is ``-inf`` if there is no tail to fit: they are all but equal, or the heaviest tie, as when capped.
    It is ``inf`` if the tail underflows beside its heaviest weights.
    """
    from arviz_stats.base import array_stats

    shares = special.softmax(np.atleast_2d(log_weights), axis=1)
    tied = np.sum(shares >= (1 - 1e-9) * shares.max(axis=1, keepdims=True))
    if _ess(shares) >= (1 - 1e-9) * shares.size or tied > np.sqrt(shares.size) + len(shares):
        return -np.inf
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        k = float(array_stats.pareto_khat(shares / len(shares), r_eff=1, tail="right"))
    return k if np.isfinite(k) else np.inf if _ess(shares) < np.sqrt(shares.size) else -np.inf


def _ess(shares: Array) -> float:
    return float(shares.sum() ** 2 / np.sum(shares**2))


def _unreliable(log_weights: Array) -> str | None:
    """Say so if the weights are too uneven for any estimate from them to be trusted."""
    advice = "so the draws can be neither confirmed nor refuted; use a wider proposal"
    if (ess := _ess(special.softmax(log_weights, axis=1))) < LEAST_ESS:
        return f"The weights have an ESS of {ess:.0f}, below the {LEAST_ESS} needed, {advice} or more draws."
    # Weights that are nearly equal move no estimate much, whatever the shape of their tail.
    if ess < 0.9 * log_weights.size and (k := pareto_k(log_weights)) > MOST_PARETO_K:
        return f"The weights have a Pareto k of {k:.2g}, above {MOST_PARETO_K}, {advice}."
    return None
