"""Records as JSON and plain arrays, and back. Only the classes listed here are ever built, and no pickle."""

from __future__ import annotations

import dataclasses
import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl import distributions, models
from bayes_ppl.checks.conditionals.result import ConditionalsCheck
from bayes_ppl.checks.kernel.result import KernelCheck
from bayes_ppl.checks.ppc.result import PredictiveCheck
from bayes_ppl.checks.result import DrawsTest, Fault, Identity, Result, Slice
from bayes_ppl.checks.same_model.result import SameModel
from bayes_ppl.checks.sbc.result import RankCalibration
from bayes_ppl.checks.sensitivity.result import Sensitivity
from bayes_ppl.checks.variational.result import ApproximationCheck, CaviCheck, Curve
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import Model
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table
from bayes_ppl.distributions.families import is_family
from bayes_ppl.distributions.scipy_adapters import ProbabilityTable
from bayes_ppl.io.results.integrity import SOLVER_TOLERANCE
from bayes_ppl.io.results.quantiles import CountQuantiles, QuantileTable, tabulate
from bayes_ppl.io.results.record import Record
from bayes_ppl.io.results.snapshot import SavedMarginals, SavedModel, SavedPosterior
from bayes_ppl.models.registry import CATALOGUE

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
    "KernelCheck": KernelCheck,
    "ConditionalsCheck": ConditionalsCheck,
    "CaviCheck": CaviCheck,
    "ApproximationCheck": ApproximationCheck,
    "Curve": Curve,
    "SameModel": SameModel,
    "Table": Table,
    "Tabulated": QuantileTable,
    "TabulatedCounts": CountQuantiles,
    "ProbabilityTable": ProbabilityTable,
    # The public names of the families are as fixed as any tag.
    **{f"family {name}": getattr(distributions, name) for name in distributions.__all__},  # type: ignore[attr-defined]
}
_TAG_OF = {kind: tag for tag, kind in TAGS.items()}
#: Labels, such as the times of a series: the tag of each type, how it is written, and how it is read.
#: A subclass stands before its base.
_LABELS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "duration": (pd.Timedelta, pd.Timedelta.isoformat, pd.Timedelta),
    "timedelta": (
        datetime.timedelta,
        attrgetter("days", "seconds", "microseconds"),
        lambda parts: datetime.timedelta(*parts),
    ),
    "period": (pd.Period, attrgetter("ordinal", "freqstr"), lambda p: pd.Period(ordinal=p[0], freq=p[1])),
    "interval": (pd.Interval, attrgetter("left", "right", "closed"), lambda parts: pd.Interval(*parts)),
    "decimal": (Decimal, str, Decimal),
}


def _in_catalogue(model: Model) -> bool:
    return model.name in CATALOGUE and type(model) is models.find(model.name)


def _marginals(joint: Joint) -> dict[str, Any]:
    return {
        "names": tuple(dict.fromkeys([*joint.names, *joint])),
        "marginals": {name: each if is_family(each) else tabulate(each) for name, each in joint.items()},
        "dims": joint.dims,
        "coords": {dim: tuple(map(str, labels)) for dim, labels in joint.coords.items()},
    }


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
        if type(value) in _TAG_OF:
            saved = [each.name for each in dataclasses.fields(value) if each.metadata.get("saved", True)]
            return {
                "is": _TAG_OF[type(value)],
                "fields": {name: self(getattr(value, name)) for name in saved},
            }
        for tag, (kind, write, _) in _LABELS.items():
            if isinstance(value, kind):
                return {"is": tag, "value": self(write(value))}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        raise TypeError(f"a value of type {type(value).__name__} cannot be saved.")

    def _once(self, value: Model | Joint) -> dict[str, Any]:
        """A record and its verdict share one model and one posterior, which are stored once."""
        if id(value) in self._shared:
            return {"is": "same", "id": self._shared[id(value)]}
        entry: dict[str, Any] = {"id": self._shared.setdefault(id(value), len(self._shared))}
        parts: dict[str, Any] = {}
        if isinstance(value, Model):
            entry |= {"is": "model", "name": value.name, "own": not _in_catalogue(value)}
            entry |= {"prior": value.describe_prior(), "equations": getattr(value, "equations", ())}
            entry |= {"scaled_from_data": value.scaled_from_data, "defaulted": value.defaulted}
            entry |= {"headings": dict(value.headings)}
            parts = value.fields()
        elif isinstance(value, Posterior):
            entry |= {"is": "posterior", "model": self(value.model), "log_evidence": self(value.log_evidence)}
            # A user's own model may not be at hand when the file is opened.
            if value.model is None or not _in_catalogue(value.model):
                parts = _marginals(value) | {"tables": value.tables()}
        else:
            entry["is"], parts = "claim", _marginals(value)
        return entry | {"fields": {name: self(part) for name, part in parts.items()}}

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
        flat = array.astype({"M": str, "m": np.int64}.get(array.dtype.kind, array.dtype)).ravel()
        dtype = "O" if array.dtype.kind == "T" else array.dtype.str
        return {"is": "array", "dtype": dtype, "shape": array.shape, "items": self(tuple(flat.tolist()))}


