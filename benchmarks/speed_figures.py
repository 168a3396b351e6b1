"""Figures and reports, on small and large inputs. Every time includes rendering to PNG."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np

import bayes_ppl as bp
from bayes_ppl.io.checking import gather
from bayes_ppl.io.results.record import Record
from bayes_ppl.report.analysis import page
from bayes_ppl.report.figures import figures
from benchmarks.timing import Row, allocated, report, timed


def _result(model: bp.Model, draws: int) -> bp.Result:
    posterior = model.solve()
    return bp.check_draws(posterior.sample(draws, seed=0), posterior)


def _render(subject: object, names: tuple[str, ...] = ()) -> list[bytes]:
    return [plate.png for name, plate in bp.figures(subject).items() if name in names or not names]


def _report(record: Record) -> str:
    return page(record, list(figures(record)))


def _arviz_alone(result: bp.Result) -> None:
    """Draw ArviZ's nearest four figures, with its defaults."""
    import arviz_plots
    from matplotlib import pyplot

    assert result.exact is not None
    assert result.draws_test is not None
    uniforms = result.exact.to_tree(result.draws_test.uniforms)
    plots = (arviz_plots.plot_dist, arviz_plots.plot_trace, arviz_plots.plot_rank)
    with warnings.catch_warnings(action="ignore"):
        drawn = [plot(result.fit, backend="matplotlib") for plot in plots]
        drawn.append(arviz_plots.plot_ecdf_pit(uniforms, group="posterior", backend="matplotlib"))
        for collection in drawn:
            figure = collection.get_viz("figure")
            figure.savefig(io.BytesIO(), format="png")
            pyplot.close(figure)


def _groups(count: int, rng: np.random.Generator) -> bp.Model:
    trials = rng.integers(10, 60, count)
    return bp.HierarchicalBinomial(successes=rng.binomial(trials, rng.beta(3, 15, count)), trials=trials)


def _series(length: int, rng: np.random.Generator) -> bp.Model:
    return bp.ChangePoint(x=rng.normal(np.arange(length) > length // 3, 1), noise_sd=1)


def rows() -> Iterator[Row]:
    rng = np.random.default_rng()
    gaussian = bp.Gaussian(x=rng.normal(25, 5, 66))
    for draws in (4000, 12_000):
        result = _result(gaussian, draws)
        yield Row(
            f"Posterior, ECDF, trace and rank figures: 2 variables, {draws:,} draws",
            timed(partial(_render, result, ("posterior", "ecdf", "trace-rank"))),
            "ArviZ's own four",
            timed(partial(_arviz_alone, result)),
        )

    five = [
        bp.BetaBinomial(successes=437, trials=980),
        bp.GaussianMean(x=rng.normal(25, 5, 66), noise_sd=5),
        _groups(18, rng),
        _series(100, rng),
        bp.ABTest(successes=[189, 104], trials=[11034, 11037]),
    ]
    records = [gather(_result(model, 4000), 0) for model in five]
    seconds = timed(lambda: [_report(record) for record in records])
    yield Row("Five reports of the demo's sizes, with every figure", seconds, most_seconds=20)

    for work, model, draws in (
        ("71 groups", _groups(71, rng), 4000),
        ("71 groups", _groups(71, rng), 60_000),
        ("710 groups", _groups(710, rng), 4000),
        ("a series of 100,000", _series(100_000, rng), 4000),
    ):
        result = _result(model, draws)
        draw = partial(_render, result)
        memory = allocated(draw) if draws > 4000 else None
        yield Row(f"Every figure of a result: {work}, {draws:,} draws", timed(draw, 0.1), megabytes=memory)


if __name__ == "__main__":
    report(rows())
