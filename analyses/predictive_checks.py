"""Which statistics notice that data are not Gaussian?"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import bayes_ppl as bp
from analyses.runner import Analysis, main
from bayes_ppl.plots.style import DATA, SERIES, Captioned, canvas, legend_above


def analyse(quick: bool) -> Analysis:
    newcomb = np.loadtxt(bp.data.path("newcomb"), delimiter=",", skiprows=1)
    runs, size, rng = 40 if quick else 500, len(newcomb), np.random.default_rng(0)
    sources: dict[str, Callable[[], np.ndarray]] = {
        "Gaussian": lambda: rng.normal(size=size),
        "t, 5 df": lambda: rng.standard_t(5, size),
        "t, 3 df": lambda: rng.standard_t(3, size),
    }
    real = bp.ppc(bp.Gaussian(x=newcomb, reference=True), engine="exact", seed=0)
    names = [*real.observed, "any"]
    shares = {}
    for source, draw in sources.items():
        models = (bp.Gaussian(x=draw(), reference=True) for _ in range(runs))
        checks = (bp.ppc(model, engine="exact", draws=999, seed=rng) for model in models)
        shares[source] = np.mean([[*check.table["flagged"], check.fits is False] for check in checks], axis=0)
    # With the variance taken as known, the variance is no longer fitted, and so can notice heavy tails.
    known = (bp.GaussianMean(x=sources["t, 3 df"](), noise_sd=1) for _ in range(runs))
    by_variance = np.mean(
        ["variance" in bp.ppc(each, engine="exact", draws=999, seed=rng).flagged for each in known]
    )
    rates = bp.Table(
        {"statistic": names, **shares},
        [f"The share of {runs} data sets of {size} points that each statistic flags at the 5% level."],
    )
    trimmed = bp.ppc(
        bp.Gaussian(x=np.delete(newcomb, np.argsort(newcomb)[:2]), reference=True), engine="exact", seed=0
    )

    figure, (axes,) = canvas(size=(7.4, 3.6))
    places = np.arange(len(names))
    for i, (source, share) in enumerate(shares.items()):
        bars = axes.bar(places + 0.27 * (i - 1), 100 * share, 0.27, color=SERIES[i], label=f"data: {source}")
        axes.bar_label(bars, fmt="%.0f", fontsize=8)
    axes.axhline(5, color=DATA, linestyle=":", linewidth=1, label="5% level", zorder=0)
    axes.set_xticks(places, [name.replace(" ", "\n") for name in names], fontsize=9)
    axes.set(xlabel="statistic", ylabel="data sets flagged, %")
    legend_above(figure)

    heavy = rates.columns["t, 3 df"]
    best = names[int(np.argmax(heavy[:-1]))]
    pictures = bp.figures(real)
    return Analysis(
        name="predictive_checks",
        question=__doc__,
        model="A Gaussian with unknown mean and variance under the reference prior, fitted to data that are "
        "Gaussian, to heavy-tailed data, and to Newcomb's measurements of the speed of light.",
        finding=f"The check flags {shares['Gaussian'][-1]:.1%} of Gaussian data sets and {heavy[-1]:.0%} of "
        f"those from a t with 3 degrees of freedom, where the {best} does most ({max(heavy[:-1]):.0%}) "
        f"and the mean and variance, which the model fits directly, flag {max(heavy[:2]):.0%}. "
        f"If the variance is taken to be known, at 1, it flags {by_variance:.0%}. In Newcomb's "
        f"data it flags the {', '.join(real.flagged)}.",
        decision="Check statistics that the model does not fit directly. Newcomb's data need heavier "
        f"tails: the misfit comes from the two lowest values, and without them p = {trimmed.p_value:.2f}.",
        preprocessing="None. Newcomb's values are deviations from 24,800 ns.",
        limits=f"Each share rests on {runs} data sets, so its standard error is up to {50 / runs**0.5:.0f} "
        f"points. With {size} observations a t with 5 degrees of freedom is flagged only "
        f"{shares['t, 5 df'][-1]:.0%} of the time, so passing proves little.",
        tables={"How often each statistic is flagged": rates, "Newcomb's data": real.table},
        figures=[
            Captioned("power", figure, "How often each statistic flags Gaussian and heavy-tailed data."),
            *(
                Captioned(f"newcomb_{name.split('-')[-1]}", p.figure, p.caption)
                for name, p in pictures.items()
            ),
        ],
    )


if __name__ == "__main__":
    main(analyse)
