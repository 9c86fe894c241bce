"""Reserves the last of the disk for the broker, because freeing space takes a little space."""

import logging
from collections.abc import Callable
from contextlib import suppress

from kbroker.system.disk import DiskSpace

logger = logging.getLogger(__name__)

_MAX_BYTES_BETWEEN_CHECKS = 4 * 1024 * 1024
_SMALLEST_SHARE = 20


class DiskReserve:
    def __init__(self, read_space: Callable[[], DiskSpace], reserved_bytes: int) -> None:
        self.allowance = 0  # A writer takes from it, and calls `renew` when it is used up.
        self._read_space = read_space
        self._reserved_bytes = reserved_bytes
        self._is_full = False

    def renew(self, size: int) -> bool:
        """Returns whether a write of that size fits."""
        spare = self.spare_bytes()
        self.allowance = max(0, min(spare - size, _MAX_BYTES_BETWEEN_CHECKS))
        # The state clears only with ample space, or writes of two sizes would log on every turn.
        if spare < size and not self._is_full:
            logger.error("the disk is full: producers are refused until there is room")
            self._is_full = True
        elif self._is_full and self.allowance == _MAX_BYTES_BETWEEN_CHECKS:
            logger.info("the disk has room again")
            self._is_full = False
        return spare >= size

    def free_share(self) -> float:
        with suppress(OSError):
            total, usable = self._read_space()
            if total:
                return usable / total
        return 1

    def has_any(self) -> bool:
        """Whether any space is free, including the reserve, which is for the broker's own work."""
        try:
            total, usable = self._read_space()
        except OSError:
            return False
        return usable > 0 or not total

    def spare_bytes(self) -> int:
        with suppress(OSError):
            total, usable = self._read_space()
            if total:  # Some file systems do not tell.
                return usable - min(self._reserved_bytes, total // _SMALLEST_SHARE)
        return 2**62
