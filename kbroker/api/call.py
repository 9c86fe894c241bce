"""What a handler is given beside its request."""

import asyncio
from collections.abc import Awaitable, Collection
from dataclasses import dataclass
from types import CoroutineType
from typing import TYPE_CHECKING, TypeVar

from kbroker.api.sasl_authenticator import SaslAuthenticator
from kbroker.config.broker import BrokerConfig
from kbroker.controller.config_manager import ConfigManager
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.producer_ids import ProducerIdManager
from kbroker.controller.topic_manager import TopicManager
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.group_coordinator.group import ClientInfo
from kbroker.log.data_directory import DataDirectory
from kbroker.network.replies import DeferredResponse
from kbroker.network.server import ClientConnection
from kbroker.observe.event_bus import EventBus
from kbroker.observe.metrics import RequestMetrics
from kbroker.patterns.matcher import RegexMatcher
from kbroker.protocol.apis import Api
from kbroker.replication.fetch_sessions import FetchSessionCache
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.security.acls import CLUSTER_NAME, Operation, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.security.credential_provider import CredentialProvider
from kbroker.security.quotas import ClientQuotaManager
from kbroker.system.completion import Completion
from kbroker.system.lazy import Lazy
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps, take_permit
from kbroker.system.threads import ConcurrencyLimit, Threads
from kbroker.transactions.coordinator import TransactionCoordinator

T = TypeVar("T")

_FUTURE_TYPES = asyncio.Future, Completion
if TYPE_CHECKING:
    from kbroker.rpc.internal_client import InternalClient
    from kbroker.share.share_partition_manager import SharePartitionManager

_LARGE_REPLIES = ConcurrencyLimit("large replies", 4)


@dataclass(frozen=True, slots=True)
class Services:
    config: BrokerConfig
    scheduler: Scheduler
    threads: Threads
    image: MetadataImage
    controller: Controller
    topics: TopicManager
    configs: ConfigManager
    producer_ids: ProducerIdManager
    directory: DataDirectory
    replicas: ReplicaManager
    fetch_sessions: FetchSessionCache
    groups: GroupCoordinator
    transactions: TransactionCoordinator
    patterns: RegexMatcher
    credentials: CredentialProvider
    quotas: ClientQuotaManager
    shares: Lazy["SharePartitionManager"]
    brokers: Lazy["InternalClient"]
    bus: EventBus
    metrics: RequestMetrics | None  # Only where something can show them.
    served_apis: Collection[Api]


class CallContext:
    """Who sent a request, and how. It is all that an extension's handler needs from the core."""

    def __init__(
        self,
        services: Services,
        peer: ClientConnection,
        client_id: str,
        version: int,
        authorizer: Authorizer,
        authenticator: SaslAuthenticator | None = None,
    ) -> None:
        self._services = services
        self.image, self.scheduler, self.quotas = (
            services.image,
            services.scheduler,
            services.quotas,
        )
        self.peer, self.client_id, self.version = peer, client_id, version
        self.authorizer = authorizer
        self.authenticator = authenticator  # On a listener with TLS or SASL.
        self.is_large = False  # Whether the request has so many items that freeing it takes long.
        self.is_pipelined = False
        self.has_permit = False  # For the memory of a huge request or a large reply.

    def defer(self, outcome: T | Awaitable[T]) -> T | DeferredResponse[T]:
        """Returns a response as it is, and defers a future or a coroutine of one. A coroutine has
        yet to apply the request, so it pauses the connection even if the API is pipelined."""
        if isinstance(outcome, _FUTURE_TYPES):
            return DeferredResponse(outcome, pauses=not self.is_pipelined)
        if isinstance(outcome, CoroutineType):
            return DeferredResponse(self.scheduler.start(outcome), is_applying=True)
        return outcome  # type: ignore[return-value]

    def require(self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME) -> None:
        """Raises the resource's authorization error unless the ACLs allow the operation."""
        self.authorizer.require(operation, resource, name)

    def take_large_reply_permit(self) -> Steps[None]:
        """Few large replies are built at once, since each takes megabytes until it is encoded.
        The handler must hold nothing that another request may wait for."""
        if not self.has_permit:
            self.has_permit = True
            yield from take_permit(_LARGE_REPLIES)


class Call(CallContext):
    """The context of a core handler, which also reaches the broker's components."""

    @property
    def config(self) -> BrokerConfig:
        return self._services.config

    @property
    def threads(self) -> Threads:
        return self._services.threads

    @property
    def controller(self) -> Controller:
        return self._services.controller

    @property
    def topics(self) -> TopicManager:
        return self._services.topics

    @property
    def configs(self) -> ConfigManager:
        return self._services.configs

    @property
    def producer_ids(self) -> ProducerIdManager:
        return self._services.producer_ids

    @property
    def directory(self) -> DataDirectory:
        return self._services.directory

    @property
    def replicas(self) -> ReplicaManager:
        return self._services.replicas

    @property
    def fetch_sessions(self) -> FetchSessionCache:
        return self._services.fetch_sessions

    @property
    def groups(self) -> GroupCoordinator:
        return self._services.groups

    @property
    def transactions(self) -> TransactionCoordinator:
        return self._services.transactions

    @property
    def patterns(self) -> RegexMatcher:
        return self._services.patterns

    @property
    def credentials(self) -> CredentialProvider:
        return self._services.credentials

    @property
    def shares(self) -> "SharePartitionManager":
        return self._services.shares()

    @property
    def brokers(self) -> "InternalClient":
        return self._services.brokers()

    @property
    def bus(self) -> EventBus:
        return self._services.bus

    @property
    def metrics(self) -> RequestMetrics | None:
        return self._services.metrics

    @property
    def served_apis(self) -> Collection[Api]:
        return self._services.served_apis

    @property
    def client(self) -> ClientInfo:
        return ClientInfo(self.client_id, f"/{self.peer.host}")

    @property
    def controller_id(self) -> int:
        """Any broker serves the admin APIs. Naming one keeps a client's requests in order."""
        image = self.image
        return image.controller_id if image.controller_id in image.live else self.config.node_id

    def endpoints(self, *, with_fenced: bool = False) -> dict[int, tuple[str, int]]:
        """Each broker's host and port on the listener that this call came in by."""
        name, image = self.peer.listener_name, self.image
        brokers = (image.brokers[n] for n in sorted(image.brokers if with_fenced else image.live))
        return {each.node_id: each.endpoints[name] for each in brokers if name in each.endpoints}
