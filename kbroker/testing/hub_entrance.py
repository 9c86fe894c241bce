"""How a node of the test kit's cluster reaches the metadata, which is in the same process."""

from kbroker.cluster.replica_notes import ReplicaNotes
from kbroker.controller.controller import Controller
from kbroker.controller.hub import Hub, HubLink
from kbroker.controller.image import Topic
from kbroker.log.data_directory import DataDirectory
from kbroker.system.disk import Disk


class HubEntrance:
    def __init__(self, hub: Hub, node_id: int, disk: Disk, directory: DataDirectory) -> None:
        self.store = HubLink(hub)
        self.controller = Controller(self.store)
        self.notes = ReplicaNotes(directory, disk)
        self._node_id = node_id
        self._directory = directory

    async def open(self) -> list[Topic]:
        self._directory.open(self._node_id)
        ever_stored = await self.controller.catch_up()
        cluster_id = self.controller.image.cluster_id
        self._directory.mark_formatted(self._node_id, cluster_id, is_member=True)
        return ever_stored

    async def close(self) -> None:
        self.store.close()
