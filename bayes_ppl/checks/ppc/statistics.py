"""A user's statistics: functions of the data, or of the data and the parameters together."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values

#: A second argument of one of these names, if no variable has it, gets every variable in a dictionary.
_BUNDLES = ("params", "parameters", "values", "draw", "theta")


def named_functions(argument: str, given: Any) -> dict[str, Callable[..., Any]]:
    """Return functions by name, from a dictionary of them, a list or a single one."""
    if isinstance(given, Mapping):
        names, functions = list(given), list(given.values())
    else:
        functions = list(given) if isinstance(given, list | tuple) else [given]
        names = [getattr(function, "__name__", "<lambda>") for function in functions]
        names = [f"function {i + 1}" if name == "<lambda>" else name for i, name in enumerate(names)]
    if not functions or not all(map(callable, functions)):
        raise InputError(f"{argument} must be one or more functions; got {argument}={given!r:.60}.")
    return dict(zip(inputs.labels(argument, names, len(names)), functions, strict=True))


@dataclass(frozen=True)
class OwnStatistic:
    """A ``function`` of one data set and of one draw of each of ``variables``.

    With ``bundled`` they come as one dictionary. ``unpack`` gives a data set the form that users know.
    """

    name: str
    function: Callable[..., Any]
    unpack: Callable[[Array], Any]
    variables: tuple[str, ...] = ()
    bundled: bool = False

    @classmethod
    def of(
        cls, name: str, function: Callable[..., Any], unpack: Callable[[Array], Any], known: Collection[str]
    ) -> OwnStatistic:
        """Read which of the ``known`` variables it takes from its required arguments after the first."""
        try:
            _, *rest = inspect.signature(function).parameters.values()
        except ValueError:  # as for max, which has no signature
            rest = []
        named = [
            p.name for p in rest if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        if all(each in known for each in named):
            return cls(name, function, unpack, tuple(named))
        if named in ([each] for each in _BUNDLES):
            return cls(name, function, unpack, tuple(known), bundled=True)
        raise InputError(
            f"the statistic {name!r} must take the data, and then variables by name ({', '.join(known)}) or "
            f"a dictionary of them all as params; got {', '.join(named)}."
        )

    def __call__(self, data: Array, values: Values | None = None) -> Array:
        """Return its value for each of the stacked data sets, at the matching draw in ``values``."""
        found = []
        for i, row in enumerate(data):
            draw = {name: values[name][i].copy() for name in self.variables} if values else {}
            own = self.unpack(row.copy())
            found.append(self.function(own, draw) if self.bundled else self.function(own, **draw))
        if np.size(found[0]) != 1 or np.asarray(found[0]).dtype.kind not in "biuf":
            raise InputError(f"the statistic {self.name!r} must return one number; got {found[0]!r:.60}.")
        return np.array(found, dtype=float).reshape(len(data))
