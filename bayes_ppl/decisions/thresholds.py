"""What a threshold on the probability catches and misses, at any base rate.

A row is flagged when its probability is above the threshold.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.table import Table
from bayes_ppl.decisions.outcomes import chances, outcomes

#: Thresholds from 0.01 to 0.99.
GRID = np.arange(1, 100) / 100


def in_percent(threshold: float) -> str:
    """Format a threshold so that one near 0 or 1 keeps its distance from it.

    Examples
    --------
    >>> [in_percent(each) for each in (1 / 6, 1 / 5001, 5000 / 5001)]
    ['16.7%', '0.02%', '99.98%']
    """
    digits = max(3, 2 - int(np.log10(max(1 - threshold, 1e-15))))
    return f"{100 * threshold:.{digits}g}%"


def flagged(happened: Array, given: Array, thresholds: Array) -> tuple[Array, Array]:
    """Return the numbers of true and of false positives at each threshold."""
    true, false = (
        len(own) - np.searchsorted(np.sort(own), thresholds, side="right")
        for own in (given[happened], given[~happened])
    )
    return true, false


def predictive_values(sensitivity: Any, specificity: Any, base_rate: Any) -> Table:
    """Return by Bayes' rule the chance that a flag is right (PPV), and that no flag is right (NPV).

    Each argument is one number or a column. A value is NaN where that result never occurs.

    Examples
    --------
    >>> round(float(predictive_values(0.99, 0.95, 0.01)["ppv"][0]), 4)
    0.1667
    """
    given = {"sensitivity": sensitivity, "specificity": specificity, "base_rate": base_rate}
    columns = {name: chances(name, value) for name, value in given.items()}
    inputs.same_length(**{name: column for name, column in columns.items() if len(column) > 1})
    caught, cleared, rate = np.broadcast_arrays(*columns.values())
    with np.errstate(invalid="ignore"):
        ppv = caught * rate / (caught * rate + (1 - cleared) * (1 - rate))
        npv = cleared * (1 - rate) / (cleared * (1 - rate) + (1 - caught) * rate)
    return Table({"base_rate": rate, "sensitivity": caught, "specificity": cleared, "ppv": ppv, "npv": npv})


def by_threshold(
    y: Any, probability: Any, thresholds: Any = None, *, positive: Any = None, base_rate: float | None = None
) -> Table:
    """Return the errors, recall (sensitivity), specificity, precision (PPV) and NPV at each threshold.

    With ``base_rate``, precision and NPV are those of a population with that share of positives.
    """
    happened, given = outcomes(y, probability, positive)
    positives, negatives = int(happened.sum()), int((~happened).sum())
    if not positives or not negatives:
        raise InputError(f"y must hold both classes; got {positives} positive and {negatives} negative rows.")
    cuts = GRID if thresholds is None else chances("thresholds", thresholds)
    true, false = flagged(happened, given, cuts)
    rate = happened.mean() if base_rate is None else inputs.probability("base_rate", base_rate)
    values = predictive_values(true / positives, 1 - false / negatives, rate)
    return Table(
        {
            "threshold": cuts,
            "false_positives": false,
            "false_negatives": positives - true,
            "recall": values["sensitivity"],
            "specificity": values["specificity"],
            "precision": values["ppv"],
            "npv": values["npv"],
        }
    )


def rebase(probability: Any, *, old: float, new: float) -> Array:
    """Return probabilities made at base rate ``old`` as they would be at base rate ``new``.

    Examples
    --------
    >>> rebase([0.9], old=0.5, new=0.1).round(3).tolist()
    [0.5]
    """
    shift = logit(inputs.probability("new", new)) - logit(inputs.probability("old", old))
    return expit(logit(chances("probability", probability)) + shift)
