"""Maps from a classifier's log-odds to probabilities that come true as often as they say."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from bayes_ppl.core.inputs import Array, InputError, choice, same_length
from bayes_ppl.decisions.outcomes import events, log_odds_column

METHODS = ("platt", "isotonic")
#: Log-odds beyond which Platt's line may bend, and the log likelihood that a bend must gain.
BENDS = (30.0, 3.0)
BEND_GAIN = 2.0
#: Platt's fit merges rows into this many runs of neighbouring log-odds when there are more.
MOST_POINTS = 4096


def _bent(log_odds: Array, bend: float | None) -> Array:
    return log_odds if bend is None else bend * np.arcsinh(log_odds / bend)


@dataclass(frozen=True)
class Platt:
    """Calibrated log-odds ``slope * z + intercept``. Infinite z count as ``limit``.

    With a ``bend``, z becomes ``bend * asinh(z / bend)`` first, so that a few huge log-odds cannot
    flatten the line for all other rows.
    """

    slope: float
    intercept: float
    bend: float | None
    limit: float

    def log_odds(self, log_odds: Any) -> Array:
        """Return the calibrated log-odds."""
        z = _finite(log_odds_column(log_odds), self.limit)
        return self.slope * _bent(z, self.bend) + self.intercept

    def __call__(self, log_odds: Any) -> Array:
        """Return the calibrated probabilities."""
        return expit(self.log_odds(log_odds))


@dataclass(frozen=True)
class Isotonic:
    """Straight lines through rising ``probabilities`` at the log-odds ``knots``, level beyond the ends."""

    knots: tuple[float, ...]
    probabilities: tuple[float, ...]

    def log_odds(self, log_odds: Any) -> Array:
        """Return the calibrated log-odds."""
        return logit(self(log_odds))

    def __call__(self, log_odds: Any) -> Array:
        """Return the calibrated probabilities."""
        return np.interp(log_odds_column(log_odds), self.knots, self.probabilities)


def _finite(z: Array, limit: float) -> Array:
    return np.where(np.isinf(z), np.copysign(limit, z), z)


def _runs(x: Array, target: Array) -> tuple[Array, Array, Array]:
    """Return the mean, summed target and size of runs of sorted ``x``, narrow in rank and in value."""
    if len(x) <= MOST_POINTS:
        return x, target, np.ones(len(x))
    by_value = np.searchsorted(x, np.linspace(x[0], x[-1], MOST_POINTS, endpoint=False))
    starts = np.union1d(np.arange(MOST_POINTS) * len(x) // MOST_POINTS, by_value)
    sizes = np.diff(starts, append=len(x))
    return np.add.reduceat(x, starts) / sizes, np.add.reduceat(target, starts), sizes


def _platt(z: Array, target: Array, bend: float | None, limit: float) -> tuple[float, Platt]:
    """Return the log likelihood and the line of a logistic regression of soft targets on sorted log-odds."""
    x, yes, sizes = _runs(_bent(z, bend), target)
    centre = float(np.average(x, weights=sizes))
    scale = float(np.abs(x - centre).max())
    slope, level = 0.0, float(logit(target.mean()))
    # Log-odds that differ only by rounding carry no information.
    if scale > 1e-9 * max(1, abs(centre)):
        unit = (x - centre) / scale
        spread = float(np.sqrt(np.average(unit**2, weights=sizes)))
        fit = LogisticRegression(alpha=0, tol=1e-10, max_iter=1000).fit(
            np.tile(unit / spread, 2)[:, None], np.repeat([1, 0], len(x)), np.concatenate([yes, sizes - yes])
        )
        if fit.coef_[0, 0] > 0:  # Calibration must not reverse the classifier.
            slope, level = float(fit.coef_[0, 0]) / spread / scale, float(fit.intercept_[0])
    line = slope * (x - centre) + level
    return float(yes @ line - sizes @ np.logaddexp(0, line)), Platt(
        slope, level - slope * centre, bend, limit
    )


def calibrate(log_odds: Any, y: Any, method: str = "platt", *, positive: Any = None) -> Platt | Isotonic:
    """Fit a calibration map to the log-odds of rows that the classifier did not learn from.

    Both methods use Platt's (1999) targets, (n + 1) / (n + 2) for each of n positives and 1 / (m + 2)
    for each of m negatives, so that a small sample cannot yield certainty.

    Examples
    --------
    >>> y = [1] * 600 + [0] * 400 + [1] * 900 + [0] * 100
    >>> calibrate([40] * 1000 + [80] * 1000, y)([40, 80]).round(2).tolist()
    [0.6, 0.9]
    """
    choice("method", method, METHODS)
    z, happened = log_odds_column(log_odds), events(y, positive)
    same_length(log_odds=z, y=happened)
    n, m = int(happened.sum()), int((~happened).sum())
    if not n or not m:
        raise InputError(f"y must hold both classes; got {n} positive and {m} negative rows.")
    limit = float(np.abs(z[np.isfinite(z)]).max(initial=0)) + 1
    order = np.argsort(z)
    z, target = _finite(z[order], limit), np.where(happened[order], (n + 1) / (n + 2), 1 / (m + 2))
    if method == "isotonic":
        fit = IsotonicRegression().fit(z, target)
        return Isotonic(tuple(fit.X_thresholds_.tolist()), tuple(fit.y_thresholds_.tolist()))
    straight, line = _platt(z, target, None, limit)
    best, bent = max((_platt(z, target, bend, limit) for bend in BENDS), key=lambda fit: fit[0])
    return bent if best > straight + BEND_GAIN else line
