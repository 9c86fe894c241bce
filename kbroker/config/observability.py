"""The settings of HTTP and of the audit log."""

from kbroker.config.setting import Setting, Settings
from kbroker.config.value_types import LIST, TEXT, long


class ObservabilitySettings(Settings):
    # fmt: off
    http_listener = Setting(
        "http.listener", TEXT, "",
        "`HOST:PORT` of the console, the HTTP API and the metrics. It needs the `web` extra.")
    http_hosts = Setting[tuple[str, ...]](
        "http.allowed.hosts", LIST, (),
        "Names under which HTTP is served, beside addresses and the broker's own names.")
    audit_path = Setting(
        "audit.log.file", TEXT, "",
        "Where changes and refusals are written, as JSON lines.")
    audit_max_bytes = Setting(
        "audit.log.max.bytes", long(1024), 100 * 1024 * 1024,
        "At this size it becomes `FILE.old`, and a new one begins.")
    # fmt: on
