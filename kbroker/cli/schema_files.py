"""Reads the schema files that `kbroker schemas` is given."""

import json
from pathlib import PurePath

from kbroker.errors import ConfigError, KbrokerError
from kbroker.schemas.schema import SchemaType

MAX_FILE_BYTES = 16 * 1024 * 1024
_TYPES = {".avsc": SchemaType.AVRO, ".json": SchemaType.JSON, ".proto": SchemaType.PROTOBUF}


def type_of(path: str, given: str | None, default: SchemaType | None = None) -> SchemaType:
    if found := SchemaType(given) if given else _TYPES.get(PurePath(path).suffix.lower(), default):
        return found
    raise ConfigError(f"{path} does not end in {', '.join(_TYPES)}; give --type")


def read_schema(path: str) -> str:
    """The same text whatever the file's byte-order mark and line ends."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise KbrokerError(f"cannot read {path}: {error.strerror}; check the name") from None
    if len(data) > MAX_FILE_BYTES:
        raise KbrokerError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB; is it a schema?")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise KbrokerError(f"line {line} of {path} is not UTF-8; save the file so") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
