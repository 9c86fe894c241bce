"""Refuses the JSON values that the protobuf library would silently turn into others.

The library takes a list for an empty message, cuts 1.5 to an enum's 1, and skips what is not
base64. It reports every other misfit itself.
"""

import math
import re
from ctypes import c_float
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pool import DescriptorPool

from kbroker.schemas.protobuf.any_payloads import ANY, AnyTypes
from kbroker.schemas.protobuf.descriptors import type_keyword
from kbroker.schemas.schema import InvalidRecordError

_BASE64 = re.compile(r"(?:[\w+/-]{4})*+(?:[\w+/-]{2}(?:==)?|[\w+/-]{3}=?)?", re.ASCII)
_WRAPPERS_FILE = "google/protobuf/wrappers.proto"
_OWN_JSON_FORMS = {
    f"google.protobuf.{name}"
    for name in ("Duration", "FieldMask", "ListValue", "Struct", "Timestamp", "Value")
}


def check_message(descriptor: Descriptor, value: Any, path: str, pool: DescriptorPool) -> None:
    if descriptor.full_name in _OWN_JSON_FORMS:
        return
    if descriptor.file.name == _WRAPPERS_FILE:
        _check_item(descriptor.fields[0], value, path, pool)
    elif not isinstance(value, dict):
        raise InvalidRecordError(f"{path} must be an object")
    elif descriptor.full_name == ANY:
        _check_any(value, path, pool)
    else:
        _check_fields(descriptor, value, path, pool)


def _check_any(value: dict[Any, Any], path: str, pool: DescriptorPool) -> None:
    if "@type" not in value:
        return
    if not isinstance(value["@type"], str):
        raise InvalidRecordError(f'the "@type" of {path} must be a string')
    descriptor = AnyTypes(pool).FindMessageTypeByName(value["@type"].rpartition("/")[2])
    fields = {name: item for name, item in value.items() if name != "@type"}
    if descriptor.full_name in (ANY, *_OWN_JSON_FORMS) or descriptor.file.name == _WRAPPERS_FILE:
        if list(fields) != ["value"]:
            raise InvalidRecordError(f'{path} must hold only "@type" and "value"')
        check_message(descriptor, fields["value"], path, pool)
    else:
        _check_fields(descriptor, fields, path, pool)


def _check_fields(
    descriptor: Descriptor, value: dict[Any, Any], path: str, pool: DescriptorPool
) -> None:
    fields = {field.json_name: field for field in descriptor.fields}
    fields = dict(descriptor.fields_by_name) | fields
    if descriptor.extension_ranges:
        fields |= {f"[{field.full_name}]": field for field in pool.FindAllExtensions(descriptor)}
    given = set()
    for name, content in value.items():
        field, field_path = fields.get(name), f"{path}.{name}"
        if field is None:
            raise InvalidRecordError(f"{field_path} is not a field of {descriptor.full_name}")
        if field.number in given:
            raise InvalidRecordError(f"{field_path} is given under two names")
        given.add(field.number)
        items = [content]
        if field.message_type and field.message_type.GetOptions().map_entry:
            field = field.message_type.fields_by_number[2]
            items = list(content.values()) if isinstance(content, dict) else []
        elif field.is_repeated:
            items = content if isinstance(content, list) else []
        for item in items:
            if item is not None:
                _check_item(field, item, field_path, pool)


def _check_item(field: FieldDescriptor, value: Any, path: str, pool: DescriptorPool) -> None:
    if field.message_type:
        check_message(field.message_type, value, path, pool)
        return
    keyword = type_keyword(field.type)
    try:
        fits = _fits(keyword, value)
    except (ValueError, TypeError, OverflowError):
        fits = False
    if not fits:
        raise InvalidRecordError(f"{path} is not a valid {keyword}: {value!r:.80}")


def _fits(keyword: str, value: Any) -> bool:
    if keyword == "bool" or isinstance(value, bool):
        return keyword == "bool"
    if keyword == "string":
        return isinstance(value, str)
    if keyword == "bytes":
        return _BASE64.fullmatch(value) is not None
    if keyword in ("float", "double"):
        number = float(value) if keyword == "double" else c_float(float(value)).value
        return math.isfinite(number) or value in ("NaN", "Infinity", "-Infinity")
    if keyword == "enum":
        is_name = isinstance(value, str) and value.isidentifier()
        return is_name or (not isinstance(value, float) and -(2**31) <= int(value) < 2**31)
    # An integer written with a point or an exponent is read as a double, which may round it.
    is_exact = isinstance(value, int) or (isinstance(value, str) and value.lstrip("-").isdigit())
    return is_exact or abs(float(value)) < 2**53
