import os

import pytest

from compat.harness.broker_group import BrokerGroup
from compat.harness.broker_process import BrokerProcess
from compat.harness.packages import git_url, pure_wheel, wheel  # noqa: F401
from compat.harness.real_kafka import ShortLivedKafka
from compat.harness.scheduling import pytest_collection_modifyitems  # noqa: F401
from tests.support.compiled import require_compiled

# A test's Spark ends before the optimising compiler has paid for itself.
os.environ.setdefault(
    "SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
)


@pytest.fixture(scope="session", autouse=True)
def compiled_in_ci():
    """CI must judge the form that is shipped."""
    if os.environ.get("CI") == "true":
        require_compiled()


@pytest.fixture(scope="session")
def real_kafka():
    """One Kafka for each worker, as it is slow to start: give topics and groups unique names."""
    with ShortLivedKafka({"group.initial.rebalance.delay.ms": 0}) as kafka:
        yield kafka


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show, with a failure, the log of each broker process that the test had as a fixture."""
    report = yield
    if report.failed:
        for name, fixture in getattr(item, "funcargs", {}).items():
            if isinstance(fixture, BrokerProcess | BrokerGroup):
                report.sections.append((f"{name}'s log", fixture.log_tail()))
    return report
