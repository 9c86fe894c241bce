"""What the table job stores and plans, which needs no Java."""

from kbroker.pipeline.archive_folder import OffsetRange
from kbroker.pipeline.tables.planning import plan_batch
from kbroker.pipeline.tables.progress import SEQUENCE, Progress

A, B = ("t", 0), ("t", 1)
FORMAT_1 = {
    "kbroker.start.0": 2,
    "kbroker.end.0": 9,
    "kbroker.end.1": 4,
    "kbroker.lost.1.0": 2,
    "kbroker.retries": 1,
}


def test_format_1_is_read_and_written():
    progress = Progress("t", {A: 2}, {A: 9, B: 4}, (OffsetRange(*B, 0, 2),), 1)
    assert Progress.from_versions("t", FORMAT_1 | {SEQUENCE: 6, "another.job": 3}) == progress
    assert progress.versions() == FORMAT_1


def test_announced_ends_count_only_under_an_even_sequence():
    before = Progress("t", ends={A: 5})
    versions = before.advanced({A: 8, B: 3}).announcement(before)
    assert Progress.from_versions("t", versions | {SEQUENCE: 3}).ends == {A: 5, B: 0}
    assert Progress.from_versions("t", versions | {SEQUENCE: 4}).ends == {A: 8, B: 3}


def test_lost_ranges_that_touch_are_one():
    lost = [(*A, 0, 9), (*A, 3, 4), (*A, 10, 11), (*A, 13, 13), (*B, 14, 15)]
    progress = Progress("t").advanced({}, [OffsetRange(*each) for each in lost])
    assert progress.lost == ((*A, 0, 11), (*A, 13, 13), (*B, 14, 15))


def test_a_batch_is_shared_by_backlog_and_starves_no_partition():
    plan = plan_batch({A: 100}, {A: 0, B: 0}, {A: 1100, B: 2}, 100)
    assert plan == ({A: 100, B: 0}, {A: 199, B: 1}, [])


def test_a_partition_without_a_backlog_is_not_read():
    assert plan_batch({A: 5, B: 1}, {A: 5, B: 0}, {A: 5, B: 3}, 100) == ({B: 1}, {B: 3}, [])


def test_offsets_below_the_logs_start_are_lost_even_past_the_target():
    plan = plan_batch({A: 5}, {A: 20, B: 2}, {A: 10, B: 3}, 100)
    assert plan == ({B: 2}, {A: 20, B: 3}, [(*A, 5, 19), (*B, 0, 1)])
