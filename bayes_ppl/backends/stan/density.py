"""A Stan program as a ``LogDensity`` and a ``Sampler``."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
import stanio

from bayes_ppl.backends.stan.process import Process, Task, canonical, compiled, declarations
from bayes_ppl.core.display import latex_text
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import AdaptiveSampler, LogDensity, Run, Sampler, SamplerError, Support

#: The types whose elements are tied together.
_TIED = {
    "simplex": Support(0, 1, constraint="simplex"),
    "row_stochastic_matrix": Support(0, 1, constraint="simplex"),
    "column_stochastic_matrix": Support(0, 1),
    "sum_to_zero_vector": Support(constraint="zero-sum"),
    "sum_to_zero_matrix": Support(),
    "ordered": Support(),
    "positive_ordered": Support(0),
    "cov_matrix": Support(constraint="positive-definite"),
    "cholesky_factor_cov": Support(constraint="cholesky"),
    "corr_matrix": Support(constraint="correlation"),
    "cholesky_factor_corr": Support(constraint="cholesky-correlation"),
}
_MOST_LINES = 40
_STATS = {"diverging": "divergent__", "energy": "energy__", "lp": "lp__", "step_size": "stepsize__"}


class StanDensity(LogDensity):
    """The program's ``target``, without the Jacobians of its declared constraints."""

    def __init__(self, program: Any, data: Any) -> None:
        path = Path(str(getattr(program, "stan_file", program)))
        if not os.path.isfile(path):
            raise InputError(f"program must be the path of a Stan file; got {str(path)!r:.80}.")
        source, blocks, self._data = canonical(path), declarations(path), _json(data)
        code = re.sub(r'"[^"]*"', "", source)
        declared = _block(code, "parameters")
        if odd := re.search(r"\b(tuple|complex(_\w*(vector|matrix))?|unit_vector)\b", declared):
            raise InputError(
                f"the program's parameters must be real numbers, and not unit vectors; got a {odd[1]}."
            )
        if not declared:
            raise InputError("the Stan program must have parameters; got none.")
        self._executable = compiled(source)
        self._running: Process | None = None

        def within(block: str) -> dict[str, Shape]:
            return {n: s for n, s in self._process.shapes.items() if n in blocks[block] and all(s)}

        self.shapes, more = within("parameters"), within("transformed parameters")
        # Generated quantities that draw random numbers are no functions of the parameters.
        self._written = (
            Task.TRANSFORMED if "_rng(" in _block(code, "generated quantities") else Task.GENERATED
        )
        more |= within("generated quantities") if self._written == Task.GENERATED else {}
        self.deterministics = {} if re.search(r"\b(tuple|complex)", code) else more
        self.normalised = not re.search(r"~|_lup[dm]f\b", code)
        self.constants = [x for x in _arrays(json.loads(self._data)) if x.size and x.dtype.kind in "if"]
        self.data_size = max([1, *map(np.size, self.constants)])
        shown = "".join(_block(source, name) for name in ("parameters", "transformed parameters", "model"))
        self.equations = [latex_text(line.strip()) for line in shown.splitlines() if line][:_MOST_LINES]
        # A sampler would draw other such data than the density holds.
        self._can_sample = "_rng(" not in _block(code, "transformed data")

        # Each name is first met where it is declared. Met again, it moves another's bound.
        self._statements = {n: next(s for s in declared.split(";") if n in _words(s)) for n in self.shapes}
        self.supports = {name: self._support(name) for name in self.shapes}
        words = _words(declared)
        self._fixed = {"offset", "multiplier", *_TIED}.isdisjoint(words) and all(
            words.count(name) == 1 for name in self.shapes
        )
        self._adds_jacobian = bool(re.search(r"\bjacobian\s*\+=|_jacobian\(", code))
        if self._adds_jacobian and not self._fixed:
            raise InputError(
                "a program that adds to jacobian must have only constant bounds on its parameters. Add that "
                "term to target instead."
            )
        if self.start(np.random.default_rng(0)) is None:
            said = self._process.last_message or "its target is not finite"
            raise InputError(f"the Stan program must allow some values, but at all those tried: {said}")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_running": None}

    @property
    def _process(self) -> Process:
        if not (self._running and self._running.running):
            self._running = Process(self._executable, self._data)
        return self._running

    def _constrained(self, real: Array) -> dict[str, Array]:
        return _named(self._process.ask(Task.CONSTRAIN, real, _length(self.shapes)), self.shapes)

    def _ask(self, task: Task, values: Values, length: int) -> Array:
        columns = [np.reshape(values[n], (-1, math.prod(s)), order="F") for n, s in self.shapes.items()]
        return self._process.ask(task, np.hstack(columns, dtype=float), length)

    def _support(self, name: str) -> Support:
        """Bounds may be any expression, so they are found by sending coordinates far out either way."""
        if tied := next((word for word in _words(self._statements[name]) if word in _TIED), None):
            return dataclasses.replace(_TIED[tied], multivariate=True)
        own, steps = self._process.coordinates == name, np.array([0, 1, -30, 30, -33, 33, -np.inf, np.inf])
        # The other variables take several values, some of them extreme, to show any bound that moves.
        others = np.random.default_rng(0).normal(size=(16, len(own))) * np.geomspace(0.1, 8, 16)[:, None]
        real = np.where(own, steps[:, None, None], others).reshape(-1, len(own))
        x = self._constrained(real)[name].reshape(len(steps), len(others), -1)
        if not (valid := np.isfinite(x[:2]).all(axis=(0, 2))).any():
            return Support()
        x = x[:, valid]
        with np.errstate(all="ignore"):
            slack = 1e-12 * (abs(x[1] - x[0]) + abs(x[0])).max(axis=0)
            # Stan rejects a bound itself if that leaves another variable no room.
            scale = 10 ** -np.ceil(np.log10(slack))
            ends = np.where(np.isfinite(x[6:, 0]), x[6:, 0], np.round(x[4:6, 0] * scale) / scale)
            settled = (abs(x[2:4] - x[4:6, :1]) <= slack).all(axis=1)
        lower = np.where(settled & (ends < x[0, 0]), ends, -np.inf).max(axis=0)
        upper = np.where(settled & (ends > x[0, 0]), ends, np.inf).min(axis=0)
        shape = self.shapes[name]
        return Support.between(lower.reshape(shape), upper.reshape(shape), shape)

    def _stretches(self, values: Values) -> dict[str, Array]:
        """Return the derivative of each element by its unconstrained coordinate, for constant bounds."""
        found = {}
        for name, support in self.supports.items():
            gaps = (values[name] - support.lower, support.upper - values[name], support.upper - support.lower)
            above, below, width = (np.where(np.isinf(gap), 1, gap) for gap in gaps)
            falls = np.isinf(support.lower) & np.isfinite(support.upper)
            found[name] = np.where(falls, -1, 1) * above * below / width
        return found

    @np.errstate(all="ignore")
    def log_density(self, values: Values) -> Array:
        density = self._ask(Task.DENSITY_WITH_JACOBIAN if self._adds_jacobian else Task.DENSITY, values, 1)[
            :, 0
        ]
        if self._adds_jacobian:
            density -= sum(
                np.log(abs(x)).sum(tuple(range(1, x.ndim))) for x in self._stretches(values).values()
            )
        # Stan takes a covariance matrix on trust when it unconstrains it.
        return np.where(np.isnan(density) | ~self.within_bounds(values), -np.inf, density)

    @np.errstate(all="ignore")
    def gradient(self, values: Values) -> dict[str, Array] | None:
        if not self._fixed or self._adds_jacobian:
            return None
        slopes = _named(self._ask(Task.GRADIENT, values, _length(self.shapes))[:, self._order], self.shapes)
        return {name: slopes[name] / stretch for name, stretch in self._stretches(values).items()}

    @cached_property
    def _order(self) -> Array:
        """The coordinate of each element: Stan keeps an array's in another order than it writes them."""
        size = _length(self.shapes)
        bits = np.arange(size) >> np.arange(size.bit_length())[:, None] & 1
        moved = self._process.ask(Task.CONSTRAIN, np.vstack([np.zeros(size), bits]), size)
        return 2 ** np.arange(len(bits)) @ (moved[1:] != moved[0])

    def compute(self, values: Values) -> dict[str, Array]:
        if not self.deterministics:
            return {}
        shapes = {**self.shapes, **self.deterministics}
        found = _named(self._ask(self._written, values, _length(shapes)), shapes)
        return {name: found[name] for name in self.deterministics}

    def start(self, rng: np.random.Generator) -> Values | None:
        for spread in (1, 2, 0.1, 8):
            points = self._constrained(rng.uniform(-spread, spread, (25, len(self._process.coordinates))))
            if (allowed := np.isfinite(self.log_density(points))).any():
                return {name: x[allowed.argmax()] for name, x in points.items()}
        return None

    def sampler(self) -> Sampler | None:
        return _Nuts(self) if self._can_sample else None


