import json

from kbroker.schemas.json_schema.schema import JsonSchema
from kbroker.schemas.schema import SchemaSource, SchemaType

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
STRING, INTEGER, NUMBER, NULL = ({"type": name} for name in ("string", "integer", "number", "null"))


def parse(schema, references=None):
    text = schema if isinstance(schema, str) else json.dumps(schema)
    named = tuple((name, json.dumps(each)) for name, each in (references or {}).items())
    return JsonSchema(SchemaSource(SchemaType.JSON, text, named), is_new=True)
