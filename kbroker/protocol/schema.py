"""How a message is declared: a typed class whose fields name their wire type and versions."""

import dataclasses
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Protocol,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

Kind = Literal["fixed", "string", "bytes", "records", "array", "struct"]


class WireType(NamedTuple):
    kind: Kind
    format: str = ""  # The `struct` code of a fixed-width type.
    item: "WireType | None" = None  # The element of an array.
    cls: type | None = None  # The class of a struct.


class Span(Protocol):
    """Record bytes that stay where they are. The writer passes one through untouched."""

    def __len__(self) -> int: ...


Int8 = Annotated[int, WireType("fixed", "b")]
Int16 = Annotated[int, WireType("fixed", "h")]
Int32 = Annotated[int, WireType("fixed", "i")]
Int64 = Annotated[int, WireType("fixed", "q")]
Uint16 = Annotated[int, WireType("fixed", "H")]
Float64 = Annotated[float, WireType("fixed", "d")]
Uuid = Annotated[bytes, WireType("fixed", "16s")]
# Decoded records are a view of the frame, so they are valid only as long as the frame is.
Records = Annotated[bytes | memoryview, WireType("records")]
RecordsOrSpan = Annotated[bytes | memoryview | Span, WireType("records")]

NO_UUID = bytes(16)
OPERATIONS_OMITTED = -(2**31)
_LAST_VERSION = 2**15 - 1
_PLAIN_TYPES = {bool: WireType("fixed", "?"), str: WireType("string"), bytes: WireType("bytes")}

T = TypeVar("T")


class Field(NamedTuple):
    name: str
    type: WireType
    default: object  # A value, or a class to call for a fresh one.
    versions: range
    nullable: range
    tag: int | None


@dataclass_transform()
def struct(cls: type[T]) -> type[T]:
    """Declares a message or a part of one. Every field needs a default."""
    # Generating these for each class would take a tenth of a broker's start.
    shared = {"__doc__": cls.__doc__ or cls.__name__, "__eq__": _equal, "__repr__": _shown}
    for name, value in (shared | {"__hash__": None}).items():
        setattr(cls, name, value)
    return dataclasses.dataclass(slots=True, eq=False, repr=False)(cls)


def _equal(one: Any, other: Any) -> bool:
    if type(other) is not type(one):
        return NotImplemented  # type: ignore[no-any-return]
    return all(getattr(one, name) == getattr(other, name) for name in one.__match_args__)


def _shown(message: Any) -> str:
    fields = (f"{name}={getattr(message, name)!r}" for name in message.__match_args__)
    return f"{type(message).__qualname__}({', '.join(fields)})"


def wire(
    default: object = list,
    *,
    since: int = 0,
    until: int = _LAST_VERSION,
    null_since: int = 0,
    tag: int | None = None,
) -> Any:
    """A field that exists from version `since` through `until`; other versions read `default`.

    A class as `default` is called for each instance. A field typed `X | None` may be null from
    `null_since` on; before that, None is written as the empty value.
    """
    metadata = {"versions": range(since, until + 1), "null_since": null_since, "tag": tag}
    if isinstance(default, type):
        return dataclasses.field(default_factory=default, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@cache
def fields_of(cls: type) -> tuple[Field, ...]:
    hints = get_type_hints(cls, include_extras=True)
    return tuple(_describe(field, hints[field.name]) for field in dataclasses.fields(cls))


def _describe(field: "dataclasses.Field[object]", hint: object) -> Field:
    nullable = range(0)
    if get_origin(hint) in (Union, UnionType):
        (hint,) = (choice for choice in get_args(hint) if choice is not NoneType)
        nullable = range(field.metadata.get("null_since", 0), _LAST_VERSION + 1)
    default = field.default_factory if field.default is dataclasses.MISSING else field.default
    versions = field.metadata.get("versions", range(_LAST_VERSION + 1))
    tag = field.metadata.get("tag")
    return Field(field.name, _wire_type(hint), default, versions, nullable, tag)


def _wire_type(hint: Any) -> WireType:
    if get_origin(hint) is Annotated:
        declared: WireType = get_args(hint)[1]
        return declared
    if get_origin(hint) is list:
        return WireType("array", item=_wire_type(get_args(hint)[0]))
    if hint in _PLAIN_TYPES:
        return _PLAIN_TYPES[hint]
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return WireType("struct", cls=hint)
    raise TypeError(f"{hint!r} has no wire type")
