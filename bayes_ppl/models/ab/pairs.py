"""A/B models that solve one conjugate pair in each arm, under one prior that all arms share."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, Names, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.labels import encode
from bayes_ppl.core.model import Model, Statistic
from bayes_ppl.models.ab import rows
from bayes_ppl.models.ab.comparison import Comparison
from bayes_ppl.models.ab.model import ArmsModel, control_among, lift_statistics
from bayes_ppl.models.ab.posterior import ArmsPosterior

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

#: Prior fields by name, each an array over the arms.
type Parameters = Mapping[str, Array]
#: An arm with more rows is solved again for its evidence, so that no posterior holds a copy of them.
_MOST_KEPT = 100_000


def like(pair: Any, name: str, **default: Any) -> Any:
    """Declare a field as the model ``pair`` does, with the same default unless another is given."""
    spec = pair.specs[name]
    return field(spec.role, spec.kind, spec.check, spec.help, **{"default": spec.default} | default)


class PairsModel(ArmsModel):
    """Rows of data with an arm label each. Labels that repeat are sorted, unless ``order`` is given.

    Prior fields that are left out follow the data of all arms together, so that no arm is favoured.
    """

    arms: Column = field("data", "labels", None, "the arm of each row")
    order: Names = field("setting", "labels", None, "the arms to list first, in order", default=None)

    #: The model of one arm.
    pair: ClassVar[type[Model]]
    # Set on the instance: the pair on all rows, and each row's arm.
    _pooled: ClassVar[Model]
    _codes: ClassVar[Array]

    @abstractmethod
    def _joint(self, parameters: Parameters) -> dict[str, Any]:
        """Return the factors, and any marginals, that ``parameters`` describe."""

    @abstractmethod
    def _compare(self, parameters: Parameters) -> Comparison:
        """Return the comparison of the arms' metric."""

    @abstractmethod
    def _predictive(self, parameters: Parameters) -> Callable[..., Distribution]:
        """Return the function that gives the distribution of new data in each arm."""

    def _settle(self) -> None:
        codes, names = encode("arms", self.arms, sort=True, most=rows.MOST_ARMS)
        inputs.same_length(**{self.outcome: self.observed, "arms": codes})
        if self.order is not None:
            first = inputs.labels("order", self.order, np.size(self.order))
            wanted = dict.fromkeys([*(inputs.choice("order", name, names) for name in first), *names])
            codes, names = (
                np.argsort(list(map(names.index, wanted))).astype(codes.dtype)[codes],
                tuple(wanted),
            )
        self._set(control=control_among(names, self.control), _codes=codes, order=names)
        labels = np.array(names, dtype=object)[codes]
        labels.flags.writeable = False
        self._set(arms=labels)
        self._pool()

    def _pool(self) -> None:
        """Let the pair check the rows of all arms together, and fill in what was left out."""
        shared = [name for name in self.pair.specs if name in self.specs]
        pooled = self.pair(**{name: getattr(self, name) for name in shared})
        filled = {name: getattr(pooled, name) for name in shared}
        self._set(**filled, _pooled=pooled, scaled_from_data=pooled.scaled_from_data)

    def _under(self, prior: Mapping[str, Any]) -> Self:
        """Share the rows and their labels, which are checked already and may be many."""
        other = copy.copy(self)
        other._set(**prior)
        other._pool()
        return other

    @property
    def names(self) -> tuple[str, ...]:
        return self.order

    @cached_property
    def _rows(self) -> list[Array]:
        """The positions of each arm's rows."""
        return np.split(np.argsort(self._codes, kind="stable"), np.bincount(self._codes).cumsum()[:-1])

    def _pair_on(self, rows: Array) -> Model:
        data = (name for name, spec in self.pair.specs.items() if spec.role == "data")
        return self._pooled.replace(**{name: getattr(self, name)[rows] for name in data})

    def _solve_arm(self, rows: Array) -> tuple[Mapping[str, Any], Callable[[], Any]]:
        """Return the prior fields after some rows, and a function that gives their log evidence."""
        posterior = self._pair_on(rows).solve()
        assert posterior.parameters is not None
        if len(rows) > _MOST_KEPT:
            return posterior.parameters, lambda: self._pair_on(rows).solve().log_evidence
        return posterior.parameters, lambda: posterior.log_evidence

    def _labelled(self, parameters: Parameters) -> dict[str, Any]:
        joint = self._joint(parameters)
        return joint | {"dims": {name: ["arm"] for name in joint["factors"]}, "coords": {"arm": self.names}}

    def solve(self) -> ArmsPosterior:
        """Return the posterior: each arm is updated by its own rows, and the evidences multiply."""
        each, evidences = zip(*map(self._solve_arm, self._rows), strict=True)
        parameters = {name: np.array([arm[name] for arm in each]) for name in each[0]}
        return ArmsPosterior(
            self,
            comparison=self._compare(parameters),
            log_evidence=lambda: sum(evidence() for evidence in evidences),
            predictive=self._predictive(parameters),
            **self._labelled(parameters),
        )

    def prior_distribution(self) -> Joint:
        names = (name for name, spec in self.specs.items() if spec.role == "prior")
        return Joint(
            **self._labelled({name: np.full(len(self.names), getattr(self, name)) for name in names})
        )

    def describe_prior(self) -> str:
        return f"in each arm, {self._pooled.describe_prior()}"

    def _pymc_arm(self) -> TensorVariable:
        """Enter the arm of each row into the PyMC model that is being built."""
        import pymc as pm

        return pm.Data("arm_of_row", self._codes.astype(float)).astype("int64")

    def _sums(self, data: Array) -> Array:
        """Return the total of each arm's rows, over the last axis."""
        return np.stack([data[..., rows].sum(axis=-1) for rows in self._rows], axis=-1)

    @cached_property
    def _sizes(self) -> Array:
        """What each arm's total is divided by, to give its observed mean."""
        return np.bincount(self._codes)

    def tally(self) -> dict[str, Any]:
        return {"observations": self._sizes, "mean": self._sums(self.observed) / self._sizes}

    def maximum_likelihood(self) -> dict[str, Array]:
        each = [self._pair_on(rows).maximum_likelihood() for rows in self._rows]
        names = dict.fromkeys(name for arm in each for name in arm)
        return {name: np.array([arm.get(name, np.nan) for arm in each]) for name in names}

    def statistics(self) -> dict[str, Statistic]:
        seen = self._sizes > 0
        lifts = lift_statistics(self, lambda data: self._sums(data) / np.where(seen, self._sizes, 1), seen)
        return self._pooled_statistics() | lifts

    def _pooled_statistics(self) -> dict[str, Statistic]:
        return self._pooled.statistics()

    def _extended(self, data: Mapping[str, Any]) -> Self:
        specs = {name: spec for name, spec in self.specs.items() if spec.role == "data"}
        codes, names = encode("arms", data["arms"], sort=False, most=rows.MOST_ARMS)
        more = {"arms": np.array(names, dtype=object)[codes]}
        for name in specs.keys() - {"arms"}:
            column = inputs.numbers(name, data.get(name, specs[name].default))
            more[name] = (
                np.repeat(column, len(codes)) if len(column) == 1 and name != self.outcome else column
            )
            inputs.same_length(**{name: more[name], "arms": codes})
        return self.replace(**{name: np.append(getattr(self, name), more[name]) for name in specs})
