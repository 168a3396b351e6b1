"""What every model provides. Checks, figures, reports and commands are written against this alone."""

from __future__ import annotations

import copy
import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, dataclass_transform

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.alignment import ROW, Alignment, arranged, heading_of, onto_rows, read, require_same
from bayes_ppl.core.answers import Answer, Unchecked
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Spec, field
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.joint import Joint, Values

if TYPE_CHECKING:
    import pymc as pm

#: Takes data sets stacked along a leading axis, and returns one number for each.
type Statistic = Callable[[Array], Array]


class TooLongToSampleError(InputError):
    """The data can be solved exactly, but are past the sampler's limit."""


class ImproperPriorError(InputError):
    """The prior cannot be drawn from; the message names a proper one."""


@dataclass(frozen=True)
class Counterpart:
    """A PyMC model, and how to sample it.

    "auto" is SMC if a variable is discrete, and otherwise NUTS. Where the model has variables summed or
    integrated out, ``complete`` takes its draws and returns draws of the missing ones.
    """

    model: pm.Model
    sampler: Literal["auto", "nuts", "smc"] = "auto"
    complete: Callable[[Values, np.random.Generator], Values] | None = None
    target_accept: float = 0.8


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
class Model(ABC):
    """Data and a prior. Every subclass is a frozen, keyword-only dataclass, checked on construction."""

    #: The command name, such as "beta-binomial"; it follows from the class name.
    name: ClassVar[str]
    #: The fields by name.
    specs: ClassVar[dict[str, Spec]]
    #: The field that holds the observations, and the name of the observed variable in PyMC.
    outcome: ClassVar[str]
    #: The model in LaTeX, one line for each statement.
    equations: ClassVar[tuple[str, ...]]
    #: The prior fields that were left out and so follow the data; set on the instance.
    scaled_from_data: ClassVar[tuple[str, ...]] = ()
    #: The prior fields that the caller left out, whether or not they follow the data; set on the instance.
    defaulted: ClassVar[tuple[str, ...]] = ()
    #: Variables with an entry for each observation, tied by the prior; they count as no free parameters.
    latent: ClassVar[tuple[str, ...]] = ()
    #: What the user calls each field of data: its column in a file or a frame. Set on the instance.
    headings: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
        cls.name = vars(cls).get("name") or re.sub(r"(?<=.)([A-Z][a-z])", r"-\1", cls.__name__).lower()
        if plain := [each.name for each in dataclasses.fields(cls) if "spec" not in each.metadata]:  # type: ignore[arg-type]
            raise InputError(f"{cls.__name__}.{plain[0]} must be declared with field(...), or as a ClassVar.")
        cls.specs = {each.name: each.metadata["spec"] for each in dataclasses.fields(cls)}  # type: ignore[arg-type]

    def __new__(cls, *_: Any, **given: Any) -> Self:
        model = super().__new__(cls)
        priors = (name for name, spec in cls.specs.items() if spec.role == "prior")
        model._set(defaulted=tuple(name for name in priors if given.get(name) is None))
        return model

    def __post_init__(self) -> None:
        values = vars(self)
        named = {name: heading_of(values[name]) for name, spec in self.specs.items() if spec.role == "data"}
        index = heading_of(getattr(values.get(getattr(self, "outcome", "")), "index", None))
        named |= {n: index for n, spec in self.specs.items() if spec.names == ROW and values[n] is None}
        values["_alignment"] = self._align(values)
        values["headings"] = {name: text for name, text in named.items() if text and values[name] is not None}
        for name, spec in self.specs.items():
            if spec.check and not (values[name] is None and spec.default is None):
                values[name] = spec.check(name, values[name])
        self._settle()
        if alignment := values.pop("_alignment"):
            values["_rows"] = alignment.labels_on(ROW)

    def _align(self, values: dict[str, Any]) -> Alignment | None:
        """Match the fields in ``values`` by their labels, in place; the outcome's order leads."""
        specs = {n: spec for n, spec in self.specs.items() if spec.axes and values.get(n) is not None}
        if not any(read(name, values[name])[1] for name in specs):
            return None
        data = [name for name, spec in specs.items() if spec.role == "data"]
        order = sorted(specs, key=lambda name: (name not in data, name != self.outcome))
        axes = {name: self._axes_of(name, values[name]) for name in order}
        alignment = Alignment(values, axes, data, values.get("_settled", ()))
        owners = {spec.names: name for name, spec in self.specs.items()}
        for axis in alignment.axes:
            owner = owners.get(axis, "")
            labels = alignment.match(axis, owner, values.get(owner))
            if owner and values.get(owner) is None:
                values[owner] = labels
        return alignment

    def _axes_of(self, name: str, value: Any) -> tuple[str | None, ...]:
        """Return the axes of the field ``name``, where they depend on the form of its ``value``."""
        return self.specs[name].axes

    def _match(self, axis: str, labels: Sequence[str], owner: str, *, rename: bool = False) -> None:
        """In ``_settle``, put the fields on ``axis`` in the order of ``labels`` worked out there."""
        if alignment := vars(self)["_alignment"]:
            alignment.match(axis, owner, labels, rename=rename)

    def _settle(self) -> None:  # noqa: B027
        """Check the fields against each other, and fill in those left out with ``_set`` or ``_scale``."""

    def _set(self, **values: Any) -> None:
        vars(self).update(values)

    def _scale(self, **defaults: Any) -> None:
        """Give each prior field that was left out its default, which was taken from the data."""
        left_out = {
            n: value for n, value in defaults.items() if getattr(self, n) is None and value is not None
        }
        for value in left_out.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self._set(**left_out, scaled_from_data=(*self.scaled_from_data, *left_out))

    @classmethod
    @abstractmethod
    def example(cls) -> Self:
        """Return a small, typical instance with a proper prior that is not the default."""

    @abstractmethod
    def solve(self) -> Any:
        """Return the exact posterior, as a ``Posterior``."""

    @abstractmethod
    def to_pymc(self) -> pm.Model:
        """Return the model as a textbook writes it, with every variable of the posterior as a free variable.

        It shares only raw data, prior settings and names with ``solve``. Numbers enter through
        ``pm.Data``, so that one compiled graph serves every data set.
        """

    def counterpart(self) -> Counterpart:
        """Return what the sampler runs: ``to_pymc()``, unless that form misleads samplers."""
        return Counterpart(self.to_pymc())

    @abstractmethod
    def prior_distribution(self) -> Joint:
        """Return the prior, or raise ``ImproperPriorError``."""

    @abstractmethod
    def likelihood(self, values: Values) -> Distribution:
        """Return the distribution of the observations, broadcasting to ``(draws, *observed.shape)``."""

    @abstractmethod
    def describe_prior(self) -> str:
        """Return the prior in one line of plain text, with the numbers in use and ``_scaled_note()``."""

    def _scaled_note(self) -> str:
        return f" ({', '.join(self.scaled_from_data)} scaled from the data)" if self.scaled_from_data else ""

    @property
    def observed(self) -> Array:
        """The observations, with at least one axis. NaN marks a missing one."""
        return np.atleast_1d(np.asarray(getattr(self, self.outcome), dtype=float))

    def replicate(self, values: Values, rng: np.random.Generator) -> Array:
        """Return one simulated data set for each draw in ``values``, missing where the real one is."""
        size = len(next(iter(values.values())))
        data = self.likelihood(values).draw(rng, (size, *self.observed.shape)).astype(float, copy=False)
        data[:, np.isnan(self.observed)] = np.nan
        return self.as_recorded(data, rng)

    def new_groups(self, values: Values) -> dict[str, Distribution]:
        """Return the distribution of each group's own variable in new groups, for each draw in ``values``."""
        return {}

    def as_recorded(self, data: Array, rng: np.random.Generator) -> Array:
        """Return simulated data sets after any step that the likelihood leaves out, such as censoring."""
        return data

    def as_recorded_for_pymc(self, data: Array, rng: np.random.Generator) -> Array:
        """Do what ``as_recorded`` does, for data that PyMC simulated; write it another way, to check it."""
        return self.as_recorded(data, rng)

    def log_likelihood(self, values: Values) -> Array:
        """Return the log likelihood of each observation that is not missing, one row for each draw."""
        terms = self.likelihood(values).logpdf(self.observed)
        missing = np.isnan(self.observed)
        return terms[:, ~missing] if missing.any() else terms

    def simulate(self, seed: Seed = None, **truth: Any) -> tuple[dict[str, Any], Self]:
        """Return parameter values, and this model with data simulated from them.

        Parameters
        ----------
        seed : int or Generator, optional
        **truth
            The value of every variable. Left out, they are drawn from the prior.

        Returns
        -------
        truth : dict
        model : Model
            The same prior, settings and design, with simulated observations.
        """
        rng = inputs.generator(seed)
        if truth:
            posterior = self.solve()
            if set(truth) != set(posterior.names):
                raise InputError(
                    f"give all of {', '.join(posterior.names)}, or none; got {', '.join(truth)}."
                )
            values = {}
            for name, shape in posterior.shapes.items():
                labels = [posterior.coords.get(dim) for dim in posterior.dims.get(name, ())]
                value = np.asarray(arranged(name, truth[name], labels))
                if value.size != 1 and value.shape != shape[-value.ndim :]:
                    raise InputError(f"{name} must have shape {shape}; got {value.shape}.")
                values[name] = np.broadcast_to(value.tolist(), (1, *shape))
            if not posterior.log_density(values)[0] > -np.inf:
                raise InputError(f"the values must be possible under the model; got {truth}.")
        else:
            values = self.prior_distribution().draw(1, rng)
        return {name: value[0] for name, value in values.items()}, self.with_observed(
            self.replicate(values, rng)[0]
        )

    def with_observed(self, observed: Array) -> Self:
        """Return this model with other observations of the same shape, and the prior held fixed."""
        return self.replace(**{self.outcome: observed})

    def with_batch(self, prior: Mapping[str, Any], data: Mapping[str, Any]) -> Self:
        """Return a model with the same settings, but other ``prior`` fields and other ``data``."""
        batch = self._batch_fields(data)
        kept = {name: value for name, value in self.fields().items() if name not in batch}
        names = {spec.names: kept.get(name) for name, spec in self.specs.items() if spec.names}
        for name, value in data.items():
            # A batch may reorder the columns or categories, but not rename them.
            for axis, own in zip(self._axes_of(name, value), read(name, value)[1], strict=False):
                require_same(name, own, names.get(axis or ""))
        return type(self)(**{**kept, **prior, **data})

    def _batch_fields(self, data: Mapping[str, Any]) -> list[str]:
        """Return the fields that hold data, and refuse a batch of ``data`` that has others or too few."""
        batch = [name for name, spec in self.specs.items() if spec.role == "data"]
        if not set(batch) >= set(data) >= {name for name in batch if self.specs[name].required}:
            raise InputError(f"a batch is given by {', '.join(batch)}; got {', '.join(data) or 'nothing'}.")
        return batch

    def fields(self) -> dict[str, Any]:
        """Return the value in use of every field; ``type(model)(**model.fields())`` is the same model."""
        return {name: getattr(self, name) for name in self.specs}

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed. A prior that was scaled from the data is held fixed."""
        fields, rows = {**self.fields(), **changes}, None
        on_rows = {name for name, spec in self.specs.items() if spec.axes[:1] == (ROW,)}
        labelled = [name for name in changes if name in on_rows and read(name, changes[name])[1]]
        if any(self._varies_by_row(name) for name in on_rows - changes.keys()):
            rows = vars(self).get("_rows")
            if not any(spec.names == ROW and fields[name] is not None for name, spec in self.specs.items()):
                known = range(len(self.observed)) if rows is None else rows
                fields |= {name: onto_rows(name, changes[name], known) for name in labelled}
        other = type(self).__new__(type(self), **fields)
        if not any(spec.names and name in changes for name, spec in self.specs.items()):
            other._set(_settled=fields.keys() - changes.keys())
        other.__init__(**fields)  # type: ignore[misc]
        vars(other).pop("_settled", None)
        kept = (name for name in self.defaulted if name not in changes)
        other._set(defaulted=tuple(dict.fromkeys([*kept, *other.defaulted])))
        other._set(headings={**self.headings, **other.headings})
        if rows is not None:
            other._set(_rows=rows)
        return other

    def with_headings(self, **headings: str) -> Self:
        """Return a copy whose figures and reports call fields by these words, such as ``x="flow (m³/s)"``.

        The name of a column in a file, in pandas, in polars or in xarray is taken without this.
        """
        other = copy.copy(self)
        named = {inputs.choice("a field", name, list(self.specs)): str(h) for name, h in headings.items()}
        other._set(headings={**self.headings, **named})
        return other

    def called(self, name: str) -> str:
        """Return the user's word for the field ``name``, or else that name."""
        return self.headings.get(name, name)

    def about(self, word: str) -> str:
        """Return, for a sentence, ``word`` and the user's name for the observations; nothing without one."""
        heading = self.headings.get(getattr(self, "outcome", ""), self.headings.get("x"))
        return f" {word} {heading}" if heading and heading not in self.specs else ""

    def describe(self) -> str:
        """Return the kind of model and the columns that it describes, as the title of a report."""
        kind = " ".join(self.name.replace("ab-", "A/B-", self.name.startswith("ab-")).split("-")).title()
        by = [self.called(n) for n in self.headings if n in self.specs and self.specs[n].kind == "labels"]
        return f"{kind} model{self.about('of')}" + (f", by {' and '.join(by)}" if by else "")

    def _varies_by_row(self, name: str) -> bool:
        value = getattr(self, name)
        return isinstance(value, np.ndarray) and value.size > 1 and bool((value != value[0]).any())

    def statistics(self) -> dict[str, Statistic]:
        """Return the statistics that predictive checks use by default."""
        statistics: dict[str, Any] = {"mean": np.nanmean}
        if self.observed.size > 1:
            statistics |= {"variance": np.nanvar, "minimum": np.nanmin, "maximum": np.nanmax}
        return {name: _over_each(function) for name, function in statistics.items()}

    def residuals(self, data: Array) -> Array | None:
        """Return stacked data sets, each less the model's fit to it; None if the rows have no order.

        The rows are on axis 1, and a constant may be left in. NaN marks a row that tells nothing.
        """
        return data

    def answers(self, posterior: Any) -> Iterator[Answer]:
        """Yield all that ``posterior`` reports beyond its variables; see ``core.answers``."""
        yield Unchecked("the predictive distribution")

    def other_priors(self) -> list[dict[str, Any]]:
        """Return changes of prior for ``sensitivity`` to try, beyond moving and rescaling each number."""
        return []

    def maximum_likelihood(self) -> Mapping[str, Any]:
        """Return the maximum-likelihood estimate of each variable that has one."""
        return {}

    def __repr__(self) -> str:
        def short(value: Any) -> str:
            if isinstance(value, np.ndarray | tuple) and np.size(value) > 6:
                return f"<{np.size(value):,} values>"
            return repr(value.tolist() if hasattr(value, "tolist") else value)

        fields = ", ".join(f"{name}={short(value)}" for name, value in self.fields().items())
        return f"{type(self).__name__}({fields})"


def _over_each(function: Callable[..., Array]) -> Statistic:
    return lambda data: function(data.reshape(len(data), -1), axis=1)
