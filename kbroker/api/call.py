"""What a handler is given beside its request."""

from dataclasses import dataclass, field

from kbroker.api.sasl_authenticator import SaslAuthenticator
from kbroker.config.broker import BrokerConfig
from kbroker.controller.config_manager import ConfigManager
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.producer_ids import ProducerIdManager
from kbroker.controller.topic_manager import TopicManager
from kbroker.extensions.parts import Delivery
from kbroker.extensions.search.key_indexer import KeyIndexer
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.group_coordinator.host import ClientInfo
from kbroker.log.data_directory import DataDirectory
from kbroker.log.refused_batches import RefusedBatches
from kbroker.network.server import ClientConnection
from kbroker.observe.event_bus import EventBus
from kbroker.observe.metrics import RequestMetrics
from kbroker.patterns.matcher import RegexMatcher
from kbroker.replication.fetch_sessions import FetchSessionCache
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.security.authorizer import Authorizer
from kbroker.security.credential_provider import CredentialProvider
from kbroker.security.quotas import ClientQuotaManager
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps, take_permit
from kbroker.system.threads import ConcurrencyLimit, Threads
from kbroker.transactions.coordinator import TransactionCoordinator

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
    indexer: KeyIndexer
    delivery: Delivery
    bus: EventBus
    metrics: RequestMetrics | None  # Only where something can show them.
    refused_batches: RefusedBatches = field(default_factory=RefusedBatches)


@dataclass(slots=True)
class Call:
    services: Services
    peer: ClientConnection
    client_id: str
    version: int
    authorizer: Authorizer
    authenticator: SaslAuthenticator | None = None  # On a listener with TLS or SASL.
    is_large: bool = False  # Whether the request has so many items that freeing it takes long.
    has_permit: bool = False  # For the memory of a huge request or a large reply.

    def make_room_for_large_reply(self) -> Steps[None]:
        """Few large replies are built at once, since each takes megabytes until it is encoded.
        The handler must hold nothing that another request may wait for."""
        if not self.has_permit:
            self.has_permit = True
            yield from take_permit(_LARGE_REPLIES)

    @property
    def client(self) -> ClientInfo:
        return ClientInfo(self.client_id, f"/{self.peer.host}")

    @property
    def controller_id(self) -> int:
        """Any broker serves the admin APIs. Naming one keeps a client's requests in order."""
        image = self.services.image
        return (
            image.controller_id
            if image.controller_id in image.live
            else self.services.config.node_id
        )

    def endpoints(self, *, with_fenced: bool = False) -> dict[int, tuple[str, int]]:
        """Each broker's host and port on the listener that this call came in by."""
        name, image = self.peer.listener_name, self.services.image
        brokers = (image.brokers[n] for n in sorted(image.brokers if with_fenced else image.live))
        return {each.node_id: each.endpoints[name] for each in brokers if name in each.endpoints}
