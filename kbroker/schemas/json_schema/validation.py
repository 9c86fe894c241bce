"""The `jsonschema` library's validator, made exact for decimals."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.protocols import Validator
from referencing import Registry

from kbroker.schemas.json_schema.bundle import Bundle
from kbroker.schemas.json_schema.values import equality_key, is_integer, is_number


def _multiple_of(_validator: Any, divisor: Any, value: Any, _schema: Any) -> Iterator[Exception]:
    if is_number(value) and Fraction(value) % Fraction(divisor):
        yield ValidationError(f"{value} is not a multiple of {divisor}")


def _unique_items(_validator: Any, is_on: bool, value: Any, _schema: Any) -> Iterator[Exception]:
    # The library compares each object with every other, which is too slow for a long array.
    if is_on and isinstance(value, list) and len(set(map(equality_key, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


_ExactValidator = validators.extend(
    Draft202012Validator,
    {"multipleOf": _multiple_of, "uniqueItems": _unique_items},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine(
        "integer", lambda _, value: is_integer(value)
    ),
)


def validator_of(bundle: Bundle) -> Validator:
    # The library's default registry would fetch a `$ref`. A bundle refers only to itself.
    validator: Validator = _ExactValidator(bundle.root, registry=Registry())
    return validator
