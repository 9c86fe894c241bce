"""A running producer goes on when its topic is deleted and created again."""

import asyncio
from contextlib import closing, contextmanager
from types import SimpleNamespace

import aiokafka
import confluent_kafka
import kafka
import pytest

from kbroker.testing import EmbeddedBroker
from tests.support.cluster import Replicated
from tests.support.requests import create_topic, delete_topic
from tests.support.transactional import SETTINGS
from tests.support.waiting import TIMEOUT_S
from tests.support.wire import Wire


@contextmanager
def with_confluent(address, transactional_id):
    settings = {"bootstrap.servers": address, "enable.idempotence": True}
    settings["metadata.recovery.strategy"] = "none"  # See docs/transactions.md.
    producer = confluent_kafka.Producer(
        settings | ({"transactional.id": transactional_id} if transactional_id else {})
    )

    def send(value):
        errors = []
        producer.produce("t", value, on_delivery=lambda error, _: errors.append(error))
        producer.flush(TIMEOUT_S)
        assert errors == [None]

    if transactional_id:
        producer.init_transactions(TIMEOUT_S)
    yield SimpleNamespace(
        send=send,
        begin=producer.begin_transaction,
        commit=lambda: producer.commit_transaction(TIMEOUT_S),
    )


@contextmanager
def with_kafka_python(address, transactional_id):
    producer = kafka.KafkaProducer(bootstrap_servers=address, transactional_id=transactional_id)
    with closing(producer):
        if transactional_id:
            producer.init_transactions()
        yield SimpleNamespace(
            send=lambda value: producer.send("t", value).get(TIMEOUT_S),
            begin=producer.begin_transaction,
            commit=producer.commit_transaction,
        )


@contextmanager
def with_aiokafka(address, transactional_id):
    async def start():
        producer = aiokafka.AIOKafkaProducer(
            bootstrap_servers=address, enable_idempotence=True, transactional_id=transactional_id
        )
        await producer.start()
        return producer

    def run(call):
        return runner.run(asyncio.wait_for(call, TIMEOUT_S))

    with asyncio.Runner() as runner:
        producer = run(start())
        try:
            yield SimpleNamespace(
                send=lambda value: run(producer.send_and_wait("t", value)),
                begin=lambda: run(producer.begin_transaction()),
                commit=lambda: run(producer.commit_transaction()),
            )
        finally:
            run(producer.stop())


each_client = pytest.mark.parametrize("client", [with_confluent, with_kafka_python, with_aiokafka])
each_kind = pytest.mark.parametrize("transactional_id", [None, "tx"])


def send_around(recreate, broker, client, transactional_id):
    def send(value):
        if transactional_id:
            producer.begin()
        producer.send(value)
        if transactional_id:
            producer.commit()

    with client(broker.bootstrap_servers, transactional_id) as producer:
        send(b"old")
        recreate()
        send(b"first")
        send(b"second")
    assert [each.value for each in broker.read("t", 2)] == [b"first", b"second"]


@each_client
@each_kind
@pytest.mark.parametrize("restarts", [False, True])
def test_on_one_broker(tmp_path, client, transactional_id, restarts):
    def recreate():
        with Wire(broker.bootstrap_servers) as wire:
            delete_topic(wire, "t")
            create_topic(wire, "t")
        if restarts:
            broker.restart()

    with EmbeddedBroker(SETTINGS, data_dir=tmp_path) as broker:
        broker.create_topic("t")
        send_around(recreate, broker, client, transactional_id)


@each_client
@each_kind
def test_with_a_leader_that_never_held_the_old_topic(tmp_path, client, transactional_id):
    def recreate():
        with cluster.connect(1) as wire:
            delete_topic(wire, "t")
        cluster.create(replicas=[2])

    with Replicated(tmp_path, 2, {"min.insync.replicas": 1}) as cluster:
        cluster.create(replicas=[1])
        send_around(recreate, cluster, client, transactional_id)
