"""Records as JSON and plain arrays, and back. Only the classes listed here are ever built, and no pickle."""

from __future__ import annotations

import dataclasses
import datetime
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_ppl import models
from bayes_ppl.checks.ppc.result import PredictiveCheck
from bayes_ppl.checks.result import DrawsTest, Fault, Identity, Result, Slice
from bayes_ppl.checks.sbc.result import RankCalibration
from bayes_ppl.checks.sensitivity.result import Sensitivity
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import Model
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table
from bayes_ppl.io.results.quantiles import CountQuantiles, QuantileTable, tabulate
from bayes_ppl.io.results.record import Record

#: Arrays up to this size are written out in the JSON.
INLINE = 200
#: The tag of each record in a file. Users' files hold the tags and the names of the fields, so neither ever
#: changes, whatever a class is called. A field that an older file lacks takes its default.
TAGS: dict[str, type] = {
    "Record": Record,
    "Result": Result,
    "Fault": Fault,
    "Slice": Slice,
    "Identity": Identity,
    "DrawsTest": DrawsTest,
    "PredictiveCheck": PredictiveCheck,
    "Sensitivity": Sensitivity,
    "RankCalibration": RankCalibration,
    "Table": Table,
    "Tabulated": QuantileTable,
    "TabulatedCounts": CountQuantiles,
}
_TAG_OF = {kind: tag for tag, kind in TAGS.items()}


class SavedMarginals(Joint):
    """What is kept of a user's own claim: its names, labels and marginals, but none of its functions."""

    def __init__(self, names: tuple[str, ...], **parts: Any) -> None:
        super().__init__({}, **parts)
        self._names = names

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def log_density(self, values: Any) -> Array:
        raise NotImplementedError("a saved claim has marginals only; its joint density was not saved.")

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        raise NotImplementedError("a saved claim has marginals only; its joint density was not saved.")


class Encoder:
    """Turns values into JSON's types. Large arrays gather in ``arrays``, and the ``fit`` is left out."""

    def __init__(self, fit: object) -> None:
        self.arrays: dict[str, Array] = {}
        self._fit = fit
        self._shared: dict[int, int] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"is": "float", "value": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if value is self._fit:
            return {"is": "fit"}
        if isinstance(value, Model | Joint):
            return self._once(value)
        if isinstance(value, np.ndarray | np.generic):
            return self._array(np.asarray(value))
        if isinstance(value, range):
            return {"is": "range", "items": [value.start, value.stop, value.step]}
        if isinstance(value, list | tuple):
            items = [self(item) for item in value]
            return items if isinstance(value, tuple) else {"is": "list", "items": items}
        if isinstance(value, Mapping):
            return {"is": "dict", "items": [[self(key), self(item)] for key, item in value.items()]}
        if isinstance(value, datetime.date):
            return {
                "is": "datetime" if isinstance(value, datetime.datetime) else "date",
                "value": value.isoformat(),
            }
        if type(value) in _TAG_OF:
            fields = {each.name: self(getattr(value, each.name)) for each in dataclasses.fields(value)}
            return {"is": _TAG_OF[type(value)], "fields": fields}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        raise TypeError(f"a value of type {type(value).__name__} cannot be saved.")

    def _once(self, value: Model | Joint) -> dict[str, Any]:
        """A record and its verdict share one model and one posterior, which are stored once."""
        if id(value) in self._shared:
            return {"is": "same", "id": self._shared[id(value)]}
        head = {"id": self._shared.setdefault(id(value), len(self._shared))}
        if isinstance(value, Model):
            fields = {name: self(item) for name, item in value.fields().items()}
            scaled = list(value.scaled_from_data)
            return {"is": "model", **head, "name": value.name, "fields": fields, "scaled_from_data": scaled}
        if isinstance(value, Posterior) and value.model.name in models.names():
            return {
                "is": "posterior",
                **head,
                "model": self(value.model),
                "log_evidence": self(value.log_evidence),
            }
        parts = {
            "names": value.names,
            "marginals": {name: tabulate(marginal) for name, marginal in value.items()},
            "dims": value.dims,
            "coords": {dim: tuple(map(str, labels)) for dim, labels in value.coords.items()},
        }
        return {"is": "claim", **head, "fields": {name: self(part) for name, part in parts.items()}}

    def _array(self, array: Array) -> dict[str, Any]:
        if array.size > INLINE and array.dtype.kind in "biufmMU":
            name = f"array_{len(self.arrays)}"
            self.arrays[name] = array
            return {"is": "array", "name": name}
        if array.size > INLINE and set(map(type, array.flat)) == {str}:
            index = {label: i for i, label in enumerate(dict.fromkeys(array.flat))}
            codes = np.fromiter(map(index.get, array.flat), np.min_scalar_type(len(index))).reshape(
                array.shape
            )
            return {"is": "labels", "items": list(index), "fields": {"codes": self(codes)}}
        flat = array.astype(str).ravel() if array.dtype.kind == "M" else array.ravel()
        dtype = "O" if array.dtype.kind == "T" else array.dtype.str
        return {"is": "array", "dtype": dtype, "shape": array.shape, "items": self(tuple(flat.tolist()))}


class Decoder:
    """Undoes ``Encoder``, given its ``arrays`` and the ``fit``."""

    def __init__(self, arrays: Mapping[str, Array], fit: object) -> None:
        self._arrays, self._fit = arrays, fit
        self._shared: dict[int, Any] = {}

    def __call__(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return tuple(map(self, stored))
        if not isinstance(stored, dict):
            return stored
        value = self._build(stored, {name: self(item) for name, item in stored.get("fields", {}).items()})
        return self._shared.setdefault(stored["id"], value) if "id" in stored else value

    def _build(self, stored: dict[str, Any], fields: dict[str, Any]) -> Any:
        match stored["is"]:
            case "float":
                return float(stored["value"])
            case "fit":
                return self._fit
            case "same":
                return self._shared[stored["id"]]
            case "array" if "name" in stored:
                return self._arrays[stored["name"]]
            case "array":
                return np.array(self(stored["items"]), dtype=stored["dtype"]).reshape(stored["shape"])
            case "labels":
                return np.array(stored["items"], dtype=object)[fields["codes"]]
            case "range":
                return range(*stored["items"])
            case "list":
                return list(self(stored["items"]))
            case "dict":
                return dict(self(stored["items"]))
            case "date":
                return datetime.date.fromisoformat(stored["value"])
            case "datetime":
                return datetime.datetime.fromisoformat(stored["value"])
            case "model":
                return _model(stored["name"], fields, tuple(stored["scaled_from_data"]))
            case "posterior":
                posterior = self(stored["model"]).solve()
                posterior.log_evidence = self(stored["log_evidence"])
                return posterior
            case "claim":
                return SavedMarginals(**fields)
        return TAGS[stored["is"]](**fields)


def _model(name: str, fields: dict[str, Any], scaled: tuple[str, ...]) -> Model:
    """Let the model scale its prior from the data again, so that it says so; but the saved numbers rule."""
    kind = models.find(name)
    implied = {field: spec.if_absent for field, spec in kind.specs.items()}
    fields = {field: value for field, value in implied.items() if value is not dataclasses.MISSING} | fields
    model = kind(**{field: value for field, value in fields.items() if field not in scaled})
    if not all(np.array_equal(getattr(model, field), fields[field]) for field in scaled):
        model = kind(**fields)
        model._set(scaled_from_data=scaled)
    return model
