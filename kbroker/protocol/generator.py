"""What the reader and writer generators share: building one function from lines of source.

A message's layout is fixed per version, so it is walked once to make straight-line code, and
not once per request. Only declarations reach the source; nothing from a peer does.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, groupby
from typing import Any

from kbroker.protocol.schema import Field, fields_of


class CodeGenerator:
    def __init__(self, version: int, flexible: bool, *, is_paced: bool = False) -> None:
        """A paced function is a Python generator that yields wherever its caller may pause."""
        self.is_paced = is_paced
        self.version = version
        self.flexible = flexible
        self._lines: list[str] = []
        self._depth = 0
        self._globals: dict[str, Any] = {}
        self._numbers = count()

    def line(self, *lines: str) -> None:
        self._lines += ["    " * self._depth + text for text in lines]

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(f"{opening}:")
        self._depth += 1
        yield None
        self._depth -= 1

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def constant(self, value: object) -> str:
        name = f"c{next(self._numbers)}"
        self._globals[name] = value
        return name

    def default_of(self, field: Field) -> str:
        if field.default is list:
            return "[]"
        if isinstance(field.default, type):
            return f"{self.constant(field.default)}()"
        return repr(field.default)

    def runs(self, cls: type) -> list[list[Field]]:
        """The untagged fields, with fixed-width neighbours grouped to share one `struct` call."""
        present = [f for f in fields_of(cls) if self.version in f.versions and f.tag is None]
        by_run = groupby(present, key=lambda f: f.type.kind == "fixed" or f.name)
        return [list(run) for _, run in by_run]

    def tagged(self, cls: type) -> list[Field]:
        present = [f for f in fields_of(cls) if self.version in f.versions and f.tag is not None]
        return sorted(present, key=lambda field: field.tag or 0)

    def build(self, name: str, cls: type) -> Any:
        origin = f"<{name} {cls.__name__} v{self.version}>"
        exec(compile("\n".join(self._lines), origin, "exec"), self._globals)
        return self._globals[name]
