"""What the models of multivariate Gaussian rows share."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Derived
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.model import Counterpart, Statistic
from bayes_ppl.distributions.multivariate import inverse_root, log_root_determinant
from bayes_ppl.distributions.wishart import is_covariance
from bayes_ppl.models.conjugate.gaussian.rows import SQUARE, Rows, brief, square
from bayes_ppl.models.conjugate.vectors import variances
from bayes_ppl.numerics.special import log_rising

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable


def update_covariance(
    prior_df: float, prior_scale: Array, n: int, squares: Array
) -> tuple[float, Array, float]:
    """Return ``prior_df + n``, ``prior_scale + squares``, and the log evidence of the ``n`` rows."""
    size, scale = len(squares), prior_scale + squares
    if not is_covariance(scale, margin=1e-10):
        raise InputError(
            "x must not lie, with the mean or prior_mean, so nearly in one line or plane that rounding "
            f"hides its thickness; got a scale matrix of {brief(scale)}. Drop a collinear column, "
            "centre the prior nearer to the data, or enlarge prior_scale."
        )
    before, after = np.linalg.cholesky(prior_scale), np.linalg.cholesky(scale)
    added = inverse_root(before) @ squares @ inverse_root(before).T
    # Under a strong prior the two determinants nearly cancel, so their ratio is taken directly.
    growth = (
        np.log1p(np.linalg.eigvalsh(added)).sum() / 2
        if np.trace(added) < 1e3
        else log_root_determinant(after) - log_root_determinant(before)
    )
    gammas = log_rising((prior_df - np.arange(size)) / 2, n / 2).sum()
    spread = n * (size / 2 * math.log(math.pi) + log_root_determinant(after))
    return prior_df + n, scale, float(gammas - prior_df * growth - spread)


def example_rows(size: int) -> Array:
    """Return seeded rows of two correlated columns."""
    rng = np.random.default_rng(0)
    return rng.multivariate_normal([1, -2], [[1.5, 0.6], [0.6, 0.8]], size, method="cholesky")


class GaussianRows(Rows):
    """Each row of ``x`` is multivariate Normal."""

    outcome = "x"

    def _axes(self) -> dict[str, Any]:
        dims = {"mu": ("column",), "covariance": ("column", "other_column")}
        return {"dims": dims, "coords": dict.fromkeys(dims["covariance"], self.columns)}

    def statistics(self) -> dict[str, Statistic]:
        def kurtosis(data: Array) -> Array:
            # Mardia's: the mean fourth power of the Mahalanobis distance.
            whitened = np.linalg.qr(data - data.mean(axis=1, keepdims=True)).Q
            return len(self.x) * np.square(np.square(whitened).sum(axis=2)).sum(axis=1)

        statistics = self._of_columns(mean=np.mean, **({"variance": np.var} if len(self.x) > 1 else {}))
        return statistics | ({"kurtosis": kurtosis} if len(self.x) > len(self.columns) + 2 else {})


class InverseWishartPrior(GaussianRows):
    """The covariance of the rows is InverseWishart(prior_df, prior_scale)."""

    prior_df: Defaulted = field(
        "prior", "number", inputs.count, "the prior's degrees of freedom: at least the columns", default=None
    )
    prior_scale: Column = field(
        "prior", "matrix", square, "the prior's scale matrix", default=None, axes=SQUARE
    )

    def _settle(self) -> None:
        super()._settle()
        size = len(self.columns)
        self._set(
            prior_df=inputs.count("prior_df", size if self.prior_df is None else self.prior_df, least=size)
        )
        self._square("prior_scale", size)

    def _describe_covariance(self) -> str:
        return f"covariance ~ InverseWishart({self.prior_df}, {brief(self.prior_scale)})"

    def _pymc_covariance(self, *, free: bool) -> TensorVariable:
        """Add ``covariance`` to the PyMC model that is being built, as the inverse of PyMC's Wishart.

        Unless it is ``free``, the sampler moves the precision in the units of the prior, and it follows.
        """
        import pymc as pm
        import pytensor.tensor as pt
        from pymc.distributions.transforms import CholeskyCovTransform

        size, df, scale = len(self.columns), self._data("prior_df").astype("int64"), self._data("prior_scale")
        if not free:
            precision = pm.Wishart("precision", nu=df, V=np.eye(size))
            half = pt.linalg.solve_triangular(
                pt.linalg.cholesky(precision), pt.linalg.cholesky(scale).T, lower=True
            )
            return pm.Deterministic("covariance", half.T @ half)

        def draw(df: Any, scale: Any, size: Any) -> TensorVariable:
            return pt.linalg.inv(pm.Wishart.dist(nu=df, V=pt.linalg.inv(scale), size=size))

        def logp(value: Any, df: Any, scale: Any) -> TensorVariable:
            wishart = pm.logp(pm.Wishart.dist(nu=df, V=pt.linalg.inv(scale)), pt.linalg.inv(value))
            density = wishart - 2 * (size + 1) * pt.log(pt.diag(pt.linalg.cholesky(value))).sum()
            sd = pt.sqrt(pt.diag(value))
            symmetric = pt.all(abs(value - value.T) <= 1e-12 * pt.outer(sd, sd))
            return pt.switch(symmetric & ~pt.isnan(density), density, -np.inf)

        return pm.CustomDist(
            "covariance",
            df,
            scale,
            dist=draw,
            logp=logp,
            support_point=lambda rv, size, df, scale: scale / df,
            signature="(),(d,d)->(d,d)",
            default_transform=CholeskyCovTransform(size),
            dims=("column", "other_column"),
        )

    @abstractmethod
    def _pymc(self, *, free: bool) -> pm.Model:
        """Return the PyMC model; see ``_pymc_covariance``."""

    def answers(self, posterior: Any) -> Iterator[Answer]:
        yield from super().answers(posterior)
        reported = variances(posterior["covariance"])
        yield Derived(
            "each column's variance", reported, lambda values, _: values["covariance"].diagonal(0, 1, 2)
        )

    def to_pymc(self) -> pm.Model:
        return self._pymc(free=True)

    def counterpart(self) -> Counterpart:
        return Counterpart(self._pymc(free=False), target_accept=0.9)
