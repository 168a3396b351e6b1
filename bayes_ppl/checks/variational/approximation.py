"""Measure how far a claim that is known to be approximate is from the posterior."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from bayes_ppl.checks.conditionals.restricted import Joined
from bayes_ppl.checks.draws.weights import MOST_PARETO_K, pareto_k
from bayes_ppl.checks.identity.residual import stack
from bayes_ppl.checks.identity.slices import as_wide, centred
from bayes_ppl.checks.result import Fault, Verdict
from bayes_ppl.checks.variational.factors import even_draws, factors_of, read, ruled_out
from bayes_ppl.checks.variational.reference import Reference, find_reference
from bayes_ppl.checks.variational.result import ApproximationCheck, Curve, density_of, grid
from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, Seed
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.core.table import Table
from bayes_ppl.distributions.empirical import Empirical

#: Independent sets of evenly spread draws, and the least and the most in each, as powers of two.
_REPLICATES, _FEWEST, _MOST = 8, 8, 12
#: Between those, the draws times the numbers of data come to about this.
_BUDGET = 2e7
#: An error is shown to be inside or outside the tolerance if it is this many standard errors from it.
_MARGIN = 4
#: The probability within one sd of a Normal's mean.
_ONE_SD = 0.6827
_MOST_SENTENCES, _MOST_CURVES, _KEPT_WEIGHTS = 4, 6, 4096


@dataclass(frozen=True)
class _Element:
    """One number of the model, and where it is found in the approximation and in the reference."""

    label: str
    claimed: tuple[Distribution, int]
    true: tuple[Distribution, int]


def check_approximation(
    model: Any, q: Any, *, tolerance: float = 0.1, seed: Seed = None, progress: bool = True
) -> ApproximationCheck:
    """Measure an approximate posterior, such as Laplace's, ADVI's or a mean-field one, against the true one.

    Parameters
    ----------
    model
        A PyMC model, or a ``LogDensity``.
    q
        A claim for every free variable, on its own scale, as for ``verify``. A tuple of names may share one
        multivariate distribution, over their elements laid end to end.
    tolerance
        "Agree" needs every mean within this many posterior sds, every sd within this share of the true one,
        and a KL divergence of at most this many nats.
    progress
        Whether a long check shows its progress on standard error.

    Returns
    -------
    ApproximationCheck
        The verdict, ``kl``, ``pareto_k``, and a ``table`` of the error in each mean and sd.
    """
    tolerance, seed = inputs.positive("tolerance", tolerance), inputs.seed_number(seed)
    (density, claim), rng = read(model, q), np.random.default_rng(seed)
    factors, quick = factors_of(claim), density.vectorised and getattr(claim, "vectorised", True)
    affordable = math.log2(_BUDGET / (density.data_size + 20 * claim.draw_size) / _REPLICATES)
    count = 2 ** int(np.clip(affordable, _FEWEST, _MOST if quick else _FEWEST + 1))
    drawn = stack(*(even_draws(factors, count, rng) for _ in range(_REPLICATES)))
    with np.errstate(all="ignore"):
        heights = np.nan_to_num(density.evaluate(drawn)[0], nan=-np.inf, neginf=-np.inf)
        logs = np.where(heights > -np.inf, heights - claim.log_density(drawn), -np.inf)
    k = pareto_k(logs) if np.isfinite(logs).any() else math.inf
    reference = find_reference(model, density, claim, logs, rng, progress)

    if np.isfinite(heights).all():
        means = logs.reshape(_REPLICATES, -1).mean(axis=1)
        elbo, error = float(means.mean()), float(means.std(ddof=1)) / _REPLICATES**0.5
        kl, error = (
            float(np.maximum(reference.log_evidence - elbo, 0)),
            math.hypot(error, reference.evidence_error),
        )
        joint = Fault(", ".join(claim.names), "shape", _about_kl(kl, error))
    else:
        elbo, kl, error = -math.inf, math.inf, 0.0
        joint = ruled_out(density, factors, drawn, heights)
        joint = replace(joint, message=f"{joint.message} The KL divergence is then infinite.")

    elements = list(_elements(density, claim, reference))
    table, sizes, noise = _compared(elements, reference)
    order = np.argsort(-np.nan_to_num(sizes).max(axis=0), kind="stable")
    wrong = (sizes - _MARGIN * noise > tolerance) & (not reference.doubts)
    off = [_fault(table, row, wrong[:, row]) for row in order if wrong[:, row].any()]
    diverges = kl == math.inf or (not reference.doubts and kl - _MARGIN * error > tolerance)
    faults, doubts = [*off, joint] if diverges else off, list(reference.doubts)
    within = (sizes + _MARGIN * noise <= tolerance).all() and kl + _MARGIN * error <= tolerance
    if not (faults or doubts or within):
        doubts.append(f"Some error is undefined, or is too close to the tolerance of {tolerance:g}.")
    verdict: Verdict = "disagree" if faults else "inconclusive" if doubts else "agree"
    weights = [_about_weights(k)] if np.isfinite(logs).any() else []
    reasons = [*_about_moments(off, sizes), joint.message, *weights, *doubts]
    return ApproximationCheck(
        verdict=verdict,
        reasons=(*reasons, f"The posterior comes from {reference.source}."),
        table=table,
        seed=seed,
        faults=tuple(faults),
        checked=(
            "each mean and sd",
            *(() if math.isnan(kl) else ("the KL divergence",)),
            "the importance weights",
        ),
        not_checked=("tail probabilities", "whether q is the best of its family (see verify_cavi)"),
        equations=tuple(density.equations),
        tolerance=tolerance,
        kl=kl,
        kl_error=error,
        pareto_k=k,
        elbo=elbo if density.normalised else math.nan,
        log_evidence=reference.log_evidence if density.normalised else math.nan,
        reference=reference.source,
        curves=tuple(_curve(elements[row]) for row in order[:_MOST_CURVES]),
        log_weights=logs[:_KEPT_WEIGHTS] - reference.log_evidence,
    )


def _elements(density: LogDensity, claim: Joint, reference: Reference) -> Iterator[_Element]:
    groups: Mapping[str, Sequence[str]] = density.groups if isinstance(density, Joined) else {}
    whole = density.inner if isinstance(density, Joined) else density
    naming = Joint({}, dims=whole.dims, coords=whole.coords)
    for name in claim.names:
        sources = [
            (label, reference.marginals[each], at)
            for each in groups.get(name, [name])
            for at, label in enumerate(naming.element_names(each, whole.shapes[each]))
        ]
        yield from (
            _Element(label, (claim[name], i), (true, at)) for i, (label, true, at) in enumerate(sources)
        )


@np.errstate(all="ignore")
def _compared(elements: Sequence[_Element], reference: Reference) -> tuple[Table, Array, Array]:
    """Return the table, the sizes of the errors in means and in sds as two rows, and the noise in those."""
    summary = cache(lambda marginal: _summary(marginal, reference))
    (mean, sd, width, *own), (true_mean, true_sd, unit, *noise) = (
        np.transpose([summary(marginal)[:, at] for marginal, at in side])
        for side in ([each.claimed for each in elements], [each.true for each in elements])
    )
    shift = np.where(mean == true_mean, 0, (mean - true_mean) / unit)
    stretch = np.where(sd == true_sd, 0, sd / true_sd - 1)
    columns = {
        "variable": [element.label for element in elements],
        "mean": mean,
        "true mean": true_mean,
        "mean error": shift,
        "sd": sd,
        "true sd": true_sd,
        "sd error": stretch,
    }
    note = "mean error is in posterior sds; sd error is a share of the true sd."
    table = Table(columns, [note], "true sd", ("mean", "true mean"))
    return table, np.abs([shift, stretch]), np.hypot(own, noise) * np.fmax(width / unit, 1)


def _summary(marginal: Distribution, reference: Reference) -> Array:
    """Return as rows the mean, the sd, a finite stand-in for it, and the noise in the first two, in sds."""
    mean, sd, noise = marginal.mean(), marginal.std(), [0.0, 0.0]
    width = sd
    if not np.isfinite(sd).all():
        low, high = marginal.interval(_ONE_SD)
        width = np.where(np.isfinite(sd), sd, (high - low) / 2)
    if isinstance(marginal, Empirical):
        size = reference.sizes.get(marginal, len(marginal.draws))
        kurtosis = np.mean(((marginal.draws - mean) / sd) ** 4, axis=0)
        noise = [size**-0.5, np.sqrt(np.fmax(kurtosis - 1, 0) / size) / 2]
    return np.array([np.broadcast_to(x, marginal.shape).ravel() for x in (mean, sd, width, *noise)])


def _fault(table: Table, row: int, wrong: Array) -> Fault:
    label, shift, stretch = (table.columns[name][row] for name in ("variable", "mean error", "sd error"))
    parts = [text for text, off in zip((centred(shift), as_wide(1 + stretch)), wrong, strict=True) if off]
    if wrong[1] and np.isinf(table.columns["true sd"][row]):
        parts[-1] = "has a finite sd, where the posterior has none"
    return Fault(label, "location" if wrong[0] else "spread", f"For {label}, q {', and '.join(parts)}.")


def _about_moments(off: Sequence[Fault], sizes: Array) -> Iterator[str]:
    yield from (fault.message for fault in off[:_MOST_SENTENCES])
    if len(off) > _MOST_SENTENCES:
        yield f"Also off: {len(off) - _MOST_SENTENCES:,} more, in the table."
    elif not off:
        shift, stretch = np.fmax.reduce(sizes, axis=1)
        yield f"The largest errors are {shift:.2g} posterior sd in a mean, and {100 * stretch:.2g}% in an sd."


def _about_kl(kl: float, error: float) -> str:
    if math.isnan(kl):
        return "The KL divergence is not known, as the evidence could not be estimated."
    return f"The KL divergence of q from the posterior is {kl:.3g} nats (standard error {error:.1g})."


def _about_weights(k: float) -> str:
    if k == -math.inf:
        return "The importance weights have no tail to fit: they are nearly equal, or the largest are tied."
    if k == math.inf:
        return "Almost none of q's draws have any weight: importance sampling cannot correct q."
    if k > MOST_PARETO_K:
        return f"Pareto k is {k:.2f}, above {MOST_PARETO_K}: importance sampling cannot correct q."
    return f"Pareto k is {k:.2f}: importance sampling can correct q, unless it misses a whole region."


@np.errstate(all="ignore")
def _curve(element: _Element) -> Curve:
    sides = element.claimed, element.true
    discrete = any(d.discrete or (isinstance(d, Empirical) and d.draws.dtype.kind in "iu") for d, _ in sides)
    x = grid(sides, discrete)
    claimed, true = (density_of(each, x, at) for each, at in sides)
    return Curve(element.label, x, claimed, true, discrete)
