import numpy as np
import pandas as pd
import pytest

from bayes_ppl.core import labels

FORMS = {
    "NumPy text": lambda words, codes: words[codes],
    "strided text": lambda words, codes: np.repeat(words[codes], 2)[::2],
    "shared objects": lambda words, codes: words.astype(object)[codes],
    "equal objects": lambda words, codes: np.tile(words, 2).astype(object)[
        codes + len(words) * (codes[::-1] % 2)
    ],
    "fresh objects": lambda words, codes: pd.Series(words[codes].astype(object), dtype=object),
    "pandas text": lambda words, codes: pd.Series(words[codes], dtype="str"),
    "categories": lambda words, codes: pd.Series(pd.Categorical.from_codes(codes, [*words, "unused"])),
    "narrow numbers": lambda words, codes: pd.Series(codes - 3),
    "wide numbers": lambda words, codes: codes * 10**12,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [3, 12, 700])
def test_every_form_of_column_is_coded_as_a_dictionary_would(form, count, monkeypatch):
    monkeypatch.setattr(labels, "BLOCK", 2048)
    rng = np.random.default_rng(count)
    # Most labels first appear late in a block, and 700 are sure to collide in any short hash.
    codes = np.where(
        np.arange(20_000) % 2048 < 600, rng.integers(2, size=20_000), rng.integers(count, size=20_000)
    )
    column = FORMS[form](
        np.array([f"arm {each:x}" for each in rng.integers(2**20 * count, size=count)]), codes
    )
    found, distinct = labels.factorize(column)
    assert distinct == list(dict.fromkeys(column.tolist()))
    assert [distinct[code] for code in found] == column.tolist()


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_a_missing_label_late_in_a_long_column_is_located(dtype, monkeypatch):
    monkeypatch.setattr(labels, "BLOCK", 2048)
    column = pd.concat(
        [pd.Series(each, dtype=dtype) for each in (["a", "b"] * 9000, [None, "b"], ["a", "b"])]
    )
    with pytest.raises(labels.InputError, match=r"no missing label; got arms\[18000\]"):
        labels.encode("arms", column)


@pytest.mark.parametrize("count", [255, 256, 257])
@pytest.mark.parametrize("form", [list, lambda words: np.array(words, dtype=object)])
def test_labels_stay_apart_where_their_codes_outgrow_a_byte(count, form):
    column = form([f"ward {each}" for each in range(count)] * 3)
    codes, names = labels.encode("groups", column)
    assert len(names) == count
    assert [names[code] for code in codes] == list(column)
