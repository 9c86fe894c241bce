"""Decides which of a Delta table's files to merge and to remove. It does no I/O."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import accumulate

KEEP_HISTORY_S = 600
TARGET_FILE_BYTES = 128 * 2**20
MIN_FILES_TO_MERGE = 10
_SMALL_FILE_BYTES = TARGET_FILE_BYTES // 4
# A merge must make a file this many times larger than any that goes into it, so that the number
# of times that a row is rewritten grows only with the logarithm of the table's size.
_MIN_GROWTH = 4
_VERSIONED = re.compile(r"(\d{20})\.(json|crc|checkpoint\.parquet|checkpoint\..+)")


def retention_properties(keep_s: float = KEEP_HISTORY_S) -> dict[str, str]:
    names = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"
    return dict.fromkeys(names, f"interval {math.ceil(keep_s)} seconds")


def merge_below(sizes: Iterable[int]) -> int | None:
    """The size below which the table's files should be merged now, if any should."""
    small = sorted(size for size in sizes if size < _SMALL_FILE_BYTES)
    limits = [
        size + 1
        for count, (size, total) in enumerate(zip(small, accumulate(small), strict=True), 1)
        if count >= MIN_FILES_TO_MERGE and total >= _MIN_GROWTH * size
    ]
    return max(limits, default=None)


class LogListing:
    """The files of `_delta_log`, given as their names and modification times."""

    def __init__(self, times_s: Mapping[str, float]) -> None:
        self._times_s = times_s
        matches = filter(None, map(_VERSIONED.fullmatch, times_s))
        self._files = {match[0]: (int(match[1]), match[2]) for match in matches}

    def expired(self, cutoff_s: float) -> list[str]:
        """The files that no version needs which was current at the cutoff or later, oldest first.
        A version is read from the last checkpoint at or before it, and the commits since."""
        first_kept = max(
            (
                version
                for name, (version, kind) in self._files.items()
                if kind == "checkpoint.parquet" and self._times_s[name] < cutoff_s
            ),
            default=0,
        )
        return sorted(name for name, (version, _) in self._files.items() if version < first_kept)

    def old_checksums(self) -> list[str]:
        """Delta's summary of each version, which is optional and only speeds up the next commit."""
        return sorted(name for name, (_, kind) in self._files.items() if kind == "crc")[:-1]

    def is_vacuum_due(self, cutoff_s: float, *, has_unused_files: bool) -> bool:
        """A vacuum costs several Spark jobs, so it waits until a checkpoint has expired, or until
        the table has been unchanged for so long that every unused file can go. It follows from the
        files alone, as a job that cron starts remembers nothing."""
        commits_s = [
            self._times_s[name] for name, (_, kind) in self._files.items() if kind == "json"
        ]
        is_idle = max(commits_s, default=cutoff_s) < cutoff_s
        return has_unused_files and (is_idle or bool(self.expired(cutoff_s)))
