"""The settings that bound the resources that clients can take."""

from kbroker.config.setting import Setting, Settings
from kbroker.config.value_types import INT_MAX, ConfigType, ValueType, integer, long, split_list

_MIB = 1024 * 1024


def _parse_overrides(text: str) -> tuple[str, ...]:
    for entry in split_list(text):
        host, _, count = entry.rpartition(":")
        if not host or integer(0).parse(count) < 0:
            raise ValueError
    return split_list(text)


_OVERRIDES = ValueType(ConfigType.STRING, "a list of ADDRESS:COUNT", _parse_overrides)


class ConnectionLimits(Settings):
    """These can change while the broker runs."""

    # fmt: off
    max_connections = Setting(
        "max.connections", integer(0), INT_MAX,
        "Further ones are closed at once. It is lowered to leave file descriptors for the logs.")
    max_per_address = Setting(
        "max.connections.per.ip", integer(0), INT_MAX,
        "The same for one address.")
    address_overrides = Setting[tuple[str, ...]](
        "max.connections.per.ip.overrides", _OVERRIDES, (),
        "Other limits for some addresses, such as `10.0.0.7:200`. Host names never match.")
    # fmt: on


class LimitSettings(ConnectionLimits):
    # fmt: off
    max_request_bytes = Setting(
        "socket.request.max.bytes", integer(1), 100 * _MIB,
        "A larger request closes its connection.")
    max_unauthenticated_bytes = Setting(
        "sasl.server.max.receive.size", integer(1), 512 * 1024,
        "The same, before a client has logged in.")
    max_buffered_bytes = Setting(
        "queued.max.request.bytes", long(-1), 512 * _MIB,
        "Of requests and replies in all connections' buffers, but room for three of the largest "
        "requests. Past it, the connection that holds most is closed. -1 is no limit.")
    max_parked = Setting(
        "parked.requests.max.count", integer(1), 100_000,
        "Requests that wait for their reply, on all connections. One more closes its connection.")
    idle_ms = Setting(
        "connections.max.idle.ms", long(), 600_000,
        "A connection that neither sends, reads nor awaits a reply for this long is closed.")
    handshake_ms = Setting(
        "connection.handshake.timeout.ms", integer(1), 10_000,
        "The time for a new connection's TLS handshake and login.")
    max_groups = Setting(
        "group.max.count", integer(1), 100_000,
        "The most groups that one broker coordinates.")
    max_transactional_ids = Setting(
        "transactional.id.max.count", integer(1), 1_000_000,
        "The most transactional ids that one broker coordinates.")
    reserved_disk_bytes = Setting(
        "log.reserved.disk.bytes", long(0), 64 * _MIB,
        "Producers are refused when only this is free, or a twentieth of the disk if that is less.")
    quota_windows = Setting(
        "quota.window.num", integer(1), 11,
        "A client may be ahead of its quota by one window fewer than this.")
    quota_window_s = Setting(
        "quota.window.size.seconds", integer(1), 1,
        "The length of a window.")
    # fmt: on
