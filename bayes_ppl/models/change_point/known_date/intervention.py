"""The effect of an intervention whose date is known: an interrupted time series."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Derived, Expectation, Recomputed, Unchecked
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.table import prose
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.distributions.logarithmic import LogNormalValue
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.known_date import state_space
from bayes_ppl.models.change_point.known_date.accounts import Account, accounts
from bayes_ppl.models.change_point.known_date.posterior import TERMS, InterventionPosterior, Regressions
from bayes_ppl.models.change_point.known_date.rates import Rates, chosen_series
from bayes_ppl.models.change_point.rivals.robust import trimmed_variance
from bayes_ppl.models.change_point.rivals.season import without_season
from bayes_ppl.models.change_point.rivals.weighing import listed
from bayes_ppl.models.change_point.series import Timed, with_gaps
from bayes_ppl.numerics.special import log_rising

if TYPE_CHECKING:
    import pymc as pm

#: The longest season, and the most rows times coefficients: about a minute's work.
LONGEST_SEASON, MOST_WORK = 400, 10_000_000
#: The prior sd of the trend's rise over the whole series, in prior sds of the other coefficients.
SLOPE = 0.25
#: The prior probability of a change of slope at the start, and as much again of a curved trend.
BEND = 0.05


def _text(name: str, value: Any) -> str:
    if np.ndim(value) or value is None or isinstance(value, bool):
        raise InputError(f"{name} must be one time label; got {name}={value!r:.60}.")
    return str(value).removesuffix(".0")


def _column(check: Callable[..., Array], meaning: str) -> Any:
    return field("data", "column", with_gaps(check), meaning, default=None)


class Intervention(Timed):
    """The size of a lasting step at a known time, with a season, a trend and serial correlation allowed for.

    ``start`` is the first time affected; without ``time``, points are numbered from 1. With ``log``, the
    series is taken in logs, and the effect is reported as a percentage. Left out, the prior is weak and
    follows the data's units. In place of ``x``, give ``counts`` with any ``exposure``, for an effect on the
    log rate; or ``successes`` with any ``trials``, for one on the log odds.

    Examples
    --------
    >>> x = [5.1, 4.8, 5.3, 4.9, 5.0, 5.2, 7.1, 6.8, 7.2, 7.0]
    >>> posterior = Intervention(x=x, time=range(2010, 2020), start=2016).solve()
    >>> round(float(posterior["effect"].median()), 1), posterior.conclusion()
    (1.9, 'a rise from 2016')
    """

    x: Column = _column(inputs.numbers, "measurements in time order; some may be missing")
    counts: Column = _column(inputs.counts, "counts of events, in place of x")
    exposure: Column = _column(inputs.numbers, "the exposure behind each count; 1 if left out")
    successes: Column = _column(inputs.counts, "successes, in place of x")
    trials: Column = _column(inputs.counts, "the trials behind each; 1 if left out")
    start: Any = field("setting", "text", _text, "the first time that the intervention affects")
    log: bool = field("setting", "flag", inputs.flag, "take logs, for an effect in percent", default=False)
    prior_mean: Defaulted = field(
        "prior", "number", inputs.number, "the prior mean of the level", default=None
    )
    prior_sd: Defaulted = field(
        "prior",
        "number",
        inputs.positive,
        "the prior sd of the effect, the level and each phase",
        default=None,
    )
    prior_shape: Defaulted = field(
        "prior", "number", inputs.positive, "the variance prior's shape", default=None
    )
    prior_scale: Defaulted = field(
        "prior", "number", inputs.positive, "the variance prior's scale", default=None
    )

    outcome = "x"
    #: The counts or successes that are not missing, and the variance of each row over a usual one's.
    rates: ClassVar[Rates | None] = None
    _relative: ClassVar[Array | None] = None
    _values: ClassVar[Array]
    longest_sampled, fewest_cycles, season_is_rival = 1000, 2, False
    equations = (
        r"(g, \phi, u, \text{outliers}) \sim \text{a table of accounts}",
        r"\sigma^2 \sim \mathrm{InverseGamma}(a, b)",
        r"\delta, \mu - m, 4 \beta, \gamma_j \sim \mathrm{Normal}(0, s^2 \sigma^2 a / b)",
        r"x_t = \mu + \delta \, [t \ge \text{start}] + g \beta \, \tau_t + \gamma_{\text{phase}(t)} + e_t",
        r"\mathrm{Cov}(e_i, e_k) = \sigma^2 \left(u \phi^{|i - k|} / (1 - \phi) + (1 - u) [i = k]\right)",
    )

    def _settle(self) -> None:
        outcome, values, sizes = chosen_series(self.fields())
        self._set(outcome=outcome, _values=values)
        self._check_lengths()
        if self.log:
            inputs.require("x", self.x, ~(self.x <= 0), "be positive with log=True")
        if (self.season or 0) > LONGEST_SEASON:
            raise InputError(f"season must be at most {LONGEST_SEASON}; got season={self.season}.")
        inputs.within_limit(
            {"rows": self.observed.size, "coefficients": 2 + (self.season or 1)}, most=MOST_WORK
        )
        before = int(np.searchsorted(self.positions, self.first_row))
        if not 0 < before < self.positions.size:
            raise InputError(
                f"start must leave a value before it and one from it on; got start={self.start}, in a series "
                f"from {timeline.label(self.time, 0)} to {timeline.label(self.time, self.observed.size - 1)}."
            )
        if sizes is not None:
            self._estimate_rates(sizes)
        self._set(prior_shape=self.prior_shape or 1.0)
        reach = max(float(np.ptp(self._y)), 1.0 if self.rates else 0.0)
        if not reach and None in (self.prior_sd, self.prior_scale):
            raise InputError("prior_sd and prior_scale must be given when x does not vary.")
        self._scale(prior_mean=float(self._y.mean()), prior_sd=2 * reach)
        if self.prior_scale is None:
            steps = np.diff(self._adjusted)
            noise = trimmed_variance(np.delete(steps, before - 1)) / 2 if steps.size > 2 else reach**2
            self._scale(prior_scale=self.prior_shape * max(noise, 1e-12 * reach**2))

    def _estimate_rates(self, sizes: Array) -> None:
        """Put estimates in the place of the counts, and scale the variance's prior to a usual row."""
        rows, values = self.positions, self._values.copy()
        rates = Rates(values[rows], sizes[rows], self._design[:-1], self.successes is not None)
        if not rates.counts.any() or (rates.binomial and (rates.counts == rates.sizes).all()):
            lacking = "a failure" if rates.counts.any() else "a value above 0"
            raise InputError(f"{self.outcome} must hold {lacking}, for a ratio to be estimated; got none.")
        values[rows], variances, extra = rates.estimates()
        usual = float(np.median(variances)) + extra
        self._set(rates=rates, _values=values, _relative=np.append((variances + extra) / usual, 1))
        # Counts that scatter less than chance allows, as a run of zeros does, are no more precise for it.
        self._scale(prior_shape=1.0 if extra else 5.0 * rows.size)
        self._scale(prior_scale=self.prior_shape * usual)

    @property
    def observed(self) -> Array:
        """The measurements; or each row's estimate of its log rate or log odds."""
        return self._values

    @classmethod
    def example(cls) -> Self:
        rows = np.arange(24)
        x = np.random.default_rng(6).normal(10 + 1.5 * (rows >= 14) + np.resize([1, -0.3, -0.7], 24), 0.6)
        return cls(x=x, start=15, season=3, prior_mean=9.5, prior_sd=2, prior_shape=3, prior_scale=1.2)

    @cached_property
    def first_row(self) -> int:
        """The first row affected, counted from 0."""
        return timeline.first_from("start", self.start, self.time, self.observed.size)

    @property
    def first_label(self) -> str:
        """The time of that row."""
        return timeline.label(self.time, self.first_row)

    @cached_property
    def _y(self) -> Array:
        return np.log(self.present) if self.log else self.present

    @cached_property
    def _adjusted(self) -> Array:
        """The values less a rough fit of their season, to scale the prior and to find suspects."""
        values = np.log(self.x) if self.log else self.observed
        return without_season(values, self.season, None)[self.positions] if self.season else self._y

    @cached_property
    def _accounts(self) -> list[Account]:
        # Among rare events, every event would be taken for an outlier.
        unit, outliers = self.prior_scale / self.prior_shape, self.rates is None or self.rates.frequent
        return accounts(self._adjusted, unit, self._relative, rivals=self.rivals, outliers=outliers)

    @cached_property
    def _design(self) -> Array:
        """A column for each coefficient, and a row for each value and then for the next time."""
        rows, clock = np.append(self.positions, self.observed.size), self._clock
        times = np.append(clock, 1 + np.median(np.diff(clock)))[rows] - clock[self.first_row]
        phases = np.vstack([np.eye((self.season or 1) - 1), -np.ones((self.season or 1) - 1)])
        return np.column_stack(
            [rows >= self.first_row, np.ones(rows.size), times, phases[rows % len(phases)]]
        )

    @property
    def _prior_spread(self) -> Array:
        """The prior sd of each coefficient, in sds of the noise."""
        spread = np.full(
            self._design.shape[1], self.prior_sd / math.sqrt(self.prior_scale / self.prior_shape)
        )
        spread[TERMS.index("slope")] *= SLOPE
        return spread

    def _axes(self) -> dict[str, Any]:
        phases = [f"phase {j}" for j in range(1, self.season or 1)]
        return {"dims": {"seasonal": ["phase"]}, "coords": {"phase": phases}} if phases else {}

    def solve(self) -> InterventionPosterior:
        """Return the exact posterior.

        For each account, with X and y whitened and prior precision P::

            Q = P + X'X,  c = Q^-1 X'y,  variance ~ InverseGamma(a + n / 2, b + (y'y - c'Qc) / 2)
        """
        fits, log_evidence, ahead = self._regress(self._design, self._prior_spread)
        fits = fits._replace(means=fits.means + self._prior_centre)
        return InterventionPosterior(self, fits, log_evidence, ahead)

    def _bend(self, log_evidence: float) -> tuple[float, Distribution]:
        """Return the probability that the slope changes too, and then the effect at the last value."""
        after, _, times = self._design.T[:3]
        centred = 2 * (times - times.mean())

        def beside(*columns: Array) -> tuple[Regressions, float, Array]:
            spread = np.append(self._prior_spread, [self._prior_spread[TERMS.index("slope")]] * len(columns))
            return self._regress(np.column_stack([self._design, *columns]), spread)

        # The ramp is 0 at the last value, so that the step's coefficient is the whole effect there.
        fits, bent, _ = beside(after * (times - times[-2]) / max(times[-2], 1 / times.size))
        curved = beside(centred**2, centred**3 / 2)[1]
        logs = np.log([BEND, BEND, 1 - 2 * BEND]) + np.array([bent, curved, log_evidence])
        return float(special.softmax(logs)[0]), fits.marginals()["effect"]()

    def _regress(self, design: Array, spread: Array) -> tuple[Regressions, float, Array]:
        """Return the fits about the prior mean, the log evidence, and each prediction of the next value."""
        n, rows = self._y.size, np.append(self.positions, self.observed.size)
        columns = np.column_stack([design, np.append(self._y - self.prior_mean, 0)])
        prior, found = np.diag(np.append(1 / spread, 0)), []
        # With the coefficients reversed, the inverse of QR's triangle is a lower root of their covariance.
        order = np.append(np.arange(spread.size)[::-1], spread.size)
        for account in self._accounts:
            whitened, sds = account.whitened(columns, rows)
            whitened[:, TERMS.index("slope")] *= account.trend
            triangle = np.linalg.qr(np.vstack([whitened[:-1], prior])[:, order], mode="r")
            found.append((triangle, whitened[-1].copy(), sds[-1], account.log_prior - np.log(sds[:-1]).sum()))
        triangles, last, last_sd, logs = map(np.array, zip(*found, strict=True))
        triangles *= np.where(triangles.diagonal(0, 1, 2) < 0, -1, 1)[..., None]
        roots, misfits = np.linalg.inv(triangles[:, :-1, :-1])[:, ::-1, ::-1], triangles[:, -1, -1] ** 2
        means = np.matvec(roots, triangles[:, -2::-1, -1])
        shape, scales = self.prior_shape + n / 2, self.prior_scale + misfits / 2
        logs += np.log(roots.diagonal(0, 1, 2) / spread).sum(axis=1)
        logs += log_rising(self.prior_shape, n / 2) - n / 2 * math.log(2 * math.pi * self.prior_scale)
        logs -= shape * np.log1p(misfits / (2 * self.prior_scale))
        # The next value was entered as 0, so its whitened row holds minus its prediction.
        ahead = self.prior_mean + last_sd * (np.vecdot(last[:, :-1], means) - last[:, -1])
        doubt = np.hypot(1, np.linalg.norm(np.vecmat(last[:, :-1], roots), axis=1))
        return (
            Regressions(special.log_softmax(logs), shape, scales, means, roots),
            special.logsumexp(logs) - (self._y.sum() if self.log else 0),
            np.array([ahead, last_sd * doubt * np.sqrt(scales / shape)]),
        )

    @property
    def _prior_centre(self) -> Array:
        return self.prior_mean * (np.arange(self._design.shape[1]) == TERMS.index("level"))

    def to_pymc(self) -> pm.Model:
        import pymc as pm
        import pytensor.tensor as pt

        rows, options = self.positions, self._accounts
        with pm.Model(coords=self._axes().get("coords")) as model:
            account = pm.Categorical("account", p=np.exp([each.log_prior for each in options]))
            a, b = pm.Data("prior_shape", self.prior_shape), pm.Data("prior_scale", self.prior_scale)
            variance = pm.InverseGamma("variance", alpha=a, beta=b)
            sd = pm.Data("prior_sd", self.prior_sd) * pt.sqrt(variance * a / b)
            effect = pm.Normal("effect", 0, sd)
            level = pm.Normal("level", pm.Data("prior_mean", self.prior_mean), sd)
            which = pt.clip(account, 0, len(options) - 1)
            slope = (
                pm.Normal("slope", 0, SLOPE * sd)
                * pt.as_tensor([1.0 * each.trend for each in options])[which]
            )
            since = self._clock[rows] - self._clock[self.first_row]
            mean = level + effect * (rows >= self.first_row) + slope * since
            if self.season:
                seasonal = pm.Normal("seasonal", 0, sd, dims="phase")
                mean += pt.concatenate([seasonal, -seasonal.sum(keepdims=True)])[rows % self.season]
            pm.CustomDist(
                self.outcome,
                mean,
                pt.sqrt(variance),
                which,
                logp=partial(state_space.log_density, options, rows, self.log),
                random=partial(state_space.simulate, options, rows, self.log),
                signature="(n),(),()->(n)",
                observed=pm.Data("x_data", self.present),
            )
        return model

    def prior_distribution(self) -> Joint:
        logs = np.array([each.log_prior for each in self._accounts])
        each = (
            np.array([value] * logs.size)
            for value in (self.prior_scale, self._prior_centre, np.diag(self._prior_spread))
        )
        fits = Regressions(logs, self.prior_shape, *each)
        return Joint(fits.factors(), marginals=fits.marginals(), **self._axes())

    def _fitted(self, values: Values) -> Array:
        """Return the mean of each draw at each row of the design."""
        coefficients = np.column_stack([values[name] for name in TERMS if name in values])
        trends = np.array([each.trend for each in self._accounts])
        coefficients[:, TERMS.index("slope")] *= trends[values["account"].astype(np.intp)]
        return coefficients @ self._design.T

    def likelihood(self, values: Values) -> Distribution:
        """Return the distribution of each observation given the earlier ones."""
        left, rows = self._y - self._fitted(values)[:, :-1], self.positions
        loc, sd = np.zeros((len(left), self.observed.size)), np.ones((len(left), self.observed.size))
        for i in np.unique(values["account"]):
            these = np.flatnonzero(values["account"] == i)
            whitened, sds = self._accounts[int(i)].whitened(left[these].T, rows)
            loc[these[:, None], rows], sd[these[:, None], rows] = self._y - whitened.T * sds, sds
        return (LogNormalValue if self.log else Normal)(loc, sd * np.sqrt(values["variance"])[:, None])

    def replicate(self, values: Values, rng: np.random.Generator) -> Array:
        data = np.full((len(values["account"]), self.observed.size), np.nan)
        given = self._fitted(values)[:, :-1], np.sqrt(values["variance"]), values["account"]
        data[:, self.positions] = state_space.simulate(
            self._accounts, self.positions, self.log, *given, rng=rng
        )
        return data

    def with_observed(self, observed: Array) -> Self:
        other = self.replace(x=observed, counts=None, exposure=None, successes=None, trials=None)
        other._set(_accounts=self._accounts)
        return other

    def residuals(self, data: Array) -> Array | None:
        design, left = self._design[:-1], np.full(data.shape, np.nan)
        values = (np.log(data) if self.log else data)[:, self.positions]
        left[:, self.positions] = values - values @ np.linalg.pinv(design).T @ design.T
        return left if len(design) > design.shape[1] + 2 else None

    def answers(self, posterior: InterventionPosterior) -> Iterator[Answer]:
        def following(values: Values, rng: np.random.Generator) -> Array:
            fitted, rows = self._fitted(values), np.append(self.positions, self.observed.size)
            left, sd = state_space.forecast(self._accounts, rows, values["account"], self._y - fitted[:, :-1])
            new = rng.normal(fitted[:, -1] + left, sd * np.sqrt(values["variance"]))
            return np.exp(new) if self.log else new

        if self.rates:
            yield Unchecked("each row's estimate and precision, and the Normal approximation to them")
        else:
            yield Derived("the predictive distribution", posterior.predictive(), following)
        yield Expectation("prob_increase", posterior.prob_increase, lambda values, _: values["effect"] > 0)
        if self.log or self.rates:
            yield Derived("the ratio", posterior.ratio, lambda values, _: np.exp(values["effect"]))
        table, chances = posterior.weights, posterior["account"].pdf(np.arange(len(self._accounts)))
        names = np.array([listed(each.rivals) or "independent noise" for each in self._accounts])
        totals = np.array([chances[names == name].sum() for name in table["explanation"]])
        yield Recomputed("each explanation's probability", 1 + table["probability"], 1 + totals)
        yield Unchecked(
            "the suspected outliers, which are chosen from the data, "
            "the effect under each explanation, and any "
            "change of slope"
        )

    def describe_prior(self) -> str:
        return (
            f"variance ~ InverseGamma({self.prior_shape:.6g}, scale {self.prior_scale:.6g}); effect, "
            f"level less {prose(self.prior_mean)}, {1 / SLOPE:g} x slope and any phases ~ Normal(0, sd "
            f"{self.prior_sd:.6g} x sqrt(variance / {self.prior_scale / self.prior_shape:.6g}))"
            f"{self._scaled_note()}"
        )
