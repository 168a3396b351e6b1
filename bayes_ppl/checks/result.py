"""What the referee returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import bayes_ppl
from bayes_ppl.core.display import Displayed, Headline, Section
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import Model
from bayes_ppl.core.table import Table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

type Verdict = Literal["agree", "disagree", "inconclusive"]
type Cause = Literal["formula", "sampler"]
type Subject = Literal["posterior", "marginals", "evidence"]
type Kind = Literal["location", "spread", "shape", "support", "dependence", "evidence", "mixing", "answer"]


@dataclass(frozen=True)
class Fault:
    """Which variable is off, in what way, and a sentence that says by how much."""

    variable: str
    kind: Kind
    message: str


@dataclass(frozen=True, eq=False)
class Slice:
    """The residual of the identity along one variable, given those before it in the claim.

    ``residual`` is ``log p(data, x) - log q(x)`` less its usual value, and is not finite where only one
    side allows ``x``. ``model`` and ``claim`` are the two densities along the slice, each scaled to area 1.
    """

    variable: str
    x: Array
    residual: Array
    tolerance: Array
    model: Array
    claim: Array
    discrete: bool


@dataclass(frozen=True, eq=False)
class Identity:
    """The density identity: ``log p(data, x) - log q(x)`` at many points ``x``.

    ``holds`` is None if rounding left too few points to judge. ``spread`` is the range of the residual
    over draws from the claim, and ``tolerance`` what rounding explains at a typical one. ``log_evidence``
    is the constant that the identity implies, up to any constant left out of an improper prior; it is
    None if the residual is not constant.
    """

    holds: bool | None
    spread: float
    tolerance: float
    points: int
    log_evidence: float | None
    claimed_log_evidence: float | None
    faults: tuple[Fault, ...]
    slices: tuple[Slice, ...]
    #: How far ``log_evidence`` may be off, as a home-made density's integral is known only by Monte Carlo.
    constant_error: float = 0.0


@dataclass(frozen=True, eq=False)
class DrawsTest:
    """Draws held against the exact distribution.

    ``p_value`` allows for the number of ``tests``. ``bound`` is the most that any mean, spread or
    correlation can plausibly be off, in posterior sds. ``faults`` are differences that were found, and
    ``doubts`` are reasons why agreement cannot be shown. ``uniforms`` holds each variable's draws pushed
    through its exact CDF, as (chain, draw, ...) arrays.
    """

    table: Table
    p_value: float
    tests: int
    bound: float
    tolerance: float
    chains: int
    draws: int
    divergences: int | None
    faults: tuple[Fault, ...]
    doubts: tuple[str, ...]
    uniforms: Mapping[str, Array]
    checked: tuple[str, ...] = ()
    not_checked: tuple[str, ...] = ()
    #: What the draws were held against.
    reference: str = "exact posterior"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Displayed):
    """A verdict with its grounds.

    ``reasons`` give the grounds in plain sentences. ``checked`` and ``not_checked`` say in short phrases what
    the verdict covers and what it leaves out. ``fit`` holds the draws that were tested,
    and ``sampler`` names their source. ``model`` is None for a user's own claim or draws, and
    ``exact`` is then the claim. ``seed`` reproduces the result, even if none was given.
    """

    verdict: Verdict
    cause: Cause | None
    reasons: tuple[str, ...]
    identity: Identity | None
    draws_test: DrawsTest | None
    exact: Joint | None
    model: Model | None
    fit: xr.DataTree | None
    sampler: str | None
    seed: int
    #: For ``verify``, the user's PyMC model in LaTeX, one line for each variable.
    equations: tuple[str, ...] = ()
    checked: tuple[str, ...] = ()
    not_checked: tuple[str, ...] = ()
    #: The form of the model that the sampler ran on, in a few words.
    form: str | None = None
    #: The variables that the sampler ran without, whose draws come from their conditional formula.
    filled_in: tuple[str, ...] = ()
    #: What is off in the marginals, constants and reported answers of a posterior whose identity holds.
    answer_faults: tuple[Fault, ...] = ()
    #: On "disagree", the distribution that the model implies for each wrong variable of a known family.
    correction: Mapping[str, Distribution] = field(default_factory=dict)
    #: The values of other variables at which each of those is taken.
    correction_given: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    #: The corrections in words, beside what was claimed. A line that starts with "- " is one difference.
    correction_lines: tuple[str, ...] = ()
    #: For ``verify``, what was claimed: "posterior", "marginals" or "evidence".
    subject: Subject | None = None
    #: For ``verify``, the claim in words, one line for each variable.
    claim_lines: tuple[str, ...] = ()
    #: Claimed marginals beside the model's, and the model's own by name.
    marginal_table: Table | None = None
    implied: Joint | None = None
    #: The log evidence that ``derive`` found, if it ran.
    derived_log_evidence: float | None = None

    @property
    def table(self) -> Table | None:
        """For each variable, the exact and sampled summaries, the error and the diagnostics."""
        return self.draws_test.table if self.draws_test else self.marginal_table

    @property
    def shown_table(self) -> Table | None:
        """The table as it is printed, in which a claim is not called exact."""
        if (table := self.table) is None or not self.is_claim:
            return table

        def named(column: str) -> str:
            return column.replace("exact_", "claimed_")

        columns = {named(name): values for name, values in table.columns.items()}
        return Table(columns, table.notes, table.spread and named(table.spread), [*map(named, table.located)])

    @property
    def bound(self) -> float | None:
        """The bound on the error that the draws reached, in posterior sds."""
        return self.draws_test.bound if self.draws_test else None

    @property
    def log_evidence(self) -> float | None:
        """The log evidence that the identity implies, or else that ``derive`` found."""
        implied = self.identity.log_evidence if self.identity else None
        return self.derived_log_evidence if implied is None else implied

    @property
    def faults(self) -> tuple[Fault, ...]:
        """What is off, on "disagree"."""
        first, last = (part.faults if part else () for part in (self.identity, self.draws_test))
        return (first + self.answer_faults or last) if self.verdict == "disagree" else ()

    @property
    def is_claim(self) -> bool:
        """Whether a user's claim was judged, and not a model's own solution or draws alone."""
        return self.subject is not None or (self.model is None and self.identity is not None)

    @property
    def headline(self) -> str:
        """The verdict, with its cause."""
        return self.verdict + (f" ({self.cause})" if self.cause else "")

    def to_frame(self) -> pd.DataFrame:
        """Return the table as a pandas data frame; it is empty if nothing was sampled."""
        return (self.table or Table({"variable": []})).to_frame()

    def save(self, folder: str | os.PathLike[str], **options: Any) -> Path:
        """Write result.json, posterior.nc, figures and report.html; see ``bp.save``."""
        return bayes_ppl.save(self, folder, **options)

    def _sections(self) -> list[Section]:
        prior = [f"Prior: {self.model.describe_prior()}"] if self.model else []
        lines = [Headline(f"Verdict: {self.headline}"), *self.reasons, *prior]
        scope = {"Checked": self.checked, "Not checked": self.not_checked}
        listed = [
            line
            for title, phrases in scope.items()
            if phrases
            for line in (f"{title}:", *(f"- {each}" for each in phrases))
        ]
        return [lines, self.correction_lines, listed, [self.shown_table] if self.shown_table else []]

    def __bool__(self) -> bool:
        """Only "agree" is true, so that ``assert bp.compare(model)`` can fail."""
        return self.verdict == "agree"
