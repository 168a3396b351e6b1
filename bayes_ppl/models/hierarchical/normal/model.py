"""Estimates with known standard errors, partly pooled through a Normal population."""

from __future__ import annotations

import math
from functools import partial
from typing import Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Names, field
from bayes_ppl.models.hierarchical.normal.base import KnownErrors
from bayes_ppl.models.hierarchical.normal.empirical import centre_and_scale
from bayes_ppl.models.hierarchical.normal.spread import Estimates
from bayes_ppl.numerics.special import centre

_estimates = partial(inputs.numbers, least=1)


class HierarchicalNormal(KnownErrors):
    """Estimates with known standard errors, partly pooled through a Normal population.

    Parameters
    ----------
    estimates, errors : array_like
        Each group's own estimate, and its known standard error.
    groups : array_like, optional
        The name of each group.
    prior_mean, prior_sd : float, optional
        The Normal prior of mu. Left out, it is centred on the weighted mean of the estimates, and is ten
        times as wide as their scatter, or more if ``prior_mean`` is far off.
    spread_scale : float, optional
        The scale of the spread's prior. Left out, it is that scatter: the sd of an informative estimate
        about mu, with the spread between groups counted three times over.
    spread_prior : {"half-cauchy", "half-normal", "flat"}
        A flat prior is improper, ignores ``spread_scale``, and needs three groups.
    scaling : {"weighted", "unweighted"}
        By default a study with a huge error moves none of these. "unweighted" takes the plain mean and sd
        of the estimates, with the median error added in quadrature.

    Examples
    --------
    >>> schools = HierarchicalNormal(
    ...     estimates=[28, 8, -3, 7, -1, 1, 18, 12],
    ...     errors=[15, 10, 16, 11, 9, 11, 10, 18],
    ...     prior_mean=0,
    ...     prior_sd=5,
    ...     spread_scale=5,
    ... )
    >>> print(round(schools.solve()["spread"].mean(), 4))
    3.5977
    """

    estimates: Column = field("data", "column", _estimates, "each group's own estimate")
    errors: Column = field("data", "column", inputs.positives, "the known standard error of each estimate")
    groups: Names = field("data", "labels", None, "the name of each group", default=None, names="row")
    scaling: str = field(
        "setting",
        "text",
        lambda name, value: inputs.choice(name, value, ("weighted", "unweighted")),
        "how omitted prior settings are scaled from the estimates: weighted by precision, or unweighted",
        default="weighted",
        if_absent="unweighted",
    )

    def _settle(self) -> None:
        inputs.same_length(estimates=self.estimates, errors=self.errors)
        least = 1 / inputs.LARGEST_NUMBER
        inputs.require("errors", self.errors, self.errors >= least, f"be at least {least:g}")
        self._set(groups=inputs.labels("groups", self.groups, len(self.errors)))
        self._set_groups(self.groups, len(self.groups))
        if None in (self.prior_mean, self.prior_sd, self.spread_scale):
            if self.scaling == "weighted":
                mean, scale = centre_and_scale(Estimates(self.estimates, self.errors))
            else:
                mean, squares = centre(self.estimates)
                scale = math.hypot(math.sqrt(squares / len(self.errors)), np.median(self.errors))
            self._scale_prior(mean, scale)

    @classmethod
    def example(cls) -> Self:
        return cls(
            estimates=[28, 8, -3, 7, -1, 1, 18, 12],
            errors=[15, 10, 16, 11, 9, 11, 10, 18],
            groups=list("ABCDEFGH"),
            prior_mean=1,
            prior_sd=6,
            spread_scale=5,
        )
