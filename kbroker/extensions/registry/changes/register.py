"""Registers a schema under a subject."""

from typing import NamedTuple
from uuid import UUID

from kbroker.extensions.registry import records, references, subjects
from kbroker.extensions.registry.changes import guards
from kbroker.extensions.registry.changes.delete import erasure
from kbroker.extensions.registry.data_contracts import (
    VERSION_PROPERTY,
    check_rule_set,
    merged_metadata,
    merged_rule_sets,
    properties_of,
    with_version,
)
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import MAX_INT, Json, integer
from kbroker.extensions.registry.records import Record
from kbroker.extensions.registry.schema_work import SchemaWork, too_large
from kbroker.extensions.registry.scoped_settings import Mode
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.versions import LATEST, SchemaContent, SchemaVersion

MAX_RECORD_BYTES = 1_000_000  # Any Kafka client can copy such a record with default settings.
_CONTRACT_CONFIGS = ("defaultMetadata", "overrideMetadata", "defaultRuleSet", "overrideRuleSet")


class Registration(NamedTuple):
    subject: str
    content: SchemaContent
    normalize: bool = False
    force: bool = False
    id: int | None = None
    version: int = 0  # `LATEST` asks that the schema be the latest, even if an older one has it.

    @staticmethod
    def read(command: Json) -> "Registration":
        subject = guards.valid_subject(command["subject"])
        content, schema_id = SchemaContent.read(command), integer(command, "id")
        check_rule_set(content.rule_set)
        return Registration(
            subject,
            content,
            bool(command.get("normalize")),
            bool(command.get("force")),
            schema_id if schema_id is not None and schema_id >= 0 else None,
            max(integer(command, "version") or 0, LATEST),
        )

    def command(self) -> Json:
        fields = {**self._asdict(), **self.content.fields()}
        del fields["content"]
        return {"operation": "register", **fields}


async def register(work: SchemaWork, request: Registration) -> tuple[list[Record], Json]:
    if found := await find_registered(work, request):
        return [], reply_for(found)
    state, subject = work.state, request.subject
    is_import = _check_mode(state, request)
    number = _next_version(state, subject)
    content = request.content if is_import else inherited(state, request, number)
    stored = await work.stored_form(content, subject, request.normalize, is_new=not is_import)
    is_checked = not (is_import or request.force)
    previous = state.versions(subject)
    if is_checked and (messages := await work.incompatibilities(stored, subject, previous)):
        raise RegistryError(
            409,
            "Schema being registered is incompatible with an earlier schema for subject "
            f'"{subject}", details: [{", ".join(messages)}]',
        )
    if request.version > 0:
        if request.version != number and not is_import:
            raise RegistryError(42201, "Version is not one more than previous version")
        number = request.version
    context = subjects.context_of(subject)
    if same := await _holder_of_id(work, request, content, stored):
        new = SchemaVersion(subject, number, same.id, same.guid, same.content)
    else:
        schema_id = state.highest_id(context) + 1 if request.id is None else request.id
        new = SchemaVersion(subject, number, schema_id, stored.guid(), stored)
    if max(new.id, new.version) > MAX_INT:
        raise RegistryError(42205, f"No id or version up to {MAX_INT} is left for {subject}")
    return _records_for(state, new), reply_for(new)


async def find_registered(work: SchemaWork, request: Registration) -> SchemaVersion | None:
    """The version that makes a registration needless. Any node that has caught up can tell."""
    state, subject = work.state, request.subject
    among = state.versions(subject)
    if request.version == LATEST:
        among = among[-1:]
    elif request.version:
        among = [v for v in among if (v.version, v.id) == (request.version, request.id)]
    if not (among := [each for each in among if request.id in (None, each.id)]):
        return None
    contents = [request.content]
    if state.settings.mode_in_scope(subject) is not Mode.IMPORT:
        config = state.settings.config_in_scope(subject)
        if any(name in config for name in _CONTRACT_CONFIGS):
            contents.clear()
        if not request.version:
            full = inherited(state, request, _next_version(state, subject))
            contents += [] if full in contents else [full]
    for content in contents:
        if found := await work.find(content, subject, request.normalize, among):
            return found
    return None


