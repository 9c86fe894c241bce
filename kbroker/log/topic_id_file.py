"""Kafka's `partition.metadata` (KIP-516), which tells apart topics that had the same name."""

import os
import re
from contextlib import closing

from kbroker.log import file_names
from kbroker.system.disk import Disk
from kbroker.system.ids import id_text, parse_id

_CONTENT = re.compile(rb"version: 0\s+topic_id: ([\w-]{22})\s*")


def write_topic_id(disk: Disk, folder: str, topic_id: bytes) -> None:
    """Does not sync; the log's first sync does."""
    with closing(disk.open(os.path.join(folder, file_names.TOPIC_ID), create=True)) as file:
        file.truncate(0)
        file.write(0, f"version: 0\ntopic_id: {id_text(topic_id)}".encode())


def read_topic_id(disk: Disk, folder: str) -> bytes | None:
    """Returns None if the file is absent or torn."""
    match = _CONTENT.fullmatch(disk.read(os.path.join(folder, file_names.TOPIC_ID)) or b"")
    return parse_id(match[1].decode()) if match else None
