"""Jobs that share their syncs, by one sync of the file system or by one of each file."""

import asyncio
import os
import sys
from contextlib import closing

import pytest

from kbroker.system.disk import Disk
from kbroker.system.group_sync import MIN_JOBS_FOR_FILE_SYSTEM, SyncTargets, run_together
from tests.support.simulated_disk import SimulatedDisk

COUNTS = [3, MIN_JOBS_FOR_FILE_SYSTEM + 1]


def writing(disk, path):
    with closing(disk.open(f"{path}.new", create=True)) as file:
        file.write(0, b"whole")
    yield SyncTargets([f"{path}.new"])
    disk.rename(f"{path}.new", str(path))
    yield SyncTargets(folders=[str(path.parent)])


def failed_among(disk, root, jobs):
    async def run():
        try:
            return await run_together(disk, str(root), jobs)
        finally:
            await disk.threads.close()

    return sorted(map(jobs.index, asyncio.run(run())))


def write_all(disk, count):
    return failed_among(disk, disk.root, [writing(disk, disk.root / str(n)) for n in range(count)])


def surviving(disk):
    root = disk.after_power_cut(disk.root.with_name("after"), lambda path: 0).root
    return {int(path.name) for path in root.glob("*[0-9]") if path.read_bytes() == b"whole"}


@pytest.mark.parametrize(("count", "syncs", "shared"), [(COUNTS[0], 3, 0), (COUNTS[1], 0, 2)])
def test_only_many_jobs_sync_the_file_system(tmp_path, count, syncs, shared):
    disk = SimulatedDisk(tmp_path / "disk")
    assert write_all(disk, count) == []
    assert (disk.count("sync"), disk.count("sync_file_system")) == (syncs, shared)
    assert surviving(disk) == set(range(count))


def test_each_file_is_synced_if_the_file_system_is_not(tmp_path):
    disk = SimulatedDisk(tmp_path / "disk")
    disk.fail_at("sync_file_system")
    assert write_all(disk, COUNTS[1]) == []
    assert disk.count("sync") == COUNTS[1]
    assert surviving(disk) == set(range(COUNTS[1]))


@pytest.mark.parametrize(
    ("count", "kind"), [(COUNTS[0], "sync"), (COUNTS[1], "confirm_sync"), (COUNTS[1], "write")]
)
def test_a_failure_ends_its_own_job_only(tmp_path, count, kind):
    disk = SimulatedDisk(tmp_path / "disk")
    disk.fail_at(kind, f"{os.sep}1.new")
    assert write_all(disk, count) == [1]
    assert not (disk.root / "1").exists()
    assert surviving(disk) == set(range(count)) - {1}


def test_the_real_disk_reports_a_file_that_it_cannot_sync(tmp_path):
    disk = Disk()
    jobs = [writing(disk, tmp_path / str(n)) for n in range(COUNTS[1])]
    absent = iter([SyncTargets([str(tmp_path / "absent")])])
    assert failed_among(disk, tmp_path, [absent, *jobs]) == [0]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"] * COUNTS[1]


def test_a_python_without_ctypes_syncs_each_file(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctypes", None)
    monkeypatch.delitem(sys.modules, "kbroker.system.linux_sync", raising=False)
    monkeypatch.delattr("kbroker.system.linux_sync", raising=False)
    assert Disk().sync_file_system(str(tmp_path)) is None
