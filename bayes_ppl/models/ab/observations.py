"""A/B models with one observation a row, which solve one conjugate model in each arm under a shared prior."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs, labels
from bayes_ppl.core.alignment import ROW
from bayes_ppl.core.fields import Converted, Names, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.model import Model, Statistic
from bayes_ppl.models.ab import rows
from bayes_ppl.models.ab.model import ArmsModel


def like(model: Any, name: str, **default: Any) -> Any:
    """Declare a field as another ``model`` does, with the same default unless another is given."""
    spec = model.specs[name]
    same = {"default": spec.default, "if_absent": spec.if_absent, "names": spec.names}
    return field(spec.role, spec.kind, spec.check, spec.help, **same | default)


def batch_columns(model: Model, data: Mapping[str, Any]) -> dict[str, Array]:
    """Return the numeric columns of a further batch of rows; one number holds for every row."""
    arms, columns = labels.column("arms", data.get("arms")), {}
    for name, spec in model.specs.items():
        if (spec.role, spec.kind) == ("data", "column") and getattr(model, name) is not None:
            column = inputs.numbers(name, data.get(name, spec.default))
            columns[name] = (
                np.repeat(column, len(arms)) if len(column) == 1 and name != model.outcome else column
            )
            inputs.same_length(**{name: columns[name]}, arms=arms)
    return columns


class ObservationsModel(ArmsModel):
    """Rows of data with an arm label each. Labels that repeat are sorted, unless ``order`` is given.

    Prior fields that are left out follow the data of all arms together, so that no arm is favoured.
    """

    arms: Converted[Any, Any] = field("data", "labels", None, "the arm of each row", names=ROW)
    order: Names = field("setting", "labels", None, "the arms to list first, in order", default=None)
    cautious_shapes: bool = field(
        "setting",
        "flag",
        inputs.flag,
        "allow for a heavier unobserved tail in the Bayesian bootstrap, "
        "and reject the log-normal on weaker evidence",
        default=True,
        if_absent=False,
    )

    # Set on the instance: the model of one arm, on the rows of all.
    _pooled: ClassVar[Any]

    @abstractmethod
    def _pool(self) -> Model:
        """Return the model of one arm on the rows of all, which checks them and fills in the prior."""

    def _settle(self) -> None:
        self._code_arms(len(self.observed), sort=True)
        self._fill_in()

    def _fill_in(self) -> None:
        pooled = self._pool()
        filled = {
            name: value for name, value in pooled.fields().items() if name in self.specs and name != "x"
        }
        self._set(**filled, _pooled=pooled, scaled_from_data=pooled.scaled_from_data)

    def _under(self, prior: Mapping[str, Any]) -> Self:
        """Share the rows, their labels and their bootstrap, which do not depend on the prior."""
        other = copy.copy(self)
        other._set(**prior)
        other._fill_in()
        return other

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self._cells.arm_of_row)

    def _traffic(self) -> tuple[Array, str]:
        return self._sizes, "rows"

    def _each_arm(self) -> Iterator[Model]:
        """Yield the model of each arm alone."""
        data = [name for name, spec in self._pooled.specs.items() if spec.role == "data"]
        return (
            self._pooled.replace(**{name: getattr(self, name)[each] for name in data})
            for each in self._arm_rows
        )

    def _arm_values(self) -> Iterator[Array]:
        """Yield the values in each arm whose shape the model describes."""
        return (self.observed[each] for each in self._arm_rows)

    def _log_evidence(self) -> float:
        return sum(arm.solve().log_evidence for arm in self._each_arm())

    def describe_prior(self) -> str:
        return f"in each arm, {self._pooled.describe_prior()}"

    def tally(self) -> dict[str, Any]:
        return {"observations": self._sizes, "mean": self._cells.sums(self.observed) / self._sizes}

    def maximum_likelihood(self) -> dict[str, Array]:
        each = [arm.maximum_likelihood() for arm in self._each_arm()]
        names = dict.fromkeys(name for arm in each for name in arm)
        return {name: np.array([arm.get(name, np.nan) for arm in each]) for name in names}

    def statistics(self) -> dict[str, Statistic]:
        return self._pooled.statistics() | self._lifts()

    def _lifts(self) -> dict[str, Statistic]:
        return self._lift_statistics(lambda data: self._cells.sums(data) / self._sizes, self._sizes > 0)

    def residuals(self, data: Array) -> Array | None:
        return data - self._cells.spread(self._cells.sums(data) / self._sizes)

    def _extended(self, data: Mapping[str, Any]) -> Self:
        codes, names = labels.encode("arms", data["arms"], most=rows.MOST_ARMS)
        more = batch_columns(self, data) | {"arms": np.array(names, dtype=object)[codes]}
        return self.replace(**{name: np.append(getattr(self, name), column) for name, column in more.items()})
