"""Receipts, by which any leader sees that a retried command was already written.

A receipt is a header of the command's last record. Other registries read no headers.
"""

from kbroker.protocol.records import Header, Record

_HEADER = b"kbroker.command"
_ID_CHARS = 32
_MAX_REPLY_BYTES = 16 * 1024
_MAX_RECEIPTS = 2048


def receipt_header(command_id: bytes, reply: bytes) -> Header:
    return _HEADER, command_id.hex().encode() + (reply if len(reply) <= _MAX_REPLY_BYTES else b"")


def receipt_of(record: Record) -> bytes | None:
    if len(record.headers) != 1:
        return None
    ((name, value),) = record.headers
    is_receipt = name == _HEADER and value and len(value) <= _ID_CHARS + _MAX_REPLY_BYTES
    return value if is_receipt else None


class Receipts:
    """Those of the latest commands in the log."""

    def __init__(self) -> None:
        self.complete_from = 0  # Receipts below this offset may be forgotten or compacted.
        self._replies: dict[bytes, tuple[int, bytes]] = {}

    def add(self, offset: int, receipt: bytes) -> None:
        self._replies[receipt[:_ID_CHARS]] = offset, receipt[_ID_CHARS:]
        if len(self._replies) > _MAX_RECEIPTS:
            forgotten, _ = self._replies.pop(next(iter(self._replies)))
            self.complete_from = max(self.complete_from, forgotten + 1)

    def reply_to(self, command_id: bytes) -> bytes | None:
        """None without a receipt, and empty if the receipt does not hold the reply."""
        found = self._replies.get(command_id.hex().encode())
        return found[1] if found else None
