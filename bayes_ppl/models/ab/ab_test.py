"""Which of several arms has the best success rate."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.alignment import arranged
from bayes_ppl.core.answers import Answer, Derived
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.discrete import BetaBinomialCount, Binomial
from bayes_ppl.models.ab import answers, rows
from bayes_ppl.models.ab.batches import BatchesModel
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.ab.ranking import valued
from bayes_ppl.models.ab.ranking.comparison import Comparison
from bayes_ppl.models.conjugate.proportions.beta_prior import update
from bayes_ppl.numerics.special import log_beta_binomial, log_binomial

if TYPE_CHECKING:
    import pymc as pm

#: Beyond these, rounding the rates alone would cost the stated accuracy.
MOST_TRIALS, LEAST_PRIOR = 1e14, 1e-6
#: The values of more arms are left to the table.
_MOST_LISTED = 6


def _shape(name: str, value: Any) -> float | Array:
    """Return one shape of the Beta prior, or one for each arm."""
    if type(value) in (int, float) and LEAST_PRIOR <= value <= MOST_TRIALS:
        return float(value)
    shapes = inputs.positives(name, value) if np.ndim(value) else np.asarray(inputs.positive(name, value))
    within = (shapes >= LEAST_PRIOR) & (shapes <= MOST_TRIALS)
    inputs.require(name, shapes, within, f"lie between {LEAST_PRIOR:g} and {MOST_TRIALS:g}")
    return shapes.item() if shapes.size == 1 else shapes


class ABTest(BatchesModel):
    """Success rates of two or more arms, with independent Beta priors.

    Parameters
    ----------
    successes, trials : array_like
        The counts of each arm, or of each row of a table of batches. Without ``trials``, ``successes`` is
        one 0/1 outcome for each user, and the model keeps only the counts.
    arms : array_like, optional
        The arm of each row. Arms keep their order of appearance, but those of raw outcomes are sorted.
    strata : array_like, optional
        The batch, day or segment of each row. Each then has its own rate in each arm, and the arms are
        compared on one weighted mean of these. Left out, an arm's rows are pooled where that is safe.
    value : float, array_like or mapping, optional
        What one success is worth in each arm, such as its price. Arms are then compared on value per trial.
    split : array_like or mapping, optional
        The intended share of traffic in each arm. If the trials contradict it, no winner is named.
    alpha, beta : float or array_like
        The Beta prior's shapes: one for all arms, or one for each.

    Examples
    --------
    >>> posterior = ABTest(successes=[45, 62], trials=[400, 420]).solve()
    >>> posterior.prob_best.round(4), posterior.expected_loss.round(4)
    (array([0.0686, 0.9314]), array([0.0356, 0.0007]))
    >>> [round(end, 4) for end in posterior.lift("B").interval(0.95)]
    [-0.0112, 0.081]
    >>> ABTest(successes=[1, 0, 1, 1], arms=["y", "x", "x", "y"]).successes
    array([1., 2.])
    """

    successes: Column = field("data", "column", None, "the successes, or raw 0/1 outcomes")
    trials: Column = field("data", "column", inputs.counts, "the trials; omit for raw outcomes", default=None)
    value: Column = field(
        "setting",
        "column",
        inputs.positives,
        "what a success is worth in each arm",
        default=None,
        axes=("arm",),
    )
    alpha: Any = field("prior", "number", _shape, "the Beta prior's successes", default=1.0, axes=("arm",))
    beta: Any = field("prior", "number", _shape, "the Beta prior's failures", default=1.0, axes=("arm",))

    outcome = "successes"
    metric = "rate"
    _alternative_priors: ClassVar = {"Beta(0.5, 0.5)": {"alpha": 0.5, "beta": 0.5}, "Beta(1, 1)": {}}
    equations = (
        r"\theta_j \sim \mathrm{Beta}(\alpha, \beta)",
        r"k_j \mid \theta_j \sim \mathrm{Binomial}(n_j, \theta_j)",
    )

    def _settle(self) -> None:
        if self.trials is None:
            given = {"successes": self.successes, "arms": self.arms, "strata": self.strata}
            self._set(**_as_counts(**given), _raw=rows.sample(**given))
        else:
            self._set(successes=_checked(self.successes, self.trials))
        self._code_arms(len(self.trials))
        self._sum_rows("successes", "trials")
        self.successes.flags.writeable = self.trials.flags.writeable = False
        if self.value is not None:
            value = inputs.one_for_each("value", self.value, len(self.names), "arms")
            self._set(value=value, metric="value per trial")
        self._arrange()
        totals = self.trials if self._one_row_each else self._cells.by_arm(self.trials)
        if (most := max(totals.tolist())) > MOST_TRIALS:
            raise InputError(f"trials must be at most {MOST_TRIALS:g} in each arm; got {most:.15g}.")
        for name, shape in (("alpha", self.alpha), ("beta", self.beta)):
            if type(shape) is not float and len(shape) != (arms := len(self.names)):
                raise InputError(f"{name} must be one number or {arms}, one an arm; got {len(shape)}.")
        if self.rope and self.rope >= 1 and self.value is None:
            raise InputError(f"rope must be a difference of rates, below 1; got rope={self.rope:.15g}.")

    @classmethod
    def example(cls) -> Self:
        return cls(successes=[45, 62, 51], trials=[400, 420, 380], alpha=2, beta=9)

    @property
    def _sizes(self) -> Array:
        return self.trials

    def _totals(self, data: Array) -> Array:
        return data if self.value is None else data * self.value[self._cells.arm_of_row]

    def _unit_variance(self) -> float:
        rate = self.successes.sum() / max(self.trials.sum(), 1)
        return rate * (1 - rate) * (1 if self.value is None else np.mean(self.value**2))

    def _prior(self) -> tuple[Any, Any]:
        """Return the shapes of each cell's prior."""
        if not self._cells.strata:
            return self.alpha, self.beta
        share = self._cells.prior_share
        return np.reshape(self.alpha, (-1, 1)) * share, np.reshape(self.beta, (-1, 1)) * share

    def solve(self) -> ArmsPosterior:
        """Return the posterior: independently, ``theta_j | k ~ Beta(alpha + k_j, beta + n_j - k_j)``.

        Its ``predictive(trials=1)`` is the distribution of each arm's successes in that many new trials. With
        strata, both have a row for each arm and a column for each stratum.
        """
        cells, prior = self._cells, self._prior()
        total: Any = np.asarray if self._one_row_each else cells.sums
        k, n = total(self.successes), total(self.trials)
        a, b = update(*prior, k, n - k)

        def log_evidence() -> float:
            total = log_beta_binomial(k, n, *prior).sum()
            if not self._one_row_each:
                # Given a cell's total, how its successes fall into rows does not depend on the rate.
                p, q = a / (a + b), b / (a + b)
                each = log_binomial(self.successes, self.trials, *cells.spread(np.array([p, q])))
                total += each.sum() - log_binomial(k, n, p, q).sum()
            return total

        def predictive(trials: Any = 1) -> BetaBinomialCount:
            trials = inputs.counts("trials", arranged("trials", trials, [self.names], "arms"))
            if len(trials) != 1:
                inputs.same_length(trials=trials, arms=self.names)
            return BetaBinomialCount((trials * np.ones(cells.shape).T).T, a, b)

        theta = Beta(a, b)
        return ArmsPosterior(
            self,
            {"theta": theta},
            self._compare(theta) if self.value is None else self._compare_values(theta),
            log_evidence=log_evidence,
            predictive=predictive,
            dims={"theta": list(cells.coords)} | ({"successes": ["arm"]} if self._one_row_each else {}),
            coords=cells.coords,
        )

    def _compare_values(self, theta: Beta) -> Comparison:
        cells = self._cells
        if not cells.strata and len(cells.arms) <= valued.MOST_ARMS:
            return valued.ValuedComparison(theta.alpha, theta.beta, self.value)
        weights = cells.weights if cells.strata else np.ones(1)

        def draw(size: int, rng: np.random.Generator) -> Array:
            rates = theta.draw(rng, (size, *cells.shape)).reshape(size, len(cells.arms), -1)
            return rates @ weights * self.value

        return self._monte_carlo(draw)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords=self._cells.coords) as model:
            alpha, beta = pm.Data("alpha", self.alpha), pm.Data("beta", self.beta)
            if self._cells.strata:
                share = answers.pymc_prior_share(self, self.trials)
                alpha, beta = alpha.reshape((-1, 1)) * share, beta.reshape((-1, 1)) * share
            theta = pm.Beta("theta", alpha=alpha, beta=beta, **answers.pymc_cells(self))
            trials = pm.Data("trials", self.trials).astype("int64")
            successes, dims = pm.Data("successes_data", self.successes), "arm" if self._one_row_each else None
            pm.Binomial(
                "successes", n=trials, p=theta[answers.pymc_rows(self)], observed=successes, dims=dims
            )
        return model

    def _metric_of(self, values: Values, rng: np.random.Generator) -> Array:
        rates = answers.over_strata(self, values["theta"], self.trials)
        return rates if self.value is None else rates * self.value

    def _new_data(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.binomial(1, values["theta"])

    def answers(self, posterior: Any) -> Iterator[Answer]:
        yield from super().answers(posterior)
        many = posterior.predictive(trials=1000)
        yield Derived(
            "the successes in 1,000 new trials", many, lambda v, rng: rng.binomial(1000, v["theta"])
        )
        if self._raw:
            counted = _as_counts(**self._raw) if len(self._raw["arms"]) < self.trials.sum() else self.fields()
            table = np.column_stack([counted["successes"], counted["trials"]])
            yield answers.recount(self._raw, "successes", counted, table, lambda each: [sum(each), len(each)])

    def prior_distribution(self) -> Joint:
        theta = Beta(*(shape * np.ones(self._cells.shape) for shape in self._prior()))
        return Joint(**self._cells.joint(theta=theta))

    def describe_prior(self) -> str:
        if type(self.alpha) is type(self.beta) is float:
            return f"theta ~ Beta({self.alpha:.12g}, {self.beta:.12g}) in each arm{self._strata_note()}"
        return f"theta ~ {Beta(self.alpha, self.beta)}, arm by arm{self._strata_note()}"

    def likelihood(self, values: Values) -> Binomial:
        return Binomial(self.trials, self._cells.spread(values["theta"]))

    def _extended(self, data: Mapping[str, Any]) -> Self:
        if data.get("trials") is None:
            data = _as_counts(data["successes"], data.get("arms"), data.get("strata"))
        trials = inputs.counts("trials", data["trials"])
        return self._with_rows(data, successes=_checked(data["successes"], trials), trials=trials)

    @np.errstate(invalid="ignore")
    def maximum_likelihood(self) -> dict[str, Array]:
        return {"theta": self._cells.sums(self.successes) / self._cells.sums(self.trials)}

    def observed_metric(self) -> Array | None:
        return self._observed_metric() if np.all(self.alpha <= 1) and np.all(self.beta <= 1) else None

    def wins_on_prior_worth(self, leader: int) -> bool:
        """A prior success is worth its arm's value, so the lead must hold where all are worth the least."""
        if self.value is None or self.observed_metric() is None:
            return False
        even = np.maximum(self.alpha * self.value.min() / self.value, LEAST_PRIOR)
        return bool(self.replace(alpha=even).solve().prob_best[leader] < self.threshold)

    def tally(self) -> dict[str, Any]:
        counts = {
            name: self._cells.by_arm(getattr(self, name)).astype(int) for name in ("successes", "trials")
        }
        if self.value is None:
            return counts | self._means("rate")
        return counts | {"value": self.value} | self._means("value_per_trial")

    def remarks(self) -> list[str]:
        if self.value is None or len(self.names) > _MOST_LISTED:
            return super().remarks()
        each = (f"{value:.6g} in {arm}" for arm, value in zip(self.names, self.value, strict=True))
        return [f"A success is worth {', '.join(each)}.", *super().remarks()]

    def statistics(self) -> dict[str, Statistic]:
        overall = {"overall rate": lambda data: data.sum(axis=1) / max(self.trials.sum(), 1)}
        return overall | self._batch_statistics()


def _checked(successes: Any, trials: Array) -> Array:
    successes = inputs.counts("successes", successes)
    inputs.same_length(successes=successes, trials=trials)
    inputs.successes_within_trials(successes, trials)
    return successes


def _as_counts(successes: Any, arms: Any, strata: Any = None) -> dict[str, Any]:
    if arms is None:
        raise InputError("give trials, or arms with one label for each 0/1 outcome; got neither.")
    return rows.count_outcomes(successes, arms, strata)
