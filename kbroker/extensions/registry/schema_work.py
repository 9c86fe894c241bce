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
        normalize = normalize and settings.mode_in_scope(subject) is not Mode.IMPORT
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
        if normalize:
            return content._replace(text=forms.normalized, references=tuple(sorted(set(pinned))))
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
        """The latest of the versions, given oldest first, that holds this schema."""
        among = [each for each in reversed(among) if _has_contracts(each, content)]
        if not normalize:
            for each in among:  # What was served is found again without being parsed.
                if each.content[:3] == content[:3]:
                    return each
        if not content.text.strip():
            return None
        stored = await self.stored_form(content, subject, normalize)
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
                texts.append((await self._run(operations.stored_forms, source, False)).canonical)
                if source.references and source.type is SchemaType.AVRO:
                    texts.append(await self._run(operations.formatted, source, "resolved"))
            version.spellings = tuple(_digest(text) for text in texts if text)
        return version.spellings

    async def incompatibilities(
        self, new: SchemaContent, subject: str, previous: Sequence[SchemaVersion]
    ) -> list[str]:
        """`new` is in its stored form, and `previous` has the oldest version first."""
        config = self.state.settings.config_in_scope(subject)
        if config.get("validateFields") and "confluent:reserved" in properties_of(new.metadata):
            raise RegistryError(42205, "This registry does not check reserved fields")
        level = CompatibilityLevel(config[LEVEL])
        if group := config.get("compatibilityGroup"):
            own = properties_of(new.metadata).get(group)
            previous = [v for v in previous if properties_of(v.content.metadata).get(group) == own]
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
