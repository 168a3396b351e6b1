"""One of a user's conditionals: a function of single values that returns a distribution."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.conditionals.restricted import Case, Joined, Restricted, element_label
from bayes_ppl.checks.correction import condition
from bayes_ppl.checks.normalised import has_invalid_parameters
from bayes_ppl.checks.user_functions import arguments_of, signature_of
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.counts import Category
from bayes_ppl.distributions.foreign import double_precision
from bayes_ppl.distributions.scipy_adapters import adapt

#: Away from the posterior, a user's arithmetic may lose this share of a parameter: ``1 - gain`` does.
_ROUNDING_ELSEWHERE = 1e-7


class UndefinedError(InputError):
    """A conditional gave no distribution at some state. It has a ``__cause__`` if its function raised."""


def is_vector(item: Any) -> bool:
    """Return whether a claim for several variables is one distribution of them laid end to end."""
    return not isinstance(item, Mapping) and "normal_inverse_gamma" not in type(item).__name__


def distribution_for(name: str, item: Any, shape: tuple[int, ...]) -> Any:
    """Return a claim as one of our distributions. For a category, one trial of a multinomial will do."""
    if isinstance(item, list | tuple):
        return adapt(name, [distribution_for(name, each, shape[1:]) for each in item])
    if type(item).__name__ == "multinomial_frozen" and np.all(item.n == 1) and item.p.shape[:-1] == shape:
        return Category(item.p)
    if isinstance(item, np.ndarray | np.generic | float | int):
        raise InputError(
            f"the claim for {name} must be a distribution, not a draw or its probabilities; got "
            f"{item!r:.60}. For probabilities p, give bp.distributions.Category(p)."
        )
    return adapt(name, item)


@dataclass(frozen=True, eq=False)
class Claimed:
    """What a conditional claims in one case, and the model's density of the same variables."""

    case: Case
    joint: Joint
    density: LogDensity
    #: The value of those variables in the case's state.
    current: Values


