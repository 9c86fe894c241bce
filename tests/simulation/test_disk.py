import errno
import random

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
        with pytest.raises(OSError, match="Input/output"):
            disk.sync("/data/log")
        disk.sync("/data/log")
        disk.volume.cut_power()
        contents.add(disk.read("/data/log"))
    assert SYNCED + bytes(len(UNSYNCED)) in contents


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
