"""Decides, one record at a time, whether plain JSON fits the columns and how they must grow.

These are the rules. `plain_json` lets Arrow read the records that are sure to pass them unchanged.
"""

import json
import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.evolution import (
    MAX_EXACT_INTEGER,
    MisfitError,
    field_count,
    merge_columns,
    too_large_for_double,
    type_name,
)
from kbroker.columns.names import FieldPath, field_name, shown

MAX_FIELDS = 1000  # At all depths together. An object that is used as a map never stops adding.
MAX_DEPTH = 20  # Readers of Delta's log and of Arrow's streams give up at 40 to 64 levels.
MAX_NAME_CHARS = 255
VALUE_FIELD = "value"  # It holds a record that is not an object.

# What a column takes, in the form of a parsed record: a dict by field name, a list of one item,
# one of `_SCALARS`, or an Arrow type that JSON cannot fill. None is a place without a column.
_Shape = Any
_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_SCALARS_BY_TYPE = {data_type: kind for kind, data_type in _SCALARS.items()}
_MAX_EXACT_DOUBLE = pa.scalar(float(MAX_EXACT_INTEGER))
_WORDS = {
    bool: "a boolean",
    int: "an integer",
    float: "a number with a fraction or an exponent",
    str: "a string",
    list: "an array",
    dict: "an object",
}


class JsonColumns:
    """A value is blank if it holds nothing but null, [] and {}. It tells no type, so it adds no
    column, and is stored as null unless it has one."""

    _shape: _Shape
    _padded_shape: _Shape
    _field_count: int
    _blanks: set[tuple[FieldPath, type]]
    _parsed_type: pa.StructType | None

    def __init__(self, columns: pa.Schema, *, evolve: bool) -> None:
        self._evolve = evolve
        self._large_integers: set[FieldPath] = set()  # These columns cannot become doubles.
        self._set_columns(columns)

    def admit(self, text: bytes) -> dict[str, Any]:
        """The record's fields, for which there now are columns. Raises `MisfitError`."""
        value = _parse(text)
        fields = value if isinstance(value, dict) else {VALUE_FIELD: value}
        record = _Judgement(self._field_count, self._large_integers)
        shape = record.grown(self._shape, fields, ())
        if record.need:
            if not self._evolve:
                raise MisfitError(record.need)
            self._set_columns(merge_columns(self.columns, pa.schema(list(_type_of(shape)))))
        self._large_integers |= record.large_integers
        new_blanks = record.blanks - self._blanks
        if new_blanks and len(self._blanks) + len(new_blanks) <= MAX_FIELDS:
            self._blanks |= new_blanks
            self._padded_shape = _padded(self._padded_shape, fields)
            self._parsed_type = None
        return fields

    def admit_parsed(self, array: pa.Array, path: FieldPath = ()) -> bool:
        """Whether `admit` is sure to agree with what Arrow parsed as `parsed_type`."""
        if pa.types.is_struct(array.type):
            children = zip(array.type, array.flatten(), strict=True)
            return all(self.admit_parsed(child, (*path, field.name)) for field, child in children)
        if pa.types.is_list(array.type):
            return self.admit_parsed(array.flatten(), (*path, None))
        if array.type == pa.string():  # Some versions of Arrow take any bytes.
            try:
                array.validate(full=True)
            except pa.ArrowInvalid:
                return False
        if array.type == pa.float64():  # Arrow rounds a large integer, and may take NaN.
            is_small = pc.less(pc.abs(array), _MAX_EXACT_DOUBLE)
            return not is_small.false_count
        if array.type == pa.int64() and self._evolve and path not in self._large_integers:
            ends = pc.min_max(array).as_py().values()
            return all(abs(each or 0) <= MAX_EXACT_INTEGER for each in ends)
        return True

    @property
    def parsed_type(self) -> pa.StructType:
        """For Arrow's reader: `fields_type` with room for the blanks that were seen."""
        if self._parsed_type is None:
            self._parsed_type = _type_of(self._padded_shape, is_for_parser=True)
        return self._parsed_type

    @property
    def empty_fields(self) -> set[FieldPath]:
        """The fields without a column that held an array or an object."""
        paths = {path for path, kind in self._blanks if kind in (list, dict)}
        return {path for path in paths if path[:-1] not in paths}

    def _set_columns(self, columns: pa.Schema) -> None:
        self.columns, self.columns_type = columns, pa.struct(list(columns))
        self._shape = self._padded_shape = _shape_of(self.columns_type)
        self.fields_type = _type_of(self._shape)  # The columns under their fields' names.
        self._field_count = field_count(self.columns_type)
        self._blanks = set()
        self._parsed_type = None


