"""The leader's side of a change: it decides one command at a time, and appends the records.

A decision is appended only if the log still ends where the decision read it, in the same leader
epoch. A leader that has been deposed without knowing it can append, but never commit.
"""

import asyncio
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from kbroker.errors import KbrokerError
from kbroker.extensions.registry.decisions import Command, Decision, decide
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.reader import Replay, SchemaLogReader
from kbroker.extensions.registry.receipts import receipt_header
from kbroker.extensions.registry.settings import SCHEMAS_TOPIC
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.store_errors import (
    OUTCOME_UNKNOWN,
    STORE_ERROR,
    TIMED_OUT,
    TOO_LARGE,
)
from kbroker.extensions.registry.topic import led_partition
from kbroker.protocol.batch import read_header
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.change_schemas import ChangeSchemasRequest, ChangeSchemasResponse
from kbroker.protocol.messages.produce import ACKS_ALL
from kbroker.protocol.records import Header, Record, build_batch
from kbroker.replication.partition import Partition
from kbroker.replication.pending_append import PendingAppend, Writer, validate_in_steps
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.router import INTERNAL_TIMEOUT_MS
from kbroker.schemas.workers import SchemaRunner
from kbroker.system.scheduler import Scheduler, resolve
from kbroker.system.steps import Steps, paced

logger = logging.getLogger(__name__)

MAX_COMMANDS, MAX_COMMAND_BYTES = 1024, 64 * 1024 * 1024
NO_COMMAND = b""  # It only has the leader prove that it still leads.
_MAX_REMEMBERED_ATTEMPTS = 4 * MAX_COMMANDS
_MAX_BATCH_RECORDS = 500  # A reader applies a command's last batch without a pause.
_SIZE_ERRORS = Error.MESSAGE_TOO_LARGE, Error.RECORD_LIST_TOO_LARGE
_NOOP = b'{"keytype":"NOOP","magic":0}', None

Entries = Sequence[tuple[bytes, bytes | None]]


