"""A NumPyro model as a ``LogDensity``, a ``Simulator`` and a ``Sampler``."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from bayes_ppl.backends.numpyro.program import FEW, Program, feasible, precisely, site_shape
from bayes_ppl.core.batches import Batches
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import AdaptiveSampler, LogDensity, Run, Sampler, Simulator


class NumPyroDensity(LogDensity):
    """The model's log density, with ``data`` in place of any of its observations."""

    def __init__(self, program: Program, data: Values | None = None) -> None:
        self._program, self._data = program, dict(data or {})
        self.shapes, self.supports, self.dims = program.shapes, program.supports, program.dims
        self.deterministics, self.equations = program.deterministics, program.equations
        self.constants, self.data_size = program.constants, program.data_size

    @classmethod
    def of(cls, function: Callable[..., Any], args: Any, kwargs: Any) -> NumPyroDensity:
        """Return the density of ``function(*args, **kwargs)``."""
        density = cls(program := Program(function, args, kwargs))
        kinds = {name: np.int64 if own.discrete else float for name, own in program.supports.items()}
        with precisely():
            zeros = {name: np.zeros(shape, kinds[name]) for name, shape in program.shapes.items()}
            steps = jax.make_jaxpr(program.total)(zeros, {}).eqns
        # An array that the function closes over stays in 32 bits, as does arithmetic on it alone.
        if program.rounded or any(
            getattr(v.aval, "dtype", None) == np.float32 for step in steps for v in step.outvars
        ):
            density.epsilon = float(np.finfo(np.float32).eps)
        return density

    def _run(self, method: str, values: Values) -> Any:
        size = len(values[self.names[0]])
        data = {name: np.broadcast_to(x, (size, *np.shape(x))) for name, x in self._data.items()}
        return self._program.run(method, values, data)

    def log_density(self, values: Values) -> Array:
        return self.evaluate(values)[0]

    def evaluate(self, values: Values) -> tuple[Array, Array]:
        return self._run("total", values) if len(values[self.names[0]]) else (np.zeros(0), np.zeros(0))

    def gradient(self, values: Values) -> dict[str, Array] | None:
        return None if self.discrete.issuperset(self.names) else self._run("slopes", values)

    def compute(self, values: Values) -> dict[str, Array]:
        return self._run("computed", values) if self.deterministics else {}

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        try:
            drawn = self._program.draw({}, size, rng)
        except NotImplementedError:
            return None
        return {name: drawn[name] for name in self.names}

    def start(self, rng: np.random.Generator) -> Values | None:
        scanned: set[str] = set()

        def scattered(site: Any) -> Any:
            if site["fn"].support.is_discrete:
                return feasible(site)
            transform = dist.biject_to(site["fn"].support)
            shape = transform.inverse_shape(site_shape(site))
            # A site in a scan is traced once for all its steps, which only their keys tell apart.
            shift = jax.random.uniform(site["kwargs"]["rng_key"], shape) if site["name"] in scanned else 0
            return transform(spread * (2 * ((rng.random(shape) + shift) % 1) - 1))

        for spread in (1, 1, 2, 2, 4, 4, 8, 8):  # noqa: B007
            with precisely():
                trace = self._program.trace(scattered, scanned)
            points = {name: np.asarray(trace[name]["value"])[None] for name in self.names}
            if np.isfinite(self.log_density(points)):
                break
        else:
            points = self.draw_prior(8 * FEW, rng) or points
        allowed = np.isfinite(self.log_density(points))
        return {name: x[allowed.argmax()] for name, x in points.items()} if allowed.any() else None

    def sampler(self) -> Sampler | None:
        return None if self.discrete else _Nuts(self._program, self._data)

    def simulator(self) -> Simulator:
        return _Simulator(self._program)


@dataclasses.dataclass
class _Nuts(AdaptiveSampler):
    program: Program
    data: Values
    name = "NumPyro's NUTS"

    def sample(self, draws: int, chains: int, rng: np.random.Generator) -> Run:
        with precisely():
            seeds = rng.integers(2**63, size=chains)
            runs = [self.program.chain(seed, self.data, draws, self.target_accept) for seed in seeds]
        return Run(*jax.tree.map(lambda *parts: np.stack(parts), *runs))


class _Simulator(Simulator, Batches):
    """Only the observed values change. Whatever else was computed from the real ones stays as it was."""

    def __init__(self, program: Program) -> None:
        self._program, self.shapes, self.dims = program, program.shapes, program.dims
        self.equations, self.derived = program.equations, {"log likelihood": (), "log prior": ()}
        if program.undrawable or not program.observed:
            raise InputError(
                "the NumPyro model must be one that can be simulated, with a proper prior and plain "
                f"observed sites; here {[*program.undrawable, 'nothing is observed'][0]}."
            )

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Values, Values]:
        drawn = self._program.draw({}, size, rng)
        return {name: drawn.pop(name) for name in self.shapes}, drawn

    def log_terms(self, values: Values, data: Values) -> dict[str, Array]:
        return self._program.run("terms", values, dict(data))

    def score(self, values: Values, data: Values) -> dict[str, Array] | None:
        return self._program.run("slopes", values, dict(data))

    def batches(self) -> Batches:
        return self

    def simulate(self, rng: np.random.Generator) -> tuple[Values, Any]:
        return jax.tree.map(lambda x: x[0], self.draw(1, rng))

    def derive(self, data: Values, values: Values) -> dict[str, Array]:
        terms = self.given(data)._run("terms", values)
        parts = (list(self._program.observed), list(self.shapes))
        return {
            key: np.sum([terms[n] for n in part], 0) for key, part in zip(self.derived, parts, strict=True)
        }

    def observed(self) -> Values:
        return self._program.observed

    def replicate(self, values: Values | None, size: int, rng: np.random.Generator) -> Values:
        drawn = self._program.draw(values or {}, size, rng)
        return {name: drawn[name] for name in self._program.observed}

    def given(self, data: Values) -> NumPyroDensity:
        return NumPyroDensity(self._program, data)
