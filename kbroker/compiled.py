"""Chooses between the two forms of the modules that mypyc compiles.

The compiled files are kept away from the source, in a folder named after a hash of the source
that they were made from. So an edit or a pull leaves them unused, and they never shadow it.
"""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import source_hash, spec_from_file_location

# A module comes after those that it imports. Only these sources shape the compiled code: a name
# from any other module has the type Any there, and is looked up at run time.
MODULES = (
    "kbroker.protocol.record_scanner",
    "kbroker.log.batch_metadata",
    "kbroker.log.batch_run",
    "kbroker.log.schema_ids",
    "kbroker.log.offset_map",
    "kbroker.log.compaction_records",
    "kbroker.columns.avro_reader",
    "kbroker.frames.record_buffers",
)
# They are compiled as one group, so that they call each other directly. mypyc puts the group's
# code into one library, and makes a stub for each module.
GROUP = "kbroker._group"
LIBRARY = f"{GROUP}__mypyc"
FOLDER = "_compiled"
PURE_PYTHON_VARIABLE = "KBROKER_PURE_PYTHON"

_PACKAGE = os.path.dirname(__file__)


def source_path(module: str, package: str = _PACKAGE) -> str:
    return os.path.join(package, *module.split(".")[1:]) + ".py"


def compiled_path(module: str, folder: str) -> str:
    return os.path.join(folder, module + EXTENSION_SUFFIXES[0])


def compiled_folder(package: str = _PACKAGE) -> str:
    """Where the compiled form of the package's present source belongs."""
    sources = []
    for module in MODULES:
        with open(source_path(module, package), "rb") as file:
            sources.append(file.read())
    return os.path.join(package, FOLDER, source_hash(b"\0".join(sources)).hex())


def is_built(folder: str) -> bool:
    return os.path.exists(compiled_path(LIBRARY, folder))


def is_compiled() -> bool:
    return _folder_in_use() is not None


def form() -> str:
    return "compiled" if is_compiled() else "pure Python"


def why_pure_python() -> str:
    """The cause and its cure, for a process that does not run the compiled form."""
    if _is_pure_python_requested():
        return f"{PURE_PYTHON_VARIABLE} is set"
    if os.path.isdir(os.path.join(_PACKAGE, FOLDER)):
        return "the compiled form was built from other source; run 'make compile'"
    return (
        "install a C compiler and Python's headers (on Debian, apt install gcc python3-dev), "
        "then reinstall kbroker with --no-cache-dir, or run 'make compile' in a checkout"
    )


def install_finder() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if (name in MODULES or name == LIBRARY) and (folder := _folder_in_use()):
            return spec_from_file_location(name, compiled_path(name, folder))
        return None


def _is_pure_python_requested() -> bool:
    return os.environ.get(PURE_PYTHON_VARIABLE, "") not in ("", "0")


@cache  # A process decides once, because the group's modules must all have the same form.
def _folder_in_use() -> str | None:
    # A package that is imported from a zip file has no folder, and its source cannot be opened.
    if _is_pure_python_requested() or not os.path.isdir(os.path.join(_PACKAGE, FOLDER)):
        return None
    folder = compiled_folder()
    return folder if is_built(folder) else None
