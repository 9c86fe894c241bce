"""This broker's schemas, as the user of one request to the HTTP API may see them."""

from collections.abc import Iterator
from contextlib import contextmanager

from kbroker.client.registry_connection import RegistryClientError
from kbroker.client.schema_registry import SubjectVersion
from kbroker.extensions.registry import subjects
from kbroker.extensions.registry.access import SubjectAccess
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.store import SchemaStore
from kbroker.schemas.framing import SchemaId
from kbroker.schemas.schema import SchemaSource
from kbroker.security.acls import Operation


class LocalCatalog:
    def __init__(self, store: SchemaStore, access: SubjectAccess) -> None:
        self._store, self._access = store, access
        self._has_caught_up = False

    async def source_of(self, schema_id: SchemaId, subject: str) -> SchemaSource | None:
        with _as_client_error():
            context = await self._context_of(schema_id, subject)
            state = self._store.state
            if not (holders := state.subjects_of(schema_id, context)):
                return None
            if await self._access.first_visible(holders) is None:
                raise self._access.denial_of_schema(holders[0])
            return state.source_of(schema_id, context)

    async def subjects_of(self, schema_id: int, subject: str) -> list[str]:
        with _as_client_error():
            context = await self._context_of(schema_id, subject)
        return self._store.state.subjects_of(schema_id, context)

    async def version(self, subject: str, version: int | None) -> SubjectVersion | None:
        with _as_client_error():
            await self._catch_up()
            state = self._store.state
            name = state.settings.aliased(subjects.qualified(subject))
            self._access.require(Operation.DESCRIBE, name)
        found = state.latest(name) if version is None else state.version(name, version, False)
        if found is None:
            return None
        return SubjectVersion(name, found.version, found.id, state.resolve(found.content, name))

    async def _context_of(self, schema_id: SchemaId, subject: str) -> str:
        """The context in which the subject has this id, or else the default one."""
        if self._store.state.is_of_subject(schema_id, subject):
            return subjects.context_of(self._store.state.settings.aliased(subject))
        await self._catch_up()
        state = self._store.state
        for context in subjects.DEFAULT_CONTEXT, *sorted(state.contexts):
            if state.is_of_subject(schema_id, name := subjects.join(context, subject)):
                return subjects.context_of(state.settings.aliased(name))
        return subjects.DEFAULT_CONTEXT

    async def _catch_up(self) -> None:
        if not self._has_caught_up:
            await self._store.catch_up()
            self._has_caught_up = True


@contextmanager
def _as_client_error() -> Iterator[None]:
    try:
        yield
    except RegistryError as error:
        raise RegistryClientError(str(error), error.status, error.code) from None
