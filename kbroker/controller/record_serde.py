"""The stored form of metadata records: JSON, in the local store, in etcd and in backups.

The stored names are fixed for good. A class may be renamed freely; a field that is renamed needs
its stored name in `STORED_FIELDS`.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import MISSING, fields
from typing import Any

from kbroker.controller import records as types
from kbroker.controller.records import MetadataRecord
from kbroker.system.steps import Steps

STORED_TYPES: dict[type[MetadataRecord], str] = {
    types.ClusterRecord: "ClusterCreated",
    types.FeatureLevelRecord: "MetadataVersionSet",
    types.RegisterBrokerRecord: "BrokerRegistered",
    types.FenceBrokerRecord: "BrokerFenced",
    types.UnregisterBrokerRecord: "BrokerUnregistered",
    types.ActiveControllerRecord: "ControllerElected",
    types.WorkersRecord: "WorkersSet",
    types.LeaderEpochBumpRecord: "LeadershipRenewed",
    types.TopicRecord: "TopicCreated",
    types.PartitionRecord: "PartitionSet",
    types.RemoveTopicRecord: "TopicDeleted",
    types.ConfigRecord: "ConfigsSet",
    types.ProducerIdsRecord: "ProducerIdsReserved",
    types.AccessControlEntryRecord: "AclSet",
    types.UserScramCredentialRecord: "CredentialSet",
    types.ClientQuotaRecord: "QuotasSet",
}
STORED_FIELDS = {  # Any other field is stored under its own name.
    "adding_replicas": "adding",
    "removing_replicas": "removing",
    "elr": "eligible",
    "last_known_elr": "doubtful",
    "next_producer_id": "next_id",
    "acl": "rule",
}
_FIELDS = {cls: {STORED_FIELDS.get(f.name, f.name): f for f in fields(cls)} for cls in STORED_TYPES}
_TYPES = {name: cls for cls, name in STORED_TYPES.items()}
_RECORDS_PER_STEP = 32
_ENCODER = json.JSONEncoder(separators=(",", ":"))
_DECODER = json.JSONDecoder()
_START = re.compile(r"\s*\[\s*(\]\s*\Z)?")
_SEPARATOR = re.compile(r"\s*(?:,\s*|(\])\s*\Z)")


def to_json(record: MetadataRecord) -> dict[str, Any]:
    """Optional fields are left out while they are empty."""
    content = {"type": STORED_TYPES[type(record)]}
    for name, field in _FIELDS[type(record)].items():
        value = getattr(record, field.name)
        if value or field.default is field.default_factory is MISSING:
            content[name] = value
    return content


def from_json(content: dict[str, Any]) -> MetadataRecord:
    """Raises KeyError or TypeError for a record that this release does not know."""
    known = _FIELDS[cls := _TYPES[content["type"]]]
    return cls(**{known[name].name: value for name, value in content.items() if name != "type"})


def encode_records(records: Sequence[MetadataRecord]) -> Steps[bytes]:
    """A JSON list, built in steps because an entry may have a record for every partition."""
    text = bytearray(b"[")
    for start in range(0, len(records), _RECORDS_PER_STEP):
        content = [to_json(record) for record in records[start : start + _RECORDS_PER_STEP]]
        text += (b"," if start else b"") + _ENCODER.encode(content)[1:-1].encode()
        yield None
    text += b"]"
    return bytes(text)


def decode_records(text: str) -> Steps[list[MetadataRecord]]:
    """Raises ValueError, or as `from_json` does."""
    records: list[MetadataRecord] = []
    found = _START.match(text)
    while found and not found[1]:
        content, end = _DECODER.raw_decode(text, found.end())
        records.append(from_json(content))
        found = _SEPARATOR.match(text, end)
        yield None
    if not found:
        raise ValueError("the text is not a list of records")
    return records
