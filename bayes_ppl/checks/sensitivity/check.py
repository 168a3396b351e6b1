"""Sensitivity to the prior: solve the model under other priors, and see what moves."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.sensitivity.grid import OWN, Change, Named, default_grid, given_changes, in_words
from bayes_ppl.checks.sensitivity.result import Sensitivity
from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import Model
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.progress import progress
from bayes_ppl.core.table import Table, figure

MOST_SHOWN = 8
#: Four numbers are kept for each prior and variable, and copied once: 640 MB at this limit.
MOST_ESTIMATES = 10_000_000
_LEVELS = np.array([0.025, 0.15, 0.3, 0.5, 0.7, 0.85, 0.975])
#: A posterior that took this many seconds may be large, and a collection of garbage is cheap beside it.
_SLOW = 0.25


def sensitivity(
    model: Any,
    priors: Sequence[Mapping[str, Any]] | None = None,
    /,
    *,
    tolerance: float = 0.1,
    draws: int = 2500,
    seed: Seed = None,
    **grid: Any,
) -> Sensitivity:
    """Say whether other priors change the posterior or its conclusion.

    The prior matters if the conclusion changes, or some probability P(variable <= value) moves by more
    than ``tolerance``. With neither ``priors`` nor a grid, each location moves to both quartiles of its
    prior, each positive number is halved and doubled, and the model's ``other_priors()`` are tried.

    Parameters
    ----------
    model : Model or pymc.Model
        A PyMC model is sampled again under each prior. By default, the priors of its variables with no
        random parent are raised to the powers 1/2 and 2; ``priors`` and ``grid`` name its ``pm.Data``.
    priors : list of dict, optional
        Whole changes of prior, such as ``[{"alpha": 2, "beta": 2}]``.
    tolerance : float
    draws, seed
        For a PyMC model: the draws in each of four chains, and their seed.
    **grid
        Values of prior fields or settings. Every combination is tried, up to 1,000.

    Returns
    -------
    Sensitivity

    Examples
    --------
    >>> from bayes_ppl import BetaBinomial
    >>> sensitivity(BetaBinomial(successes=6, trials=10), alpha=[1, 2, 5]).headline
    'The prior matters: a posterior probability moves by 0.32.'
    >>> sensitivity(BetaBinomial(successes=600, trials=1000)).matters
    False
    """
    tolerance = inputs.probability("tolerance", tolerance)
    if adjustable := backends.adjustable_priors(model):
        from bayes_ppl.checks.sensitivity.sampled import Refits

        draws = inputs.count("draws", draws, least=100)
        refits = Refits(adjustable, priors, grid, draws, inputs.generator(seed))
        result = _compare(refits.fits, tolerance)
        sampled = f"Each shift has a Monte Carlo standard error of up to {refits.error:.2g}."
        reasons = (*refits.doubts[:3], *result.reasons, sampled)
        if refits.offsets:
            reasons += (f"Left as they are, as non-centred offsets: {', '.join(refits.offsets)}.",)
        return replace(result, reasons=reasons, error=refits.error, converged=not refits.doubts)
    if not isinstance(model, Model):
        raise InputError(
            f"model must be one of this package's models or a PyMC model; got {type(model).__name__}."
        )
    allowed = [name for name, spec in model.specs.items() if spec.role != "data"]
    changes = default_grid(model) if priors is None and not grid else given_changes(allowed, priors, grid)
    result = _compare({label: each.solve for label, each in _variants(model, changes).items()}, tolerance)
    return replace(result, reasons=(*result.reasons, f"Prior as given: {model.describe_prior()}"))


def _compare(variants: Mapping[str, Callable[[], Joint]], tolerance: float) -> Sensitivity:
    """Find the posterior under each prior, and how far it lies from the first: the model's own."""
    own: dict[str, Distribution] = {}
    shifts, intervals, evidence, conclusions = [], [], [], []
    with progress("Solving under other priors", len(variants)) as advance:
        for label, variant in variants.items():
            started, posterior = time.perf_counter(), variant()
            if label == OWN:
                own, solved = dict(posterior), isinstance(posterior, Posterior)
                names = [each for name in own for each in posterior.element_names(name, own[name].shape)]
                inputs.within_limit({"priors": len(variants), "variables": len(names)}, most=MOST_ESTIMATES)
                own_points = _quantiles(own)
                own_levels = _levels(own, own_points)
            elif {n: posterior[n].shape for n in posterior} != {n: own[n].shape for n in own}:
                raise InputError(f"every prior must leave the model's variables as they are; got {label}.")
            points = own_points if label == OWN else _quantiles(posterior)
            # The largest gap between two CDFs lies where one of them rises, so both supply points.
            gaps = [
                _levels(posterior, own_points) - own_levels,
                _levels(posterior, points) - _levels(own, points),
            ]
            shifts.append(np.abs(np.vstack(gaps)).max(axis=0))
            intervals.append(_side_by_side(points)[[3, 0, -1]])
            evidence.append(posterior.log_evidence if isinstance(posterior, Posterior) else None)
            conclusions.append(posterior.conclusion() if isinstance(posterior, Posterior) else None)
            # A posterior's lazy parts refer back to it, so only the collector frees it.
            del posterior
            if time.perf_counter() - started > _SLOW:
                gc.collect()
            advance(1)

    labels, moves = list(variants), np.array(shifts)
    if np.isnan(moves).any():
        raise ArithmeticError(
            f"the distribution of {names[np.isnan(moves).any(axis=0).argmax()]} is undefined"
        )
    columns: dict[str, Any] = {
        "prior": labels,
        "shift": moves.max(axis=1).round(12),
        "moved": [names[row.argmax()] if row.any() else None for row in moves],
    }
    if solved:
        columns["log_evidence"] = np.array(evidence, dtype=float)
    decides = any(conclusion is not None for conclusion in conclusions)
    if decides:
        columns["conclusion"] = conclusions
    note = "shift is the largest change in a probability P(variable <= value); moved names that variable."
    return Sensitivity(
        shift=float(moves.max()),
        tolerance=tolerance,
        conclusion_changes=len(set(conclusions)) > 1 if decides else None,
        reasons=_reasons(labels, names, moves, np.array(intervals), conclusions, tolerance),
        table=Table(columns, notes=[note]),
        estimates=_estimates(labels, names, moves, np.array(intervals)),
    )


