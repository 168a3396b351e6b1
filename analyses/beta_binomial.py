"""What do 30 successes in 50 trials say about a rate, and how long does a prior keep its pull?"""

from __future__ import annotations

import numpy as np
from matplotlib.ticker import PercentFormatter

import bayes_ppl as bp
from analyses.runner import Analysis, main
from bayes_ppl.plots.style import DATA, EXACT, PRIOR, SERIES, Captioned, canvas, legend_above

STRENGTHS = (1, 2, 5)
SIZES = (10, 50, 250, 1000)
STYLES = ("-", "--", "-.")
THETA = np.linspace(0, 1, 401)


def observed(trials: int, strength: int) -> bp.BetaBinomial:
    """Return the model of a 60% success rate under a Beta(strength, strength) prior."""
    return bp.BetaBinomial(successes=trials * 3 // 5, trials=trials, alpha=strength, beta=strength)


def analyse(quick: bool) -> Analysis:
    model = observed(50, 2)
    posterior = model.solve()
    theta = posterior["theta"]
    low, high = theta.interval(0.95)
    cases = [(n, a, observed(n, a).solve()["theta"]) for n in SIZES for a in STRENGTHS]
    fading = bp.Table(
        {
            "prior": [f"Beta({a}, {a})" for _, a, _ in cases],
            "trials": [n for n, _, _ in cases],
            "mean": [rate.mean() for *_, rate in cases],
            "lower": [rate.ppf(0.025) for *_, rate in cases],
            "upper": [rate.ppf(0.975) for *_, rate in cases],
            "prior_weight": [(0.6 - rate.mean()) / (0.6 - 0.5) for *_, rate in cases],
        },
        ["prior_weight is how far the mean is pulled from the raw rate, 0.6, towards the prior mean, 0.5."],
    )
    others = [{"alpha": a, "beta": a} for a in STRENGTHS]
    sizes = range(10, 201, 5)
    checks = [bp.sensitivity(observed(n, 1), others) for n in sizes]
    enough = next(n for n, check in zip(sizes, checks, strict=True) if not check.matters)

    figure, (left, right) = canvas(1, 2, size=(7.4, 3.4))
    for a, colour, style in zip(STRENGTHS, SERIES, STYLES, strict=False):
        left.plot(
            THETA, observed(10, a).solve()["theta"].pdf(THETA), style, color=colour, label=f"Beta({a}, {a})"
        )
        trials = np.unique(np.geomspace(1, 200, 40).round().astype(int)) * 5
        pull = [(0.6 - observed(n, a).solve()["theta"].mean()) / 0.1 for n in trials]
        right.semilogx(trials, pull, style, color=colour)
    left.axvline(0.6, color=DATA, linewidth=1, linestyle=":", label="raw rate")
    left.set(xlabel="success rate", ylabel="posterior density", title="6 of 10")
    right.set(xlabel="trials", ylabel="weight of the prior in the mean", title="The pull fades")
    right.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend_above(figure)

    update, (axes,) = canvas(size=(6.0, 3.4))
    axes.plot(
        THETA, model.prior_distribution()["theta"].pdf(THETA), "--", color=PRIOR, label="prior, Beta(2, 2)"
    )
    axes.plot(THETA, theta.pdf(THETA), color=EXACT, label="posterior after 30 of 50")
    inside = np.linspace(low, high, 100)
    axes.fill_between(inside, theta.pdf(inside), color=EXACT, alpha=0.2, linewidth=0, label="95% interval")
    axes.set(xlabel="success rate", ylabel="density")
    legend_above(update)

    means, weights = fading["mean"].reshape(len(SIZES), -1), fading["prior_weight"].reshape(len(SIZES), -1)
    return Analysis(
        name="beta_binomial",
        question=__doc__,
        model="A Beta prior on one success rate, because the trials are alike and independent and the "
        "posterior is then a Beta too.",
        finding=f"Under Beta(2, 2), 30 of 50 gives a mean of {theta.mean():.3f} (95% interval {low:.3f} to "
        f"{high:.3f}) and a MAP of {theta.mode():.3f}, against the raw 0.6. The next trial succeeds with "
        f"probability {posterior.predictive().mean():.3f}, which is the posterior mean. At 6 of 10, "
        "priors (1, 1), (2, 2) and (5, 5) give means of "
        f"{', '.join(f'{mean:.3f}' for mean in means[0])}; the strongest has {weights[0, -1]:.0%} of the "
        f"weight there, and {weights[-1, -1]:.0%} at {SIZES[-1]:,} trials.",
        decision=f"The rate exceeds one half with probability {theta.sf(0.5):.2f}, too little to rule out a "
        f"fair coin. Report the prior below {enough} trials; from there, choosing among these three moves no "
        f"probability by more than {checks[0].tolerance:g}.",
        preprocessing="None: the counts are made up, with the raw rate held at 0.6.",
        limits="All three priors are centred near the data. One centred far away keeps its pull for longer.",
        tables={"30 of 50 under Beta(2, 2)": posterior.estimates(), "Three priors as trials grow": fading},
        figures=[
            Captioned("priors", figure, "Three priors after 6 of 10, and their weight as trials accumulate."),
            Captioned("update", update, "The prior, and the posterior after 30 successes in 50 trials."),
        ],
    )


if __name__ == "__main__":
    main(analyse)
