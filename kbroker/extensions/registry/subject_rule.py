"""Which schema ids a topic takes for its keys, or for its values."""

from collections.abc import Iterable
from contextlib import suppress

from kbroker.config.setting import quote
from kbroker.extensions.registry.schema_lookup import SchemaLookup
from kbroker.extensions.registry.settings import TOPIC_NAME, TOPIC_RECORD_NAME
from kbroker.schemas.framing import KEY_ID_HEADER, VALUE_ID_HEADER, SchemaId
from kbroker.schemas.protobuf.message_indexes import read_indexes
from kbroker.schemas.record_names import Indexes
from kbroker.schemas.schema import InvalidRecordError, InvalidSchemaError, SchemaType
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

    def indexes_of(self, schema_id: SchemaId, payload: bytes) -> Indexes:
        """The Protobuf message that names the record's subject. It is empty if none does."""
        if self._subject:
            return ()
        version = next(self._lookup.state.holders(schema_id, self.context), None)
        if version and version.content.type == SchemaType.PROTOBUF:
            with suppress(InvalidRecordError):
                return read_indexes(payload)[0]
        return ()

    def is_known_to_take(self, schema_id: SchemaId, indexes: Indexes = ()) -> bool:
        lookup = self._lookup
        if self._subject:
            return lookup.state.is_of_subject(schema_id, self._subject)
        try:
            source = lookup.state.source_of(schema_id, self.context)
        except InvalidSchemaError:
            return False
        names = lookup.names.get(source, {}) if source else {}
        return self._is_named(schema_id, names.get(indexes, ()))

    def objection_to(self, schema_id: SchemaId, indexes: Indexes) -> Steps[str | None]:
        """Why the id is refused, as far as this node has read the registry."""
        if self.is_known_to_take(schema_id, indexes):
            return None
        start = f"has schema id {schema_id}, which"
        if self._subject:
            return f"{start} is not registered under subject {quote(self._subject)}."
        try:
            if (source := self._lookup.state.source_of(schema_id, self.context)) is None:
                return f"{start} is not registered."
            names = (yield from self._lookup.load_names(source)).get(indexes)
        except InvalidSchemaError as error:
            return f"{start} cannot be read: {error}"
        if names is None:
            return f"{start} has no message with the record's message indexes."
        if self._is_named(schema_id, names):
            return None
        if not names:
            return f"{start} gives its records no name."
        return f"{start} is not registered under subject {quote(self._prefix + min(names))}."

    def _is_named(self, schema_id: SchemaId, names: Iterable[str]) -> bool:
        state = self._lookup.state
        return any(state.is_of_subject(schema_id, self._prefix + name) for name in names)
