"""A user's function of a model's variables: what it takes, and how to apply it to many draws."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values

#: What code written for one number raises when given many: ``math.sqrt(x)``, ``if x``, ``table[x]``,
#: ``x.is_integer()``, ``assert x.ndim == 0``.
ARRAY_REFUSALS = (TypeError, ValueError, LookupError, AttributeError, AssertionError)


class ManyDraws(np.ndarray):
    """Draws that refuse to be reduced to one number.

    ``if np.any(x > 3)`` runs on many draws without complaint, but takes one branch for them all, and a few
    trial draws need not show that.
    """

    def __array_finalize__(self, source: Any) -> None:
        if not self.ndim:
            raise TypeError("the function mixes its draws")


class Signature(NamedTuple):
    """A function's arguments, those that have no default, and whether it takes the ``rest`` by ``**``."""

    words: Sequence[str] = ()
    required: Sequence[str] = ()
    rest: bool = False


def signature_of(function: Any) -> Signature:
    """Return what anything that can be called takes."""
    every = inspect.signature(function).parameters.values()
    named = [each for each in every if each.kind is not each.VAR_KEYWORD]
    required = [each.name for each in named if each.default is each.empty]
    return Signature([each.name for each in named], required, len(named) < len(every))


def takes(item: Any) -> Signature:
    """Return what an entry of a claim takes: nothing if it is a distribution, though some can be called."""
    return signature_of(item) if inspect.isroutine(item) or isinstance(item, partial) else Signature()


def meanings(argument: str, name: str, names: Sequence[str]) -> list[str]:
    """Return the variables that ``argument`` may stand for, in the function for ``name``.

    It is looked up in the nested model that holds ``name``, then in those around it, then anywhere.
    """
    scopes = name.split("::")[:-1]
    for depth in range(len(scopes), -1, -1):
        for spelling in (argument, argument.replace("__", "::")):
            if (full := "::".join([*scopes[:depth], spelling])) in names and full != name:
                return [full]
    return [other for other in names if other.endswith(f"::{argument}") and other != name]


def arguments_of(
    what: str,
    function: Any,
    known: Collection[str],
    *,
    allowed: str = "the model's variables",
    owner: str = "",
    among: Sequence[str] = (),
    others: Collection[str] = (),
    advice: str = "",
) -> dict[str, str]:
    """Return the argument that takes each of the ``known`` variables, and refuse any but those or ``others``.

    Names are looked up from the variable ``owner``, ``among`` all that there are.
    """
    signature, arguments = signature_of(function), {}
    for word in signature.words:
        found = [name for name in meanings(word, owner, among or list(known)) if name in known]
        if len(found) == 1:
            arguments[found[0]] = word
        elif found and word not in others:
            raise InputError(
                f"the argument {word} of {what} could be {' or '.join(found)}; "
                f"spell it as in {found[0].replace('::', '__')}."
            )
        elif word in signature.required and word not in others:
            listed, more = ", ".join(known) or "none", advice.format(word)
            raise InputError(
                f"{what} may take only {allowed} ({listed:.300}); got the argument {word}.{more}"
            )
    return {name: name for name in known if signature.rest} | arguments


class OfOneDraw:
    """A user's function of one value of each variable that it names, applied to many draws."""

    def __init__(self, what: str, function: Any, trial: Values) -> None:
        if not callable(function):
            raise InputError(f"{what} must be a function of the model's variables; got {function!r:.60}.")
        self._what, self._function = what, function
        self.arguments = arguments_of(what, function, trial)
        if not self.arguments:
            raise InputError(f"{what} must take some of the model's variables ({', '.join(trial):.200}).")
        self.vectorised = False
        slow = self(trial)
        self.shape, self.vectorised = slow.shape[1:], True
        try:
            # The number of draws may happen to be the length of a vector, so two numbers are tried.
            fast = [self({name: x[:size] for name, x in trial.items()}) for size in (2, len(slow))]
            self.vectorised = all(
                x.shape == slow[: len(x)].shape and np.allclose(x, slow[: len(x)], 1e-13, 0, equal_nan=True)
                for x in fast
            )
        except ARRAY_REFUSALS:
            self.vectorised = False

    @np.errstate(all="ignore")
    def __call__(self, values: Values) -> Array:
        used = {word: values[name] for name, word in self.arguments.items()}
        size = len(next(iter(used.values())))
        if self.vectorised:
            # With the draws last, ``theta[1]`` and ``mu + tau * z`` mean what they do for one draw.
            found = self._function(
                **{w: np.moveaxis(x, 0, -1).copy().view(ManyDraws) for w, x in used.items()}
            )
            return np.moveaxis(np.asarray(found, dtype=float).reshape(*self.shape, size), -1, 0)
        rows = [self._at({word: x[i].copy() for word, x in used.items()}) for i in range(size)]
        return np.array(np.broadcast_arrays(*rows))

    def _at(self, point: Values) -> Array:
        try:
            found = np.asarray(self._function(**point))
        except (ValueError, ArithmeticError):
            return np.array(np.nan)  # as math.log raises where np.log gives NaN
        if found.dtype.kind not in "biuf":
            raise InputError(f"{self._what} must return numbers; got {found.tolist()!r:.60}.")
        return found.astype(float)


def is_formula(claim: Any) -> bool:
    """Say whether a whole claim is a function of variables."""
    return takes(claim).rest or bool(takes(claim).required)
