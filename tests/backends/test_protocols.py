"""Models and samplers that are not PyMC's, through the public protocols."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl import backends

COUNTS = np.array([3, 5, 4, 6])
RIGHT, WRONG = {"rate": stats.gamma(20, scale=1 / 5)}, {"rate": stats.gamma(20, scale=1 / 4)}
PACKAGE = Path(bp.__file__).parent


class Plain:
    def __init__(self):
        self.shapes = {"rate": ()}

    def log_density(self, values):
        rate = values["rate"]
        return stats.gamma.logpdf(rate, 2) + stats.poisson.logpmf(COUNTS, rate[:, None]).sum(axis=1)

    def simulate(self, rng):
        rate = rng.gamma(2)
        return {"rate": rate}, rng.poisson(rate, 4)


def in_pymc(counts=COUNTS):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", alpha=2, beta=1), observed=pm.Data("counts", counts))
    return model


def test_a_density_in_scipy_gets_the_same_diagnosis_and_never_loads_pymc():
    script = """
import sys, bayes_ppl as bp
from scipy import stats

class Counts(bp.LogDensity):
    shapes = {"rate": ()}
    supports = {"rate": bp.Support(lower=0)}

    def log_density(self, values):
        rate = values["rate"]
        return stats.gamma.logpdf(rate, 2) + stats.poisson.logpmf([3, 5, 4, 6], rate[:, None]).sum(axis=1)

result = bp.verify(Counts(), {"rate": stats.gamma(20, scale=1 / 4)}, seed=0)
assert not {"pymc", "pytensor", "nutpie"} & set(sys.modules)
print(result.headline, result.reasons[0])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    expected = bp.verify(in_pymc(), WRONG, sample=False, seed=0)
    assert done.stdout.strip() == f"disagree (formula) {expected.reasons[0]}", done.stderr


def test_a_density_need_not_subclass_the_protocol_and_implies_the_same_evidence():
    ours, theirs = (bp.verify(model, RIGHT, sample=False, seed=0) for model in (Plain(), in_pymc()))
    assert ours.verdict == "agree"
    assert ours.log_evidence == pytest.approx(theirs.log_evidence, abs=1e-10)


def test_a_density_is_never_asked_about_points_outside_its_stated_support():
    class Guarded(Plain):
        def log_density(self, values):
            assert (values["rate"] >= 0).all()
            return super().log_density(values)

    model = Guarded()
    model.supports = {"rate": bp.Support(lower=0)}
    assert bp.verify(model, RIGHT, seed=0).verdict == "agree"


def test_a_density_that_sums_over_its_points_is_refused():
    class Summed(Plain):
        def log_density(self, values):
            return super().log_density(values).sum()

    with pytest.raises(bp.InputError, match="one number for each"):
        bp.verify(Summed(), RIGHT, seed=0)


@pytest.mark.parametrize(("scale", "headline"), [(1 / 5, "agree"), (1 / 4, "disagree (sampler)")])
def test_a_sampler_of_ones_own_is_judged(scale, headline):
    class Direct(bp.Sampler):
        def sample(self, draws, chains, rng):
            return bp.Run({"rate": rng.gamma(20, scale, (chains, draws))})

    assert bp.verify(Plain(), RIGHT, sampler=Direct(), seed=0).headline == headline


@pytest.mark.parametrize(("prior_rate", "verdict"), [(1, "agree"), (0, "disagree")])
def test_a_simulator_of_ones_own_calibrates_a_posterior_function(prior_rate, verdict):
    def posterior(counts, draws, rng):
        return {"rate": rng.gamma(2 + counts.sum(), 1 / (prior_rate + 4), draws)}

    assert bp.sbc(Plain(), posterior, simulations=500, seed=0, workers=1).verdict == verdict


