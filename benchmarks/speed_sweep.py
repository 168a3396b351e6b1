"""Each command as a whole process, on fresh random files of a usual size and ten times that."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed_commands import command
from benchmarks.timing import Row, report

SIZES = (10_000, 100_000)
#: What each line does, and the command; the file comes first, so that no option takes it for a value.
LINES = {
    "`solve gaussian`": "solve gaussian {file} --x value",
    "`solve linear-regression`": "solve linear-regression {file} --y value --x first second",
    "`solve hierarchical-binomial`": "solve hierarchical-binomial {file} --successes won --trials users",
    "`solve poisson-change-point`": "solve poisson-change-point {file} --counts won",
    "`solve ab-revenue`": "solve ab-revenue {file} --x spend --arms arm",
    "`run`, predictive check and report": "run {study} --out {out}",
    "`classify`, mixed columns": "classify {mixed} --target arm",
    "`classify`, text, with a report": "classify {file} --target arm --text words --out {out}",
    # Each row has a rate of its own, so the rows of a day are summed only on request.
    "`sequential`": "sequential {file} --successes won --trials users --arms arm --batches day --trust-model",
    "`sbc`, exact, 300 simulations": "sbc gaussian {file} --x value --engine exact --simulations 300",
}
STUDY = 'version = 1\nmodel = "change-point"\ndata = "rows.csv"\nchecks = ["ppc"]\n[columns]\nx = "value"\n'


def _table(size: int, rng: np.random.Generator) -> pl.DataFrame:
    place, arm = np.arange(size), np.arange(size) % 2
    first, second = rng.normal(arm, 1, (2, size))
    users = rng.integers(1, 60, size)
    words = rng.zipf(1.3, (size, 12)) % 20_000 + 7 * arm[:, None]
    return pl.DataFrame(
        {
            "day": place // 100,
            "arm": np.array(["old", "new"])[arm],
            "first": first,
            "second": second,
            "value": rng.normal(first + (place > size // 3)),
            "users": users,
            "won": rng.binomial(users, rng.beta(20, 60, size)),
            "spend": rng.lognormal(size=size) * (rng.random(size) < 0.3),
            "words": [" ".join(f"w{word}" for word in row) for row in words],
        }
    )


def _wide(folder: Path, rng: np.random.Generator) -> Iterator[Row]:
    """Time ``classify`` on 100 rows of very many columns."""
    sick = rng.integers(2, size=100)
    for kind, width, most in (
        ("numbers", 900, None),
        ("numbers", 9000, 10),
        ("labels", 900, None),
        ("labels", 9000, 10),
    ):
        cells = rng.normal(sick[:, None] / 10, 1, (100, width)).round(4)
        table = pl.DataFrame(cells if kind == "numbers" else np.where(cells > 0.5, "AG", "AA"))
        table.with_columns(sick=pl.Series(sick)).write_csv(folder / "wide.csv")
        seconds, megabytes = command(f"classify {folder / 'wide.csv'} --target sick")
        work = f"`classify`, 100 rows x {width:,} columns of {kind}"
        yield Row(work, seconds, most_seconds=most, megabytes=megabytes)


def rows() -> Iterator[Row]:
    """Time each command once at each size."""
    rng = np.random.default_rng()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {size: Path(scratch, str(size)) for size in SIZES}
        for size, folder in folders.items():
            folder.mkdir()
            table = _table(size, rng)
            table.write_csv(folder / "rows.csv")
            table.drop("day", "words").write_csv(folder / "mixed.csv")
            (folder / "study.toml").write_text(STUDY)
        for index, (work, line) in enumerate(LINES.items()):
            for size, folder in folders.items():
                paths = {
                    "file": "rows.csv",
                    "mixed": "mixed.csv",
                    "study": "study.toml",
                    "out": f"out{index}",
                }
                seconds, megabytes = command(
                    line.format(**{key: folder / name for key, name in paths.items()})
                )
                yield Row(f"{work}, {size:,} rows", seconds, megabytes=megabytes)
        yield from _wide(Path(scratch), rng)


if __name__ == "__main__":
    report(rows())
