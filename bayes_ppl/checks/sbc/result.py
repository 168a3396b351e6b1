"""What simulation-based calibration returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import bayes_ppl
from bayes_ppl.checks.result import Fault, Verdict
from bayes_ppl.core.display import Headline, Readable, Section
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class RankCalibration(Readable):
    """Whether true values drawn from the prior rank uniformly among their posterior draws.

    ``ranks`` has a row for each simulation and a column for each row of ``table``. A rank runs from 0 to
    ``draws``; the row of a fit that failed is -1, and ``errors`` counts those by message. ``diverged`` and
    ``autocorrelated`` mark the fits that were ranked despite that trouble. ``band`` holds the fewest and the
    most simulations that may have each rank or less: under a right method, every quantity stays within it
    with probability ``1 - level`` or more. ``bound`` is a 95% upper limit on the distance of the ranks' CDF
    from uniform.
    """

    verdict: Verdict
    reasons: tuple[str, ...]
    faults: tuple[Fault, ...]
    table: Table
    p_value: float
    level: float
    bound: float
    tolerance: float
    ranks: Array
    draws: int
    band: Array
    errors: Mapping[str, int]
    diverged: Array
    autocorrelated: Array
    engine: str
    seed: int

    @property
    def simulations(self) -> int:
        """The number of simulations, failed ones included."""
        return len(self.ranks)

    @property
    def failed(self) -> Array:
        """Which simulations gave no draws."""
        return self.ranks[:, 0] < 0

    @property
    def checked(self) -> tuple[str, ...]:
        """What the verdict covers, in short phrases."""
        if self.failed.all():
            return ()
        names = list(dict.fromkeys(name.partition("[")[0] for name in self.table["quantity"].tolist()))
        listed = ", ".join(names) if len(names) <= 10 else f"{len(self.table['quantity']):,} quantities"
        fits = f"the {self.engine}, on {np.count_nonzero(~self.failed):,} data sets simulated from the prior"
        return fits, f"the ranks of {listed}"

    @property
    def not_checked(self) -> tuple[str, ...]:
        """What the verdict leaves out, in short phrases."""
        failed = np.count_nonzero(self.failed)
        return (
            *([f"the {failed:,} simulations that failed"] if failed else []),
            "the observed data, and others that the prior seldom gives",
            "dependence that none of the ranked quantities shows",
        )

    @property
    def headline(self) -> str:
        meaning = {
            "agree": "is calibrated",
            "disagree": "is not calibrated",
            "inconclusive": "was not shown to be calibrated",
        }
        return f"Verdict: {self.verdict}. The {self.engine} {meaning[self.verdict]}."

    def to_tree(self) -> xr.DataTree:
        """Return the ranks as shares in a ``prior_sbc`` group, which ArviZ's ``plot_ecdf_pit`` reads."""
        from bayes_ppl.core.tree import to_tree

        # Spread evenly within its step, a uniform rank becomes a uniform share.
        ranks = self.ranks[~self.failed]
        shares = (ranks + np.random.default_rng(self.seed).random(ranks.shape)) / (self.draws + 1)
        names = self.table["quantity"].tolist()
        return to_tree({"prior_sbc": dict(zip(names, shares.T[:, None], strict=True))}, {}, {})

    def save(self, folder: str | os.PathLike[str], **options: Any) -> Path:
        """Write result.json, tables, figures and report.html; see ``bp.save``."""
        return bayes_ppl.save(self, folder, **options)

    def _sections(self) -> list[Section]:
        scope = {"Checked": self.checked, "Not checked": self.not_checked}
        listed = [f"{title}: {'; '.join(phrases)}." for title, phrases in scope.items() if phrases]
        return [[Headline(self.headline), *self.reasons], listed, [self.table]]

    def __bool__(self) -> bool:
        """Only "agree" is true, so that ``assert bp.sbc(model)`` can fail."""
        return self.verdict == "agree"
