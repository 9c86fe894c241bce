"""The OpenAPI description of the route under which this port serves the schema registry."""

from kbroker.extensions.http.schemas import NUMBER, TEXT, Json, object_of, operation

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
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
    "content": {_MEDIA_TYPE: {"schema": object_of(error_code=NUMBER, message=TEXT)}},
}


def _described(method: str) -> Json:
    body = {"type": "object"} if method in ("post", "put") else None
    described = operation(_SUMMARIES[method], _MEDIA_TYPE, body)
    described["responses"]["default"] = _ERROR
    return described | {"description": _DESCRIPTION}


OPERATIONS = {method: _described(method) for method in _SUMMARIES}
