"""Does the referee catch what the eye and the usual diagnostics miss?"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

import bayes_ppl as bp
from analyses.runner import Analysis, main
from bayes_ppl.core.inputs import Array
from bayes_ppl.plots.style import ALERT, DATA, EXACT, SAMPLED, Captioned, canvas, legend_above


def claim(x: Array, variance: float, *, slip: bool) -> dict[str, Any]:
    """Return the posterior of one change in the mean, under unit noise and a Normal(0, variance) prior.

    With ``slip``, the segment evidence is a wrong version that circulates in teaching material.
    """

    def evidence(part: Array) -> float:
        n, mean = len(part), part.mean()
        if slip:
            precision = 1 / variance + n
            return -np.log(precision) / 2 - n * mean**2 / 2 + n * mean**2 / (2 * precision)
        return n * mean**2 / 2 - np.log1p(n * variance) / 2 - mean**2 / (2 * (variance + 1 / n))

    def level(part: Array) -> Any:
        precision = 1 / variance + len(part)
        return stats.norm(part.sum() / precision, precision**-0.5)

    splits = np.arange(1, len(x))
    weights = special.softmax([evidence(x[:k]) + evidence(x[k:]) for k in splits])
    return {
        "change_index": stats.rv_discrete(values=(splits, weights)),
        "mu_before": lambda change_index: level(x[:change_index]),
        "mu_after": lambda change_index: level(x[change_index:]),
    }


def without_jacobian(draws: int, seed: int) -> Array:
    """Run Metropolis for 1 success in 3 trials on the logit scale, forgetting the Jacobian."""
    rng, logit, chains = np.random.default_rng(seed), np.zeros(4), []
    for _ in range(200 + draws):
        both = np.stack([logit, logit + 3 * rng.standard_normal(4)])
        before, after = special.log_expit(both) + 2 * special.log_expit(-both)
        logit = np.where(np.log(rng.random(4)) < after - before, both[1], logit)
        chains.append(special.expit(logit))
    return np.transpose(chains[200:])


def analyse(quick: bool) -> Analysis:
    """Hand the referee a wrong derivation, its correction, and a wrong sampler."""
    rng = np.random.default_rng(1)
    x = np.concatenate([rng.normal(0, 1, 60), rng.normal(1, 1, 40)])
    series = bp.ChangePoint(x=x, noise_sd=1, prior_mean=0, prior_sd=10**0.5).to_pymc()
    wrong, right = (
        bp.verify(series, claim(x, 10, slip=slip), sample=False, seed=0) for slip in (True, False)
    )
    splits = np.arange(1, len(x))
    assert wrong.exact
    assert right.exact
    wrong_mass, right_mass = wrong.exact["change_index"].pdf(splits), right.exact["change_index"].pdf(splits)

    coin, draws = bp.BetaBinomial(successes=1, trials=3), without_jacobian(2000 if quick else 10_000, seed=0)
    sampled = bp.compare(coin, draws={"theta": draws}, seed=0)
    assert sampled.table
    row = sampled.table.row("theta")

    figure, (left, other) = canvas(1, 2, size=(7.5, 3.4))
    left.plot(splits, right_mass, color=EXACT, drawstyle="steps-mid", label="exact")
    left.plot(splits, wrong_mass, color=ALERT, drawstyle="steps-mid", label="wrong formula")
    left.axvline(60, color=DATA, linestyle=":", linewidth=1, label="true change")
    left.set(title="A wrong formula", xlabel="points before the change", ylabel="posterior probability")
    grid = np.linspace(0, 1, 201)
    other.hist(
        draws.ravel(), bins=40, range=(0, 1), density=True, color=SAMPLED, label="sampled, no Jacobian"
    )
    other.plot(grid, coin.solve()["theta"].pdf(grid), color=EXACT)
    other.set(title="A wrong sampler", xlabel="success probability", ylabel="density")
    legend_above(figure)

    results = {"wrong segment evidence": wrong, "right segment evidence": right, "no Jacobian": sampled}
    verdicts: dict[str, Any] = {
        "case": list(results),
        "verdict": [result.headline for result in results.values()],
        "blamed": [
            f"{r.faults[0].variable}: {r.faults[0].kind}" if r.faults else None for r in results.values()
        ],
        "identity_spread": [r.identity and r.identity.spread for r in results.values()],
    }
    return Analysis(
        name="referee",
        question="Does the referee catch what the eye and the usual diagnostics miss?",
        model="A change in a Gaussian mean, with a segment evidence that circulates in teaching "
        "material; and a Beta-Binomial sampled on the logit scale without its Jacobian.",
        finding=f"The wrong formula puts the change at {splits[wrong_mass.argmax()]}, and the right one at "
        f"{splits[right_mass.argmax()]}; the verdicts are {wrong.headline} and {right.headline}. The "
        "sampler has "
        f"R-hat {row['r_hat']:.3f} and bulk ESS {row['ess_bulk']:,.0f}, yet its mean is "
        f"{row['sampled_mean']:.3f} "
        f"against {row['exact_mean']:.3f}: {sampled.headline}.",
        decision="Run the density identity on every derivation, and do not take clean diagnostics as proof.",
        preprocessing="None; the series is simulated, with its change after 60 of 100 points.",
        limits="The referee shows that two routes reach one posterior, not that the model suits the data.",
        tables={"Verdicts": bp.Table(verdicts)},
        figures=[
            Captioned("faults", figure, "Both mistakes give answers that look like posteriors."),
            bp.figures(wrong)["residual"],
        ],
    )


if __name__ == "__main__":
    main(analyse)
