"""How an extension plugs into a broker. The core knows extensions only through this interface."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Protocol

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.observe.metrics import MetricFamily, RequestMetrics
from kbroker.system.lazy import Lazy

if TYPE_CHECKING:  # Offline tools load the extensions for their settings, and need none of these.
    from kbroker.api.router import ApiRouter
    from kbroker.controller.controller import Controller
    from kbroker.controller.image import MetadataImage, TopicImage
    from kbroker.controller.topic_manager import TopicManager
    from kbroker.group_coordinator.coordinator import GroupCoordinator
    from kbroker.log.data_directory import DataDirectory
    from kbroker.network.server import SocketServer
    from kbroker.replication.replica_manager import ReplicaManager
    from kbroker.rpc.internal_client import InternalClient
    from kbroker.security.authorizer import Authorizer
    from kbroker.security.credential_provider import CredentialProvider
    from kbroker.security.listeners import ListenerSecurity
    from kbroker.share.share_partition_manager import SharePartitionManager
    from kbroker.system.scheduler import Scheduler


class CoreParts(Protocol):
    """What an `Extension` sees of the node. It passes each component only the parts it needs."""

    config: BrokerConfig
    scheduler: "Scheduler"
    controller: "Controller"
    image: "MetadataImage"
    topics: "TopicManager"
    directory: "DataDirectory"
    replicas: "ReplicaManager"
    groups: "GroupCoordinator"
    shares: Lazy["SharePartitionManager"]
    brokers: Lazy["InternalClient"]
    credentials: "CredentialProvider"
    router: "ApiRouter"
    request_metrics: RequestMetrics | None
    extensions: list["Extension"]


class Extension:
    """Each broker makes one instance, and calls its methods in the order in which they stand here.
    An extension imports its heavy modules on first use."""

    exports_metrics = False  # If `bind` sets this, the broker measures its requests.

    @staticmethod
    def declare() -> None:
        """Declares settings and topic policies, once for the process."""

    @staticmethod
    def listen_addresses(config: BrokerConfig) -> Mapping[str, Address]:
        """The addresses that `bind` takes, by setting. Each worker process gets its own port."""
        return {}

    def bind(
        self,
        config: BrokerConfig,
        server: "SocketServer",
        listeners: Mapping[str, "ListenerSecurity"],
    ) -> None:
        """Takes ports before the data directory is touched. Raises `StartupError`."""

    def attach(self, core: CoreParts) -> None:
        """Registers hooks, once the logs are open and before the coordinators load:
        `replicas.add_batch_check`, `replicas.retention_hooks`, `groups.reserved`, `router.add`."""

    async def on_topics_changed(self, topics: list["TopicImage"]) -> None:
        """Gets every topic once the broker serves, and then those that each change touches."""

    def start(self) -> None:
        """Every extension now knows the topics."""

    def metrics(self, authorizer: "Authorizer") -> Iterable[MetricFamily | None]:
        """Yields the metrics that this user may see. None allows a pause."""
        return ()

    def close(self) -> None:
        """Ends work at once, just before the connections close. It may be called twice."""

    async def stop(self) -> None:
        """Frees what remains. It is also called after a start that failed part way."""
