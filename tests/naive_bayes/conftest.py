import pytest

from bayes_ppl.naive_bayes import blocks, labelled


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small inputs span enough blocks to use threads."""
    monkeypatch.setattr(blocks, "DENSE_CELLS", 2000)
    monkeypatch.setattr(blocks, "SPARSE_CELLS", 2000)
    monkeypatch.setattr(labelled, "DENSE_CELLS", 2000)
    monkeypatch.setattr(labelled, "SPARSE_CELLS", 2000)
