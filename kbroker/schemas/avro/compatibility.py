"""Avro's rules of schema resolution: whether one schema reads all that another can write."""

from typing import NamedTuple

from kbroker.schemas.avro.model import (
    FRACTION_DIGITS,
    NO_DEFAULT,
    AvroType,
    Container,
    Enum,
    Fixed,
    Named,
    Record,
    Union,
)

MAX_CONFLICTS = 100

# The other types that each type reads.
_PROMOTIONS = {
    "long": ("int",),
    "float": ("int", "long"),
    "double": ("int", "long", "float"),
    "bytes": ("string",),
    "string": ("bytes",),
}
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


def conflicts(reader: AvroType, writer: AvroType) -> list[Conflict]:
    return _Checker().check(reader, writer)


class _Checker:
    def __init__(self) -> None:
        self._results: dict[tuple[AvroType, AvroType], list[Conflict]] = {}

    def check(self, reader: AvroType, writer: AvroType) -> list[Conflict]:
        if isinstance(reader, Union):
            return self._union(reader, writer)
        if isinstance(writer, Union):
            return [
                conflict
                for index, branch in enumerate(writer.branches)
                for conflict in _under(f"/{index}", self.check(reader, branch))
            ]
        if reader.kind != writer.kind and writer.kind not in _PROMOTIONS.get(reader.kind, ()):
            return [_type_mismatch(reader.kind.upper(), writer.kind.upper())]
        if isinstance(reader, Container) and isinstance(writer, Container):
            return _under(f"/{reader.element_key}", self.check(reader.element, writer.element))
        found = _logical_conflicts(reader, writer)
        if isinstance(reader, Named) and isinstance(writer, Named):
            if not _names_match(reader, writer):
                found.append(Conflict("NAME_MISMATCH", f"expected: {writer.name}", "/name"))
            if (reader, writer) not in self._results:
                self._results[reader, writer] = []  # What a recursive type finds for itself.
                self._results[reader, writer] = self._contents(reader, writer)[:MAX_CONFLICTS]
            found += self._results[reader, writer]
        return found

    def _contents(self, reader: Named, writer: Named) -> list[Conflict]:
        if isinstance(reader, Record) and isinstance(writer, Record):
            return self._fields(reader, writer)
        if isinstance(reader, Fixed) and isinstance(writer, Fixed) and reader.size != writer.size:
            detail = f"expected: {writer.size}, found: {reader.size}"
            return [Conflict("FIXED_SIZE_MISMATCH", detail, "/size")]
        if isinstance(reader, Enum) and isinstance(writer, Enum) and reader.default is None:
            missing = sorted(set(writer.symbols) - set(reader.symbols))
            if missing:
                return [Conflict("MISSING_ENUM_SYMBOLS", f"[{', '.join(missing)}]", "/symbols")]
        return []

    def _fields(self, reader: Record, writer: Record) -> list[Conflict]:
        found = []
        for index, (name, field) in enumerate(reader.fields.items()):
            written = [old for old in dict.fromkeys([name, *field.aliases]) if old in writer.fields]
            here = []
            if len(written) > 1:
                detail = f"the name and aliases match several writer fields: {', '.join(written)}"
                here = [Conflict("NAME_MISMATCH", detail, "/aliases")]
            elif written:
                here = _under("/type", self.check(field.type, writer.fields[written[0]].type))
            elif field.default is NO_DEFAULT:
                here = [Conflict("READER_FIELD_MISSING_DEFAULT_VALUE", name)]
            found += _under(f"/fields/{index}", here, name)
        return found

    def _union(self, reader: Union, writer: AvroType) -> list[Conflict]:
        if isinstance(writer, Union):
            written = {f"/{index}": branch for index, branch in enumerate(writer.branches)}
        else:
            written = {"": writer}
        by_label = {branch.label: branch for branch in reader.branches}
        found = []
        for path, branch in written.items():
            # A decoder takes the branch of the same name, even if another would fit better.
            same = by_label.get(branch.label)
            causes = self.check(same, branch) if same else []
            if causes or not (same or self._reads_as_another(reader, branch)):
                detail = f"reader union lacking writer type: {branch.kind.upper()}"
                fields = causes[0].fields if causes else ()
                found.append(Conflict("MISSING_UNION_BRANCH", detail, path, fields))
        return found

    def _reads_as_another(self, reader: Union, writer: AvroType) -> bool:
        return any(
            _names_match(branch, writer) and not self.check(branch, writer)
            for branch in reader.branches
        )


def _names_match(reader: AvroType, writer: AvroType) -> bool:
    if isinstance(reader, Named) and isinstance(writer, Named):
        return reader.name.simple == writer.name.simple or writer.name in reader.aliases
    return True


def _logical_conflicts(reader: AvroType, writer: AvroType) -> list[Conflict]:
    """Changes after which the same bytes still decode, but to another amount or time."""
    if reader.logical_type == writer.logical_type == "decimal":
        precision, scale = reader.precision_and_scale
        written_precision, written_scale = writer.precision_and_scale
        if scale != written_scale or precision < written_precision:
            written = f"decimal({written_precision}, {written_scale})"
            return [_type_mismatch(f"decimal({precision}, {scale})", written)]
    units = {_time_unit(reader), _time_unit(writer)}
    if len(units) > 1 and None not in units:
        return [_type_mismatch(str(reader.logical_type), str(writer.logical_type))]
    return []


def _time_unit(node: AvroType) -> int | str | None:
    return "day" if node.logical_type == "date" else FRACTION_DIGITS.get(node.logical_type or "")


def _type_mismatch(reader: str, writer: str) -> Conflict:
    detail = f"reader type: {reader} not compatible with writer type: {writer}"
    return Conflict("TYPE_MISMATCH", detail)


def _under(path: str, found: list[Conflict], *fields: str) -> list[Conflict]:
    return [each._replace(path=path + each.path, fields=fields + each.fields) for each in found]
