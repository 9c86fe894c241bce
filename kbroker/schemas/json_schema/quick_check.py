"""Says whether a record is valid, at a small part of the validator's cost.

A check is built once from a schema's common keywords. It gives no reasons, and a subschema with any
other keyword goes to the validator, so its verdicts are the validator's.
"""

import operator
import re
from collections.abc import Callable
from typing import Any

from jsonschema.protocols import Validator

from kbroker.schemas.json_schema.bundle import ANNOTATIONS, Bundle, Subschema
from kbroker.schemas.json_schema.values import is_integer, is_number

Check = Callable[[Any], bool]

_CLASSES = {"array": list, "boolean": bool, "null": type(None), "object": dict, "string": str}
_NUMBER_LIMITS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_LENGTH_LIMITS = {
    prefix + counted: (kind, compare)
    for prefix, compare in (("min", operator.ge), ("max", operator.le))
    for counted, kind in (("Items", list), ("Length", str), ("Properties", dict))
}
_OBJECT_KEYWORDS = {"additionalProperties", "properties", "required"}
_KNOWN_KEYWORDS = {
    *("$ref", "allOf", "anyOf", "oneOf", "enum", "items", "pattern", "type"),
    *_OBJECT_KEYWORDS,
    *_NUMBER_LIMITS,
    *_LENGTH_LIMITS,
    *ANNOTATIONS,
}


def quick_check(bundle: Bundle, validator: Validator) -> Check:
    """For values from `read_record`."""
    return _Builder(bundle, validator).reference(bundle.root["$ref"])


class _Builder:
    def __init__(self, bundle: Bundle, validator: Validator) -> None:
        self._bundle = bundle
        self._validator = validator
        self._built: dict[str, Check] = {}

    def reference(self, reference: str) -> Check:
        built = self._built

        def check(value: Any) -> bool:  # Built at its first use, since it may refer to itself.
            if reference not in built:
                built[reference] = self._build(self._bundle.target(reference))
            return built[reference](value)

        return check

    def _build(self, schema: Subschema) -> Check:
        if isinstance(schema, bool):
            return lambda _: schema
        is_names = all(isinstance(each, str | None) for each in schema.get("enum", ()))
        if not (is_names and schema.keys() <= _KNOWN_KEYWORDS):
            check: Check = self._validator.evolve(schema=schema).is_valid
            return check
        keywords = [each for each in schema if each not in (*_OBJECT_KEYWORDS, *ANNOTATIONS)]
        checks = [self._keyword(keyword, schema[keyword]) for keyword in keywords]
        if schema.keys() & _OBJECT_KEYWORDS:
            checks.append(self._object(schema))
        return _all_of(checks)

    def _keyword(self, keyword: str, setting: Any) -> Check:
        if keyword == "$ref":
            return self.reference(setting)
        if keyword == "type":
            return _type(setting if isinstance(setting, list) else [setting])
        if keyword == "enum":
            names = set(setting)
            return lambda value: (type(value) is str or value is None) and value in names
        if keyword == "pattern":
            search = re.compile(setting).search
            return lambda value: type(value) is not str or search(value) is not None
        if keyword == "items":
            item = self._build(setting)
            return lambda value: type(value) is not list or all(map(item, value))
        if keyword in _NUMBER_LIMITS:
            is_within = _NUMBER_LIMITS[keyword]
            return lambda value: not is_number(value) or is_within(value, setting)
        if keyword in _LENGTH_LIMITS:
            kind, compare = _LENGTH_LIMITS[keyword]
            return lambda value: type(value) is not kind or compare(len(value), setting)
        parts = list(map(self._build, setting))
        if keyword == "allOf":
            return _all_of(parts)
        if keyword == "anyOf":
            return lambda value: any(part(value) for part in parts)
        return lambda value: [part(value) for part in parts].count(True) == 1

    def _object(self, schema: dict[str, Any]) -> Check:
        members = {name: self._build(each) for name, each in schema.get("properties", {}).items()}
        other = self._build(schema.get("additionalProperties", True))
        required = set(schema.get("required", ()))

        def check(value: Any) -> bool:
            if type(value) is not dict:
                return True
            for name, member in value.items():
                if not members.get(name, other)(member):
                    return False
            return value.keys() >= required

        return check


def _type(names: list[str]) -> Check:
    classes = {_CLASSES[name] for name in names if name in _CLASSES}
    if "number" in names or "integer" in names:
        classes.add(int)
        is_other = is_number if "number" in names else is_integer
        return lambda value: type(value) in classes or is_other(value)
    return lambda value: type(value) in classes


def _all_of(checks: list[Check]) -> Check:
    if len(checks) == 1:
        return checks[0]

    def check(value: Any) -> bool:
        for each in checks:  # noqa: SIM110  A generator takes twice the time.
            if not each(value):
                return False
        return True

    return check