class _Judgement:
    """Of one record. It changes nothing outside, since a later field may yet reject the record."""

    def __init__(self, known_fields: int, known_large_integers: set[FieldPath]) -> None:
        self._field_count, self._known_large_integers = known_fields, known_large_integers
        self.need: str | None = None  # The first thing that the columns lack.
        self.large_integers: set[FieldPath] = set()
        self.blanks: set[tuple[FieldPath, type]] = set()

    def grown(self, shape: _Shape, value: Any, path: FieldPath) -> _Shape:
        """The shape that also takes this value, which is the same object if it does already."""
        kind = type(value)
        if len(path) > MAX_DEPTH:
            raise MisfitError(f"{shown(path)} is nested more than {MAX_DEPTH} levels deep")
        if value is None:
            grown = shape
        elif kind is dict and (shape is None or type(shape) is dict):
            grown = self._object(shape, value, path)
        elif kind is list and (shape is None or type(shape) is list):
            item = known = shape and shape[0]
            for each in value:
                item = self.grown(item, each, (*path, None))
            if item is not known:  # An earlier item may be a blank of another type, as in [[], 1].
                for each in value:
                    self.grown(item, each, (*path, None))
            grown = shape if item is known else [item]
        elif kind is int and (shape is None or shape is int or shape is float):
            grown = self._integer(shape, value, path)
        elif kind is float and (shape is None or shape is int or shape is float):
            grown = self._float(shape, value, path)
        elif shape is None or shape is kind:
            if kind is str and not _is_unicode(value):
                raise MisfitError(f"{shown(path)} holds half of a surrogate pair")
            grown = kind
        else:
            raise MisfitError(_conflict(shape, value, path))
        if grown is None:
            self.blanks.add((path, kind))
        return grown

    def _object(self, shape: _Shape, value: dict[str, Any], path: FieldPath) -> _Shape:
        known, changes = shape or {}, {}
        for name, member in value.items():
            old, place = known.get(name), (*path, name)
            if old is None and not (len(name) <= MAX_NAME_CHARS and _is_unicode(name)):
                raise MisfitError(
                    f"the name of {shown(place)} has over {MAX_NAME_CHARS} characters, "
                    "or half of a surrogate pair"
                )
            if (new := self.grown(old, member, place)) is old:
                continue
            changes[name] = new
            if old is None:
                self.need = self.need or f"{shown(place)} has no column"
                self._field_count += 1
                if self._field_count > MAX_FIELDS:
                    raise MisfitError(f"{shown(place)} is past the limit of {MAX_FIELDS} fields")
        return known | changes if changes else shape

    def _integer(self, shape: _Shape, value: int, path: FieldPath) -> _Shape:
        if abs(value) > MAX_EXACT_INTEGER:
            if not -(2**63) <= value < 2**63:
                raise MisfitError(f"{shown(path)} holds an integer that does not fit 64 bits")
            if shape is float:
                raise MisfitError(too_large_for_double(path))
            self.large_integers.add(path)
        return shape or int

    def _float(self, shape: _Shape, value: float, path: FieldPath) -> _Shape:
        if not math.isfinite(value):
            raise MisfitError(f"{shown(path)} holds NaN, Infinity or a number beyond a double")
        if shape is int:
            conflict = _conflict(shape, value, path)
            if path in self.large_integers or path in self._known_large_integers:
                raise MisfitError(f"{conflict}, with integers that a double would round")
            self.need = self.need or conflict
        return float


def _parse(text: bytes) -> Any:
    try:
        return _DECODER.decode(text.decode())
    except UnicodeDecodeError as error:
        raise MisfitError(f"the value is not JSON: byte {error.start} is not UTF-8") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.lower().removesuffix(' at')} at character {error.pos}"
        raise MisfitError(f"the value is not JSON: {cause}") from None
    except ValueError:
        raise MisfitError("the value holds an integer that does not fit 64 bits") from None
    except RecursionError:
        raise MisfitError(f"the value is nested more than {MAX_DEPTH} levels deep") from None


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen = set()
        for name, _ in pairs:
            if name in seen:
                raise MisfitError(f"{shown((name,))} occurs twice in one object")
            seen.add(name)
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_members)


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _conflict(shape: _Shape, value: Any, path: FieldPath) -> str:
    column = "struct" if isinstance(shape, dict) else type_name(_type_of(shape))
    return f"{shown(path)} holds {_WORDS[type(value)]}, and its column is {column}"


def _shape_of(data_type: pa.DataType) -> _Shape:
    if pa.types.is_struct(data_type):
        return {field_name(each): _shape_of(each.type) for each in data_type}
    if pa.types.is_list(data_type):
        return [_shape_of(data_type.value_type)]
    return _SCALARS_BY_TYPE.get(data_type, data_type)


def _type_of(shape: _Shape, *, is_for_parser: bool = False) -> pa.DataType:
    """The parser gets the null type where it would guess, as it does for a timestamp. It never
    gets a list of that type, whose nulls it miscounts."""
    if shape is None or isinstance(shape, dict):
        members = (shape or {}).items()
        return pa.struct([(name, _type_of(s, is_for_parser=is_for_parser)) for name, s in members])
    if isinstance(shape, list):
        item = _type_of(shape[0], is_for_parser=is_for_parser)
        return item if pa.types.is_null(item) else pa.list_(item)
    if isinstance(shape, type):
        return _SCALARS[shape]
    return pa.null() if is_for_parser else shape


def _padded(shape: _Shape, value: Any) -> _Shape:
    """The shape with a place for each blank in a value that it takes."""
    if isinstance(value, dict):
        known = shape if isinstance(shape, dict) else {}
        return known | {name: _padded(known.get(name), each) for name, each in value.items()}
    if isinstance(value, list):
        item = shape[0] if isinstance(shape, list) else None
        for each in value:
            item = _padded(item, each)
        return [item]
    return shape
