"""The places in kbroker's source that name an error code. Nothing here imports kbroker."""

import ast
from collections import Counter
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "kbroker"
# These are clients of a broker: no reply comes from them.
_CLIENTS = ("cli", "client", "testing", "transfer", "views")


class Site(NamedTuple):
    file: str  # Under kbroker/.
    function: str
    code: str
    ordinal: int  # Among the sites that share the three fields above, from 1.
    line: int

    @property
    def key(self):
        return f"{self.file}:{self.function}:{self.code}"

    @property
    def id(self):
        return f"{self.key}#{self.ordinal}"

    def __str__(self):
        return f"{self.id} (line {self.line})"


def find_sites():
    return [
        site
        for path in sorted(PACKAGE.rglob("*.py"))
        if path.relative_to(PACKAGE).parts[0] not in _CLIENTS
        for site, _ in sites_in(ast.parse(path.read_bytes()), path.relative_to(PACKAGE).as_posix())
    ]


def sites_in(tree, file):
    """Each site with its node."""
    seen = Counter()
    for scope, node in sorted(_mentions(tree, ()), key=lambda m: (m[1].lineno, m[1].col_offset)):
        place = ".".join(scope) or "<module>", node.attr
        seen[place] += 1
        yield Site(file, *place, seen[place], node.lineno), node


def _mentions(node, scope):
    match node:
        case ast.Attribute(ast.Name("Error") | ast.Attribute(attr="Error"), code) if code.isupper():
            yield scope, node
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            scope = (*scope, node.name)
    for child in ast.iter_child_nodes(node):
        yield from _mentions(child, scope)
