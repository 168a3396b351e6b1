"""From ranks to a verdict, and a plain reading of a failure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.checks.result import Fault, Verdict
from bayes_ppl.checks.sbc import ranks as sbc_ranks
from bayes_ppl.checks.sbc.result import RankCalibration
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table

#: Ranked beside the variables, which alone can pass a posterior that ignores the data or the prior.
DENSITIES = {"log likelihood": "the data", "log prior": "the prior"}
#: "Agree" allows this share of fits to have diverged or stayed autocorrelated. Their ranks count as well.
MOST_TROUBLED = 0.05
#: Starts the error of a data set so extreme that no model may hold it. That is no fault of the method.
OUT_OF_RANGE = "simulated data out of range"
_MOST_SENTENCES = 5
#: A bias or a wrong spread of fewer standard errors than this does not explain why ranks failed.
_CLEAR = 2.5


def judge(
    names: Sequence[str],
    ranks: Array,
    *,
    draws: int,
    level: float,
    tolerance: float,
    errors: Mapping[str, int],
    diverged: Array,
    autocorrelated: Array,
    engine: str,
    seed: int,
    notes: Sequence[str] = (),
) -> RankCalibration:
    """Test the ranks of every quantity, allowing for their number, and give the verdict."""
    fitted = ranks[:, 0] >= 0
    total, n = len(ranks), int(fitted.sum())
    columns: dict[str, Any] = {"quantity": list(names)}
    faults: tuple[Fault, ...] = ()
    p_value, bound, band = 1.0, 1.0, np.zeros((2, draws + 1), dtype=int)
    if n:
        counts = sbc_ranks.rank_counts(ranks if n == total else ranks[fitted], draws)
        adjusted = np.minimum(1, len(names) * sbc_ranks.p_values(counts))
        bounds = sbc_ranks.error_bound(counts)
        # A failed fit might have ranked anywhere.
        bounds = (n * bounds + total - n) / total
        p_value, bound = float(adjusted.min()), float(bounds.max())
        band = sbc_ranks.band(n, draws + 1, level / len(names))
        found = {
            row: _read(names[row], counts[row])
            for row in np.argsort(adjusted, kind="stable")
            if adjusted[row] <= level
        }
        # A fault in a variable says more than its echo in a density.
        faults = tuple(sorted((f for _, f in found.values()), key=lambda f: f.variable in DENSITIES))
        columns |= {f"coverage_{share}": sbc_ranks.coverage(counts, share / 100) for share in (50, 80, 95)}
        columns |= {"bound": bounds, "p_value": adjusted}
        columns["reading"] = [found[row][0] if row in found else None for row in range(len(names))]

    troubled = np.count_nonzero(diverged | autocorrelated)
    doubts = []
    if any(not message.startswith(OUT_OF_RANGE) for message in errors):
        doubts.append("Every fit must finish before the method can be called calibrated.")
    if troubled > MOST_TROUBLED * total:
        doubts.append(
            f"More than {MOST_TROUBLED:.0%} of fits had sampling problems; "
            "reparameterise the model or narrow the prior."
        )
    if bound > tolerance and not doubts:
        remedy = "narrow the prior" if total - n > tolerance * total / 2 else "raise simulations"
        doubts.append(f"The bound must be {tolerance:g} or less; {remedy} and run again.")
    verdict: Verdict = "disagree" if faults else "inconclusive" if doubts else "agree"

    reasons = [fault.message for fault in faults[:_MOST_SENTENCES]]
    if len(faults) > _MOST_SENTENCES:
        reasons.append(f"{len(faults) - _MOST_SENTENCES:,} more quantities fail; see the table.")
    if faults and faults[0].variable in DENSITIES:
        reasons.append(
            f"No variable fails alone. A posterior that ignores or misweighs "
            f"{DENSITIES[faults[0].variable]} does this, "
            "and so does one with the wrong dependence between variables."
        )
    if n:
        shown = f"{p_value:.2g}" if p_value >= 1e-300 else "below 1e-300"
        reasons.append(
            f"Over {n:,} simulations and {len(names):,} quantities, the p-value for uniform ranks "
            f"is {shown}. A correct method is rejected at most {100 * level:g}% of the time."
        )
        if not faults:
            reasons.append(f"With 95% confidence, the ranks' CDF is within {bound:.2g} of uniform.")
    reasons.append(
        f"Of {total:,} fits, {total - n:,} failed, {np.count_nonzero(diverged):,} had divergences "
        f"and {np.count_nonzero(autocorrelated):,} stayed autocorrelated."
    )
    commonest = sorted(errors.items(), key=lambda item: (-item[1], item[0]))
    reasons += [f"{times:,} failed with {message}" for message, times in commonest[:_MOST_SENTENCES]]
    note = (
        "coverage is how often the central 50%, 80% and 95% intervals held the true value. "
        "p_value allows for the number of quantities."
    )
    return RankCalibration(
        verdict=verdict,
        reasons=(*reasons, *(() if faults else doubts), *notes),
        faults=faults,
        table=Table(columns, notes=[note] if n else []),
        p_value=p_value,
        level=level,
        bound=bound,
        tolerance=tolerance,
        ranks=ranks,
        draws=draws,
        band=band,
        errors=dict(commonest),
        diverged=diverged,
        autocorrelated=autocorrelated,
        engine=engine,
        seed=seed,
    )


def _read(name: str, counts: Array) -> tuple[str, Fault]:
    """Name the way in which ranks are not uniform, from the mean and variance of their normal scores."""
    n = counts.sum()
    scores = special.ndtri((np.arange(len(counts)) + 0.5) / len(counts))
    scores /= scores.std()
    mean = counts @ scores / n
    variance = counts @ (scores - mean) ** 2 / n
    # Each departure in standard errors under uniform ranks.
    bias, spread = mean * np.sqrt(n), (variance - 1) * np.sqrt(n) / np.std(scores**2)
    if max(abs(bias), abs(spread)) < _CLEAR:
        return "wrong shape", Fault(name, "shape", f"The posterior of {name} has the wrong shape.")
    if abs(bias) >= abs(spread):
        reading, side = ("biased low", "above") if bias > 0 else ("biased high", "below")
        share = counts @ ((1 + np.sign(scores * bias)) / 2) / n
        evidence = f"the true value lay {side} its median in {share:.0%} of simulations"
        if name in DENSITIES:
            quality = "poorly" if bias > 0 else "well"
            message = f"The posterior draws fit {DENSITIES[name]} too {quality}, by their {name}: {evidence}."
            return reading, Fault(name, "location", message)
        return reading, Fault(name, "location", f"The posterior of {name} is {reading}: {evidence}.")
    reading = "too narrow" if spread > 0 else "too wide"
    held = sbc_ranks.coverage(counts[None], 0.8)[0]
    evidence = f"its 80% interval held the true value in {held:.0%} of simulations"
    return reading, Fault(name, "spread", f"The posterior of {name} is {reading}: {evidence}.")
