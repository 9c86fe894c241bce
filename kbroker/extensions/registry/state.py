"""What the records of `_schemas` add up to. Only `apply` changes it, and it parses no schema."""

import json
import logging
from collections.abc import Iterator
from typing import TypeVar
from uuid import UUID

from kbroker.extensions.registry import records, references, subjects
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import Json, checked, integer
from kbroker.extensions.registry.records import Key, KeyType, Record
from kbroker.extensions.registry.scoped_settings import ScopedSettings
from kbroker.extensions.registry.subjects import DEFAULT_CONTEXT
from kbroker.extensions.registry.versions import LATEST, SchemaContent, SchemaVersion
from kbroker.schemas.framing import SchemaId
from kbroker.schemas.schema import SchemaSource

log = logging.getLogger(__name__)

K = TypeVar("K")
_BySubject = dict[str, dict[int, SchemaVersion]]


class RegistryState:
    def __init__(self) -> None:
        self.settings = ScopedSettings()
        self.contexts: set[str] = set()  # All but the default one.
        self._versions: _BySubject = {}
        self._by_id: dict[tuple[str, int], _BySubject] = {}
        self._by_guid: dict[str, _BySubject] = {}
        self._referrers: dict[tuple[str, int], _BySubject] = {}
        self._highest_ids: dict[str, int] = {}
        # Compaction keeps a record until one with the same bytes as its key follows. So a deletion
        # must cover the keys that other registries spelled differently, and the versions that
        # CLEAR_SUBJECT removed without a tombstone.
        self._other_spellings: dict[Key, set[bytes]] = {}
        self._cleared: dict[str, set[int]] = {}

    def apply(self, key: bytes | None, value: bytes | None) -> None:
        try:
            if key is None or (parsed := Key.read(key)) is None:
                return
            if value and key != parsed.encode():
                self._other_spellings.setdefault(parsed, set()).add(key)
            elif not value and parsed in self._other_spellings:
                self._other_spellings[parsed].discard(key)
            self._apply(parsed, checked(json.loads(value), dict, "value") if value else None)
        except (ValueError, RecursionError, RegistryError) as error:
            log.warning("Skipping the schema registry's record %.200r: %.200r", key, str(error))

    def _apply(self, key: Key, value: Json | None) -> None:
        subject = key.subject or ""
        match key.type:
            case KeyType.SCHEMA if value is None:
                self._remove(subject, key.version)
            case KeyType.SCHEMA if value is not None:
                self._add(records.read_version(key, value))
            case KeyType.CONFIG:
                self.settings.set_config(key.subject, value)
            case KeyType.MODE:
                self.settings.set_mode(key.subject, value)
            case KeyType.CONTEXT if value is None:
                self.contexts.discard(subject)
            case KeyType.CONTEXT if subject not in ("", DEFAULT_CONTEXT):
                self.contexts.add(subject)
            case KeyType.DELETE_SUBJECT if value is not None:
                last = integer(value, "version") or 0
                for version in self._versions.get(subject, {}).values():
                    version.is_deleted |= version.version <= last
            case KeyType.CLEAR_SUBJECT if value is not None:
                for version in self.versions_within(key.subject):
                    if version.is_deleted:
                        self._remove(version.subject, version.version)
                        self._cleared.setdefault(version.subject, set()).add(version.version)
            case KeyType.NOOP if value is not None:
                highest = integer(value, records.HIGHEST_ID) or 0
                self._note_id(subjects.context_of(subject), highest)

    def _note_id(self, context: str, schema_id: int) -> None:
        self._highest_ids[context] = max(schema_id, self.highest_id(context))

    def _add(self, new: SchemaVersion) -> None:
        context = subjects.context_of(new.subject)
        self._note_id(context, new.id)
        for other in self.holders(new.id, context):
            if (other.subject, other.version) != (new.subject, new.version):
                if _differs(other.content.text, new.content.text):
                    raise RegistryError(50001, f"the id {new.id} belongs to another schema")
                break
        self._remove(new.subject, new.version)
        self._versions.setdefault(new.subject, {})[new.version] = new
        _index(self._by_id, (context, new.id), new)
        _index(self._by_guid, new.guid, new)
        for target in _targets(new):
            _index(self._referrers, target, new)

    def _remove(self, subject: str, number: int) -> None:
        if subject in self._cleared:
            self._cleared[subject].discard(number)
        if (old := self._versions.get(subject, {}).get(number)) is None:
            return
        _drop(self._versions, old)
        _unindex(self._by_id, (subjects.context_of(subject), old.id), old)
        _unindex(self._by_guid, old.guid, old)
        for target in _targets(old):
            _unindex(self._referrers, target, old)

    def tombstones(self, key: Key) -> list[Record]:
        return [
            (each, None) for each in (*sorted(self._other_spellings.get(key, ())), key.encode())
        ]

    def cleared_versions(self, subject: str) -> list[int]:
        return sorted(self._cleared.get(subject, ()))

    def highest_id(self, context: str) -> int:
        return self._highest_ids.get(context, 0)

    def subjects(self) -> list[str]:
        """Unsorted, and with the soft-deleted ones."""
        return list(self._versions)

    def has_subject(self, subject: str, deleted: bool = False) -> bool:
        versions = self._versions.get(subject, {}).values()
        return any(deleted or not each.is_deleted for each in versions)

    def versions(self, subject: str, deleted: bool = False) -> list[SchemaVersion]:
        """Oldest first."""
        versions = self._versions.get(subject, {})
        return [versions[n] for n in sorted(versions) if deleted or not versions[n].is_deleted]

    def versions_within(self, scope: str | None) -> list[SchemaVersion]:
        """Unsorted, and with the soft-deleted ones."""
        if scope and subjects.split(scope)[1]:
            return list(self._versions.get(scope, {}).values())
        within = (v for name, v in self._versions.items() if subjects.is_within(name, scope))
        return [version for versions in within for version in versions.values()]

    def version(self, subject: str, number: int, deleted: bool = True) -> SchemaVersion | None:
        """`LATEST` is never a soft-deleted version."""
        if number == LATEST:
            return self.latest(subject)
        found = self._versions.get(subject, {}).get(number)
        return found if found and (deleted or not found.is_deleted) else None

    def latest(self, subject: str) -> SchemaVersion | None:
        versions = self._versions.get(subject, {})
        number = max((n for n, each in versions.items() if not each.is_deleted), default=None)
        return None if number is None else versions[number]

    def holders(
        self, schema_id: SchemaId, context: str = DEFAULT_CONTEXT, subject: str | None = None
    ) -> Iterator[SchemaVersion]:
        """The versions that have an id, soft-deleted or not. A GUID is the same in every context.

        Use the iterator up before anything else may run.
        """
        by_subject = self._holders(schema_id, context)
        if subject is not None:
            return iter(by_subject.get(subject, {}).values())
        return (version for versions in by_subject.values() for version in versions.values())

    def _holders(self, schema_id: SchemaId, context: str) -> _BySubject:
        if isinstance(schema_id, UUID):
            return self._by_guid.get(str(schema_id), {})
        return self._by_id.get((context, schema_id), {})

    def referrers(self, target: SchemaVersion, deleted: bool) -> list[SchemaVersion]:
        by_subject = self._referrers.get((target.subject, target.version), {})
        every = (version for versions in by_subject.values() for version in versions.values())
        return [version for version in every if deleted or not version.is_deleted]

    def is_of_subject(self, schema_id: SchemaId, subject: str) -> bool:
        """A soft-deleted version counts, since readers still get it by its id."""
        subject = self.settings.aliased(subject)
        return subject in self._holders(schema_id, subjects.context_of(subject))

    def subjects_of(self, schema_id: SchemaId, context: str = DEFAULT_CONTEXT) -> list[str]:
        return sorted(self._holders(schema_id, context))

    def source_of(self, schema_id: SchemaId, context: str = DEFAULT_CONTEXT) -> SchemaSource | None:
        """Returns None for an unknown id. Raises as `resolve` does."""
        found = next(self.holders(schema_id, context), None)
        return self.resolve(found.content, found.subject) if found else None

    def resolve(self, content: SchemaContent, subject: str) -> SchemaSource:
        """Raises `InvalidSchemaError` if the type is unknown or the references do not resolve."""
        return references.resolve(content, subject, self.version)


def _differs(text: str, other: str) -> bool:
    """Whether more differs than spaces and order, in which Karapace has varied one id's text."""
    return text != other and sorted("".join(text.split())) != sorted("".join(other.split()))


def _targets(version: SchemaVersion) -> set[tuple[str, int]]:
    held = version.content.references
    return {(references.subject_of(each, version.subject), each.version) for each in held}


def _index(index: dict[K, _BySubject], key: K, version: SchemaVersion) -> None:
    index.setdefault(key, {}).setdefault(version.subject, {})[version.version] = version


def _unindex(index: dict[K, _BySubject], key: K, version: SchemaVersion) -> None:
    _drop(index[key], version)
    if not index[key]:
        del index[key]


def _drop(by_subject: _BySubject, version: SchemaVersion) -> None:
    del by_subject[version.subject][version.version]
    if not by_subject[version.subject]:
        del by_subject[version.subject]
