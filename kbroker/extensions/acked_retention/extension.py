"""Declares `retention.acked.groups`, and tells retention how far those groups have read."""

from kbroker.config.broker import declare_topic_settings
from kbroker.config.setting import Setting
from kbroker.config.value_types import LIST
from kbroker.hooks import CoreParts, Extension
from kbroker.log.retention import RetentionHolds
from kbroker.replication.partition import Partition

ACKED_GROUPS = Setting[tuple[str, ...]](
    "retention.acked.groups", LIST, (),
    "A segment is also deleted once all of these groups have passed it.")  # fmt: skip


class AckedRetentionExtension(Extension):
    @staticmethod
    def declare() -> None:
        declare_topic_settings(ACKED_GROUPS)

    def attach(self, core: CoreParts) -> None:
        self._brokers = core.brokers
        # This hook waits for other brokers, so it goes first: the other answers must be current.
        core.replicas.retention_hooks.insert(0, self._retention_holds)

    async def _retention_holds(self, partition: Partition) -> RetentionHolds:
        if not (groups := partition.log.config[ACKED_GROUPS]):
            return RetentionHolds()
        from kbroker.extensions.acked_retention.group_offsets import lowest_offset

        offset = await lowest_offset(self._brokers(), groups, partition)
        return RetentionHolds(offset if groups == partition.log.config[ACKED_GROUPS] else 0)


EXTENSION = AckedRetentionExtension
