"""Which schema ids a topic takes for its keys, or for its values."""

from collections.abc import Iterable

from kbroker.config.setting import quote
from kbroker.extensions.registry.schema_lookup import SchemaLookup
from kbroker.extensions.registry.settings import TOPIC_NAME, TOPIC_RECORD_NAME
from kbroker.schemas.framing import KEY_ID_HEADER, VALUE_ID_HEADER, SchemaId
from kbroker.schemas.schema import InvalidSchemaError
from kbroker.system.steps import Steps


class SubjectRule:
    def __init__(
        self, lookup: SchemaLookup, topic: str, context: str, strategy: str, *, is_key: bool
    ) -> None:
        self.is_key, self.context = is_key, context
        self.part = "key" if is_key else "value"
        self.header = (KEY_ID_HEADER if is_key else VALUE_ID_HEADER).encode()
        self._lookup = lookup
        qualifier = "" if context == "." else f":{context}:"
        self._subject = f"{qualifier}{topic}-{self.part}" if strategy == TOPIC_NAME else None
        self._prefix = f"{qualifier}{topic}-" if strategy == TOPIC_RECORD_NAME else qualifier

    def is_known_to_take(self, schema_id: SchemaId) -> bool:
        lookup = self._lookup
        if self._subject:
            return lookup.state.is_of_subject(schema_id, self._subject)
        try:
            source = lookup.state.source_of(schema_id, self.context)
        except InvalidSchemaError:
            return False
        return source is not None and self._is_named(schema_id, lookup.names.get(source, ()))

    def objection_to(self, schema_id: SchemaId) -> Steps[str | None]:
        """Why the id is refused, as far as this node has read the registry."""
        if self.is_known_to_take(schema_id):
            return None
        start = f"has schema id {schema_id}, which"
        if self._subject:
            return f"{start} is not registered under subject {quote(self._subject)}."
        try:
            if (source := self._lookup.state.source_of(schema_id, self.context)) is None:
                return f"{start} is not registered."
            names = yield from self._lookup.load_names(source)
        except InvalidSchemaError as error:
            return f"{start} cannot be read: {error}"
        if self._is_named(schema_id, names):
            return None
        if not names:
            return f"{start} gives its records no name."
        return f"{start} is not registered under subject {quote(self._prefix + min(names))}."

    def _is_named(self, schema_id: SchemaId, names: Iterable[str]) -> bool:
        state = self._lookup.state
        return any(state.is_of_subject(schema_id, self._prefix + name) for name in names)
