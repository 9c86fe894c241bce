"""The disk's composite operations, and the simulation that judges them."""

import errno
import fcntl
import os
import stat
import sys
import threading
from contextlib import suppress

import pytest

from kbroker.protocol.records import Record, build_batch
from kbroker.system.disk import Disk
from tests.support.node import RunningNode
from tests.support.requests import create_topic, produce, read_all
from tests.support.simulated_disk import SECTOR_BYTES, SimulatedDisk
from tests.support.waiting import wait_until


@pytest.fixture
def disk(tmp_path):
    disk = SimulatedDisk(tmp_path / "disk")
    disk.replace(str(disk.root / "file"), b"old")
    return disk


def outcomes(disk):
    """What the file holds after each of many power cuts."""
    roots = [disk.after_power_cut(disk.root.with_name(str(n))).root for n in range(40)]
    return {(root / "file").read_bytes() if (root / "file").exists() else None for root in roots}


@pytest.mark.parametrize("skip", range(6))
def test_an_interrupted_replace_leaves_the_old_content_or_the_new(disk, skip):
    disk.halt_at(skip=skip)
    with pytest.raises(OSError, match="simulated"):
        disk.replace(str(disk.root / "file"), b"new" * 1000)
    assert outcomes(disk) <= {b"old", b"new" * 1000}


def test_a_finished_replace_is_durable(disk):
    assert outcomes(disk) == {b"old"}


def test_new_folders_are_durable(disk, tmp_path):
    disk.ensure_folder(str(disk.root / "a" / "b"))
    assert (disk.after_power_cut(tmp_path / "after", lambda path: 0).root / "a" / "b").is_dir()


def test_an_unsynced_write_is_forgotten_kept_or_torn(disk):
    sector = b"x" * SECTOR_BYTES
    disk.open(str(disk.root / "file")).write(0, sector * 2)
    assert outcomes(disk) >= {b"old", sector * 2, b"old".ljust(SECTOR_BYTES, b"\0") + sector}


def test_an_unsynced_removal_may_not_have_happened(disk):
    disk.remove(str(disk.root / "file"))
    assert outcomes(disk) == {b"old", None}


def test_a_sync_covers_only_writes_made_before_it_began(disk):
    file = disk.open(str(disk.root / "file"))
    file.write(0, b"1")
    syncing = threading.Thread(target=file.sync)
    with disk.holding_syncs():
        syncing.start()
        wait_until(lambda: disk.held_syncs)
        file.write(1, b"2")
    syncing.join()
    assert outcomes(disk) == {b"1ld", b"12d"}


def test_a_second_sync_does_not_save_what_a_failed_one_dropped(disk):
    file = disk.open(str(disk.root / "file"))
    file.write(0, b"new")
    disk.fail_at("sync")
    with suppress(OSError):
        file.sync()
    file.sync()
    assert outcomes(disk) == {b"old"}


@pytest.mark.skipif(sys.platform != "linux", reason="it is Linux that keeps such pages")
def test_failed_sync_drops_the_cached_pages(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "lost")

    advice = []
    monkeypatch.setattr(os, "fdatasync", fail)
    monkeypatch.setattr(os, "posix_fadvise", lambda *arguments: advice.append(arguments[1:]))
    with pytest.raises(OSError, match="lost"):
        Disk().open(str(tmp_path / "file"), create=True).sync()
    assert advice == [(0, 0, os.POSIX_FADV_DONTNEED)]


def fail_folder_syncs(monkeypatch, number):
    def fsync(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(number, os.strerror(number))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(sys, "platform", "linux")


def test_a_broker_runs_where_folders_cannot_be_synced(tmp_path, monkeypatch):
    fail_folder_syncs(monkeypatch, errno.EINVAL)
    with RunningNode(tmp_path / "data", {"durability": "fsync"}) as node:
        create_topic(node.connect(), "t")
        assert not produce(node.connect(), "t", build_batch([Record(None, b"a")])).error_code
        node.restart()
        assert [each.value for each in read_all(node.connect(), "t")] == [b"a"]


def test_a_folders_sync_that_fails_is_still_an_error(tmp_path, monkeypatch):
    fail_folder_syncs(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="Input/output"):
        Disk().sync_folder(str(tmp_path))


@pytest.mark.parametrize("is_offered", [True, False])
def test_macos_is_asked_to_empty_the_drives_cache_for_folders_too(
    tmp_path, monkeypatch, is_offered
):
    """The system calls are stand-ins, so this shows only what macOS would be asked."""
    calls, full_sync = [], 51

    def control(descriptor, command):
        if not is_offered:
            raise OSError(errno.ENOTSUP, "not supported")
        calls.append((command, stat.S_ISDIR(os.fstat(descriptor).st_mode)))

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", full_sync, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(
        os, "fsync", lambda each: calls.append(("fsync", stat.S_ISDIR(os.fstat(each).st_mode)))
    )
    Disk().replace(str(tmp_path / "file"), b"new")
    way = full_sync if is_offered else "fsync"
    assert calls == [(way, False), (way, True)]
