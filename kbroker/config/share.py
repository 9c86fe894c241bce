"""The broker's settings for share groups (KIP-932)."""

from kbroker.config.setting import Setting, Settings
from kbroker.config.value_types import BOOLEAN, TEXT, integer

LEAST, MOST = "The least that a group may set it to.", "The most that a group may set it to."


def _default(name: str) -> str:
    return f"The default of the group setting `share.{name}`."


class ShareSettings(Settings):
    # fmt: off
    share_session_timeout_ms = Setting(
        "group.share.session.timeout.ms", integer(1), 45_000,
        _default("session.timeout.ms"))
    share_min_session_timeout_ms = Setting(
        "group.share.min.session.timeout.ms", integer(1), 45_000, LEAST)
    share_max_session_timeout_ms = Setting(
        "group.share.max.session.timeout.ms", integer(1), 60_000, MOST)
    share_heartbeat_interval_ms = Setting(
        "group.share.heartbeat.interval.ms", integer(1), 5000,
        _default("heartbeat.interval.ms"))
    share_min_heartbeat_interval_ms = Setting(
        "group.share.min.heartbeat.interval.ms", integer(1), 5000, LEAST)
    share_max_heartbeat_interval_ms = Setting(
        "group.share.max.heartbeat.interval.ms", integer(1), 15_000, MOST)
    share_lock_ms = Setting(
        "group.share.record.lock.duration.ms", integer(1000, 3_600_000), 30_000,
        _default("record.lock.duration.ms"))
    share_min_lock_ms = Setting(
        "group.share.min.record.lock.duration.ms", integer(1000, 30_000), 15_000, LEAST)
    share_max_lock_ms = Setting(
        "group.share.max.record.lock.duration.ms", integer(30_000, 3_600_000), 60_000, MOST)
    share_delivery_limit = Setting(
        "group.share.delivery.count.limit", integer(2, 10), 5,
        _default("delivery.count.limit"))
    share_min_delivery_limit = Setting(
        "group.share.min.delivery.count.limit", integer(2, 5), 2, LEAST)
    share_max_delivery_limit = Setting(
        "group.share.max.delivery.count.limit", integer(5, 25), 10, MOST)
    share_locks = Setting(
        "group.share.partition.max.record.locks", integer(100, 10_000), 2000,
        _default("partition.max.record.locks"))
    share_min_locks = Setting(
        "group.share.min.partition.max.record.locks", integer(100, 2000), 100, LEAST)
    share_max_locks = Setting(
        "group.share.max.partition.max.record.locks", integer(2000, 10_000), 4000, MOST)
    max_share_group_size = Setting(
        "group.share.max.size", integer(1, 1000), 200,
        "The most members in a share group.")
    max_share_sessions = Setting(
        "group.share.max.share.sessions", integer(1), 2000,
        "The most members of share groups that fetch from one broker.")
    creates_dead_letter_topics = Setting(
        "errors.deadletterqueue.auto.create.topics.enable", BOOLEAN, False,
        "Create a share group's dead-letter topic when it is first needed.")
    dead_letter_prefix = Setting(
        "errors.deadletterqueue.topic.name.prefix", TEXT, "dlq.",
        "What the name of a dead-letter topic must start with.")
    # fmt: on
