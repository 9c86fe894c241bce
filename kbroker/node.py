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
from kbroker.controller.metadata_version import LATEST
from kbroker.controller.producer_ids import ProducerIdManager
from kbroker.controller.topic_manager import TopicManager
from kbroker.controller.topic_rules import TopicSpec
from kbroker.errors import ConfigError, StartupError
from kbroker.extensions.delays.progress_groups import reserve_progress_groups
from kbroker.extensions.parts import Delivery
from kbroker.extensions.search.key_indexer import KeyIndexer
from kbroker.group_coordinator.coordinator import GroupCoordinator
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
from kbroker.system.scheduler import Scheduler, new_task
from kbroker.transactions.coordinator import TransactionCoordinator

if TYPE_CHECKING:
    from kbroker.cluster.cluster_membership import MetadataBackend
    from kbroker.extensions.http.server import HttpServer

logger = logging.getLogger(__name__)


class Node:
    """One run of a broker, on the running loop."""

    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        disk: Disk,
        handle: Callable[[Dispatcher, memoryview], Answer] | None = None,
        backend: "Callable[[DataDirectory], MetadataBackend] | None" = None,
    ) -> None:
        """With `handle`, a test can come between a frame and its handler. `entrance` leads to a
        shared store other than etcd."""
        self._handle = handle
        self._backend = backend
        self._membership: Membership | None = None
        self._delivery: Delivery | None = None
        self.failure: BaseException | None = None
        self.failed = asyncio.Event()
        self._config = config
        self._disk = disk
        self._scheduler = Scheduler(clock, self.fail)
        self._directory = DataDirectory(disk, config.data_dir)
        self._server = SocketServer(config, self._scheduler)
        self.security = {each.name: ListenerSecurity(each, config) for each in config.listeners}
        self.web: HttpServer | None = None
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
                self._serve()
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
            if self.web:
                on_stop.push_async_callback(self.web.stop)
            on_stop.callback(self._close_connections)
            if membership and self.failure is None:
                await membership.leave()

    async def _start(self, topics: Sequence[TopicSpec]) -> None:
        config, scheduler, on_stop = self._config, self._scheduler, self._teardown
        for listener in config.listeners:
            certificates = self.security[listener.name].certificates
            self._server.bind(listener, certificates.context if certificates else None)
        if config.http_address:
            self.web = _web_class()(config, self._server, self.security)
        BROKERS.add(self._server.connection_quotas)
        on_stop.callback(BROKERS.discard, self._server.connection_quotas)
        on_stop.callback(self._directory.close)
        on_stop.push_async_callback(self._disk.threads.close)
        on_stop.push_async_callback(scheduler.cancel_tasks)  # Those that the closing parts began.
        on_stop.callback(scheduler.close)
        membership = self._membership = self._new_membership()
        on_stop.push_async_callback(lambda: membership.close(is_clean=self.failure is None))
        controller, image = membership.controller, membership.controller.image
        ever_stored = await membership.open(
            {name: endpoint.advertised for name, endpoint in self._server.endpoints.items()}
        )

        logs = LogManager(self._directory, self._disk, scheduler, config.reserved_disk_bytes)
        replicas = ReplicaManager(image, config, logs, membership.incarnation)
        on_stop.push_async_callback(self._close_logs, replicas)
        await replicas.open(ever_stored)
        controller.subscribe(replicas.on_topics_changed)
        revival = OfflineLogRecovery(replicas, image, scheduler)
        replicas.on_failure = revival.watch
        for partition in replicas:
            replicas.on_failure(partition)

        on_stop.callback(replicas.bus.close)
        indexer = KeyIndexer(replicas, scheduler)
        await indexer.on_topics_changed(image.topics.values())
        controller.subscribe(indexer.on_topics_changed)

        matcher, producer_ids = RegexMatcher(self._disk.threads), ProducerIdManager(controller)
        groups = GroupCoordinator(image, replicas, matcher, config, scheduler)
        reserve_progress_groups(groups.reserved, image)
        on_stop.callback(groups.shards.close)
        await groups.start()
        controller.subscribe(groups.on_topics_changed)
        # After the groups, which must be loaded to see the markers that this may write.
        transactions = TransactionCoordinator(
            image, replicas, producer_ids, membership.ask_peer, config, scheduler
        )
        on_stop.callback(transactions.shards.close)
        revival.on_revived = transactions.on_revived
        await transactions.start()
        controller.subscribe(transactions.on_topics_changed)
        all_topics = TopicManager(controller, config)
        delivery = self._delivery = Delivery(
            config,
            scheduler,
            image,
            all_topics,
            replicas,
            groups,
            self._server.connect_own,
            membership.ask_peer,
        )
        replicas.retention_hooks.append(delivery.holds_on)
        replicas.add_batch_check(lambda topic: delivery.delays if topic.delay_target else None)
        if config.cleaner_is_enabled:
            scheduler.spawn(LogCleaner(replicas, config, scheduler).run())

        self.services = Services(
            config=config,
            scheduler=scheduler,
            threads=self._disk.threads,
            image=image,
            controller=controller,
            topics=all_topics,
            configs=ConfigManager(controller, config),
            producer_ids=producer_ids,
            directory=self._directory,
            replicas=replicas,
            fetch_sessions=FetchSessionCache(config.max_fetch_sessions, scheduler.clock),
            groups=groups,
            transactions=transactions,
            patterns=matcher,
            credentials=CredentialProvider(
                self.security, image.security.credentials, image.cluster_id, self._disk.threads
            ),
            quotas=ClientQuotaManager(image.security.quotas, config, scheduler.clock),
            indexer=indexer,
            delivery=delivery,
            bus=replicas.bus,
            served_apis=self.router.apis.values(),
            metrics=RequestMetrics() if self.web else None,
        )
        await self._apply_connection_counts(None)
        controller.subscribe(self._apply_connection_counts)
        await membership.join(replicas, producer_ids)
        controller.on_failure = scheduler.fail  # Until here, the start itself would fail.
        if topics:
            await self.services.topics.ensure(topics)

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

    def _serve(self) -> None:
        config, bus = self._config, self.services.bus
        if config.audit_path:
            from kbroker.observe.audit import AuditLog

            audit = AuditLog(bus, config.audit_path, config.audit_max_bytes)
            self._teardown.push_async_callback(audit.close)
            self._scheduler.spawn(audit.run())
        self._server.serve(self._handler_for)
        # These send requests, also to this broker.
        services, delivery = self.services, self.services.delivery
        LogMaintenance(services.replicas, config, self._scheduler).start()
        delivery.follow(services.image.topics.values())
        services.controller.subscribe(delivery.on_topics_changed)
        if self.web:
            self.web.start(self.services)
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
        if self._delivery:
            self._delivery.close()  # First, or each lock would end as a failed delivery.
        self._server.close()

    def fail(self, error: BaseException) -> None:
        """Memory can no longer be trusted, so nothing more is served or stored."""
        self.failure = error
        self._close_connections()
        self._scheduler.abandon_tasks()  # Its session must end, so that others take over.
        self.failed.set()


def _web_class() -> "type[HttpServer]":
    try:
        from kbroker.extensions.http.server import HttpServer
    except ModuleNotFoundError as error:
        raise StartupError(f"--http needs {error.name}: pip install 'kbroker[web]'") from None
    return HttpServer
