import asyncio
import errno
import itertools
from contextlib import suppress

import pytest

from kbroker.config.topic import TopicConfig
from kbroker.log import file_names
from kbroker.log.checkpoint import RecoveryCheckpoint
from kbroker.log.file_cache import FileCache
from kbroker.log.log import Log
from kbroker.log.recovery import recover
from kbroker.log.truncation import can_truncate, truncate
from kbroker.protocol.batch import read_header
from kbroker.protocol.records import Record, build_batch
from kbroker.system.steps import unpaced
from tests.support.clock import FakeClock
from tests.support.simulated_disk import SimulatedDisk

END = 12


def log_on(disk):
    return Log(str(disk.root / "t-0"), b"i" * 16, TopicConfig({}), FileCache(disk), FakeClock())


def written(disk):
    """Two records a batch, two batches a segment, and an epoch for each segment."""
    log = log_on(disk)
    for offset in range(0, END, 2):
        if offset % 4 == 0:
            log.epochs.begin(offset // 4, offset)
            log.roll()
        producer = {"producer_id": 7, "producer_epoch": 0, "base_sequence": offset}
        batch = build_batch([Record(None, b"v")] * 2, **producer)
        log.append(batch, read_header(batch))
        log.files.get(log.segments[-1].path).sync()
        unpaced(RecoveryCheckpoint.capture(log, 0)).store(disk)
    disk.sync_folder(str(disk.root))
    return log


async def cut(log, offset):
    with suppress(OSError):
        await truncate(log, offset)
    await log.files.disk.threads.close()
    log.files.close()


@pytest.mark.parametrize("offset", [2, 4, 10])
def test_a_power_cut_at_any_step_leaves_a_whole_log_that_is_no_shorter(tmp_path, offset):
    for skip in itertools.count():
        disk = SimulatedDisk(tmp_path / f"before-{skip}", seed=skip)
        log = written(disk)
        disk.halt_at(skip=skip)
        asyncio.run(cut(log, offset))
        has_finished = not disk.has_faulted
        recover(log := log_on(disk.after_power_cut(tmp_path / f"after-{skip}")))
        assert offset <= log.end_offset <= (offset if has_finished else END)
        assert [header.base_offset for *_, header in log.walk(0)] == [*range(0, log.end_offset, 2)]
        assert log.epochs.epoch_at(log.end_offset - 1) == (log.end_offset - 1) // 4
        producer = {"producer_id": 7, "producer_epoch": 0, "base_sequence": log.end_offset}
        following = read_header(build_batch([Record(None, b"v")] * 2, **producer))
        assert log.producers.find_duplicate(following) is None
        log.files.close()
        if has_finished:
            assert skip > 3
            return


def test_only_a_batchs_start_past_what_is_compacted_can_be_cut_at(tmp_path):
    log = written(SimulatedDisk(tmp_path))
    log.clean_offset = 4
    assert [offset for offset in range(END) if unpaced(can_truncate(log, offset))] == [4, 6, 8, 10]
    log.files.close()


@pytest.mark.parametrize("skip", [0, 1], ids=["of what stays", "of the cut"])
def test_a_sync_that_finds_the_disk_full_is_no_passing_shortage(tmp_path, skip):
    log = written(disk := SimulatedDisk(tmp_path))
    disk.error_number = errno.ENOSPC
    disk.fail_at("sync", ".log", skip)

    async def attempt():
        with pytest.raises(OSError, match="a sync failed") as raised:
            await truncate(log, 10)
        await disk.threads.close()
        return raised.value.errno

    assert asyncio.run(attempt()) == errno.EIO
    log.files.close()


def test_the_names_that_a_recovery_point_needs_are_durable_before_it(tmp_path):
    log = log_on(disk := SimulatedDisk(tmp_path / "before"))
    for _ in range(3):
        log.roll()
        batch = build_batch([Record(None, b"v")] * 2)
        log.append(batch, read_header(batch))
    disk.halt_at("rename")  # The checkpoint's first.
    asyncio.run(cut(log, 4))
    assert disk.has_faulted
    after = log_on(disk.after_power_cut(tmp_path / "after", survival=lambda _: 0))
    assert after.files.disk.read(after.path_of(file_names.TOPIC_ID)) == disk.read(
        log.path_of(file_names.TOPIC_ID)
    )
    recover(after)
    assert after.end_offset >= 4
    after.files.close()
