"""The `MetadataBackend` of a test cluster's node, whose store is in the same process."""

from kbroker.cluster.replica_checkpoint import ReplicaCheckpoint
from kbroker.controller.controller import Controller
from kbroker.controller.image import TopicImage
from kbroker.controller.shared_local_store import SharedLocalStore, SharedLocalStoreClient
from kbroker.log.data_directory import DataDirectory
from kbroker.system.disk import Disk


class InProcessBackend:
    def __init__(
        self, shared_store: SharedLocalStore, node_id: int, disk: Disk, directory: DataDirectory
    ) -> None:
        self.store = SharedLocalStoreClient(shared_store)
        self.controller = Controller(self.store)
        self.checkpoint = ReplicaCheckpoint(directory, disk)
        self._node_id = node_id
        self._directory = directory

    async def open(self) -> list[TopicImage]:
        self._directory.open(self._node_id)
        ever_stored = await self.controller.catch_up()
        cluster_id = self.controller.image.cluster_id
        self._directory.mark_formatted(self._node_id, cluster_id, is_member=True)
        return ever_stored

    async def close(self) -> None:
        self.store.close()
