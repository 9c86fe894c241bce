"""Appends the batches of one connection's Produce requests, and waits until they are committed.

Requests that arrived together mostly name the same partitions. Their batches wait here until the
last of them is read, so that each partition is checked, written and waited for only once.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from kbroker.log.batch_run import BatchRun
from kbroker.protocol.batch import read_header
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.produce import ACKS_ALL, ProducedPartition, ProduceResponse
from kbroker.replication.partition import Partition
from kbroker.replication.partition_read import TopicKey
from kbroker.replication.pending_append import PendingAppend, WriteDeniedError, Writer
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system import seams
from kbroker.system.completion import Completion, DeferredCompletion
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps, detach

Refusal = ApiError | WriteDeniedError
# Writes a refusal into a batch's entry. The number is the log's start offset, or -1.
Refuse = Callable[[ProducedPartition, TopicKey, bytes | memoryview, Refusal, int], None]

_NO_ERROR = Error.NONE  # A global is cheaper to read than an enum's member.
# Each pause in a drain costs one more sync, so two steps make the longest slice.
_STEP_S = 0.0009


@dataclass(slots=True)
class DelayedProduce:
    """One request, until each of its batches is committed or refused."""

    response: ProduceResponse
    writer: Writer
    timeout_ms: int
    refuse: Refuse
    remaining: int = 0
    future: Completion[ProduceResponse] | None = None
    bug: Exception | None = None

    def outcome(self, scheduler: Scheduler) -> ProduceResponse | Completion[ProduceResponse]:
        """Call it once, after the request's last batch."""
        if self.bug:
            raise self.bug
        if self.remaining:
            self.future = DeferredCompletion(scheduler)
        return self.future or self.response

    def fail(self, bug: Exception) -> None:
        self.bug = bug
        if self.future:
            self.future.fail(bug)


# Each batch's entry in a response, and its request.
_Entries = list[tuple[ProducedPartition, DelayedProduce]]


class AppendQueue:
    def __init__(self, replicas: ReplicaManager) -> None:
        self.runs: OrderedDict[Partition, tuple[BatchRun, _Entries, TopicKey]] = OrderedDict()
        # The handler sets these two: what the queued requests have in common, and their size.
        self.shared: object = None
        self.weight = 0
        self._replicas = replicas
        self._is_watched = False

    def add(
        self,
        topic: TopicKey,
        records: bytes | memoryview,
        entry: ProducedPartition,
        request: DelayedProduce,
        now_ms: int,
    ) -> bool:
        """Queues a copy of the batch, unless it needs full validation or is to be refused."""
        try:
            partition = self._replicas.leading(topic, entry.index)
        except ApiError:
            return False
        if partition.batch_checks and not partition.quick_check:
            return False
        config = partition.log.config
        if queued := self.runs.get(partition):
            run, entries, _ = queued
            if run.config is not config or not run.add(records, now_ms):
                return False
            entries.append((entry, request))
        elif (run := BatchRun(config, True, partition.quick_check)).add(records, now_ms):
            self.runs[partition] = run, [(entry, request)], topic
        else:
            return False
        request.remaining += 1
        return True

    def drain(self) -> Steps[None]:
        """Appends all that is queued. Several drains may overlap."""
        runs, deadline_s = self.runs, seams.perf_counter() + _STEP_S
        while runs:
            partition, (run, entries, topic) = runs.popitem(False)
            try:
                pending = PendingAppend(run.header, run.joined(), run.header, run.metadata)
                self._append(topic, partition, pending, entries)
            except Exception as bug:  # noqa: BLE001
                for _, request in entries:  # It closes their connection, whoever is draining.
                    request.fail(bug)
            if runs and seams.perf_counter() >= deadline_s:
                yield None
                deadline_s = seams.perf_counter() + _STEP_S
        self.weight = 0

    def start_drain(self) -> None:
        """Drains on behalf of no request. One that paused would keep its receive buffer."""
        detach(self.drain(), self._replicas.logs.scheduler, self._replicas.threads)

    def drain_soon(self) -> None:
        """Drains once the queue has stopped growing, unless a later request has by then."""
        if not self._is_watched:
            self._is_watched = True
            self._replicas.logs.scheduler.call_soon(partial(self._watch, 0))

    def append(
        self,
        topic: TopicKey,
        partition: Partition,
        pending: PendingAppend,
        entry: ProducedPartition,
        request: DelayedProduce,
    ) -> None:
        """Appends a batch that was validated by itself. The queue must be empty."""
        request.remaining += 1
        self._append(topic, partition, pending, [(entry, request)])

    def _watch(self, earlier_weight: int) -> None:
        """A connection with requests to apply gets to them in each turn of the loop."""
        scheduler = self._replicas.logs.scheduler
        self._is_watched = bool(self.runs) and self.weight != earlier_weight
        if self._is_watched:
            scheduler.call_soon(partial(self._watch, self.weight))
        elif self.runs:
            self.start_drain()

    def _append(
        self, topic: TopicKey, partition: Partition, pending: PendingAppend, entries: _Entries
    ) -> None:
        first = entries[0][1]
        try:
            # The leader may have changed since the validation, or the topic been created again.
            if partition.error:
                self._replicas.leading(topic, partition.index)
                raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)
            offset, append_time = self._replicas.append(partition, pending, first.writer)
        except (ApiError, WriteDeniedError) as error:
            if len(entries) > 1:
                self._append_each(topic, partition, pending, entries)
            else:
                first.refuse(entries[0][0], topic, pending.records, error, pending.log_start_offset)
                _settle(entries, _NO_ERROR)
            return
        start_offset, acks = pending.log_start_offset, first.writer.acks
        for (entry, _), batch in zip(entries, pending.run):  # noqa: B905
            entry.base_offset = offset
            entry.log_append_time_ms = append_time
            entry.log_start_offset = start_offset
            offset += batch.record_count
        if acks and offset > partition.high_watermark and must_wait(partition, acks):
            # With no pause since the append: another leader's records may reach that far.
            partition.when_committed(offset, partial(_settle, entries), first.timeout_ms)
        else:
            _settle(entries, _NO_ERROR)

    def _append_each(
        self, topic: TopicKey, partition: Partition, refused: PendingAppend, entries: _Entries
    ) -> None:
        """The batches of a refused run get their own answers, as when some were sent before."""
        position = 0
        for metadata, each in zip(refused.run, entries, strict=True):
            batch = refused.records[position : (position := position + metadata.size)]
            header = read_header(batch)
            self._append(topic, partition, PendingAppend(header, batch, header, [metadata]), [each])


def must_wait(partition: Partition, acks: int) -> bool:
    """Under `durability=os`, `flush.messages` may call for a sync, and Kafka makes `acks=1` wait
    for that too."""
    if acks == ACKS_ALL:
        return True
    log = partition.log
    return not log.config.syncs_writes and partition.storage.durable_offset < log.end_offset


def _settle(entries: _Entries, error: Error) -> None:
    for entry, request in entries:
        if error:
            entry.error_code = error
            entry.base_offset = entry.log_append_time_ms = entry.log_start_offset = -1
        request.remaining -= 1
        if not request.remaining and request.future:
            request.future.complete(request.response)
