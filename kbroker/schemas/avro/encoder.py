"""Checks JSON values against a schema and has the `avro` library write them.

The library would guess the branches of unions, so it gets exact values that name their branches.
"""

from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

from avro.io import BinaryEncoder, DatumWriter
from avro.schema import EnumSchema, Field, FixedSchema, RecordSchema, Schema, UnionSchema

from kbroker.schemas.avro.defaults import DefaultChecker, describe
from kbroker.schemas.avro.json_text import excerpt
from kbroker.schemas.avro.json_values import checked_text, from_json
from kbroker.schemas.avro.model import Container, element, label
from kbroker.schemas.avro.record_errors import FieldError

# A number goes to the branch of a union that keeps it most exactly.
_NUMBER_RANKS = {"int": 0, "long": 0, "double": 1, "float": 2}


class Choice(NamedTuple):
    branch: Schema
    datum: Any
    was_wrapped: bool = False

    def is_plain(self, branch: Schema) -> bool:
        return self.branch is branch and not self.was_wrapped


def encode(root: Schema, value: Any) -> bytes:
    datum = Converter().datum(root, value)
    if root.type == "bytes":  # Confluent's serializers write no length here.
        return bytes(datum)
    output = BytesIO()
    _Writer().write_data(root, datum, BinaryEncoder(output))
    return output.getvalue()


class _Writer(DatumWriter):
    def write_union(self, writers_schema: UnionSchema, datum: Any, encoder: BinaryEncoder) -> None:
        encoder.write_long([*map(id, writers_schema.schemas)].index(id(datum.branch)))
        self.write_data(datum.branch, datum.datum, encoder)


class Converter:
    """Turns the JSON values of one record into the writer's. Raises `FieldError`."""

    def __init__(self) -> None:
        # Nested unions would otherwise try each value an exponential number of times.
        # An entry holds its value, so that no other value gets the same identity.
        self._choices: dict[tuple[int, int], tuple[Any, Choice | FieldError]] = {}
        self._defaults = DefaultChecker()

    def datum(self, node: Schema, value: Any) -> Any:
        if isinstance(node, UnionSchema):
            choice = self.choose(node, value)
            if isinstance(choice, FieldError):
                raise choice
            return choice
        if isinstance(node, RecordSchema):
            return self._record(node, value)
        if isinstance(node, Container):
            return self._container(node, value)
        if isinstance(node, EnumSchema):
            if value not in node.symbols:
                raise FieldError(f"{excerpt(value)} is not a symbol of {node.fullname}")
            return value
        try:
            return from_json(node, value)
        except ValueError as error:
            raise FieldError(f"{excerpt(value)} {error}") from None

    def choose(self, union: UnionSchema, value: Any) -> Choice | FieldError:
        """The first branch that the value fits, or the one that a wrapper like {"int": 1} names."""
        key = (id(union), id(value))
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
        self, union: UnionSchema, named: Schema, inner: Any, *, plain: Choice | FieldError
    ) -> Choice | FieldError:
        bare = self.choose(union, inner)
        if isinstance(plain, Choice) and isinstance(bare, Choice) and bare.is_plain(named):
            return plain  # The object fits a map or a record, and its content needs no wrapper.
        try:
            return Choice(named, self.datum(named, inner), was_wrapped=True)
        except FieldError as error:
            return plain if isinstance(plain, Choice) else error

    def _record(self, record: RecordSchema, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise FieldError(f"{excerpt(value)} is not an object, as {record.fullname} needs")
        fields = record.fields_dict
        for name in value:
            if name not in fields:
                raise FieldError(f"{record.fullname} has no such field").under(str(name))
        datum = {}
        try:
            for name, field in fields.items():
                is_given = name in value
                datum[name] = (
                    self.datum(field.type, value[name]) if is_given else self._absent(field)
                )
        except FieldError as error:
            raise error.under(name) from None
        return datum

    def _container(self, node: Container, value: Any) -> Any:
        is_map = node.type == "map"
        if not isinstance(value, dict if is_map else list):
            raise FieldError(f"{excerpt(value)} is not {'an object' if is_map else 'an array'}")
        datum = {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                datum[checked_text(key) if is_map else key] = self.datum(element(node), item)
            except FieldError as error:
                raise error.under(key) from None
            except ValueError as error:
                raise FieldError(f"the key {excerpt(key)} {error}") from None
        return datum if is_map else list(datum.values())

    def _absent(self, field: Field) -> Any:
        if not field.has_default:
            raise FieldError("it is missing, and has no default")
        try:
            if self._defaults.has_valid_default(field):
                return self._default(field.type, field.default)
        except (UnicodeEncodeError, OverflowError):
            pass
        raise FieldError("it is missing, and its default is not a value of its type")

    def _default(self, node: Schema, value: Any) -> Any:
        if isinstance(node, UnionSchema):
            branch = next(each for each in node.schemas if self._defaults.fits(each, value))
            return Choice(branch, self._default(branch, value))
        if isinstance(node, RecordSchema):
            return {
                name: self._default(field.type, value.get(name, field.default))
                for name, field in node.fields_dict.items()
            }
        if isinstance(node, Container):
            if node.type == "array":
                return [self._default(element(node), item) for item in value]
            return {key: self._default(element(node), item) for key, item in value.items()}
        if isinstance(node, EnumSchema):
            return self.datum(node, value)
        if isinstance(node, FixedSchema):  # Java's decoder also pads or cuts it.
            return value.encode("latin-1").ljust(node.size, b"\0")[: node.size]
        return value.encode("latin-1") if node.type == "bytes" else value


def wrapped_branch(union: UnionSchema, value: Any) -> Schema | None:
    """The branch that the only key of an object names."""
    if not isinstance(value, dict) or len(value) != 1:
        return None
    return next((branch for branch in union.schemas if label(branch) in value), None)


def _candidates(union: UnionSchema, value: Any) -> Iterator[Schema]:
    """The branches that could take this kind of JSON value, in the order to try them."""
    branches = union.schemas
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
        branches = sorted(branches, key=lambda branch: _NUMBER_RANKS.get(branch.type, 3))
    return (branch for branch in branches if branch.type in kinds)


def _likeliest_error(union: UnionSchema, value: Any, errors: list[FieldError]) -> FieldError:
    if len(errors) == 1:
        return errors[0]
    cause = f"{excerpt(value)} fits no branch of the union {describe(union)}"
    if deepest := max(errors, key=lambda error: error.path.count("."), default=None):
        cause += f" ({str(deepest.for_user())[:300]})" if deepest.path else ""
    return FieldError(cause)
