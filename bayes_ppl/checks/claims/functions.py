"""A factor of a claim that is a function of earlier variables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_ppl.checks.normalised import has_invalid_parameters, require_valid
from bayes_ppl.checks.user_functions import ARRAY_REFUSALS, ManyDraws, arguments_of
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.composite import PerDraw
from bayes_ppl.distributions.foreign import double_precision
from bayes_ppl.distributions.scipy_adapters import adapt


class Conditional:
    """A user's function of one value of each parent, applied to many draws of the parents.

    Most such functions also work on whole arrays, hundreds of times faster. That is used only if it gives
    the same densities as one call for each draw.
    """

    def __init__(
        self, name: str, function: Callable[..., Any], earlier: Values, names: Sequence[str]
    ) -> None:
        self.name, self.function = name, function
        what, allowed = f"the function for {name}", "variables that come before it in the claim"
        self.arguments = arguments_of(what, function, earlier, allowed=allowed, owner=name, among=names)
        if not self.arguments:
            raise InputError(f"{what} must take an earlier variable; give the distribution itself.")
        parents = {parent: earlier[parent] for parent in self.arguments}
        self.whole = {parent for parent, value in parents.items() if value.dtype.kind == "i"}
        self.example = self.at({parent: value[0] for parent, value in parents.items()})
        require_valid(name, self.example)
        slow = self._one_by_one(parents)
        points = slow.draw(np.random.default_rng(0), slow.shape)
        try:
            # The number of draws may happen to be the length of a vector, so two numbers are tried.
            fewer = self._at_once({parent: x[:2].view(ManyDraws) for parent, x in parents.items()})
            fast = self._at_once(parents)
            same = (fast.shape, fewer.shape) == (slow.shape, (2, *slow.shape[1:])) and np.allclose(
                fast.logpdf(points), slow.logpdf(points), 1e-13, 1e-13
            )
        except ARRAY_REFUSALS:
            same = False
        # Discrete parents take few values, and a few trial draws may not show a rare one.
        few = self.whole == set(parents)
        self.vectorised = same and not slow.event_ndim and not few
        self.quick = few or self.vectorised

    def _call(self, parents: Mapping[str, Any]) -> Distribution:
        # The function gets copies, as it may change them in place: ``precision *= n``.
        copies = {self.arguments[parent]: value.copy() for parent, value in parents.items()}
        with np.errstate(all="ignore"), double_precision():
            result = adapt(self.name, self.function(**copies))
        if not isinstance(result, Distribution):
            raise InputError(f"the function for {self.name} must return a distribution; got {result!r:.60}.")
        return result

    def at(self, point: Mapping[str, Any]) -> Distribution:
        """Return the distribution given one value of each parent."""
        try:
            result = self._call(point)
        except InputError:
            raise
        except (ValueError, LookupError, ArithmeticError) as error:
            raise undefined(self.name, point, f"its function raised {error!r:.150}") from error
        if has_invalid_parameters(result):
            raise undefined(self.name, point, "its function gave parameters that are NaN or out of range")
        return result

    def _at_once(self, parents: Values) -> Distribution:
        padding = {name: (1,) * (1 + len(self.example.shape) - value.ndim) for name, value in parents.items()}
        return self._call(
            {name: v.reshape(len(v), *padding[name], *v.shape[1:]) for name, v in parents.items()}
        )

    def _one_by_one(self, parents: Values) -> PerDraw:
        rows = np.concatenate([value.reshape(len(value), -1) for value in parents.values()], axis=1)
        _, first, which = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        each, errors = [], {}
        for index, row in enumerate(first):
            point = {name: value[row] for name, value in parents.items()}
            try:
                each.append(self.at(point))
            except InputError as error:
                # The identity visits extreme points, at which a right function may well overflow.
                each.append(self.example)
                errors[index] = str(error)
        return PerDraw(each, which.ravel(), errors)

    def __call__(self, **parents: Array) -> Distribution:
        # Handed-in draws of a discrete parent may be floats, and the function may index with it.
        parents = {name: v.astype(int) if name in self.whole else v for name, v in parents.items()}
        return self._at_once(parents) if self.vectorised else self._one_by_one(parents)

    def draw(self, values: Values, rng: np.random.Generator) -> Array:
        """Return a draw for each of the parents' ``values``, or say at which of them there is none."""
        parents = {parent: values[parent] for parent in self.arguments}
        given = self(**parents)
        if self.vectorised and has_invalid_parameters(given):
            given = self._one_by_one(parents)
        return given.draw(rng, given.shape)


def undefined(name: str, point: Mapping[str, Any], reason: str) -> InputError:
    """Return the error for a claim that says nothing about ``name`` at ``point``."""
    place = ", ".join(
        f"{key} = {np.array2string(np.asarray(x), threshold=6, formatter={'float': '{:.6g}'.format})}"
        for key, x in point.items()
    )
    return InputError(f"the claim for {name} is undefined at {place:.200}: {reason}.")
