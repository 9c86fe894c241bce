"""The settings of a topic."""

from collections.abc import Mapping

from kbroker.config.setting import Setting, Settings, quote, suggestion
from kbroker.config.value_types import (
    BOOLEAN,
    GZIP_LEVEL,
    INT_MAX,
    LONG_MAX,
    RATIO,
    REPLICAS,
    integer,
    long,
    one_of,
    some_of,
)
from kbroker.errors import ConfigError

_MINUTE_MS = 60_000
_HOUR_MS = 60 * _MINUTE_MS
_DAY_MS = 24 * _HOUR_MS
_MIB = 1024 * 1024
_MAX_ARRAY_BYTES = INT_MAX - 8  # Java's.
NO_EFFECT = ""


class TopicConfig(Settings):
    # An extension's `on_load` sets these for a topic that needs them, whatever its other settings.
    forces_decoding = forces_append_time = False

    # fmt: off
    durability = Setting(
        "durability", one_of("fsync", "os"), "fsync",
        "`fsync`: on disk before it is acknowledged or read. `os`: handed to the operating "
        "system, as in Kafka; this survives a killed broker but not a power cut.",
        broker_names={"durability": 1})
    validation = Setting(
        "produce.validation", one_of("standard", "strict", "headers"), "standard",
        "`standard` and `strict` check every record, as Kafka does; without a batch's codec, "
        "`standard` stores it unchecked and `strict` refuses it. `headers` trusts a batch's "
        "header, which [risks records](storage.md#what-a-write-is-checked-for).",
        broker_names={"produce.validation": 1})

    takes_dead_letters = Setting(
        "errors.deadletterqueue.group.enable", BOOLEAN, False,
        "Share groups may use it as their dead-letter topic.")
    cleanup_policy = Setting[tuple[str, ...]](
        "cleanup.policy", some_of("compact", "delete"), ("delete",),
        "`delete` applies retention; `compact` keeps each key's latest record.",
        broker_names={"log.cleanup.policy": 1})
    retention_ms = Setting(
        "retention.ms", long(-1), 7 * _DAY_MS,
        "A segment is deleted once its newest record is this old; -1 keeps it.",
        broker_names={"log.retention.ms": 1, "log.retention.minutes": _MINUTE_MS,
                      "log.retention.hours": _HOUR_MS})
    retention_bytes = Setting(
        "retention.bytes", long(), -1,
        "Old segments are deleted while this much would remain in the partition; -1 keeps them.",
        broker_names={"log.retention.bytes": 1})
    delete_retention_ms = Setting(
        "delete.retention.ms", long(0), _DAY_MS,
        "How long a tombstone stays after compaction first passes it.",
        broker_names={"log.cleaner.delete.retention.ms": 1})
    min_compaction_lag_ms = Setting(
        "min.compaction.lag.ms", long(0), 0,
        "Records younger than this are not compacted.",
        broker_names={"log.cleaner.min.compaction.lag.ms": 1})
    max_compaction_lag_ms = Setting(
        "max.compaction.lag.ms", long(1), LONG_MAX,
        "Records older than this are compacted, however small their share of the log.",
        broker_names={"log.cleaner.max.compaction.lag.ms": 1})
    min_cleanable_dirty_ratio = Setting(
        "min.cleanable.dirty.ratio", RATIO, 0.5,
        "Compaction starts when more than this share of the log is not yet compacted.",
        broker_names={"log.cleaner.min.cleanable.ratio": 1})

    segment_bytes = Setting(
        "segment.bytes", integer(_MIB), 1024 * _MIB,
        "A new segment starts before this size is passed.",
        broker_names={"log.segment.bytes": 1})
    segment_ms = Setting(
        "segment.ms", long(1), 7 * _DAY_MS,
        "A new segment starts when a record is this much newer than the segment's first.",
        broker_names={"log.roll.ms": 1, "log.roll.hours": _HOUR_MS})
    segment_jitter_ms = Setting(
        "segment.jitter.ms", long(0), 0,
        "Up to this much is taken off `segment.ms`, so that partitions do not roll together.",
        broker_names={"log.roll.jitter.ms": 1, "log.roll.jitter.hours": _HOUR_MS})
    segment_index_bytes = Setting(
        "segment.index.bytes", integer(4), 10 * _MIB,
        "A new segment starts when an index reaches this size.",
        broker_names={"log.index.size.max.bytes": 1})
    index_interval_bytes = Setting(
        "index.interval.bytes", integer(0), 4096,
        "Bytes of log between index entries. More than 64 KiB counts as 64 KiB.",
        broker_names={"log.index.interval.bytes": 1})
    flush_messages = Setting(
        "flush.messages", long(1), LONG_MAX,
        "Under `durability=os`, the write that makes this many unsynced records waits for a sync.",
        broker_names={"log.flush.interval.messages": 1})
    flush_ms = Setting(
        "flush.ms", long(0), LONG_MAX,
        "Under `durability=os`, a sync starts this long after the first unsynced write.",
        broker_names={"log.flush.interval.ms": 1})

    max_message_bytes = Setting(
        "max.message.bytes", integer(0), _MIB + 12,
        "The largest batch, as sent.",
        broker_names={"message.max.bytes": 1})
    max_decompressed_bytes = Setting(
        "max.decompressed.message.bytes", integer(1, _MAX_ARRAY_BYTES), _MAX_ARRAY_BYTES,
        "The largest record in a compressed batch.",
        broker_names={"max.decompressed.message.bytes": 1})
    compression_type = Setting(
        "compression.type", one_of("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"),
        "producer",
        "The codec that batches are stored in; `producer` keeps them as they came.",
        broker_names={"compression.type": 1})
    timestamp_type = Setting(
        "message.timestamp.type", one_of("CreateTime", "LogAppendTime"), "CreateTime",
        "Whether records carry the producer's time or the broker's.",
        broker_names={"log.message.timestamp.type": 1})
    timestamp_before_max_ms = Setting(
        "message.timestamp.before.max.ms", long(0), LONG_MAX,
        "How far a producer's timestamp may lie in the past.",
        broker_names={"log.message.timestamp.before.max.ms": 1})
    timestamp_after_max_ms = Setting(
        "message.timestamp.after.max.ms", long(0), _HOUR_MS,
        "How far a producer's timestamp may lie in the future.",
        broker_names={"log.message.timestamp.after.max.ms": 1})

    min_insync_replicas = Setting(
        "min.insync.replicas", integer(1), 1,
        "With fewer replicas in sync, `acks=all` is refused and readers see nothing new. It is "
        "capped at the replication factor.",
        broker_names={"min.insync.replicas": 1})
    unclean_leader_election = Setting(
        "unclean.leader.election.enable", BOOLEAN, False,
        "With no in-sync replica left, let another lead, and lose what it lacks.",
        broker_names={"unclean.leader.election.enable": 1})
    gzip_level = Setting(
        "compression.gzip.level", GZIP_LEVEL, -1,
        "The level at which the broker compresses a batch into gzip.",
        broker_names={"compression.gzip.level": 1})
    lz4_level = Setting(
        "compression.lz4.level", integer(1, 17), 9,
        "The level at which the broker compresses a batch into lz4.",
        broker_names={"compression.lz4.level": 1})
    zstd_level = Setting(
        "compression.zstd.level", integer(-131072, 22), 3,
        "The level at which the broker compresses a batch into zstd.",
        broker_names={"compression.zstd.level": 1})
    file_delete_delay_ms = Setting(
        "file.delete.delay.ms", long(0), _MINUTE_MS, NO_EFFECT,
        broker_names={"log.segment.delete.delay.ms": 1})
    preallocate = Setting(
        "preallocate", BOOLEAN, False, NO_EFFECT,
        broker_names={"log.preallocate": 1})
    local_retention_bytes = Setting(
        "local.retention.bytes", long(-2), -2, NO_EFFECT,
        broker_names={"log.local.retention.bytes": 1})
    local_retention_ms = Setting(
        "local.retention.ms", long(-2), -2, NO_EFFECT,
        broker_names={"log.local.retention.ms": 1})
    remote_copy_lag_bytes = Setting(
        "remote.copy.lag.bytes", long(-1), -1, NO_EFFECT,
        broker_names={"log.remote.copy.lag.bytes": 1})
    remote_copy_lag_ms = Setting(
        "remote.copy.lag.ms", long(-1), 0, NO_EFFECT,
        broker_names={"log.remote.copy.lag.ms": 1})
    remote_storage = Setting("remote.storage.enable", BOOLEAN, False, NO_EFFECT)
    remote_copy_disable = Setting("remote.log.copy.disable", BOOLEAN, False, NO_EFFECT)
    remote_delete_on_disable = Setting("remote.log.delete.on.disable", BOOLEAN, False, NO_EFFECT)
    leader_throttled = Setting[tuple[str, ...]](
        "leader.replication.throttled.replicas", REPLICAS, (),
        "`*`, or the `PARTITION:BROKER` pairs that are [throttled](cluster.md#throttling-a-move) "
        "when they lead.")
    follower_throttled = Setting[tuple[str, ...]](
        "follower.replication.throttled.replicas", REPLICAS, (),
        "The same for replicas that follow.")
    # fmt: on

    def __init__(self, values: Mapping[str, str]) -> None:
        for name in values:
            if name not in self.declared:
                hint = suggestion(name, self.declared)
                raise ConfigError(f"{quote(name)} is not a topic setting{hint}")
        super().__init__(values)
        self.is_compacted = "compact" in self.cleanup_policy
        # Whether a batch that cannot be opened must be refused.
        self.needs_records = (
            self.validation == "strict"
            or self.is_compacted
            or self.max_decompressed_bytes != _MAX_ARRAY_BYTES
            or self.forces_decoding
        )
        self.checks_records = self.needs_records or self.validation != "headers"
        self.stamps_time = self.timestamp_type == "LogAppendTime" or self.forces_append_time
        self.max_batch_bytes = min(self.max_message_bytes, self.segment_bytes)
        self.takes_batches_as_they_are = not self.stamps_time and (
            self.compression_type == "producer" and self.timestamp_before_max_ms == LONG_MAX
        )
        self.syncs_writes = self.durability == "fsync"
        self.throttled_leaders = _replica_set(self.leader_throttled)
        self.throttled_followers = _replica_set(self.follower_throttled)
        self.has_throttled_replicas = bool(self.throttled_leaders or self.throttled_followers)

    def compression_level(self, codec_name: str) -> int | None:
        levels = {"gzip": self.gzip_level, "lz4": self.lz4_level, "zstd": self.zstd_level}
        return levels.get(codec_name)

    def check_together(self) -> None:
        """Refuses values that are each in range but contradict one another or this broker."""
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms:
            raise ConfigError("min.compaction.lag.ms must not be above max.compaction.lag.ms")
        if self.remote_storage:
            raise ConfigError("remote.storage.enable must be false: there is no tiered storage")


def _replica_set(items: tuple[str, ...]) -> set[str]:
    """Without leading zeros, so that a replica is found by its text."""
    return {":".join(n.lstrip("0") or "0" for n in item.split(":")) for item in items if item}
