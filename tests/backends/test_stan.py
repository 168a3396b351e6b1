import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import bayes_ppl as bp
from tests.oracles import ports

PROGRAM = Path(ports.__file__).with_name("stan") / "layout.stan"
WEIGHTS = np.arange(1.0, 13).reshape(2, 2, 3)
DATA = {"low": 1 / 3, "tops": [1.5, -2], "weights": WEIGHTS}


@pytest.mark.parametrize(("missing", "call"), [("cmdstanpy", "stan"), ("numpyro", "numpyro")])
def test_a_missing_language_names_the_command_that_installs_it(monkeypatch, missing, call):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match=rf"pip install 'bayes-ppl\[{call}\]'"):
        getattr(bp, f"from_{call}")("model")


@pytest.mark.stan
def test_a_missing_cmdstan_names_the_command_that_installs_it(monkeypatch, tmp_path):
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    with pytest.raises(ImportError, match="conda install -c conda-forge cmdstan"):
        bp.from_stan(PROGRAM, DATA)


@pytest.mark.stan
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("parameters { real x } model {}", "stanc says"),
        ("data { int n; }", "must have parameters"),
        ("parameters { unit_vector[3] x; }", "got a unit_vector"),
    ],
)
def test_a_program_that_cannot_serve_is_refused_before_it_is_compiled(tmp_path, source, message):
    (path := tmp_path / "my model.stan").write_text(source)
    with pytest.raises(bp.InputError, match=message):
        bp.from_stan(path)


@pytest.mark.stan
@pytest.mark.slow
class TestLayout:
    def points(self, free):
        rng = np.random.default_rng(0)
        size = len(free)
        return {
            "box": rng.uniform(1, 2, (size, 2, 2, 3)),
            "below": rng.uniform(-4, -3, (size, 2)),
            "free": np.array(free),
        }

    def test_arrays_bounds_and_gradients_keep_their_places(self, tmp_path):
        (path := tmp_path / "data.json").write_text(json.dumps(DATA | {"weights": WEIGHTS.tolist()}))
        model, x = pickle.loads(pickle.dumps(bp.from_stan(PROGRAM, path))), self.points([0.5, -1])
        assert model.shapes == {"box": (2, 2, 3), "below": (2,), "free": ()}
        bounds = [(support.lower, support.upper) for support in model.supports.values()]
        np.testing.assert_equal(bounds, [(1 / 3, 3), (-np.inf, [1.5, -2]), (-np.inf, np.inf)])
        expected = x["below"] @ [1, 2] - x["free"] ** 2 - (WEIGHTS * x["box"] ** 2).sum(axis=(1, 2, 3))
        np.testing.assert_allclose(model.log_density(x), expected, rtol=1e-13)
        slopes = model.gradient(x)
        np.testing.assert_allclose(slopes["box"], -2 * WEIGHTS * x["box"], rtol=1e-12)
        np.testing.assert_allclose(slopes["below"], [[1, 2], [1, 2]], rtol=1e-12)

    def test_a_rejection_is_no_error_but_a_bad_index_is(self):
        model = bp.from_stan(PROGRAM, DATA)
        with pytest.raises(bp.InputError, match="out of range"):
            model.log_density(self.points([0, -6]))
        assert np.isneginf(model.log_density(self.points([6, 0] * 10_000))).tolist() == [True, False] * 10_000

    def test_missing_data_are_named(self):
        with pytest.raises(bp.InputError, match="tops"):
            bp.from_stan(PROGRAM, {"low": 0})

    def test_it_cannot_simulate(self):
        with pytest.raises(bp.InputError, match="able to simulate"):
            bp.sbc(bp.from_stan(PROGRAM, DATA), engine=lambda data: {})


@pytest.mark.stan
@pytest.mark.sweep
def test_a_term_added_to_the_jacobian_is_kept(tmp_path):
    (path := tmp_path / "model.stan").write_text(
        "parameters { real log_rate; real<lower=1, upper=4> u; vector<upper=2>[2] v; }"
        "transformed parameters { real rate = exp(log_rate); jacobian += log_rate; }"
        "model { rate ~ gamma(3, 1); target += sum(v); }"
    )
    point = {"log_rate": np.array([0.5]), "u": np.array([1.5]), "v": np.array([[-3.0, 1.5]])}
    assert bp.from_stan(path).log_density(point) == pytest.approx([1.5 - np.exp(0.5) - np.log(2) - 1.5])


@pytest.mark.stan
@pytest.mark.sweep
def test_tied_parameters_keep_their_places(tmp_path):
    (path := tmp_path / "model.stan").write_text(
        "parameters { array[2] simplex[3] p; cov_matrix[2] S; cholesky_factor_corr[2] L;"
        "  sum_to_zero_vector[3] z; ordered[2] cuts; real<lower=0> sd; real<multiplier=sd> x; }"
        "model { target += p[2, 1] + S[1, 2] + L[2, 1] + z[3] + cuts[2] + x; }"
        "generated quantities { matrix[2, 2] R = L * L'; }"
    )
    model = bp.from_stan(path)
    constraints = [support.constraint for support in model.supports.values()]
    assert constraints == [
        "simplex",
        "positive-definite",
        "cholesky-correlation",
        "zero-sum",
        None,
        None,
        None,
    ]
    assert [model.supports[name].lower for name in ("cuts", "sd", "x")] == [-np.inf, 0, -np.inf]
    x = model.start(np.random.default_rng(0))
    expected = x["p"][1, 0] + x["S"][0, 1] + x["L"][1, 0] + x["z"][2] + x["cuts"][1] + x["x"]
    points = {name: np.stack([value] * 4) for name, value in x.items()}
    points["cuts"][1], points["z"][2], points["S"][3] = [1, 0], 1, [[1, 2], [2, 1]]
    assert model.log_density(points) == pytest.approx([expected, -np.inf, -np.inf, -np.inf])
    np.testing.assert_allclose(model.compute(points)["R"][0], x["L"] @ x["L"].T)