def inherited(state: RegistryState, request: Registration, number: int | None) -> SchemaContent:
    """Takes what the request leaves out from the latest version, and applies the config."""
    content, config = request.content, state.settings.config_in_scope(request.subject)
    latest = state.latest(request.subject)
    before = latest.content if latest else content
    metadata = merged_metadata(
        config.get("defaultMetadata"),
        before.metadata if content.metadata is None else content.metadata,
        config.get("overrideMetadata"),
    )
    rule_set = merged_rule_sets(
        config.get("defaultRuleSet"),
        before.rule_set if content.rule_set is None else content.rule_set,
        config.get("overrideRuleSet"),
    )
    if number and (request.version or VERSION_PROPERTY in properties_of(metadata)):
        metadata = with_version(metadata, number)
    schema = content if content.text.strip() else before
    return schema._replace(metadata=metadata, rule_set=rule_set)


def reply_for(version: SchemaVersion) -> Json:
    place = {"id": version.id, "version": version.version, "guid": version.guid}
    return place | version.content.shown()


def _next_version(state: RegistryState, subject: str) -> int:
    return max((each.version for each in state.versions_within(subject)), default=0) + 1


def _check_mode(state: RegistryState, request: Registration) -> bool:
    """Returns whether the registration is an import."""
    guards.check_writable(state, request.subject)
    mode = state.settings.mode_in_scope(request.subject)
    if request.id is None and mode is not Mode.READWRITE:
        raise guards.wrong_mode(request.subject, "is not in read-write mode")
    if request.id is not None and mode is Mode.READWRITE:
        raise guards.wrong_mode(request.subject, "is not in import mode")
    return request.id is not None


async def _holder_of_id(
    work: SchemaWork, request: Registration, sent: SchemaContent, stored: SchemaContent
) -> SchemaVersion | None:
    """A version in the same context whose id the new one shares."""
    state, subject = work.state, request.subject
    context = subjects.context_of(subject)
    if request.id is not None:
        holder = next(state.holders(request.id, context), None)
        if holder and not (
            holder.content[2:] == stored[2:] and await work.find(sent, subject, False, [holder])
        ):
            raise RegistryError(
                42205, f"Overwrite new schema with id {request.id} is not permitted."
            )
        return holder
    for content in (stored,) if work.normalizes(subject, request.normalize) else (sent, stored):
        for holder in state.holders(UUID(content.guid())):
            if holder.content == content and subjects.context_of(holder.subject) == context:
                return holder
    deleted = [v for v in state.versions(subject, deleted=True) if v.is_deleted]
    alike = [each for each in deleted if each.content[2:] == stored[2:]]
    return await work.find(sent, subject, request.normalize, alike) if alike else None


def _records_for(state: RegistryState, new: SchemaVersion) -> list[Record]:
    key, value = record = records.schema_record(new)
    if len(key) + len(value or b"") > MAX_RECORD_BYTES:
        raise too_large(f"its record has over {MAX_RECORD_BYTES} bytes")
    context = subjects.context_of(new.subject)
    written = []
    if context != subjects.DEFAULT_CONTEXT and context not in state.contexts:
        written.append(records.context_record(context))
    if replaced := state.version(new.subject, new.version):  # Only an import can name one.
        held = new.content.references
        targets = [references.target_of(each, new.subject, state.version) for each in held]
        if replaced in targets or (replaced.id != new.id and state.referrers(replaced, True)):
            raise guards.still_referenced(replaced)
        written.append(records.highest_id_record(context, state.highest_id(context)))
    # A schema that comes back after a soft delete takes the place of its deleted versions.
    superseded = [
        each
        for each in state.holders(new.id, context, new.subject)
        if each.is_deleted and each.version < new.version and not state.referrers(each, True)
    ]
    return [*written, record, *erasure(state, superseded)]
