"""What every A/B model has: arms, a control, and the settings of the decision."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs, labels
from bayes_ppl.core.alignment import ROW, Alignment
from bayes_ppl.core.answers import Answer, Derived, Recomputed, Unchecked
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, Converted, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.models.ab import answers, bootstrap, rows
from bayes_ppl.models.ab.ranking.comparison import (
    Comparison,
    Drawer,
    MonteCarloComparison,
    QuadratureComparison,
)
from bayes_ppl.models.ab.rows import MOST_ARMS
from bayes_ppl.models.ab.split import SplitTest, check_split, intended_shares
from bayes_ppl.models.ab.strata import Cells
from bayes_ppl.models.conjugate.model import Conjugate

#: Draws of the arms' metric are all kept, which takes 400 MB at this limit.
_MOST_KEPT = 50_000_000
#: The default draws fall from the most to the least as strata multiply, to take about half a second.
_MOST_DRAWS, _LEAST_DRAWS, _CELL_DRAWS = 200_000, 20_000, 10_000_000


def threshold(name: str, value: Any) -> float:
    """Return a probability above one half, so that at most one arm can reach it."""
    result = inputs.number(name, value)
    if not 0.5 < result < 1:
        raise InputError(f"{name} must lie strictly between 0.5 and 1; got {name}={result:.15g}.")
    return result


class ArmsModel(Conjugate):
    """Independent arms that are compared on one metric."""

    arms: Converted[Any, Any] = field(
        "data", "labels", None, "the arm of each row; labels may repeat", default=None, names=ROW
    )
    control: Converted[object, str] = field(
        "setting", "text", None, "the arm that lifts are measured from; left out, the first", default=None
    )
    split: Column = field(
        "setting",
        "column",
        inputs.positives,
        "the intended share of traffic in each arm; if the traffic contradicts it, no winner is named",
        default=None,
        axes=("arm",),
    )
    lower_is_better: bool = field("setting", "flag", inputs.flag, "the best arm is the lowest", default=False)
    rope: Defaulted = field(
        "setting", "number", inputs.positive, "the largest difference too small to matter", default=None
    )
    threshold: float = field(
        "setting", "number", threshold, "the probability that a recommendation needs", default=0.95
    )
    trust_model: bool = field(
        "setting",
        "flag",
        inputs.flag,
        "compare by the model's totals and shapes, even where the rows contradict them",
        default=False,
        if_absent=True,
    )
    comparison_draws: Converted[int | None, int | None] = field(
        "setting",
        "number",
        partial(inputs.count, least=1000),
        "the draws that compare arms, if any do",
        default=None,
    )
    comparison_seed: int = field("setting", "number", inputs.count, "the seed of those draws", default=0)

    #: What the arms are compared on, in a few words.
    metric: ClassVar[str]
    #: Other reasonable priors by description, each as changes to the default prior.
    _alternative_priors: ClassVar[Mapping[str, dict[str, float]]]
    #: What is wrong with the rows when the bootstrap takes over, and whether their long tail is always above.
    _misfit: ClassVar[str]
    _positive: ClassVar[bool] = True
    # Set on the instance: where each row belongs, and some of the rows as they were given.
    _cells: ClassVar[Cells]
    _sample: ClassVar[Mapping[str, list[Any]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # In help and in printing, the labels follow the data that they label.
        rank = {name: ("dsp".index(spec.role[0]), spec.kind == "labels") for name, spec in cls.specs.items()}
        cls.specs = {name: cls.specs[name] for name in sorted(rank, key=rank.__getitem__)}

    def _align(self, values: dict[str, Any]) -> Alignment | None:
        for name, spec in self.specs.items():
            if (spec.role, spec.axes) == ("setting", ("arm",)) and values.get(name) is not None:
                values[name] = rows.by_arm(name, values[name], values.get("arms"))
        return super()._align(values)

    @abstractmethod
    def _traffic(self) -> tuple[Array, str]:
        """Return how many of the units that were assigned at random each cell has, and what they are."""

    @cached_property
    def split_test(self) -> SplitTest | None:
        """The test of the traffic against ``split``: its ``p_value``, and whether it is ``contradicted``."""
        if self.split is None:
            return None
        traffic, unit = self._traffic()
        by_stratum = dict(zip(self._cells.strata, traffic.T, strict=False))
        return check_split(
            self.split, self.names, traffic.reshape(len(traffic), -1).sum(axis=1), unit, by_stratum
        )

    @abstractmethod
    def _extended(self, data: Mapping[str, Any]) -> Self:
        """Return this model with a further batch, whose field names have been checked."""

    @abstractmethod
    def tally(self) -> dict[str, Any]:
        """Return columns over the arms that sum up their data."""

    @abstractmethod
    def _metric_of(self, values: Values, rng: np.random.Generator) -> Array:
        """For the referee: return each arm's metric, by its definition, at draws of the variables."""

    @abstractmethod
    def _new_data(self, values: Values, rng: np.random.Generator) -> Array:
        """For the referee: return one new observation in each arm, at draws of the variables."""

    @property
    def names(self) -> tuple[str, ...]:
        """The distinct arms, in the order of every array over them."""
        return self._cells.arms

    @cached_property
    def _arm_rows(self) -> list[Array]:
        """The positions of each arm's rows."""
        codes = self._cells.arm_of_row
        return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])

    def _code_arms(self, count: int, *, sort: bool = False) -> None:
        """Find the arms of ``count`` rows, and the control: the arm of that name, or else the first."""
        if self.arms is None and "order" not in self.specs:
            codes, names = np.arange(count), rows.default_arms(count)
        else:
            codes, names = labels.encode("arms", self.arms, sort=sort, most=MOST_ARMS)
            inputs.same_length(**{self.outcome: range(count)}, arms=codes)
            self._set(_sample=rows.sample(arms=self.arms))
        if not 2 <= len(names) <= MOST_ARMS:
            raise InputError(f"there must be from 2 to {MOST_ARMS:,} arms; got {len(names):,}.")
        if "order" in self.specs:
            order = getattr(self, "order")  # noqa: B009
            first = () if order is None else inputs.labels("order", order, np.size(order))
            wanted = tuple(dict.fromkeys([*(inputs.choice("order", name, names) for name in first), *names]))
            codes, names = np.argsort(list(map(names.index, wanted))).astype(codes.dtype)[codes], wanted
            arms: Any = np.array(names, dtype=object)[codes]
            arms.flags.writeable = False
            self._set(order=names)
        else:
            arms = names if len(names) == count else tuple(np.array(names, dtype=object)[codes])
        if self.control is None:
            control = next((name for name in names if name.lower() == "control"), names[0])
        else:
            control = inputs.choice("control", str(self.control), names)
        self._set(arms=arms, control=control, _cells=Cells(names, codes, codes))
        self._match("arm", names, "arms")
        if self.split is not None:
            self._set(split=intended_shares(self.split, len(names)))

    def with_more(self, **data: Any) -> Self:
        """Return this model with a further batch of data, and the prior held fixed."""
        batch = self._batch_fields(data)
        values = {n: getattr(self, n) for n, spec in self.specs.items() if spec.names and n not in batch}
        self._align(values := values | data)
        return self._extended(values)

    def remarks(self) -> list[str]:
        """Return sentences on how the arms were compared, and on what the data say against the model."""
        if not self._bootstrapped:
            return []
        few = [name for arm, name in enumerate(self.names) if arm not in self._bootstrapped]
        rest = f" With so few data, {few[0]} keeps the model's posterior." if few else ""
        if len(few) > 1:
            rest = f" With so few data, {len(few):,} arms keep the model's posterior."
        how = "their means come from the Bayesian bootstrap, not from the model and its prior"
        return [f"{self._misfit}, so {how}.{rest}"]

    def _misfitting_values(self) -> dict[int, Array]:
        """If the rows reject the model's shape, return values whose mean is wanted, for arms with enough."""
        return {}

    @cached_property
    def _bootstrapped(self) -> dict[int, bootstrap.DirichletMean]:
        values = {} if self.trust_model else self._misfitting_values()
        return {
            arm: bootstrap.mean_of(each, positive=self._positive, cautious=self.fields()["cautious_shapes"])
            for arm, each in values.items()
        }

    def _values_of(self, own: Array) -> Array:
        """For the referee: return the values whose mean the bootstrap gives, in the rows marked ``own``."""
        return self.observed[own]

    def _shape_free(self, means: Array, rng: np.random.Generator, scale: Any = np.asarray) -> Array:
        """Return the model's draws of the ``means``, with the bootstrap's, on that ``scale``, put in."""
        for arm, mean in self._bootstrapped.items():
            means[:, arm] = scale(mean.draw(len(means), rng))
        return means

    def objection(self, leader: int) -> str | None:
        """Return why no recommendation can rest on this posterior, if none can."""
        return None

    def observed_metric(self) -> Array | None:
        """Return each arm's observed metric, NaN without data, if the prior is too vague to overrule it."""
        return None

    def wins_on_prior_worth(self, leader: int) -> bool:
        """Return whether ``leader`` passes the threshold only as a vague prior is worth more in some arms."""
        return False

    def alternative_priors(self) -> Iterator[tuple[str, Self]]:
        """Yield this model under other reasonable priors, each described, to see if the prior matters."""
        defaults = {name: spec.default for name, spec in self.specs.items() if spec.role == "prior"}
        for description, changes in self._alternative_priors.items():
            try:
                other = self._under(defaults | changes)
            except InputError:
                # The data are too few to scale a default prior from.
                continue
            if not all(np.array_equal(getattr(self, name), getattr(other, name)) for name in defaults):
                yield description, other

    def _under(self, prior: Mapping[str, Any]) -> Self:
        """Return this model with other values of all its prior fields."""
        return self.replace(**prior)

    def _compare(self, metric: Distribution) -> Comparison:
        """Return the comparison of the arms, from the model's distribution of the metric in each cell."""
        cells = self._cells
        if not (cells.strata or self._bootstrapped):
            return QuadratureComparison(metric)

        def draw(size: int, rng: np.random.Generator) -> Array:
            values = metric.draw(rng, (size, *cells.shape))
            return values @ cells.weights if cells.strata else self._shape_free(values, rng)

        return self._monte_carlo(draw)

    def _monte_carlo(self, draw: Drawer, *, logarithmic: bool = False) -> MonteCarloComparison:
        cells = self._cells
        draws = min(_MOST_DRAWS, _MOST_KEPT // len(cells.arms))
        if cells.strata:
            draws = min(draws, max(_LEAST_DRAWS, _CELL_DRAWS // int(np.prod(cells.shape))))
        draws = self.comparison_draws or draws
        inputs.within_limit({"comparison_draws": draws, "arms": len(cells.arms)}, most=_MOST_KEPT)
        return MonteCarloComparison(draw, draws, self.comparison_seed, logarithmic=logarithmic)

    def _lift_statistics(self, means: Statistic, seen: Array) -> dict[str, Statistic]:
        """Return statistics of the differences between the ``means`` of arms that have been ``seen``."""
        control = self.names.index(self.control)
        others = [int(arm) for arm in np.flatnonzero(seen) if arm != control]

        def lift(arm: int, data: Array) -> Array:
            return np.diff(means(data)[:, [control, arm]])[:, 0]

        if seen[control] and len(others) <= 3:
            return {f"lift of {self.names[arm]}": partial(lift, arm) for arm in others}
        if len(others) > 1:
            return {"range across arms": lambda data: np.ptp(means(data)[:, seen], axis=1)}
        return {}

    def answers(self, posterior: Any) -> Iterator[Answer]:
        yield from answers.of_comparison(posterior, self._metric_of)
        yield Derived("the predictive distribution", posterior.predictive(), self._new_data)
        if self.split_test:
            yield answers.of_split(self)
        if self._bootstrapped:
            yield from answers.of_bootstrap(self)
            yield Unchecked("the test of shape that chose the Bayesian bootstrap")
        for name in sorted(self._sample.keys() & {"arms", "strata"}):
            kept = getattr(self, name)[rows.spaced(len(getattr(self, name)))]
            same = np.equal(np.array(kept, dtype=object), answers.spelled(self._sample[name]))
            yield Recomputed(
                f"the {name} column, on {len(kept):,} rows", same.astype(float), np.ones(len(kept))
            )
