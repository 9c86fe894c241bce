"""A log returns from a full disk, whichever step of a change to its files found no room."""

import errno
import itertools
from contextlib import suppress

import pytest

from kbroker.protocol.batch import read_header, stamp
from kbroker.protocol.errors import ApiError
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.follower_append import append_copy
from tests.log.test_shortages import await_return
from tests.support.compacted_topic import CompactedTopic
from tests.support.waiting import wait_until

each_step = pytest.mark.parametrize("kind", ["create", "write", "rename"])


def full_disks(tmp_path, kind, prepare, change):
    """Yields a topic for each operation of `change` that can fail, once its log is back."""
    for skip in itertools.count():
        (folder := tmp_path / str(skip)).mkdir()
        with CompactedTopic(folder, {"cleanup.policy": "compact,delete"}) as topic:
            prepare(topic)
            checkpoint(topic)
            topic.disk.error_number = errno.ENOSPC
            topic.disk.fail_at(kind, skip=skip)
            change(topic)
            checkpoint(topic)
            if not topic.disk.has_faulted:
                topic.disk.resume()
                assert skip
                return
            await_return(topic)
            assert topic.partition.high_watermark == topic.partition.log.end_offset
            yield topic


def checkpoint(topic):
    topic.node.run(topic.partition.storage.checkpoint())


def copy_in(topic, *offsets):
    def append():
        for offset in offsets:
            batch = build_batch([Record(b"%d" % offset, b"v", topic.now_ms)])
            stamp(batch, offset, 0)
            with suppress(ApiError):
                if not topic.partition.has_failed:
                    append_copy(topic.partition.storage, batch, read_header(batch))

    topic.node.on_loop(append)


def offsets_after_power_cut(topic):
    topic.cut_power()
    return [record.offset for record in topic.records()]


@each_step
def test_a_copy_with_gaps(tmp_path, kind):
    def change(topic):
        copy_in(topic, 1, 5, 6, 9)

    for topic in full_disks(tmp_path, kind, lambda topic: copy_in(topic, 0), change):
        copy_in(topic, *(n for n in (1, 5, 6, 9) if n >= topic.partition.log.end_offset))
        checkpoint(topic)
        assert offsets_after_power_cut(topic) == [0, 1, 5, 6, 9]


@each_step
def test_a_copy_that_begins_past_zero(tmp_path, kind):
    def begin(partition):
        try:
            partition.log.begin_at(24)
        except OSError as error:
            partition.storage.fail(error)
        partition.set_high_watermark(0)

    def change(topic):
        if not topic.partition.log.end_offset:
            topic.node.on_loop(begin, topic.partition)
        if topic.partition.log.end_offset == 24:
            copy_in(topic, 24)

    for topic in full_disks(tmp_path, kind, lambda _: None, change):
        change(topic)
        checkpoint(topic)
        assert offsets_after_power_cut(topic) == [24]


def put_segments(topic):
    for key in b"a", b"a", b"b":
        topic.put_segment((key, b"v"))


@each_step
def test_a_compaction(tmp_path, kind):
    for topic in full_disks(tmp_path, kind, put_segments, CompactedTopic.compact):
        topic.compact()
        assert offsets_after_power_cut(topic) == [1, 2]


@each_step
def test_a_deletion_of_all_records(tmp_path, kind):
    def prepare(topic):
        put_segments(topic)
        topic.put((b"c", b"v"))

    def change(topic):
        topic.node.on_loop(topic.partition.delete_before, 4)

    for topic in full_disks(tmp_path, kind, prepare, change):
        topic.put((b"d", b"v"))
        assert offsets_after_power_cut(topic) == [4]


def test_a_compaction_that_fills_the_disk_gives_its_space_back(tmp_path):
    with CompactedTopic(tmp_path) as topic:
        put_segments(topic)
        topic.disk.error_number = errno.ENOSPC
        topic.disk.fail_at("write", ".log.cleaned")
        topic.compact()
        wait_until(lambda: topic.partition.has_failed)
        assert not topic.files(".cleaned")
