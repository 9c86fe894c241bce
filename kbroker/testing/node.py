"""One node of the test kit, which keeps its ports and identity across restarts."""

import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Protocol, runtime_checkable

from kbroker.config.broker import DEV_SETTINGS, BrokerConfig
from kbroker.config.listeners import ANY_HOSTS, Address
from kbroker.config.sources import SettingsSource, merge
from kbroker.controller.shared_local_store import SharedLocalStore
from kbroker.controller.topic_rules import TopicSpec
from kbroker.errors import KbrokerError
from kbroker.extensions.installed import EXTENSIONS
from kbroker.hooks import CoreParts, Extension
from kbroker.network.server import SocketServer
from kbroker.node import Node
from kbroker.security.listeners import ListenerSecurity
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.testing.faults import Faults


class _KilledError(KbrokerError):
    pass


class _Measuring(Extension):
    """HTTP may start at any time, and its metrics must then cover the requests before it."""

    exports_metrics = True


class _HttpServer(Protocol):
    address: Address
    url: str


@runtime_checkable
class _LateListener(Protocol):
    """An extension that can open its HTTP port on a running broker."""

    listener_setting: str

    @property
    def server(self) -> _HttpServer | None: ...

    async def start_late(
        self,
        address: Address,
        core: CoreParts,
        server: SocketServer,
        listeners: Mapping[str, ListenerSecurity],
    ) -> _HttpServer: ...


class TestNode:
    def __init__(self, settings: dict[str, str]) -> None:
        self.node: Node | None = None
        self.urls: dict[str, str] = {}  # By the listener's setting, once a test has asked.
        self._http_addresses: list[Address] = []
        self._settings = settings
        self._held_ports = ExitStack()

    def config(self) -> BrokerConfig:
        presets = SettingsSource("the test kit", DEV_SETTINGS, is_preset=True)
        return merge([presets, SettingsSource("the broker's config", self._settings)])

    def add_settings(self, settings: dict[str, str]) -> None:
        """They apply from the next start."""
        self._settings |= settings

    async def start(
        self,
        clock: Clock,
        disk: Disk,
        faults: Faults,
        specs: Sequence[TopicSpec] = (),
        shared_store: SharedLocalStore | None = None,
    ) -> None:
        """A later start has the same ports and cluster id."""
        config, backend = self.config(), None
        if shared_store:
            from kbroker.testing.in_process_backend import InProcessBackend

            backend = partial(InProcessBackend, shared_store, config.node_id, disk)
        node = Node(config, clock, disk, [_Measuring, *EXTENSIONS], faults.handle, backend)
        self._held_ports.close()
        await node.start(specs)
        self.node, self.disk = node, disk
        bound = [f"{name}://{endpoint.bound}" for name, endpoint in node.endpoints.items()]
        identity = {"listeners": ",".join(bound), "cluster.id": node.image.cluster_id}
        self._settings |= identity
        self.advertised = node.endpoint.advertised
        # The kit's own calls come in as another broker's would.
        (host, port), self.advertised_inside = node.endpoints[config.peer_listener]
        self.own_address = Address("127.0.0.1" if host in ANY_HOSTS else host, port)

    async def serve_http(self, setting: str) -> None:
        """From now on, also after a restart, this node serves the listener that `setting` names."""
        node = self.node
        assert node
        owners = (each for each in node.extensions if isinstance(each, _LateListener))
        if not (owner := next((each for each in owners if each.listener_setting == setting), None)):
            raise KbrokerError(f"this kbroker lacks the extension that has {setting}")
        server = owner.server or await owner.start_late(
            Address("127.0.0.1", 0), node, node.server, node.security
        )
        host, port = server.address
        self._http_addresses.append(server.address)
        self._settings[setting] = str(server.address)
        own = Address("127.0.0.1" if host in ANY_HOSTS else host, port)
        self.urls[setting] = f"{server.url.partition('://')[0]}://{own}"

    async def stop(self, *, hold_ports: bool, is_crash: bool = False) -> None:
        node, self.node = self.node, None
        if not hold_ports:
            self._held_ports.close()
        if node is None:
            return
        if is_crash and not node.failure:
            node.fail(_KilledError())
        await node.stop()
        # Linux refuses the clients of a port that is bound but not listening, and gives the port
        # to no one else. macOS would leave them waiting until they time out.
        bound = *(endpoint.bound for endpoint in node.endpoints.values()), *self._http_addresses
        for address in bound if hold_ports and sys.platform == "linux" else ():
            holder = self._held_ports.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with suppress(OSError):
                holder.bind(address)
        if node.failure and not isinstance(node.failure, _KilledError):
            raise KbrokerError("the broker stopped after an internal error") from node.failure
