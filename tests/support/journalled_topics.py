"""A broker on a simulated disk whose journal is in use, with topics of one partition each."""

import json

from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until

JOURNAL_BYTES = 128 * 1024


class JournalledTopics(StoredTopic):
    def __init__(self, folder, configs=None, journal_bytes=4 * 1024 * 1024):
        folder.mkdir(exist_ok=True)
        super().__init__(folder, configs)
        self.settings["log.journal.bytes"] = str(journal_bytes)

    def __enter__(self):
        super().__enter__()
        for name in "first", "u":
            requests.create_topic(self.wire, name)
        self.await_journal()
        self._syncs_at_start = self.disk.count("sync", ".log")
        return self

    @property
    def has_synced_a_segment(self):
        """Since the journal became ready, and before any power cut."""
        return self.disk.count("sync", ".log") > self._syncs_at_start

    @property
    def data_dir(self):
        return self.disk.root / "data"

    @property
    def format(self):
        return json.loads((self.data_dir / "kbroker.json").read_text())["format"]

    @property
    def journal_files(self):
        return sorted(self.data_dir.glob("journal/*.journal"))

    def await_journal(self):
        """The first write asks for the journal, and does not wait for it."""
        assert self.put("first", b"") == Error.NONE
        wait_until(lambda: self.node.node.replicas.logs.journal.is_ready)

    def settle(self):
        wait_until(lambda: not self.disk.threads.is_busy)

    def put(self, name, value, key=None):
        batch = build_batch([Record(key, value, self.now_ms)])
        self.wire.send(requests.produce_request(name, batch), requests.PRODUCE_VERSION)
        return self.receive().error_code

    def values_of(self, name):
        return [record.value for record in requests.read_all(self.wire, name)]

    def crash(self, survival=lambda path: 0):
        """Cuts the power, and starts nothing."""
        self.kill()
        self.disk = self.disk.after_power_cut(next(self._roots), survival)
