"""Linear regression with Gaussian noise of unknown variance."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.alignment import arranged, only_counts
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Counterpart, Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.continuous import InverseGamma, Normal, StudentT
from bayes_ppl.distributions.multivariate import MultivariateNormal, MultivariateT, log_root_determinant
from bayes_ppl.distributions.wishart import is_covariance
from bayes_ppl.models.conjugate.gaussian import normal_inverse_gamma as family
from bayes_ppl.models.conjugate.gaussian.least_squares import Belief
from bayes_ppl.models.conjugate.gaussian.rows import Rows, about_mean, brief, square
from bayes_ppl.models.conjugate.model import WEAK
from bayes_ppl.models.conjugate.vectors import VectorPosterior

if TYPE_CHECKING:
    import pymc as pm


class LinearRegression(Rows):
    """``y`` is linear in the columns of ``x``, plus Gaussian noise; the prior is Normal-Inverse-Gamma.

    Given the variance, the coefficients are Normal about ``prior_mean``, with ``prior_precision`` over the
    variance. The prior's first coefficient is the fitted value at ``prior_origin``: by default 0, which
    makes it the intercept. Left out, the prior is a hundredth of one row at the least-squares fit.

    Examples
    --------
    >>> posterior = LinearRegression(x=[0, 1, 2, 3], y=[1, 3.5, 4.5, 7]).solve()
    >>> posterior["coefficients"].mean().round(9).tolist()
    [1.15, 1.9]
    """

    y: Column = field("data", "column", inputs.numbers, "the response")
    intercept: bool = field("setting", "flag", inputs.flag, "whether to fit an intercept", default=True)
    prior_mean: Column = field(
        "prior", "column", inputs.numbers, "the prior's coefficients", default=None, axes=("term",)
    )
    prior_precision: Column = field(
        "prior",
        "matrix",
        square,
        "their prior precision, times the noise variance",
        default=None,
        axes=("term", "term"),
    )
    prior_origin: Column = field(
        "setting",
        "column",
        inputs.numbers,
        "the x at which the prior describes the intercept",
        default=None,
        axes=("column",),
    )
    prior_shape: float = field("prior", "number", inputs.positive, "the variance prior's shape", default=0.5)
    prior_scale: Defaulted = field(
        "prior", "number", inputs.positive, "the variance prior's scale", default=None
    )

    outcome = "y"
    equations = (
        r"\sigma^2 \sim \mathrm{InverseGamma}(a, b)",
        r"\beta \mid \sigma^2 \sim \mathrm{Normal}(m, \sigma^2 \Lambda^{-1})",
        r"y_i \mid \beta, \sigma^2 \sim \mathrm{Normal}(x_i^\top \beta, \sigma^2)",
    )

    def _settle(self) -> None:
        super()._settle()
        inputs.same_length(x=self.x, y=self.y)
        n, size = len(self.y), len(inputs.labels("columns", self._terms(), len(self._terms())))
        self._match("term", self._terms(), "the coefficients", rename=only_counts(self.columns))
        self._vector("prior_mean", size)
        self._square("prior_precision", size)
        self._vector("prior_origin", len(self.columns))
        if (self.prior_mean is None) != (self.prior_precision is None):
            raise InputError("prior_mean and prior_precision must be given together; got only one of them.")
        if self.prior_origin is not None and (self.prior_mean is None or not self.intercept):
            raise InputError(
                f"prior_origin needs an intercept and a prior_mean; got {brief(self.prior_origin)}."
            )
        if self.prior_mean is None or self.prior_scale is None:
            fit, squares = self._least_squares()
            if fit is None or n <= size:
                raise InputError(
                    "prior_mean, prior_precision and prior_scale must be given unless x has more rows than "
                    f"coefficients, and no constant or collinear columns; got x of shape {self.x.shape}."
                )
            if self.prior_mean is None:
                precision = fit.root.T @ fit.root * (WEAK / n)
                self._scale(prior_mean=fit.mean, prior_precision=precision, prior_origin=fit.origin)
            if self.prior_scale is None:
                # This leaves the posterior's guess at the variance equal to the unbiased estimate.
                rounding = n * (1e-15 * np.abs(self.y).max()) ** 2
                default = (self.prior_shape + size / 2) * squares / (n - size) * (squares > rounding)
                self._scale_positive("prior_scale", default, "the fit leaves some residual")

    @classmethod
    def example(cls) -> Self:
        rng = np.random.default_rng(0)
        x = rng.normal([2, -1], [1, 2], (25, 2))
        return cls(
            x=x,
            y=1 + x @ [0.8, -0.5] + rng.normal(0, 0.7, 25),
            columns=["dose", "age"],
            prior_mean=[0.5, 0.3, 0],
            prior_precision=[[0.4, 0.1, 0], [0.1, 0.9, -0.2], [0, -0.2, 1.5]],
            prior_shape=3,
            prior_scale=2,
        )

    def _terms(self) -> tuple[str, ...]:
        return ("intercept", *self.columns) if self.intercept else self.columns

    def _zero(self) -> Array:
        return np.zeros(len(self.columns))

    def _least_squares(self) -> tuple[Belief | None, float]:
        """Return the ordinary fit and its squares; None if the columns do not determine one."""
        size, deviations = len(self._terms()), about_mean(self.x)[1] if self.intercept else self.x
        if len(self.y) < size or not is_covariance(deviations.T @ deviations):
            return None, 0.0
        flat = Belief(np.zeros(size), np.zeros((size, size)), self._zero() if self.intercept else None)
        return flat.after(self.x, self.y)

    def _belief(self) -> Belief:
        origin = self._zero() if self.prior_origin is None else self.prior_origin
        root = np.linalg.cholesky(self.prior_precision).T
        return Belief(self.prior_mean, root, origin if self.intercept else None)

    def _joint(self, belief: Belief, a: float, b: float) -> dict[str, Any]:
        belief = belief.at(self._zero())
        mean, spread = belief.mean, belief.spread()
        return {
            "factors": {
                "variance": InverseGamma(a, b),
                "coefficients": lambda variance: MultivariateNormal(
                    mean, np.multiply.outer(np.sqrt(variance), spread)
                ),
            },
            "marginals": {"coefficients": MultivariateT(mean, math.sqrt(b / a) * spread, 2 * a)},
            "dims": {"coefficients": ("term",)},
            "coords": {"term": self._terms()},
        }

    def solve(self) -> Posterior:
        """Return the posterior. With design X, and prior precision P::

            Q = P + X'X,  c = Q^-1 (P m + X'y)
            variance | y ~ InverseGamma(a + n / 2, b + (|y - X c|^2 + (c - m)' P (c - m)) / 2)
            coefficients | variance, y ~ Normal(c, variance Q^-1)

        Its ``predictive(x)`` is the Student-t distribution of a new ``y`` at each row of ``x``, taken alone.
        Without ``x`` it is that at the centre of the data.
        """
        n, before = len(self.y), self._belief()
        after, misfit = before.after(self.x, self.y)
        a, b = family.update_variance(self.prior_shape, self.prior_scale, n, misfit)
        narrowing = log_root_determinant(after.root) - log_root_determinant(before.root)
        centred = after.centred()

        def predictive(x: Any = None) -> StudentT:
            design = after.design(self._new_rows(x))
            loc, leverage = design @ after.mean, np.square(design @ after.spread()).sum(axis=1)
            return StudentT(2 * a, loc.squeeze()[()], np.sqrt(b / a * (1 + leverage)).squeeze()[()])

        return VectorPosterior(
            self,
            **self._joint(after, a, b),
            log_evidence=lambda: (
                family.log_variance_evidence(n, misfit, self.prior_shape, self.prior_scale) - narrowing
            ),
            predictive=predictive,
            parameters={
                "prior_mean": centred.mean,
                "prior_precision": centred.root.T @ centred.root,
                "prior_origin": centred.origin,
                "prior_shape": a,
                "prior_scale": b,
            },
        )

    def _new_rows(self, x: Any) -> Array:
        if x is None:
            return about_mean(self.x)[0][None]
        # One flat input is a row if there are several columns, and otherwise a column of rows.
        if len(self.columns) > 1 or np.ndim(x) != 1:
            x = arranged("x", x, [self.columns])
        rows = square("x", x)
        rows = rows.T if np.ndim(x) == 1 and len(self.columns) > 1 else rows
        if rows.shape[1] != len(self.columns):
            raise InputError(f"x must have {len(self.columns)} values in each row; got {rows.shape[1]}.")
        return rows

    def _pymc(self, *, textbook: bool) -> pm.Model:
        import pymc as pm
        import pytensor.tensor as pt

        size = len(self._terms())
        with pm.Model(coords={"term": self._terms()}) as model:
            x, y, m, precision = map(self._data, ("x", "y", "prior_mean", "prior_precision"))
            origin = pm.Data("prior_origin", self._zero() if self.prior_origin is None else self.prior_origin)
            a, b = self._data("prior_shape"), self._data("prior_scale")
            # A default prior sits at the least-squares fit, so the sampler starts from a flat line instead.
            rows = pt.maximum(y.shape[0], 1)
            level = y.sum() / rows if self.intercept else 0.0
            flat = None if textbook else pt.zeros(size)[0].set(level)
            spread = None if textbook else (pt.square(y - level).sum() + b) / rows
            variance = pm.InverseGamma("variance", a, b, initval=spread)

            def measured_from(point: Any) -> Any:
                """The matrix that puts the fitted value at ``point`` in place of the intercept."""
                return pt.eye(size)[0, 1:].set(point)

            if not self.intercept:
                coefficients = pm.MvNormal(
                    "coefficients", mu=m, tau=precision / variance, dims="term", initval=flat
                )
            elif textbook:
                coefficients = pm.CustomDist(
                    "coefficients",
                    measured_from(-origin),
                    m,
                    precision / variance,
                    dist=lambda back, m, tau, size: back @ pm.MvNormal.dist(mu=m, tau=tau, size=size),
                    signature="(p,p),(p),(p,p)->(p)",
                    dims="term",
                )
            else:
                # About the mean of x the intercept and the slopes are nearly independent, which suits NUTS.
                middle = x.sum(axis=0) / rows
                central = pm.Flat("central", shape=size, initval=flat)
                coefficients = pm.Deterministic("coefficients", measured_from(-middle) @ central)
                prior = pm.MvNormal.dist(mu=m, tau=precision / variance)
                pm.Potential("coefficients_prior", pm.logp(prior, measured_from(origin - middle) @ central))
            fitted = coefficients[0] + x @ coefficients[1:] if self.intercept else x @ coefficients
            pm.Normal("y", mu=fitted, sigma=pt.sqrt(variance), observed=y, shape=y.shape)
        return model

    def to_pymc(self) -> pm.Model:
        return self._pymc(textbook=True)

    def counterpart(self) -> Counterpart:
        return Counterpart(self._pymc(textbook=False))

    def prior_distribution(self) -> Joint:
        return Joint(**self._joint(self._belief(), self.prior_shape, self.prior_scale))

    def describe_prior(self) -> str:
        origin = "" if self.prior_origin is None else f", the first at x = {brief(self.prior_origin)}"
        return (
            f"variance ~ InverseGamma({self.prior_shape:.6g}, scale {self.prior_scale:.6g}); coefficients ~ "
            f"Normal({brief(self.prior_mean)}, precision {brief(self.prior_precision)} / variance){origin}"
            f"{self._scaled_note()}"
        )

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        if not len(self.x):
            yield self._predicted("a new y", posterior.predictive(self._zero() + 1), x=self._zero()[None] + 1)
            return
        yield self._predicted("a new y", posterior.predictive(), x=self.x.mean(axis=0, keepdims=True))
        # Far outside the data, doubt about the coefficients outweighs the noise.
        far = self.x[:1] + 3 * np.ptp(self.x, axis=0)
        yield self._predicted("a new y far from the data", posterior.predictive(far), x=far)

    def likelihood(self, values: Values) -> Normal:
        coefficients = values["coefficients"]
        fitted = coefficients[:, self.intercept :] @ self.x.T + self.intercept * coefficients[:, :1]
        return Normal(fitted, np.sqrt(values["variance"])[:, None])

    def maximum_likelihood(self) -> dict[str, Any]:
        fit, squares = self._least_squares()
        return {"coefficients": fit.at(self._zero()).mean, "variance": squares / len(self.y)} if fit else {}

    @cached_property
    def _basis(self) -> Array:
        """Orthonormal columns that span the design."""
        centred = np.column_stack([np.ones(len(self.y)), about_mean(self.x)[1]])
        return np.linalg.qr(centred if self.intercept else self.x).Q

    def residuals(self, data: Array) -> Array | None:
        return self._left(data) if len(self.y) > len(self._terms()) else None

    def _left(self, data: Array) -> Array:
        return data - data @ self._basis @ self._basis.T

    def statistics(self) -> dict[str, Statistic]:
        if len(self.y) < len(self._terms()) + 4:
            return super().statistics()

        def against_fit(data: Array, power: int) -> Array:
            """Correlate the residuals with the squared fitted values, or their squares with the fit."""
            left = self._left(data)
            pair = left ** (3 - power), (data - left - data.mean(axis=1, keepdims=True)) ** power
            a, b = (each - each.mean(axis=1, keepdims=True) for each in pair)
            return np.vecdot(a, b) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)

        return {
            "mean": lambda data: data.mean(axis=1),
            "residual variance": lambda data: self._left(data).var(axis=1),
            "curvature": lambda data: against_fit(data, 2),
            "trend in spread": lambda data: against_fit(data, 1),
        } | {f"residual {name}": each for name, each in family.shape_statistics(self._left).items()}
