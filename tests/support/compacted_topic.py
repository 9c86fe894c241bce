"""A stored topic whose passes of compaction run when the test says so, and can be held."""

import asyncio
from contextlib import contextmanager
from unittest.mock import patch

from kbroker.protocol.batch import split_batches
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.log_cleaner import LogCleaner
from tests.support import requests
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until

_TOPIC_RESOURCE = 2
_MAX_PASSES = 50


class CompactedTopic(StoredTopic):
    def __init__(self, folder, configs=None, durability="fsync", settings=None):
        eager = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0}
        super().__init__(folder, eager | (configs or {}), durability)
        self.settings |= {"log.cleaner.enable": "false", **(settings or {})}

    def store(self, batch):
        entry = requests.produce(self.wire, "t", batch)
        assert entry.error_code == Error.NONE, entry.error_message
        return entry.base_offset

    def put(self, *pairs, **options):
        """One batch of keys and values."""
        return self.store(build_batch([Record(*pair, self.now_ms) for pair in pairs], **options))

    def roll(self):
        self.node.on_loop(self.partition.storage.roll)

    def put_segment(self, *pairs, **options):
        self.put(*pairs, **options)
        self.roll()

    def configure(self, configs):
        changes = [ConfigChange(name, 0, str(value)) for name, value in configs.items()]
        request = IncrementalAlterConfigsRequest([ResourceChanges(_TOPIC_RESOURCE, "t", changes)])
        assert self.wire.call(request).responses[0].error_code == Error.NONE

    def delete_before(self, offset):
        request = DeleteRecordsRequest(
            [DeleteRecordsTopic("t", [DeleteRecordsPartition(0, offset)])]
        )
        assert self.wire.call(request).topics[0].partitions[0].error_code == Error.NONE

    def records(self):
        return requests.read_all(self.wire, "t")

    def pairs(self):
        return [(record.key, record.value) for record in self.records()]

    def stored_batches(self):
        return [each for path in self.files(".log") for each in split_batches(path.read_bytes())]

    def compact(self):
        """Until nothing is due. Returns how often the cleaner had to look."""
        return self.finish(self.begin())

    @contextmanager
    def compacting(self, held_at):
        """Holds a pass where it would give the loop its `held_at`th turn. Yields whether there
        was such a turn."""
        turns, release = [], asyncio.Event()

        class HoldingPacer:
            is_due = True

            async def breathe(self):
                turns.append(None)
                if len(turns) == held_at:
                    await release.wait()

        with patch("kbroker.log.compaction.Pacer", HoldingPacer):
            task = self.begin()
            wait_until(lambda: len(turns) >= held_at or task.done())
            yield len(turns) >= held_at
            if not task.done():
                self.node.on_loop(release.set)
                self.finish(task)

    def begin(self):
        broker = self.node.node
        replicas = broker.replicas
        cleaner = LogCleaner(replicas, broker.config, broker.scheduler)

        async def compact():
            await replicas.checkpoint_all()
            for count in range(1, _MAX_PASSES):
                replicas.logs.cleaning_wanted.clear()
                await cleaner.compact_due_logs()
                await replicas.checkpoint_all()
                if not replicas.logs.cleaning_wanted.is_set():
                    return count
            raise AssertionError("the cleaner spins")

        return self.node.on_loop(broker.scheduler.start, compact())

    @staticmethod
    def finish(task):
        wait_until(task.done)
        return task.result()
