"""The settings of a group, which override the broker's `group.consumer.*` and `group.share.*`."""

import re
from collections.abc import Mapping

from kbroker.config.broker import BrokerConfig
from kbroker.config.setting import Setting, Settings, quote, suggestion
from kbroker.config.topic import NO_EFFECT
from kbroker.config.value_types import (
    BOOLEAN,
    LIST,
    TEXT,
    ConfigType,
    ValueType,
    integer,
    one_of,
    split_list,
)
from kbroker.errors import ConfigError

DEAD_LETTER_TOPIC = "errors.deadletterqueue.topic.name"
DEAD_LETTER_COPY = "errors.deadletterqueue.copy.record.enable"
DEAD_LETTERS_SET_BY = "errors.deadletterqueue.set.by"

_ENDS = ("min", "max")
_DAY_MS = 86_400_000
_MAX_BACKOFF_MS = 7 * _DAY_MS
_DURATION = re.compile(
    r"by_duration:(?i:P(?=.)(?:(\d{1,9})D)?(?:T(?=.)(?:(\d{1,12})H)?(?:(\d{1,12})M)?"
    r"(?:(\d{1,15}(?:\.\d{0,9})?)S)?)?)",
    re.ASCII,
)


def _duration_ms(text: str) -> int:
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError
    parts = zip(match.groups("0"), (_DAY_MS, 3_600_000, 60_000, 1000), strict=True)
    return int(sum(float(count) * unit_ms for count, unit_ms in parts))


def _parse_reset(text: str) -> str:
    if text not in ("earliest", "latest"):
        _duration_ms(text)
    return text


_RESET = ValueType(ConfigType.STRING, "earliest, latest, or such as by_duration:PT1H", _parse_reset)
_WAITS = ValueType(
    ConfigType.LIST,
    f"a list of whole numbers up to {_MAX_BACKOFF_MS}, such as 1000,5000",
    lambda text: tuple(map(integer(0, _MAX_BACKOFF_MS).parse, split_list(text))),
)


class GroupConfig(Settings):
    # fmt: off
    session_timeout_ms = Setting(
        "consumer.session.timeout.ms", integer(1), 45_000,
        "A member of a KIP-848 group that is silent for this long is removed.",
        broker_names={"group.consumer.session.timeout.ms": 1})
    heartbeat_interval_ms = Setting(
        "consumer.heartbeat.interval.ms", integer(1), 5000,
        "How often its members are told to send heartbeats.",
        broker_names={"group.consumer.heartbeat.interval.ms": 1})
    assignment_interval_ms = Setting(
        "consumer.assignment.interval.ms", integer(0), 1000,
        "The least time between two assignments, so that one covers many changes.",
        broker_names={"group.consumer.assignment.interval.ms": 1})
    share_session_timeout_ms = Setting(
        "share.session.timeout.ms", integer(1), 45_000,
        "A member of a share group that is silent for this long is removed.",
        broker_names={"group.share.session.timeout.ms": 1})
    share_heartbeat_interval_ms = Setting(
        "share.heartbeat.interval.ms", integer(1), 5000,
        "How often its members are told to send heartbeats.",
        broker_names={"group.share.heartbeat.interval.ms": 1})
    lock_ms = Setting(
        "share.record.lock.duration.ms", integer(1000), 30_000,
        "A record that is not acknowledged within this time is released.",
        broker_names={"group.share.record.lock.duration.ms": 1})
    delivery_limit = Setting(
        "share.delivery.count.limit", integer(2), 5,
        "A record is given up after this many deliveries.",
        broker_names={"group.share.delivery.count.limit": 1})
    max_locks = Setting(
        "share.partition.max.record.locks", integer(100), 2000,
        "The most records in flight in one partition. A batch is not cut for it.",
        broker_names={"group.share.partition.max.record.locks": 1})
    offset_reset = Setting(
        "share.auto.offset.reset", _RESET, "latest",
        "Where the group starts in a topic: `earliest`, `latest` or, say, `by_duration:PT1H`.")
    isolation_level = Setting(
        "share.isolation.level", one_of("read_committed", "read_uncommitted"), "read_uncommitted",
        "With `read_committed`, records of open and aborted transactions are not delivered.")
    allows_renewal = Setting(
        "share.renew.acknowledge.enable", BOOLEAN, True,
        "Members may renew their locks.")
    acquire_mode = Setting(
        "share.acquire.mode", one_of("batch_optimized", "record_limit"), "batch_optimized",
        "With `record_limit`, no member gets more than its `max.poll.records`, whatever mode its "
        "client asks for. Otherwise the client chooses.")
    backoff_ms = Setting[tuple[int, ...]](
        "share.retry.backoff.ms", _WAITS, (),
        "The waits before the 2nd, 3rd, ... delivery, such as `1000,5000,30000`. The last repeats.")
    tag_names = Setting[tuple[str, ...]](
        "share.filter.tags", LIST, (),
        "Deliver only records whose `tag` header is one of these.")
    dead_letter_topic = Setting(
        DEAD_LETTER_TOPIC, TEXT, "",
        "Where a record goes that is rejected or given up.")
    copies_dead_letters = Setting(
        DEAD_LETTER_COPY, BOOLEAN, False,
        "A dead letter has the record's key, value and headers, and not only its place.")
    dead_letters_set_by = Setting(
        DEAD_LETTERS_SET_BY, TEXT, "",
        "`USER@HOST`, whose rights each dead letter takes. The broker sets it, for a user whom "
        "ACLs limit.")
    share_assignment_interval_ms = Setting(
        "share.assignment.interval.ms", integer(0, 15_000), 1000, NO_EFFECT)
    # fmt: on

    def __init__(self, overrides: Mapping[str, str], broker: BrokerConfig) -> None:
        for name in overrides:
            if name not in self.declared:
                hint = suggestion(name, self.declared)
                raise ConfigError(f"{quote(name)} is not a group setting{hint}")
        given = broker.given
        defaults = {
            name: given[f"group.{name}"] for name in self.declared if f"group.{name}" in given
        }
        super().__init__(defaults | dict(overrides))
        self._broker = broker
        self.overrides = overrides
        self.reads_committed = self.isolation_level == "read_committed"
        self.limits_records = self.acquire_mode == "record_limit"
        self.tags = frozenset(name.encode() for name in self.tag_names if name)

    @property
    def reset_age_ms(self) -> int | None:
        """The duration in `by_duration:...`, or None for another strategy."""
        return _duration_ms(self.offset_reset) if ":" in self.offset_reset else None

    def check_together(self) -> None:
        for name in self.overrides:
            kind, _, rest = name.partition(".")
            lowest, highest = (f"group.{kind}.{end}.{rest}" for end in _ENDS)
            if lowest in self._broker.declared:
                low, high = self._broker.text_of(lowest), self._broker.text_of(highest)
                if not int(low) <= int(self.text_of(name)) <= int(high):
                    limits = f"from {low} ({lowest}) up to {high} ({highest})"
                    raise ConfigError(f"{name} must be {limits}")
        for kind in "consumer", "share":
            session, heartbeat = f"{kind}.session.timeout.ms", f"{kind}.heartbeat.interval.ms"
            if int(self.text_of(session)) <= int(self.text_of(heartbeat)):
                raise ConfigError(f"{session} must be above {heartbeat}")
        if self.dead_letter_topic.startswith("__"):
            raise ConfigError(f"{DEAD_LETTER_TOPIC} must not start with __")
