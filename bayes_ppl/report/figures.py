"""The figures of a saved analysis, in the sections of its report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from bayes_ppl.plots import gallery
from bayes_ppl.plots.style import Captioned

if TYPE_CHECKING:
    from bayes_ppl.io.results.record import Record

type Section = Literal["estimate", "agreement", "fit", "prior", "calibration", "check"]


@dataclass(frozen=True)
class SectionFigure(Captioned):
    """A figure that knows its place in the report."""

    section: Section


def figures(record: Record) -> Iterator[SectionFigure]:
    """Yield every figure of ``record``, each under a name of its own. Nothing is sampled."""
    named = gallery.Gallery()
    checks: dict[Section, object] = {
        "fit": record.ppc,
        "prior": record.sensitivity,
        "calibration": record.sbc,
        "check": record.check,
    }
    sections: dict[Section, Iterator[Captioned | None]] = {
        "estimate": gallery.pictures(record.exact),
        "agreement": gallery.comparison(record.exact, record.model, record.result),
    }
    sections |= {section: gallery.of_check(check) for section, check in checks.items() if check is not None}
    for section, made in sections.items():
        for drawn in named.extend(made):
            overview = record.model is not None and drawn.name == "posterior"
            moved = section == "agreement" and (overview or record.result is None)
            yield SectionFigure(drawn.name, drawn.figure, drawn.caption, "estimate" if moved else section)
