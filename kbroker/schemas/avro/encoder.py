"""Checks JSON values against a schema and has fastavro write them.

fastavro would coerce values and guess the branches of unions. So it gets a schema without logical
types or defaults, and values that are already exact and that name their branches.
"""

from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

import fastavro

from kbroker.schemas.avro.defaults import DefaultChecker, describe
from kbroker.schemas.avro.json_text import excerpt
from kbroker.schemas.avro.json_values import checked_text, from_json
from kbroker.schemas.avro.model import (
    NO_DEFAULT,
    AvroType,
    Container,
    Enum,
    Field,
    Fixed,
    Named,
    Record,
    Union,
)
from kbroker.schemas.avro.record_errors import FieldError

# A number goes to the branch of a union that keeps it most exactly.
_NUMBER_RANKS = {"int": 0, "long": 0, "double": 1, "float": 2}


class Choice(NamedTuple):
    branch: AvroType
    datum: Any
    was_wrapped: bool = False

    def is_plain(self, branch: AvroType) -> bool:
        return self.branch is branch and not self.was_wrapped


class Encoder:
    def __init__(self, root: AvroType) -> None:
        self._root = root
        self._schema = fastavro.parse_schema(_plain_schema(root, set()))

    def encode(self, value: Any) -> bytes:
        datum = Converter().datum(self._root, value)
        if self._root.kind == "bytes":  # Confluent's serializers write no length here.
            return bytes(datum)
        output = BytesIO()
        fastavro.schemaless_writer(output, self._schema, datum)
        return output.getvalue()