def _variants(model: Model, changes: list[Change]) -> dict[str, Model]:
    """Return the model, then each other one under a label. All are checked before any is solved."""

    def same(one: Model, other: Model) -> bool:
        return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in varied)

    varied = {name for change in changes for name in change}
    built = [(change, model.replace(**change)) for change in changes]
    variants = {OWN: model}
    for change, variant in built:
        if same(variant, model):
            continue
        # A field that is cleared to make way for another says nothing.
        stated = [name for name in change if change[name] is not None] or list(change)
        labels = [
            ", ".join(
                f"{name}={in_words(change[name], _digits(model, change, name, digits))}" for name in stated
            )
            for digits in (4, 17)
        ]
        labels = [change.label] if isinstance(change, Named) else labels
        for label in [*labels, f"{labels[0]} ({len(variants)})"]:
            if label not in variants or same(variant, variants[label]):
                variants[label] = variant
                break
    if len(variants) == 1:
        fields = ", ".join(name for name, spec in model.specs.items() if spec.role == "prior") or "none"
        raise InputError(
            f"there must be another prior to try; got only the model's own. Its fields: {fields}."
        )
    return variants


def _digits(model: Model, change: Change, name: str, least: int) -> int:
    """Return enough digits to tell a field's new value from its own, as for 1e9 + 1 against 1e9."""
    new, own = change[name], getattr(model, name)
    if not (isinstance(new, float | int) and isinstance(own, float | int)) or new == own or not new:
        return least
    return min(17, max(least, int(np.log10(abs(new) / abs(new - own))) + 3))


def _quantiles(posterior: Mapping[str, Distribution]) -> dict[str, Array]:
    return {
        name: np.asarray(marginal.ppf(_LEVELS.reshape(-1, *[1] * len(marginal.shape))), dtype=float)
        for name, marginal in posterior.items()
    }


def _levels(posterior: Mapping[str, Distribution], points: Mapping[str, Array]) -> Array:
    """Return the CDF at ``points``; for a discrete variable, also just below them."""
    at = {name: posterior[name].cdf(x) for name, x in points.items()}
    below = {
        name: posterior[name].cdf_below(points[name]) if posterior[name].discrete else at[name] for name in at
    }
    return np.vstack([_side_by_side(at), _side_by_side(below)])


def _side_by_side(arrays: Mapping[str, Array]) -> Array:
    return np.hstack([np.reshape(array, (len(_LEVELS), -1)) for array in arrays.values()])


def _estimates(labels: list[str], names: list[str], moves: Array, intervals: Array) -> Table:
    shown = np.sort(np.argsort(-moves.max(axis=0), kind="stable")[:MOST_SHOWN])
    median, lower, upper = intervals[:, :, shown].transpose(1, 2, 0).reshape(3, -1)
    columns: dict[str, Any] = {
        "variable": [names[i] for i in shown for _ in labels],
        "prior": labels * len(shown),
    }
    columns |= {"median": median, "lower": lower, "upper": upper, "width": upper - lower}
    columns["shift"] = moves[:, shown].T.ravel()
    notes = ["lower and upper bound the central 95% interval."]
    if len(shown) < len(names):
        notes.append(f"These are the {len(shown)} of {len(names):,} variables that move most.")
    return Table(columns, notes=notes, spread="width", located=("median", "lower", "upper"))


def _reasons(
    labels: list[str],
    names: list[str],
    moves: Array,
    intervals: Array,
    conclusions: list[str | None],
    tolerance: float,
) -> tuple[str, ...]:
    reasons = []
    if others := [i for i, conclusion in enumerate(conclusions) if conclusion != conclusions[0]]:
        more = f" It changes under {len(others)} of {len(labels) - 1} other priors." if others[1:] else ""
        reasons.append(
            f'The conclusion goes from "{conclusions[0]}" to "{conclusions[others[0]]}" '
            f"with {labels[others[0]]}.{more}"
        )
    elif conclusions[0] is not None:
        reasons.append(f'Every prior tried leads to "{conclusions[0]}".')
    row, column = np.unravel_index(moves.argmax(), moves.shape)
    before, after = intervals[0, :, column], intervals[row, :, column]
    old, new = (
        "{} ({} to {})".format(*(figure(x, (before[2] - before[1]) / 4) for x in each))
        for each in (before, after)
    )
    if moves.any():
        reasons.append(
            f"{names[column]} moves most, with {labels[row]}: "
            f"its median and 95% interval go from {old} to {new}."
        )
    tried = f"{len(labels) - 1} other prior{'s' if len(labels) > 2 else ''}"
    reasons.append(
        f"Over {tried}, the largest change in a probability is {moves.max():.2g}; "
        f"more than {tolerance:g} is flagged."
    )
    return tuple(reasons)
