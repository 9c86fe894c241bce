"""The registry's state on this node, and the way to change it from any node."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from kbroker.config.broker import BrokerConfig
from kbroker.controller.controller import Controller
from kbroker.controller.internal_topics import plan_more_replicas
from kbroker.controller.topic_manager import TopicManager
from kbroker.extensions.registry.decisions import Command
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.reader import RETRY_S, SchemaLogReader
from kbroker.extensions.registry.settings import SCHEMAS_TOPIC
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.store_errors import check_leader, store_error
from kbroker.extensions.registry.topic import new_topic
from kbroker.extensions.registry.writer import (
    MAX_COMMAND_BYTES,
    MAX_COMMANDS,
    NO_COMMAND,
    SchemaWriter,
    too_many_commands,
)
from kbroker.observe.metrics import MetricFamily
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.change_schemas import ChangeSchemasRequest, ChangeSchemasResponse
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.errors import BrokerError, ClientError, ConnectionFailedError
from kbroker.rpc.internal_client import InternalClient
from kbroker.schemas.workers import SchemaRunner
from kbroker.system.ids import new_id
from kbroker.system.scheduler import Scheduler

_DOING = f"write to {SCHEMAS_TOPIC}"
_FOLLOW_S = 1
_REFRESH_S = 0.5


@dataclass(eq=False)
class SchemaStore:
    timeout_s = 20.0  # Of a command, which outlasts a failover.

    _config: BrokerConfig
    _scheduler: Scheduler
    _controller: Controller
    _topics: TopicManager
    _replicas: ReplicaManager
    _brokers: InternalClient
    _run: SchemaRunner

    def __post_init__(self) -> None:
        scheduler, replicas = self._scheduler, self._replicas
        self.reader = SchemaLogReader(
            self._config.node_id, scheduler, self._controller, replicas, self._brokers
        )
        self.writer = SchemaWriter(scheduler, replicas, self.reader, self._run)
        self._image = self._controller.image
        self._following: asyncio.Task[None] | None = None
        self._refreshing = asyncio.Lock()
        self._next_refresh: asyncio.Task[ApiError | None] | None = None
        self._submitted = self._submitted_bytes = self._failures = 0
        self._adds_replicas = self._is_closed = False
        self.on_metadata_changed()

    @property
    def state(self) -> RegistryState:
        """It follows the topic within about a second. A load replaces the object."""
        return self.reader.replay.state

    @property
    def cluster_id(self) -> str:
        return self._image.cluster_id

    async def catch_up(self) -> None:
        """Returns once `state` has all that was committed before the call, or raises
        `RegistryError`."""
        await self.reader.catch_up()

    async def catch_up_confirmed(self) -> None:
        """`catch_up`, before an answer that must not come from a leader that was deposed without
        knowing it. The metadata store names the leader, or else the followers vouch for it."""
        topic = self._image.topics.get(SCHEMAS_TOPIC)
        is_replicated = topic and len(topic.partitions[0].replicas) > 1
        if is_replicated and not await self._refresh_metadata():
            with self._admitted(NO_COMMAND):
                _reply_of(await self._send(NO_COMMAND))
        await self.catch_up()

    async def submit(self, command: Command) -> Any:
        """Returns the command's reply once it is committed, or raises `RegistryError`. The command
        takes effect at most once, however often it is sent to a leader."""
        encoded = json.dumps(command).encode()
        with self._admitted(encoded):
            await self.catch_up()
            if self.reader.topic_id is None:
                decision = await self.writer.decide(self.state, json.loads(encoded))
                if not decision.records:
                    return json.loads(json.dumps(decision.reply))
            reply = _reply_of(await self._send(encoded))
        with suppress(RegistryError):  # The change is made, and the next read catches up itself.
            await self.catch_up()
        return reply

    def keep_replicated(self) -> None:
        """From now on the topic gains replicas as brokers join, as the internal topics do."""
        self._adds_replicas = True

    def on_metadata_changed(self) -> None:
        self.reader.on_metadata_changed()
        is_wanted = self.reader.topic_id is not None and not self._is_closed
        if is_wanted and not self._following:
            self._following = self._scheduler.spawn(self._follow())
        elif self._following and not is_wanted:
            self._following.cancel()
            self._following = None

    def metrics(self) -> Iterator[MetricFamily]:
        offset, queued = self.reader.replay.offset, len(self.writer.queued)
        yield MetricFamily("registry_offset", "How far this node has read _schemas.", {(): offset})
        yield MetricFamily("registry_queued_changes", "They wait for this leader.", {(): queued})
        yield MetricFamily(
            "registry_failed_changes_total",
            "Changes that this node could not get to the leader's log.",
            {(): self._failures},
            is_counter=True,
        )

    def close(self) -> None:
        self._is_closed = True
        self.on_metadata_changed()

    @contextmanager
    def _admitted(self, command: bytes) -> Iterator[None]:
        size = len(command)
        if self._submitted >= MAX_COMMANDS or self._submitted_bytes + size > MAX_COMMAND_BYTES:
            raise too_many_commands()
        self._submitted += 1
        self._submitted_bytes += size
        try:
            yield
        finally:
            self._submitted -= 1
            self._submitted_bytes -= size

    async def _refresh_metadata(self) -> bool:
        """Returns whether that succeeded soon. Callers share a read that has yet to begin."""

        async def refresh() -> ApiError | None:
            async with self._refreshing:
                self._next_refresh = None
                return await _error_of(self._controller.refresh)

        task = self._next_refresh = self._next_refresh or self._scheduler.start(refresh())
        await asyncio.wait([task], timeout=_REFRESH_S)
        return task.done() and not task.cancelled() and task.result() is None

    async def _follow(self) -> None:
        factors = {SCHEMAS_TOPIC: self._config.offsets_replication_factor}
        plan = partial(plan_more_replicas, config=self._config, factors=factors)
        while True:
            with suppress(RegistryError):  # Requests report what is wrong.
                await self.catch_up()
                if self._adds_replicas and plan(self._image):
                    await self._commit(lambda: self._controller.commit(plan))
            await asyncio.sleep(_FOLLOW_S)

    async def _send(self, command: bytes) -> ChangeSchemasResponse:
        now_s = asyncio.get_running_loop().time
        deadline_s, command_id = now_s() + self.timeout_s, new_id()
        since, is_in_doubt = self.reader.replay, False
        first_offset, attempt = since.offset, 0
        while True:
            request = ChangeSchemasRequest(command_id=command_id, attempt=attempt, command=command)
            was_in_doubt = is_in_doubt
            try:
                leader, request.topic_id, request.leader_epoch = await self._find_leader()
                request.timeout_ms = max(0, int((deadline_s - now_s()) * 1000))
                if is_in_doubt:
                    request.doubt_from = first_offset if since.topic_id == request.topic_id else 0
                is_in_doubt = True
                if leader == self._config.node_id:
                    response = await self.writer.change(request)
                else:
                    response = await self._brokers.ask(leader, request)
                check_leader(response.error_code, _DOING, response.error_message)
                return response
            except ClientError as error:
                if isinstance(error, ConnectionFailedError):
                    is_in_doubt = was_in_doubt
                if not error.is_retriable or self._is_closed or now_s() + RETRY_S >= deadline_s:
                    self._failures += 1
                    raise store_error(error, is_in_doubt=is_in_doubt) from None
            attempt += 1
            await asyncio.sleep(RETRY_S)

    async def _find_leader(self) -> tuple[int, bytes, int]:
        """Returns its node id, the topic's id and the leader epoch. It makes the topic."""
        if self.reader.topic_id is None:
            spec = new_topic(self._image, self._config)
            if error := await self._commit(lambda: self._topics.ensure([spec])):
                raise BrokerError(error.code, f"create {SCHEMAS_TOPIC}", error.message)
        topic = self._image.topics.get(SCHEMAS_TOPIC)
        if topic is None or topic.partitions[0].leader < 0:
            raise BrokerError(Error.LEADER_NOT_AVAILABLE, _DOING, "it has no leader")
        return topic.partitions[0].leader, topic.id, topic.partitions[0].leader_epoch

    async def _commit(self, change: Callable[[], Awaitable[None]]) -> ApiError | None:
        """A change of the metadata must not be cancelled with its caller."""
        return await asyncio.shield(self._scheduler.start(_error_of(change)))


async def _error_of(work: Callable[[], Awaitable[None]]) -> ApiError | None:
    try:
        await work()
    except ApiError as error:
        return error
    return None


def _reply_of(response: ChangeSchemasResponse) -> Any:
    if response.registry_code:
        raise RegistryError(response.registry_code, json.loads(response.reply))
    return json.loads(response.reply)
