"""The noise of each account as a state-space model, for PyMC. The exact solution uses none of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.change_point.known_date.accounts import Account
from bayes_ppl.models.change_point.rivals.joint import accumulated


def _settings(accounts: Sequence[Account], rows: Array) -> tuple[Array, Array, Array]:
    """Return, by row and account, what the state keeps of the last, its fresh variance, and the rest's."""
    kept = np.array([each.correlation for each in accounts]) ** np.diff(rows, prepend=-1)[:, None]
    kept[0] = 0
    fresh = np.array([each.wandering for each in accounts]) * (1 - kept**2)
    return kept, fresh, np.column_stack([each.independent(rows.size) for each in accounts])


def _filter(accounts: Sequence[Account], rows: Array) -> Array:
    """Return, by row and account, what the state keeps, the Kalman gain and the variance of a surprise."""
    doubt, found = np.zeros(len(accounts)), []
    for kept, fresh, white in zip(*_settings(accounts, rows), strict=True):
        doubt = kept**2 * doubt + fresh
        found.append((kept, doubt / (doubt + white), doubt + white))
        doubt = doubt * white / (doubt + white)
    return np.moveaxis(np.array(found), 1, 0)


def log_density(
    accounts: Sequence[Account], rows: Array, log: bool, x: Any, mean: Any, sd: Any, which: Any
) -> Any:
    """Return, in PyTensor, the log density of the whole series ``x``."""
    import pymc as pm
    import pytensor.tensor as pt

    kept, gain, variance = (pt.as_tensor(table.T.copy())[which] for table in _filter(accounts, rows))
    values, before = pt.log(x) if log else x, np.maximum(np.arange(rows.size) - 1, 0)
    state = accumulated(kept * (1 - gain[before]), kept * (gain * (values - mean))[before], rows.size)
    family = pm.LogNormal if log else pm.Normal
    return pm.logp(family.dist(mean + state, sd * pt.sqrt(variance)), x).sum(axis=-1)


def simulate(
    accounts: Sequence[Account],
    rows: Array,
    log: bool,
    mean: Array,
    sd: Array,
    which: Array,
    rng: Any,
    size: Any = None,
) -> Array:
    """Return a series for each ``mean``, whose last axis runs over ``rows``."""
    shape, which = np.shape(mean)[:-1] if size is None else size, np.asarray(which).astype(np.intp)
    state, noise = np.zeros(shape), []
    for kept, fresh, white in zip(*_settings(accounts, rows), strict=True):
        state = rng.normal(kept[which] * state, np.sqrt(fresh[which]))
        noise.append(sd * rng.normal(state, np.sqrt(white[which])))
    values = mean + np.stack(noise, axis=-1)
    return np.exp(values) if log else values


def forecast(accounts: Sequence[Account], rows: Array, which: Array, noise: Array) -> tuple[Array, Array]:
    """Return the mean and sd of each draw's noise at the last of ``rows``, given the earlier ``noise``."""
    kept, gain, variance = _filter(accounts, rows)
    which = which.astype(np.intp)
    state = np.zeros(len(noise))
    for i, seen in enumerate(noise.T):
        state = kept[i + 1, which] * (state + gain[i, which] * (seen - state))
    return state, np.sqrt(variance[-1, which])
