"""The commands as whole processes: start-up, compare beside a plain script, the demo, and large files."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import bayes_ppl as bp
from bayes_ppl.io.reader import read_table
from bayes_ppl.io.results.folder import write_folder
from bayes_ppl.io.results.saved import result_files
from benchmarks.timing import Row, process, report, timed

COIN = "beta-binomial --successes 30 --trials 50"
PLAIN_SCRIPT = """
import arviz as az
import pymc as pm
with pm.Model():
    pm.Binomial("k", n=50, p=pm.Beta("theta", 1, 1), observed=30)
    fit = pm.sample(1000, chains=4, random_seed=0, progressbar=False)
print(az.summary(fit))
"""


def command(line: str, *paths: Path, **environment: str) -> tuple[float, float]:
    """Return the seconds and megabytes of one command, with ``paths`` as its last arguments."""
    return process(["-m", "bayes_ppl", *line.split(), *map(str, paths)], **environment)


def _start_up() -> Iterator[Row]:
    lines: dict[str, tuple[str, list[Path]]] = {
        "counts typed in": (f"solve {COIN}", []),
        "a change point from CSV": ("solve change-point --x flow --time year", [bp.data.path("nile")]),
        "18 groups from CSV": (
            "solve hierarchical-binomial --successes hits --trials at_bats",
            [bp.data.path("baseball_1970")],
        ),
    }
    for name, (line, paths) in lines.items():
        yield Row(f"`solve`, {name}", sorted(command(line, *paths)[0] for _ in range(3))[1], most_seconds=1)


def _sampling(folder: Path) -> Iterator[Row]:
    cache = {"PYTENSOR_FLAGS": f"base_compiledir={folder / 'cache'}"}
    for state, most in (("empty", 24), ("filled", 16)):
        seconds, megabytes = command("demo --out", folder / "demo", **cache)
        yield Row(f"`demo`, compile cache {state}", seconds, most_seconds=most, megabytes=megabytes)
    process(["-c", PLAIN_SCRIPT], **cache)
    plain = process(["-c", PLAIN_SCRIPT], **cache)[0]
    ours = command(f"compare {COIN}", **cache)[0]
    yield Row("`compare` without figures", ours, "pm.sample and az.summary", plain, ratio=2)
    yield Row("`report`, 18 groups", command("report", folder / "demo" / "baseball")[0])


def _raw_rows(folder: Path, rng: np.random.Generator) -> Iterator[Row]:
    for size in (10**5, 10**6, 10**7):
        arms = pl.Series(["control", "treatment"]).gather(rng.integers(2, size=size))
        won = pl.Series(["no", "yes"]).gather((rng.random(size) < 0.1).astype(int))
        pl.DataFrame({"user": rng.permutation(size), "arm": arms, "won": won}).write_csv(folder / "raw.csv")
        seconds, megabytes = command("solve ab-test --successes won --arms arm", folder / "raw.csv")
        work = f"`solve ab-test`, {size:,} raw rows of CSV"
        yield Row(work, seconds, most_seconds=5, megabytes=megabytes, most_megabytes=1000)


def _series(folder: Path, rng: np.random.Generator) -> Iterator[Row]:
    path = folder / "series.csv"
    for size in (100, 10**5, 10**6):
        x, time = (
            rng.normal(1000, 200, size).round(2),
            np.datetime64("2020-01-01", "ms") + 1000 * np.arange(size),
        )
        pl.DataFrame({"time": time, "x": x}).write_csv(path, separator=";", decimal_comma=True)

        def read() -> tuple[object, np.ndarray]:
            sheet = read_table(path)
            return sheet.times("time"), sheet.numbers("x")

        assert np.array_equal(read()[1], x)
        yield Row(f"Read {size:,} times and numbers with decimal commas", timed(read, 0.2))
        model = bp.GaussianMean(x=x, noise_sd=200)
        record = bp.Record(title="", seed=0, model=model, exact=model.solve())
        seconds = timed(lambda: bp.load(write_folder(folder / "saved", result_files(record))), 0.2)  # noqa: B023
        yield Row(f"Save and load a result of {size:,} points, without figures", seconds)


def rows() -> Iterator[Row]:
    """Measure each row. The two runs of the demo take most of the time."""
    rng = np.random.default_rng()
    with tempfile.TemporaryDirectory() as name:
        yield from _start_up()
        yield from _raw_rows(Path(name), rng)
        yield from _series(Path(name), rng)
        yield from _sampling(Path(name))


if __name__ == "__main__":
    report(rows())
