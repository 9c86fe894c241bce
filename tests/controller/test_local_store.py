import errno

import pytest

from kbroker.controller.local_store import MAX_REPLAYED_STARTS
from kbroker.errors import StartupError
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.metadata import MetadataRequest
from tests.support import requests
from tests.support.stored_topic import StoredTopic


def files(topic):
    return sorted((topic.node.data_dir / "metadata").glob("*.jsonl"))


def described(topic):
    response = topic.wire.call(MetadataRequest(None, False))
    return response.cluster_id, {t.name: (t.topic_id, len(t.partitions)) for t in response.topics}


def try_to_create(topic, name):
    request = CreateTopicsRequest([NewTopic(name, 1, 1, [], [])])
    return topic.wire.call(request).topics[0].error_code


def new_producer_id(topic):
    return topic.wire.call(InitProducerIdRequest(None)).producer_id


@pytest.fixture
def eager_snapshots(monkeypatch):
    monkeypatch.setattr("kbroker.controller.local_store.MIN_BYTES_BEFORE_SNAPSHOT", 0)


def test_earlier_starts_do_not_pile_up_for_the_next_to_replay(tmp_path):
    with StoredTopic(tmp_path) as topic:
        requests.create_topic(topic.wire, "wide", partitions=1000)
        before = described(topic)
        for starts in range(1, 3 * MAX_REPLAYED_STARTS):
            topic.cut_power()
            assert files(topic)[-1].read_text().count("LeadershipRenewed") <= MAX_REPLAYED_STARTS
            assert topic.partition.leader_epoch == starts
        assert described(topic) == before


def test_a_broker_starts_though_it_has_no_room_for_a_snapshot(tmp_path):
    with StoredTopic(tmp_path) as topic:
        requests.create_topic(topic.wire, "wide", partitions=1000)
        topic.disk.error_number = errno.ENOSPC
        topic.disk.fail_at("write", ".jsonl.tmp")
        for _ in range(MAX_REPLAYED_STARTS):
            topic.restart()
        assert topic.disk.has_faulted
        assert try_to_create(topic, "later") == Error.NONE


def test_snapshots_keep_the_image_and_bound_the_files(tmp_path, eager_snapshots):
    with StoredTopic(tmp_path) as topic:
        first, producer_id = files(topic)[0], new_producer_id(topic)
        for number in range(10):
            requests.create_topic(topic.wire, f"t{number}", partitions=3)
            if number % 3:
                topic.wire.call(DeleteTopicsRequest([TopicToDelete(f"t{number}")]))
        before = described(topic)
        assert len(files(topic)) == 2
        assert first not in files(topic)
        topic.cut_power()
        assert described(topic) == before
        assert new_producer_id(topic) > producer_id


@pytest.mark.parametrize("skip", range(8))
def test_a_power_cut_around_a_snapshot_loses_no_topic(tmp_path, eager_snapshots, skip):
    with StoredTopic(tmp_path) as topic:
        requests.create_topic(topic.wire, "large", partitions=50)  # The next change snapshots.
        before = described(topic)
        topic.disk.halt_at(skip=skip)
        assert try_to_create(topic, "in-doubt") == Error.KAFKA_STORAGE_ERROR
        topic.cut_power(lambda path: 0.5)
        cluster_id, topics = described(topic)
        topics.pop("in-doubt", None)
        assert (cluster_id, topics) == before


@pytest.mark.parametrize("tail", [b"0123", b'01234567 [{"type"\0\0\0\n', bytes(5000)], ids=len)
def test_a_torn_last_entry_is_cut(tmp_path, tail):
    with StoredTopic(tmp_path) as topic:
        topic.node.stop()
        (path,) = files(topic)
        path.write_bytes(path.read_bytes() + tail)
        topic.start()
        requests.create_topic(topic.wire, "later")
        topic.restart()
        assert set(described(topic)[1]) == {"t", "later"}


@pytest.mark.parametrize(("word", "line"), [(b"ClusterCreated", 1), (b"TopicCreated", 2)])
def test_damage_before_the_last_entry_stops_the_start_and_cuts_nothing(tmp_path, word, line):
    with StoredTopic(tmp_path) as topic:
        requests.create_topic(topic.wire, "later")
    (path,) = files(topic)
    damaged = path.read_bytes().replace(word, word.lower(), 1)
    path.write_bytes(damaged)
    with pytest.raises(StartupError, match=f"damaged at line {line}"):
        topic.start()
    assert path.read_bytes() == damaged


def test_after_a_failed_sync_metadata_is_frozen_and_records_still_flow(tmp_path):
    with StoredTopic(tmp_path) as topic:
        topic.disk.fail_at("sync", ".jsonl")
        assert try_to_create(topic, "a") == try_to_create(topic, "b") == Error.KAFKA_STORAGE_ERROR
        assert set(described(topic)[1]) == {"t"}
        assert topic.write(b"a") == 0


def test_producer_ids_are_never_given_out_twice(tmp_path):
    with StoredTopic(tmp_path) as topic:
        ids = []
        for _ in range(2):
            wires = [topic.node.connect() for _ in range(3)]
            for _ in range(400):  # Past the end of a block, with requests racing for the next.
                for wire in wires:
                    wire.send(InitProducerIdRequest(None))
                ids += [wire.receive().producer_id for wire in wires]
            topic.cut_power()
        assert min(ids) >= 0
        assert len(set(ids)) == len(ids)
