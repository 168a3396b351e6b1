"""Studies: small TOML files that reproduce an analysis."""

from __future__ import annotations

import dataclasses
import difflib
import os
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_ppl import models
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.model import Model
from bayes_ppl.io.binding import bind, build, read_for
from bayes_ppl.io.tables.layout import Layout
from bayes_ppl.io.tables.source import naming, read_bytes

if TYPE_CHECKING:
    from bayes_ppl.io.results.record import Record

VERSION = 1
CHECKS = ("compare", "ppc", "sensitivity", "sbc")
SAMPLERS = ("auto", "pymc")
_KEYS: dict[str, type] = {
    "version": int,
    "model": str,
    "title": str,
    "data": str,
    "seed": int,
    "checks": list,
    "draws": int,
    "sampler": str,
    "simulations": int,
    "columns": dict,
    "fields": dict,
    "sensitivity": dict,
    "file": dict,
}
_TYPE_NAMES = {int: "a whole number", str: "text in quotes", list: "a list", dict: "a [section]"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """A model with its data, and the checks to run on it. ``grid`` holds the other priors to try."""

    model: Model
    title: str
    seed: int = 0
    checks: tuple[str, ...] = ("compare", "ppc")
    grid: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    draws: int | None = None
    sampler: str | None = None
    simulations: int | None = None
    notes: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()

    def run(self, tell: Callable[[str], object] = lambda step: None) -> Record:
        """Run the checks, calling ``tell`` with a few words before each long one."""
        from bayes_ppl.io.checking import gather, load_pymc
        from bayes_ppl.samplers.fit import require_room

        done: dict[str, Any] = {}
        subject: Any = self.model
        if self.draws is not None:
            require_room(4, self.draws, self.model.solve().draw_size)
        if {"compare", "sbc"} & set(self.checks):
            load_pymc(tell)
        # These two may refuse the study, so they go before the comparison.
        if self.grid:
            from bayes_ppl.checks.sensitivity.check import sensitivity

            done["sensitivity"] = sensitivity(self.model, **self.grid)
        if "sbc" in self.checks:
            from bayes_ppl.checks.sbc.check import sbc

            tell("calibrating on simulated data")
            done["sbc"] = sbc(self.model, seed=self.seed, **self._given("simulations"))
        if "compare" in self.checks:
            from bayes_ppl.checks.compare import compare

            subject = compare(self.model, seed=self.seed, progress=tell, **self._given("draws", "sampler"))
        if {"ppc", "sensitivity"} & set(self.checks):
            tell("checking the fit and the prior")
        return gather(
            subject, self.seed, self.checks, title=self.title, notes=self.notes, sources=self.sources, **done
        )

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def read_study(path: str | os.PathLike[str]) -> Study:
    """Return a study, with its data read and checked.

    Parameters
    ----------
    path
        A TOML file, or a folder that holds a study.toml.

    Returns
    -------
    Study
        The model and its checks, ready to ``run()``.
    """
    path = Path(path, "study.toml") if Path(path).is_dir() else Path(path)
    with naming(path):
        try:
            top = tomllib.loads(read_bytes(path).decode("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"this is not TOML in UTF-8: {error}.") from error
        return _study(top, path)


def _study(top: dict[str, Any], path: Path) -> Study:
    if top.get("version") != VERSION:
        found = f"version = {top['version']!r}" if "version" in top else "none"
        raise InputError(f"this bayes-ppl reads studies that start with version = {VERSION}; got {found}.")
    _known("the study", top, _KEYS)
    for key, value in top.items():
        if type(value) is not _KEYS[key]:
            raise InputError(f"{key} must be {_TYPE_NAMES[_KEYS[key]]}; got {key} = {value!r:.60}.")
    kind = models.find(top.get("model"))  # type: ignore[arg-type]
    data = path.parent / top.get("data", path.name).replace("\\", "/")
    model, notes = _model(kind, top, data)
    checks = [inputs.choice("checks", each, CHECKS) for each in top.get("checks", Study.checks)]
    grid = top.get("sensitivity", {})
    _known("[sensitivity]", grid, [name for name, spec in kind.specs.items() if spec.role != "data"])
    for name, values in grid.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"[sensitivity] {name} must be a list of values to try; got {values!r:.60}.")
    for key, check in (("draws", "compare"), ("sampler", "compare"), ("simulations", "sbc")):
        if key in top and check not in checks:
            raise InputError(f'{key} has no effect unless checks holds "{check}"; got checks = {checks}.')
    options: dict[str, Any] = {
        key: inputs.count(key, top[key]) for key in ("seed", "draws", "simulations") if key in top
    }
    if "sampler" in top:
        options["sampler"] = inputs.choice("sampler", top["sampler"], SAMPLERS)
    title = top.get("title", model.describe())
    sources = (path.absolute(), data.absolute())
    return Study(
        model=model, title=title, checks=tuple(checks), grid=grid, notes=notes, sources=sources, **options
    )


def _model(kind: type[Model], top: dict[str, Any], source: Path) -> tuple[Model, tuple[str, ...]]:
    values, columns, options = (top.get(key, {}) for key in ("fields", "columns", "file"))
    _known("[fields]", values, kind.specs)
    _known("[columns]", columns, kind.specs)
    _known("[file]", options, [*(each.name for each in dataclasses.fields(Layout)), "file_order"])
    if both := sorted(values.keys() & columns.keys()):
        raise InputError(f"{both[0]} must be in [fields] or in [columns]; got it in both.")
    if ("data" in top) != bool(columns) or (options and not columns):
        raise InputError('data = "FILE" and [columns] must be given together, and [file] only with them.')
    if not columns:
        return build(kind, values), ()
    lists = {name: names if isinstance(names, list) else [names] for name, names in columns.items()}
    for name, names in lists.items():
        if not names or not all(isinstance(each, str) for each in names):
            raise InputError(f"[columns] {name} must name columns, in quotes; got {columns[name]!r:.60}.")
    file_order = options.pop("file_order", False)
    if not isinstance(file_order, bool):
        raise InputError(f"file_order must be true or false; got {file_order!r:.60}.")
    try:
        sheet = read_for(
            kind, source, Layout(**options), [each for names in lists.values() for each in names]
        )
        model = bind(kind, sheet, lists, values, file_order=file_order)
    except InputError as error:
        if " --" not in str(error):
            raise
        hint = "In a study, an option such as --last-row 9 is written last_row = 9 under [file]"
        raise InputError(f"{error} ({hint}; --time goes under [columns].)") from error
    return model, sheet.provenance(source)


def _known(where: str, given: Mapping[str, Any], keys: Collection[str]) -> None:
    for key in given:
        if key not in keys:
            near = difflib.get_close_matches(key.lower(), keys, 1)
            hint = f" Did you mean {near[0]}?" if near else ""
            if key in _KEYS and keys is not _KEYS:
                hint = " Move it above the first [section]."
            raise InputError(f"{where} has no key {key!r}.{hint} Its keys are {', '.join(keys)}.")
