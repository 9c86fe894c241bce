"""One record's way through transactions, delays, queues, dead letters, the key index and channels,
on workers, under ACLs, and across a kill."""

import re
import signal
from contextlib import suppress

import psutil
import pytest
from confluent_kafka import AcknowledgeType, ShareConsumer

from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from tests.support import stock
from tests.support.channels import Channels, path_of
from tests.support.secured import java_settings, properties_file, settings_for
from tests.support.snippets import shell
from tests.support.waiting import TIMEOUT_S, wait_until

SET_UP = f"""
echo ann-secret | kbroker users set ann
kbroker topics create jobs --partitions 2 --config key.index.enable=true \\
    --config cleanup.policy=compact
kbroker topics create dlq.jobs --config errors.deadletterqueue.group.enable=true
kbroker topics create {CHANNELS_TOPIC}
kbroker topics create later --partitions 2 --config delay.target.topic=jobs
kbroker topics create later.news --config delay.target.topic={CHANNELS_TOPIC}
kbroker queues alter crew --config share.auto.offset.reset=earliest \\
    --config share.isolation.level=read_committed \\
    --config errors.deadletterqueue.topic.name=dlq.jobs \\
    --config errors.deadletterqueue.copy.record.enable=true
kbroker acls add --user ann --producer --topic later --transactional-id x --prefixed
kbroker acls add --user ann --consumer --topic jobs --group crew --channel news
"""
ANN = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "SCRAM-SHA-512"}
ANN |= {"sasl.username": "ann", "sasl.password": "ann-secret"}


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def reject_one(address):
    options = {"group.id": "crew", "share.acknowledgement.mode": "explicit", "log_level": 0}
    worker = ShareConsumer({"bootstrap.servers": address, **options, **ANN})
    worker.subscribe(["jobs"])
    (job,) = wait_until(lambda: list(worker.poll(0.1)))
    worker.acknowledge(job, AcknowledgeType.REJECT)
    worker.commit_sync()
    worker.close()
    return job.value()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_delayed_transaction_reaches_a_queue_its_dead_letters_and_a_channel(
    serve, tmp_path, workers
):
    settings = settings_for("SASL_PLAINTEXT") | {"group.share.heartbeat.interval.ms": 100}
    settings["group.share.min.heartbeat.interval.ms"] = 100
    config = properties_file(tmp_path / "server.properties", settings)
    login = str(properties_file(tmp_path / "admin.properties", java_settings("admin")))

    def start():
        http = "--http", "127.0.0.1:0"
        program, urls = serve("--workers", workers, "--config", config, *http, listen=False), []
        address = program.ready()
        while len(urls) < workers:
            urls += re.findall(r"are on (http://\S+)", program.process.stderr.readline())
        return program, address, Channels(urls[0], "ann"), Channels(urls[-1], "admin")

    program, address, ann, admin = start()
    shell(SET_UP, tmp_path, KBROKER_BOOTSTRAP=address, KBROKER_COMMAND_CONFIG=login)
    writer = stock.producer(address, transactional_id="x", **ANN)
    writer.init_transactions(TIMEOUT_S)
    with ann.stream("news") as news:
        for value, end in (b"0", writer.abort_transaction), (b"1", writer.commit_transaction):
            writer.begin_transaction()
            for topic, key in ("later", b"order"), ("later.news", b"news"):
                writer.produce(topic, value, key, headers={"deliver-after-ms": "100"})
            writer.flush(TIMEOUT_S)
            end(TIMEOUT_S)
        assert news.data(1) == [1]
    assert reject_one(address) == b"1"
    wait_until(lambda: admin.values("dlq.jobs"))
    children = psutil.Process(program.process.pid).children()
    program.finish(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, children)))

    _, address, ann, admin = start()
    assert admin.values("dlq.jobs") == ann.values("jobs", key="order") == ["1"]
    assert ann.data("news") == [1]
    for path in "/v1/topics/dlq.jobs/records", path_of("other", "/history"):
        assert ann.error("GET", path)[0] == 403
    admin("POST", "/v1/queues/crew/redrive", {"execute": True})
    assert reject_one(address) == b"1"
