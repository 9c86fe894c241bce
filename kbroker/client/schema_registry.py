"""A synchronous client of any registry that has Confluent's REST API. It can be pickled."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

from kbroker.client.registry_connection import TIMEOUT_S, RegistryClientError, RegistryConnection
from kbroker.schemas.framing import SchemaId
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource, SchemaType

MAX_REFERENCES = 1000
MAX_CACHED_CHARS = 32 * 1024 * 1024
_ENTRY_CHARS = 1024  # What an entry counts for beside its text.
_UNKNOWN_FOR_S = 5.0  # Another node may know an id that this one does not know yet.
_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA = 40401, 40402, 40403
_SOFT_DELETED = 40404, 40406


class Reference(NamedTuple):
    name: str
    subject: str
    version: int


class SubjectVersion(NamedTuple):
    subject: str
    version: int
    id: int
    source: SchemaSource


class SchemaRegistryClient:
    """Every method raises `RegistryClientError`. Threads may share one client."""

    def __init__(
        self, url: str, settings: Mapping[str, str] | None = None, timeout_s: float = TIMEOUT_S
    ) -> None:
        """`settings` are client properties, by Confluent's names."""
        self._connection = RegistryConnection(url, settings or {}, timeout_s)
        self.url = self._connection.url
        self._cache: dict[tuple[SchemaId, str | None], tuple[SchemaSource | None, float]] = {}
        self._cached_chars = 0

    def source_of(self, schema_id: SchemaId, subject: str | None = None) -> SchemaSource | None:
        """None if there is no such schema. Each context has its own ids, and the registry picks
        the context by `subject`. Raises `InvalidSchemaError` if references do not resolve."""
        source, asked_s = self._cache.get((schema_id, subject), (None, None))
        if source or (asked_s is not None and 0 <= time.time() - asked_s < _UNKNOWN_FOR_S):
            return source
        if found := self.schema(schema_id, subject):
            context = self._context_of(schema_id, subject) if found.get("references") else ""
            source = self._source(found, context)
        texts = [source.text, *(text for _, text in source.references)] if source else []
        size = _ENTRY_CHARS + sum(map(len, texts))
        if self._cached_chars + size > MAX_CACHED_CHARS:
            self._cache, self._cached_chars = {}, 0
        self._cache[schema_id, subject] = source, time.time()
        self._cached_chars += size
        return source

    def schema(self, schema_id: SchemaId, subject: str | None = None) -> dict[str, Any] | None:
        """The registry's own reply."""
        if not isinstance(schema_id, int):
            return self._schema_reply(self._get_if_served(f"/schemas/guids/{schema_id}"))
        found = self._get_if_known(f"/schemas/ids/{schema_id}", subject=subject)
        if found is None and subject and not _context(subject):
            # Some registries take the subject as a filter.
            found = self._get_if_known(f"/schemas/ids/{schema_id}")
        return self._schema_reply(found)

    def subjects_of(self, schema_id: int, subject: str | None = None) -> list[str]:
        path = f"/schemas/ids/{schema_id}/subjects"
        return self._names(self._get_if_served(path, subject=subject, deleted="true") or [])

    def subjects(self, prefix: str | None = None, *, deleted: bool = False) -> list[str]:
        query = {"subjectPrefix": prefix, "deleted": _flag(deleted)}
        return self._names(self._connection.request("GET", "/subjects", **query))

    def describe(
        self, subject: str, version: int | None = None, *, deleted: bool = False
    ) -> dict[str, Any] | None:
        """The registry's own reply for a version, which is the latest unless it is given."""
        if deleted and version is None:  # The registry's "latest" is never a soft-deleted one.
            versions = self._get_if_known(f"{_path(subject)}/versions", deleted="true")
            with self._checking_reply():
                version = max(map(int, versions or ()), default=None)
        path = f"{_path(subject)}/versions/{'latest' if version is None else version}"
        found = self._schema_reply(self._get_if_known(path, deleted=_flag(deleted)))
        with self._checking_reply():
            return found and found | {"version": int(found["version"]), "id": int(found["id"])}

    def version(self, subject: str, version: int | None = None) -> SubjectVersion | None:
        if not (found := self.describe(subject, version)):
            return None
        source = self._source(found, _context(subject))
        return SubjectVersion(subject, found["version"], found["id"], source)

    def resolve(
        self, references: Iterable[Reference], subject: str = ""
    ) -> tuple[tuple[str, str], ...]:
        """The `references` of a `SchemaSource` that is to be a version of `subject`."""
        texts: dict[str, str] = {}
        seen: set[str] = set()
        pending: list[tuple[Reference, str, str | None]] = []
        pending += [(each, _context(subject), None) for each in references][::-1]
        chars = 0
        while pending:
            reference, context, text = pending.pop()
            if text is not None:  # All that it needs is now listed.
                texts[reference.name] = text
            elif reference.name not in seen:
                seen.add(reference.name)
                name = in_context_of(context, reference.subject)
                version = None if reference.version == -1 else reference.version
                if not (found := self.describe(name, version, deleted=version is not None)):
                    raise InvalidSchemaError(
                        f"the reference {reference.name!r} needs version {reference.version} of "
                        f"subject {name!r}, which the registry does not have"
                    )
                chars += len(found["schema"])
                if len(seen) > MAX_REFERENCES or chars > MAX_CACHED_CHARS:
                    raise InvalidSchemaError("its references are too many or too large")
                pending.append((reference, context, found["schema"]))
                pending += [(each, _context(name), None) for each in self._references(found)][::-1]
        return tuple(texts.items())

    def register(
        self,
        subject: str,
        source: SchemaSource,
        references: Sequence[Reference] = (),
        *,
        normalize: bool = False,
    ) -> tuple[int, int]:
        """Returns the id and the version."""
        body, query = _body(source, references), {"normalize": _flag(normalize)}
        reply = self._connection.request("POST", f"{_path(subject)}/versions", body, **query)
        with self._checking_reply():
            if not reply.get("version"):  # Older registries answer with the id alone.
                reply = self._connection.request("POST", _path(subject), body, **query)
            return int(reply["id"]), int(reply["version"])

    def incompatibilities(
        self, subject: str, source: SchemaSource, references: Sequence[Reference] = ()
    ) -> list[str]:
        """Why the subject would refuse this schema, at the subject's own level."""
        path, body = f"/compatibility{_path(subject)}/versions", _body(source, references)
        reply = self._connection.request("POST", path, body, verbose="true")
        with self._checking_reply():
            if reply["is_compatible"] is True:
                return []
            return self._names(reply.get("messages") or ["The registry gives no reason."])

    def delete(
        self, subject: str, version: int | None = None, *, permanent: bool = False
    ) -> list[int]:
        """Returns the deleted versions. A permanent delete makes the soft one that it needs."""
        path = _path(subject) + ("" if version is None else f"/versions/{version}")
        try:
            reply = self._connection.request("DELETE", path)
        except RegistryClientError as error:
            if not (permanent and error.code in (*_SOFT_DELETED, _NO_SUBJECT, _NO_VERSION)):
                raise
        if permanent:
            reply = self._connection.request("DELETE", path, permanent="true")
        with self._checking_reply():
            return list(map(int, reply if isinstance(reply, list) else [reply]))

    def _context_of(self, schema_id: SchemaId, subject: str | None) -> str:
        """A reference without a context is in that of the schema which has it."""
        if isinstance(schema_id, int):
            return _context(next(iter(self.subjects_of(schema_id, subject)), subject or ""))
        with self._checking_reply():
            ids = self._get_if_served(f"/schemas/guids/{schema_id}/ids") or []
            contexts = [each["context"] for each in ids]
        return f":{contexts[0]}:" if contexts and "." not in contexts else ""

    def _source(self, reply: dict[str, Any], context: str) -> SchemaSource:
        if (name := reply.get("schemaType") or "AVRO") not in list(SchemaType):
            raise InvalidSchemaError(f"its type {str(name)[:40]!r} is not known")
        references = self.resolve(self._references(reply), context)
        return SchemaSource(SchemaType(name), reply["schema"], references)

    def _references(self, reply: dict[str, Any]) -> list[Reference]:
        with self._checking_reply():
            return [
                Reference(str(each["name"]), str(each["subject"]), int(each["version"]))
                for each in reply.get("references") or ()
            ]

    def _get_if_known(self, path: str, **query: object) -> Any:
        """A 404 without one of these codes means a wrong URL, which must not pass for "none"."""
        try:
            return self._connection.request("GET", path, **query)
        except RegistryClientError as error:
            if error.code in (_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA):
                return None
            raise

    def _get_if_served(self, path: str, **query: object) -> Any:
        """For a route that older registries lack."""
        try:
            return self._connection.request("GET", path, **query)
        except RegistryClientError as error:
            if error.status == 404:
                return None
            raise

    def _schema_reply(self, reply: Any) -> dict[str, Any] | None:
        with self._checking_reply():
            if reply is not None and not isinstance(reply["schema"], str):
                raise TypeError
            return reply and dict(reply)

    def _names(self, reply: Any) -> list[str]:
        with self._checking_reply():
            if not isinstance(reply, list):
                raise TypeError
            return list(map(str, reply))

    @contextmanager
    def _checking_reply(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, KeyError, ValueError, AttributeError, OverflowError):
            message = f"{self.url} did not answer as a schema registry; check the URL"
            raise RegistryClientError(message) from None


def _context(subject: str) -> str:
    """The `:.name:` that a subject starts with, if any."""
    return subject[: subject.find(":", 1) + 1] if subject.startswith(":.") else ""


def in_context_of(referrer: str, subject: str) -> str:
    return subject if _context(subject) else _context(referrer) + subject


def without_context(subject: str) -> str:
    return subject.removeprefix(_context(subject))


def _path(subject: str) -> str:
    return f"/subjects/{quote(subject, safe='')}"


def _flag(is_set: bool) -> str | None:
    return "true" if is_set else None


def _body(source: SchemaSource, references: Sequence[Reference]) -> dict[str, Any]:
    listed = [each._asdict() for each in references]
    return {"schema": source.text, "schemaType": source.type, "references": listed}
