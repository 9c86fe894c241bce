"""What a handler is given beside its request."""

from dataclasses import dataclass, field

from kbroker.api.gate import Gate
from kbroker.config.broker import BrokerConfig
from kbroker.controller.configs import Configs
from kbroker.controller.controller import Controller
from kbroker.controller.image import Image
from kbroker.controller.producer_ids import ProducerIds
from kbroker.controller.topics import Topics
from kbroker.delivery.indexer import Indexer
from kbroker.delivery.parts import Delivery
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.group_coordinator.host import Client
from kbroker.log.data_directory import DataDirectory
from kbroker.log.refused_batches import RefusedBatches
from kbroker.network.server import Peer
from kbroker.observe.bus import Bus
from kbroker.observe.measures import Measures
from kbroker.patterns.matcher import Matcher
from kbroker.replication.fetch_sessions import FetchSessions
from kbroker.replication.replicas import Replicas
from kbroker.security.access import Access
from kbroker.security.logins import Logins
from kbroker.security.quotas import Throttle
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps, take_permit
from kbroker.system.threads import Limit, Threads
from kbroker.transactions.coordinator import TransactionCoordinator

_LARGE_REPLIES = Limit("large replies", 4)


@dataclass(frozen=True, slots=True)
class Services:
    config: BrokerConfig
    scheduler: Scheduler
    threads: Threads
    image: Image
    controller: Controller
    topics: Topics
    configs: Configs
    producer_ids: ProducerIds
    directory: DataDirectory
    replicas: Replicas
    fetch_sessions: FetchSessions
    groups: GroupCoordinator
    transactions: TransactionCoordinator
    patterns: Matcher
    logins: Logins
    throttle: Throttle
    indexer: Indexer
    delivery: Delivery
    bus: Bus
    measures: Measures | None  # Only where something can show them.
    refused_batches: RefusedBatches = field(default_factory=RefusedBatches)


@dataclass(slots=True)
class Call:
    services: Services
    peer: Peer
    client_id: str
    version: int
    access: Access
    gate: Gate | None = None  # On a listener with TLS or SASL.
    is_large: bool = False  # Whether the request has so many items that freeing it takes long.
    has_permit: bool = False  # For the memory of a huge request or a large reply.

    def make_room_for_large_reply(self) -> Steps[None]:
        """Few large replies are built at once, since each takes megabytes until it is encoded.
        The handler must hold nothing that another request may wait for."""
        if not self.has_permit:
            self.has_permit = True
            yield from take_permit(_LARGE_REPLIES)

    @property
    def client(self) -> Client:
        return Client(self.client_id, f"/{self.peer.host}")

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
