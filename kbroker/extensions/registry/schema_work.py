"""The registry's work that needs a schema parsed. A runner does the parsing, away from the loop."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from kbroker.extensions.registry import references
from kbroker.extensions.registry.data_contracts import (
    VERSION_PROPERTY,
    merged_metadata,
    properties_of,
)
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import Json
from kbroker.extensions.registry.scoped_settings import LEVEL, Mode
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.versions import SchemaContent, SchemaVersion
from kbroker.schemas import operations
from kbroker.schemas.compatibility import CompatibilityLevel
from kbroker.schemas.formats import MAX_SCHEMA_CHARACTERS
from kbroker.schemas.schema import InvalidSchemaError, SchemaType, TooCostlyError, WorkersBusyError
from kbroker.schemas.workers import SchemaRunner

_VERSIONS_PER_CHECK = 8  # The runner bounds each call, and a subject's history has no bound.


class UnparsedSchemaError(RegistryError):
    """The schema itself is at fault, as opposed to the cost of checking it."""


class SchemaWork:
    def __init__(self, state: RegistryState, run: SchemaRunner) -> None:
        self.state, self._run = state, run

    def normalizes(self, subject: str, is_asked: bool) -> bool:
        """Each `normalize` argument here is the request's parameter, to which the config adds."""
        settings = self.state.settings
        is_wanted = is_asked or bool(settings.config_in_scope(subject).get("normalize"))
        return is_wanted and settings.mode_in_scope(subject) is not Mode.IMPORT

    async def stored_form(
        self, content: SchemaContent, subject: str, normalize: bool, is_new: bool = False
    ) -> SchemaContent:
        """The content as it would be stored. Only a stored schema may refer to a deleted one."""
        if not content.text.strip():
            raise UnparsedSchemaError(42201, "Empty schema")
        if content.type not in SchemaType.__members__:
            raise UnparsedSchemaError(42201, f"Invalid schema type {content.type}")
        check_size(content)
        settings = self.state.settings
        normalizes = self.normalizes(subject, normalize)
        is_strict = is_new and settings.config_in_scope(subject).get("validateNewSchemas", True)

        def find(name: str, number: int) -> SchemaVersion | None:
            return self.state.version(name, number, deleted=not is_strict)

        with _as_registry_errors(f"Invalid schema of type {content.type}"):
            source = references.resolve(content, subject, find)
            pinned = tuple(
                each._replace(version=references.target_of(each, subject, find).version)
                for each in content.references
            )
            forms = await self._run(operations.stored_forms, source, is_strict)
            if normalizes and not normalize and _counts_map_entries(content.type, forms.canonical):
                # A serializer that did not ask to normalize counts them, as in a descriptor.
                text = await self._run(operations.formatted, source, "serialized") or source.text
                forms = await self._run(operations.stored_forms, source._replace(text=text), False)
        if normalizes:
            ordered = sorted(set(pinned), key=lambda each: (each.subject, each.version, each.name))
            return content._replace(text=forms.normalized, references=tuple(ordered))
        return content._replace(text=forms.canonical, references=pinned)

    async def formatted(self, content: SchemaContent, subject: str, format_name: str) -> str:
        if not format_name.strip():
            return content.text
        with _as_registry_errors(f"Invalid schema of type {content.type}"):
            source = self.state.resolve(content, subject)
            return await self._run(operations.formatted, source, format_name) or content.text

    async def find(
        self, content: SchemaContent, subject: str, normalize: bool, among: Sequence[SchemaVersion]
    ) -> SchemaVersion | None:
        """The version, of those given oldest first, that holds this schema. Of several, a live
        one comes first, then one with exactly this metadata, and then the latest."""
        among = [each for each in reversed(among) if _has_contracts(each, content)]
        among.sort(key=lambda each: (each.is_deleted, each.content.metadata != content.metadata))
        if not self.normalizes(subject, normalize):
            for each in among:  # What was served is found again without being parsed.
                if each.content[:3] == content[:3]:
                    return each
        if not content.text.strip():
            return None
        stored = await self.stored_form(content, subject, normalize)
        found = await self._find_stored(stored, among)
        if among and not found and content.type == SchemaType.PROTOBUF:
            with _as_registry_errors(f"Invalid schema of type {content.type}"):
                source = self.state.resolve(content, subject)
                text = await self._run(operations.without_custom_options, source)
            if text:
                bare = await self.stored_form(content._replace(text=text), subject, normalize)
                found = await self._find_stored(bare, among)
        return found

    async def _find_stored(
        self, stored: SchemaContent, among: Sequence[SchemaVersion]
    ) -> SchemaVersion | None:
        digest = _digest(stored.text)
        # A serializer that knows nothing of references sends the schema with them written out.
        among = [
            each
            for each in among
            if each.content.type == stored.type
            and (not stored.references or each.content.references == stored.references)
        ]
        for each in among:
            if each.content.text == stored.text:
                return each
        for each in among:
            if digest in await self._spellings(each):
                return each
        return None

    async def _spellings(self, version: SchemaVersion) -> tuple[bytes, ...]:
        """Another registry may have stored the schema in a form that is not the canonical one."""
        if version.spellings is None:
            texts: list[str | None] = []
            with _as_registry_errors(""), suppress(InvalidSchemaError):
                source = self.state.resolve(version.content, version.subject)
                forms = await self._run(operations.stored_forms, source, False)
                texts.append(forms.canonical)
                # It may also have normalized it, in its own way.
                is_foreign = forms.canonical != source.text
                if is_foreign and not _counts_map_entries(source.type, forms.canonical):
                    texts.append(forms.normalized)
                if source.references and source.type is SchemaType.AVRO:
                    texts.append(await self._run(operations.formatted, source, "resolved"))
            version.spellings = tuple(_digest(text) for text in texts if text)
        return version.spellings

    async def incompatibilities(
        self, new: SchemaContent, subject: str, previous: Sequence[SchemaVersion]
    ) -> list[str]:
        """`new` is in its stored form, and `previous` has the oldest version first."""
        config = self.state.settings.config_in_scope(subject)
        level, validates = CompatibilityLevel(config[LEVEL]), bool(config.get("validateFields"))
        messages = await self._reserved_field_faults(new, subject, previous) if validates else []
        if group := config.get("compatibilityGroup"):
            own = properties_of(new.metadata).get(group)
            previous = [v for v in previous if properties_of(v.content.metadata).get(group) == own]
        messages += await self._conflicts(level, new, subject, previous)
        if messages:
            messages.append(
                f"{{validateFields: '{str(validates).lower()}', compatibility: '{level}'}}"
            )
        return messages

    async def _reserved_field_faults(
        self, new: SchemaContent, subject: str, previous: Sequence[SchemaVersion]
    ) -> list[str]:
        reserved = _reserved_fields(new)
        dropped = _reserved_fields(previous[-1].content) - reserved if previous else set()
        used: set[str] = set()
        if reserved:
            with _as_registry_errors(f"Invalid schema of type {new.type}"):
                source = self.state.resolve(new, subject)
                used = reserved & await self._run(operations.top_level_names, source)
        return [
            f"The new schema has reserved field {name} removed from its metadata which is present "
            "in the old schema's metadata."
            for name in sorted(dropped)
        ] + [
            f"The new schema has field that conflicts with the reserved field {name}."
            for name in sorted(used)
        ]

    async def _conflicts(
        self,
        level: CompatibilityLevel,
        new: SchemaContent,
        subject: str,
        previous: Sequence[SchemaVersion],
    ) -> list[str]:
        if level is CompatibilityLevel.NONE:
            return []
        if not level.is_transitive:
            previous = previous[-1:]
        fault = "The schema cannot be compared with an earlier version"
        with _as_registry_errors(fault, RegistryError):
            source = self.state.resolve(new, subject)
            for end in range(len(previous), 0, -_VERSIONS_PER_CHECK):
                olds = [
                    (each.version, self.state.resolve(each.content, each.subject))
                    for each in previous[max(0, end - _VERSIONS_PER_CHECK) : end]
                ]
                if messages := await self._run(operations.incompatibilities, level, source, olds):
                    return messages
        return []


