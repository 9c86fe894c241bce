"""A standalone broker, which is the whole cluster and keeps the metadata in its data directory."""

import logging
from functools import partial

from kbroker.cluster.membership import Endpoints
from kbroker.config.broker import BrokerConfig
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.local_store import LocalStore
from kbroker.controller.metadata_version import new_cluster
from kbroker.controller.placement import assign_to_workers
from kbroker.controller.producer_ids import ProducerIdManager
from kbroker.controller.records import LeaderEpochBumpRecord, MetadataRecord, RegisterBrokerRecord
from kbroker.errors import StartupError
from kbroker.log.data_directory import DataDirectory
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.disk import Disk
from kbroker.system.ids import id_text, new_id

logger = logging.getLogger(__name__)


class StandaloneMembership:
    incarnation = ""
    ask_peer = None

    def __init__(self, config: BrokerConfig, directory: DataDirectory, disk: Disk) -> None:
        self._store = LocalStore(disk, directory.metadata_folder)
        self.controller = Controller(self._store)
        self._config = config
        self._directory = directory

    async def open(self, endpoints: Endpoints) -> list[TopicImage]:
        directory, node_id = self._directory, self._config.node_id
        directory.open(node_id)
        directory.refuse_if_member()
        ever_stored = await self.controller.catch_up()
        await self.controller.commit(partial(self._register, endpoints))
        if not directory.cluster_id:
            directory.mark_formatted(node_id, self.controller.image.cluster_id)
        return ever_stored

    async def join(self, replicas: ReplicaManager, producer_ids: ProducerIdManager) -> None:
        if self._store.was_slow_to_replay:
            try:
                await self.controller.save_snapshot()
            except OSError as error:  # A broker must start on a full disk too.
                logger.warning("cannot write a snapshot of the metadata: %s", error)

    async def leave(self) -> None:
        pass

    async def close(self, *, is_clean: bool) -> None:
        pass

    def _register(self, endpoints: Endpoints, image: MetadataImage) -> list[MetadataRecord]:
        config = self._config
        check_metadata_exists(image, self._directory)
        if image.cluster_id and config.cluster_id not in ("", image.cluster_id):
            logger.warning("cluster.id is not used: the data is of cluster %s", image.cluster_id)
        return [
            *([] if image.cluster_id else new_cluster(config.cluster_id or id_text(new_id()))),
            *(assign_to_workers(image, [config.node_id]) if image.workers else []),
            RegisterBrokerRecord(config.node_id, config.rack or None, endpoints),
            # Under `durability=os` a log may have lost its tail. A new epoch lets readers notice.
            LeaderEpochBumpRecord(config.node_id),
        ]


def check_metadata_exists(image: MetadataImage, directory: DataDirectory) -> None:
    if not image.cluster_id and not directory.is_new:
        raise StartupError(
            f"{directory.metadata_folder} is missing or empty, so the topics are unknown; "
            "restore it from a copy, or run 'kbroker metadata rebuild'"
        )
