"""Writes who changed what, and who was refused, as JSON lines."""

import json
import logging
import os
from typing import BinaryIO

from kbroker.errors import StartupError
from kbroker.observe.bus import CHANGE, REFUSAL, Bus, Event
from kbroker.system.scheduler import Pacer

logger = logging.getLogger(__name__)

MAX_REFUSALS_PER_PERIOD = 1000
_PERIOD_MS = 60_000


class AuditLog:
    def __init__(self, bus: Bus, path: str, max_bytes: int) -> None:
        self._path, self._max_bytes = path, max_bytes
        try:
            self._file = self._open()
        except (OSError, ValueError) as error:
            raise StartupError(f"cannot write audit.log.file: {error}") from None
        self._events = bus.subscribe([CHANGE, REFUSAL])
        self._refusals = self._period_end_ms = 0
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
        """Anyone can get refused, and could so push the changes out of the file."""
        if event["kind"] == REFUSAL:
            if event["time"] >= self._period_end_ms:
                self._refusals, self._period_end_ms = 0, event["time"] + _PERIOD_MS
            self._refusals += 1
            if self._refusals > MAX_REFUSALS_PER_PERIOD + 1:
                return
            if self._refusals > MAX_REFUSALS_PER_PERIOD:
                event = {"time": event["time"], "kind": "muted", "until": self._period_end_ms}
        try:
            self._write(json.dumps(event).encode() + b"\n")
            self._has_failed = False
        except OSError as error:
            if not self._has_failed:
                logger.error("the audit log is losing events: %s", error)
            self._has_failed = True

    def _write(self, line: bytes) -> None:
        if 0 < self._file.tell() > self._max_bytes - len(line):
            os.replace(self._path, self._path + ".old")
        if not os.path.exists(self._path):  # Also after someone else has moved it.
            old, self._file = self._file, self._open()
            old.close()
        self._file.write(line)

    def _open(self) -> BinaryIO:
        return open(self._path, "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600))
