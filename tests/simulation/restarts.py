"""Compares each replica after a start with what it was when the process before ended.

The other replicas hide most of what one node loses or brings back, so clients seldom see it.
"""

from typing import NamedTuple

from kbroker.replication.partition_role import Role


class _Replica(NamedTuple):
    topic_id: bytes
    safe_offset: int
    segments: dict[str, bytes]  # By path: those that no compaction can have changed.


class RestartCheck:
    def __init__(self, volume):
        self._volume = volume
        self._replicas = {}  # By folder.

    def note_end(self, partitions):
        """Call before a power cut changes the volume."""
        self._replicas = {
            each.log.folder: self._describe(each.storage)
            for each in partitions
            if each.role is not Role.TRUNCATING
        }

    def note_change(self, operation, path):
        if operation == "rename":  # A start may remove a replica, and die before its check.
            self._replicas.pop(path, None)

    def forget(self):
        self._replicas = {}

    def faults(self, partitions):
        replicas, self._replicas = self._replicas, {}
        for partition in partitions:
            log, before = partition.log, replicas.get(partition.log.folder)
            if partition.has_lost_records:
                yield f"{log.folder} is damaged"
            if not before or before.topic_id != log.topic_id or partition.has_failed:
                continue
            if log.end_offset < before.safe_offset:
                yield f"{log.folder} ends at {log.end_offset}, but {before.safe_offset} was safe"
            for segment in log.segments:
                content = before.segments.get(segment.path)
                if content is not None and not content.startswith(segment.read(0, segment.size)):
                    yield f"{segment.path} has bytes that it did not have before"

    def _describe(self, storage):
        log, segments = storage.log, {}
        for segment in log.segments_from(storage.recovery_point):
            inode = self._volume.look_up(segment.path)
            if inode and not inode.has_failed_a_sync:
                segments[segment.path] = bytes(inode.live)
        safe_offset = min(storage.safe_offset, storage.recoverable_offset)
        return _Replica(log.topic_id, safe_offset, segments)
