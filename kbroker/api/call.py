"""A request's context, which its handler gets along with the request."""

import asyncio
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from types import CoroutineType
from typing import TYPE_CHECKING, TypeVar

from kbroker.api.sasl_authenticator import SaslAuthenticator
from kbroker.config.broker import BrokerConfig
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.listener_stores import ListenerStores
from kbroker.controller.topic_manager import TopicManager
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.group_coordinator.group import ClientInfo
from kbroker.network.replies import DeferredResponse
from kbroker.network.server import ClientConnection
from kbroker.observe.metrics import RequestMetrics
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.common import LeaderIdAndEpoch, NodeEndpoint
from kbroker.replication.append_queue import AppendQueue
from kbroker.replication.fetch_sessions import FetchSessionCache
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.security.acls import CLUSTER_NAME, Operation, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.security.quotas import ClientQuotaManager
from kbroker.system.completion import Completion
from kbroker.system.lazy import Lazy
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps, take_permit
from kbroker.system.threads import ConcurrencyLimit, Threads
from kbroker.transactions.coordinator import TransactionCoordinator

if TYPE_CHECKING:
    from kbroker.rpc.internal_client import InternalClient
    from kbroker.share.share_partition_manager import SharePartitionManager

T = TypeVar("T")

_FUTURE_TYPES = asyncio.Future, Completion
_LARGE_REPLIES = ConcurrencyLimit("large replies", 4)


@dataclass(eq=False, repr=False)
class CallContext:
    """Who sent a request, and how. It is all that an extension's handler needs from the core."""

    peer: ClientConnection
    client_id: str
    version: int
    authorizer: Authorizer
    authenticator: SaslAuthenticator | None  # On a listener with TLS or SASL.
    image: MetadataImage
    scheduler: Scheduler
    quotas: ClientQuotaManager
    is_pipelined = False
    is_large = False  # Whether the request has so many items that freeing it takes long.
    has_permit = False  # For the memory of a huge request or a large reply.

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


@dataclass(eq=False, repr=False)
class Call(CallContext):
    """The context of a core handler, which also reaches the broker's top-level components."""

    config: BrokerConfig
    controller: Controller
    replicas: ReplicaManager
    fetch_sessions: FetchSessionCache
    groups: GroupCoordinator
    transactions: TransactionCoordinator
    lazy_shares: Lazy["SharePartitionManager"]
    lazy_brokers: Lazy["InternalClient"]
    metrics: RequestMetrics | None  # Only if an extension exports them.
    served_apis: Mapping[int, Api]
    listener_stores: ListenerStores
    appends: AppendQueue = field(init=False)  # The connection's. Only a Produce is given it.

    @property
    def shares(self) -> "SharePartitionManager":
        return self.lazy_shares()

    @property
    def brokers(self) -> "InternalClient":
        return self.lazy_brokers()

    @property
    def topics(self) -> TopicManager:
        return TopicManager(self.controller, self.config)

    @property
    def threads(self) -> Threads:
        return self.replicas.threads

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

    def name_leader(
        self, topic: str | bytes, index: int, endpoints: list[NodeEndpoint]
    ) -> LeaderIdAndEpoch:
        """Tells a client where the leader is (KIP-951), and adds it to the reply's `endpoints`."""
        state = self.image.state_of(topic, index)
        if state is None or not (address := self.endpoints().get(state.leader)):
            return LeaderIdAndEpoch()
        endpoint = NodeEndpoint(state.leader, *address, self.image.brokers[state.leader].rack)
        if endpoint not in endpoints:
            endpoints.append(endpoint)
        return LeaderIdAndEpoch(state.leader, state.leader_epoch)

    def is_from_other_broker(self) -> bool:
        """A client id proves nothing, so the caller must also have the inter-broker listener and
        CLUSTER_ACTION. With those it could pose as a follower too."""
        others = (node for node in self.image.brokers if node != self.config.node_id)
        return (
            self.peer.listener_name == self.config.peer_listener
            and not self.authorizer.via
            and self.authorizer.may(Operation.CLUSTER_ACTION, Resource.CLUSTER)
            and any(self.client_id == f"kbroker-{node}" for node in others)
        )
