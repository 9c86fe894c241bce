"""The etcd backend: checks a data directory against the cluster, or starts a cluster from it."""

import logging

from kbroker.cluster.replica_checkpoint import ReplicaCheckpoint
from kbroker.cluster.standalone import check_metadata_exists
from kbroker.config.broker import BrokerConfig
from kbroker.controller.controller import Controller
from kbroker.controller.etcd_store import EtcdHead, EtcdStore
from kbroker.controller.image import TopicImage
from kbroker.controller.local_store import LocalStore
from kbroker.controller.metadata_version import new_cluster
from kbroker.controller.placement import assign_to_workers
from kbroker.controller.records import ClusterRecord, MetadataRecord
from kbroker.errors import StartupError
from kbroker.log.data_directory import DataDirectory
from kbroker.system.disk import Disk
from kbroker.system.ids import id_text, new_id

logger = logging.getLogger(__name__)

_LOST_ETCD = "see 'A lost etcd' in docs/cluster.md"


class EtcdBackend:
    def __init__(self, config: BrokerConfig, directory: DataDirectory, disk: Disk) -> None:
        self.store = EtcdStore(config)
        self.controller = Controller(self.store, LocalStore(disk, directory.metadata_folder))
        self.checkpoint = ReplicaCheckpoint(directory, disk)
        self._config = config
        self._directory = directory
        self._ever_stored: list[TopicImage] | None = None

    async def open(self) -> list[TopicImage]:
        directory, config = self._directory, self._config
        if self._ever_stored is None:
            directory.open(config.node_id)
            self._ever_stored = await self.controller.load_copy()
            if not directory.is_member:
                check_metadata_exists(self.controller.image, directory)
        image, head = self.controller.image, await self.store.read_head()
        if head and image.position and not image.cluster_id:
            raise StartupError(
                f"{directory.path} has users of its own, but {self.store} has a cluster; "
                "join with an empty data directory, which takes the cluster's users"
            )
        head = head or await self._begin()
        self._check(head)
        if not directory.is_member:
            directory.mark_formatted(config.node_id, head.cluster_id, is_member=True)
        self._ever_stored += await self.controller.catch_up()
        return self._ever_stored

    async def close(self) -> None:
        await self.store.close()

    async def _begin(self) -> EtcdHead:
        image, config = self.controller.image, self._config
        if self._directory.is_member:
            raise StartupError(
                f"{self._directory.path} belongs to a cluster, but {self.store} is empty; "
                f"correct --etcd and etcd.prefix, or {_LOST_ETCD}"
            )
        cluster_id = image.cluster_id or config.cluster_id or id_text(new_id())
        history = id_text(new_id())
        records: list[MetadataRecord] = [
            *image.snapshot(),
            *(assign_to_workers(image, [config.node_id]) if image.workers else []),
            *([] if image.cluster_id else new_cluster(cluster_id)),
            ClusterRecord(cluster_id, history),
        ]
        await self.store.begin(cluster_id, history, image.position + 1, records)
        head = await self.store.read_head()
        assert head
        if head.history == history:
            logger.info(
                "began cluster %s in %s, with %d topics", cluster_id, self.store, len(image.topics)
            )
        return head

    def _check(self, head: EtcdHead) -> None:
        image, directory = self.controller.image, self._directory
        own_id = image.cluster_id or directory.cluster_id or self._config.cluster_id
        if own_id not in ("", head.cluster_id):
            owner = "cluster.id is" if directory.is_new else f"{directory.path} is of cluster"
            raise StartupError(
                f"{owner} {own_id}, but {self.store} holds cluster {head.cluster_id}; join with "
                "an empty data directory, or choose another etcd.prefix"
            )
        if image.cluster_id and not directory.is_member and image.position + 1 != head.begun:
            raise StartupError(
                f"{directory.path} has run by itself since {self.store} was filled from it; join "
                "with an empty data directory, or choose another etcd.prefix"
            )
        reached = head.end if image.history == head.history else head.begun - 1
        if image.position > reached:
            raise StartupError(
                f"{directory.path} has newer metadata (entry {image.position}) than {self.store} "
                f"(entry {reached}); {_LOST_ETCD}"
            )
