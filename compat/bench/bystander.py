"""Finds how long a broker's loop stands still, as a client that pings without a pause sees it."""

import gc
import multiprocessing
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from compat.bench.connection import Connection, decode, encode
from compat.bench.row import expect
from compat.bench.usage import await_quiet
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.metadata import MetadataRequest

STALL, TIME, MEMORY = "Longest ping (ms)", "Done after (ms)", "Peak RSS (MB)"
REPLY_BUFFER_BYTES = 256 << 20
_RESET_PEAK_RSS = "5"  # See proc(5), under clear_refs.


class Bystander:
    """Sends requests to a broker, and keeps in `figures` what each did to another client."""

    def __init__(self, broker, linger_s):
        """Pings go on for `linger_s` after a reply, to catch work that the broker put off."""
        self.broker = broker
        self.figures = {}
        self._linger_s = linger_s

    def call(self, title, request):
        (reply,) = self.send(title, encode(request))
        return decode(Api.of(request), reply)[1]

    def send(self, title, frames, count=1):
        """Sends `count` requests at once, and returns their replies."""
        with Connection(self.broker, REPLY_BUFFER_BYTES) as connection, self.watching(title):
            return _exchange(connection, frames, count)

    @contextmanager
    def watching(self, title):
        """The pings come from another process, so that this one's work cannot delay them."""
        context, status = multiprocessing.get_context("fork"), Path(f"/proc/{self.broker.pid}")
        is_over, longest_s, started = context.RawValue("b"), context.RawValue("d"), context.Event()
        pinger = context.Process(target=self._ping, args=(started, is_over, longest_s))
        await_quiet(self.broker)
        (status / "clear_refs").write_text(_RESET_PEAK_RSS)
        pinger.start()
        try:
            expect(started.wait(60), True, "a first ping's reply")
            began = time.perf_counter()
            yield
            elapsed_s = time.perf_counter() - began
            time.sleep(self._linger_s)
        finally:
            is_over.value = True
            pinger.join()
        expect(pinger.exitcode, 0, "the bystander's exit status")
        peak_kib = int(re.search(r"VmHWM:\s*(\d+)", (status / "status").read_text())[1])
        self.figures[title] = {
            STALL: longest_s.value * 1e3,
            TIME: elapsed_s * 1e3,
            MEMORY: peak_kib * 1024 / 1e6,
        }

    def _ping(self, started, is_over, longest_s):
        gc.disable()
        frame = encode(MetadataRequest([]))
        with Connection(self.broker) as connection:
            connection.send(frame)
            first = bytes(connection.receive())
            started.set()
            # The clock never stops, so a stall is seen even if it begins between two pings.
            last = time.perf_counter()
            while not (is_over.value and longest_s.value):
                connection.send(frame)
                expect(connection.receive() == first, True, "the same reply to each ping")
                now = time.perf_counter()
                longest_s.value, last = max(longest_s.value, now - last), now


def _exchange(connection, frames, count):
    """Reads while it sends, because a broker stops reading from a client that takes no replies."""
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(connection.send, frames)
        replies = [bytes(connection.receive()) for _ in range(count)]
    sending.result()
    return replies