class Converter:
    """Turns the JSON values of one record into fastavro's. Raises `FieldError`."""

    def __init__(self) -> None:
        # Nested unions would otherwise try each value an exponential number of times.
        # An entry holds its value, so that no other value gets the same identity.
        self._choices: dict[tuple[Union, int], tuple[Any, Choice | FieldError]] = {}
        self._defaults = DefaultChecker()

    def datum(self, node: AvroType, value: Any) -> Any:
        if isinstance(node, Union):
            choice = self.choose(node, value)
            if isinstance(choice, FieldError):
                raise choice
            return _plain_name(choice.branch), choice.datum
        if isinstance(node, Record):
            return self._record(node, value)
        if isinstance(node, Container):
            return self._container(node, value)
        if isinstance(node, Enum):
            if value not in node.symbols:
                raise FieldError(f"{excerpt(value)} is not a symbol of {node.name}")
            return _plain_symbol(node.symbols.index(value))
        try:
            return from_json(node, value)
        except ValueError as error:
            raise FieldError(f"{excerpt(value)} {error}") from None

    def choose(self, union: Union, value: Any) -> Choice | FieldError:
        """The first branch that the value fits, or the one that a wrapper like {"int": 1} names."""
        key = (union, id(value))
        if key in self._choices:
            return self._choices[key][1]
        errors = []
        result: Choice | FieldError
        for branch in _candidates(union, value):
            try:
                result = Choice(branch, self.datum(branch, value))
                break
            except FieldError as error:
                errors.append(error)
        else:
            result = _likeliest_error(union, value, errors)
        if named := wrapped_branch(union, value):
            result = self._unwrap(union, named, *value.values(), plain=result)
        self._choices[key] = (value, result)
        return result

    def _unwrap(
        self, union: Union, named: AvroType, inner: Any, *, plain: Choice | FieldError
    ) -> Choice | FieldError:
        bare = self.choose(union, inner)
        if isinstance(plain, Choice) and isinstance(bare, Choice) and bare.is_plain(named):
            return plain  # The object fits a map or a record, and its content needs no wrapper.
        try:
            return Choice(named, self.datum(named, inner), was_wrapped=True)
        except FieldError as error:
            return plain if isinstance(plain, Choice) else error

    def _record(self, record: Record, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise FieldError(f"{excerpt(value)} is not an object, as {record.name} needs")
        for name in value:
            if name not in record.fields:
                raise FieldError(f"{record.name} has no such field").under(str(name))
        datum = {}
        try:
            for name, field in record.fields.items():
                is_given = name in value
                datum[name] = (
                    self.datum(field.type, value[name]) if is_given else self._absent(field)
                )
        except FieldError as error:
            raise error.under(name) from None
        return datum

    def _container(self, node: Container, value: Any) -> Any:
        is_map = node.kind == "map"
        if not isinstance(value, dict if is_map else list):
            raise FieldError(f"{excerpt(value)} is not {'an object' if is_map else 'an array'}")
        datum = {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                datum[checked_text(key) if is_map else key] = self.datum(node.element, item)
            except FieldError as error:
                raise error.under(key) from None
            except ValueError as error:
                raise FieldError(f"the key {excerpt(key)} {error}") from None
        return datum if is_map else list(datum.values())

    def _absent(self, field: Field) -> Any:
        if field.default is NO_DEFAULT:
            raise FieldError("it is missing, and has no default")
        try:
            if self._defaults.has_valid_default(field):
                return self._default(field.type, field.default)
        except (UnicodeEncodeError, OverflowError):
            pass
        raise FieldError("it is missing, and its default is not a value of its type")

    def _default(self, node: AvroType, value: Any) -> Any:
        if isinstance(node, Union):
            branch = next(each for each in node.branches if self._defaults.fits(each, value))
            return _plain_name(branch), self._default(branch, value)
        if isinstance(node, Record):
            return {
                name: self._default(field.type, value.get(name, field.default))
                for name, field in node.fields.items()
            }
        if isinstance(node, Container):
            if node.kind == "array":
                return [self._default(node.element, item) for item in value]
            return {key: self._default(node.element, item) for key, item in value.items()}
        if isinstance(node, Enum):
            return self.datum(node, value)
        if isinstance(node, Fixed):  # Java's decoder also pads or cuts it.
            return value.encode("latin-1").ljust(node.size, b"\0")[: node.size]
        return value.encode("latin-1") if node.kind == "bytes" else value


def wrapped_branch(union: Union, value: Any) -> AvroType | None:
    """The branch that the only key of an object names."""
    if not isinstance(value, dict) or len(value) != 1:
        return None
    return next((branch for branch in union.branches if branch.label in value), None)


def _candidates(union: Union, value: Any) -> Iterator[AvroType]:
    """The branches that could take this kind of JSON value, in the order to try them."""
    branches = union.branches
    kinds: tuple[str, ...]
    if value is None:
        kinds = ("null",)
    elif isinstance(value, bool):
        kinds = ("boolean",)
    elif isinstance(value, dict):
        kinds = ("record", "map")
    elif isinstance(value, list):
        kinds = ("array",)
    elif isinstance(value, str):
        kinds = ("string", "enum", "bytes", "fixed", *_NUMBER_RANKS)
    else:
        kinds = ("bytes", "fixed", *_NUMBER_RANKS)
        branches = sorted(branches, key=lambda branch: _NUMBER_RANKS.get(branch.kind, 3))
    return (branch for branch in branches if branch.kind in kinds)


def _likeliest_error(union: Union, value: Any, errors: list[FieldError]) -> FieldError:
    if len(errors) == 1:
        return errors[0]
    cause = f"{excerpt(value)} fits no branch of the union {describe(union)}"
    if deepest := max(errors, key=lambda error: error.path.count("."), default=None):
        cause += f" ({str(deepest.for_user())[:300]})" if deepest.path else ""
    return FieldError(cause)


def _plain_name(node: AvroType) -> str:
    """A name without a namespace, since fastavro resolves some names otherwise than Java."""
    return f"type{id(node)}" if isinstance(node, Named) else node.kind


def _plain_schema(node: AvroType, defined: set[AvroType]) -> Any:
    if isinstance(node, Union):
        return [_plain_schema(branch, defined) for branch in node.branches]
    if isinstance(node, Container):
        return {"type": node.kind, node.element_key: _plain_schema(node.element, defined)}
    if node in defined or not isinstance(node, Named):
        return _plain_name(node)
    defined.add(node)
    schema: dict[str, Any] = {"type": node.kind, "name": _plain_name(node)}
    if isinstance(node, Record):
        schema["fields"] = [
            {"name": name, "type": _plain_schema(field.type, defined)}
            for name, field in node.fields.items()
        ]
    elif isinstance(node, Enum):
        schema["symbols"] = [_plain_symbol(index) for index in range(len(node.symbols))]
    elif isinstance(node, Fixed):
        schema["size"] = node.size
    return schema


def _plain_symbol(index: int) -> str:
    """fastavro refuses symbols that another registry may have stored."""
    return f"symbol{index}"
