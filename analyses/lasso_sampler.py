"""Can a sampler that converges still be wrong, and can the fault be found?"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from inspect import getfullargspec
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats
from sklearn.datasets import load_diabetes

import bayes_ppl as bp
from analyses.runner import Analysis, main
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions import Gamma, InverseGamma, InverseGaussian, MultivariateNormal
from bayes_ppl.plots.style import ALERT, EXACT, PRIOR, Captioned, canvas, legend_above

#: The shape and scale of the noise variance's prior, and the shape and rate of the squared penalty's.
NOISE, PENALTY = (3.0, 1.5), (1.2, 1.78)


def lasso(X: Array, y: Array) -> pm.Model:
    """Return Park and Casella's model. ``precision`` is their 1 / tau^2, and ``penalty`` their lambda^2."""
    with pm.Model() as model:
        variance, penalty = pm.InverseGamma("variance", *NOISE), pm.Gamma("penalty", *PENALTY)
        precision = pm.InverseGamma("precision", 1, penalty / 2, shape=X.shape[1])
        beta = pm.Normal("beta", 0, pm.math.sqrt(variance / precision))
        pm.Normal("y", X @ beta, pm.math.sqrt(variance), observed=y)
    return model


def conditionals(X: Array, y: Array, *, mended: bool) -> dict[str, Any]:
    """Return the four full conditionals, as functions of the variables that they depend on."""
    n, p = X.shape

    def beta(variance: float, precision: Array) -> MultivariateNormal:
        inverse = np.linalg.inv(X.T @ X + np.diag(precision))
        return MultivariateNormal(inverse @ X.T @ y, np.linalg.cholesky(variance * inverse))

    def variance(beta: Array, precision: Array) -> InverseGamma:
        squares = np.sum((y - X @ beta) ** 2) + precision @ beta**2
        return InverseGamma(NOISE[0] + (n + p) / 2, NOISE[1] + squares / 2)

    def precision(beta: Array, penalty: float, variance: float) -> InverseGaussian:
        return InverseGaussian(np.sqrt(penalty * variance / beta**2), penalty)

    def faulty(beta: Array, penalty: float) -> InverseGaussian:
        return InverseGaussian(np.sqrt(penalty / beta**2), penalty)

    def penalty(precision: Array) -> Gamma:
        return Gamma(PENALTY[0] + p, PENALTY[1] + np.sum(1 / precision) / 2)

    return {
        "beta": beta,
        "variance": variance,
        "precision": precision if mended else faulty,
        "penalty": penalty,
    }


def updates(X: Array, *, mended: bool) -> dict[str, Any]:
    """Return the sampler, as one function for each variable."""
    takes = {name: getfullargspec(f).args for name, f in conditionals(X, X[:, 0], mended=mended).items()}

    def draw(name: str, state: dict[str, Any], data: Any, rng: np.random.Generator) -> Any:
        conditional = conditionals(X, data["y"], mended=mended)[name]
        return conditional(*(state[each] for each in takes[name])).rvs(random_state=rng)

    return {name: partial(draw, name) for name in takes}


