"""False alarms and power of predictive checks on ordered rows: ``python -m benchmarks.ppc_order``."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import signal, stats

import bayes_ppl as bp
from bayes_ppl.core.inputs import Array

RUNS, ROWS = 300, 100


def main() -> None:
    """Print the share of data sets that are called a misfit, for each model and kind of noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 2))
    noises: dict[str, Callable[[Array], Array]] = {
        "independent": lambda e: e,
        "lag-1 correlation 0.5": lambda e: signal.lfilter([0.75**0.5], [1, -0.5], e),
        "trend of 2 sd": lambda e: e + np.linspace(-1, 1, ROWS),
    }
    models: dict[str, Callable[[Array], bp.Model]] = {
        "Gaussian": lambda e: bp.Gaussian(x=e),
        "LinearRegression": lambda e: bp.LinearRegression(x=x, y=x @ [3, -2] + e),
        "GammaPoisson": lambda e: bp.GammaPoisson(counts=stats.poisson.ppf(stats.norm.cdf(e), 5)),
    }

    def flagged(model: Callable[[Array], bp.Model], noise: Callable[[Array], Array]) -> float:
        data = (model(noise(rng.normal(size=ROWS))) for _ in range(RUNS))
        return float(np.mean([not bp.ppc(each, engine="exact", draws=999, seed=rng) for each in data]))

    shares = {name: [flagged(model, noise) for model in models.values()] for name, noise in noises.items()}
    print(bp.Table({"model": list(models), **shares}, notes=[f"Of {RUNS} data sets of {ROWS} rows."]))


if __name__ == "__main__":
    main()
