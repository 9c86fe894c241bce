"""The broker's settings for channels, and the rules for the topic that stores them."""

import re

from kbroker.config.broker import BrokerConfig
from kbroker.config.setting import Setting, quote
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import LIST, SECRET, TEXT, integer, long, short
from kbroker.controller.topic_policies import ReservedTopic
from kbroker.errors import ConfigError
from kbroker.protocol.errors import ApiError, Error

CHANNELS_TOPIC = "kbroker-channels"
MIN_SECRET_CHARS = 32

# fmt: off
HISTORY_SIZE = Setting(
    "channels.history.size", integer(0, 10_000), 1000,
    "The most publications in a channel's history.")
HISTORY_MS = Setting(
    "channels.history.ms", long(0, 2**53), 86_400_000,
    "How long a publication stays in its channel's history.")
HISTORY_BYTES = Setting(
    "channels.history.max.bytes", long(0, 2**53), 128 * 1024 * 1024,
    "The memory of all histories. Beyond it, those of the longest unused channels go.")
MAX_CHANNELS = Setting(
    "channels.max.count", integer(1), 1_000_000,
    "Beyond it, the longest unused channel is forgotten, and begins again with a new epoch.")
REPLICATION_FACTOR = Setting(
    "channels.replication.factor", short(1), 3,
    "Of the channels' topic. It is capped at the number of nodes, and grows as they join.")
CLIENT_BUFFER_BYTES = Setting(
    "channels.client.buffer.bytes", integer(1024), 1024 * 1024,
    "A subscriber with more than this unsent is disconnected.")
ALLOWED_ORIGINS = Setting[tuple[str, ...]](
    "channels.allowed.origins", LIST, (),
    "Pages that may use channels, such as `https://app.example.com`, or `*`.")
TOKEN_SECRET = Setting(
    "channels.token.secret", SECRET, "",
    f"Signs tokens for browsers. {MIN_SECRET_CHARS} characters or more, alike on all nodes.")
TOKEN_AUDIENCE = Setting(
    "channels.token.audience", TEXT, "",
    "A token that has an `aud` claim is refused unless the claim names this.")
ALL = (HISTORY_SIZE, HISTORY_MS, HISTORY_BYTES, MAX_CHANNELS, REPLICATION_FACTOR,
       CLIENT_BUFFER_BYTES, ALLOWED_ORIGINS, TOKEN_SECRET, TOKEN_AUDIENCE)
# fmt: on

RESERVED_TOPIC = ReservedTopic(
    lambda config: config[REPLICATION_FACTOR],
    {
        "cleanup.policy": "delete",
        "compression.type": "uncompressed",  # So that a node without the codecs can read it.
        "message.timestamp.type": "LogAppendTime",  # Histories age by the broker's clock.
    },
    f"{CHANNELS_TOPIC} has one partition, which keeps each channel in order.",
)


def check_broker(config: BrokerConfig) -> None:
    if 0 < len(config[TOKEN_SECRET]) < MIN_SECRET_CHARS:
        raise ConfigError(f"channels.token.secret needs {MIN_SECRET_CHARS} characters or more")
    for origin in config[ALLOWED_ORIGINS]:
        if origin != "*" and not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*\s]+", origin):
            form = "SCHEME://HOST or SCHEME://HOST:PORT"
            raise ConfigError(f"channels.allowed.origins takes {form}, not {quote(origin)}")


def check_topic(name: str, config: TopicConfig, *_: object) -> None:
    if name == CHANNELS_TOPIC:
        target = config.declared.get("delay.target.topic")  # Absent without the delays extension.
        if config.is_compacted or (target and config[target]):
            message = f"{name} cannot be compacted or delayed: its records are counted."
            raise ApiError(Error.INVALID_CONFIG, message)
