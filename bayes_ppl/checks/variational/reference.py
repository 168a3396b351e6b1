"""The posterior against which an approximation is measured: derived if possible, and otherwise sampled."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import optimize, special

from bayes_ppl.checks.conditionals.restricted import Joined
from bayes_ppl.checks.draws.mixing import ess_of_mean
from bayes_ppl.checks.draws.reference import long_run
from bayes_ppl.checks.draws.sampled import Sampled
from bayes_ppl.checks.draws.scores import by_element
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.derivation.derive import derive
from bayes_ppl.derivation.errors import DeriveError

#: Bridge sampling takes up to this many of a run's draws.
_BRIDGED = 4000


@dataclass(frozen=True, eq=False)
class Reference:
    """The posterior's marginals, and the log of the integral of the model's density; NaN if unknown."""

    source: str
    marginals: Mapping[str, Distribution]
    log_evidence: float
    evidence_error: float
    #: The effective number of draws behind each element of a sampled marginal.
    sizes: Mapping[Distribution, Any] = field(default_factory=dict)
    #: Why it can neither confirm nor refute an approximation.
    doubts: tuple[str, ...] = ()


def find_reference(
    model: Any, density: LogDensity, claim: Joint, logs: Array, rng: np.random.Generator, progress: bool
) -> Reference:
    """Return the best reference there is. ``logs`` are the log importance weights of draws from ``claim``."""
    whole = density.inner if isinstance(density, Joined) else density
    try:
        truth = derive(whole, seed=rng, progress=None if progress else False)
    except DeriveError as refusal:
        if refusal.improper:
            raise
    else:
        return Reference(f"derive, by {truth.method}", truth, truth.log_normaliser, truth.error)
    run, sampler, doubts = long_run(model, whole, rng, progress, names=())
    posterior = Sampled(run.values)
    sizes = {posterior[name]: _effective_size(x) for name, x in run.values.items()}
    flat = {name: x[:: 1 + len(x) // _BRIDGED] for name, x in posterior.flat.items()}
    points = density.joined(flat) if isinstance(density, Joined) else flat
    with np.errstate(all="ignore"):
        weights = density.evaluate(points)[0] - claim.log_density(points)
    evidence = _bridge(logs, weights, min(len(weights), *(size.min() for size in sizes.values())))
    return Reference(f"a long run of {sampler}", posterior, *evidence, sizes, doubts)


def _effective_size(chains: Array) -> Array:
    """Return, for each element, the lesser of the effective sample sizes for its mean and for its sd."""
    series = by_element(chains.reshape(-1, *chains.shape[2:]), len(chains)).astype(float)
    centred = series - series.mean(axis=(1, 2), keepdims=True)
    centred /= np.maximum(centred.std(axis=(1, 2), keepdims=True), np.finfo(float).tiny)
    return np.fmin(np.fmin(ess_of_mean(centred), ess_of_mean(centred**2)), series[0].size).reshape(
        chains.shape[2:]
    )


@np.errstate(all="ignore")
def _bridge(from_q: Array, from_posterior: Array, size: float) -> tuple[float, float]:
    """Return the log evidence and its standard error, from log weights at both sets of draws.

    This is Meng and Wong's bridge sampling. ``size`` is the effective number of the posterior's draws.
    """
    if not (np.isfinite(from_q).any() and np.isfinite(from_posterior).any()):
        return math.nan, math.nan

    def sides(evidence: float) -> tuple[Array, Array]:
        return special.log_expit(from_q - evidence), special.log_expit(evidence - from_posterior)

    def imbalance(evidence: float) -> float:
        first, second = (special.logsumexp(side) - math.log(len(side)) for side in sides(evidence))
        return first - second

    known = np.concatenate([from_q, from_posterior])
    known = known[np.isfinite(known)]
    evidence = optimize.brentq(imbalance, known.min() - 50, known.max() + 50)
    spreads = [np.var(special.softmax(side) * len(side)) for side in sides(evidence)]
    error = math.sqrt(spreads[0] / len(from_q) + spreads[1] / size)
    # With so little overlap, a few draws decide everything.
    return (evidence, error) if error < 0.3 else (math.nan, math.nan)
