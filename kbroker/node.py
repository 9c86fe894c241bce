"""Builds and wires a broker's parts, and starts and stops them in order."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from kbroker.api.call import Services
from kbroker.api.dispatch import Dispatcher
from kbroker.api.router import Router
from kbroker.cluster.membership import Membership
from kbroker.cluster.standalone import StandaloneMembership
from kbroker.config.broker import BrokerConfig
from kbroker.config.description import connection_counts
from kbroker.config.listeners import Address
from kbroker.controller.config_manager import ConfigManager
from kbroker.controller.config_rules import broker_layers
from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.metadata_version import LATEST
from kbroker.controller.producer_ids import ProducerIdManager
from kbroker.controller.topic_manager import TopicManager
from kbroker.controller.topic_rules import TopicSpec
from kbroker.errors import ConfigError, StartupError
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.hooks import CoreParts, Extension
from kbroker.log.data_directory import DataDirectory
from kbroker.log.log_manager import LogManager
from kbroker.network.replies import Answer, FrameHandler
from kbroker.network.server import ClientConnection, Endpoint, SocketServer
from kbroker.observe.metrics import RequestMetrics
from kbroker.patterns.matcher import RegexMatcher
from kbroker.protocol.compression import INSTALL_HINT, has_all_codecs
from kbroker.protocol.errors import ApiError
from kbroker.replication.fetch_sessions import FetchSessionCache
from kbroker.replication.log_cleaner import LogCleaner
from kbroker.replication.log_maintenance import LogMaintenance
from kbroker.replication.offline_log_recovery import OfflineLogRecovery
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.security.credential_provider import CredentialProvider
from kbroker.security.exposure import warn_of_exposure
from kbroker.security.listeners import ListenerSecurity
from kbroker.security.quotas import ClientQuotaManager
from kbroker.system.clock import Clock
from kbroker.system.descriptors import BROKERS
from kbroker.system.disk import Disk
from kbroker.system.lazy import Lazy
from kbroker.system.scheduler import Scheduler, new_task
from kbroker.transactions.coordinator import TransactionCoordinator

if TYPE_CHECKING:
    from kbroker.cluster.cluster_membership import MetadataBackend
    from kbroker.rpc.internal_client import InternalClient
    from kbroker.share.share_partition_manager import SharePartitionManager

logger = logging.getLogger(__name__)


class Node:
    """One run of a broker, on the running loop."""

    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        disk: Disk,
        extensions: Sequence[type[Extension]],
        handle: Callable[[Dispatcher, memoryview], Answer] | None = None,
        backend: "Callable[[DataDirectory], MetadataBackend] | None" = None,
    ) -> None:
        """With `handle`, a test can come between a frame and its handler. `entrance` leads to a
        shared store other than etcd."""
        self._handle = handle
        self._backend = backend
        self._membership: Membership | None = None
        self.extensions = [each() for each in extensions]
        self._shares = Lazy(self._new_share_partition_manager)
        self._brokers = Lazy(self._new_internal_client)
        self.failure: BaseException | None = None
        self.failed = asyncio.Event()
        self._config = config
        self._disk = disk
        self._scheduler = Scheduler(clock, self.fail)
        self._directory = DataDirectory(disk, config.data_dir)
        self._server = SocketServer(config, self._scheduler)
        self.security = {each.name: ListenerSecurity(each, config) for each in config.listeners}
        self.router = Router()
        self._teardown = AsyncExitStack()

    @property
    def endpoints(self) -> dict[str, Endpoint]:
        return self._server.endpoints

    @property
    def endpoint(self) -> Endpoint:
        """That of the first listener."""
        return next(iter(self._server.endpoints.values()))

    @property
    def address(self) -> Address:
        return self.endpoint.bound

    async def start(self, topics: Sequence[TopicSpec] = (), *, serves: bool = True) -> None:
        try:
            await self._start(topics)
            if serves and not self.failure:
                await self._serve()
            if isinstance(self.failure, StartupError):
                raise self.failure
            if self.failure:
                raise StartupError("an internal error ended the start; please report it")
        except BaseException as error:
            await self.stop()
            if isinstance(error, ApiError):
                raise StartupError(error.message or str(error)) from None
            if isinstance(error, OSError):
                raise StartupError(
                    f"cannot use the data directory {self._directory.path}: {error}; "
                    "check its permissions and free space"
                ) from None
            raise

    async def stop(self) -> None:
        """Finishes even if cancelled: half a stop would keep the lock and the threads."""
        stopping = new_task(self._stop())
        try:
            await asyncio.shield(stopping)
        finally:
            if not stopping.done():
                await asyncio.shield(stopping)

    async def _stop(self) -> None:
        membership, self._membership = self._membership, None
        # These run last to first, each even if an earlier one fails, so the lock is always freed.
        async with self._teardown as on_stop:
            on_stop.push_async_callback(self._scheduler.cancel_tasks)
            for extension in self.extensions:
                on_stop.push_async_callback(extension.stop)
            on_stop.callback(self._close_connections)
            if membership and self.failure is None:
                await membership.leave()

    async def _start(self, topics: Sequence[TopicSpec]) -> None:
        self._bind()
        membership = self._membership = self._open_resources()
        ever_stored = await membership.open(
            {name: endpoint.advertised for name, endpoint in self.endpoints.items()}
        )
        replicas = await self._open_logs(membership, ever_stored)
        log_recovery = self._recover_offline_logs(replicas, membership.controller.image)
        self._ask_peer = membership.ask_peer
        services = self.services = self._new_services(membership, replicas)
        log_recovery.on_revived = services.transactions.on_revived
        self._attach_extensions(services)
        # Groups load first, since they must see the markers that transactions may write.
        for coordinator in services.groups, services.transactions:
            self._teardown.callback(coordinator.shards.close)
            await coordinator.start()
            services.controller.subscribe(coordinator.on_topics_changed)
        if self._config.cleaner_is_enabled:
            self._scheduler.spawn(LogCleaner(replicas, self._config, self._scheduler).run())
        await self._apply_connection_counts(None)
        services.controller.subscribe(self._apply_connection_counts)
        await membership.join(replicas, services.producer_ids)
        if topics:
            await services.topics.ensure(topics)

    def _bind(self) -> None:
        for listener in self._config.listeners:
            certificates = self.security[listener.name].certificates
            self._server.bind(listener, certificates.context if certificates else None)
        for extension in self.extensions:
            extension.bind(self._config, self._server, self.security)
        BROKERS.add(self._server.connection_quotas)
        self._teardown.callback(BROKERS.discard, self._server.connection_quotas)

    def _open_resources(self) -> Membership:
        """Has the stop free, last of all, what the membership and every later part will use."""
        scheduler, on_stop = self._scheduler, self._teardown
        on_stop.callback(self._directory.close)
        on_stop.push_async_callback(self._disk.threads.close)
        on_stop.push_async_callback(scheduler.cancel_tasks)  # Those that the closing parts began.
        on_stop.callback(scheduler.close)
        membership = self._new_membership()
        on_stop.push_async_callback(lambda: membership.close(is_clean=self.failure is None))
        return membership

    async def _open_logs(
        self, membership: Membership, ever_stored: list[TopicImage]
    ) -> ReplicaManager:
        config, controller = self._config, membership.controller
        logs = LogManager(self._directory, self._disk, self._scheduler, config.reserved_disk_bytes)
        replicas = ReplicaManager(controller.image, config, logs, membership.incarnation)
        self._teardown.push_async_callback(self._close_logs, replicas)
        await replicas.open(ever_stored)
        controller.subscribe(replicas.on_topics_changed)
        self._teardown.callback(replicas.bus.close)
        return replicas

    def _recover_offline_logs(
        self, replicas: ReplicaManager, image: MetadataImage
    ) -> OfflineLogRecovery:
        recovery = OfflineLogRecovery(replicas, image, self._scheduler)
        replicas.on_failure = recovery.watch
        for partition in replicas:
            recovery.watch(partition)
        return recovery

    def _new_services(self, membership: Membership, replicas: ReplicaManager) -> Services:
        config, scheduler, controller = self._config, self._scheduler, membership.controller
        image, threads = controller.image, self._disk.threads
        matcher, producer_ids = RegexMatcher(threads), ProducerIdManager(controller)
        is_measured = any(each.exports_metrics for each in self.extensions)
        return Services(
            config=config,
            scheduler=scheduler,
            threads=threads,
            image=image,
            controller=controller,
            topics=TopicManager(controller, config),
            configs=ConfigManager(controller, config),
            producer_ids=producer_ids,
            directory=self._directory,
            replicas=replicas,
            fetch_sessions=FetchSessionCache(config.max_fetch_sessions, scheduler.clock),
            groups=GroupCoordinator(image, replicas, matcher, config, scheduler),
            transactions=TransactionCoordinator(
                image, replicas, producer_ids, membership.ask_peer, config, scheduler
            ),
            patterns=matcher,
            credentials=CredentialProvider(
                self.security, image.security.credentials, image.cluster_id, threads
            ),
            quotas=ClientQuotaManager(image.security.quotas, config, scheduler.clock),
            shares=self._shares,
            brokers=self._brokers,
            bus=replicas.bus,
            metrics=RequestMetrics() if is_measured else None,
            served_apis=self.router.apis.values(),
        )

    def _attach_extensions(self, services: Services) -> None:
        core = CoreParts(
            self._config,
            self._scheduler,
            services.image,
            services.topics,
            self._directory,
            services.replicas,
            services.groups,
            self._shares,
            self._brokers,
            services.credentials,
            self.router,
            services.metrics,
            self.extensions,
        )
        for extension in self.extensions:
            extension.attach(core)

    def _new_internal_client(self) -> "InternalClient":
        from kbroker.rpc.internal_client import InternalClient

        image, topics = self.services.image, self.services.topics
        return InternalClient(
            self._config.node_id, image, topics, self._server.connect_own, self._ask_peer
        )

    def _new_share_partition_manager(self) -> "SharePartitionManager":
        from kbroker.share.share_partition_manager import SharePartitionManager

        image, topics, groups = self.services.image, self.services.topics, self.services.groups
        return SharePartitionManager(
            self._config, self._scheduler, image, topics, groups, self._brokers()
        )

    def _new_membership(self) -> Membership:
        config, directory = self._config, self._directory
        if not (self._backend or config.etcd_endpoints):
            return StandaloneMembership(config, directory, self._disk)
        from kbroker.cluster.cluster_membership import (
            ClusterMembership,  # A single broker starts without all that.
        )

        security = self.security[config.peer_listener].for_peers()
        if self._backend:
            return ClusterMembership(self._backend(directory), config, self._scheduler, security)
        from kbroker.cluster.etcd_backend import EtcdBackend

        return ClusterMembership(
            EtcdBackend(config, directory, self._disk), config, self._scheduler, security
        )

    async def _apply_connection_counts(self, _: object) -> None:
        with suppress(ConfigError):  # An older release stored such a value unchecked.
            layers = broker_layers(self.services.image, self._config)
            self._server.connection_quotas.configure(connection_counts(layers))

    def _handler_for(self, peer: ClientConnection) -> FrameHandler:
        complain = self._server.budget.complain
        dispatcher = Dispatcher(self.services, self.router, peer, complain)
        return partial(self._handle, dispatcher) if self._handle else dispatcher.dispatch

    async def _serve(self) -> None:
        config, services = self._config, self.services
        if config.audit_path:
            from kbroker.observe.audit import AuditLog

            audit = AuditLog(services.bus, config.audit_path, config.audit_max_bytes)
            self._teardown.push_async_callback(audit.close)
            self._scheduler.spawn(audit.run())
        self._server.serve(self._handler_for)
        # These send requests, also to this broker.
        LogMaintenance(services.replicas, config, self._scheduler).start()
        for extension in self.extensions:
            extension.start()
        for extension in self.extensions:
            services.controller.subscribe(extension.on_topics_changed)
            await extension.on_topics_changed(list(services.image.topics.values()))
        warn_of_exposure(self.security.values(), self._config)
        for name, (bound, advertised) in self._server.endpoints.items():
            logger.info("listener %s is on %s, advertised as %s", name, bound, advertised)
        logger.info("data is in %s", self._directory.path)
        if (version := services.image.metadata_version) < LATEST:
            logger.info("metadata.version is %s; see 'kbroker features describe'", version.release)
        if not has_all_codecs():
            logger.warning(
                "snappy, lz4 and zstd batches pass through, but cannot be opened: %s", INSTALL_HINT
            )

    async def _close_logs(self, replicas: ReplicaManager) -> None:
        replicas.on_failure = lambda _: None  # The next start brings it back.
        # A cancelled checkpoint's job may still be running, and two must not write at once.
        await self._disk.threads.drain()
        if self.failure is None:
            # With the recovery point at the end, the next start has nothing to scan.
            checkpoints = self._scheduler.spawn(replicas.checkpoint_all())
            await asyncio.wait([checkpoints])
        self._scheduler.close()
        await self._disk.threads.drain()
        replicas.close()

    def _close_connections(self) -> None:
        """Share partitions close before the server, or each lock would end as a failed delivery."""
        for part in *self.extensions, self._shares.built, self._brokers.built:
            if part is not None:
                part.close()
        self._server.close()

    def fail(self, error: BaseException) -> None:
        """Memory can no longer be trusted, so nothing more is served or stored."""
        self.failure = error
        self._close_connections()
        self._scheduler.abandon_tasks()  # Its session must end, so that others take over.
        self.failed.set()
