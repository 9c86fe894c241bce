"""One request to the API: its parameters, its body and its user's rights."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web

from kbroker.extensions.registry import subjects
from kbroker.extensions.registry.access import SubjectAccess
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import Json, parsed_integer
from kbroker.extensions.registry.schema_work import SchemaWork
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.store import SchemaStore
from kbroker.extensions.registry.versions import LATEST
from kbroker.schemas.workers import SchemaRunner
from kbroker.security.acls import Operation
from kbroker.system.steps import Steps

T = TypeVar("T")

MAX_BODY_VALUES = 10_000
MAX_BODY_DEPTH = 16


@dataclass(slots=True)
class Call:
    request: web.Request
    store: SchemaStore
    runner: SchemaRunner
    access: SubjectAccess
    context: str  # That of a `/contexts/{context}/` prefix.
    path: dict[str, str]

    @property
    def state(self) -> RegistryState:
        return self.store.state

    @property
    def work(self) -> SchemaWork:
        return SchemaWork(self.store.state, self.runner)

    def text(self, name: str, default: str = "") -> str:
        return self.request.query.get(name, default)

    def flag(self, name: str) -> bool:
        return self.text(name).lower() == "true"

    def number(self, name: str, default: int) -> int:
        if (number := parsed_integer(self.text(name) or str(default))) is None:
            raise RegistryError(400, f"'{name}' must be an integer")
        return number

    def page(self, items: Sequence[T]) -> list[T]:
        offset, limit = self.number("offset", 0), self.number("limit", -1)
        if offset < 0:
            raise RegistryError(400, "'offset' must not be negative")
        return list(items[offset:][: limit if limit > 0 else None])

    def subject(self, operation: Operation) -> str:
        """The stored name of the path's subject, on which the user must have the right."""
        name = subjects.qualified(self.path["subject"], self.context)
        subject = self.state.settings.aliased(name)
        self.access.require(operation, subject)
        return subject

    def version(self) -> int:
        text = self.path["version"]
        number = LATEST if text.strip().lower() == "latest" else parsed_integer(text.strip())
        if number is None or (number < 1 and number != LATEST):
            raise RegistryError(
                42202,
                f"The specified version '{text}' is not a valid version id. "
                'Allowed values are between [1, 2^31-1] and the string "latest"',
            )
        return number

    def may_see(self, subject: str) -> bool:
        """Kafka's Read, Write and Delete each imply Describe."""
        return not self.access.is_checked or self.access.may(Operation.DESCRIBE, subject)

    def visible(self, names: Iterable[str]) -> Steps[list[str]]:
        seen = []
        for name in names:
            if self.may_see(name):
                seen.append(name)
            yield None
        return seen

    def searched(self, subject: str) -> list[str]:
        """A subject that names no context is also looked for in the others."""
        if subjects.is_qualified(subject):
            return [subject]
        others = (subjects.join(context, subject) for context in sorted(self.state.contexts))
        held = (each for each in others if self.state.has_subject(each, deleted=True))
        return [subject, *filter(self.may_see, held)]

    async def body(self) -> Json:
        data = await self.request.read()
        try:
            body = json.loads(data) if data.strip() else None
        except (ValueError, RecursionError) as error:
            raise RegistryError(400, f"The body is not valid JSON: {error}") from None
        if body is None:
            raise RegistryError(422, "The body must not be null")
        if not isinstance(body, dict):
            raise RegistryError(400, "The body must be a JSON object")
        _check_values(body)
        return body


def _check_values(body: Json) -> None:
    level: list[Any] = [body]
    count = 0
    for _ in range(MAX_BODY_DEPTH):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict | list):
                if (count := count + len(value)) > MAX_BODY_VALUES:
                    raise RegistryError(400, f"The body has over {MAX_BODY_VALUES} values")
                below += [*value, *value.values()] if isinstance(value, dict) else value
            elif isinstance(value, str) and not value.isascii():
                try:
                    value.encode()
                except UnicodeEncodeError:
                    raise RegistryError(400, "The body holds half of a surrogate pair") from None
        if not (level := below):
            return
    raise RegistryError(400, f"The body is nested over {MAX_BODY_DEPTH} deep")
