"""Faults at moments that a seeded run seldom hits."""

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.metadata import MetadataRequest
from tests.support import requests
from tests.support.stored_topic import CHECK_INTERVAL_MS, StoredTopic
from tests.support.waiting import wait_until


def delete(topic):
    topic.wire.call(DeleteTopicsRequest([TopicToDelete("t")]))


def test_a_later_segment_does_not_outlive_a_first_one_that_was_never_listed(tmp_path):
    with StoredTopic(tmp_path, {"segment.ms": 1}, "os") as topic:
        with topic.disk.holding_syncs():
            topic.write_segments([b"first", b"second"])
            topic.disk.halt()
        topic.kill()
        # Neither name was synced, so a cut can keep the second and lose the first.
        topic.disk.remove(str(topic.files(".log")[0]))
        topic.cut_power(lambda path: 1)
        assert topic.values() == []
        assert topic.write(b"first") == 0


def test_a_producer_carries_on_after_a_cut_in_the_middle_of_retention(tmp_path):
    with StoredTopic(tmp_path, {"retention.ms": 1}) as topic:
        topic.write(b"a", sequence=0)
        topic.restart()
        topic.write(b"b", sequence=1)
        topic.disk.halt_at("rename", ".snapshot")
        topic.advance(CHECK_INTERVAL_MS)
        wait_until(lambda: topic.disk.is_halted)
        topic.cut_power()
        assert topic.write(b"b", sequence=1) == 1
        assert topic.write(b"c", sequence=2) == 2


def test_a_snapshot_older_than_the_oldest_record_does_not_block_a_producer(tmp_path):
    with StoredTopic(tmp_path, {"retention.ms": 1}) as topic:
        topic.write(b"a", sequence=0)
        topic.restart()
        topic.write(b"b", sequence=1)
        topic.advance(CHECK_INTERVAL_MS)
        wait_until(lambda: [int(path.stem) for path in topic.files(".log")] == [2])
        topic.node.stop()
        topic.files(".snapshot")[-1].write_bytes(b"garbage")
        topic.start()
        assert topic.write(b"c", sequence=2) == 2


def test_a_new_topic_does_not_adopt_a_deleted_ones_folder_whose_id_was_torn(tmp_path):
    with StoredTopic(tmp_path, durability="os") as topic:
        topic.write(b"deleted")
        topic.disk.halt_at("rename", ".deleted")
        delete(topic)
        topic.cut_power(lambda path: path.name != "partition.metadata")
        topic.create()
        assert topic.values() == []


def test_a_deleted_folder_is_emptied_only_once_its_move_is_durable(tmp_path):
    with StoredTopic(tmp_path) as topic:
        topic.write(b"deleted")
        # Making the journal syncs the same folder, and must not take the fault.
        wait_until(lambda: topic.node.node.replicas.logs.journal.is_ready)
        topic.disk.fail_at("sync_folder", "data")
        delete(topic)
        topic.node.stop()
        assert topic.disk.count("remove", "partition.metadata") == 0
        topic.start()
        wait_until(lambda: not list(topic.node.data_dir.glob("*.deleted")))


def test_a_recreated_topic_does_not_write_to_a_file_left_open_by_a_failed_roll(tmp_path):
    with StoredTopic(tmp_path, {"segment.ms": 1}) as topic:
        topic.write_segments([b"old"])
        topic.disk.fail_at("create", ".index")
        assert topic.attempt(b"old").error_code == Error.KAFKA_STORAGE_ERROR
        delete(topic)
        topic.create()
        topic.write_segments([b"a", b"b"])
        topic.cut_power()
        assert topic.values() == [b"a", b"b"]


def test_a_data_directory_made_by_a_killed_process_survives_a_later_cut(tmp_path):
    topic = StoredTopic(tmp_path)
    topic.disk.make_folder(str(topic.disk.root / "data"))
    with topic:
        topic.write(b"a")
        topic.cut_power()
        assert topic.values() == [b"a"]


def test_a_client_that_hangs_up_does_not_interrupt_a_metadata_change(tmp_path):
    with StoredTopic(tmp_path) as topic:

        def names():
            return {each.name for each in topic.wire.call(MetadataRequest(None, False)).topics}

        with topic.disk.holding_syncs():
            impatient = topic.node.connect()
            impatient.send(CreateTopicsRequest([NewTopic("abandoned", 1, 1, [], [])]))
            wait_until(lambda: topic.disk.held_syncs)
            impatient.close()
            assert names() == names() == {"t"}  # Two round trips, so that the close is seen.
        requests.create_topic(topic.wire, "next")
        assert names() == {"t", "abandoned", "next"}
        topic.cut_power()
        assert names() == {"t", "abandoned", "next"}
