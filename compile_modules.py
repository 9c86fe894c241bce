"""Compiles the modules that kbroker/compiled.py lists. The wheel's build calls this too.

`python compile_modules.py` brings a checkout's compiled form up to date, in place.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from kbroker import compiled

PACKAGE = Path(__file__).resolve().parent / "kbroker"

# With imports skipped, mypyc cannot fold another module's constant into the compiled code, where
# a change to that module would not reach it. A newer compiler's warning must not fail an install,
# and i64 arithmetic must wrap whatever CFLAGS holds.
_SETUP = """\
from mypyc.build import mypycify
from setuptools import setup

options = ["--config-file=", "--follow-imports=skip", "--ignore-missing-imports"]
extensions = mypycify(options + {sources!r}, opt_level="3", debug_level="0", group_name={group!r})
for extension in extensions:
    extension.extra_compile_args = [*extension.extra_compile_args, "-Wno-error", "-fwrapv"]
setup(name="kbroker", packages=[], ext_modules=extensions)
"""


class CompileError(Exception):
    """The toolchain is there, and the build failed."""


def missing_toolchain() -> str | None:
    """Names the part that is not installed. A compiler that is there and fails is not missing."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    path = shutil.which(compiler)
    if path is None or _is_macos_placeholder(path):
        return f"the C compiler {compiler}"
    header = Path(sysconfig.get_path("include"), "Python.h")
    return None if header.exists() else str(header)


def _is_macos_placeholder(compiler: str) -> bool:
    """Without the developer tools, macOS has a compiler's name that only offers to install them."""
    if sys.platform != "darwin" or not compiler.startswith("/usr/bin/"):
        return False
    return subprocess.run(["/usr/bin/xcode-select", "-p"], capture_output=True).returncode != 0


def pure_python_notice(missing: str) -> str:
    return f"kbroker will run as pure Python, because {missing} is not installed"


def compile_into(parent: Path) -> Path:
    """Builds from nothing but the source, and returns the new folder in `parent`."""
    with tempfile.TemporaryDirectory(prefix="kbroker-compile-") as work:
        # The hash and the compiler both read this copy, so an edit meanwhile cannot part them.
        copy = os.path.join(work, "kbroker")
        shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns(compiled.FOLDER, "__py*__"))
        folder = parent / Path(compiled.compiled_folder(copy)).name
        built = _run_mypyc(Path(work))
        folder.mkdir(parents=True, exist_ok=True)
        # The library comes last, and each file appears whole: `is_built` looks for the library.
        for module in (*compiled.MODULES, compiled.LIBRARY):
            [made] = built.glob(module.replace(".", "/") + ".*")
            partial = shutil.copy(made, folder / f"partial-{os.getpid()}")
            os.replace(partial, compiled.compiled_path(module, str(folder)))
    return folder


def _run_mypyc(work: Path) -> Path:
    sources = [compiled.source_path(module, "kbroker") for module in compiled.MODULES]
    (work / "setup.py").write_text(_SETUP.format(sources=sources, group=compiled.GROUP))
    command = [sys.executable, "setup.py", "--quiet", "build_ext", "--build-lib", "built"]
    run = subprocess.run(command, cwd=work, capture_output=True, text=True)
    if run.returncode:
        raise CompileError(f"cannot compile {', '.join(sources)}:\n{run.stdout}{run.stderr}")
    return work / "built"


def compile_in_place() -> None:
    if compiled.is_built(compiled.compiled_folder(str(PACKAGE))):
        return
    if missing := missing_toolchain():
        print(pure_python_notice(missing), file=sys.stderr)
        return
    print("compiling", *compiled.MODULES, file=sys.stderr)
    folder = compile_into(PACKAGE / compiled.FOLDER)
    for other in folder.parent.iterdir():
        if other != folder and compiled.is_built(str(other)):  # Another Python's folder stays.
            shutil.rmtree(other)


if __name__ == "__main__":
    try:
        compile_in_place()
    except CompileError as error:
        sys.exit(str(error))
