"""What a saved result keeps of a claim, a model or a posterior whose code is not at hand: numbers alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from bayes_ppl.core.display import Section
from bayes_ppl.core.fields import Role, field
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.joint import Joint, summary_table
from bayes_ppl.core.model import ImproperPriorError, Model
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table, prose

if TYPE_CHECKING:
    import xarray as xr

_NO_CODE = (
    "this was loaded as saved numbers, without its code. For a model of your own, give its class to "
    "bp.models.register before bp.load."
)


class SavedMarginals(Joint):
    """The names, labels and marginals of a joint distribution, but none of its functions."""

    drawable = False

    def __init__(self, names: tuple[str, ...] = (), **parts: Any) -> None:
        Joint.__init__(self, {}, **parts)
        self._names = names

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def log_density(self, values: Any) -> NoReturn:
        raise NotImplementedError("only the marginals were saved, and not the joint density.")

    def draw(self, size: int, rng: np.random.Generator) -> NoReturn:
        raise NotImplementedError("only the marginals were saved, and not the joint density.")


class SavedModel(Model):
    """A model that was loaded without its code, with the data and the prior that were saved."""

    @classmethod
    def of(cls, stored: Mapping[str, Any], fields: Mapping[str, Any], head: Mapping[str, Any]) -> Self:
        """Return the model that a file's entry describes, given its ``fields`` and the file's ``head``."""
        prior = head.get("prior", {})
        roles: dict[str, Role] = dict.fromkeys(prior.get("fields", ()), "prior")
        roles |= dict.fromkeys(head.get("settings", ()), "setting")
        model = cls()
        model._set(**fields)
        model._set(
            name=stored["name"],
            specs={
                name: field(roles.get(name, "data"), "column", None, "").metadata["spec"] for name in fields
            },
            equations=tuple(stored.get("equations", ())),
            scaled_from_data=tuple(stored["scaled_from_data"]),
            headings=stored.get("headings", {}),
            _description=stored.get("prior", prior.get("description", "not recorded")),
        )
        return model

    def describe_prior(self) -> str:
        return str(vars(self)["_description"])

    def prior_distribution(self) -> NoReturn:
        raise ImproperPriorError(_NO_CODE)

    def _refuse(*_: Any, **__: Any) -> NoReturn:
        raise InputError(_NO_CODE)

    solve = to_pymc = likelihood = replace = _refuse
    example = classmethod(_refuse)


class SavedPosterior(SavedMarginals, Posterior):
    """A posterior that says what the ``head`` of its file says. ``draws`` are those saved with it."""

    def __init__(
        self,
        model: Any,
        head: Mapping[str, Any],
        draws: xr.DataTree | None,
        tables: Mapping[str, Table] | None = None,
        **joint: Any,
    ) -> None:
        super().__init__(**joint)
        self.model, self.draws, self.parameters = model, draws, None
        self.method, self.error = head["method"], head["numerical_error"]
        self.log_evidence = None if head["log_evidence"] is None else float(head["log_evidence"])
        self._head = head
        self._tables = dict(tables or {title: _table(rows) for title, rows in head["tables"].items()})

    def predictive(self, *design: Any, **named: Any) -> NoReturn:
        raise InputError(_NO_CODE)

    def summary(self, confidence: float = 0.95) -> Table:
        if confidence != self._head["confidence"]:
            return super().summary(confidence) if len(self) else self.predictive()
        variable, *numbers = _table(self._head["summary"]).columns.values()
        return summary_table(variable, np.array(numbers, dtype=float), confidence)

    @property
    def steps(self) -> tuple[str, ...]:
        return tuple(self._head.get("steps", ()))

    @property
    def equations(self) -> tuple[str, ...]:
        return tuple(self._head.get("equations", ()))

    def _sections(self) -> list[Section]:
        if self.model is not None:
            return super()._sections()
        evidence = "not known" if self.log_evidence is None else prose(self.log_evidence)
        source = f"Solved by {self.method}, estimated error {self.error:.1e}. Log evidence: {evidence}."
        return [["Derivation:", *(f"- {step}" for step in self.steps)], [self.summary()], [source]]

    def findings(self) -> list[str]:
        return list(self._head["findings"])

    def tables(self) -> dict[str, Table]:
        return self._tables

    def conclusion(self) -> str | None:
        return self._head["conclusion"]


def _table(rows: Sequence[Mapping[str, Any]]) -> Table:
    return Table({name: [row[name] for row in rows] for name in (rows[0] if rows else ())})
