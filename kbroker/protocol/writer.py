"""Builds the function that encodes one version of one message."""

import struct
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Protocol

from kbroker.protocol import varint
from kbroker.protocol.generator import CodeGenerator
from kbroker.protocol.schema import Field, WireType, fields_of

PLAIN_WRITER_ITEMS = 256  # A message with more takes the paced writer.
_PARTS_PER_STEP = 512
_LONG_BYTES = 16 * 1024  # The paced writer does not copy a longer value.
_MAX_COPIED_ITEMS = 100_000
BYTES_PER_ITEM = 4096  # How much of a bytes field counts as one element.


class MessageWriter(Protocol):
    def __call__(self, message: Any, out: list[Any], budget: int = ...) -> bool:
        """Appends the message's parts: all bytes, apart from records that were a `Span`.

        Gives up and returns False if the message has more elements than `budget`.
        """


PacedWriter = Callable[[Any, list[Any]], Iterator[None]]


@cache
def writer_for(cls: type, version: int, flexible: bool) -> MessageWriter:
    """Fields that the version lacks are left out."""
    writer: MessageWriter = _WriterGenerator(version, flexible).generate(cls)
    return writer


@cache
def paced_writer_for(cls: type, version: int, flexible: bool) -> PacedWriter:
    """The same writer as steps. It joins the small parts as it goes, and appends those pieces."""
    writer: PacedWriter = _WriterGenerator(version, flexible, is_paced=True).generate(cls)
    return writer


