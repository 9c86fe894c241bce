"""Keeps the last of the disk from producers, since freeing space takes a little of it."""

import logging
from collections.abc import Callable
from contextlib import suppress

from kbroker.system.disk import DiskSpace

logger = logging.getLogger(__name__)

_MAX_BYTES_BETWEEN_LOOKS = 4 * 1024 * 1024
_SMALLEST_SHARE = 20


class DiskReserve:
    def __init__(self, look: Callable[[], DiskSpace], reserved_bytes: int) -> None:
        self.allowance = 0  # A writer takes from it, and calls `renew` when it is used up.
        self._look = look
        self._reserved_bytes = reserved_bytes
        self._is_full = False

    def renew(self, size: int) -> bool:
        """Returns whether a write of that size fits."""
        spare = self.spare_bytes()
        self.allowance = max(0, min(spare - size, _MAX_BYTES_BETWEEN_LOOKS))
        # Not at the first byte that is free, or writes of two sizes would fill the log with this.
        if spare < size and not self._is_full:
            logger.error("the disk is full: producers are refused until there is room")
            self._is_full = True
        elif self._is_full and self.allowance == _MAX_BYTES_BETWEEN_LOOKS:
            logger.info("the disk has room again")
            self._is_full = False
        return spare >= size

    def free_share(self) -> float:
        with suppress(OSError):
            total, usable = self._look()
            if total:
                return usable / total
        return 1

    def has_any(self) -> bool:
        """The reserve counts: it is there for the broker's own work."""
        try:
            total, usable = self._look()
        except OSError:
            return False
        return usable > 0 or not total

    def spare_bytes(self) -> int:
        with suppress(OSError):
            total, usable = self._look()
            if total:  # Some file systems do not tell.
                return usable - min(self._reserved_bytes, total // _SMALLEST_SHARE)
        return 2**62