def check_size(content: SchemaContent) -> None:
    if len(content.text) > MAX_SCHEMA_CHARACTERS:
        raise too_large(f"it has over {MAX_SCHEMA_CHARACTERS} characters")


def too_large(reason: str) -> RegistryError:
    return RegistryError(42209, f"Register operation failed because schema is too large: {reason}")


@contextmanager
def _as_registry_errors(
    fault: str, kind: type[RegistryError] = UnparsedSchemaError
) -> Iterator[None]:
    try:
        yield
    except TooCostlyError as error:
        raise RegistryError(42201, f"{fault}, details: {error}") from None
    except InvalidSchemaError as error:
        raise kind(42201, f"{fault}, details: {error}") from None
    except WorkersBusyError as error:
        raise RegistryError(50002, f"The operation timed out: {error}") from None


def _reserved_fields(content: SchemaContent) -> set[str]:
    listed = properties_of(content.metadata).get("confluent:reserved", "")
    return {name.strip() for name in listed.split(",")} - {""}


def _counts_map_entries(schema_type: str, canonical: str) -> bool:
    """Whether a map's entry type takes up a message index, which normalizing text would free."""
    return schema_type == SchemaType.PROTOBUF and "option map_entry = true;" in canonical


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _has_contracts(stored: SchemaVersion, wanted: SchemaContent) -> bool:
    """Whether rules and metadata are equal. Either side may leave out `confluent:version`."""
    held = stored.content
    if held.rule_set != wanted.rule_set:
        return False
    if held.metadata == wanted.metadata:
        return True
    held_version = properties_of(held.metadata).get(VERSION_PROPERTY)
    wanted_version = properties_of(wanted.metadata).get(VERSION_PROPERTY)
    if (held_version, wanted_version) == (None, str(stored.version)) or (
        held_version and not wanted_version
    ):
        return _without_version(held.metadata) == _without_version(wanted.metadata)
    return False


def _without_version(metadata: Json | None) -> Json | None:
    rest = {k: v for k, v in properties_of(metadata).items() if k != VERSION_PROPERTY}
    return merged_metadata({**(metadata or {}), "properties": rest})
