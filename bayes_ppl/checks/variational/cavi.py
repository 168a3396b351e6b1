"""Hold the factors that coordinate ascent found against the optimum of each, given the others."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.checks.identity.residual import take
from bayes_ppl.checks.result import Fault
from bayes_ppl.checks.variational import optimum
from bayes_ppl.checks.variational.comparison import SMALL, Comparison, Estimate, curve, explain
from bayes_ppl.checks.variational.factors import (
    FURTHEST,
    Factor,
    even_draws,
    extremes,
    factors_of,
    read,
    ruled_out,
)
from bayes_ppl.checks.variational.result import CaviCheck
from bayes_ppl.checks.variational.rules import Expectations, crossed
from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.joint import Values
from bayes_ppl.core.progress import progress as show_progress
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.core.table import Table, prose

#: The work grows as the square of the number of unknowns: at this many it takes minutes.
MOST_UNKNOWNS = 3000
#: The orders of Gauss-Hermite rules. The first two show the error of sums; draws need all to show theirs.
_ORDERS = (30, 38, 32, 34, 36, 40, 42, 44)


def verify_cavi(
    model: Any,
    q: Any,
    *,
    elbo: float | None = None,
    tolerance: float = 1e-4,
    seed: Seed = None,
    progress: bool = True,
) -> CaviCheck:
    """Say whether each factor of a mean-field approximation is the optimum, given the other factors.

    Parameters
    ----------
    model
        A PyMC model, or a ``LogDensity``.
    q
        A dictionary with the converged factor of every free variable. Independent elements are each a
        factor. Variables that a function links, as in ``verify``, are one.
    elbo
        Your value for the evidence lower bound of ``q``, all constants included, if you want it checked.
    tolerance
        The largest error that agrees: in sds for a factor, and in nats for the bound.
    progress
        Whether a long check shows its progress on standard error.

    Returns
    -------
    CaviCheck
        The verdict, a line for each factor, the ``correction`` of each wrong one, and the ``elbo``.
    """
    tolerance, seed = inputs.positive("tolerance", tolerance), inputs.seed_number(seed)
    elbo = None if elbo is None else inputs.number("elbo", elbo)
    (density, claim), rng = read(model, q), np.random.default_rng(seed)
    factors = factors_of(claim)
    if (size := claim.draw_size) > MOST_UNKNOWNS:
        raise InputError(
            f"the model must have at most {MOST_UNKNOWNS:,} unknowns; got {size:,}. Updates that are right "
            "on part of the data are right on all of it."
        )
    common: dict[str, Any] = {
        "seed": seed,
        "tolerance": tolerance,
        "claimed_elbo": elbo,
        "equations": tuple(density.equations),
    }
    drawn = even_draws(factors, 256, rng)
    if np.isfinite(heights := density.evaluate(drawn)[0]).all():
        fault, unsure = _tails(density, factors, drawn, tolerance)
    else:
        fault, unsure = ruled_out(density, factors, drawn, heights), []
    if fault:
        table = Table({"factor": [fault.variable], "verdict": ["disagree"]})
        reasons = (f"{fault.message} The bound is then minus infinity.",)
        return CaviCheck(
            verdict="disagree", reasons=reasons, table=table, faults=(fault,), elbo=-math.inf, **common
        )

    comparisons = [Comparison(factor, optimum.nodes_of(factor, rng)) for factor in factors]
    bounds: list[tuple[float, float, bool]] = []
    with show_progress("Expectations", 2 * len(factors), show=progress) as advance:
        for turn, order in enumerate(_ORDERS):
            expectations = Expectations(density, factors, order, rng)
            for each in comparisons:
                if turn < 2 or each.sampled:
                    each.add(expectations)
                    advance(turn < 2)
            if turn < 2 or any(sampled for *_, sampled in bounds):
                bounds.append(_bound(expectations))
    return _result(density, comparisons, np.array(bounds), unsure, common)


@np.errstate(all="ignore")
def _tails(
    density: LogDensity, factors: Sequence[Factor], drawn: Values, tolerance: float
) -> tuple[Fault | None, list[str]]:
    """Return the fault of a factor whose tail passes a bound, and those in whose tails the density is 0.

    That may be underflow. A share ``p`` where the optimum has none puts a factor ``2 sqrt(p)`` from it.
    """
    reach, unsure = float(np.clip(-special.ndtri(min(tolerance, 1) ** 2 / 4), 0, FURTHEST)), []
    for factor in factors:
        if not (far := extremes(factor, reach)):
            continue
        for name, x in far.items():
            support = density.supports.get(name)
            if support and ((x < support.lower) | (x > support.upper)).any():
                message = f"The factor of {name} has a tail beyond the bounds that the model gives {name}."
                return Fault(name, "support", message), []
        points = {**take(drawn, [0] * len(far[factor.names[0]])), **far}
        if not density.multivariate & set(far) and not np.isfinite(density.evaluate(points)[0]).all():
            unsure.append(factor.name)
    return None, unsure


def _bound(expectations: Expectations) -> tuple[float, float, bool]:
    """Return the ELBO, its rounding error, and whether it comes from draws."""
    rule, factors = expectations.of(expectations.factors), expectations.factors
    if rule.sampled:
        # At common draws, most of the noise in the two terms cancels.
        rule = expectations.sample(factors)
    found, terms = (each[:, 0] for each in crossed(expectations.density, rule.points, {}))
    own = [rule if rule.sampled else expectations.own(factor) for factor in factors]
    entropy = -sum(
        each.weights @ factor.log_density(each.points) for factor, each in zip(factors, own, strict=True)
    )
    return (
        rule.weights @ found + entropy,
        float(expectations.density.epsilon * np.abs(rule.weights) @ terms),
        rule.sampled,
    )


def _result(
    density: LogDensity,
    comparisons: Sequence[Comparison],
    bounds: Array,
    unsure: Sequence[str],
    common: dict[str, Any],
) -> CaviCheck:
    tolerance, claimed = common["tolerance"], common["claimed_elbo"]
    estimates = {each.factor.name: each.estimate() for each in comparisons}
    lines, faults, correction = list[str](), list[Fault](), dict[str, Distribution]()
    comparisons = sorted(comparisons, key=lambda each: -estimates[each.factor.name].error.max())
    for each in comparisons:
        if estimates[each.factor.name].wrong(tolerance).any():
            said, implied = explain(each, estimates[each.factor.name], tolerance)
            lines += said
            faults.append(Fault(each.factor.name, "shape", " ".join(said)))
            correction |= implied
    if len(faults) > 1:
        lines.append("A factor may be off only because another is; the furthest off comes first.")
    if faults and max(estimates[fault.variable].error.max() for fault in faults) < SMALL:
        lines.append(
            "A run that was stopped early can leave an error this small: iterate until no parameter moves."
        )

    elbo = float(bounds[:, 0].mean()) if density.normalised else math.nan
    bound = Estimate.of(
        np.array([abs(elbo - (claimed or 0))]),
        bounds[:, :1, None],
        bounds[:, 1].max(),
        bool(bounds[:, 2].any()),
    )
    if claimed is not None:
        estimates["ELBO"] = bound
        if bound.wrong(tolerance).any():
            lines.append(
                f"The ELBO is off by {claimed - elbo:+.6g}: it is {prose(elbo)}, not {prose(claimed)}."
            )
            faults.append(Fault("ELBO", "evidence", lines[-1]))
    verdicts = {name: estimate.verdict(tolerance) for name, estimate in estimates.items()}
    for name in unsure:
        if verdicts[name] == "agree":
            verdicts[name], estimates[name] = (
                "inconclusive",
                replace(estimates[name], noise=np.array([np.inf])),
            )
    right = [name for name, verdict in verdicts.items() if verdict == "agree" and name != "ELBO"]
    lines += _doubts(
        density, {name: estimates[name] for name in verdicts if verdicts[name] == "inconclusive"}, tolerance
    )
    if right:
        lines.append(f"Optimal given the other factors, to within {tolerance:g} sd: {', '.join(right)}.")
    if math.isfinite(elbo) and verdicts.get("ELBO") != "disagree":
        lines.append(f"The ELBO is {elbo:.6g}{', as claimed' if verdicts.get('ELBO') == 'agree' else ''}.")
    sampled = {each.factor.name: each.sampled for each in comparisons} | {"ELBO": bounds[:, 2].any()}
    columns: dict[str, list[Any]] = {
        "factor": list(verdicts),
        "verdict": list(verdicts.values()),
        "error": [float(each.error.max()) for each in estimates.values()],
        "noise": [float(each.noise.max()) for each in estimates.values()],
        "expectation": ["draws" if sampled[name] else "quadrature" for name in verdicts],
    }
    note = (
        "error is the distance from the optimum of the worst element, "
        "in sds, and noise is its numerical uncertainty."
    )
    return CaviCheck(
        verdict="disagree" if faults else "inconclusive" if "inconclusive" in verdicts.values() else "agree",
        reasons=tuple(lines),
        table=Table(columns, [note]),
        faults=tuple(faults),
        checked=tuple(
            "the ELBO" if n == "ELBO" else f"the factor of {n}"
            for n, v in verdicts.items()
            if v != "inconclusive"
        ),
        not_checked=(
            "whether other factors give a higher bound",
            "a far mode of an optimum that is narrow, over 300 sd away, or that of a vector",
            "how near these are to the posterior (see check_approximation)",
        ),
        elbo=elbo,
        elbo_error=float(bound.noise[0]),
        correction=correction,
        curves=tuple(
            filter(
                None,
                (
                    curve(each, estimates[each.factor.name], correction.get(each.factor.name))
                    for each in comparisons
                ),
            )
        ),
        **common,
    )


def _doubts(density: LogDensity, open_: dict[str, Estimate], tolerance: float) -> Iterator[str]:
    for name, estimate in open_.items():
        reached = float(np.max(estimate.error + 4 * estimate.noise))
        if name == "ELBO" and not density.normalised:
            yield "The ELBO was not checked, as the model's density leaves out constants."
        elif math.isfinite(reached):
            subject = "The ELBO" if name == "ELBO" else f"The factor of {name}"
            yield (
                f"{subject} is not shown to be off, but is only known to be within {reached:.2g}, as the "
                f"expectation is not exact. The tolerance is {tolerance:g}."
            )
        else:
            yield f"The expectation for {name} is not finite: q allows some value that the model rules out."
