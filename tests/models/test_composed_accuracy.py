import pytest

from tests.oracles.composed import MAKERS, TOLERANCE, errors


@pytest.mark.parametrize("name", MAKERS)
def test_evidences_over_arms_and_classes_match_high_precision(name):
    found = errors(name, 10)
    assert len(found) == 10
    assert max(found) <= TOLERANCE
