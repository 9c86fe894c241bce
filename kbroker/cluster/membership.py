"""The broker lifecycle as a node sees it, whether standalone or in a cluster."""

from typing import Protocol

from kbroker.controller.controller import Controller
from kbroker.controller.image import TopicImage
from kbroker.controller.producer_ids import ProducerIdManager
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.transactions.marker_writer import AskPeer

Endpoints = dict[str, tuple[str, int]]  # Host and port, by listener name.


class Membership(Protocol):
    controller: Controller
    incarnation: str

    @property
    def ask_peer(self) -> AskPeer | None: ...

    async def open(self, endpoints: Endpoints) -> list[TopicImage]:
        """Opens the data directory and loads the metadata. Returns every topic that the metadata
        log names, deleted ones included."""

    async def join(self, replicas: ReplicaManager, producer_ids: ProducerIdManager) -> None:
        """Call once the logs are recovered. Afterwards the partitions lead and follow."""

    async def leave(self) -> None:
        """Call while clients are still served."""

    async def close(self, *, is_clean: bool) -> None:
        """Call when the logs are closed. `is_clean` says that they are synced."""
