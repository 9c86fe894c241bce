"""What a node needs from its place, alone or in a cluster."""

from typing import Protocol

from kbroker.controller.controller import Controller
from kbroker.controller.image import Topic
from kbroker.controller.producer_ids import ProducerIds
from kbroker.replication.replicas import Replicas
from kbroker.transactions.marker_writer import AskPeer

Endpoints = dict[str, tuple[str, int]]  # Host and port, by listener name.


class Membership(Protocol):
    controller: Controller
    incarnation: str

    @property
    def ask_peer(self) -> AskPeer | None: ...

    async def open(self, endpoints: Endpoints) -> list[Topic]:
        """Opens the data directory and loads the metadata. Returns every topic that it met."""

    async def join(self, replicas: Replicas, producer_ids: ProducerIds) -> None:
        """Call when the logs are recovered. Afterwards they lead and follow."""

    async def leave(self) -> None:
        """Call while clients are still served."""

    async def close(self, *, is_clean: bool) -> None:
        """Call when the logs are closed. `is_clean` says that they are synced."""
