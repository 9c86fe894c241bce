"""Reads a running cluster's topics, configs, offsets and ACLs, as the source of a copy."""

import logging
from collections.abc import Mapping

from kbroker.client import configs, groups, offsets
from kbroker.client.compaction_hold import CompactionHold
from kbroker.config.description import ConfigSource
from kbroker.config.setting import as_text
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import LONG_MAX
from kbroker.controller.image import INTERNAL_TOPICS
from kbroker.protocol.messages.describe_configs import DescribedConfig
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.router import Offsets
from kbroker.system.ids import id_text
from kbroker.transfer.contents import GroupOffset, PartitionExtent, SourceMetadata, TopicEntry
from kbroker.transfer.security import read_security

logger = logging.getLogger(__name__)

# With kbroker's defaults in their place, the copy could lose records that the source keeps.
_RETENTION_CONFIGS = {
    "cleanup.policy",
    "delete.retention.ms",
    "min.compaction.lag.ms",
    "retention.bytes",
    "retention.ms",
}
_SET_AT_RUN_TIME = ConfigSource.DYNAMIC_BROKER, ConfigSource.DYNAMIC_CLUSTER


async def read_metadata(
    cluster: ClusterClient, names: list[str] | None, hold: CompactionHold
) -> SourceMetadata:
    """Offsets are read before the logs' ends, so a group may repeat records but never skips one.
    It takes `hold` on the compacted topics."""
    commits = [
        GroupOffset(group.group_id, *key, *commit)
        for group in await groups.list_all(cluster)
        for key, commit in (await groups.committed(cluster, group.group_id)).items()
    ]
    queue_starts = [
        GroupOffset(group.group_id, *key, each.start_offset, "")
        for group in await groups.list_all(cluster, shared=True)
        for key, each in (await groups.share_start_offsets(cluster, group.group_id)).items()
        if each.start_offset >= 0
    ]
    listed = await cluster.topics(names)
    topics = {n: t for n, t in listed.items() if not (t.is_internal or n in INTERNAL_TOPICS)}
    settings = await configs.describe(cluster, ResourceType.TOPIC, topics)
    keys = [(name, n) for name, topic in topics.items() for n in range(len(topic.partitions))]
    await hold.take(compacted := compacted_topics(settings))
    starts = await offsets.starts(cluster, keys)
    # Not the stable offsets: a committed transaction's marker can lie past those.
    ends = await offsets.ends(cluster, keys)
    entries = {
        name: TopicEntry(
            id_text(topic.topic_id),
            _configs_from(ConfigSource.TOPIC, settings[name]),
            [
                PartitionExtent(starts[name, n], ends[name, n], max(each.leader_epoch, 0))
                for n, each in enumerate(topic.partitions)
            ],
        )
        for name, topic in topics.items()
    }
    named = await configs.groups_with_settings(cluster)
    of_groups = await configs.describe(cluster, ResourceType.GROUP, named)
    rights, complete_types = await read_security(cluster)
    return SourceMetadata(
        (await cluster.metadata([])).cluster_id or "",
        entries,
        _topic_defaults(settings),
        {
            name: own
            for name in named
            if (own := _configs_from(ConfigSource.GROUP, of_groups[name]))
        },
        [_within_log(each, ends) for each in commits if (each.topic, each.partition) in ends],
        rights,
        complete_types,
        [_within_log(each, ends) for each in queue_starts if (each.topic, each.partition) in ends],
        compacted=compacted,
    )


def compacted_topics(settings: Mapping[str, list[DescribedConfig]]) -> dict[str, int]:
    """The compacted topics, each with its `delete.retention.ms`."""
    compacted = {}
    for name, described in settings.items():
        values = {each.name: each.value for each in described}
        if "compact" in (values.get("cleanup.policy") or ""):
            compacted[name] = int(values.get("delete.retention.ms") or LONG_MAX)
    return compacted


def _configs_from(origin: ConfigSource, described: list[DescribedConfig]) -> dict[str, str]:
    return {c.name: c.value for c in described if c.config_source == origin and c.value is not None}


def _topic_defaults(settings: Mapping[str, list[DescribedConfig]]) -> dict[str, str]:
    defaults = {}
    for each in (config for described in settings.values() for config in described):
        ours = TopicConfig.declared.get(each.name)
        if not ours or each.value in (None, as_text(ours.default)):
            continue
        is_inherited = each.config_source != ConfigSource.TOPIC and each.name in _RETENTION_CONFIGS
        if ours.broker_names and (is_inherited or each.config_source in _SET_AT_RUN_TIME):
            defaults[next(iter(ours.broker_names))] = each.value or ""
    return defaults


def _within_log(commit: GroupOffset, ends: Offsets) -> GroupOffset:
    end = ends[commit.topic, commit.partition]
    if commit.offset > end:
        logger.warning(
            "group %r is at %d in %s-%d, past the log's end; the copy has it at %d",
            *(commit.group, commit.offset, commit.topic, commit.partition, end),
        )
    return commit._replace(offset=min(commit.offset, end))