@dataclasses.dataclass
class _Nuts(AdaptiveSampler):
    model: StanDensity
    name = "Stan's NUTS"

    def sample(self, draws: int, chains: int, rng: np.random.Generator) -> Run:
        model = self.model
        with tempfile.TemporaryDirectory() as folder, cmdstanpy.disable_logging():
            try:
                fit = cmdstanpy.CmdStanModel(exe_file=model._executable).sample(
                    data=str(model._process.data),
                    chains=chains,
                    iter_sampling=draws,
                    seed=int(rng.integers(2**31)),
                    adapt_delta=self.target_accept,
                    output_dir=folder,
                    sig_figs=18,
                    show_progress=False,
                )
            except RuntimeError as error:
                raise SamplerError(f"Stan failed: {' '.join(str(error).split()):.300}") from error
            names = [*model.shapes, *model.deterministics]
            values = {name: fit.stan_variable(name) for name in names}
            stats = fit.method_variables()
        return Run(
            {name: x.reshape(chains, draws, *x.shape[1:]) for name, x in values.items()},
            {
                ours: stats[own].T.astype(bool if ours == "diverging" else float)
                for ours, own in _STATS.items()
            },
        )


def _json(data: Any) -> str:
    try:
        if not isinstance(data, Mapping | None):
            data = json.loads(Path(data).read_text(encoding="utf-8-sig"))
        return stanio.dump_stan_json(data or {})
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"data must be a dictionary of numbers, or the path of one in JSON: {error}."
        ) from error


def _block(code: str, name: str) -> str:
    """Return the body of a block, which stanc lays out with its braces at the margin."""
    found = re.search(rf"^{name} {{\n(.*?)^}}", code, re.MULTILINE | re.DOTALL)
    return found[1].strip("\n ") + "\n" if found and found[1].strip() else ""


def _words(code: str) -> list[str]:
    """Return the names in ``code``, but for those of functions."""
    return re.findall(r"\b[A-Za-z]\w*\b(?!\()", code)


def _arrays(data: dict[str, Any]) -> list[Array]:
    """Return the entries that are arrays; a program may be given others, which it does not read."""
    found = []
    for entry in data.values():
        with suppress(ValueError):
            found.append(np.array(entry))
    return found


def _length(shapes: Mapping[str, Shape]) -> int:
    return sum(map(math.prod, shapes.values()))


def _named(rows: Array, shapes: Mapping[str, Shape]) -> dict[str, Array]:
    """Stan writes each array with its first index running fastest."""
    parts = np.split(rows, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=1)
    return {
        n: part.reshape(len(rows), *s, order="F") for (n, s), part in zip(shapes.items(), parts, strict=True)
    }
