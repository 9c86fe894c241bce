"""Whether one schema reads all that another can write.

The `avro` library judges each pair of types. The walk through fields and branches is ours, since
the library's loses which message belongs to which path, and its results can grow exponentially.
"""

from typing import Any, NamedTuple

from avro.compatibility import (
    CompatibleResult,
    ReaderWriterCompatibilityChecker,
    SchemaCompatibilityResult,
    schema_name_equals,
)
from avro.compatibility import SchemaIncompatibilityType as Fault
from avro.schema import NamedSchema, RecordSchema, Schema, UnionSchema

from kbroker.schemas.avro.model import (
    ELEMENT_KEYS,
    FRACTION_DIGITS,
    Container,
    aliases,
    element,
    label,
    logical_type,
    precision_and_scale,
)

MAX_CONFLICTS = 100

# Clients match these texts, which are those of Confluent's registry.
_DESCRIPTIONS = {
    "FIXED_SIZE_MISMATCH": "The size of FIXED type field at path '{path}' in the {reader} schema "
    "does not match with the {writer} schema",
    "TYPE_MISMATCH": "The type (path '{path}') of a field in the {reader} schema does not match "
    "with the {writer} schema",
    "NAME_MISMATCH": "The name of the schema has changed (path '{path}')",
    "MISSING_ENUM_SYMBOLS": "The {reader} schema is missing enum symbols '{detail}' at path "
    "'{path}' in the {writer} schema",
    "MISSING_UNION_BRANCH": "The {reader} schema is missing a type inside a union field at path "
    "'{path}' in the {writer} schema",
    "READER_FIELD_MISSING_DEFAULT_VALUE": "The field '{detail}' at path '{path}' in the {reader} "
    "schema has no default value and is missing in the {writer} schema",
}


class Conflict(NamedTuple):
    error_type: str
    detail: str
    path: str = ""  # A JSON pointer into the reader's schema.
    fields: tuple[str, ...] = ()  # The field at fault, after those that contain it.

    def message(self, reader_name: str, writer_name: str) -> str:
        description = _DESCRIPTIONS[self.error_type].format(
            path=self.path or "/", detail=self.detail, reader=reader_name, writer=writer_name
        )
        field = ".".join(self.fields)
        suffix = f", field:'{field}'" if field not in ("", self.detail) else ""
        return (
            f"{{errorType:'{self.error_type}', description:'{description}', "
            f"additionalInfo:'{self.detail}'{suffix}}}"
        )


def conflicts(reader: Schema, writer: Schema) -> list[Conflict]:
    return _Checker().check(reader, writer)


