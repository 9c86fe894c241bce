"""A schema as the registry holds it, and its place in a subject."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from kbroker.extensions.registry.data_contracts import hashed_parts, read_metadata, read_rule_set
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import Json, checked, integer, optional, without_empty

LATEST = -1


class Reference(NamedTuple):
    name: str
    subject: str
    version: int


class SchemaContent(NamedTuple):
    """All that an id stands for."""

    type: str  # Another registry may have stored a type that this one cannot parse.
    text: str
    references: tuple[Reference, ...] = ()
    metadata: Json | None = None
    rule_set: Json | None = None

    @staticmethod
    def read(fields: Json) -> "SchemaContent":
        references = optional(fields, "references", list) or ()
        return SchemaContent(
            optional(fields, "schemaType", str) or "AVRO",
            optional(fields, "schema", str) or "",
            tuple(_reference(checked(each, dict, "references[]")) for each in references),
            read_metadata(fields),
            read_rule_set(fields),
        )

    def fields(self) -> Json:
        return without_empty(
            {
                "schemaType": self.type,
                "references": [each._asdict() for each in self.references],
                "metadata": self.metadata,
                "ruleSet": self.rule_set,
                "schema": self.text,
            }
        )

    def shown(self) -> Json:
        """The fields of a reply, where no type means Avro."""
        fields = self.fields()
        if self.type == "AVRO":
            del fields["schemaType"]
        return fields

    def guid(self) -> str:
        """Confluent's MD5. Different contents can share one, so it never proves equality."""
        digest = hashlib.md5(self.text.encode(errors="replace"), usedforsecurity=False)
        for name, subject, version in self.references:
            digest.update((name + subject).encode(errors="replace"))
            digest.update(version.to_bytes(4, signed=True))
        for contract in (self.metadata, self.rule_set):
            if contract is not None:
                digest.update(b"\x01" + "".join(hashed_parts(contract)).encode(errors="replace"))
        return str(UUID(bytes=digest.digest()))


def _reference(fields: Json) -> Reference:
    name, subject = optional(fields, "name", str), optional(fields, "subject", str)
    version = integer(fields, "version")
    if name is None or subject is None or version is None:
        raise RegistryError(42201, "Invalid reference: it needs a name, a subject and a version")
    return Reference(name, subject, version)


@dataclass(slots=True)
class SchemaVersion:
    subject: str
    version: int
    id: int
    guid: str
    content: SchemaContent
    is_deleted: bool = False
    # Digests of the texts that mean the same, once a lookup has had to parse the schema.
    spellings: tuple[bytes, ...] | None = field(default=None, compare=False)
    # The reply to a lookup by id, once it has been made.
    reply: bytes | None = field(default=None, compare=False)

    def fields(self) -> Json:
        place = {"subject": self.subject, "version": self.version, "id": self.id}
        deleted = {"deleted": True} if self.is_deleted else {}
        return {**place, "guid": self.guid, **self.content.shown(), **deleted}