def chains(X: Array, y: Array, draws: int, *, mended: bool) -> dict[str, Array]:
    """Run four chains, after a tenth as many sweeps again of warm-up."""
    rng, sweep, kept = np.random.default_rng(0), updates(X, mended=mended), []
    for _ in range(4):
        state: dict[str, Any] = {"variance": 1.0, "penalty": 1.0, "precision": rng.gamma(1, size=X.shape[1])}
        for number in range(-draws // 10, draws):
            for name, update in sweep.items():
                state[name] = update(state, {"y": y}, rng)
            kept += [dict(state)] if number >= 0 else []
    return {name: np.reshape([s[name] for s in kept], (4, draws, -1)) for name in sweep}


def compared(runs: dict[str, dict[str, Array]], names: list[str]) -> Captioned:
    """Draw each sampler's coefficients and penalty."""
    figure, (left, right) = canvas(1, 2, size=(7.5, 3.8), width_ratios=(3, 2))
    left.axvline(0, color=PRIOR, linewidth=0.8)
    edges = np.linspace(0, max(run["penalty"].max() for run in runs.values()) ** 0.5, 60).tolist()
    for (label, run), colour, shift in zip(runs.items(), (ALERT, EXACT), (-0.15, 0.15), strict=True):
        low, middle, high = np.quantile(run["beta"], [0.025, 0.5, 0.975], axis=(0, 1))
        left.hlines(np.arange(len(names)) + shift, low, high, color=colour)
        left.plot(middle, np.arange(len(names)) + shift, "o", color=colour, markersize=3, label=label)
        right.hist(run["penalty"].ravel() ** 0.5, edges, density=True, histtype="step", color=colour)
    left.set_yticks(range(len(names)), names)
    left.invert_yaxis()
    left.set_xlabel("coefficient: median and 95% interval")
    right.set(xlabel="penalty, \N{GREEK SMALL LETTER LAMDA}", ylabel="density")
    legend_above(figure)
    return Captioned(
        "posteriors", figure, "The diabetes data under each sampler. Both look like a posterior."
    )


def analyse(quick: bool) -> Analysis:
    """Run the faulty sampler, find its bug on a small problem, mend it, and run it again."""
    diabetes = load_diabetes()
    X, y, names = diabetes.data, stats.zscore(diabetes.target), list(diabetes.feature_names)
    cases = {"with the bug": False, "mended": True}
    runs = {label: chains(X, y, 100 if quick else 2500, mended=mended) for label, mended in cases.items()}
    r_hat = {
        label: max(float(az.rhat(x)) for value in run.values() for x in np.moveaxis(value, -1, 0))
        for label, run in runs.items()
    }
    penalty = {label: float(np.median(run["penalty"]) ** 0.5) for label, run in runs.items()}
    bad, good = (run["beta"] for run in runs.values())
    shifts = (bad.mean(axis=(0, 1)) - good.mean(axis=(0, 1))) / good.std(axis=(0, 1))
    widths = bad.std(axis=(0, 1)) / good.std(axis=(0, 1))

    few = stats.zscore(X[:12, [2, 3, 8]])
    options: dict[str, Any] = {"seed": 0} | ({"steps": 200} if quick else {})
    small = lasso(few, y[:12])
    before, after = (bp.check_kernel(small, updates(few, mended=m), **options) for m in cases.values())
    slip = bp.verify_conditionals(small, conditionals(few, y[:12], mended=False), seed=0)
    return Analysis(
        name="lasso_sampler",
        question="Can a sampler that converges still be wrong, and can the fault be found?",
        model="The Bayesian lasso's Gibbs sampler, on the diabetes data. One update leaves out the noise "
        "variance, by which the prior of the coefficients is scaled.",
        preprocessing="The outcome is standardised, and the predictors have unit length. The check runs on "
        "data simulated for 12 patients and 3 predictors.",
        finding=f"With the bug, the largest R-hat is {r_hat['with the bug']:.3f}. Yet `check_kernel` says "
        f"{before.verdict} after {before.steps:,} steps, and of four updates blames "
        f"{' and '.join(f'`{name}`' for name in before.wrong) or 'none'}. `verify_conditionals` "
        f"says why: that conditional must also depend on `{', '.join(slip.missing['precision'])}`. "
        "Mended, the sampler gets "
        f"{after.verdict} after {after.steps:,} steps, with any bias below {after.bound:.2g} sd. The bug had "
        f"put the penalty's median at {penalty['with the bug']:.2f} for {penalty['mended']:.2f}, moved a "
        f"coefficient by {np.abs(shifts).max():.1f} sd, and narrowed a posterior by {1 - widths.min():.0%}.",
        decision="Test each update on a small simulated problem before running a chain on real data.",
        limits="The bug was planted. The check shows that the posterior is kept, not how fast a chain mixes.",
        tables={
            "With the bug": before.table,
            "Mended": after.table,
            "Chains": bp.Table(
                {"sampler": list(runs), "largest r_hat": [*r_hat.values()], "penalty": [*penalty.values()]}
            ),
        },
        figures=[
            replace(bp.figures(before)["kernel-changes"], name="found"),
            compared(runs, names),
            *(replace(each, name=f"mended-{name[7:]}") for name, each in bp.figures(after).items()),
        ],
    )


if __name__ == "__main__":
    main(analyse)
