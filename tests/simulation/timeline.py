"""What happened in a run, in order: faults, the workloads' notes and the brokers' log lines."""

import hashlib
import logging
from collections import Counter
from contextlib import contextmanager

from tests.simulation.loop import current_process

_VERBOSE_LOGGERS = "kbroker.log.compaction", "kbroker.log.journal_files"
# Rare paths, each with a part of the line that a broker logs when it takes that path.
LOGGED_PATHS = {
    "follower truncated": "cutting %s from offset",
    "replica copied anew": "is copied anew",
    "compaction removed records": "compacted %s below",
    "torn write cut": "bytes of a torn write",
    "replicas found lost": "are not as this node left them",
    "log offline": "is offline until",
    "log reopened": "%s is back",
    "partition without a leader": "has no leader",
    "broker joined again": "session has ended; it joins again",
    "store outage seen": "leaders and metadata stay as they are",
    "transaction timed out": "timed out, and is aborted",
    "replay restored bytes": "bytes of %s from the journal",
    "replay put off by a failing disk": "cannot replay the journal",
    "journal sync failed": "a sync of %s failed",
    "backup started again": "the backup starts again",
}
# Those that the simulator sees for itself. They are listed so that a summary shows their zeros.
COUNTED_PATHS = (
    "backup restored",
    "dead letter checked",
    "delayed record checked",
    "five produce requests in flight",
    "journal barrier stored",
    "journal file reused",
    "journal file set aside with its entries",
    "large batch written",
    "log cut by size",
    "metadata caught up from a snapshot",
    "metadata committed after its writer gave up",
    "metadata committed without an answer",
    "metadata write lost a race",
    "power cut in a journal write",
    "power cut in a replay",
    "power cut in the reuse of a journal file",
    "records deleted on request",
    "replay made a folder again",
    "replay made a segment again",
    "restore interrupted",
    "session expired",
    "start refused on a failing disk",
    "static member replaced and fenced",
    "transaction given up",
    "write with an unknown outcome",
)


class Timeline(logging.Handler):
    def __init__(self, loop, on_bug):
        super().__init__()
        self.lines = []
        self.counts = Counter(dict.fromkeys([*LOGGED_PATHS, *COUNTED_PATHS], 0))
        self._loop = loop
        self._on_bug = on_bug

    def note(self, text):
        if not self._loop.is_closed():  # Tasks that are discarded at the end may still speak.
            self.lines.append(f"{self._loop.time():9.4f}  {current_process().host:<8} {text}")

    def count(self, name):
        self.counts[name] += 1

    def digest(self, traffic):
        return hashlib.sha256("\n".join([*self.lines, traffic]).encode()).hexdigest()[:16]

    def emit(self, record):
        if current_process().is_crashed:  # It died in the middle of this callback.
            return
        if record.msg.startswith("compacted %s below") and record.args[-1] >= record.args[-2]:
            return  # The pass left the log no smaller.
        self.note(f"{record.levelname.lower()}: {record.getMessage()}")
        self.counts.update(name for name, part in LOGGED_PATHS.items() if part in record.msg)
        if record.exc_info:  # A broker logs a traceback only for a bug.
            self._on_bug(record.exc_info[1])
        elif record.msg.startswith("stopping: "):
            self._on_bug(record.args[0])

    @contextmanager
    def capturing_logs(self):
        logger = logging.getLogger("kbroker")
        level, propagates = logger.level, logger.propagate
        logger.setLevel(logging.INFO)
        verbose = [logging.getLogger(name) for name in _VERBOSE_LOGGERS]
        for each in verbose:
            each.setLevel(logging.DEBUG)
        logger.propagate = False
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
            logger.setLevel(level)
            for each in verbose:
                each.setLevel(logging.NOTSET)
            logger.propagate = propagates
