"""The JSON types that a property takes. The validator is asked, as it follows every reference."""

from collections.abc import Iterable
from typing import Any

from jsonschema import ValidationError
from jsonschema.protocols import Validator

from kbroker.schemas.json_schema.values import is_number

_EXAMPLES: dict[str, Any] = {
    "null": None,
    "boolean": True,
    "number": 1,
    "string": "",
    "array": [],
    "object": {},
}


def types_of(validator: Validator, name: str) -> set[str]:
    """Any property may be "absent" here. The record's check names a required one."""
    return {"absent"} | {
        json_type
        for json_type, example in _EXAMPLES.items()
        if not _refuses_type(validator.iter_errors({name: example}), name, example)
    }


def _refuses_type(errors: Iterable[ValidationError], name: str, example: Any) -> bool:
    for error in errors:
        if error.context:  # Of anyOf or oneOf.
            branches: list[list[ValidationError]] = [[] for _ in error.validator_value]
            for each in error.context:
                # The branch `false` gives an error without a path.
                branches[next(iter(each.relative_schema_path), 0)].append(each)
            if all(_refuses_type(each, name, example) for each in branches if each):
                return True
        elif list(error.absolute_path) == [name]:
            allowed = (
                [error.validator_value] if error.validator == "const" else error.validator_value
            )
            if error.validator == "type" or (
                error.validator in ("const", "enum")
                and not any(_have_one_type(each, example) for each in allowed)
            ):
                return True
    return False


def _have_one_type(one: Any, other: Any) -> bool:
    return type(one) is type(other) or (is_number(one) and is_number(other))
