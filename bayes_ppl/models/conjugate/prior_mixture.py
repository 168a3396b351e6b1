"""A mixture of conjugate priors, for any pair whose prior fields are single numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Evidence, Recomputed, Unchecked
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model, Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table, figure
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.distributions.mixture import CountMixture, Mixture
from bayes_ppl.models.conjugate.model import Conjugate, unchecked

if TYPE_CHECKING:
    import pymc as pm

COMPONENT = ("component",)
#: The updates of this many of the most probable components are also checked one by one.
_MOST_CHECKED = 3


_some_numbers = partial(inputs.numbers, least=1)


class PriorMixture(Conjugate):
    """The model ``pair``, under a prior that is one of several, each with its probability.

    A subclass only names its ``pair``. It has that model's fields, but each prior field holds one number for
    each component. The posterior has that model's variables and ``component``, which counts from 0.

    Examples
    --------
    >>> import bayes_ppl as bp
    >>> class ExponentialMixture(bp.PriorMixture):
    ...     pair = bp.GammaExponential
    >>> model = ExponentialMixture(x=[1.0], prior_shape=1, prior_rate=[1, 3])
    >>> (7 * model.solve()["component"].pmf([0, 1])).round(9).tolist()
    [4.0, 3.0]
    """

    weights: Column = field(
        "prior", "column", inputs.positives, "the weight of each component", default=1.0, axes=COMPONENT
    )
    log_weights: Column = field(
        "prior",
        "column",
        _some_numbers,
        "added to the logs of the weights, to give tiny ones",
        default=0.0,
        axes=COMPONENT,
    )

    #: The conjugate model whose priors are mixed.
    pair: ClassVar[type[Model]]
    #: The prior fields of ``pair``.
    _mixed: ClassVar[tuple[str, ...]]
    #: One model of ``pair`` for each component; set on the instance.
    components: ClassVar[tuple[Model, ...]]

    def __init_subclass__(cls) -> None:
        priors = {name: spec for name, spec in cls.pair.specs.items() if spec.role == "prior"}
        if any(spec.kind not in ("number", "flag") for spec in priors.values()):
            raise TypeError(f"pair must have single numbers as its prior fields; got {cls.pair.__name__}.")
        cls._mixed = tuple(name for name, spec in priors.items() if spec.kind == "number")
        fields = {
            name: field(spec.role, spec.kind, None, spec.help, default=spec.default, axes=spec.axes)
            for name, spec in cls.pair.specs.items()
            if name not in priors
        }
        for name in cls._mixed:
            fields[name] = field(
                "prior", "column", _some_numbers, f"{priors[name].help}, by component", axes=COMPONENT
            )
        cls.__annotations__ = dict.fromkeys(fields, "Column")
        for name, declared in fields.items():
            setattr(cls, name, declared)
        cls.outcome = cls.pair.outcome
        cls.equations = (
            r"j \sim \mathrm{Categorical}(w), \text{ which picks the numbers of the prior}",
            *cls.pair.equations,
        )
        super().__init_subclass__()

    def _settle(self) -> None:
        listed = (*self._mixed, "weights", "log_weights")
        size = max(len(getattr(self, name)) for name in listed)
        self._set(
            **{name: inputs.one_for_each(name, getattr(self, name), size, "components") for name in listed}
        )
        shared = {name: value for name, value in self.fields().items() if name not in listed}
        components = tuple(
            self.pair(**shared, **{name: getattr(self, name)[j] for name in self._mixed}) for j in range(size)
        )
        self._set(**{name: getattr(components[0], name) for name in shared}, components=components)

    @classmethod
    def example(cls) -> Self:
        fields = cls.pair.example().fields()
        mixed = {name: [fields[name], 1.5 * fields[name]] for name in cls._mixed}
        return cls(**{name: value for name, value in fields.items() if name in cls.specs} | mixed)

    @cached_property
    def _log_prior(self) -> Array:
        return special.log_softmax(np.log(self.weights) + self.log_weights)

    def solve(self) -> Posterior:
        """Return the posterior: each component is updated alone, and its weight multiplied by its evidence.

        Its ``predictive`` takes the arguments that the pair's own does.
        """
        parts = [component.solve() for component in self.components]
        joint = self._log_prior + [part.log_evidence for part in parts]
        log_weights = special.log_softmax(joint)
        parameters = parts[0].parameters | {name: [p.parameters[name] for p in parts] for name in self._mixed}
        return _MixturePosterior(
            self,
            **_mixed_joint(log_weights, parts),
            log_evidence=special.logsumexp(joint),
            predictive=lambda *design, **named: _mix(
                log_weights, [p.predictive(*design, **named) for p in parts]
            ),
            parameters={name: value for name, value in parameters.items() if name in self.specs}
            | {"weights": 1.0, "log_weights": log_weights},
        )

    def to_pymc(self) -> pm.Model:
        """Return the pair's own PyMC model, with each prior number picked from its list by ``component``."""
        import pymc as pm

        with pm.Model() as model:
            odds = pm.math.log(self._data("weights")) + self._data("log_weights")
            component = pm.Categorical("component", logit_p=odds, shape=())
            lists = {name: pm.Data(f"{name}_list", np.array(getattr(self, name))) for name in self._mixed}
            # A model that is built inside another adds its variables to that one.
            self.components[0].to_pymc()
        return pm.do(model, {name: each[component] for name, each in lists.items()})

    def prior_distribution(self) -> Joint:
        return Joint(
            **_mixed_joint(self._log_prior, [component.prior_distribution() for component in self.components])
        )

    def describe_prior(self) -> str:
        parts = zip(np.exp(self._log_prior), self.components, strict=True)
        return "; or ".join(f"with probability {w:.6g}, {part.describe_prior()}" for w, part in parts)

    def likelihood(self, values: Values) -> Distribution:
        return self.components[0].likelihood(values)

    def log_likelihood(self, values: Values) -> Array:
        return self.components[0].log_likelihood(values)

    def as_recorded(self, data: Array, rng: np.random.Generator) -> Array:
        return self.components[0].as_recorded(data, rng)

    def as_recorded_for_pymc(self, data: Array, rng: np.random.Generator) -> Array:
        return self.components[0].as_recorded_for_pymc(data, rng)

    def with_observed(self, observed: Array) -> Self:
        other = self.components[0].with_observed(observed)
        return self.replace(**{n: getattr(other, n) for n, spec in self.specs.items() if spec.role == "data"})

    def residuals(self, data: Array) -> Array | None:
        return self.components[0].residuals(data)

    def answers(self, posterior: Any) -> Iterator[Answer]:
        pair = self.components[0]
        if isinstance(pair, Conjugate):
            yield from pair._predictives(posterior)
        else:
            yield Unchecked("the predictive distribution")
        table = posterior.tables()["Components of the prior"].columns
        before, after = table["prior_probability"], table["posterior_probability"]
        odds = self.weights * np.exp(self.log_weights - self.log_weights.max())
        yield Recomputed("the components' prior probabilities", before, odds / odds.sum())
        for j in np.argsort(-after)[:_MOST_CHECKED]:
            if min(before[j], after[j]) > 1e-200:
                fields = posterior.parameters | {name: posterior.parameters[name][j] for name in self._mixed}
                updated = unchecked(self.components[j], **fields).prior_distribution()
                implied = posterior.log_evidence + np.log(after[j] / before[j])
                yield Evidence(f"the weight of component {j}", implied, updated, self.components[j].to_pymc())

    def statistics(self) -> dict[str, Statistic]:
        return self.components[0].statistics()

    def maximum_likelihood(self) -> dict[str, Any]:
        return dict(self.components[0].maximum_likelihood())


