"""The settings of the audit log."""

from kbroker.config.setting import Setting, Settings
from kbroker.config.value_types import TEXT, long


class AuditSettings(Settings):
    # fmt: off
    audit_path = Setting(
        "audit.log.file", TEXT, "",
        "Where changes and refusals are written, as JSON lines.")
    audit_max_bytes = Setting(
        "audit.log.max.bytes", long(1024), 100 * 1024 * 1024,
        "At this size it becomes `FILE.old`, and a new one begins.")
    # fmt: on
