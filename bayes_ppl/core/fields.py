"""How a model declares its fields. Input checks, command options and studies all follow from this."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from bayes_ppl.core.alignment import ROW
from bayes_ppl.core.inputs import Array


class Converted[Given, Kept]:
    """The type of a field that takes a ``Given`` and holds a ``Kept``. Only type checkers read it."""

    if TYPE_CHECKING:

        def __get__(self, model: object, owner: type | None = None) -> Kept: ...

        def __set__(self, model: object, value: Given) -> None: ...


#: Numbers in a list, a NumPy array, or a pandas or polars column; held as a read-only array.
type Column = Converted[ArrayLike | None, Array]
#: Text, dates or numbers that name things, or None for the model's own; held as a tuple of text.
type Names = Converted[Iterable[Any] | None, tuple[str, ...]]
#: A number, or None for the model to fill in; held as the number in use.
type Defaulted = Converted[float | None, float]

type Kind = Literal["number", "column", "matrix", "labels", "text", "flag"]
type Role = Literal["data", "prior", "setting"]


@dataclass(frozen=True)
class Spec:
    """What a field holds.

    ``kind`` is its form: a "column" may also be one number, and "labels" are text, dates or numbers. As
    to ``role``, "data" come with each batch, a "prior" field describes the prior, and a "setting" is any
    other fixed choice, such as a known noise level. ``check`` takes the name and the value, and returns
    the value to keep. It is skipped for None if None is the default. ``if_absent`` is what a saved result
    that was written before the field existed meant by it, where that is not the default.

    ``axes`` names the value's axes; fields that share one are matched by their labels. Left out, data lie
    along "row", and any other axis joins one with which it shares a label. ``names`` is the axis that this
    field's values name: it sets their order, and left out it takes the labels that the others bring.
    """

    role: Role
    kind: Kind
    check: Callable[[str, Any], Any] | None
    help: str
    default: Any
    if_absent: Any = MISSING
    axes: tuple[str | None, ...] = ()
    names: str | None = None

    @property
    def required(self) -> bool:
        """Whether the field must be given."""
        return self.default is MISSING


def field(
    role: Role,
    kind: Kind,
    check: Callable[[str, Any], Any] | None,
    help: str,
    *,
    default: Any = MISSING,
    if_absent: Any = MISSING,
    axes: tuple[str | None, ...] | None = None,
    names: str | None = None,
) -> Any:
    """Declare a field of a model; see ``Spec``."""
    if axes is None:
        first = ROW if role == "data" else None
        axes = {"column": (first,), "matrix": (first, None), "labels": (first,) if first else ()}.get(
            kind, ()
        )
    spec = Spec(role, kind, check, help, default, if_absent, axes, names)
    return dataclasses.field(default=default, metadata={"spec": spec})