@dataclass(eq=False)
class SchemaWriter:
    _scheduler: Scheduler
    _replicas: ReplicaManager
    _reader: SchemaLogReader
    _run: SchemaRunner

    def __post_init__(self) -> None:
        self.queued: dict[bytes, asyncio.Task[ChangeSchemasResponse]] = {}  # By command id.
        self._queued_bytes = 0
        self._turn = asyncio.Lock()
        self._attempts: dict[bytes, int] = {}

    async def change(self, request: ChangeSchemasRequest) -> ChangeSchemasResponse:
        """It answers before a peer's call would time out. The next attempt waits on."""
        try:
            self._partition_for(request)
            self._note_attempt(request)
            task = self.queued.get(request.command_id) or self._enqueue(request)
        except ApiError as error:
            return ChangeSchemasResponse(error.code, error.message)
        except RegistryError as error:
            return _refusal(error)
        await asyncio.wait([task], timeout=min(INTERNAL_TIMEOUT_MS, request.timeout_ms) / 1000)
        if not task.done() or task.cancelled():
            return ChangeSchemasResponse(Error.REQUEST_TIMED_OUT, "its leader took too long")
        return task.result()

    async def decide(self, state: RegistryState, command: Command) -> Decision:
        """Every failure is a `RegistryError`, which can be handed to another node."""
        try:
            return await decide(state, command, self._run)
        except KbrokerError as error:
            raise RegistryError(STORE_ERROR, str(error)) from None

    def _partition_for(self, request: ChangeSchemasRequest) -> Partition:
        partition = led_partition(self._replicas, request.topic_id)
        partition.check_epoch(request.leader_epoch)
        return partition

    def _note_attempt(self, request: ChangeSchemasRequest) -> None:
        """An attempt that was overtaken must not succeed after its successor was refused."""
        if request.attempt < self._attempts.get(request.command_id, 0):
            raise ApiError(Error.REQUEST_TIMED_OUT, "a later attempt has arrived")
        if request.attempt:
            self._attempts[request.command_id] = request.attempt
        if len(self._attempts) > _MAX_REMEMBERED_ATTEMPTS:
            del self._attempts[next(iter(self._attempts))]

    def _enqueue(self, request: ChangeSchemasRequest) -> asyncio.Task[ChangeSchemasResponse]:
        size = len(request.command)
        if len(self.queued) >= MAX_COMMANDS or self._queued_bytes + size > MAX_COMMAND_BYTES:
            raise too_many_commands(is_in_doubt=request.doubt_from >= 0)
        deadline_s = asyncio.get_running_loop().time() + request.timeout_ms / 1000

        async def in_turn() -> ChangeSchemasResponse:
            try:
                async with self._turn:
                    return await self._execute(request, deadline_s)
            except ApiError as error:
                return ChangeSchemasResponse(error.code, error.message)
            finally:
                del self.queued[request.command_id]
                self._queued_bytes -= size

        self._queued_bytes += size
        task = self.queued[request.command_id] = self._scheduler.start(in_turn())
        return task

    async def _execute(
        self, request: ChangeSchemasRequest, deadline_s: float
    ) -> ChangeSchemasResponse:
        now_s = asyncio.get_running_loop().time
        while now_s() < deadline_s:
            partition = self._partition_for(request)
            await _committed(partition)
            try:
                await self._reader.catch_up()
            except RegistryError as error:
                raise ApiError(Error.REQUEST_TIMED_OUT, str(error)) from None
            replay = self._reader.replay
            end, epoch = replay.offset, replay.leader_epoch
            if replay.topic_id != request.topic_id or epoch != request.leader_epoch:
                raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)
            entries, headers, response = await self._outcome(request, replay)
            if not entries and not partition.followers:
                if self._has_moved(request, partition, end):
                    continue
                return response
            # An answer that changes nothing is only as current as this node's leadership. A record
            # that the followers accept proves it.
            steps = self._batches_of(partition, entries or [_NOOP], headers)
            batches = await paced(partition.reading(steps), self._replicas.threads)
            if self._has_moved(request, partition, end) or now_s() >= deadline_s:
                continue
            if any(each.error and each.error.code in _SIZE_ERRORS for each in batches):
                message = f"Schema is too large for max.message.bytes of {SCHEMAS_TOPIC}"
                return _refusal(RegistryError(TOO_LARGE, message))
            for pending in batches:
                self._replicas.append(partition, pending, Writer(ACKS_ALL))
            await _committed(partition)
            return response
        raise ApiError(Error.REQUEST_TIMED_OUT, "its leader took too long")

    def _has_moved(self, request: ChangeSchemasRequest, partition: Partition, end: int) -> bool:
        return self._partition_for(request) is not partition or partition.log.end_offset != end

    async def _outcome(
        self, request: ChangeSchemasRequest, replay: Replay
    ) -> tuple[Entries, list[Header], ChangeSchemasResponse]:
        if request.command == NO_COMMAND:
            return [], [], ChangeSchemasResponse(reply=b"null")
        earlier, end = replay.receipts.reply_to(request.command_id), replay.offset
        if earlier:
            return [], [], ChangeSchemasResponse(reply=earlier)
        try:
            command = json.loads(request.command)
            # Its reply is long, and follows from the state once the schema is there.
            is_repeatable = command["operation"] == "register"
            if earlier is not None and not is_repeatable:
                raise RegistryError(TIMED_OUT, "The change was made, but its reply was lost")
            is_forgotten = 0 <= request.doubt_from < replay.receipts.complete_from
            if is_forgotten and not is_repeatable:
                raise RegistryError(TIMED_OUT, f"The leader's reply was lost; {OUTCOME_UNKNOWN}")
            decision = await self.decide(replay.state, command)
            if earlier is not None and decision.records:
                raise RegistryError(TIMED_OUT, "The schema was registered, and since deleted")
            reply = json.dumps(decision.reply).encode()
        except RegistryError as error:
            return [], [], _refusal(error)
        except Exception:
            if replay.offset == end:  # Otherwise the state changed under it, and it runs again.
                logger.exception("a schema registry command failed")
            return [], [], _refusal(RegistryError(STORE_ERROR, "Internal error; see the log"))
        receipt = receipt_header(request.command_id, b"" if is_repeatable else reply)
        headers = [receipt] if decision.records else []
        return decision.records, headers, ChangeSchemasResponse(reply=reply)

    def _batches_of(
        self, partition: Partition, entries: Entries, headers: list[Header]
    ) -> Steps[list[PendingAppend]]:
        """Only a long erasure needs several. The last is full, so that a retry of a command
        whose first batches alone were committed still finds something to erase."""
        now_ms, batches = self._scheduler.clock.now_ms(), []
        for end in reversed(range(len(entries), 0, -_MAX_BATCH_RECORDS)):
            part = entries[max(0, end - _MAX_BATCH_RECORDS) : end]
            records = [Record(key, value, now_ms) for key, value in part]
            if end == len(entries):
                records[-1] = records[-1]._replace(headers=headers)
            batch = build_batch(records)
            pending = yield from validate_in_steps(partition, batch, read_header(batch), now_ms)
            batches.append(pending)
            if end < len(entries):
                yield None
        return batches


def too_many_commands(*, is_in_doubt: bool = False) -> RegistryError:
    ending = OUTCOME_UNKNOWN if is_in_doubt else "try again"
    return RegistryError(TIMED_OUT, f"Too many changes are waiting; {ending}")


def _refusal(error: RegistryError) -> ChangeSchemasResponse:
    return ChangeSchemasResponse(registry_code=error.code, reply=json.dumps(str(error)).encode())


async def _committed(partition: Partition) -> None:
    """Waits for all that the log holds."""
    if partition.high_watermark < partition.log.end_offset:
        partition.check_replicas()
    outcome: asyncio.Future[Error] = asyncio.get_running_loop().create_future()
    partition.when_committed(partition.log.end_offset, partial(resolve, outcome))
    if error := await outcome:
        raise ApiError(error)
