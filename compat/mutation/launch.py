"""Runs a module, such as kbroker or pytest, with kbroker's sites rewritten as they are imported.

    python -m compat.mutation.launch NOTES SITE MODULE [ARGUMENT ...]

SITE is the id of the site to change, or `watch` to change none and watch all. Each time that a
changed or watched site is evaluated, its id is added to the file NOTES.
"""

import ast
import builtins
import os
import runpy
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path

from compat.mutation.sites import PACKAGE, sites_in
from kbroker.compiled import PURE_PYTHON_VARIABLE

WATCH = "watch"
# No reply of either broker has this code, and no code of ours treats it specially.
WRONG_CODE = "PRINCIPAL_DESERIALIZATION_FAILURE"
_NOTE = "_note_error_site"


def command(notes, target, module):
    return [sys.executable, "-m", "compat.mutation.launch", str(notes), target, module]


def _noted(ids, node):
    call = ast.Call(ast.Name(_NOTE, ast.Load()), [ast.Constant(ids), node], [])
    return ast.copy_location(call, node)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, ids, target):
        self._ids = ids
        self._target = target
        self._tables = {}

    def visit_Module(self, node):
        """A module's table is built once, so its sites also count as reached where it is read."""
        for statement in node.body if self._target == WATCH else []:
            ids = " ".join(self._ids[each] for each in ast.walk(statement) if each in self._ids)
            match statement:
                case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if ids:
                    self._tables[name] = ids
        return self.generic_visit(node)

    def visit_Name(self, node):
        is_table = isinstance(node.ctx, ast.Load) and node.id in self._tables
        return _noted(self._tables[node.id], node) if is_table else node

    def visit_Attribute(self, node):
        site_id = self._ids.get(node)
        if site_id is None or self._target not in (WATCH, site_id):
            return self.generic_visit(node)
        if site_id == self._target:
            node.attr = WRONG_CODE
        return _noted(site_id, node)

    def visit_MatchValue(self, node):
        """A pattern cannot hold a call, so it is changed without a note."""
        if self._ids.get(node.value) == self._target:
            node.value.attr = WRONG_CODE
        return node


class _Loader(SourceFileLoader):
    def __init__(self, spec, file, target):
        super().__init__(spec.name, spec.origin)
        self._file = file
        self._target = target

    def get_code(self, fullname):
        """Past the bytecode cache, which a changed module must never enter."""
        tree = ast.parse(self.get_data(self.path))
        ids = {node: site.id for site, node in sites_in(tree, self._file)}
        tree = ast.fix_missing_locations(_Rewriter(ids, self._target).visit(tree))
        return compile(tree, self.path, "exec", dont_inherit=True)


class _Finder:
    def __init__(self, target):
        self._target = target

    def find_spec(self, name, path=None, target=None):
        spec = PathFinder.find_spec(name, path) if name.startswith("kbroker.") else None
        if spec and spec.origin:
            file = Path(spec.origin).resolve().relative_to(PACKAGE).as_posix()
            if self._target == WATCH or self._target.startswith(f"{file}:"):
                spec.loader = _Loader(spec, file, self._target)
        return spec


def main():
    _, notes, target, *sys.argv = sys.argv
    descriptor = os.open(notes, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def note(ids, value):
        os.write(descriptor, f"{ids}\n".encode())
        return value

    os.environ[PURE_PYTHON_VARIABLE] = "1"  # Only source can be rewritten.
    setattr(builtins, _NOTE, note)
    sys.meta_path.insert(0, _Finder(target))
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
