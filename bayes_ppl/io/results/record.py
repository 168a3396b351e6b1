"""One analysis, whole: what is saved to a folder, loaded from it, and drawn as a report."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayes_ppl
from bayes_ppl.checks.base import Check
from bayes_ppl.checks.ppc.result import PredictiveCheck
from bayes_ppl.checks.result import Cause, Result, Verdict
from bayes_ppl.checks.sbc.result import RankCalibration
from bayes_ppl.checks.sensitivity.result import Sensitivity
from bayes_ppl.core.display import Displayed, Headline, Section
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import Model
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

LIBRARIES = ("numpy", "scipy", "pymc", "pytensor", "nutpie", "arviz")


def versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that a result depends on."""
    own = {"python": platform.python_version(), "bayes-ppl": bayes_ppl.__version__}
    return own | {name: metadata.version(name) for name in LIBRARIES}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Record(Displayed):
    """The exact answer, with every check that was run on it.

    ``result`` is the referee's, and is None for a study that does not compare. ``model`` is None for a
    user's own claim or draws. ``check`` is a check that stands alone, such as that of a sampler's code.
    ``notes`` say where the data came from, and why a check was left out.
    """

    title: str
    seed: int
    model: Model | None
    exact: Joint | None
    result: Result | None = None
    ppc: PredictiveCheck | None = None
    sensitivity: Sensitivity | None = None
    sbc: RankCalibration | None = None
    check: Check | None = None
    notes: tuple[str, ...] = ()
    versions: Mapping[str, str] = field(default_factory=versions)
    #: How many exact draws to save where nothing was sampled; by default 4,000, or fewer if they are large.
    exact_draws: int | None = field(default=None, metadata={"saved": False})
    #: The files that the analysis read, which saving must not replace. Their paths are not saved.
    sources: tuple[Path, ...] = field(default=(), metadata={"saved": False})

    @property
    def verdict(self) -> Verdict | None:
        """The worst verdict of any check; None if no check that gives one ran."""
        verdicts = [check.verdict for check in (self.result, self.sbc, self.check) if check is not None]
        return min(verdicts, key=["disagree", "inconclusive", "agree"].index, default=None)

    @property
    def cause(self) -> Cause | None:
        """What the referee blames, on "disagree"."""
        return None if self.result is None else self.result.cause

    @property
    def fit(self) -> xr.DataTree | None:
        """The draws that the referee tested."""
        return None if self.result is None else self.result.fit

    def tables(self) -> dict[str, Table]:
        """Return every table by title: the exact summary, the model's own, and one for each check."""
        exact = self.exact if isinstance(self.exact, Posterior) else None
        own = {} if exact is None else {"summary": exact.summary(), **exact.tables()}
        own |= {} if self.check is None else self.check.tables()
        checks = {
            "comparison": self.result,
            "ppc": self.ppc,
            "sensitivity": self.sensitivity,
            "sbc": self.sbc,
        }
        return own | {name: c.table for name, c in checks.items() if c is not None and c.table is not None}

    def to_frame(self) -> pd.DataFrame:
        """Return the verdict's table as a pandas data frame, or else the exact summary."""
        if self.check is not None:
            return self.check.to_frame()
        tables = self.tables()
        found = (tables[name] for name in ("comparison", "summary", "sbc") if name in tables)
        return next(found, Table({"variable": []})).to_frame()

    def save(self, folder: str | os.PathLike[str], **options: Any) -> Path:
        """Write this record and draw its report, running no check again; see ``bp.save``."""
        return bayes_ppl.save(self, folder, **options)

    def _sections(self) -> list[Section]:
        exact = self.exact if isinstance(self.exact, Posterior) else None
        parts = (exact, self.result, self.ppc, self.sensitivity, self.sbc, self.check)
        return [[Headline(self.title)], *(s for part in parts if part is not None for s in part._sections())]

    def __bool__(self) -> bool:
        """False on "disagree" and "inconclusive", like the referee's result."""
        return self.verdict in (None, "agree")
