import errno
import random
from functools import partial
from operator import methodcaller

import pytest

from kbroker.system.clock import Clock
from tests.simulation.disk import MemoryDisk, Volume

SEEDS = range(60)
SYNCED, UNSYNCED = b"s" * 700, b"u" * 2000


def disk_with_unsynced_tail(seed):
    disk = MemoryDisk(Volume(random.Random(seed)), Clock(), [])
    disk.ensure_folder("/data")
    disk.replace("/data/log", SYNCED)
    disk.open("/data/log").write(len(SYNCED), UNSYNCED)
    return disk


def test_a_power_cut_keeps_what_was_synced_and_forgets_tears_or_keeps_the_rest():
    tails = set()
    for seed in SEEDS:
        disk = disk_with_unsynced_tail(seed)
        disk.volume.cut_power()
        assert disk.read("/data/log").startswith(SYNCED)
        tails.add(disk.read("/data/log").removeprefix(SYNCED))
    assert {b"", UNSYNCED} < tails
    assert any(b"\0u" in tail for tail in tails)


def test_a_name_may_be_lost_until_its_folder_is_synced():
    def survives(seed, syncs_folder):
        disk = disk_with_unsynced_tail(seed)
        disk.open("/data/new", create=True).sync()
        if syncs_folder:
            disk.sync_folder("/data")
        disk.volume.cut_power()
        return disk.exists("/data/new")

    assert {survives(seed, False) for seed in SEEDS} == {False, True}
    assert {survives(seed, True) for seed in SEEDS} == {True}


def test_a_later_sync_does_not_make_up_for_a_failed_one():
    contents = set()
    for seed in SEEDS:
        disk = disk_with_unsynced_tail(seed)
        disk.volume.failing_syncs = 1
        with pytest.raises(OSError, match=r"Input/output|No space"):
            disk.sync("/data/log")
        disk.sync("/data/log")
        disk.volume.cut_power()
        contents.add(disk.read("/data/log"))
    assert SYNCED + bytes(len(UNSYNCED)) in contents


def after_failed_sync(seed, sync=lambda disk: disk.sync("/data/log")):
    disk = disk_with_unsynced_tail(seed)
    disk.open("/data/new", create=True)
    disk.volume.failing_syncs = 1
    with pytest.raises(OSError) as failed:
        sync(disk)
    return disk, failed.value.errno


def test_a_failed_sync_may_leave_lost_pages_readable_until_the_process_ends():
    reads = set()
    for seed in SEEDS:
        disk, _ = after_failed_sync(seed)
        successor = partial(MemoryDisk, disk.volume, Clock(), [])
        before, after = disk.read("/data/log"), successor().read("/data/log")
        reads.add((before == SYNCED + UNSYNCED, after == SYNCED + UNSYNCED))
    assert reads == {(True, True), (True, False), (False, False)}


def test_a_failed_sync_has_either_error_and_may_leave_the_size_unsynced():
    numbers, sizes = set(), set()
    for seed in SEEDS:
        disk, number = after_failed_sync(seed)
        assert disk.size("/data/log") == len(SYNCED + UNSYNCED)
        disk.volume.cut_power()
        numbers.add(number)
        sizes.add(disk.size("/data/log"))
    assert numbers == {errno.EIO, errno.ENOSPC}
    assert {len(SYNCED), len(SYNCED + UNSYNCED)} <= sizes


def test_a_name_may_be_lost_after_its_folder_failed_to_sync():
    disks = [after_failed_sync(seed, lambda disk: disk.sync_folder("/data"))[0] for seed in SEEDS]
    for disk in disks:
        disk.volume.cut_power()
    assert {disk.exists("/data/new") for disk in disks} == {False, True}


@pytest.mark.parametrize(
    "call",
    [
        ("size",),
        ("read", 0, 1),
        ("write", 0, b"x"),
        ("truncate", 0),
        ("sync",),
        ("try_lock",),
        ("unlock",),
    ],
)
def test_a_closed_file_refuses_to_be_used(call):
    file = disk_with_unsynced_tail(0).open("/data/log")
    file.close()
    with pytest.raises(OSError, match="Bad file descriptor"):
        methodcaller(*call)(file)


def test_the_seed_decides_which_reads_are_cached():
    def answers():
        files = [disk_with_unsynced_tail(seed).open("/data/log") for seed in SEEDS]
        return [file.is_cached(0) for file in files for _ in range(10)]

    assert answers() == answers()
    assert set(answers()) == {False, True}


def test_a_full_disk_takes_half_of_a_write_and_no_new_file():
    disk = disk_with_unsynced_tail(0)
    disk.volume.is_full = True
    with pytest.raises(OSError) as refused:
        disk.open("/data/log").write(len(SYNCED + UNSYNCED), b"abcd")
    assert refused.value.errno == errno.ENOSPC
    assert disk.read("/data/log") == SYNCED + UNSYNCED + b"ab"
    with pytest.raises(OSError, match="No space"):
        disk.open("/data/new", create=True)


def test_a_halt_stops_the_disk_in_the_middle_of_an_operation():
    disk, halts = disk_with_unsynced_tail(0), []
    disk.halt_after(3, lambda: halts.append(disk.read("/data/log.tmp")))
    with pytest.raises(OSError):
        disk.replace("/data/log", b"new")
    with pytest.raises(OSError):
        disk.remove("/data/log")
    assert halts == [b"new"]
    assert disk.read("/data/log") == SYNCED + UNSYNCED
