"""The harness of `make soak`. tests/inprocess has what `audit` finds."""

import shutil

import pytest

from tests.chaos.storm import Storm


@pytest.mark.skipif(not shutil.which("flock"), reason="its agent needs flock")
@pytest.mark.soak
def test_a_short_storm_breaks_no_rule(project):
    storm = Storm(project, seed=1)
    assert storm.run(2) == {}
    assert storm.faults.total() == 2
