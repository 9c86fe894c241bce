"""The OpenAPI description of the registry's API on the port of `--http`."""

from kbroker.extensions.http.schemas import NUMBER, TEXT, Json, object_of, operation
from kbroker.extensions.registry.media_types import V1_JSON

_SUMMARIES = {
    "get": "Read from the schema registry.",
    "post": "Register, look up or check a schema.",
    "put": "Set a config or mode of the schema registry.",
    "delete": "Delete from the schema registry.",
}
_DESCRIPTION = (
    "`path` is a route of Confluent's Schema Registry API with its slashes, such as "
    "`subjects/orders-value/versions`. The query, the body and the reply are that route's. "
    "The broker needs `--schema-registry`."
)
_ERROR = {
    "description": "Confluent's code, and the cause in words.",
    "content": {V1_JSON: {"schema": object_of(error_code=NUMBER, message=TEXT)}},
}


def _described(method: str) -> Json:
    body = {"type": "object"} if method in ("post", "put") else None
    described = operation(_SUMMARIES[method], V1_JSON, body)
    described["responses"]["default"] = _ERROR
    return described | {"description": _DESCRIPTION}


OPERATIONS = {method: _described(method) for method in _SUMMARIES}
