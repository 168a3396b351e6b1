"""How far should small groups be pulled together? Baseball, six small groups, and the eight schools."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import bayes_ppl as bp
from analyses.runner import Analysis, main
from bayes_ppl.plots import groups
from bayes_ppl.plots.style import DATA, EXACT, Captioned, canvas, legend_above

METHODS = ("no_pooling", "complete_pooling", "moment_matching", "marginal_likelihood", "full_bayes")


def simulated_errors(trials: np.ndarray, seasons: int) -> bp.Table:
    """Score each kind of pooling on simulated seasons, in which every player's true rate is known."""
    rng = np.random.default_rng(0)
    sds, errors = [0.01, 0.03, 0.1], []
    for sd in sds:
        size = 0.265 * 0.735 / sd**2 - 1
        squares = []
        for truth in rng.beta(0.265 * size, 0.735 * size, (seasons, len(trials))):
            table = (
                bp.HierarchicalBinomial(successes=rng.binomial(trials, truth), trials=trials)
                .solve()
                .pooling()
            )
            squares.append([np.mean((table[method] - truth) ** 2) for method in METHODS])
        errors.append(np.sqrt(np.mean(squares, axis=0)))
    note = (
        f"Root-mean-square error over {seasons} seasons of {len(trials)} players, whose mean rate is 0.265."
    )
    return bp.Table({"true sd": sds, **dict(zip(METHODS, np.transpose(errors), strict=True))}, notes=[note])