def test_densities_that_share_compiled_code_keep_their_own_data():
    first, second = (backends.log_density(in_pymc(counts)) for counts in (COUNTS, COUNTS + 9))
    point = {"rate": np.array([2.5])}
    assert second.log_density(point) != first.log_density(point) == pytest.approx(Plain().log_density(point))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def test_pymcs_private_names_sit_in_one_file():
    private = ("pymc.logprob", "pymc.pytensorf", "pymc.printing")
    users = {
        path.name
        for path in PACKAGE.rglob("*.py")
        for name in imports(path)
        if name.startswith(private) or (name.startswith("pymc") and "._" in name)
    }
    assert users == {"internals.py"}


def plain(**members):
    return type("Changed", (Plain,), members)()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"supports": {"rat": bp.Support(lower=0)}}, "supports must"),
        ({"supports": {"rate": (0, np.inf)}}, "supports must"),
        ({"supports": {"rate": bp.Support(0, None)}}, "supports must"),
        ({"supports": {"rate": bp.Support(5, 0)}}, "supports must"),
        ({"supports": {"rate": bp.Support(np.zeros(3))}}, "supports must"),
        ({"dims": {"rate": ("group",)}}, "dims must"),
        ({"draw_prior": lambda self, size, rng: {"rate": rng.gamma(2)}}, "draw_prior"),
    ],
)
def test_a_density_that_is_declared_wrongly_is_refused(members, message):
    with pytest.raises(bp.InputError, match=message):
        bp.verify(plain(**members), RIGHT, seed=0)


@pytest.mark.parametrize("drawn", [(COUNTS, {"rate": 1.0}), {"rate": 1.0}, ({"rate": np.ones(2)}, COUNTS)])
def test_a_simulator_that_returns_something_else_is_refused(drawn):
    with pytest.raises(bp.InputError, match="simulate must return"):
        backends.simulator(plain(simulate=lambda self, rng: drawn))


def test_a_run_may_hold_lists_but_its_statistics_must_follow_the_draws():
    class Listed(bp.Sampler):
        def sample(self, draws, chains, rng):
            values = {"rate": rng.gamma(20, 0.2, (chains, draws)).tolist()}
            return bp.Run(values, {"diverging": [[False] * draws] * chains})

    class Totalled(Listed):
        def sample(self, draws, chains, rng):
            return bp.Run(super().sample(draws, chains, rng).values, {"diverging": 0})

    assert bp.verify(Plain(), RIGHT, sampler=Listed(), seed=0).verdict == "agree"
    for sampler, message in ((Totalled(), "an entry for each draw"), (Listed, "instance")):
        with pytest.raises(bp.InputError, match=message):
            bp.verify(Plain(), RIGHT, sampler=sampler, seed=0)


def test_quantities_are_refused_where_nothing_will_be_drawn():
    with pytest.raises(bp.InputError, match="quantities need draws"):
        bp.verify(Plain(), RIGHT, quantities={"square": lambda rate: rate**2})


@pytest.mark.parametrize(("mean", "dtype", "slip"), [(1e7, float, 1e-8), (14.0, np.float32, 0.01)])
def test_rounding_in_a_density_of_whole_numbers_is_no_fault_but_a_slip_is(mean, dtype, slip):
    class Thinned(bp.LogDensity):
        def __init__(self):
            self.shapes, self.supports = {"n": ()}, {"n": bp.Support(lower=0, discrete=True)}

        def log_density(self, values):
            n = values["n"]
            return (stats.poisson.logpmf(n, mean) + stats.binom.logpmf(mean / 2, n, 0.5)).astype(dtype)

    claims = ({"n": stats.poisson(mean / 2 * (1 + by), loc=mean / 2)} for by in (0, slip))
    assert [bp.verify(Thinned(), claim, seed=0).verdict for claim in claims] == ["agree", "disagree"]


def test_a_density_that_is_not_a_number_never_gets_agree():
    def beyond(edge, value):
        return plain(log_density=lambda _, x: np.where(x["rate"] > edge, value, Plain().log_density(x)))

    assert bp.verify(beyond(5, np.inf), RIGHT, seed=0).verdict == "disagree"
    assert "missing values" in bp.verify(beyond(0, np.nan), RIGHT, seed=0).reasons[0]
