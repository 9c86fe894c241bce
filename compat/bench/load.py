"""Loads on raw sockets, for rows where a stock client would be the bottleneck."""

import contextlib
import selectors
import time

from compat.bench.connection import TIMEOUT_S, Connection
from compat.bench.row import WrongAnswer, expect
from compat.bench.usage import Meter

IN_FLIGHT = 5  # The Java producer's default.


def write(broker, streams, batches, first=0, leaders=None):
    """Write `batches` of each stream, each on its own connection, and return the Meter.

    In a cluster, `leaders` has the node that takes each stream.
    """
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        writers = [
            _Writer(stack.enter_context(Connection(leader)), stream, first, batches)
            for leader, stream in zip(leaders or [broker] * len(streams), streams, strict=True)
        ]
        with Meter(broker) as meter:
            for writer in writers:
                selector.register(writer.connection.socket, selectors.EVENT_READ, writer)
                writer.fill_window()
            while selector.get_map():
                ready = selector.select(TIMEOUT_S)
                if not ready:
                    raise WrongAnswer(f"no reply in {TIMEOUT_S} s")
                for key, _ in ready:
                    if key.data.advance():
                        selector.unregister(key.fileobj)
    # Decoding a reply can cost more than serving it, so that waits until the clock has stopped.
    for writer in writers:
        for number, reply in enumerate(writer.replies, start=first):
            writer.stream.check_produced(number, reply)
    return meter


def converse(broker, talks):
    """Each talk is a generator with a connection of its own, which yields a frame and is sent the
    reply. Returns the Meter."""
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        pairs = [(stack.enter_context(Connection(broker)), talk) for talk in talks]
        with Meter(broker) as meter:
            for connection, talk in pairs:
                selector.register(connection.socket, selectors.EVENT_READ, (connection, talk))
                connection.send(next(talk))
            while selector.get_map():
                expect(bool(ready := selector.select(TIMEOUT_S)), True, "a reply")
                for key, _ in ready:
                    connection, talk = key.data
                    try:
                        connection.send(talk.send(bytes(connection.receive())))
                    except StopIteration:
                        selector.unregister(key.fileobj)
    return meter


def saying(frames, replies):
    for frame in frames:
        replies.append((yield frame))


def read(broker, stream, batches):
    """Read a partition from its start, and check that it holds exactly what was written."""
    with Connection(broker) as connection:
        done = 0
        while done < batches:
            connection.send(stream.fetch_frame(done))
            done += stream.check_fetched(done, connection.receive())
    expect(done, batches, "the number of batches read")


def relay(broker, stream, records, pause_s, first=0):
    """Pass records one at a time to a waiting consumer. Returns the seconds that each took."""
    delays_s = []
    with Connection(broker) as producer, Connection(broker) as consumer:
        for number in range(first, first + records):
            frame = stream.produce_frames(number, 1)
            consumer.send(stream.fetch_frame(number))
            # No reply says that a fetch is parked; the pause gives the broker time to park it.
            time.sleep(pause_s)
            sent = time.perf_counter()
            producer.send(frame)
            fetched = consumer.receive()
            delays_s.append(time.perf_counter() - sent)
            stream.check_produced(number, producer.receive())
            expect(stream.check_fetched(number, fetched), 1, "the number of batches relayed")
    return delays_s


class _Writer:
    def __init__(self, connection, stream, first, batches):
        self.connection = connection
        self.stream = stream
        self.replies = []
        self._first = first
        self._batches = batches
        self._sent = 0

    def advance(self):
        """Take the replies that are there and send as many requests. True when all are in."""
        self.replies += self.connection.receive_some()
        self.fill_window()
        return len(self.replies) >= self._batches

    def fill_window(self):
        if count := min(len(self.replies) + IN_FLIGHT, self._batches) - self._sent:
            self.connection.send(self.stream.produce_frames(self._first + self._sent, count))
            self._sent += count
