"""Builds and wires a broker's parts, and starts and stops them in order."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from kbroker.api.call import Call
from kbroker.api.dispatch import Dispatcher
from kbroker.api.router import ApiRouter
from kbroker.api.sasl_authenticator import SaslAuthenticator
from kbroker.cluster.membership import Membership
from kbroker.cluster.standalone import StandaloneMembership
from kbroker.config.broker import BrokerConfig
from kbroker.config.description import connection_counts
from kbroker.config.listeners import Address
from kbroker.controller.config_rules import broker_layers
from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.initial_users import add_initial_users
from kbroker.controller.listener_stores import ListenerStores
from kbroker.controller.metadata_version import LATEST
from kbroker.controller.producer_ids import ProducerIdManager
from kbroker.controller.topic_manager import TopicManager
from kbroker.controller.topic_rules import TopicSpec
from kbroker.errors import ConfigError, StartupError
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.hooks import Extension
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
from kbroker.security.authorizer import Authorizer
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
        """With `handle`, a test can come between a frame and its handler. `backend` gives a
        metadata store other than etcd."""
        self._handle = handle
        self._backend = backend
        self._membership: Membership | None = None
        self.extensions = [each() for each in extensions]
        self.shares = Lazy(self._new_share_partition_manager)
        self.brokers = Lazy(self._new_internal_client)
        self.failure: BaseException | None = None
        self.failed = asyncio.Event()
        self.config = config
        self._disk = disk
        self.scheduler = Scheduler(clock, self.fail)
        self.directory = DataDirectory(disk, config.data_dir)
        self.server = SocketServer(config, self.scheduler)
        # The metadata may name stores that have replaced the static ones, which may be gone.
        has_tls = any(each.is_tls for each in config.listeners)
        is_lazy = has_tls and disk.exists(self.directory.metadata_folder)
        self.security = {
            each.name: ListenerSecurity(each, config, clock, is_lazy=is_lazy)
            for each in config.listeners
        }
        self.router = ApiRouter()
        self._teardown = AsyncExitStack()

    @property
    def endpoints(self) -> dict[str, Endpoint]:
        return self.server.endpoints

    @property
    def endpoint(self) -> Endpoint:
        """The first listener's endpoint."""
        return next(iter(self.server.endpoints.values()))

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
                    f"cannot use the data directory {self.directory.path}: {error}; "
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
            on_stop.push_async_callback(self.scheduler.cancel_tasks)
            for extension in self.extensions:
                on_stop.push_async_callback(extension.stop)
            on_stop.callback(self._close_connections)
            if membership and self.failure is None:
                await membership.leave()

    async def _start(self, topics: Sequence[TopicSpec]) -> None:
        self._bind()
        membership = self._membership = self._prepare_membership()
        ever_stored = await membership.open(
            {name: endpoint.advertised for name, endpoint in self.endpoints.items()}
        )
        self._listener_stores = ListenerStores(self.security, membership.controller, self.config)
        self._listener_stores.load()
        replicas = await self._open_logs(membership, ever_stored)
        log_recovery = self._recover_offline_logs(replicas, membership.controller.image)
        self._ask_peer = membership.ask_peer
        self._build_components(membership, replicas)
        log_recovery.on_reopened = self.transactions.on_reopened
        for extension in self.extensions:
            extension.attach(self)
        # Groups load first, since they must see the markers that transactions may write.
        for coordinator in self.groups, self.transactions:
            self._teardown.callback(coordinator.shards.close)
            await coordinator.start()
            self.controller.subscribe(coordinator.on_topics_changed)
        if self.config.cleaner_is_enabled:
            self.scheduler.spawn(LogCleaner(replicas, self.config, self.scheduler).run())
        await self._apply_connection_counts(None)
        self.controller.subscribe(self._apply_connection_counts)
        self.controller.subscribe(self._listener_stores.on_metadata_changed)
        await membership.join(replicas, self.transactions.producer_ids)
        await add_initial_users(self.controller, self.config.initial_users)
        self.controller.on_failure = self.scheduler.fail  # Until here, the start itself fails.
        if topics:
            await self.topics.ensure(topics)

    def _bind(self) -> None:
        for listener in self.config.listeners:
            certificates = self.security[listener.name].certificates
            self.server.bind(listener, certificates.context if certificates else None)
        for extension in self.extensions:
            extension.bind(self.config, self.server, self.security)
        BROKERS.add(self.server.connection_quotas)
        self._teardown.callback(BROKERS.discard, self.server.connection_quotas)

    def _prepare_membership(self) -> Membership:
        """Creates the membership, and arranges that it and what it uses are freed last."""
        scheduler, on_stop = self.scheduler, self._teardown
        on_stop.callback(self.directory.close)
        on_stop.push_async_callback(self._disk.threads.close)
        on_stop.push_async_callback(scheduler.cancel_tasks)  # Those that the closing parts began.
        on_stop.callback(scheduler.close)
        membership = self._new_membership()
        on_stop.push_async_callback(lambda: membership.close(is_clean=self.failure is None))
        return membership

    async def _open_logs(
        self, membership: Membership, ever_stored: list[TopicImage]
    ) -> ReplicaManager:
        config, controller = self.config, membership.controller
        logs = LogManager(self.directory, self._disk, self.scheduler, config)
        replicas = ReplicaManager(controller.image, config, logs, membership.incarnation)
        self._teardown.push_async_callback(self._close_logs, replicas)
        await logs.open_journal()
        await replicas.open(ever_stored)
        controller.subscribe(replicas.on_topics_changed)
        self._teardown.callback(replicas.bus.close)
        return replicas

    def _recover_offline_logs(
        self, replicas: ReplicaManager, image: MetadataImage
    ) -> OfflineLogRecovery:
        recovery = OfflineLogRecovery(replicas, image, self.config.node_id, self.scheduler)
        replicas.on_failure = recovery.watch
        for partition in replicas:
            recovery.watch(partition)
        return recovery

    def _build_components(self, membership: Membership, replicas: ReplicaManager) -> None:
        config, scheduler, controller = self.config, self.scheduler, membership.controller
        image, threads = controller.image, self._disk.threads
        self.controller, self.image, self.replicas = controller, image, replicas
        self.topics = TopicManager(controller, config)
        self.fetch_sessions = FetchSessionCache(config.max_fetch_sessions, scheduler.clock)
        self.groups = GroupCoordinator(image, replicas, RegexMatcher(threads), config, scheduler)
        self.transactions = TransactionCoordinator(
            image, replicas, ProducerIdManager(controller), membership.ask_peer, config, scheduler
        )
        self.credentials = CredentialProvider(
            self.security, image.security.credentials, image.cluster_id, threads
        )
        self._quotas = ClientQuotaManager(image.security.quotas, config, scheduler.clock)
        is_measured = any(each.exports_metrics for each in self.extensions)
        self.request_metrics = RequestMetrics() if is_measured else None

    def _new_internal_client(self) -> "InternalClient":
        from kbroker.rpc.internal_client import InternalClient

        image, topics = self.image, self.topics
        return InternalClient(
            self.config.node_id, image, topics, self.server.connect_own, self._ask_peer
        )

    def _new_share_partition_manager(self) -> "SharePartitionManager":
        from kbroker.share.share_partition_manager import SharePartitionManager

        image, topics, groups = self.image, self.topics, self.groups
        return SharePartitionManager(
            self.config, self.scheduler, image, topics, groups, self.brokers()
        )

    def _new_membership(self) -> Membership:
        config, directory = self.config, self.directory
        if not (self._backend or config.etcd_endpoints):
            return StandaloneMembership(config, directory, self._disk)
        from kbroker.cluster.cluster_membership import (
            ClusterMembership,  # A single broker starts without all that.
        )

        security = self.security[config.peer_listener].for_peers()
        if self._backend:
            return ClusterMembership(self._backend(directory), config, self.scheduler, security)
        from kbroker.cluster.etcd_backend import EtcdBackend

        return ClusterMembership(
            EtcdBackend(config, directory, self._disk), config, self.scheduler, security
        )

    async def _apply_connection_counts(self, _: object) -> None:
        with suppress(ConfigError):  # An older release stored such a value unchecked.
            layers = broker_layers(self.image, self.config)
            self.server.connection_quotas.configure(connection_counts(layers))

    def new_call(
        self,
        peer: ClientConnection,
        client_id: str,
        version: int,
        authorizer: Authorizer,
        authenticator: SaslAuthenticator | None = None,
    ) -> Call:
        return Call(
            peer,
            client_id,
            version,
            authorizer,
            authenticator,
            self.image,
            self.scheduler,
            self._quotas,
            self.config,
            self.controller,
            self.replicas,
            self.fetch_sessions,
            self.groups,
            self.transactions,
            self.shares,
            self.brokers,
            self.request_metrics,
            self.router.apis,
            self._listener_stores,
        )

    def _handler_for(self, peer: ClientConnection) -> FrameHandler:
        acls, complain = self.image.security.acls, self.server.budget.complain
        authorizer = Authorizer(acls, self.config, peer.host, complain, self.replicas.bus)
        dispatcher = Dispatcher(peer, authorizer, self.credentials, self.router, self.new_call)
        return partial(self._handle, dispatcher) if self._handle else dispatcher.dispatch

    async def _serve(self) -> None:
        config = self.config
        if config.audit_path:
            from kbroker.observe.audit import AuditLog

            audit = AuditLog(self.replicas.bus, config.audit_path, config.audit_max_bytes)
            self._teardown.push_async_callback(audit.close)
            self.scheduler.spawn(audit.run())
        for listener in self.security.values():
            if listener.token_validator:
                listener.token_validator.start(self.scheduler)
        self.server.serve(self._handler_for)
        # These send requests, also to this broker.
        LogMaintenance(self.replicas, config, self.scheduler).start()
        for extension in self.extensions:
            self.controller.subscribe(extension.on_topics_changed)
            await extension.on_topics_changed(list(self.image.topics.values()))
        for extension in self.extensions:  # Not sooner: HTTP would list no channels meanwhile.
            extension.start()
        warn_of_exposure(self.security.values(), self.config)
        for name, (bound, advertised) in self.server.endpoints.items():
            logger.info("listener %s is on %s, advertised as %s", name, bound, advertised)
        logger.info("data is in %s", self.directory.path)
        if (version := self.image.metadata_version) < LATEST:
            logger.info("metadata.version is %s; see 'kbroker features describe'", version.release)
        if not has_all_codecs():
            logger.warning(
                "snappy, lz4 and zstd batches pass through, but cannot be opened: %s", INSTALL_HINT
            )

    async def _close_logs(self, replicas: ReplicaManager) -> None:
        replicas.on_failure = lambda _: None  # The next start recovers a log that fails now.
        replicas.logs.journal.stop()
        # A cancelled checkpoint's job may still be running, and two must not write at once.
        await self._disk.threads.drain()
        if self.failure is None:
            # With the recovery point at the end, the next start has nothing to scan.
            checkpoints = self.scheduler.spawn(replicas.checkpoint_all())
            await asyncio.wait([checkpoints])
        self.scheduler.close()
        await self._disk.threads.drain()
        if self.failure is None:
            await replicas.logs.close_journal()
        replicas.close()

    def _close_connections(self) -> None:
        """Share partitions close before the server, or each lock would end as a failed delivery."""
        for part in *self.extensions, self.shares.built, self.brokers.built:
            if part is not None:
                part.close()
        self.server.close()

    def fail(self, error: BaseException) -> None:
        """Memory can no longer be trusted, so nothing more is served or stored."""
        self.failure = error
        self._close_connections()
        self.scheduler.abandon_tasks()  # The session must end, so that others take over.
        self.failed.set()
