"""The two names that a partition's folder can have.

The plain name is Kafka's, `TOPIC-P`. A file system that ignores case takes `orders-0` and
`Orders-0` for one folder, so there the later topic gets a hashed name, `TOPIC+HASH-P`. No topic's
name has a plus sign, and the hash tells the spellings apart.
"""

import re
from collections.abc import Iterable
from hashlib import sha256

HASH_MARK = "+"
PARTITION_FOLDER = re.compile(r"[\w.-]+(\+[0-9a-f]{16})?-[0-9]+", re.ASCII)
# A file's name has at most 255 bytes, and the hash and a partition's index take 23.
_MAX_TOPIC_CHARS = 232


def plain_name(topic: str, index: int) -> str:
    return f"{topic}-{index}"


def hashed_name(topic: str, index: int) -> str:
    return plain_name(_with_hash(topic), index)


def partition_named(folder_name: str, topics: Iterable[str] = ()) -> tuple[str, int]:
    """A hashed name has only the start of a very long topic's, which is looked for in `topics`.
    If it is not there, the returned name keeps its `HASH_MARK`."""
    stem, _, index = folder_name.rpartition("-")
    start, mark, _ = stem.partition(HASH_MARK)
    if mark and _with_hash(start) != stem:
        candidates = (topic for topic in topics if topic.startswith(start))
        start = next((topic for topic in candidates if _with_hash(topic) == stem), stem)
    return start, int(index)


def _with_hash(topic: str) -> str:
    return f"{topic[:_MAX_TOPIC_CHARS]}{HASH_MARK}{sha256(topic.encode()).hexdigest()[:16]}"
