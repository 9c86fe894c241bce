"""The lifecycle of a broker that shares its metadata store: register, keep a session, leave."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar

from kbroker.cluster import active_controller, replica_checkpoint
from kbroker.cluster.change_logger import ClusterChangeLogger
from kbroker.cluster.controlled_shutdown import wait_for_followers, wait_for_producer_retries
from kbroker.cluster.isr_manager import IsrManager
from kbroker.cluster.membership import Endpoints
from kbroker.cluster.registration import NodeIdInUseError, node_id_in_use, register
from kbroker.cluster.replica_checkpoint import LogIntegrity, ReplicaCheckpoint
from kbroker.config.broker import BrokerConfig
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.metadata_version import new_incarnation
from kbroker.controller.producer_ids import ProducerIdManager
from kbroker.controller.records import MetadataRecord, RegisterBrokerRecord
from kbroker.controller.store import SharedMetadataStore, StoreUnavailableError
from kbroker.errors import StartupError
from kbroker.protocol.errors import ApiError
from kbroker.replication.partition import Partition
from kbroker.replication.replica_fetcher_manager import ReplicaFetcherManager
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.peers import PeerConnections
from kbroker.security.client_security import ClientSecurity
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps

logger = logging.getLogger(__name__)

T = TypeVar("T")

_POLL_S = 1.0  # In case a change goes unannounced.
_RETRY_S = 0.1
_DEAD_BROKER_CHECK_S = 0.25
_MIN_BEATS_PER_SESSION = 6
# etcd looks for ended leases twice a second, and grants none for less than two.
_EXPIRY_SLACK_S = 3
_LEAVING_TIMEOUT_S = 3


class MetadataBackend(Protocol):
    """Opens a shared store: etcd, the workers' parent, or the test cluster's store."""

    controller: Controller

    @property
    def store(self) -> SharedMetadataStore: ...

    @property
    def checkpoint(self) -> ReplicaCheckpoint | None:
        """None for a worker, whose partitions have no other replica."""

    async def open(self) -> list[TopicImage]:
        """Loads the metadata. It is called again after a `StoreUnavailableError`."""

    async def close(self) -> None: ...


class ClusterMembership:
    def __init__(
        self,
        backend: MetadataBackend,
        config: BrokerConfig,
        scheduler: Scheduler,
        security: ClientSecurity,
    ) -> None:
        self.controller = backend.controller
        self.incarnation = new_incarnation()
        self._backend = backend
        self._store, self._checkpoint = backend.store, backend.checkpoint
        self._image = self.controller.image
        self._config = config
        self._scheduler = scheduler
        self._peers = PeerConnections(self._image, config, security)
        self.ask_peer = self._peers.call
        self._registration = RegisterBrokerRecord(
            config.node_id, config.rack or None, {}, self.incarnation
        )
        self._has_joined = self._is_leaving = False
        self._fences_from_s = 0.0
        self._session_s = config.session_timeout_ms / 1000  # The store may grant more.

    async def open(self, endpoints: Endpoints) -> list[TopicImage]:
        self._registration = replace(self._registration, endpoints=endpoints)
        ever_stored = await self._retrying(self._backend.open)
        ever_stored += await self._await_previous_session()
        if self._checkpoint:
            await self._checkpoint.begin(self._registered_incarnation(), self.incarnation)
        return ever_stored

    async def join(self, replicas: ReplicaManager, producer_ids: ProducerIdManager) -> None:
        controller, config, scheduler = self.controller, self._config, self._scheduler
        self._replicas = replicas
        self._fetchers = ReplicaFetcherManager(
            self._image, replicas, self._peers, config, scheduler
        )
        self._restore_replicas()
        controller.subscribe(self._peers.on_metadata_changed)
        await self._retrying(self._open_session)
        scheduler.spawn(self._keep_session())
        await self._register_when_id_is_free()
        self._has_joined = True
        controller.subscribe(ClusterChangeLogger(self._image, config.node_id).on_metadata_changed)
        scheduler.spawn(self._follow_metadata())
        scheduler.spawn(self._expire_dead_sessions())
        IsrManager(controller, replicas, config, scheduler).start()
        if config.rebalances_leaders:
            scheduler.every(config.leader_check_interval_s * 1000, self._restore_preferred_leaders)
        if self._checkpoint:
            save = partial(self._checkpoint.save, self.incarnation, replicas)
            await save()
            scheduler.every(replica_checkpoint.INTERVAL_MS, save)
        with suppress(ApiError):
            await producer_ids.reserve()  # So that new producers can start while the store is away.

    async def leave(self) -> None:
        if not (self._has_joined and self._config.hands_over):
            return
        await wait_for_followers(self._replicas)
        self._is_leaving = True
        try:
            async with asyncio.timeout(_LEAVING_TIMEOUT_S):
                await self.controller.commit(self._fence_self)
                await self._store.close_session(self._registration.session)
            await wait_for_producer_retries(self._replicas)
        except (ApiError, StoreUnavailableError, TimeoutError, StartupError) as error:
            cause = str(error) or "it timed out"
            logger.warning("the partitions move only when the session ends: %s", cause)

    async def close(self, *, is_clean: bool) -> None:
        await self._peers.close()
        if self._checkpoint and self._has_joined and is_clean:
            await self._checkpoint.save(self.incarnation, self._replicas, is_clean=True)
        await self._backend.close()

    # Joining

    async def _retrying(self, step: Callable[[], Awaitable[T]]) -> T:
        loop, has_warned = asyncio.get_running_loop(), False
        deadline = loop.time() + self._config.registration_timeout_ms / 1000
        while True:
            try:
                return await step()
            except (StoreUnavailableError, ApiError) as error:
                cause = str(error.__cause__ or error)
            if loop.time() >= deadline:
                raise StartupError(cause)
            if not has_warned:
                logger.warning("waiting to join the cluster: %s", cause)
                has_warned = True
            await asyncio.sleep(_RETRY_S)

    async def _await_previous_session(self) -> list[TopicImage]:
        """A killed process's session expires. One that is renewed belongs to another broker."""
        node, touched = self._config.node_id, list[TopicImage]()
        if not await self._is_id_in_use():
            return touched
        # That process may have asked for another timeout, and etcd may have granted a longer one.
        session = self._image.brokers[node].session
        granted_s = await self._retrying(partial(self._store.granted_time_s, session))
        timeout_s = 2 * max(granted_s, self._session_s) + _EXPIRY_SLACK_S
        logger.info("waiting up to %d s for the last session of node %d to end", timeout_s, node)
        # Only the pauses count, since no lease runs out while etcd is away.
        for _ in range(math.ceil(timeout_s / _RETRY_S)):
            await asyncio.sleep(_RETRY_S)
            touched += await self._retrying(self.controller.catch_up)
            if not await self._is_id_in_use():
                return touched
        raise node_id_in_use(self._image, node)

    async def _register_when_id_is_free(self) -> None:
        while True:
            try:
                return await self._retrying(self._register)
            except NodeIdInUseError:
                # The store may commit a dead process's registration after this one has started.
                await self._await_previous_session()

    async def _is_id_in_use(self) -> bool:
        ended = await self._retrying(self._ended_sessions)
        gone = active_controller.gone_brokers(self._image, ended)
        return self._config.node_id in self._image.live - gone

    async def _open_session(self) -> None:
        session = await self._store.open_session()
        granted_s = await self._store.granted_time_s(session)
        if granted_s > math.ceil(self._session_s):
            logger.warning(
                "etcd grants no session under %d s, so that holds in place of "
                "broker.session.timeout.ms; a lower --election-timeout in etcd allows less",
                granted_s,
            )
        self._session_s = max(self._session_s, granted_s)
        self._registration = replace(self._registration, session=session)

    def _restore_replicas(self) -> None:
        checkpoint, lost = self._checkpoint, []
        for partition in self._replicas:
            partition.set_high_watermark(
                checkpoint.high_watermark_of(partition) if checkpoint else 0
            )
            if self._integrity_of(partition) is LogIntegrity.LOST:
                lost.append(f"{partition.topic}-{partition.index}")
        if lost:
            logger.warning(
                "%d replicas, such as %s, are not as this node left them; none counts as in sync "
                "until it has caught up",
                *(len(lost), lost[0]),
            )

    def _integrity_of(self, partition: Partition) -> LogIntegrity:
        if not self._checkpoint:
            return LogIntegrity.UNSURE
        return self._checkpoint.integrity_of(partition, self._registered_incarnation())

    def _registered_incarnation(self) -> str | None:
        registered = self._image.brokers.get(self._config.node_id)
        return registered.incarnation if registered else None

    async def _register(self) -> None:
        await self.controller.catch_up()
        ended = await self._ended_sessions()
        arguments = self._replicas, self._integrity_of, self._config, not self._has_joined
        await self.controller.commit(partial(register, self._registration, ended, *arguments))
        self._fetchers.start_over()

    # Keeping the session, and following the metadata

    async def _keep_session(self) -> None:
        config, store = self._config, self._store
        beat_ms = config.session_timeout_ms / _MIN_BEATS_PER_SESSION
        interval_s = min(beat_ms, config.heartbeat_interval_ms) / 1000
        while True:
            await store.keep_session(self._registration.session, interval_s)
            if self._is_leaving:
                return
            logger.warning("this broker's session has ended; it joins again")
            self._postpone_fencing()
            try:
                await self._open_session()
            except StoreUnavailableError as error:
                logger.warning("cannot open a new session: %s", error)

    async def _expire_dead_sessions(self) -> None:
        """A broker with a closed port and missed heartbeats is dead, so its session ends early."""
        refusing = self._peers.refusing
        while True:
            await asyncio.sleep(_DEAD_BROKER_CHECK_S)
            for node, session in list(refusing.items()):
                if node not in self._image.live or self._image.brokers[node].session != session:
                    refusing.pop(node, None)
                    continue
                with suppress(StoreUnavailableError):
                    if await self._store.is_overdue(session):
                        await self._store.close_session(session)

    async def _follow_metadata(self) -> None:
        while True:
            try:
                await self.controller.catch_up()
                await self._reconcile()
            except (StoreUnavailableError, ApiError):
                self._postpone_fencing()
                await asyncio.sleep(_RETRY_S)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_S):
                    await self._store.changed()

    async def _reconcile(self) -> None:
        image, node = self._image, self._config.node_id
        if node not in image.brokers:
            raise StartupError(f"node {node} was unregistered; start it again to have it join")
        if not self._replicas.is_registered:
            raise node_id_in_use(image, node)
        if self._is_leaving:
            return
        if image.brokers[node].session != self._registration.session:
            await self._register()
        ended = await self._ended_sessions()
        if active_controller.has_work(self._config, ended, image):
            await self.controller.commit(
                partial(active_controller.plan_changes, self._config, ended)
            )

    async def _ended_sessions(self) -> set[str]:
        # In this order: a session is opened before a record names it.
        known = {self._image.brokers[node].session for node in self._image.live}
        ended = known - await self._store.sessions()
        if self._has_joined and self._registration.session in ended:
            self._postpone_fencing()
        return ended if asyncio.get_running_loop().time() >= self._fences_from_s else set()

    def _postpone_fencing(self) -> None:
        """An outage of the store may have ended every session. The pause lets running brokers
        register again, and keep their partitions."""
        self._fences_from_s = asyncio.get_running_loop().time() + self._session_s

    async def _restore_preferred_leaders(self) -> None:
        if self._image.controller_id == self._config.node_id:
            with suppress(ApiError):
                await self.controller.commit(
                    partial(active_controller.restore_preferred_leaders, self._config)
                )

    def _fence_self(self, image: MetadataImage) -> Steps[list[MetadataRecord]]:
        nodes = {self._config.node_id} if self._replicas.is_registered else set()
        return active_controller.fence(self._config, nodes, image)
