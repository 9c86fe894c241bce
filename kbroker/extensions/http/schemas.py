"""The pieces that the OpenAPI description is made of."""

from typing import Any

Json = dict[str, Any]

TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def or_null(schema: Json) -> Json:
    return {"type": [schema["type"], "null"]}


def list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


def map_of(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def object_of(optional: str = "", **fields: Json) -> Json:
    required = [name for name in fields if name not in optional.split() and optional != "*"]
    return {
        "type": "object",
        "properties": fields,
        "required": required,
        "additionalProperties": False,
    }


def operation(
    summary: str,
    reply: Json | str,
    body: Json | None = None,
    status: int = 200,
    **query: tuple[Json, str],
) -> Json:
    """`reply` is a schema, or a media type other than JSON."""
    content = {reply: {}} if isinstance(reply, str) else {"application/json": {"schema": reply}}
    return {
        "summary": summary,
        "parameters": [
            {"name": name.rstrip("_"), "in": "query", "schema": schema, "description": meaning}
            for name, (schema, meaning) in query.items()
        ],
        **({"requestBody": {"content": {"application/json": {"schema": body}}}} if body else {}),
        "responses": {
            str(status): {"description": "Done.", "content": content},
            "default": {"$ref": "#/components/responses/Error"},
        },
    }
