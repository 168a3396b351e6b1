"""What a model's log density costs in each language: to build, for a call, and for many points."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

from bayes_ppl import backends
from bayes_ppl.backends.pymc.density import LogJoint
from benchmarks.timing import Row, report, timed
from tests.oracles import ports


def rows() -> Iterator[Row]:
    """Time the eight schools in each language that is installed."""
    model = ports.port("schools", "pymc")
    drawn = backends.log_density(model).draw_prior(10_000, np.random.default_rng(0)) or {}
    few = {name: x[:30] for name, x in drawn.items()}
    yield Row("pymc: from the model to a first value", timed(lambda: LogJoint(model)(few)), most_seconds=0.08)
    absent = {"numpyro": not find_spec("numpyro"), "stan": "CMDSTAN" not in os.environ}
    for language in (language for language in ports.LANGUAGES if not absent.get(language)):
        density = backends.log_density(ports.port("schools", language))
        yield Row(f"{language}: 30 points", timed(partial(density.log_density, few)))
        yield Row(f"{language}: 10,000 points", timed(partial(density.log_density, drawn)))


if __name__ == "__main__":
    report(rows())
