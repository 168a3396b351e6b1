"""Labels are coded alike whatever holds them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import bayes_ppl as bp
from bayes_ppl.core import inputs, labels

POOLS = {
    "few words": np.array(["b", "a", "c"]),
    "many words": np.array([f"w{i}" for i in range(300)]),
    "flags": np.array([True, False]),
    "narrow integers": np.arange(-128, 128, dtype=np.int8),
    "wide integers": np.arange(40) * 10**17,
    "huge unsigned": np.arange(40, dtype=np.uint64) + np.uint64(2**63),
    "whole floats": np.arange(-20.0, 20),
    "fractions": np.append(np.arange(40) / 4, [np.nan, np.inf]),
    "floats with gaps": np.array([1.0, np.nan, 2.0]),
}


@pytest.mark.parametrize("holder", [np.asarray, np.ndarray.tolist, pd.Series, pl.Series, xr.DataArray])
@pytest.mark.parametrize("pool", POOLS)
def test_codes_are_those_of_pandas(pool, holder, monkeypatch):
    monkeypatch.setattr(labels, "BLOCK", 300)
    values = np.random.default_rng(0).choice(POOLS[pool], 1000)
    codes, distinct = labels.factorize(holder(values))
    expected, uniques = pd.factorize(values)
    assert (codes.tolist(), distinct) == (expected.tolist(), uniques.tolist())


@pytest.mark.parametrize("gap", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "D")])
def test_every_kind_of_missing_label_is_refused_with_its_row(gap):
    with pytest.raises(bp.InputError, match=r"no missing label; got arms\[2\]"):
        labels.encode("arms", ["a", "b", gap])
    assert not any(map(labels.is_missing, ["", "nan", "None", 0, False, np.inf, (1, 2)]))


def test_a_masked_label_is_missing():
    assert labels.factorize(np.ma.array([3, 4, 3], mask=[0, 1, 0]))[0].tolist() == [0, -1, 0]


def test_repeated_labels_are_sorted_with_their_numbers_in_order():
    codes, names = labels.encode("arms", ["v10", "v2", "v10", "v1"], sort=True)
    assert (codes.tolist(), names) == ([2, 1, 2, 0], ("v1", "v2", "v10"))


def test_a_limit_is_on_the_product_and_cannot_overflow():
    inputs.within_limit({"draws": 10, "groups": 10}, most=100)
    with pytest.raises(bp.InputError, match="draws times groups must be at most 250,000,000; got 4,294"):
        inputs.within_limit({"draws": np.int64(2**32), "groups": np.int64(2**32)})
