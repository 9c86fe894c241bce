"""The upgrade of `metadata.version` (KIP-778), once every broker can read the new version."""

import logging

from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.metadata_version import LATEST, supported_by
from kbroker.controller.records import FeatureLevelRecord, MetadataRecord, MetadataVersion
from kbroker.protocol.errors import ApiError, Error

logger = logging.getLogger(__name__)


class FeatureManager:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def supported_versions(self) -> dict[int, MetadataVersion]:
        """For each registered broker, the latest version that its last run could read."""
        brokers = sorted(self._controller.image.brokers.items())
        if self._is_one_installation:
            return {node: LATEST for node, _ in brokers}
        return {node: supported_by(broker.incarnation) for node, broker in brokers}

    async def upgrade(self, *, validate_only: bool) -> MetadataVersion:
        """Returns the version that was in force before."""
        before = LATEST

        def decide(image: MetadataImage) -> list[MetadataRecord]:
            nonlocal before
            before = image.metadata_version
            if before == LATEST:
                return []
            if obstacles := self._obstacles(image):
                raise ApiError(Error.FEATURE_UPDATE_FAILED, " ".join(obstacles))
            return [] if validate_only else [FeatureLevelRecord(LATEST)]

        await self._controller.commit(decide)
        if before < LATEST and not validate_only:
            logger.info("upgraded metadata.version from %s to %s", before.release, LATEST.release)
        return before

    @property
    def _is_one_installation(self) -> bool:
        """True for a single broker, and for workers, which all run their parent's code."""
        return not self._controller.has_shared_store or bool(self._controller.image.workers)

    def _obstacles(self, image: MetadataImage) -> list[str]:
        if self._is_one_installation:
            return []
        behind, down = [], []
        for node, version in self.supported_versions().items():
            if node not in image.live:
                down.append(str(node))  # It may have been rolled back since it registered.
            elif version < LATEST:
                behind.append(f"{node} ({version.release})")
        obstacles = []
        if behind:
            obstacles.append(f"Upgrade the brokers that run an older release: {', '.join(behind)}.")
        if down:
            obstacles.append(
                "Start or unregister the brokers that are down, whose release is unknown: "
                f"{', '.join(down)}."
            )
        return obstacles
