"""How far compaction has changed a log, here or on the replica that the log was copied from.

The marks are stored before the change that they describe, so a crash can only leave them too high.
That costs a needless copy at worst.
"""

import logging
import os
from typing import NamedTuple

from kbroker.log import file_names
from kbroker.system.disk import Disk

logger = logging.getLogger(__name__)

_MAX_FILE_BYTES = 64


class CompactionMarks(NamedTuple):
    # A tombstone or a marker below it may be gone, so a replica that ends below it cannot resume.
    removed_below: int = 0
    # A record below it may have replaced an earlier one, so the log cannot be truncated below it.
    compacted_below: int = 0

    def raised_to(self, other: "CompactionMarks") -> "CompactionMarks":
        return CompactionMarks(*map(max, self, other))


def write_marks(disk: Disk, folder: str, marks: CompactionMarks) -> None:
    """Blocks."""
    disk.replace(os.path.join(folder, file_names.COMPACTION_MARKS), b"%d %d\n" % marks)


def read_marks(disk: Disk, folder: str, clean_offset: int, end_offset: int) -> CompactionMarks:
    path = os.path.join(folder, file_names.COMPACTION_MARKS)
    content = disk.read(path)
    try:
        removed_below, compacted_below = (
            (0, 0) if content is None else map(int, content[:_MAX_FILE_BYTES].split())
        )
    except ValueError:
        logger.warning("%s is damaged, so the whole log is taken as compacted", path)
        return CompactionMarks(end_offset, end_offset)
    if clean_offset > compacted_below:  # Release 0.1.0 compacted it, and kept no marks.
        return CompactionMarks(clean_offset, clean_offset)
    return CompactionMarks(removed_below, compacted_below)