class _Checker(ReaderWriterCompatibilityChecker):
    def __init__(self) -> None:
        self._results: dict[tuple[int, int], list[Conflict]] = {}

    def check(self, reader: Schema, writer: Schema) -> list[Conflict]:
        if isinstance(reader, UnionSchema):
            return self._union(reader, writer)
        if isinstance(writer, UnionSchema):
            return [
                conflict
                for index, branch in enumerate(writer.schemas)
                for conflict in _under(f"/{index}", self.check(reader, branch))
            ]
        if isinstance(reader, Container) and isinstance(writer, type(reader)):
            return _under(
                f"/{ELEMENT_KEYS[reader.type]}", self.check(element(reader), element(writer))
            )
        pair = id(reader), id(writer)
        if pair not in self._results:
            faults = self.calculate_compatibility(reader, writer, []).incompatibilities
            found = [_explained(fault, reader, writer) for fault in faults]
            if Fault.type_mismatch not in faults:
                found = _logical_conflicts(reader, writer) + found
            self._results[pair] = found  # What a recursive type finds for itself.
            if isinstance(reader, RecordSchema) and isinstance(writer, RecordSchema):
                self._results[pair] = found + self._fields(reader, writer)[:MAX_CONFLICTS]
        return self._results[pair]

    def check_reader_writer_record_fields(self, *_: Any, **__: Any) -> SchemaCompatibilityResult:
        return CompatibleResult  # `_fields` walks them.

    def _fields(self, reader: RecordSchema, writer: RecordSchema) -> list[Conflict]:
        found = []
        writer_fields = writer.fields_dict
        for index, (name, field) in enumerate(reader.fields_dict.items()):
            written = [
                old for old in dict.fromkeys([name, *aliases(field)]) if old in writer_fields
            ]
            here = []
            if len(written) > 1:
                detail = f"the name and aliases match several writer fields: {', '.join(written)}"
                here = [Conflict("NAME_MISMATCH", detail, "/aliases")]
            elif written:
                here = _under("/type", self.check(field.type, writer_fields[written[0]].type))
            elif not field.has_default:
                here = [Conflict("READER_FIELD_MISSING_DEFAULT_VALUE", name)]
            found += _under(f"/fields/{index}", here, name)
        return found

    def _union(self, reader: UnionSchema, writer: Schema) -> list[Conflict]:
        if isinstance(writer, UnionSchema):
            written = {f"/{index}": branch for index, branch in enumerate(writer.schemas)}
        else:
            written = {"": writer}
        by_label = {label(branch): branch for branch in reader.schemas}
        found = []
        for path, branch in written.items():
            # A decoder takes the branch of the same name, even if another would fit better.
            same = by_label.get(label(branch))
            causes = self.check(same, branch) if same else []
            if causes or not (same or self._reads_as_another(reader, branch)):
                detail = f"reader union lacking writer type: {branch.type.upper()}"
                fields = causes[0].fields if causes else ()
                found.append(Conflict("MISSING_UNION_BRANCH", detail, path, fields))
        return found

    def _reads_as_another(self, reader: UnionSchema, writer: Schema) -> bool:
        return any(
            not self.check(branch, writer)
            for branch in reader.schemas
            if not isinstance(branch, NamedSchema)
            or (isinstance(writer, NamedSchema) and schema_name_equals(branch, writer))
        )


def _explained(fault: Fault, reader: Any, writer: Any) -> Conflict:
    """The library's finding, in the words of Java's."""
    if fault is Fault.name_mismatch:
        return Conflict("NAME_MISMATCH", f"expected: {writer.fullname}", "/name")
    if fault is Fault.fixed_size_mismatch:
        detail = f"expected: {writer.size}, found: {reader.size}"
        return Conflict("FIXED_SIZE_MISMATCH", detail, "/size")
    if fault is Fault.missing_enum_symbols:
        missing = sorted(set(writer.symbols) - set(reader.symbols))
        return Conflict("MISSING_ENUM_SYMBOLS", f"[{', '.join(missing)}]", "/symbols")
    return _type_mismatch(reader.type.upper(), writer.type.upper())


def _logical_conflicts(reader: Schema, writer: Schema) -> list[Conflict]:
    """Changes after which the same bytes still decode, but to another amount or time."""
    if logical_type(reader) == logical_type(writer) == "decimal":
        precision, scale = precision_and_scale(reader)
        written_precision, written_scale = precision_and_scale(writer)
        if scale != written_scale or precision < written_precision:
            written = f"decimal({written_precision}, {written_scale})"
            return [_type_mismatch(f"decimal({precision}, {scale})", written)]
    units = {_time_unit(reader), _time_unit(writer)}
    if len(units) > 1 and None not in units:
        return [_type_mismatch(str(logical_type(reader)), str(logical_type(writer)))]
    return []


def _time_unit(node: Schema) -> int | str | None:
    return "day" if logical_type(node) == "date" else FRACTION_DIGITS.get(logical_type(node) or "")


def _type_mismatch(reader: str, writer: str) -> Conflict:
    detail = f"reader type: {reader} not compatible with writer type: {writer}"
    return Conflict("TYPE_MISMATCH", detail)


def _under(path: str, found: list[Conflict], *fields: str) -> list[Conflict]:
    return [each._replace(path=path + each.path, fields=fields + each.fields) for each in found]
