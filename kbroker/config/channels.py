"""A broker's settings for channels."""

import re

from kbroker.config.setting import Setting, Settings, quote
from kbroker.config.value_types import LIST, SECRET, TEXT, integer, long, short
from kbroker.errors import ConfigError

MIN_SECRET_CHARS = 32


class ChannelSettings(Settings):
    # fmt: off
    channel_history_size = Setting(
        "channels.history.size", integer(0, 10_000), 1000,
        "The most publications in a channel's history.")
    channel_history_ms = Setting(
        "channels.history.ms", long(0, 2**53), 86_400_000,
        "How long a publication stays in its channel's history.")
    channel_history_bytes = Setting(
        "channels.history.max.bytes", long(0, 2**53), 128 * 1024 * 1024,
        "The memory of all histories. Beyond it, those of the longest unused channels go.")
    max_channels = Setting(
        "channels.max.count", integer(1), 1_000_000,
        "Beyond it, the longest unused channel is forgotten, and begins again with a new epoch.")
    channels_replication_factor = Setting(
        "channels.replication.factor", short(1), 3,
        "Of the channels' topic. It is capped at the number of nodes, and grows as they join.")
    channel_buffer_bytes = Setting(
        "channels.client.buffer.bytes", integer(1024), 1024 * 1024,
        "A subscriber with more than this unsent is disconnected.")
    channel_origins = Setting[tuple[str, ...]](
        "channels.allowed.origins", LIST, (),
        "Pages that may use channels, such as `https://app.example.com`, or `*`.")
    channel_secret = Setting(
        "channels.token.secret", SECRET, "",
        f"Signs tokens for browsers. {MIN_SECRET_CHARS} characters or more, alike on all nodes.")
    channel_audience = Setting(
        "channels.token.audience", TEXT, "",
        "A token that has an `aud` claim is refused unless the claim names this.")
    # fmt: on

    def check_channel_settings(self) -> None:
        if 0 < len(self.channel_secret) < MIN_SECRET_CHARS:
            raise ConfigError(f"channels.token.secret needs {MIN_SECRET_CHARS} characters or more")
        for origin in self.channel_origins:
            if origin != "*" and not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*\s]+", origin):
                form = "SCHEME://HOST or SCHEME://HOST:PORT"
                raise ConfigError(f"channels.allowed.origins takes {form}, not {quote(origin)}")
