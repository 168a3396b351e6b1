"""A user's own model saves and loads, whether or not it is registered."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.core import inputs
from bayes_ppl.core.fields import field
from bayes_ppl.core.joint import Joint
from bayes_ppl.distributions import Gamma
from bayes_ppl.io.checking import gather
from bayes_ppl.io.results.folder import write_folder
from bayes_ppl.io.results.saved import result_files
from bayes_ppl.models import registry

RELEASED = Path(__file__).parent / "stored" / "released" / "own-model"
TRUTH = stats.gamma(4, scale=1 / 4.2)


class Waiting(bp.Model):
    """Exponential waiting times, with an exponential prior on their rate."""

    x: np.ndarray = field("data", "column", inputs.positives, "the waiting times")
    prior_rate: float = field("prior", "number", inputs.positive, "the prior's rate", default=1.0)

    outcome = "x"
    equations = (r"\lambda \sim \mathrm{Exponential}(b)",)

    @classmethod
    def example(cls):
        return cls(x=[0.5, 1.5, 0.2], prior_rate=2)

    def solve(self):
        n, rate = len(self.x), self.prior_rate + self.x.sum()
        evidence = np.log(self.prior_rate) + np.log(np.arange(1, n + 1)).sum() - (n + 1) * np.log(rate)
        return bp.Posterior(self, {"rate": Gamma(n + 1, rate)}, log_evidence=evidence)

    def to_pymc(self):
        pytest.fail("loading needs no PyMC model")

    def prior_distribution(self):
        return Joint({"rate": Gamma(1.0, self.prior_rate)})

    def likelihood(self, values):
        return Gamma(1.0, values["rate"][:, None])

    def describe_prior(self):
        return f"rate ~ Exponential(rate {self.prior_rate:g})"


@pytest.fixture(autouse=True)
def _empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture(params=["today", "released"])
def saved(request, tmp_path):
    if request.param == "released":
        return RELEASED
    return write_folder(tmp_path / "saved", result_files(gather(Waiting.example(), 0)))


def assert_has_its_numbers(record):
    assert (record.model.name, record.model.prior_rate, list(record.model.x)) == (
        "waiting",
        2,
        [0.5, 1.5, 0.2],
    )
    assert record.exact["rate"].mean() == pytest.approx(TRUTH.mean())
    assert record.exact.summary(0.9)["upper"][0] == pytest.approx(TRUTH.ppf(0.95))
    assert record.exact.log_evidence == pytest.approx(np.log(2 * 6 / 4.2**4))
    assert repr(record.exact) == repr(Waiting.example().with_headings(**record.model.headings).solve())


def test_a_registered_model_loads_as_itself(saved):
    bp.models.register(Waiting)
    record = bp.load(saved)
    assert_has_its_numbers(record)
    assert type(record.model) is Waiting
    assert record.exact.sample(8, seed=0)["posterior"]["rate"].size == 8


def test_an_unregistered_model_opens_with_its_numbers_redraws_and_can_be_registered_later(saved, tmp_path):
    record = bp.load(saved)
    assert_has_its_numbers(record)
    with pytest.raises(bp.InputError, match=r"bp\.models\.register"):
        record.model.solve()
    again = record.save(tmp_path / "again")
    assert "rate ~ Exponential(rate 2)" in (again / "report.html").read_text()
    assert_has_its_numbers(bp.load(again))
    bp.models.register(Waiting)
    assert type(bp.load(again).model) is Waiting


def test_a_model_whose_code_has_changed_keeps_the_saved_numbers(tmp_path):
    class Changed(Waiting):
        name = "waiting"

        def solve(self):
            return bp.Posterior(self, {"rate": Gamma(1.0, 1.0)}, log_evidence=0)

    folder = write_folder(tmp_path, result_files(gather(Waiting.example(), 0, ())))
    bp.models.register(Changed)
    record = bp.load(folder)
    assert_has_its_numbers(record)
    assert "numbers that were saved" in record.notes[-1]


def test_a_namesake_of_a_catalogue_model_is_not_taken_for_it(tmp_path):
    class GammaExponential(Waiting):
        pass

    record = bp.load(write_folder(tmp_path, result_files(gather(GammaExponential.example(), 0, ()))))
    assert (record.exact["rate"].mean(), record.notes) == (pytest.approx(TRUTH.mean()), ())


def test_a_study_names_a_registered_model(tmp_path):
    (tmp_path / "waits.csv").write_text("wait\n0.5\n1.5\n0.2\n")
    (tmp_path / "study.toml").write_text(
        'version = 1\nmodel = "waiting"\ndata = "waits.csv"\nchecks = ["ppc", "sensitivity"]\n'
        'columns.x = "wait"\nfields.prior_rate = 2'
    )
    bp.models.register(Waiting)
    record = bp.load(bp.read_study(tmp_path).run().save(tmp_path / "out"))
    assert_has_its_numbers(record)
    assert record.ppc.fits
