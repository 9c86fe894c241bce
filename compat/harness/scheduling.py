"""Which tests share a pytest-xdist worker, and which start first."""

from pathlib import Path

import pytest

_COMPAT = Path(__file__).parents[1]
# A worker starts each of these once, at a cost, so one worker gets all the tests that use it.
_SHARED_FIXTURES = "spark", "real_kafka", "judge"
# So that no worker begins a long group while the others run out of work.
_LONGEST_FIRST = (
    "spark",
    "behaviour/test_scenarios",
    "cluster/test_schedules",
    "test_install",
    "spark/test_session_start",
    "spark/test_demo",
    "tools/test_administration",
    "cluster/test_on_etcd",
    "cluster/test_membership",
    "outside_suite/test_kafka_python",
    "exactly_once/test_kills",
    "queues/test_kills",
    "clients/test_go_and_node",
    "ecosystem/test_streams",
    "ecosystem/test_connect",
    "ecosystem/test_mirror_maker",
)


@pytest.hookimpl(tryfirst=True)  # pytest-xdist reads the marks in the same hook.
def pytest_collection_modifyitems(items):
    groups = {item: _group(item) for item in items if item.path.is_relative_to(_COMPAT)}
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))
    ranks = {group: rank for rank, group in enumerate(_LONGEST_FIRST)}
    items.sort(key=lambda item: ranks.get(groups.get(item), len(ranks)))


def _group(item):
    """Any other test stays with its file, whose tests often share a broker."""
    shared = (name for name in _SHARED_FIXTURES if name in item.fixturenames)
    return next(shared, str(item.path.relative_to(_COMPAT).with_suffix("")))
