"""Which priors a sensitivity check tries."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.model import ImproperPriorError, Model

OWN = "as given"
MOST_PRIORS = 1000
#: Numbers drawn to find the quartiles of a prior that has no known marginal: in all, and at once.
_MOST_DRAWN, _AT_ONCE = 10_000_000, 500_000

type Change = dict[str, Any]


class Named(dict[str, Any]):
    """A change to so many fields that a few words say more than their values."""

    def __init__(self, label: str, change: Change) -> None:
        super().__init__(change)
        self.label = label


def in_words(value: Any, digits: int) -> str:
    """Return the value of a field, cut short if it is long."""
    if np.asarray(value).dtype.kind not in "iuf":
        return str(value)
    numbers = [f"{number:.{digits}g}" for number in np.ravel(value)[:5]]
    shown = numbers if len(numbers) <= 4 else [*numbers[:4], "..."]
    return numbers[0] if len(numbers) == 1 else f"[{', '.join(shown)}]"


def given_changes(allowed: Sequence[str], priors: Any, grid: Mapping[str, Any]) -> list[Change]:
    """Return each of ``priors`` with every combination of the values in ``grid``."""
    shared = _combinations(allowed, grid)
    if priors is None:
        return shared
    if not isinstance(priors, list | tuple) or not all(isinstance(each, Mapping) for each in priors):
        raise InputError(f"priors must be a list of dictionaries of fields; got priors={priors!r:.60}.")
    inputs.within_limit({"priors": len(priors), "grid points": len(shared)}, most=MOST_PRIORS)
    listed = [_combinations(allowed, {name: [value] for name, value in each.items()})[0] for each in priors]
    return [each | change for each in listed for change in shared]


def _combinations(allowed: Sequence[str], grid: Mapping[str, Any]) -> list[Change]:
    axes = {}
    for name, values in grid.items():
        if name not in allowed:
            raise InputError(
                f"the grid must be over {', '.join(allowed) or 'prior fields or pm.Data'}; got {name}."
            )
        several = np.iterable(values) and not isinstance(values, str)
        axes[name] = list(itertools.islice(values, MOST_PRIORS + 1)) if several else [values]
        if not axes[name]:
            raise InputError(f"{name} must have at least one value to try; got none.")
    if math.prod(map(len, axes.values())) > MOST_PRIORS:
        raise InputError(f"the grid must have at most {MOST_PRIORS:,} points; got more.")
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


def default_grid(model: Model) -> list[Change]:
    """Return the model's ``other_priors`` and each change to a number that the model accepts.

    A location moves to each quartile of its prior. A positive number is halved and doubled, alone and with
    the rest.
    """
    changes = list(model.other_priors())
    scales = positive_fields(model)
    for name, value in _numbers(model):
        if name in scales:
            changes += [{name: value / 2}, {name: value * 2}]
        else:
            step = _prior_spread(model, name, value)
            changes += [{name: value - step}, {name: value + step}]
    for factor, word in ((0.5, "halved"), (2, "doubled")):
        change = {name: value * factor for name, value in scales.items()}
        changes.append(
            Named(f"all {len(scales)} positive fields {word}", change) if len(scales) > 2 else change
        )
    return [change for change in changes if change and accepts(model, change)]


def _numbers(model: Model) -> Iterator[tuple[str, Any]]:
    for name, spec in model.specs.items():
        value = getattr(model, name)
        if spec.role == "prior" and np.asarray(value).dtype.kind in "iuf":
            yield name, value


def positive_fields(model: Model) -> dict[str, Any]:
    """Return the numeric prior fields that cannot be negative: scales, shapes and counts, not locations."""
    return {name: value for name, value in _numbers(model) if not accepts(model, {name: -1 - np.abs(value)})}


def accepts(model: Model, change: Change) -> bool:
    """Say whether the model can be built with these fields changed."""
    with contextlib.suppress(InputError):
        model.replace(**change)
        return True
    return False


def _prior_spread(model: Model, name: str, value: Any) -> Any:
    """Return half the interquartile range of the variable that the field ``name`` locates, or else 0."""
    nudge = 1.0 + np.max(np.abs(value))
    try:
        before, after = (
            each.prior_distribution().draw(1, np.random.default_rng(0))
            for each in (model, model.replace(**{name: value + nudge}))
        )
    except ImproperPriorError:
        return 0.0
    moved = next((key for key in before if np.any(before[key] != after[key])), None)
    if moved is None:
        return 0.0
    prior = model.prior_distribution()
    if moved in prior:
        low, high = prior[moved].interval(0.5)
    else:
        size, rng = sum(value.size for value in before.values()), np.random.default_rng(0)
        draws, step = max(20, min(2000, _MOST_DRAWN // size)), max(1, _AT_ONCE // size)
        drawn = np.concatenate([prior.draw(min(step, draws - i), rng)[moved] for i in range(0, draws, step)])
        low, high = np.quantile(drawn, [0.25, 0.75], axis=0, overwrite_input=True)
    spread = (high - low) / 2
    return spread if np.shape(spread) == np.shape(value) else float(np.median(spread))
