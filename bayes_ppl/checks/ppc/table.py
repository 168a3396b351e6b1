"""The table of a predictive check, and the sentences on it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_ppl.checks.ppc.tails import adjusted, mid_tails
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.table import Table, figure

#: For each engine, the values of each statistic.
type ByEngine = Mapping[str, Mapping[str, Array]]


@np.errstate(invalid="ignore")
def _tails(observed: float, simulated: Array, realised: Array | None) -> Array:
    """Rank the real value among the simulated ones; if it varies by draw, rank 0 among the differences."""
    if realised is None:
        return mid_tails(np.append(observed, simulated))
    tied = np.isclose(simulated, realised, rtol=16 * np.finfo(float).eps, atol=0)
    return mid_tails(np.append(0.0, np.where(tied, 0, simulated - realised)))


def judge(
    observed: Mapping[str, float], replicated: ByEngine, realised: ByEngine, level: float
) -> tuple[Table, Array, list[str]]:
    """Return the table, each statistic's adjusted p-value under the first engine, and sentences on them."""
    tails = {
        engine: np.array([_tails(observed[n], values[n], realised[engine].get(n)) for n in observed])
        for engine, values in replicated.items()
    }
    deciding = next(iter(replicated))
    p_values = adjusted(tails[deciding])
    intervals, findings, asides = [], [], []
    for name, p, tail in zip(observed, p_values, tails[deciding][:, 0], strict=True):
        simulated = replicated[deciding][name]
        defined = simulated[~np.isnan(simulated)]
        if len(defined) < len(simulated) / 2:
            raise InputError(
                f"the statistic {name!r} must be defined in most simulated data sets; "
                f"got NaN in {len(simulated) - len(defined):,} of {len(simulated):,}."
            )
        if len(defined) < len(simulated):
            asides.append(
                f"The {name} is undefined in {len(simulated) - len(defined):,} simulated data sets."
            )
        if np.all(defined == observed[name]) or np.array_equal(simulated, realised[deciding].get(name, [])):
            asides.append(f"The {name} is the same in every data set, so it tests nothing.")
        low, high = np.quantile(defined, [0.025, 0.975], method="inverted_cdf").tolist()
        intervals.append((low, high))
        if p <= level:
            value, low, high = (figure(x, (high - low) / 4) for x in (observed[name], low, high))
            findings.append(
                f"The {name} is too {'high' if tail < 0.5 else 'low'} for the model: {value} in the data, "
                f"against {low} to {high} in 95% of simulated data sets."
            )
    size = len(simulated)
    allowance = f", allowing for {len(observed)} statistics" if len(observed) > 1 else ""
    findings.append(
        f"The p-value is {p_values.min():.2g}{allowance}, from {size:,} simulated data sets; "
        f"{level:g} or less is flagged."
    )
    lower, upper = np.array(intervals).T
    with np.errstate(invalid="ignore"):
        columns: dict[str, Any] = {"statistic": list(observed), "observed": list(observed.values())}
        columns |= {"lower": lower, "upper": upper, "width": upper - lower}
    columns |= {f"tail_{engine}": each[:, 0] for engine, each in tails.items()}
    columns |= {"p_value": p_values, "flagged": p_values <= level}
    note = (
        "lower and upper bound 95% of simulated values. tail is the probability of a larger value than "
        "observed, plus half that of a tie. p_value is two-sided and allows for the other statistics."
    )
    if paired := ", ".join(realised[deciding]):
        note += (
            f" For a statistic that takes parameters ({paired}), observed is the median over draws, and tail "
            "compares the simulated and the real data at the same draw."
        )
    table = Table(columns, notes=[note], spread="width", located=("observed", "lower", "upper"))
    return table, p_values, findings + asides
