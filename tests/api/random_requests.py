"""Well-formed requests, built from the declarations, whose fields take usual and extreme values."""

import math
import struct

from kbroker.config.topic import TopicConfig
from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.protocol.batch import HEADER_BYTES, read_header, seal
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.schema import NO_UUID, fields_of

TOPICS = ["a", "b", "c"]
_ODD_TEXT = ["", "\0", "..", "é😀", "x" * 249, "x" * 32767, "😀" * 8191, OFFSETS_TOPIC]
_ODD_VALUES = ["-1", "0", "1", str(2**63 - 1), "9" * 5000, "NaN", "compact", "gzip", "strict"]
# Values that get a request past its first checks.
_USUAL = {
    "acks": [-1, 1],
    "session_timeout_ms": [6000],
    "protocol_type": ["consumer"],
    "num_partitions": [1, 2],
    "replication_factor": [1],
    "session_epoch": [-1],
    "replica_id": [-1],
    "current_leader_epoch": [-1],
    "generation_id_or_member_epoch": [-1, 1],
    "timestamp": [-3, -2, -1, 0, 1000],
    "value": _ODD_VALUES,
}
_BATCH_FIELDS = {
    "attributes": "h",
    "last_offset_delta": "i",
    "base_timestamp": "q",
    "max_timestamp": "q",
    "producer_id": "q",
    "producer_epoch": "h",
    "base_sequence": "i",
    "record_count": "i",
}


class RandomRequests:
    def __init__(self, rng):
        self.rng = rng
        self.topic_ids = [NO_UUID]
        self.member_ids = [""]

    def build(self, cls, version):
        values = {}
        for field in fields_of(cls):
            is_null = version in field.nullable and self.rng.random() < 0.3
            if version in field.versions:
                name = (
                    "config"
                    if (cls.__name__, field.name) == ("NewTopicConfig", "name")
                    else field.name
                )
                values[field.name] = None if is_null else self._value(field.type, name, version)
        return cls(**values)

    def _value(self, kind, name, version):
        rng = self.rng
        is_odd = rng.random() < 0.12
        if kind.cls:
            return self.build(kind.cls, version)
        if kind.item:
            count = rng.choice([0, 0, 1] if name in ("assignments", "configs") else [0, 1, 1, 1, 2])
            items = [self._value(kind.item, name, version) for _ in range(count)]
            return items * 3 if is_odd else items
        if kind.format == "d":
            return rng.choice([math.nan, math.inf, -1.0, 0.0, 0.5, 1e300] if is_odd else [1e9])
        if name in _USUAL and not is_odd:
            return rng.choice(_USUAL[name])
        if kind.kind == "string":
            usual = {"member_id": ["", *self.member_ids[-2:]], "config": list(TopicConfig.declared)}
            return rng.choice(_ODD_TEXT if is_odd else usual.get(name, TOPICS))
        if kind.kind == "records":
            return rng.randbytes(rng.choice([0, 20, 80])) if is_odd else self._batch()
        if kind.kind == "bytes":
            return bytes(rng.choice([0, 5, 70_000]))
        if kind.format == "16s":
            return rng.randbytes(16) if is_odd else rng.choice([NO_UUID, *self.topic_ids[-3:]])
        return self._extreme(kind.format) if is_odd else rng.choice([0, 0, 1])

    def _extreme(self, code):
        limit = 2 ** (8 * struct.calcsize(code) - 1)
        return self.rng.choice([-limit, -2, -1, 0, 1, 2, 8, limit - 1])

    def _batch(self):
        rng = self.rng
        records = [Record(rng.choice([None, b"k"]), b"v", rng.choice([-1, 0, 1000]))] * 2
        batch = build_batch(records, attributes=rng.randrange(5))
        names = rng.sample(list(_BATCH_FIELDS), rng.randrange(4))
        header = read_header(batch)._replace(**{n: self._extreme(_BATCH_FIELDS[n]) for n in names})
        return seal(header, batch[HEADER_BYTES:])
