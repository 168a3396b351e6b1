"""How far does a posterior get with no derivation and no sampler?"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import bayes_ppl as bp
from analyses.runner import Analysis, main
from bayes_ppl.core.inputs import Array
from bayes_ppl.plots.style import DATA, EXACT, SAMPLED, Captioned, canvas, legend_above

#: Log doses, and deaths among five animals at each: Racine et al. (1986), as in Bayesian Data Analysis, 3.7.
DOSES, DEATHS = np.array([-0.86, -0.30, -0.05, 0.73]), np.array([0, 1, 3, 5])
PRIOR_SD = 10


def bioassay(deaths: Array = DEATHS, *, flat: bool = False) -> pm.Model:
    """Return a logistic regression, which has no conjugate prior."""
    with pm.Model() as model:
        a, b = (pm.Flat(name) if flat else pm.Normal(name, 0, PRIOR_SD) for name in ("intercept", "slope"))
        pm.Binomial("deaths", 5, logit_p=a + b * DOSES, observed=deaths)
    return model


def bioassay_on_a_grid() -> tuple[float, float]:
    """Return the log evidence and the mean slope, as plain sums over a fine grid."""
    a, b = np.meshgrid(np.linspace(-15, 20, 351), np.linspace(-20, 80, 1001))
    terms = stats.binom.logpmf(DEATHS, 5, special.expit(a[..., None] + b[..., None] * DOSES))
    log = terms.sum(axis=-1) + stats.norm(0, PRIOR_SD).logpdf([a, b]).sum(axis=0)
    return special.logsumexp(log) + np.log(0.1 * 0.1), np.sum(b * special.softmax(log))


def wide_regression(size: int = 15) -> pm.Model:
    """Return a logistic regression with too many coefficients to integrate."""
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        logits = rng.normal(size=(60, size)) @ pm.Normal("coefficients", shape=size)
        pm.Bernoulli("y", logit_p=logits, observed=rng.random(60) < 0.5)
    return model


def refusal(model: pm.Model) -> str:
    """Return why ``derive`` gives no answer."""
    try:
        bp.derive(model, progress=False)
    except bp.DeriveError as error:
        return "improper" if error.improper else "too many unknowns"
    return "not refused"


def neck(spread: bp.Distribution, by_hand: bp.Distribution, draws: Array) -> Captioned:
    """Draw the posterior of the spread on a log scale, where a sampler's trouble shows."""
    figure, (axes,) = canvas(size=(7.0, 3.4))
    edges = np.linspace(-2, 1.6, 46)
    grid = np.linspace(-2, 1.6, 181)
    bars = np.histogram(np.log10(draws), edges)[0] / draws.size / np.diff(edges)
    axes.stairs(bars, edges, fill=True, color=SAMPLED, alpha=0.6, label="NUTS on the same model")
    for each, style, colour, label in ((spread, "-", EXACT, "derive"), (by_hand, ":", DATA, "by hand")):
        density = np.diff(each.cdf(10**grid)) / np.diff(grid)
        axes.plot((grid[1:] + grid[:-1]) / 2, density, style, color=colour, linewidth=2, label=label)
    axes.set(xlabel="log₁₀ of the sd between schools", ylabel="posterior density")
    legend_above(figure)
    caption = "The eight schools in centred form. NUTS seldom enters the funnel's neck, on the left."
    return Captioned("schools", figure, caption)


def analyse(quick: bool) -> Analysis:
    """Hold ``derive`` against answers found in other ways, and show where it stops."""
    coaching, coal = (pd.read_csv(bp.data.path(name)) for name in ("eight_schools", "coal_disasters"))
    schools = bp.HierarchicalNormal(
        estimates=coaching["effect"], errors=coaching["se"], prior_mean=0, prior_sd=5, spread_scale=5
    )
    mines = bp.PoissonChangePoint(counts=coal.iloc[:, 1], prior_shape=1, prior_rate=1, rivals=False)
    by_hand, change = schools.solve(), mines.solve()
    cases: dict[str, tuple[pm.Model, str, Any, Any]] = {
        "eight schools": (schools.to_pymc(), "spread", by_hand.log_evidence, by_hand["spread"].mean()),
        "coal mines": (mines.to_pymc(), "change_index", change.log_evidence, change["change_index"].mean()),
        "bioassay": (bioassay(), "slope", *bioassay_on_a_grid()),
    }
    derived = {name: bp.derive(model, progress=False) for name, (model, *_) in cases.items()}
    evidences, means = [], []
    for (_, variable, evidence, mean), found in zip(cases.values(), derived.values(), strict=True):
        evidences.append(abs(found.log_evidence - evidence))
        means.append(abs(found[variable].mean() - mean) / found[variable].std())
    errors: dict[str, Any] = {
        "model": list(cases),
        "method": [found.method for found in derived.values()],
        "stated error": [found.error for found in derived.values()],
        "error in log evidence": evidences,
        "error in a mean (sds)": means,
    }
    worst = 10 ** np.ceil(np.log10(max(*evidences, *means)))

    spread = derived["eight schools"]["spread"]
    fit = bp.fit(schools.to_pymc(), draws=250 if quick else 1000, seed=0)
    draws, divergences = fit["posterior"]["spread"].to_numpy(), int(fit["sample_stats"]["diverging"].sum())
    separated, wide = refusal(bioassay(np.array([0, 0, 5, 5]), flat=True)), refusal(wide_regression())
    return Analysis(
        name="derive",
        question=__doc__,
        model="Three PyMC models, given to `derive` as they stand: the eight schools in centred form, with "
        "mu ~ Normal(0, sd 5) and spread ~ HalfCauchy(5); a change in the rate of coal-mine disasters, with "
        f"Gamma(1, 1) priors; and a logistic dose response, with Normal(0, sd {PRIOR_SD}) priors.",
        finding=f"They are solved by {', '.join(found.method for found in derived.values())}, in that order. "
        "Against hand derivations of the first two and a fine grid for the third, the log evidence and a "
        f"posterior mean (in sds) are within {worst:.0e}. The sd between schools is below 0.5 with "
        f"probability {spread.cdf(0.5):.3f}; of {draws.size:,} NUTS draws on that model, "
        f"{np.mean(draws < 0.5):.1%} are.",
        decision="Try `derive` first on a small model, and hold a sampler against it before scaling up.",
        preprocessing="None: the three data sets are used as published.",
        limits=f"It refuses a logistic regression with 15 coefficients ({wide}), which is routine for NUTS, "
        f"and the dose response with flat priors and perfectly separated deaths ({separated}). NUTS warns "
        f"on the centred schools, with {divergences} divergences; the non-centred form is the usual cure.",
        tables={
            "Against other answers": bp.Table(errors),
            "Steps for the eight schools": bp.Table({"step": derived["eight schools"].steps}),
        },
        figures=[neck(spread, by_hand["spread"], draws)],
    )


if __name__ == "__main__":
    main(analyse)