class _WriterGenerator(CodeGenerator):
    def generate(self, cls: type) -> Any:
        self._varint = self.constant(varint.unsigned)
        self._one_byte = self.constant(varint.ONE_BYTE)
        self._is_in_tag = False  # A tag's size precedes it, so it is written in one step.
        if self.is_paced:
            with self.block("def write(message, pieces)"):
                self.line("out = []")
                self._struct(cls, "message")
                # The unreachable yield makes a generator of a writer that never has to pause.
                self.line("if out: pieces.append(b''.join(out))", "return", "yield")
        else:
            with self.block(f"def write(message, out, budget={sys.maxsize})"):
                self._struct(cls, "message")
                self.line("return True")
        return self.build("write", cls)

    @property
    def _may_pause(self) -> bool:
        return self.is_paced and not self._is_in_tag

    def _spend_budget(self, items: str) -> None:
        if not self.is_paced:
            self.line(f"budget -= {items}", "if budget < 0: return False")

    def _struct(self, cls: type, source: str) -> None:
        for run in self.runs(cls):
            first = run[0]
            if first.type.kind == "fixed":
                codes = "".join(field.type.format for field in run)
                self._fixed(codes, ", ".join(f"{source}.{field.name}" for field in run))
                continue
            value = self.variable()
            self.line(f"{value} = {source}.{first.name}")
            if self.version in first.nullable:
                self._nullable(first.type, value)
                continue
            if first.nullable:
                self.line(f"if {value} is None: {value} = ''")
            self._value(first.type, value)
        if self.flexible:
            self._tags(cls, source)

    def _tags(self, cls: type, source: str) -> None:
        known = self.tagged(cls)
        if not known:
            self.line(r"out.append(b'\0')")
            return
        is_set = {field: self._differs_from_default(field, source) for field in known}
        with self.block(f"if {' or '.join(is_set.values())}"):
            tags, outer, value = self.variable(), self.variable(), self.variable()
            self.line(f"{tags} = []")
            was_in_tag, self._is_in_tag = self._is_in_tag, True
            for field in known:
                with self.block(f"if {is_set[field]}"):
                    self.line(f"{value} = {source}.{field.name}", f"{outer}, out = out, []")
                    if self.version in field.nullable:
                        self._nullable(field.type, value)
                    else:
                        self._value(field.type, value)
                    tag = varint.unsigned(field.tag or 0)
                    self.line(f"body, out = b''.join(out), {outer}")
                    self.line(f"{tags}.append({tag!r} + {self._varint}(len(body)) + body)")
            self._is_in_tag = was_in_tag
            self.line(f"out.append({self._varint}(len({tags})))", f"out += {tags}")
        self.line(r"else: out.append(b'\0')")

    def _differs_from_default(self, field: Field, source: str) -> str:
        value = f"{source}.{field.name}"
        if field.type.cls and field.default is field.type.cls:
            # Spelled out, since a dataclass's own comparison is a call into Python.
            parts = (self._differs_from_default(f, value) for f in fields_of(field.type.cls))
            return f"({' or '.join(parts)})"
        return f"{value} != {self.default_of(field)}"

    def _fixed(self, codes: str, values: str) -> None:
        self.line(f"out.append({self.constant(struct.Struct(f'>{codes}').pack)}({values}))")

    def _nullable(self, wire_type: WireType, value: str) -> None:
        with self.block(f"if {value} is None"):
            if wire_type.kind == "struct":
                self._fixed("b", "-1")
            else:
                self._length(wire_type, None)
        with self.block("else"):
            if wire_type.kind == "struct":
                self._fixed("b", "1")
            self._value(wire_type, value)

    def _value(self, wire_type: WireType, value: str) -> None:
        if wire_type.kind == "fixed":
            self._fixed(wire_type.format, value)
        elif wire_type.cls:
            self._struct(wire_type.cls, value)
        elif wire_type.item:
            empty = b"\1" if self.flexible else bytes(4)
            self.line(f"if not len({value}): out.append({empty!r})")
            with self.block("else"):
                self._array(wire_type, wire_type.item, value)
        else:
            self._slice(wire_type, value)

    def _array(self, wire_type: WireType, item_type: WireType, value: str) -> None:
        self._spend_budget(f"len({value})")
        if self._may_pause:
            # A reply may share a list with the broker's state, which can change in a pause.
            # Only a list that was built for the reply is ever longer than this.
            self.line(f"if len({value}) <= {_MAX_COPIED_ITEMS}: {value} = tuple({value})")
        self._length(wire_type, f"len({value})")
        item = self.variable()
        with self.block(f"for {item} in {value}"):
            if item_type.cls and hasattr(item_type.cls, "encodings"):
                self._shared_struct(item_type.cls, item)
            else:
                self._value(item_type, item)
            if self._may_pause:
                with self.block(f"if len(out) > {_PARTS_PER_STEP}"):
                    self.line("pieces.append(b''.join(out))", "out.clear()", "yield")

    def _shared_struct(self, cls: type, source: str) -> None:
        """An item whose `encodings` is a dict is encoded only once for each version."""
        kept, parts = self.variable(), self.variable()
        with self.block(f"if ({kept} := {source}.encodings) is None"):
            self._struct(cls, source)
        with self.block("else"):
            with self.block(f"if {self.version} not in {kept}"):
                write = self.constant(writer_for(cls, self.version, self.flexible))
                self.line(f"{write}({source}, {parts} := [])")
                self.line(f"{kept}[{self.version}] = b''.join({parts})")
            self.line(f"out.append({kept}[{self.version}])")

    def _slice(self, wire_type: WireType, value: str) -> None:
        if wire_type.kind == "string":
            self.line(f"{value} = {value}.encode()")
        else:
            self._spend_budget(f"len({value}) // {BYTES_PER_ITEM}")
        self._length(wire_type, f"len({value})")
        if self._may_pause:
            with self.block(f"if len({value}) > {_LONG_BYTES} or type({value}) is not bytes"):
                self.line(f"pieces += b''.join(out), {value}", "out.clear()", "yield")
            self.line(f"else: out.append({value})")
        else:
            self.line(f"out.append({value})")

    def _length(self, wire_type: WireType, length: str | None) -> None:
        if not self.flexible:
            self._fixed("h" if wire_type.kind == "string" else "i", length or "-1")
        elif length is None:
            self.line(r"out.append(b'\0')")
        else:
            self.line(f"n = {length} + 1")
            self.line(f"out.append({self._one_byte}[n] if n < 128 else {self._varint}(n))")
