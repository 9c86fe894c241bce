"""Transactions' error codes that last only a moment on Kafka. See compat/mutation/exemptions.py."""

import pytest

from kbroker.protocol.batch import TRANSACTIONAL
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from kbroker.protocol.messages.common import TopicPartitions
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.txn_offset_commit import (
    TxnCommitPartition,
    TxnCommitTopic,
    TxnOffsetCommitRequest,
)
from kbroker.protocol.records import Record, build_batch
from kbroker.transactions.metadata import ProducerIdAndEpoch
from kbroker.transactions.shard import TransactionShard
from tests.support import requests
from tests.support.groups import find_coordinator
from tests.support.stored_topic import StoredTopic
from tests.support.transactional import TIMEOUT_MS, Transactor
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def nothing_is_logged_as_a_bug():
    """Replaces the folder's check, since a disk's failure is logged as an error."""


@pytest.fixture
def stored(tmp_path):
    with StoredTopic(tmp_path) as topic:
        yield topic


def write(stored, topic, producer_id, version):
    header = {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": 0}
    batch = build_batch([Record(None, b"v", stored.now_ms)], attributes=TRANSACTIONAL, **header)
    request = requests.produce_request(topic, batch)
    request.transactional_id = "tx"
    return stored.wire.call(request, version).responses[0].partition_responses[0].error_code


def commit_offset(stored, producer_id, version):
    topics = [TxnCommitTopic("t", partitions=[TxnCommitPartition(0, 1)])]
    request = TxnOffsetCommitRequest("tx", "g", producer_id, 0, topics=topics)
    return stored.wire.call(request, version).topics[0].partitions[0].error_code


def test_requests_are_told_to_retry_while_markers_are_owed(stored):
    wire, producer = stored.wire, Transactor(stored)
    requests.create_topic(wire, "other")
    find_coordinator(wire, "g")
    producer.write(b"v")
    stored.disk.fail_at("write", str(stored.files(".log")[0]))
    producer.commit()
    assert producer.state() == "PrepareCommit"

    busy = Error.CONCURRENT_TRANSACTIONS
    assert wire.call(InitProducerIdRequest("tx", TIMEOUT_MS)).error_code == busy
    assert wire.call(*producer.end_request(True)).error_code == busy
    assert write(stored, "other", producer.id, 12) == busy
    assert commit_offset(stored, producer.id, 5) == busy
    # Clients of the classic flow do not retry these requests on that code.
    assert write(stored, "other", producer.id, 11) == Error.NOT_ENOUGH_REPLICAS
    assert commit_offset(stored, producer.id, 4) == Error.COORDINATOR_LOAD_IN_PROGRESS


def test_a_write_is_retried_until_its_coordinator_serves(stored, monkeypatch):
    assert write(stored, "t", 0, 12) == Error.NOT_ENOUGH_REPLICAS
    monkeypatch.setattr(TransactionShard, "end_loading", lambda _: None)
    stored.wire.call(FindCoordinatorRequest("tx", 1), 2)
    assert write(stored, "t", 0, 12) == Error.NOT_ENOUGH_REPLICAS


def test_no_write_passes_before_its_partition_is_durably_added(stored):
    producer, coordinator = Transactor(stored), stored.node.node.transactions
    arguments = "tx", ProducerIdAndEpoch(producer.id, producer.epoch), stored.partition, {}
    request = AddPartitionsToTxnRequest(
        [], "tx", producer.id, producer.epoch, [TopicPartitions("t", [0])]
    )
    with stored.disk.holding_syncs():
        stored.wire.send(request, 3)
        wait_until(lambda: coordinator.shard_of("tx").transactions["tx"].partitions)
        with pytest.raises(ApiError) as refusal:
            coordinator.check_write(*arguments)
    assert refusal.value.code == Error.CONCURRENT_TRANSACTIONS
    stored.wire.receive()
    coordinator.check_write(*arguments)