def alone_and_pooled(intervals: bp.Table) -> Captioned:
    """Draw each group's independent Beta posterior beside its partly pooled one."""
    figure, (axes,) = canvas(size=(7.0, 3.4))
    rows = np.arange(len(intervals))
    kinds = (
        ("alone", "no pooling: Beta(1, 1) in each group", DATA, -0.15),
        ("pooled", "full Bayes", EXACT, 0.15),
    )
    for kind, label, colour, shift in kinds:
        axes.hlines(rows + shift, intervals[f"{kind}_lower"], intervals[f"{kind}_upper"], color=colour)
        axes.plot(intervals[f"{kind}_mean"], rows + shift, "o", color=colour, label=label)
    axes.set_yticks(rows, [f"{row['group']}: {row['trials']:.0f} trials" for row in intervals.records()])
    axes.set(xlabel="success rate", xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    legend_above(figure)
    caption = (
        "Posterior means and 95% intervals of six groups, each on its own and under the default hierarchy."
    )
    return Captioned("six-intervals", figure, caption)


def analyse(quick: bool) -> Analysis:
    """Solve the three data sets, and score each kind of pooling by simulation."""
    players, coaching = (pd.read_csv(bp.data.path(name)) for name in ("baseball_1970", "eight_schools"))
    baseball = bp.HierarchicalBinomial(
        successes=players["hits"], trials=players["at_bats"], groups=players["player"]
    ).solve()
    small = bp.HierarchicalBinomial(
        successes=[3, 15, 2, 20, 7, 1], trials=[10, 30, 5, 40, 15, 4], groups=list("ABCDEF")
    )
    six, flatter = small.solve(), small.replace(prior="bda3").solve()
    schools = bp.HierarchicalNormal(
        estimates=coaching["effect"],
        errors=coaching["se"],
        groups=coaching["school"],
        prior_mean=0,
        prior_sd=5,
        spread_scale=5,
    ).solve()
    errors = simulated_errors(players["at_bats"].to_numpy(), 4 if quick else 80)

    # The recipe that is often taught: match a Beta to the raw rates, as if they were the true ones.
    mean, variance = six.raw.mean(), six.raw.var()
    size, noise = mean * (1 - mean) / variance - 1, np.mean(mean * (1 - mean) / small.trials)
    best, most, least = np.argmax(baseball.raw), np.argmax(six.shrinkage), np.argmin(six.shrinkage)
    empirical = int(np.sum(errors["marginal_likelihood"] < errors["full_bayes"]))
    checks = [bp.ppc(each.model, engine="exact", seed=0) for each in (baseball, six, schools)]
    alone = [
        bp.BetaBinomial(successes=k, trials=n).solve()["theta"]
        for k, n in zip(small.successes, small.trials, strict=True)
    ]
    intervals: dict[str, Any] = {"group": six.groups, "trials": small.trials}
    intervals["alone_lower"], intervals["alone_upper"] = np.transpose([each.interval() for each in alone])
    intervals["pooled_lower"], intervals["pooled_upper"] = six["theta"].interval()
    intervals |= {"alone_mean": [each.mean() for each in alone], "pooled_mean": six["theta"].mean()}
    widths = [
        np.ptp([intervals[f"{k}_lower"], intervals[f"{k}_upper"]], axis=0)[most] for k in ("alone", "pooled")
    ]
    gains = errors["full_bayes"] / errors["no_pooling"]
    named = {"baseball": baseball, "six": six, "schools": schools}
    figures = [
        replace(drawn, name=f"{name}-{drawn.name}")
        for name, posterior in named.items()
        for drawn in (groups.shrinkage(posterior), groups.forest(posterior))
    ]
    return Analysis(
        name="pooling",
        question="How far should small groups be pulled together?",
        model=(
            "`HierarchicalBinomial` for 18 batters and for six made-up groups of unequal size, and "
            "`HierarchicalNormal` for the eight schools, with mu ~ Normal(0, sd 5) and spread ~ "
            "HalfCauchy(5). The rates have the default prior. A hierarchy learns how much to pool from the "
            "data. Estimates are posterior means."
        ),
        finding=(
            f"{baseball.groups[best]} falls from {baseball.raw[best]:.3f} to "
            f"{baseball['theta'].mean()[best]:.3f}, and school A from {schools.raw[0]:.0f} to "
            f"{schools['theta'].mean()[0]:.1f} points. Of the six groups, the one with "
            f"{small.trials[most]:.0f} trials shrinks {six.shrinkage[most]:.0%} and the one with "
            f"{small.trials[least]:.0f} only {six.shrinkage[least]:.0%}; the "
            f"former's 95% interval is {widths[0]:.2f} wide under a Beta(1, 1) of its own, and "
            f"{widths[1]:.2f} when pooled. Their raw variance, "
            f"{variance:.4f}, is below the {noise:.3f} that noise alone gives, so empirical Bayes pools "
            "them completely; matching a Beta to the raw rates would make "
            f"Beta({mean * size:.1f}, {(1 - mean) * size:.1f}) out of that noise."
        ),
        decision=(
            f"Report the partly pooled estimates. In simulated seasons their error is {gains.min():.0%} to "
            f"{gains.max():.0%} of that of the raw rates. Empirical Bayes errs less in {empirical} of the "
            f"{len(errors)} settings, and full Bayes in the rest. Use full Bayes for intervals, as it "
            "never claims that all groups are equal."
        ),
        preprocessing="None: the counts, estimates and standard errors are used as published.",
        limits=(
            f"With few groups the prior matters: the first of the six is {six['theta'].mean()[0]:.3f} under "
            f"the default and {flatter['theta'].mean()[0]:.3f} under `bda3`. Where batters barely differ, "
            f"full Bayes errs by {errors['full_bayes'][0]:.3f} and complete pooling by "
            f"{errors['complete_pooling'][0]:.3f}. The groups are taken to be exchangeable; predictive "
            f"checks of the three data sets give p = {min(check.p_value for check in checks):.2f} or more."
        ),
        tables={
            "Error of each kind of pooling": errors,
            "Six groups": six.pooling(),
            "Six groups: 95% intervals alone, under a flat prior, and partly pooled": bp.Table(intervals),
            "Baseball": baseball.pooling(),
            "Eight schools": schools.pooling(),
        },
        figures=[*figures, alone_and_pooled(bp.Table(intervals))],
    )


if __name__ == "__main__":
    main(analyse)
