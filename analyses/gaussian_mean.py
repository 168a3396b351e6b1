"""How fast does a Gaussian mean move from its prior to the data, and how sure can a prediction get?"""

from __future__ import annotations

import numpy as np

import bayes_ppl as bp
from analyses.runner import Analysis, main
from bayes_ppl.plots.style import DATA, EXACT, PRIOR, SERIES, Captioned, canvas, legend_above

TRUTH, NOISE_SD, PRIOR_MEAN, PRIOR_SD = 1.5, 1.0, 0.0, 0.5
SHOWN = np.array([1, 3, 10, 30, 100, 1000])


def analyse(quick: bool) -> Analysis:
    x = np.random.default_rng(0).normal(TRUTH, NOISE_SD, SHOWN[-1])
    sizes = np.arange(1, len(x) + 1)
    posterior = bp.GaussianMean(x=[], noise_sd=NOISE_SD, prior_mean=PRIOR_MEAN, prior_sd=PRIOR_SD).solve()
    steps = []
    for value in x:
        posterior = posterior.update(x=[value])
        steps.append((posterior["mu"].mean(), posterior["mu"].std(), posterior.predictive().std()))
    mean, sd, predictive_sd = np.array(steps).T
    sample_mean = np.cumsum(x) / sizes
    weight = (mean - PRIOR_MEAN) / (sample_mean - PRIOR_MEAN)
    columns = {"points": sizes, "sample_mean": sample_mean, "posterior_mean": mean, "data_weight": weight}
    columns |= {"posterior_sd": sd, "predictive_sd": predictive_sd}
    table = bp.Table(
        {name: column[SHOWN - 1] for name, column in columns.items()},
        ["data_weight is the share of the way from the prior mean to the sample mean."],
    )

    figure, (left, right) = canvas(1, 2, size=(7.4, 3.5))
    left.fill_between(sizes, mean - 1.96 * sd, mean + 1.96 * sd, color=EXACT, alpha=0.2, linewidth=0)
    left.semilogx(sizes, mean, color=EXACT, label="posterior of the mean")
    left.plot(sizes, sample_mean, color=DATA, linewidth=1, label="sample mean")
    left.axhline(PRIOR_MEAN, color=PRIOR, linestyle="--", label="prior mean")
    left.set(xlabel="observations", ylabel="mean, in units of x")
    right.semilogx(sizes, predictive_sd, "-.", color=SERIES[0], label="a new observation")
    right.plot(sizes, sd, color=EXACT)
    right.axhline(NOISE_SD, color=PRIOR, linestyle=":", label="noise sd")
    right.set(xlabel="observations", ylabel="sd, in units of x", ylim=(0, None))
    legend_above(figure, columns=3)

    half, most = (sizes[np.argmax(weight >= share - 1e-9)] for share in (0.5, 0.9))
    settled = sizes[np.argmax(predictive_sd <= 1.01 * NOISE_SD)]
    return Analysis(
        name="gaussian_mean",
        question=__doc__,
        model=f"Gaussian observations with known sd {NOISE_SD:g} and a Normal({PRIOR_MEAN:g}, "
        f"sd {PRIOR_SD:g}) prior on their mean, so that the posterior mean is a weighted average of prior "
        "and data.",
        finding=f"The posterior mean is halfway to the sample mean after {half} points and 90% of the way "
        f"after {most}. By {sizes[-1]:,} points its sd is {sd[-1]:.3f}, yet the predictive sd has only gone "
        f"from {predictive_sd[0]:.3f} to {predictive_sd[-1]:.3f}.",
        decision=f"To predict single observations, about {settled} points bring the spread within 1% of the "
        "noise; collect more only to learn the mean itself.",
        preprocessing=f"None: the data are simulated with mean {TRUTH:g} and added one point at a time.",
        limits=f"The noise is taken as known. The prior is {(TRUTH - PRIOR_MEAN) / PRIOR_SD:g} of its sds "
        "from the truth on purpose, so the early intervals miss it.",
        tables={"The posterior as points arrive": table},
        figures=[
            Captioned(
                "shrinkage",
                figure,
                "Left: the posterior mean, with its 95% interval, leaves the prior for the sample mean. "
                "Right: doubt about the mean vanishes, while doubt about a new point stops at the noise.",
            )
        ],
    )


if __name__ == "__main__":
    main(analyse)
