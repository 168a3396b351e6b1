"""What every A/B model has: arms, a control, and the settings of the decision."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Converted, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.model import Statistic
from bayes_ppl.models.ab.comparison import MonteCarloComparison
from bayes_ppl.models.ab.rows import MOST_ARMS
from bayes_ppl.models.conjugate.model import Conjugate, flag

_MOST_DRAWN = 50_000_000


def threshold(name: str, value: Any) -> float:
    """Return a probability above one half, so that at most one arm can reach it."""
    result = inputs.number(name, value)
    if not 0.5 < result < 1:
        raise InputError(f"{name} must lie strictly between 0.5 and 1; got {name}={result:.15g}.")
    return result


def control_among(names: tuple[str, ...], control: Any) -> str:
    """Check the number of arms; return ``control``, or else the arm of that name, or else the first."""
    if not 2 <= len(names) <= MOST_ARMS:
        raise InputError(f"there must be from 2 to {MOST_ARMS:,} arms; got {len(names):,}.")
    if control is None:
        return next((name for name in names if name.lower() == "control"), names[0])
    return inputs.choice("control", str(control), names)


class ArmsModel(Conjugate):
    """Independent arms that are compared on one metric."""

    control: Converted[object, str] = field(
        "setting", "text", None, "the arm that lifts are measured from; left out, the first", default=None
    )
    lower_is_better: bool = field("setting", "flag", flag, "the best arm is the lowest", default=False)
    rope: Defaulted = field(
        "setting", "number", inputs.positive, "the largest difference too small to matter", default=None
    )
    threshold: float = field(
        "setting", "number", threshold, "the probability that a recommendation needs", default=0.95
    )

    #: What the arms are compared on, in a few words.
    metric: ClassVar[str]
    #: Other reasonable priors by description, each as changes to the default prior.
    _alternative_priors: ClassVar[Mapping[str, dict[str, float]]]

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The distinct arms, in the order of every array over them."""

    @abstractmethod
    def _extended(self, data: Mapping[str, Any]) -> Self:
        """Return this model with a further batch, whose field names have been checked."""

    def with_more(self, **data: Any) -> Self:
        """Return this model with a further batch of data, and the prior held fixed."""
        specs = {name: spec for name, spec in self.specs.items() if spec.role == "data"}
        if not set(specs) >= set(data) >= {name for name, spec in specs.items() if spec.required}:
            raise InputError(f"a batch is given by {', '.join(specs)}; got {', '.join(data) or 'nothing'}.")
        return self._extended(data)

    def cautions(self) -> list[str]:
        """Return a sentence for each way in which the data plainly break what the comparison assumes."""
        return []

    def alternative_priors(self) -> Iterator[tuple[str, Self]]:
        """Yield this model under other reasonable priors, each described, to see if the prior matters."""
        defaults = {name: spec.default for name, spec in self.specs.items() if spec.role == "prior"}
        for description, changes in self._alternative_priors.items():
            try:
                yield description, self._under(defaults | changes)
            except InputError:
                # The data are too few to scale a default prior from.
                continue

    def _under(self, prior: Mapping[str, Any]) -> Self:
        """Return this model with other values of all its prior fields."""
        return self.replace(**prior)

    def observed_metric(self) -> Array | None:
        """Return each arm's observed metric, NaN without data, if the prior is too vague to overrule it."""
        return None

    @abstractmethod
    def tally(self) -> dict[str, Any]:
        """Return columns over the arms that sum up their data."""


class DrawnModel(ArmsModel):
    """Arms whose metric has no known density, so that they are compared by exact draws."""

    comparison_draws: int = field(
        "setting", "number", partial(inputs.count, least=1000), "the draws that compare arms", default=200_000
    )
    comparison_seed: int = field("setting", "number", inputs.count, "the seed of those draws", default=0)

    def _monte_carlo(
        self, draw: Callable[[int, np.random.Generator], Array], *, logarithmic: bool
    ) -> MonteCarloComparison:
        if self.comparison_draws * len(self.names) > _MOST_DRAWN:
            raise InputError(
                f"comparison_draws must be at most {_MOST_DRAWN // len(self.names):,} for "
                f"{len(self.names):,} arms; got comparison_draws={self.comparison_draws:,}."
            )
        return MonteCarloComparison(
            draw, self.comparison_draws, self.comparison_seed, logarithmic=logarithmic
        )


def lift_statistics(model: ArmsModel, means: Statistic, seen: Array) -> dict[str, Statistic]:
    """Return statistics of the differences between arms, given each arm's observed ``means``.

    Arms that are not ``seen`` have no data, and are left out.
    """
    control = model.names.index(model.control)
    others = [int(arm) for arm in np.flatnonzero(seen) if arm != control]
    statistics: dict[str, Statistic] = {}
    if seen[control] and len(others) <= 3:
        for arm in others:
            contrast = np.eye(len(seen))[arm] - np.eye(len(seen))[control]
            statistics[f"lift of {model.names[arm]}"] = partial(lambda c, data: means(data) @ c, contrast)
    elif len(others) > 1:
        statistics["range across arms"] = lambda data: np.ptp(means(data)[:, seen], axis=1)
    return statistics
