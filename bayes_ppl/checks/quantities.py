"""A user's own functions of one draw, which ``sbc`` and the draws test take beside the variables."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_ppl.checks.ppc.statistics import named_functions
from bayes_ppl.checks.user_functions import signature_of
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values

type Quantity = Callable[..., Any]
type Quantities = Mapping[str, Quantity] | Sequence[Quantity] | None


class MisuseError(InputError):
    """A user's function broke its contract. That ends a run, whereas a fit that fails is counted."""


def as_quantities(
    given: Quantities, variables: Collection[str], taken: Collection[str] = ()
) -> dict[str, Quantity]:
    """Return functions by name, which may take only ``variables`` and ``data``, and need a free name."""
    quantities = {} if given is None else named_functions("quantities", given)
    for name, function in quantities.items():
        if name in variables or name in taken:
            raise InputError(f"quantities must have names of their own; got {name!r}, which is taken.")
        signature = signature_of(function)
        if signature.rest or set(signature.required) - {*variables, "data"} or not needs(function, variables):
            raise InputError(
                f"the quantity {name!r} must take some of {', '.join(variables):.200}, and may take data; "
                f"got {', '.join(signature.words) or 'no arguments'}."
            )
    return quantities


def needs(quantity: Quantity, variables: Collection[str]) -> list[str]:
    """Return those of ``variables`` that ``quantity`` takes."""
    return [name for name in signature_of(quantity).words if name in variables]


def evaluate(name: str, quantity: Quantity, values: Values, data: Any = None, each: Any = None) -> Array:
    """Return a quantity at each of ``values``, with the same ``data`` or with one of ``each``."""
    # Copies, as the function may sort or centre its argument in place.
    used: dict[str, Any] = {key: values[key].copy() for key in needs(quantity, values)}
    if needs(quantity, {"data"} - set(values)):
        if data is None and each is None:
            raise MisuseError(f"the quantity {name!r} takes data, which only a model's own posterior has.")
        used["data"] = each or [data] * len(next(iter(used.values())))
    results = [quantity(**dict(zip(used, row, strict=True))) for row in zip(*used.values(), strict=True)]
    if np.size(results[0]) != 1 or np.asarray(results[0]).dtype.kind not in "biuf":
        raise MisuseError(f"the quantity {name!r} must return one number; got {results[0]!r:.60}.")
    return np.array(results, dtype=float).ravel()
