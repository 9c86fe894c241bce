"""The settings of a broker."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kbroker.config.limits import LimitSettings
from kbroker.config.listeners import parse_etcd_url, resolve_listeners
from kbroker.config.oauth import check_oauth
from kbroker.config.security import (
    AUTHORIZER,
    AccessSettings,
    ListenerSettings,
    parse_initial_users,
)
from kbroker.config.setting import Setting, as_text, quote
from kbroker.config.share import LEAST, MOST, ShareSettings
from kbroker.config.topic import NO_EFFECT, TopicConfig
from kbroker.config.value_types import (
    BOOLEAN,
    LIST,
    LONG_MAX,
    TEXT,
    integer,
    long,
    one_of,
    short,
    some_of,
)
from kbroker.errors import ConfigError

_MIB = 1024 * 1024
_MAX_MEMBERS = 100_000
_RACK_AWARE = "org.apache.kafka.common.replica.RackAwareReplicaSelector"

DEV_SETTINGS = {
    "durability": "os",
    "group.initial.rebalance.delay.ms": "0",
    "group.consumer.assignment.interval.ms": "0",
    "replication.factor.cap.enable": "true",
}
# Older names that Kafka still takes.
ALIASES = {"broker.id": "node.id", "log.dir": "log.dirs"}
# Each broker-wide name of a topic setting, with that setting.
TOPIC_DEFAULTS = {name: s for s in TopicConfig.declared.values() for name in s.broker_names}


class BrokerConfig(LimitSettings, ListenerSettings, AccessSettings, ShareSettings):
    # fmt: off
    node_id = Setting(
        "node.id", integer(0), 1,
        "This broker's id. A data directory keeps the id that it was first used with.")
    cluster_id = Setting(
        "cluster.id", TEXT, "",
        "The id that a new data directory gets; also `$CLUSTER_ID`. The default is a random one.")
    rack = Setting(
        "broker.rack", TEXT, "",
        "A partition's replicas are spread over the racks.")
    data_dir = Setting(
        "log.dirs", TEXT, "kbroker-data",
        "The data directory. There is only one.")
    listener_entries = Setting[tuple[str, ...]](
        "listeners", LIST, ("PLAINTEXT://localhost:9092",),
        "`NAME://HOST:PORT` for each listener. Port 0 picks a free port; an empty host is all.")
    advertised_entries = Setting[tuple[str, ...]](
        "advertised.listeners", LIST, (),
        "The address that clients are told for each listener, if not the one that it binds.")
    protocol_map = Setting[tuple[str, ...]](
        "listener.security.protocol.map", LIST, (),
        "`NAME:PROTOCOL` for a name of your own: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.")
    controller_listener_names = Setting[tuple[str, ...]](
        "controller.listener.names", LIST, ("CONTROLLER",),
        "Listeners meant for KRaft. They are not opened.")
    max_fetch_bytes = Setting(
        "fetch.max.bytes", integer(1024), 55 * _MIB,
        "The most record bytes in one fetch reply, unless its first batch is larger.")
    max_fetch_sessions = Setting(
        "max.incremental.fetch.session.cache.slots", integer(0), 1000,
        "The most incremental fetch sessions. Further clients send full fetches.")
    max_page_partitions = Setting(
        "max.request.partition.size.limit", integer(1), 2000,
        "The most partitions in one page of DescribeTopicPartitions.")

    etcd_urls = Setting[tuple[str, ...]](
        "etcd.endpoints", LIST, (),
        "The URLs of etcd's members, for a cluster; also `--etcd`.")
    etcd_prefix = Setting(
        "etcd.prefix", TEXT, "/kbroker",
        "Where the cluster's keys are in etcd. Each cluster needs its own.")
    etcd_ca = Setting(
        "etcd.ssl.ca.location", TEXT, "",
        "A PEM file of the authorities that sign etcd's certificates, if not the system's.")
    etcd_certificate = Setting(
        "etcd.ssl.certificate.location", TEXT, "",
        "A PEM file of the certificate that the broker shows to etcd.")
    etcd_key = Setting(
        "etcd.ssl.key.location", TEXT, "",
        "A PEM file of that certificate's key, if it is not in the same file.")
    etcd_compacts = Setting(
        "etcd.compaction.enable", BOOLEAN, True,
        "Have etcd drop old revisions, of all its keys. Turn it off where etcd does so itself.")
    peer_listener = Setting(
        "inter.broker.listener.name", TEXT, "",
        "The listener on which brokers reach one another. The default is the first.")
    session_timeout_ms = Setting(
        "broker.session.timeout.ms", integer(1), 3000,
        "A broker that etcd has not heard from for this long loses its partitions. etcd rounds "
        "it up to whole seconds, and to its own minimum, by default 2.")
    heartbeat_interval_ms = Setting(
        "broker.heartbeat.interval.ms", integer(1), 2000,
        "How often a broker renews its session; at least six times per session timeout.")
    registration_timeout_ms = Setting(
        "initial.broker.registration.timeout.ms", integer(1), 60_000,
        "How long a starting broker waits for etcd.")
    hands_over = Setting(
        "controlled.shutdown.enable", BOOLEAN, True,
        "A broker hands its partitions over before it stops.")
    rebalances_leaders = Setting(
        "auto.leader.rebalance.enable", BOOLEAN, True,
        "Give each partition back to its first replica, when that is in sync.")
    leader_check_interval_s = Setting(
        "leader.imbalance.check.interval.seconds", long(1), 300,
        "How often that is done.")
    max_replica_lag_ms = Setting(
        "replica.lag.time.max.ms", long(1), 30_000,
        "A follower that is this far behind leaves the in-sync replicas.")
    replica_wait_ms = Setting(
        "replica.fetch.wait.max.ms", integer(1), 500,
        "How long a follower's fetch waits for records.")
    replica_partition_bytes = Setting(
        "replica.fetch.max.bytes", integer(0), _MIB,
        "The most bytes of one partition in a follower's fetch, unless its first batch is larger.")
    replica_fetch_bytes = Setting(
        "replica.fetch.response.max.bytes", integer(0), 10 * _MIB,
        "The most bytes in a follower's fetch, unless its first batch is larger.")
    replica_selector = Setting(
        "replica.selector.class", TEXT, "",
        f"With `{_RACK_AWARE}`, a consumer with `client.rack` is sent to a follower in its rack.")

    auto_create_topics = Setting(
        "auto.create.topics.enable", BOOLEAN, True,
        "Create a topic when a client asks for its metadata.")
    delete_topics = Setting(
        "delete.topic.enable", BOOLEAN, True,
        "Allow topics to be deleted.")
    num_partitions = Setting(
        "num.partitions", integer(1), 1,
        "Partitions of a topic that is created without a count.")
    default_replication_factor = Setting(
        "default.replication.factor", integer(1, 2**15 - 1), 1,
        "Replicas of a topic that is created without a factor.")
    cap_replication_factor = Setting(
        "replication.factor.cap.enable", BOOLEAN, False,
        "Lower a replication factor to the number of nodes instead of refusing it.")

    retention_check_interval_ms = Setting(
        "log.retention.check.interval.ms", long(1), 300_000,
        "How often retention is applied.")
    checkpoint_interval_ms = Setting(
        "log.flush.offset.checkpoint.interval.ms", integer(1), 60_000,
        "How often a log that is synced moves its recovery point.")
    journal_bytes = Setting(
        "log.journal.bytes", long(0, 1024 * _MIB), 64 * _MIB,
        "The size that the [journal](journal.md) may grow to. With 0, each log syncs "
        "its own files.")
    cleaner_is_enabled = Setting(
        "log.cleaner.enable", BOOLEAN, True,
        "Compact the topics whose `cleanup.policy` asks for it.")
    cleaner_backoff_ms = Setting(
        "log.cleaner.backoff.ms", long(1), 15_000,
        "The longest time between looks for logs to compact.")
    cleaner_buffer_bytes = Setting(
        "log.cleaner.dedupe.buffer.size", long(1024), 128 * _MIB,
        "The most memory for compaction's keys, at about 35 bytes each. More take more passes. "
        "A byte for each new record takes up to a quarter as much again.")
    producer_expiration_ms = Setting(
        "producer.id.expiration.ms", integer(1), 86_400_000,
        "A partition forgets a producer that has not written for this long, by the broker's clock.")
    producer_expiration_check_interval_ms = Setting(
        "producer.id.expiration.check.interval.ms", integer(1), 600_000,
        "How often old producers are looked for.")

    initial_rebalance_delay_ms = Setting(
        "group.initial.rebalance.delay.ms", integer(0), 3000,
        "How long an empty group waits for more members before it assigns.")
    min_session_timeout_ms = Setting(
        "group.min.session.timeout.ms", integer(0), 6000,
        "The shortest session timeout that a member may ask for.")
    max_session_timeout_ms = Setting(
        "group.max.session.timeout.ms", integer(0), 1_800_000,
        "The longest session timeout that a member may ask for.")
    max_group_size = Setting(
        "group.max.size", integer(1), _MAX_MEMBERS,
        "The most members in a classic group.")
    max_offset_metadata_bytes = Setting(
        "offset.metadata.max.bytes", integer(0), 4096,
        "The longest metadata of a committed offset.")
    offsets_retention_minutes = Setting(
        "offsets.retention.minutes", integer(1), 7 * 24 * 60,
        "Offsets that no member uses, and then their empty group, are dropped after this time.")
    offsets_check_interval_ms = Setting(
        "offsets.retention.check.interval.ms", long(1), 600_000,
        "How often such offsets are looked for.")
    offsets_partitions = Setting(
        "offsets.topic.num.partitions", integer(1, 10_000), 50,
        "Partitions of `__consumer_offsets`, when it is created.")
    offsets_segment_bytes = Setting(
        "offsets.topic.segment.bytes", integer(_MIB), 100 * _MIB,
        "`segment.bytes` of `__consumer_offsets`, when it is created.")
    offsets_replication_factor = Setting(
        "offsets.topic.replication.factor", short(1), 3,
        "Its replicas. With fewer brokers it has fewer, and gains the rest as they join.")

    consumer_session_timeout_ms = Setting(
        "group.consumer.session.timeout.ms", integer(1), 45_000,
        "The default of the group setting `consumer.session.timeout.ms`.")
    consumer_min_session_timeout_ms = Setting(
        "group.consumer.min.session.timeout.ms", integer(1), 45_000, LEAST)
    consumer_max_session_timeout_ms = Setting(
        "group.consumer.max.session.timeout.ms", integer(1), 60_000, MOST)
    consumer_heartbeat_interval_ms = Setting(
        "group.consumer.heartbeat.interval.ms", integer(1), 5000,
        "The default of the group setting `consumer.heartbeat.interval.ms`.")
    consumer_min_heartbeat_interval_ms = Setting(
        "group.consumer.min.heartbeat.interval.ms", integer(1), 5000, LEAST)
    consumer_max_heartbeat_interval_ms = Setting(
        "group.consumer.max.heartbeat.interval.ms", integer(1), 15_000, MOST)
    consumer_assignment_interval_ms = Setting(
        "group.consumer.assignment.interval.ms", integer(0), 1000,
        "The default of the group setting `consumer.assignment.interval.ms`.")
    consumer_min_assignment_interval_ms = Setting(
        "group.consumer.min.assignment.interval.ms", integer(0), 0, LEAST)
    consumer_max_assignment_interval_ms = Setting(
        "group.consumer.max.assignment.interval.ms", integer(0), 15_000, MOST)
    max_consumer_group_size = Setting(
        "group.consumer.max.size", integer(1), _MAX_MEMBERS,
        "The most members in a KIP-848 group.")
    consumer_assignors = Setting[tuple[str, ...]](
        "group.consumer.assignors", some_of("uniform", "range"), ("uniform", "range"),
        "The assignors that members may ask for. The first is the default.")
    migration_policy = Setting(
        "group.consumer.migration.policy",
        one_of("bidirectional", "upgrade", "downgrade", "disabled", any_case=True),
        "bidirectional",
        "Which way a group with members may convert between the classic protocol and KIP-848.")

    max_transaction_timeout_ms = Setting(
        "transaction.max.timeout.ms", integer(1), 900_000,
        "The longest timeout that a producer may ask for.")
    transactional_id_expiration_ms = Setting(
        "transactional.id.expiration.ms", integer(1), 604_800_000,
        "A transactional id that is unused for this long is forgotten.")
    transactional_id_check_interval_ms = Setting(
        "transaction.remove.expired.transaction.cleanup.interval.ms", integer(1), 3_600_000,
        "How often such ids are looked for.")
    transactions_partitions = Setting(
        "transaction.state.log.num.partitions", integer(1, 10_000), 50,
        "Partitions of `__transaction_state`, when it is created.")
    transactions_segment_bytes = Setting(
        "transaction.state.log.segment.bytes", integer(_MIB), 100 * _MIB,
        "`segment.bytes` of `__transaction_state`, when it is created.")
    transactions_replication_factor = Setting(
        "transaction.state.log.replication.factor", short(1), 3,
        "Its replicas. With fewer brokers it has fewer, and gains the rest as they join.")
    transactions_min_isr = Setting(
        "transaction.state.log.min.isr", integer(1), 2,
        "Its `min.insync.replicas`, once it has more than one replica.")
    # fmt: on

    def __init__(self, values: Mapping[str, str], presets: Iterable[str] = ()) -> None:
        """`values` holds only known names; `sources.merge` ensures that. `presets` names those
        that `--dev` or the test kit gave, which stand in for the defaults."""
        super().__init__(values)
        self.given = dict(values)
        self.presets = {name: values[name] for name in presets}
        self.static = {name: value for name, value in values.items() if name not in self.presets}
        TopicConfig(topic_defaults(values)).check_together()
        self.listeners = resolve_listeners(
            self.listener_entries,
            self.advertised_entries,
            self.protocol_map,
            self.controller_listener_names,
        )
        check_oauth(values, uses_sasl=any(each.uses_sasl for each in self.listeners))
        self.peer_listener = self.peer_listener.upper() or self._default_peer_listener()
        self.super_users = {each.strip() for each in self.super_user_list.split(";")} - {""}
        self.initial_users = parse_initial_users(self.initial_user_text)
        if self.authorizer not in ("", AUTHORIZER):
            raise ConfigError(f"authorizer.class.name must be {AUTHORIZER}, or unset")
        if self.given.get("allow.everyone.if.no.acl.found") and not (
            self.authorizer or self.allows_unlisted
        ):
            raise ConfigError("allow.everyone.if.no.acl.found=false needs authorizer.class.name")
        if strange := [each for each in self.super_users if ":" not in each]:
            raise ConfigError(f"super.users needs the form User:NAME, not {quote(strange[0])}")
        self.sends_to_own_rack = self.replica_selector == _RACK_AWARE
        self.etcd_endpoints = [parse_etcd_url(url) for url in self.etcd_urls]
        if self.etcd_endpoints:
            self._check_for_cluster()
        elif self.peer_listener not in (each.name for each in self.listeners):
            self.peer_listener = self.listeners[0].name
        if not self.data_dir or "\0" in self.data_dir:
            raise ConfigError("log.dirs must name a folder")
        if not self.consumer_assignors:
            raise ConfigError("group.consumer.assignors must name an assignor")
        if self.consumer_session_timeout_ms <= self.consumer_heartbeat_interval_ms:
            raise ConfigError(
                "group.consumer.session.timeout.ms must be above "
                "group.consumer.heartbeat.interval.ms"
            )
        if self.min_session_timeout_ms > self.max_session_timeout_ms:
            raise ConfigError(
                "group.min.session.timeout.ms must not be above group.max.session.timeout.ms"
            )

    def _default_peer_listener(self) -> str:
        named = self.peer_protocol.upper() if "security.inter.broker.protocol" in self.given else ""
        for listener in self.listeners:
            if named in (listener.name, listener.protocol):
                return listener.name
        if named not in ("", "PLAINTEXT"):
            raise ConfigError("security.inter.broker.protocol must be that of a listener")
        return self.listeners[0].name

    def _check_for_cluster(self) -> None:
        if self.peer_listener not in (each.name for each in self.listeners):
            raise ConfigError("inter.broker.listener.name must name one of the listeners")
        if self.replica_selector and not self.sends_to_own_rack:
            raise ConfigError(f"replica.selector.class must be {_RACK_AWARE}, or unset")
        if self.replica_wait_ms > self.max_replica_lag_ms:
            raise ConfigError("replica.fetch.wait.max.ms must not be above replica.lag.time.max.ms")
        has_tls_files = self.etcd_ca or self.etcd_certificate or self.etcd_key
        if has_tls_files and not all(each.is_tls for each in self.etcd_endpoints):
            raise ConfigError("etcd.ssl.* is set, so each URL of etcd must start with https://")


def declare_topic_settings(
    *settings: Setting[Any], on_load: Callable[[TopicConfig], object] | None = None
) -> None:
    """Adds an extension's topic settings, with their broker-wide names."""
    TopicConfig.declare(*settings, before="errors.deadletterqueue.group.enable", on_load=on_load)
    TOPIC_DEFAULTS.update((name, each) for each in settings for name in each.broker_names)


def topic_defaults(broker_values: Mapping[str, str]) -> dict[str, str]:
    """The topic settings that follow from broker-wide names such as `log.retention.hours`."""
    defaults = {}
    for setting in TopicConfig.declared.values():
        for name, factor in reversed(list(setting.broker_names.items())):
            if name in broker_values:
                value = _parse_default(setting, name, broker_values[name])
                if factor != 1 and value > 0:
                    value = min(value * factor, LONG_MAX)
                defaults[setting.name] = as_text(value)
    return defaults


def _parse_default(setting: Setting[Any], name: str, text: str) -> Any:
    if setting.name != "retention.ms":
        return setting.parse(text, known_as=name)
    # For a whole broker, Kafka takes any negative time as no limit, and zero as a mistake.
    if not (time := Setting(name, long(), 0, NO_EFFECT).parse(text)):
        raise ConfigError(f"{name} must be positive, or -1 for no limit")
    return max(time, -1)
