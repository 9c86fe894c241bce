"""No acknowledged record or commit is lost, and replicas end alike, whatever fails and when."""

import pytest

from compat.cluster.schedule import Schedule
from tests.faults.scale import SCALE
from tests.history.checker import transactions_of
from tests.history.worker import CLIENTS


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", range(SCALE))
def test_a_cluster_loses_nothing(tmp_path, seed):
    with Schedule(tmp_path, seed, client=list(CLIENTS)[seed % len(CLIENTS)]) as schedule:
        schedule.start()
        schedule.run()
        assert schedule.finish() == []
        assert [str(finding) for finding in schedule.load.check()] == []
        outcomes = [each.outcome for each in transactions_of(schedule.load.histories).values()]
        assert outcomes.count("committed") > 50
        assert "aborted" in outcomes
        for broker in schedule.cluster.nodes.values():
            assert "Traceback" not in broker.log()
            assert " ERROR " not in broker.log()
