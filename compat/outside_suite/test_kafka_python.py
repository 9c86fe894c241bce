"""Whatever of kafka-python's integration suite passes on Kafka passes on kbroker."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from compat.harness.broker_process import HOST
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.real_kafka import RealKafka
from compat.outside_suite.kafka_python import BROKER_SETTINGS, run_suite

pytestmark = pytest.mark.timeout(900)

# A fault in the set-up that failed most tests on both brokers must not count as agreement.
FEWEST_PASSES_ON_KAFKA = 50

_AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": True,
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """On Kafka and on kbroker. The suite mostly waits, so the two run side by side."""
    folder = tmp_path_factory.mktemp("kafka-python")

    def run(broker):
        with broker:
            outcomes = run_suite(broker, folder / broker.name)
            assert "Traceback" not in broker.log()
            return outcomes

    # One test expects `advertised.listeners` to have been set, as it is for Kafka.
    ours = KbrokerProcess(BROKER_SETTINGS | _AUTHORIZER, arguments=["--advertise", f"{HOST}:0"])
    brokers = RealKafka(BROKER_SETTINGS | _AUTHORIZER), ours
    with ThreadPoolExecutor() as threads:
        return list(threads.map(run, brokers))


def passed(outcomes):
    return {name for name, outcome in outcomes.items() if outcome.status == "passed"}


def failed(outcomes):
    return {name for name, outcome in outcomes.items() if outcome.status in ("failure", "error")}


def test_what_passes_on_kafka_passes_here(outcomes):
    kafka, ours = outcomes
    print(f"Of {len(kafka)}: {len(passed(kafka))} pass on Kafka, {len(passed(ours))} on kbroker.")
    assert len(passed(kafka)) >= FEWEST_PASSES_ON_KAFKA, kafka
    # A failure on both is no agreement either: it means a setting that the test needs is missing.
    lost = sorted((passed(kafka) - passed(ours)) | failed(ours))
    assert not lost, "\n\n".join(
        f"{name} (on Kafka: {kafka[name].status}):\n{ours[name].detail}" for name in lost
    )
