"""The names of recently deleted topics, whose producers may continue in a topic of the same name.

Each name is stored as a `ConfigRecord`. Release 0.1.0 keeps such a record, in its snapshots too,
and never looks at it.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.records import ConfigRecord, MetadataRecord
from kbroker.protocol.resources import DELETED_TOPIC
from kbroker.system.bulk import sort_in_steps
from kbroker.system.ids import id_text, parse_id
from kbroker.system.steps import Steps

MAX_DELETED_NAMES = 10_000
_ID, _TIME = "id", "deleted.ms"


class DeletedTopic(NamedTuple):
    topic_id: bytes
    deleted_ms: int


def last_deletion(image: MetadataImage, name: str) -> DeletedTopic | None:
    entry = image.configs_of(DELETED_TOPIC, name)
    return DeletedTopic(parse_id(entry[_ID]), int(entry[_TIME])) if entry else None


def note_deletions(
    image: MetadataImage, deleted: Sequence[TopicImage], now_ms: int, expired_ms: int
) -> Steps[list[MetadataRecord]]:
    """The records also remove names deleted up to `expired_ms`, and the oldest over the limit."""
    if not deleted:
        return []
    records: dict[str, MetadataRecord] = {}
    for topic in deleted[:MAX_DELETED_NAMES]:
        entry = {_ID: id_text(topic.id), _TIME: str(now_ms)}
        records[topic.name] = ConfigRecord(DELETED_TOPIC, topic.name, entry)
        yield None
    others = []
    for (kind, name), entry in image.other_configs.items():
        if kind == DELETED_TOPIC and name not in records:
            others.append((int(entry[_TIME]), name))
        yield None
    excess = len(records) + len(others) - MAX_DELETED_NAMES
    for place, (deleted_ms, name) in enumerate((yield from sort_in_steps(others, itemgetter(0)))):
        if place >= excess and deleted_ms > expired_ms:
            break
        records[name] = ConfigRecord(DELETED_TOPIC, name, {})
        yield None
    return list(records.values())
