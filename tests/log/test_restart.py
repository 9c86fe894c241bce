"""A start serves its logs before it checkpoints them, and a stop checkpoints all at once."""

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.system.group_sync import MIN_JOBS_FOR_FILE_SYSTEM
from tests.support import requests
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until

MANY = MIN_JOBS_FOR_FILE_SYSTEM + 1
CHECKPOINT_INTERVAL_MS = 60_000


class WideTopic(StoredTopic):
    def __init__(self, folder, partitions, durability="fsync"):
        super().__init__(folder, durability=durability)
        self.indexes = range(partitions)

    def create(self):
        requests.create_topic(self.wire, "t", len(self.indexes))

    def send_to_all(self, value, sequence=None):
        data = [ProducePartition(index, self.batch(value, sequence)) for index in self.indexes]
        request = ProduceRequest(None, -1, 30_000, [ProduceTopic("t", partition_data=data)])
        self.wire.send(request, requests.PRODUCE_VERSION)

    def write_to_all(self, value, sequence=None):
        self.send_to_all(value, sequence)
        entries = self.wire.receive().responses[0].partition_responses
        assert {entry.error_code for entry in entries} == {Error.NONE}

    def served(self):
        """Each partition's values, or its error."""
        replies = (requests.fetch(self.wire, "t", 0, index) for index in self.indexes)
        return [
            each.error_code or [record.value for record in requests.records_in(each.records)]
            for each in replies
        ]

    def assert_serves(self, *values):
        assert self.served() == [list(values)] * len(self.indexes)

    def recovery_points(self):
        return {
            max((int(path.stem) for path in folder.glob("*.snapshot")), default=0)
            for folder in self.node.data_dir.glob("t-*")
        }

    def kill_and_start(self):
        self.kill()
        self.start()


@pytest.mark.parametrize("partitions", [2, MANY])
@pytest.mark.parametrize("durability", ["fsync", "os"])
@pytest.mark.parametrize("was_checkpointed", [False, True])
def test_what_is_read_after_a_kill_survives_a_power_cut(
    tmp_path, partitions, durability, was_checkpointed
):
    with WideTopic(tmp_path, partitions, durability) as topic:
        topic.write_to_all(b"a")
        if was_checkpointed:
            topic.restart()
        topic.write_to_all(b"b")
        topic.kill_and_start()
        topic.assert_serves(b"a", b"b")
        assert topic.recovery_points() == {was_checkpointed}
        topic.cut_power()
        topic.assert_serves(b"a", b"b")


@pytest.mark.parametrize("partitions", [2, MANY])
def test_an_unacknowledged_write_is_synced_before_it_is_read(tmp_path, partitions):
    with WideTopic(tmp_path, partitions) as topic:
        topic.write_to_all(b"a")
        logs = [partition.log for partition in topic.node.node.replicas.of_topic("t")]
        with topic.disk.holding_syncs():
            topic.send_to_all(b"b")
            wait_until(lambda: all(log.end_offset == 2 for log in logs))
            topic.disk.halt()
        topic.kill_and_start()
        topic.assert_serves(b"a", b"b")
        topic.cut_power()
        topic.assert_serves(b"a", b"b")


def test_a_producer_is_known_through_crashes_without_a_checkpoint(tmp_path):
    with WideTopic(tmp_path, 2) as topic:
        for sequence, crash in enumerate([topic.kill_and_start, topic.cut_power] * 2):
            topic.write_to_all(b"%d" % sequence, sequence)
            crash()
            topic.write_to_all(b"%d" % sequence, sequence)
        assert topic.recovery_points() == {0}
        topic.assert_serves(b"0", b"1", b"2", b"3")


@pytest.mark.parametrize("durability", ["fsync", "os"])
def test_the_recovery_points_move_in_the_background(tmp_path, durability):
    with WideTopic(tmp_path, 2, durability) as topic:
        topic.write_to_all(b"a")
        topic.kill_and_start()
        topic.advance(CHECKPOINT_INTERVAL_MS)
        wait_until(lambda: topic.recovery_points() == {1})
        topic.cut_power()
        topic.assert_serves(b"a")


def test_a_log_that_is_never_synced_gets_the_checkpoint_that_its_start_put_off(tmp_path):
    with WideTopic(tmp_path, 2, "os") as topic:
        topic.write_to_all(b"a")
        topic.kill_and_start()
        topic.write_to_all(b"b")
        topic.advance(CHECKPOINT_INTERVAL_MS)
        wait_until(lambda: topic.recovery_points() == {2})


@pytest.mark.parametrize(("partitions", "kind"), [(2, "sync"), (MANY, "confirm_sync")])
def test_a_log_whose_sync_fails_at_the_start_is_not_served(tmp_path, partitions, kind):
    with WideTopic(tmp_path, partitions, "os") as topic:
        topic.write_to_all(b"a")
        topic.kill()
        topic.disk.fail_at(kind, f"t-0/{0:020d}.log")
        topic.start()
        assert topic.served() == [Error.KAFKA_STORAGE_ERROR, *[[b"a"]] * (partitions - 1)]


@pytest.mark.parametrize("durability", ["fsync", "os"])
def test_a_stop_checkpoints_many_logs_without_a_sync_of_each(tmp_path, durability):
    with WideTopic(tmp_path, MANY, durability) as topic:
        topic.write_to_all(b"a")
        topic.node.stop()
        assert not topic.disk.count("sync", ".snapshot.tmp")
        topic.cut_power()
        assert topic.recovery_points() == {1}
        topic.assert_serves(b"a")


@pytest.mark.parametrize("rounds", range(6))
def test_a_power_cut_in_a_stop_leaves_no_recovery_point_past_its_log(tmp_path, rounds):
    with WideTopic(tmp_path, MANY, "os") as topic:
        topic.write_to_all(b"a")
        topic.disk.halt_at("sync_file_system", skip=rounds)
        topic.node.stop()
        assert topic.disk.has_faulted
        topic.cut_power(lambda path: path.is_dir())  # Every name, and none of the unsynced bytes.
        topic.assert_serves(*[b"a"] if rounds else [])
