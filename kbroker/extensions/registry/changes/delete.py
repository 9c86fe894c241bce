"""Soft and permanent deletes of versions and subjects, and the deletion of an empty context."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from kbroker.extensions.registry import not_found, records, subjects
from kbroker.extensions.registry.changes import guards
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.records import Key, KeyType, Record
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.versions import SchemaVersion

_ALREADY_DELETED = "was soft deleted.Set permanent=true to delete permanently"
_NOT_YET_DELETED = "was not deleted first before being permanently deleted"


def delete_version(
    state: RegistryState, subject: str, number: int, permanent: bool
) -> tuple[list[Record], int]:
    if (version := state.version(subject, number)) is None:
        raise not_found.unless_no_subject(not_found.no_version(number), state, subject, True)
    name = f"Subject '{subject}' Version {version.version}"
    if version.is_deleted and not permanent:
        raise RegistryError(40406, f"{name} {_ALREADY_DELETED}")
    guards.check_writable(state, subject)
    if state.referrers(version, deleted=permanent):
        raise guards.still_referenced(version)
    if not permanent:
        written = [records.schema_record(replace(version, is_deleted=True))]
        if len(state.versions(subject)) == 1:
            written += _settings_erasure(state, subject)
        return written, version.version
    if not version.is_deleted:
        raise RegistryError(40407, f"{name} {_NOT_YET_DELETED}")
    written = list(erasure(state, [version]))
    if len(state.versions_within(subject)) == 1:
        written += _settings_erasure(state, subject)
    return written, version.version


def delete_subject(
    state: RegistryState, subject: str, permanent: bool
) -> tuple[Iterable[Record], list[int]]:
    if not state.has_subject(subject, deleted=True):
        raise not_found.no_subject(subject)
    if not (versions := state.versions(subject, deleted=permanent)):
        raise RegistryError(40404, f"Subject '{subject}' {_ALREADY_DELETED}")
    guards.check_writable(state, subject)
    for version in versions:
        if any(each.subject != subject for each in state.referrers(version, deleted=permanent)):
            raise guards.still_referenced(version)
        if permanent and not version.is_deleted:
            raise RegistryError(40405, f"Subject '{subject}' {_NOT_YET_DELETED}")
    numbers = [each.version for each in versions]
    if permanent:
        return chain(erasure(state, versions[::-1]), _settings_erasure(state, subject)), numbers
    # Compaction drops the subject's earlier DELETE_SUBJECT, so this one must do its work too.
    last = state.versions(subject, deleted=True)[-1].version
    cleared = (Key(KeyType.SCHEMA, subject, number) for number in state.cleared_versions(subject))
    written = [tombstone for key in cleared for tombstone in state.tombstones(key)]
    if written:
        context = subjects.context_of(subject)
        written.insert(0, records.highest_id_record(context, state.highest_id(context)))
    written.append(records.subject_record(KeyType.DELETE_SUBJECT, subject, {"version": last}))
    return written + _settings_erasure(state, subject), numbers


def delete_context(state: RegistryState, context: str) -> tuple[list[Record], None]:
    if state.versions_within(scope := f":{context}:"):
        raise RegistryError(42211, f"The specified context '{scope}' is not empty.")
    is_known = context in state.contexts
    return state.tombstones(Key(KeyType.CONTEXT, context)) if is_known else [], None


def erasure(state: RegistryState, versions: Sequence[SchemaVersion]) -> Iterator[Record]:
    """Tombstones, after the records that keep the ids from being given out again."""
    contexts = sorted({subjects.context_of(each.subject) for each in versions})
    yield from (records.highest_id_record(each, state.highest_id(each)) for each in contexts)
    for each in versions:
        yield from state.tombstones(Key(KeyType.SCHEMA, each.subject, each.version))


def _settings_erasure(state: RegistryState, subject: str) -> list[Record]:
    written = []
    if subject in state.settings.modes:
        written += state.tombstones(Key(KeyType.MODE, subject))
    if subject in state.settings.configs:
        written += state.tombstones(Key(KeyType.CONFIG, subject))
    return written
