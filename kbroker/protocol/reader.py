"""Builds the function that decodes one version of one message."""

import io
import struct
from collections import abc
from collections.abc import Callable
from functools import cache
from typing import Any

from kbroker.protocol import varint
from kbroker.protocol.errors import MalformedError
from kbroker.protocol.generator import CodeGenerator
from kbroker.protocol.schema import WireType, fields_of

# An element can be one byte on the wire and a hundred in memory, so their number has a bound.
MAX_ITEMS_PER_MESSAGE = 1_000_000
MAX_STRING_BYTES = 0x7FFF
# A byte that is not UTF-8 becomes a character of three. Up to here, the text fits even so.
SHORT_STRING_BYTES = MAX_STRING_BYTES // 3
# A longer frame takes the paced reader. A frame has at most as many items as bytes.
PLAIN_READER_BYTES = 2048

_ITEMS_PER_STEP = 64
_LONG_BYTES = 1024  # The paced reader may pause after each value that is longer.
_COPIED_BYTES_PER_STEP = 256 * 1024

Reader = Callable[[memoryview, int], Any]
PacedReader = Callable[[memoryview, int], abc.Generator[None, None, tuple[Any, int]]]


@cache
def reader_for(cls: type, version: int, flexible: bool) -> Reader:
    """Returns `read(frame, position)`. Bytes left over are ignored: librdkafka sends some."""
    reader: Reader = _ReaderGenerator(version, flexible).generate(cls)
    return reader


@cache
def paced_reader_for(cls: type, version: int, flexible: bool) -> PacedReader:
    """The same reader as steps, which end in the message and the number of its elements."""
    reader: PacedReader = _ReaderGenerator(version, flexible, is_paced=True).generate(cls)
    return reader


def _copy_in_steps(data: memoryview) -> abc.Generator[None, None, bytes]:
    copy = io.BytesIO(bytes(len(data)))  # It is filled in place, and `getvalue` copies nothing.
    for start in range(0, len(data), _COPIED_BYTES_PER_STEP):
        copy.write(data[start : start + _COPIED_BYTES_PER_STEP])
        yield None
    return copy.getvalue()


def read_long_string(data: memoryview) -> str:
    """Strings are echoed and stored, so one that could not be written again is refused."""
    if len(data) <= MAX_STRING_BYTES:
        text = str(data, "utf-8", "replace")
        if len(text.encode()) <= MAX_STRING_BYTES:
            return text
    raise MalformedError("a string is too long")


