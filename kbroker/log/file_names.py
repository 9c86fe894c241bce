"""The names of the files in a partition's folder."""

import os
import re
from collections.abc import Iterable

LOG = ".log"
OFFSET_INDEX = ".index"
TIME_INDEX = ".timeindex"
ABORT_INDEX = ".txnindex"
KEY_INDEX = ".keyindex"
SNAPSHOT = ".snapshot"
SEGMENT_FILES = (OFFSET_INDEX, TIME_INDEX, ABORT_INDEX, LOG)
CLEANED = ".cleaned"  # Follows the name of each file of a segment that compaction is writing.

REMOVED = ".removed"  # Ends the name of a copy of bytes that were cut from a segment.
TOPIC_ID = "partition.metadata"
LEADER_EPOCHS = "leader-epoch-checkpoint"
START_OFFSET = "log-start-offset"
CLEAN_OFFSET = "cleaner-offset"
GAPS_BELOW = "copied-gaps-offset"
REPAIRED_GAPS = "repaired-gaps"
COMPACTION_MARKS = "cleaner-marks"
SWAP = "cleaner-swap"

_DIGITS = 20
_NUMBER = re.compile(r"[0-9]{20}")


def numbered(folder: str, offset: int, suffix: str) -> str:
    return os.path.join(folder, f"{offset:020d}{suffix}")


def offsets_in(names: Iterable[str], suffix: str) -> list[int]:
    named = [name for name in names if name[_DIGITS:] == suffix and _NUMBER.match(name)]
    return sorted([int(name[:_DIGITS]) for name in named]) if named else []
