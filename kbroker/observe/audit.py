"""The audit log records who changed what, and who was denied, as JSON lines."""

import json
import logging
import os
import stat
from typing import BinaryIO

from kbroker.errors import StartupError
from kbroker.observe.event_bus import CHANGE, REFUSAL, Event, EventBus
from kbroker.system.scheduler import Pacer

logger = logging.getLogger(__name__)


class AuditLog:
    def __init__(self, bus: EventBus, path: str, max_bytes: int) -> None:
        self._path, self._max_bytes = path, max_bytes
        try:
            self._file = self._open()
        except (OSError, ValueError) as error:
            raise StartupError(f"cannot write audit.log.file: {error}") from None
        self._events = bus.subscribe([CHANGE, REFUSAL])
        self._has_failed = False

    async def run(self) -> None:
        pacer = Pacer()
        async for event in self._events:
            self._take(event)
            await pacer.breathe()

    async def close(self) -> None:
        self._events.close()
        await self.run()
        self._file.close()

    def _take(self, event: Event) -> None:
        try:
            self._write(json.dumps(event).encode() + b"\n")
            self._has_failed = False
        except OSError as error:
            if not self._has_failed:
                logger.error("the audit log is losing events: %s", error)
            self._has_failed = True

    def _write(self, line: bytes) -> None:
        held = os.fstat(self._file.fileno())
        is_full = stat.S_ISREG(held.st_mode) and 0 < held.st_size > self._max_bytes - len(line)
        is_at_path = os.path.exists(self._path) and os.path.samestat(held, os.stat(self._path))
        if is_full and is_at_path:
            os.replace(self._path, self._path + ".old")
        if is_full or not is_at_path:  # As after logrotate.
            old, self._file = self._file, self._open()
            old.close()
        self._file.write(line)

    def _open(self) -> BinaryIO:
        return open(self._path, "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600))