class _ReaderGenerator(CodeGenerator):
    def generate(self, cls: type) -> Any:
        self._malformed = self.constant(MalformedError)
        self._label = f"{cls.__name__} v{self.version}"
        with self.block("def read(buf, pos)"):
            self.line("end = len(buf)", f"budget = {MAX_ITEMS_PER_MESSAGE}")
            if self.is_paced:
                self.line("done = 0")
            with self.block("try"):
                self._struct(cls, "message")
            with self.block(f"except (IndexError, {self.constant(struct.error)})"):
                self.line(f"raise {self._malformed}('{self._label} is cut short') from None")
            if self.is_paced:
                # The unreachable yield makes a generator of a reader that never has to pause.
                self.line(f"return message, {MAX_ITEMS_PER_MESSAGE} - budget", "yield")
            else:
                self.line("return message")
        return self.build("read", cls)

    def _refuse_if(self, condition: str, cause: str) -> None:
        self.line(f"if {condition}: raise {self._malformed}({f'{self._label}: {cause}'!r})")

    def _struct(self, cls: type, target: str) -> None:
        values = {field.name: self.default_of(field) for field in fields_of(cls)}
        for run in self.runs(cls):
            values |= {field.name: self.variable() for field in run}
            first = run[0]
            if first.type.kind == "fixed":
                self._fixed("".join(f.type.format for f in run), [values[f.name] for f in run])
            else:
                self._value(first.type, values[first.name], self.version in first.nullable)
        if self.flexible:
            self._tags(cls, values)
        # Calling the class would take twice as long.
        self.line(f"{target} = {self.constant(object.__new__)}({self.constant(cls)})")
        self.line(*(f"{target}.{name} = {value}" for name, value in values.items()))

    def _tags(self, cls: type, values: dict[str, str]) -> None:
        known = self.tagged(cls)
        for field in known:
            name = self.variable()
            self.line(f"{name} = {values[field.name]}")
            values[field.name] = name
        tag, stop = self.variable(), self.variable()
        read_varint = self.constant(varint.read_unsigned)
        with self.block("if buf[pos]"):
            self.line(f"n, pos = {read_varint}(buf, pos)")
            self._spend_budget()
            with self.block("for _ in range(n)"):
                self._count_item()
                self.line(f"{tag}, pos = {read_varint}(buf, pos)")
                self.line(f"n, pos = {read_varint}(buf, pos)", f"{stop} = pos + n")
                self._refuse_if(f"{stop} > end", "a tagged field runs past the frame")
                for field in known:
                    with self.block(f"if {tag} == {field.tag}"):
                        self._value(field.type, values[field.name], self.version in field.nullable)
                if known:
                    self._refuse_if(f"pos > {stop}", "a tagged field is longer than its size")
                self.line(f"pos = {stop}")
        self.line("else: pos += 1")

    def _fixed(self, codes: str, targets: list[str]) -> None:
        layout = struct.Struct(f">{codes}")
        self.line(f"{', '.join(targets)}, = {self.constant(layout.unpack_from)}(buf, pos)")
        self.line(f"pos += {layout.size}")

    def _value(self, wire_type: WireType, target: str, nullable: bool) -> None:
        if wire_type.kind == "fixed":
            self._fixed(wire_type.format, [target])
            return
        if wire_type.cls and not nullable:
            self._struct(wire_type.cls, target)
            return
        self._length(wire_type)
        if nullable:
            self.line(f"if n < 0: {target} = None")
        else:
            self._refuse_if("n < 0", "null in a field that cannot be null")
        with self.block("else"):
            if wire_type.cls:
                self._struct(wire_type.cls, target)
                return
            self._refuse_if("n > end - pos", "a length runs past the frame")
            if wire_type.item:
                self._array(wire_type.item, target)
            else:
                self._slice(wire_type, target)

    def _length(self, wire_type: WireType) -> None:
        """Leaves the length in `n`, negative for null. A nullable struct has a marker byte."""
        if wire_type.kind == "struct":
            self._fixed("b", ["n"])
        elif self.flexible:
            read_varint = self.constant(varint.read_unsigned)
            self.line("n = buf[pos] - 1", "if n < 127: pos += 1")
            self.line("elif buf[pos + 1] < 128: n += (buf[pos + 1] - 1) << 7; pos += 2")
            self.line(f"else: n, pos = {read_varint}(buf, pos); n -= 1")
        else:
            self._fixed("h" if wire_type.kind == "string" else "i", ["n"])

    def _slice(self, wire_type: WireType, target: str) -> None:
        view = "buf[pos:pos + n]"
        if wire_type.kind == "string":
            self.line(f"if n <= {SHORT_STRING_BYTES}: {target} = str({view}, 'utf-8', 'replace')")
            self.line(f"else: {target} = {self.constant(read_long_string)}({view})")
            if self.is_paced:
                self.line(f"if n > {_LONG_BYTES}: yield")
        elif wire_type.kind == "records":
            self.line(f"{target} = {view}")
        elif self.is_paced:
            self.line(f"if n <= {_LONG_BYTES}: {target} = bytes({view})")
            self.line(f"else: {target} = yield from {self.constant(_copy_in_steps)}({view})")
        else:
            self.line(f"{target} = bytes({view})")
        self.line("pos += n")

    def _array(self, item_type: WireType, target: str) -> None:
        self._spend_budget()
        item = self.variable()
        self.line(f"{target} = []")
        with self.block("for _ in range(n)"):
            self._value(item_type, item, nullable=False)
            self.line(f"{target}.append({item})")
            self._count_item()

    def _count_item(self) -> None:
        if self.is_paced:
            self.line("done += 1", f"if not done % {_ITEMS_PER_STEP}: yield")

    def _spend_budget(self) -> None:
        self.line("budget -= n")
        self._refuse_if("budget < 0", f"more than {MAX_ITEMS_PER_MESSAGE} elements")