def _gather(parts: Sequence[Any], index: Array) -> Any:
    """Return one distribution whose parameters at position i are those of ``parts[index[i]]``."""
    if isinstance(parts[0], Distribution):
        each = [part.parameters() for part in parts]
        return type(parts[0])(**{name: _gather([p[name] for p in each], index) for name in each[0]})
    table = np.array([np.broadcast_to(part, index.shape) for part in parts])
    return np.take_along_axis(table, index.astype(np.intp)[None], axis=0)[0]


def _mix(log_weights: Array, parts: Sequence[Distribution]) -> Distribution:
    weights = np.exp(log_weights)
    if parts[0].discrete:
        return CountMixture(weights, Stacked(tuple(parts)))
    return Mixture(weights, _gather(parts, np.arange(len(parts))))


def _mixed_joint(log_weights: Array, parts: Sequence[Joint]) -> dict[str, Any]:
    """Return the factors and marginals of ``component`` and of the variables of ``parts``."""

    def factor(name: str) -> Any:
        def given(**values: Array) -> Distribution:
            return _gather([part.given(name, values) for part in parts], np.asarray(values["component"]))

        parents = ("component", *parts[0].parents(name))
        given.__signature__ = Signature([Parameter(each, Parameter.KEYWORD_ONLY) for each in parents])  # type: ignore[attr-defined]
        return given

    return {
        "factors": {"component": Tabulated(log_weights)} | {name: factor(name) for name in parts[0].names},
        "marginals": {name: _mix(log_weights, [part[name] for part in parts]) for name in parts[0]},
    }


class _MixturePosterior(Posterior):
    model: PriorMixture

    def _probabilities(self) -> Array:
        return self["component"].pdf(np.arange(len(self.model.components)))

    def findings(self) -> list[str]:
        best, before = self["component"].mode(), np.exp(self.model._log_prior)
        chances = f"{figure(self._probabilities()[best])}, from {figure(before[best])} before the data"
        return [*super().findings()[1:], f"Component {best} of the prior is the most probable: {chances}."]

    def tables(self) -> dict[str, Table]:
        columns: dict[str, Any] = {
            "component": [str(j) for j in range(len(self.model.components))],
            "prior_probability": np.exp(self.model._log_prior),
            "posterior_probability": self._probabilities(),
        }
        after = {f"updated_{n.removeprefix('prior_')}": (self.parameters or {})[n] for n in self.model._mixed}
        return {"Components of the prior": Table(columns | after)}
