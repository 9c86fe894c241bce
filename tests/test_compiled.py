"""Which form of the compiled modules a process runs, and what it says about that."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kbroker import compiled
from tests.support.compiled import FORMS, INTERPRETED, load, require_compiled

ROOT = Path(__file__).parents[1]
NO_COMPILER = {"CC": "no-such-compiler"}


@pytest.fixture
def checkout(tmp_path):
    """A copy of this one, with whatever is compiled in it."""
    shutil.copytree(ROOT / "kbroker", tmp_path / "kbroker")
    shutil.copy(ROOT / "compile_modules.py", tmp_path)
    return tmp_path


def python(checkout, *arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=checkout,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def edit(checkout, module, line):
    """Keeps the file's times, as some ways to copy or restore a file do."""
    path = compiled.source_path(module, str(checkout / "kbroker"))
    before = os.stat(path)
    with open(path, "a") as source:
        print(line, file=source)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def start_log(checkout, **environment):
    command = [sys.executable, "-m", "kbroker", "serve", "--listen", "127.0.0.1:0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=checkout, env=os.environ | environment, **pipes) as broker:
        ready = broker.stdout.readline()
        broker.terminate()
        log = broker.stderr.read()
    assert ready.startswith("kbroker ready"), log
    return [line for line in log.splitlines() if "pure Python" in line]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", compiled.MODULES)
def test_the_helper_gives_the_form_that_is_asked_for(name, form):
    members = [
        each
        for each in vars(load(name, form)).values()
        if getattr(each, "__module__", None) in compiled.MODULES
    ]
    methods = [each for owner in members if inspect.isclass(owner) for each in vars(owner).values()]
    has_bytecode = any(
        inspect.isfunction(each) and each.__code__.co_filename.endswith(".py")
        for each in members + methods
    )
    assert members and has_bytecode == (form == "interpreted")


def test_the_compiled_form_is_named_and_the_start_has_no_advice(checkout):
    require_compiled()
    assert python(checkout, "-m", "kbroker", "--version").stdout.endswith(" (compiled)\n")
    assert start_log(checkout) == []


def test_a_variable_chooses_the_interpreted_form(checkout):
    version = python(checkout, "-m", "kbroker", "--version", **INTERPRETED)
    assert version.stdout.endswith(" (pure Python)\n")
    [line] = start_log(checkout, **INTERPRETED)
    assert "KBROKER_PURE_PYTHON is set" in line


@pytest.mark.parametrize("edited", compiled.MODULES)
def test_an_edited_source_is_not_shadowed_by_its_older_compiled_form(checkout, edited):
    require_compiled()
    edit(checkout, edited, "EDITED = True")
    files = ", ".join(f"{name}.__file__" for name in compiled.MODULES)
    code = f"import {', '.join(compiled.MODULES)}; print({edited}.EDITED, {files})"
    is_edited, *paths = python(checkout, "-c", code).stdout.split()
    assert is_edited == "True" and {Path(path).suffix for path in paths} == {".py"}
    [line] = start_log(checkout)
    assert "built from other source; run 'make compile'" in line


def test_the_package_can_be_imported_from_a_zip_file(tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "zip", ROOT, "kbroker")
    code = "from kbroker.protocol import record_scanner; print(record_scanner.__file__)"
    result = python(tmp_path, "-c", code, PYTHONPATH=archive)
    assert result.stdout.startswith(archive), result.stderr


def test_a_form_that_is_up_to_date_is_not_compiled_again(checkout):
    require_compiled()
    result = python(checkout, "compile_modules.py", CC="false")
    assert (result.returncode, result.stderr) == (0, "")


def test_without_a_compiler_a_checkout_stays_pure_python(checkout):
    edit(checkout, compiled.MODULES[0], "EDITED = True")
    result = python(checkout, "compile_modules.py", **NO_COMPILER)
    assert result.returncode == 0 and "no-such-compiler is not installed" in result.stderr


def test_ci_fails_without_the_compiled_form(checkout):
    test = "from tests.support.compiled import require_compiled as test_it"
    (checkout / "test_it.py").write_text(test)
    result = python(checkout, "-m", "pytest", "-q", CI="true", PYTHONPATH=str(ROOT), **INTERPRETED)
    assert "1 failed" in result.stdout and "runs as pure Python" in result.stdout