class Decoder:
    """Undoes ``Encoder``, given its ``arrays``, the ``fit`` and the ``head`` of the file.

    With ``solve``, a model in the registry is built and solved again. Any other is kept as saved numbers.
    """

    def __init__(self, arrays: Mapping[str, Array], fit: Any, head: Mapping[str, Any], solve: bool) -> None:
        self._arrays, self._fit, self._head, self._solve = arrays, fit, head, solve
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
            case "model":
                # A user's own model may happen to share its name with one in the catalogue.
                namesake = stored.get("own") and stored["name"] in CATALOGUE
                if self._solve and stored["name"] in models.names() and not namesake:
                    return _model(stored, fields)
                return SavedModel.of(stored, fields, self._head)
            case "posterior":
                model = self(stored["model"])
                if model is None or isinstance(model, SavedModel):
                    return SavedPosterior(model, self._head, self._fit, **fields)
                return _solved(model, self(stored["log_evidence"]))
            case "claim":
                return SavedMarginals(**fields)
            case tag if tag in _LABELS:
                return _LABELS[tag][2](self(stored["value"]))
        return TAGS[stored["is"]](**fields)


def _solved(model: Model, saved: float | None) -> Posterior:
    """Return the posterior with its ``saved`` log evidence, which after ``update`` covers earlier batches."""
    posterior: Posterior = model.solve()
    found = posterior.log_evidence if posterior.parameters is None else saved
    if not math.isclose(saved or 0, found or 0, rel_tol=SOLVER_TOLERANCE, abs_tol=SOLVER_TOLERANCE):
        raise InputError(f"the log evidence is {saved}, but its model gives {found}.")
    posterior.log_evidence = saved
    return posterior


def _model(stored: Mapping[str, Any], fields: dict[str, Any]) -> Model:
    """Let the model scale its prior from the data again, so that it says so; but the saved numbers rule."""
    kind, scaled = models.find(stored["name"]), tuple(stored["scaled_from_data"])
    implied = {field: spec.if_absent for field, spec in kind.specs.items()}
    fields = {field: value for field, value in implied.items() if value is not dataclasses.MISSING} | fields
    model = kind(**{field: value for field, value in fields.items() if field not in scaled})
    if not all(np.array_equal(getattr(model, field), fields[field]) for field in scaled):
        model = kind(**fields)
    # Version 1 does not say which priors were left out, so one at its default counts as left out.
    usual = (
        field
        for field, spec in kind.specs.items()
        if spec.role == "prior"
        and (
            field in scaled
            or fields.get(field) is None
            or np.array_equal(getattr(model, field), spec.default)
        )
    )
    model._set(scaled_from_data=scaled, defaulted=tuple(stored.get("defaulted", usual)))
    model._set(headings=stored.get("headings", {}))
    return model