class Update:
    """The conditional of the variables ``names``. ``density`` lacks any that it integrates out."""

    def __init__(
        self,
        key: str | tuple[str, ...],
        function: Any,
        model: LogDensity,
        data: Mapping[str, Any],
        collapse: Sequence[str],
        collapsed: Callable[[tuple[str, ...]], LogDensity],
    ) -> None:
        self.names = key if isinstance(key, tuple) else (key,)
        if not self.names or len(set(self.names).intersection(model.names)) < len(self.names):
            raise InputError(
                f"a conditional's key must name free variables of the model ({', '.join(model.names):.300}), "
                f"each once; got {key!r:.60}."
            )
        self.name, self._model = ", ".join(self.names), model
        constant = not callable(function) or hasattr(function, "logpdf") or hasattr(function, "logpmf")
        self._function = (lambda: function) if constant else function
        signature, gone = signature_of(self._function), set(collapse) - set(self.names)
        known = arguments_of(
            f"the conditional of {self.name}",
            self._function,
            [*model.names, *model.deterministics],
            allowed="index, entries of data, and the model's variables",
            # No variable has this name, so the conditional's own variable may be meant.
            owner=f"{self.names[0]}/",
            others=["index", *data],
            advice=" Give observations and prior settings as data={{{!r}: ...}}.",
        )
        #: The argument that takes each variable or deterministic.
        self.arguments = {
            n: word
            for n, word in known.items()
            if word in signature.words or (n in model.shapes and n not in gone)
        }
        words = set(signature.words) - set(known.values())
        self._data = {name: x for name, x in data.items() if signature.rest or name in words}
        self.indexed = "index" in words
        if self.indexed and (len(self.names) > 1 or not model.shapes[self.name]):
            raise InputError(f"a conditional that takes index must be for one array; got {self.name}.")
        self.collapsed = tuple(n for n in collapse if n not in self.names and n not in self.arguments)
        self.density = collapsed(self.collapsed) if self.collapsed else model
        #: How many leading axes an index covers, and how many distributions make up one call's result.
        self._depth, self._listed, self._joined = 0, 1, False

    @property
    def indices(self) -> list[tuple[int, ...]]:
        """The elements, or rows, that are updated in turn; just ``()`` for a whole variable."""
        return list(np.ndindex(self._model.shapes[self.names[0]][: self._depth]))

    @property
    def given_names(self) -> list[str]:
        """The variables that are held fixed. For one element, the rest of its own array is among them."""
        return [name for name in self.density.names if self.indexed or name not in self.names]

    @property
    def cost(self) -> int:
        """How many distributions it takes to update the whole of the variables."""
        return len(self.indices) * self._listed

    def label(self, case: Case) -> str:
        """Return what is updated in ``case``."""
        return element_label(self._model, self.name, case.index) if case.index else self.name

    def settle(self, states: Sequence[Values]) -> None:
        """Find what an index stands for: an element if the function allows, or else a row.

        A function that raises at all of ``states`` is refused.
        """
        depths = range(len(self._model.shapes[self.name]), 0, -1) if self.indexed else [0]
        errors: list[Exception] = []
        for self._depth in depths:
            for state in states:
                try:
                    self.claim(Case(state, index=(0,) * self._depth))
                    return
                except (InputError, TypeError) as error:
                    errors.append(error)
        if not any(isinstance(error, UndefinedError) and not error.__cause__ for error in errors):
            raise errors[0]
        self._depth = depths[0]

    def _call(self, case: Case) -> Any:
        computed = self._model.compute(case.state) if set(self.arguments) - set(case.state) else {}
        values = {**computed, **case.state}
        # The function gets copies, as it may change them in place.
        given = {argument: values[name][0].copy() for name, argument in self.arguments.items()}
        given |= {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in self._data.items()}
        if self.indexed:
            given["index"] = case.index[0] if len(case.index) == 1 else case.index
        try:
            with np.errstate(all="ignore"), double_precision():
                return self._function(**given)
        except (ValueError, LookupError, ArithmeticError) as error:
            raise self._undefined(case, f"its function raised {error!r:.150}") from error

    def given(self, case: Case) -> dict[str, Array]:
        """Return the variables that the function takes, at their values in ``case``."""
        own = () if self.indexed else self.names
        return {name: x[0] for name, x in case.state.items() if name in self.arguments and name not in own}

    def _undefined(self, case: Case, reason: str) -> UndefinedError:
        return UndefinedError(
            f"the conditional of {self.label(case)} is undefined{condition(self.given(case))}: {reason}."
        )

    def restricted(self, cases: Sequence[Case], label: str | None = None) -> tuple[LogDensity, Values]:
        """Return the model's density of what is updated, and its value in the first of ``cases``."""
        density = Restricted(self.density, {name: label or name for name in self.names}, cases)
        if not self._joined:
            return density, density.current()
        joined = Joined(density, [self.names])
        return joined, joined.joined(density.current())

    def claim(self, case: Case, *, labelled: bool = False) -> Claimed:
        """Call the function. If ``labelled``, an element goes by its own name, as ``z[3]``."""
        item, label = self._call(case), self.label(case) if labelled else self.name
        self._joined = len(self.names) > 1 and is_vector(item)
        density, current = self.restricted([case], label if case.index else None)
        if len(self.names) == 1 or self._joined:
            item = distribution_for(label, item, density.shapes[label])
            if not isinstance(item, Distribution):
                raise InputError(f"the conditional of {label} must return a distribution; got {item!r:.60}.")
            if has_invalid_parameters(item):
                raise self._undefined(case, "its parameters are NaN or out of range")
            self._listed, item = len(item.each) if isinstance(item, Stacked) else 1, {label: item}
        joint = as_joint(
            item if isinstance(item, Mapping) else {self.names: item},
            dims=density.dims,
            coords=density.coords,
        )
        shapes = {label: item[label].shape} if len(density.names) == 1 else joint.shapes
        if shapes != density.shapes:
            wanted, got = (
                each[label] if len(density.names) == 1 else each for each in (density.shapes, shapes)
            )
            hint = " To give one element at a time, take the argument index." if not self.indexed else ""
            raise InputError(f"the conditional of {label} must have the shape {wanted}; got {got}.{hint}")
        if case.origin != "posterior":
            vars(joint)["rounding"] = max(getattr(joint, "rounding", 0.0), _ROUNDING_ELSEWHERE)
        return Claimed(case, joint, density, current)

    def sweep(self, state: Values, rng: np.random.Generator, most: int) -> Values:
        """Return the state after a draw from the conditional, of at most ``most`` elements."""
        indices = self.indices
        for at in rng.permutation(len(indices))[:most]:
            try:
                claimed = self.claim(Case(state, index=indices[at]))
            except UndefinedError:
                continue
            with np.errstate(all="ignore"):
                drawn = claimed.joint.draw(1, rng)
                density = claimed.density
                while isinstance(density, Restricted | Joined):
                    drawn, density = density.original(drawn), density.inner
            state = {**state, **drawn}
        return state
