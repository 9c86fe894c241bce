"""Kafka's CoordinatorRuntime: one shard of state for each led partition of an internal topic."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import closing
from functools import partial
from typing import Generic, TypeVar

from kbroker.log.errors import CorruptLogError
from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import ApiError, Error, MalformedError
from kbroker.protocol.records import Record
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.replication.state_log import StateLog
from kbroker.rpc.coordinator_lookup import partition_for
from kbroker.system.backlog import Backlog
from kbroker.system.bulk import CHUNK_ITEMS
from kbroker.system.clock import Timer
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import Steps, unpaced

_EXPIRIES_PER_TURN = 32  # Each may write a record.


class CoordinatorShard(ABC):
    """The state of one partition, from when this broker becomes its leader until it resigns."""

    def __init__(self, partition: Partition, scheduler: Scheduler) -> None:
        self.log = StateLog(partition, scheduler.clock)
        self.scheduler = scheduler
        self.is_loaded = False
        self.on_closed: Callable[[], object] = lambda: None
        # After a load, the sessions of all absent members end together.
        self.expiries = Backlog(scheduler, _EXPIRIES_PER_TURN)
        self._timers: dict[Hashable, Timer] = {}
        partition.watchers[self._close_if_lost] = None

    @abstractmethod
    def load_record(self, header: BatchHeader, record: Record) -> None:
        """Raises `MalformedError`."""

    @abstractmethod
    def on_loaded(self) -> Steps[None]:
        """Its first step follows the last record without a pause. Requests wait for its end."""

    async def load(self) -> None:
        storage = self.log.partition.storage
        try:
            # The lock keeps compaction from replacing a segment meanwhile.
            async with storage.maintenance_lock:
                async for header, record in self.log.replay():
                    self.load_record(header, record)
        except (MalformedError, ApiError) as error:
            storage.fail(CorruptLogError(storage.log.folder, 0, str(error)))
        except OSError as error:
            storage.fail(error)
        await self.run(self.on_loaded())
        self.end_loading()

    def end_loading(self) -> None:
        self.is_loaded = not self.log.is_lost

    async def run(self, steps: Steps[None], pacer: Pacer | None = None) -> None:
        """Runs work on this shard's state in slices, and drops it if the shard is lost."""
        if self.log.is_lost:
            return
        pacer = pacer or Pacer()
        with closing(steps):
            for _ in steps:
                await pacer.breathe()
                if self.log.is_lost:
                    return

    def run_in_background(self, steps: Steps[None]) -> None:
        self.scheduler.spawn(self.run(steps))

    def close(self) -> None:
        self.log.is_lost = True
        self.log.partition.watchers.pop(self._close_if_lost, None)
        self._cancel_timers()
        self.on_closed()

    def _cancel_timers(self) -> None:
        for _ in range(min(len(self._timers), CHUNK_ITEMS)):
            self._timers.popitem()[1].cancel()
        if self._timers:
            self.scheduler.call_soon(self._cancel_timers)

    def now_ms(self) -> int:
        return self.scheduler.clock.now_ms()

    def set_timer(self, key: Hashable, delay_ms: int, on_expiry: Callable[[], None]) -> None:
        """Replaces any timer with the same key."""

        self.cancel_timer(key)
        if not self.log.is_lost:
            on_due = partial(self._on_due, key, on_expiry)
            self._timers[key] = self.scheduler.call_later(delay_ms, on_due)

    def _on_due(self, key: Hashable, on_expiry: Callable[[], None]) -> None:
        timer = self._timers.get(key)

        def expire() -> None:
            # The timer may have been replaced while it waited for its turn.
            if self._timers.get(key) is timer and not self.log.is_lost:
                del self._timers[key]
                on_expiry()

        self.expiries.run(expire)

    @property
    def timer_count(self) -> int:
        return len(self._timers)

    def has_timer(self, key: Hashable) -> bool:
        return key in self._timers

    def cancel_timer(self, key: Hashable) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    def _close_if_lost(self) -> None:
        if self.log.partition.error and not self.log.is_lost:
            self.close()


S = TypeVar("S", bound=CoordinatorShard)


class CoordinatorRuntime(Generic[S]):
    """Loads a shard for each partition that this broker leads, and finds the shard for a key."""

    def __init__(
        self, topic: str, replicas: ReplicaManager, make: Callable[[Partition], S]
    ) -> None:
        self._topic = topic
        self._replicas = replicas
        self._make = make
        self._shards: dict[int, S] = {}
        self._loading = asyncio.Lock()  # Each load takes a slice of every turn of the loop.
        self._loads: dict[asyncio.Task[None], None] = {}

    def __len__(self) -> int:
        """Returns the number of shards in the whole cluster."""
        return len(self._replicas.of_topic(self._topic))

    @property
    def serving(self) -> list[S]:
        return [each for each in self._shards.values() if each.is_loaded]

    @property
    def all_led(self) -> list[S]:
        """The shards that this broker leads, including those that are still loading."""
        return list(self._shards.values())

    def all_loaded(self) -> list[S]:
        """Raises while a shard is loading, because a listing without it would seem complete."""
        if len(serving := self.serving) < len(self._shards):
            raise ApiError(Error.COORDINATOR_LOAD_IN_PROGRESS)
        return serving

    def of(self, key: str) -> S:
        count = len(self._replicas.of_topic(self._topic))
        shard = self._shards.get(partition_for(key, count)) if self._shards else None
        if shard is None:
            raise ApiError(Error.NOT_COORDINATOR)
        if not shard.is_loaded:
            raise ApiError(Error.COORDINATOR_LOAD_IN_PROGRESS)
        return shard

    async def start(self) -> None:
        """Returns once every shard that this broker now leads is loaded. Later ones follow."""
        self._replicas.leader_hooks.append(self._adopt)
        for partition in self._replicas.of_topic(self._topic):
            if not partition.error:
                self._adopt(partition)
        await asyncio.gather(*self._loads)

    def close(self) -> None:
        for shard in list(self._shards.values()):
            shard.close()

    def _adopt(self, partition: Partition) -> None:
        if partition.topic != self._topic or partition.index in self._shards:
            return
        shard = self._shards[partition.index] = self._make(partition)
        shard.expiries = next(iter(self._shards.values())).expiries  # They share one loop.
        shard.on_closed = partial(self._shards.pop, partition.index)
        if partition.log.segments:
            self._loads[task := shard.scheduler.spawn(self._load(shard))] = None
            task.add_done_callback(self._loads.pop)
        else:
            unpaced(shard.on_loaded())
            shard.end_loading()

    async def _load(self, shard: S) -> None:
        async with self._loading:
            await shard.load()
