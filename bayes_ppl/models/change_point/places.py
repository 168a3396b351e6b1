"""Every place of one change under the textbook model, and mixtures over those places."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.distributions.mixture import mixture
from bayes_ppl.models.change_point.segments import Stats
from bayes_ppl.models.change_point.series import Series
from bayes_ppl.models.change_point.sizes import next_size
from bayes_ppl.models.change_point.splits import BLOCK, Splits

#: A distribution given the statistics before and after the change; that of a new count takes its size too.
type Given = Callable[..., Distribution]
type Sides = Callable[[Array], tuple[Stats, Stats]]

#: Mixtures leave out splits that hold less than this between them.
NEGLIGIBLE = 1e-20


class Places:
    """Every place of the change, scored.

    The posterior's deferred work is bound to this and not to the posterior itself, where a reference cycle
    would keep arrays of the series' length alive after their last use.
    """

    def __init__(self, model: Series, given: Mapping[str, Given]) -> None:
        self.splits = Splits(model.present, model.segments(), model.present_sizes)
        self.given = given
        # A gap beside a missing value splits the observations just as its neighbour does.
        whole = model.present.size == model.observed.size
        self._seen = None if whole else np.cumsum(~np.isnan(model.observed[:-1]))
        scores = self.splits.scores()[slice(1, -1) if self._seen is None else self._seen]
        best = int(np.argmax(scores))
        self.mode, self.size = best + 1, abs(float(scores[best]))
        self._log_share = _normalise(scores, best) - math.log(len(scores))
        self.place = Tabulated(scores, 1)

    def log_evidence(self) -> float:
        return self.splits.log_evidence(self.split(self.mode)) + self._log_share

    def split(self, change_index: Any) -> Any:
        return change_index if self._seen is None else self._seen[change_index - 1]

    def sides(self, change_index: Array) -> tuple[Stats, Stats]:
        return self.splits.sides(self.split(np.asarray(change_index).astype(np.intp)))

    def predictive(self, *, exposure: Any = None, trials: Any = None) -> Distribution:
        return self.mixed("next", None, *next_size(self.splits.segments, exposure, trials))

    def mixed(self, name: str, place: Tabulated | None = None, *size: float) -> Distribution:
        place = place or self.place
        logs = place.log_probabilities
        kept = logs > math.log(NEGLIGIBLE / len(logs))
        # Moments can be infinite where a side is short, however improbable that is.
        kept[:4] = kept[-4:] = True
        places = np.flatnonzero(kept)
        pieces = [
            self.given[name](*self.sides(places[start : start + 8 * BLOCK] + 1), *size)
            for start in range(0, len(places), 8 * BLOCK)
        ]
        weights = place.probabilities if kept.all() else np.exp(logs[places])
        return mixture(weights, joined(pieces))


def joined(pieces: list[Distribution]) -> Distribution:
    """Return one distribution whose array parameters are those of ``pieces``, end to end."""
    parameters = {
        key: np.concatenate([getattr(piece, key) for piece in pieces]) if np.ndim(value) else value
        for key, value in pieces[0].parameters().items()
    }
    return type(pieces[0])(**parameters)


def _normalise(scores: Array, best: int) -> float:
    """Turn ``scores`` into log probabilities in place; return the log of their sum relative to the best."""
    top = scores[best]
    blocks = [scores[start : start + BLOCK] for start in range(0, len(scores), BLOCK)]
    total = sum(np.exp(np.maximum(block - top, -700)).sum() for block in blocks if block.max() - top > -700)
    for block in blocks:
        block -= top
        block -= np.log(total)
    return float(np.log(total))
