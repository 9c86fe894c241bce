"""The broker settings that throttle reassignments (KIP-73). As in Kafka, they are only dynamic."""

from kbroker.config.setting import Setting, Settings
from kbroker.config.value_types import LONG_MAX, long


class ReplicationRates(Settings):
    # fmt: off
    leader_rate = Setting(
        "leader.replication.throttled.rate", long(0), LONG_MAX,
        "Bytes a second that this broker sends for `leader.replication.throttled.replicas`.")
    follower_rate = Setting(
        "follower.replication.throttled.rate", long(0), LONG_MAX,
        "Bytes a second that this broker fetches for `follower.replication.throttled.replicas`.")
    # fmt: on
