"""The records of `_schemas`, as Confluent's registry writes them.

The topic is compacted, so a key has the very bytes that Confluent's would have.
"""

import base64
import json
import re
from enum import StrEnum
from typing import NamedTuple
from uuid import UUID

from kbroker.extensions.registry.data_contracts import read_metadata, read_rule_set
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import Json, checked, integer, optional, without_empty
from kbroker.extensions.registry.versions import SchemaContent, SchemaVersion

Record = tuple[bytes, bytes | None]

HIGHEST_ID = "highestId"
_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)
_ESCAPED_BY_JACKSON = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")
_CONFIG_FIELDS: dict[str, type] = {
    "alias": str,
    "aliasForDeks": str,
    "normalize": bool,
    "validateFields": bool,
    "validateNewSchemas": bool,
    "validateRules": bool,
    "compatibilityLevel": str,
    "compatibilityPolicy": str,
    "compatibilityGroup": str,
}


class KeyType(StrEnum):
    SCHEMA = "SCHEMA"
    CONFIG = "CONFIG"
    MODE = "MODE"
    DELETE_SUBJECT = "DELETE_SUBJECT"
    CLEAR_SUBJECT = "CLEAR_SUBJECT"
    CONTEXT = "CONTEXT"
    NOOP = "NOOP"


class Key(NamedTuple):
    type: KeyType
    subject: str | None = None  # None for the whole registry. A CONTEXT key has its context here.
    version: int = 0

    @staticmethod
    def read(data: bytes) -> "Key | None":
        """Returns None for a type of record that this registry has no use for."""
        fields = checked(json.loads(data), dict, "key")
        if (name := optional(fields, "keytype", str) or "") not in KeyType.__members__:
            return None
        key_type = KeyType(name)
        subject = optional(fields, "context" if key_type is KeyType.CONTEXT else "subject", str)
        version = integer(fields, "version") if key_type is KeyType.SCHEMA else None
        return Key(key_type, subject or None, version or 0)

    def encode(self) -> bytes:
        if self.type is KeyType.SCHEMA:
            fields = {"subject": self.subject, "version": self.version, "magic": 1}
        elif self.type is KeyType.CONTEXT:
            fields = {"tenant": "default", "context": self.subject, "magic": 0}
        else:
            fields = {"subject": self.subject, "magic": 0}
        return _encode(without_empty({"keytype": self.type, **fields}))


def _encode(fields: Json) -> bytes:
    text = _ENCODER.encode(fields)
    return (text if text.isascii() else _ESCAPED_BY_JACKSON.sub(_escaped, text)).encode()


def _escaped(character: re.Match[str]) -> str:
    units = character[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).upper()
    return "".join(f"\\u{unit}" for unit in units.split())


def read_version(key: Key, value: Json) -> SchemaVersion:
    content, schema_id = SchemaContent.read(value), integer(value, "id")
    if schema_id is None or schema_id < 0 or key.version < 1 or not content.text:
        raise RegistryError(50001, "a schema's record needs an id, a version and a schema")
    if md5 := optional(value, "md5", str):  # It covers metadata that Confluent has encrypted.
        guid = str(UUID(bytes=base64.b64decode(md5)))
    else:
        guid = str(UUID(stated)) if (stated := optional(value, "guid", str)) else content.guid()
    is_deleted = bool(optional(value, "deleted", bool))
    return SchemaVersion(key.subject or "", key.version, schema_id, guid, content, is_deleted)


def read_config(value: Json) -> Json:
    return without_empty(
        {
            **{name: optional(value, name, kind) for name, kind in _CONFIG_FIELDS.items()},
            **{n: read_metadata(value, n) for n in ("defaultMetadata", "overrideMetadata")},
            **{n: read_rule_set(value, n) for n in ("defaultRuleSet", "overrideRuleSet")},
        }
    )


def schema_record(version: SchemaVersion) -> Record:
    value: Json = {"subject": version.subject, "version": version.version, "id": version.id}
    if version.guid != version.content.guid():
        value["md5"] = base64.b64encode(UUID(version.guid).bytes).decode()
    value |= {**version.content.fields(), "deleted": version.is_deleted}
    return Key(KeyType.SCHEMA, version.subject, version.version).encode(), _encode(value)


def subject_record(key_type: KeyType, subject: str | None, value: Json) -> Record:
    return Key(key_type, subject).encode(), _encode(without_empty({"subject": subject, **value}))


def context_record(context: str) -> Record:
    return Key(KeyType.CONTEXT, context).encode(), _encode(
        {"tenant": "default", "context": context}
    )


def highest_id_record(context: str, highest_id: int) -> Record:
    """It outlives the schema that had the id. Other registries skip the value of a NOOP."""
    return Key(KeyType.NOOP, f":{context}:").encode(), _encode({HIGHEST_ID: highest_id})
