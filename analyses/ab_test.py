"""Is 62 of 420 better than 45 of 400, and when could a running test have stopped?"""

from __future__ import annotations

import numpy as np

import bayes_ppl as bp
from analyses.runner import Analysis, main
from bayes_ppl.decisions import AsymmetricCost, EValue, ExpectedLoss, ProbabilityThreshold
from bayes_ppl.plots.style import DATA, SERIES, Captioned, canvas

BATCH, LOOKS = 200, 100
COSTS = (1, 2, 4, 9, 19, 49, 99, 499)
RULES = {"e-value": EValue(), "P(best) 0.95": ProbabilityThreshold(), "loss 0.0001": ExpectedLoss(1e-4)}


def analyse(quick: bool) -> Analysis:
    model = bp.ABTest(successes=[45, 62], trials=[400, 420])
    posterior, simulations = model.solve(), 300 if quick else 10_000
    best, (low, high) = posterior.prob_best[1], posterior.lift().interval()
    check = bp.ppc(model, engine="exact", seed=0)
    priors = [(0.5, 0.5), (1, 1), (2, 2), (13, 87), (130, 870)]
    under = [model.replace(alpha=a, beta=b).solve() for a, b in priors]

    rates = model.successes / model.trials
    equal = np.full(2, model.successes.sum() / model.trials.sum())
    null, real = (
        {
            name: rule.simulate(truth, BATCH, LOOKS, simulations=simulations, seed=0)
            for name, rule in RULES.items()
        }
        for truth in (equal, rates)
    )
    thresholds = [AsymmetricCost(cost).threshold for cost in COSTS]
    false_wins = [
        AsymmetricCost(cost).simulate(equal, BATCH, 20, simulations=simulations, seed=0).false_win_rate
        for cost in COSTS
    ]
    stream = np.random.default_rng(0).binomial(BATCH, rates, (25, 2))
    watched = bp.sequential(successes=stream, trials=np.full(stream.shape, BATCH))

    figure, (left, right) = canvas(1, 2, size=(7.4, 3.3))
    for name, found in null.items():
        left.plot(np.arange(1, LOOKS + 1), found.stopped, label=name)
    left.axhline(0.05, color=DATA, linestyle="--", linewidth=0.8, label="5%")
    left.set(
        xlabel=f"looks, of {BATCH} users an arm", ylabel="share of equal-arm tests with a winner", ylim=(0, 1)
    )
    left.legend(frameon=False, fontsize=9, ncols=2, loc="upper left", columnspacing=1)
    right.semilogx(COSTS, thresholds, "o-", color=SERIES[3], label="threshold on P(best)")
    right.semilogx(COSTS, false_wins, "s-", color=DATA, label="false wins in 20 looks")
    right.set(xlabel="cost of a false win / cost of a missed win", ylabel="probability", ylim=(0, 1.03))
    right.legend(frameon=False, fontsize=9, loc="center right")
    caption = (
        "Left: how often each rule names a winner between equal arms, as looks add up. Right: the threshold "
        "that a cost implies, and how often it still adopts an arm that is no better."
    )

    tables = {
        **posterior.tables(),
        "Predictive check": check.table,
        "Prior sensitivity": bp.Table(
            {
                "prior": [f"Beta({a:g}, {b:g})" for a, b in priors],
                "prob_best of B": [each.prob_best[1] for each in under],
                "median lift": [each.lift().median() for each in under],
                "conclusion": [each.conclusion() for each in under],
            }
        ),
        f"Stopping rules, over {LOOKS} looks of {BATCH} users an arm": bp.Table(
            {
                "rule": list(RULES),
                "false wins, equal arms": [each.false_win_rate for each in null.values()],
                "power at the rates seen": [each.power for each in real.values()],
                "users needed": [round(each.expected_sample_size) for each in real.values()],
            }
        ),
        "The cost of a false win, where a missed win costs 1": bp.Table(
            {
                "cost": COSTS,
                "threshold": thresholds,
                "adopt B now": [best >= each for each in thresholds],
                "false wins in 20 looks": false_wins,
            }
        ),
    }
    return Analysis(
        name="ab_test",
        question="Is 62 of 420 better than 45 of 400, and when may a running test stop?",
        model="`ABTest`, with a flat Beta prior on each arm's rate: users convert independently, and nothing "
        "is assumed about which arm is better.",
        finding=f"B is better with probability {best:.3f}, and its lift has 95% interval {low:.3f} to "
        f"{high:.3f}. Weak priors leave that alone, but one worth 1,000 users an arm lowers it to "
        f"{under[-1].prob_best[1]:.3f}. Stopping as soon as it passes 0.95 names a winner in "
        f"{null['P(best) 0.95'].false_win_rate:.0%} of tests of equal arms over {LOOKS} looks; the e-value "
        f"rule does in {null['e-value'].false_win_rate:.1%}.",
        decision=f"Adopt B now if a false win costs less than {best / (1 - best):.1f} missed wins. "
        "Otherwise keep testing under the e-value rule, which at the rates seen needs about "
        f"{round(real['e-value'].expected_sample_size, -2):,.0f} users.",
        preprocessing="None: the data are four counts. The stream of batches is simulated at the rates seen.",
        limits=f"A predictive check was run. {check.headline} One rate is fitted to each count; only batches "
        "could show drift or dependence between users.",
        tables=tables,
        figures=[
            Captioned("stopping", figure, caption),
            *(bp.figures(posterior)[name] for name in ("arms", "lift")),
            *bp.figures(watched).values(),
        ],
    )


if __name__ == "__main__":
    main(analyse)
