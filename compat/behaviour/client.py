"""What a scenario is given: connections to one broker, unique names, and ways to wait."""

import sys
import time
from contextlib import contextmanager
from pathlib import Path

from compat.behaviour.connection import Connection
from compat.behaviour.normalise import Normaliser
from compat.behaviour.transcript import Step, Transcript
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from tests.support.requests import LATEST, create_topic, list_offset

_POLL_S = 0.01
_SCENARIOS = str(Path(__file__).parent / "scenarios")


class Client(Connection):
    """It is also the scenario's first connection."""

    def __init__(self, address, prefix, time_ms, timeout_s):
        super().__init__(self, "compat")
        self.address = address
        self.timeout_s = timeout_s
        # For records: some minutes ago, and the same against both brokers.
        self.time_ms = time_ms
        self.transcript = Transcript()
        self._prefix = prefix
        self._names = []
        self._connections = [self]
        self._normaliser = Normaliser()
        self._is_recording = True
        self._block = None

    def connect(self, client_id="compat", source=None):
        self._connections.append(Connection(self, client_id, source))
        return self._connections[-1]

    def name(self, hint="n"):
        """A new name for a topic or group: the same against both brokers, and unique to the run."""
        self._names.append(f"{self._prefix}-{len(self._names)}-{hint}")
        return self._names[-1]

    def owns(self, name):
        return name.startswith(f"{self._prefix}-")

    def topic(self, partitions=1, configs=None):
        """Creates a topic, and returns its name once it is served."""
        name = self.name("topic")
        with self.unrecorded():
            topic_id = create_topic(self, name, partitions, configs)
        self._normaliser.plain(topic_id, "topic_id")  # Numbers it before any reply can.
        self.await_topic(name, partitions)
        return name

    def topic_id(self, name):
        with self.unrecorded():
            request = MetadataRequest([WantedTopic(name=name)], allow_auto_topic_creation=False)
            return self.call(request).topics[0].topic_id

    def await_topic(self, name, partitions=1):
        for index in range(partitions):
            self.until(lambda index=index: not list_offset(self, name, LATEST, index).error_code)

    def until(self, condition):
        """Polls without recording, and returns the first true value. Then ask again, on record."""
        deadline = time.monotonic() + self.timeout_s
        with self.unrecorded():
            while not (value := condition()):
                assert time.monotonic() < deadline, "the condition did not come to hold"
                time.sleep(_POLL_S)
        return value

    def note(self, label, value):
        """Records a reply, or any other fact that both brokers must agree on."""
        if self._is_recording:
            step = Step(f"{_scenario_lines()} {label}", self._normaliser.plain(value), self._block)
            self.transcript.steps.append(step)

    @contextmanager
    def unrecorded(self):
        """For setting up and for polling, whose number of requests is chance."""
        before, self._is_recording = self._is_recording, False
        try:
            yield
        finally:
            self._is_recording = before

    @contextmanager
    def differs(self, difference, *, when=True):
        """The replies in this block must differ from Kafka's, and only as `difference` says."""
        if when:
            self._block = len(self.transcript.blocks)
            self.transcript.blocks.append(difference)
        try:
            yield
        finally:
            self._block = None

    def clean_up(self):
        for connection in self._connections:
            connection.close()
        if self._names:
            last = self.connect()
            with self.unrecorded():
                last.call(DeleteTopicsRequest(topic_names=self._names, timeout_ms=30_000), 5)
            last.close()


def _scenario_lines():
    """Where in the scenarios the caller is, as `fetch.py:40>12`."""
    frame, name, lines = sys._getframe(), "", []
    while frame:
        if frame.f_code.co_filename.startswith(_SCENARIOS):
            name = Path(frame.f_code.co_filename).name
            lines.insert(0, str(frame.f_lineno))
        frame = frame.f_back
    return f"{name}:{'>'.join(lines)}"
