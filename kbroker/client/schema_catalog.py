"""Where code on an event loop finds the schemas of records."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

from kbroker.client.registry_connection import RegistryClientError
from kbroker.client.schema_registry import SchemaRegistryClient, SubjectVersion
from kbroker.schemas.framing import SchemaId
from kbroker.schemas.schema import SchemaSource


class SchemaCatalog(Protocol):
    """Each method raises `RegistryClientError`, with status 403 if the user may not read what it
    asks for. `subject` picks the context of an id."""

    async def source_of(self, schema_id: SchemaId, subject: str) -> SchemaSource | None: ...

    async def subjects_of(self, schema_id: int, subject: str) -> list[str]: ...

    async def version(self, subject: str, version: int | None) -> SubjectVersion | None:
        """The latest, unless a version is given."""


class RemoteCatalog:
    """Asks a registry over HTTP, from a thread."""

    def __init__(
        self, client: SchemaRegistryClient, on_thread: Callable[[Callable[[], Any]], Awaitable[Any]]
    ) -> None:
        self._client, self._on_thread = client, on_thread

    async def source_of(self, schema_id: SchemaId, subject: str) -> SchemaSource | None:
        source: SchemaSource | None = await self._on_thread(
            partial(self._client.source_of, schema_id, subject)
        )
        return source

    async def subjects_of(self, schema_id: int, subject: str) -> list[str]:
        try:
            return list(
                await self._on_thread(partial(self._client.subjects_of, schema_id, subject))
            )
        except RegistryClientError as error:
            if error.status != 403:  # A user may read a schema and yet not list its subjects.
                raise
            return []

    async def version(self, subject: str, version: int | None) -> SubjectVersion | None:
        found: SubjectVersion | None = await self._on_thread(
            partial(self._client.version, subject, version)
        )
        return found
