"""Parses a schema of any format. A format's library is imported when that format is first used."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from kbroker.errors import KbrokerError
from kbroker.schemas.schema import InvalidSchemaError, ParsedSchema, SchemaSource, SchemaType

MAX_SCHEMA_CHARACTERS = 1024 * 1024
MAX_CHARACTERS_WITH_REFERENCES = 8 * MAX_SCHEMA_CHARACTERS
_MAX_CACHED_SCHEMAS = 256
_MAX_CACHED_CHARACTERS = MAX_CHARACTERS_WITH_REFERENCES

_CLASSES = {
    SchemaType.AVRO: ("kbroker.schemas.avro.schema", "AvroSchema"),
    SchemaType.JSON: ("kbroker.schemas.json_schema.schema", "JsonSchema"),
    SchemaType.PROTOBUF: ("kbroker.schemas.protobuf.schema", "ProtobufSchema"),
}

# The least recently used schema comes first.
_cache: OrderedDict[tuple[SchemaSource, bool], ParsedSchema] = OrderedDict()
_cache_lock = threading.Lock()


def parse(source: SchemaSource, *, is_new: bool = False) -> ParsedSchema:
    """Raises `InvalidSchemaError`, or `KbrokerError` if the format's library is not installed."""
    key = (source, is_new)
    with _cache_lock:
        if key in _cache:
            _cache.move_to_end(key)
            return _cache[key]
    _check_size(source)
    with bounded_depth():
        parsed = class_of(source.type)(source, is_new=is_new)
    with _cache_lock:
        _cache[key] = parsed
        characters = sum(_characters(cached) for cached, _ in _cache)
        while len(_cache) > _MAX_CACHED_SCHEMAS or characters > _MAX_CACHED_CHARACTERS:
            (evicted, _), _ = _cache.popitem(last=False)
            characters -= _characters(evicted)
    return parsed


@contextmanager
def bounded_depth() -> Iterator[None]:
    """Refuses a schema on which the work inside the block reaches Python's recursion limit."""
    try:
        yield
    except RecursionError:
        raise InvalidSchemaError("The schema is nested too deeply") from None


def class_of(schema_type: SchemaType) -> type[ParsedSchema]:
    module, name = _CLASSES[schema_type]
    try:
        schema_class: type[ParsedSchema] = getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        raise KbrokerError(
            f"{schema_type} schemas need {error.name}: pip install 'kbroker[registry]'"
        ) from None
    return schema_class


def _characters(source: SchemaSource) -> int:
    return len(source.text) + sum(len(text) for _, text in source.references)


def _check_size(source: SchemaSource) -> None:
    if len(source.text) > MAX_SCHEMA_CHARACTERS:
        raise InvalidSchemaError(
            f"The schema has {len(source.text)} characters, "
            f"and the limit is {MAX_SCHEMA_CHARACTERS}"
        )
    if _characters(source) > MAX_CHARACTERS_WITH_REFERENCES:
        raise InvalidSchemaError(
            f"The schema and its references have {_characters(source)} characters, "
            f"and the limit is {MAX_CHARACTERS_WITH_REFERENCES}"
        )
