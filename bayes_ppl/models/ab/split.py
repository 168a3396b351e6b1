"""Whether the traffic fits the intended split, or shows a sample ratio mismatch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError

#: How often a sound test is taken for a broken one.
LEVEL = 0.001


def intended_shares(split: Array, arms: int) -> Array:
    """Return each arm's intended share, from shares, percentages or ratios."""
    if len(split) == 1 and np.isclose(split[0], [1 / arms, 100 / arms], rtol=0.02).any():
        split = np.ones(arms)
    if len(split) != arms:
        raise InputError(f"split must give a share for each of the {arms} arms; got {len(split)}.")
    # Shares stay as they are, to the last digit, when a model is rebuilt from its fields.
    return inputs.positives("split", split if abs(split.sum() - 1) < 1e-12 else split / split.sum())


class SplitTest(NamedTuple):
    """The p-value of the traffic under the intended split, and what it is in words."""

    p_value: float
    description: str

    @property
    def contradicted(self) -> bool:
        """Whether chance cannot explain the traffic."""
        return self.p_value < LEVEL

    def __str__(self) -> str:
        p = f"p = {self.p_value:.2g}" if self.p_value >= 1e-12 else "p < 1e-12"
        if not self.contradicted:
            return f"The traffic fits the intended split: {self.description} ({p})."
        return (
            f"The traffic contradicts the intended split: {self.description} ({p}). Such a sample ratio "
            "mismatch means that users were lost or not assigned at random, so no winner is named."
        )


def _p_values(traffic: Array, split: Array) -> Array:
    """Return each arm's exact two-sided binomial p-value, with Bonferroni's correction over the arms."""
    rest = traffic.sum(axis=-1, keepdims=True) - traffic
    tails = np.minimum(
        np.where(traffic > 0, special.betainc(traffic, rest + 1, split), 1),
        np.where(rest > 0, special.betaincc(traffic + 1, rest, split), 1),
    )
    return 2 * tails * (len(split) if len(split) > 2 else 1)


def check_split(
    split: Array, arms: Sequence[str], totals: Array, unit: str, *parts: Mapping[Any, Array]
) -> SplitTest:
    """Test the arms' ``totals``, and each way to divide them into ``parts``, whose mismatches could cancel.

    The totals get half of the level. The rest is shared by each division's worst part, and by Fisher's
    combination of all its parts.
    """
    parts = tuple(each for each in parts if len(each) > 1)
    tests = [(_p_values(totals, split).min() * (2 if parts else 1), "", totals)]
    for each in parts:
        p = np.clip(_p_values(np.array(list(each.values())), split).min(axis=1), 1e-300, 1)
        least = min(len(p) * p.min(), special.chdtrc(2 * len(p), -2 * np.log(p).sum()))
        worst = list(each)[p.argmin()]
        tests.append((4 * len(parts) * least, f"in {worst}, ", each[worst]))
    _, where, traffic = next((test for test in tests if test[0] < LEVEL), tests[0])
    arm, total = int(_p_values(traffic, split).round(12).argmin()), traffic.sum()
    description = (
        f"{where}{arms[arm]} has {100 * traffic[arm] / max(total, 1):.4g}% of {total:,.0f} {unit}, "
        f"and should have {100 * split[arm]:.4g}%"
    )
    return SplitTest(float(min(1, *(test[0] for test in tests))), description)
