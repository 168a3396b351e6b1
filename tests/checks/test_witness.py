"""``derive`` checks what the identity cannot: that a posterior's density integrates to 1."""

import pytest

import bayes_ppl as bp


def test_a_constant_that_the_density_and_the_evidence_both_miss_is_caught(monkeypatch):
    model = bp.DirichletMultinomial.example()
    exact = model.solve()
    log_density = exact.log_density
    assert not any("integrates" in phrase for phrase in bp.compare(model, sample=False, seed=0).not_checked)
    exact.log_evidence -= 1e-4
    monkeypatch.setattr(type(model), "solve", lambda _: exact)
    exact.log_density = lambda values: log_density(values) + 1e-4
    assert bp.compare(model, sample=False, seed=0, witness=False).verdict == "agree"
    (fault,) = bp.compare(model, sample=False, seed=0).faults
    assert "integrates to exp(0.0001)" in fault.message


@pytest.mark.parametrize("kind", [bp.HierarchicalBinomial, bp.HierarchicalNormal])
@pytest.mark.slow
def test_a_hierarchys_constant_is_checked(kind):
    result = bp.compare(kind.example(), sample=False, seed=0)
    assert result.verdict == "agree"
    assert any("normalising constant" in phrase and "derive" in phrase for phrase in result.checked)


def test_a_large_model_gets_a_witness_only_on_request():
    model = bp.GaussianMean(x=[0.0, 1.0] * 1500, noise_sd=1)
    assert any("witness=True" in phrase for phrase in bp.compare(model, sample=False, seed=0).not_checked)
    result = bp.compare(model, sample=False, seed=0, witness=True)
    assert result.derived_log_evidence == pytest.approx(model.solve().log_evidence, abs=1e-7)
