"""Whatever of kafka-python's integration suite passes on Kafka passes on kbroker."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from compat.harness.broker_process import HOST
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.real_kafka import ShortLivedKafka
from compat.outside_suite.kafka_python import BROKER_SETTINGS, run_suite

pytestmark = pytest.mark.timeout(900)

# A fault in the set-up that failed most tests on both brokers must not count as agreement.
PASSES_ON_KAFKA = 55

_AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": True,
}


def outcomes_on(broker, folder):
    with broker:
        outcomes = run_suite(broker, folder / broker.name)
        assert "Traceback" not in broker.log()
        return outcomes


def kbroker():
    # One test expects `advertised.listeners` to have been set, as it is for Kafka.
    return KbrokerProcess(BROKER_SETTINGS | _AUTHORIZER, arguments=["--advertise", f"{HOST}:0"])


def passed(outcomes):
    return {name for name, outcome in outcomes.items() if outcome.status == "passed"}


def failed(outcomes):
    return {name for name, outcome in outcomes.items() if outcome.status in ("failure", "error")}


def test_nothing_fails_here(tmp_path):
    ours = outcomes_on(kbroker(), tmp_path)
    assert not failed(ours), "\n\n".join(f"{name}:\n{ours[name].detail}" for name in failed(ours))
    assert len(passed(ours)) >= PASSES_ON_KAFKA, ours


@pytest.mark.release
def test_what_passes_on_kafka_passes_here(tmp_path):
    brokers = ShortLivedKafka(BROKER_SETTINGS | _AUTHORIZER), kbroker()
    with ThreadPoolExecutor() as threads:  # The suite mostly waits.
        kafka, ours = threads.map(lambda broker: outcomes_on(broker, tmp_path), brokers)
    print(f"Of {len(kafka)}: {len(passed(kafka))} pass on Kafka, {len(passed(ours))} on kbroker.")
    assert len(passed(kafka)) >= PASSES_ON_KAFKA, kafka
    # A failure on both is no agreement either: it means a setting that the test needs is missing.
    lost = sorted((passed(kafka) - passed(ours)) | failed(ours))
    assert not lost, "\n\n".join(
        f"{name} (on Kafka: {kafka[name].status}):\n{ours[name].detail}" for name in lost
    )
