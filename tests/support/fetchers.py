"""Replica fetchers whose fetches a test can hold back, through the parts that they are given."""

from types import SimpleNamespace

from kbroker.protocol.messages.fetch import FetchRequest
from kbroker.replication import replica_fetcher_manager
from kbroker.replication.replica_fetcher import ReplicaFetcher


def intercept_fetchers(monkeypatch, before_fetch, before_truncation=lambda *_: None):
    """Awaits `before_fetch(request, partitions)` with the partitions of the fetcher, and calls
    `before_truncation(node_id, image, truncation)`."""

    class Intercepted(ReplicaFetcher):
        def __init__(self, leader, image, peers, truncate, config, scheduler):
            self.partitions = set()

            async def connect(node_id):
                connection = await peers.connect(node_id)
                call = connection.call

                async def held_call(request, *rest):
                    if isinstance(request, FetchRequest):
                        await before_fetch(request, self.partitions)
                    return await call(request, *rest)

                connection.call = held_call
                return connection

            async def noted_truncate(partition, truncation):
                before_truncation(config.node_id, image, truncation)
                await truncate(partition, truncation)

            held_peers = SimpleNamespace(connect=connect)
            super().__init__(leader, image, held_peers, noted_truncate, config, scheduler)

        def add(self, partition):
            super().add(partition)
            self.partitions.add(partition)

        def remove(self, partition):
            super().remove(partition)
            self.partitions.discard(partition)

    monkeypatch.setattr(replica_fetcher_manager, "ReplicaFetcher", Intercepted)
