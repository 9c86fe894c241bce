"""What the build does with a toolchain that is missing, with an error, and with leftovers."""

import os
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from compat.harness.packages import CHECKOUT, NO_COMPILER, copy_sources, run
from compat.harness.programs import require
from compat.harness.python_packages import python_with
from kbroker import compiled


@pytest.fixture
def checkout(tmp_path):
    return copy_sources(tmp_path / "checkout")


@pytest.fixture(scope="module")
def builder():
    """An interpreter with the build's requirements, which saves installing them for each test."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    extra = project["project"]["optional-dependencies"]["compile"]
    return python_with(*project["build-system"]["requires"], *extra, "editables")


def build(builder, checkout, target="wheel", **environment):
    code = f"import hatchling.build; hatchling.build.build_{target}('dist')"
    environment = os.environ | {"PYTHONPATH": ""} | environment
    return subprocess.run(
        [builder, "-c", code], cwd=checkout, env=environment, capture_output=True, text=True
    )


def append(checkout, line):
    with open(compiled.source_path(compiled.MODULES[0], str(checkout / "kbroker")), "a") as source:
        print(line, file=source)


def leave_leftovers(checkout):
    """Returns the folder that the present source's compiled form would have."""
    (checkout / ".gitignore").unlink()
    folder = Path(compiled.compiled_folder(str(checkout / "kbroker")))
    folder.mkdir(parents=True)
    Path(compiled.compiled_path(compiled.LIBRARY, str(folder))).write_text("left over")
    (checkout / "kbroker/log/key_map.so").write_text("left over")
    return folder


def test_without_pythons_headers_the_wheel_is_pure(builder, checkout, tmp_path):
    home = tmp_path / "python"
    library = Path(sysconfig.get_path("stdlib"))
    link = home / library.relative_to(sys.base_prefix)
    link.parent.mkdir(parents=True)
    link.symlink_to(library)
    require("gcc")
    result = build(builder, checkout, PYTHONHOME=str(home))
    assert result.returncode == 0 and "Python.h is not installed" in result.stderr, result.stderr
    [wheel] = checkout.glob("dist/*")
    assert wheel.name.endswith("-py3-none-any.whl")


def test_a_type_error_fails_the_build(builder, checkout):
    require("gcc")
    append(checkout, "WRONG: int = 'text'")
    result = build(builder, checkout)
    assert result.returncode and "Incompatible types" in result.stderr
    assert not list(checkout.glob("dist/*"))


def test_a_compiler_that_fails_fails_the_build(builder, checkout):
    result = build(builder, checkout, CC=f"{require('gcc')} --no-such-option")
    assert result.returncode and "--no-such-option" in result.stderr
    assert not list(checkout.glob("dist/*"))


def test_no_package_takes_leftovers(builder, checkout):
    leave_leftovers(checkout)
    for target in ("wheel", "sdist"):
        assert build(builder, checkout, target, **NO_COMPILER).returncode == 0
    [wheel], [sdist] = checkout.glob("dist/*.whl"), checkout.glob("dist/*.tar.gz")
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(sdist) as archive:
        names = zipped.namelist() + archive.getnames()
    assert "kbroker/log/offset_map.py" in names
    assert [name for name in names if name.endswith(".so")] == []


@pytest.mark.release
def test_an_editable_install_compiles_the_present_source_in_place(builder, checkout):
    require("gcc")
    older = leave_leftovers(checkout)
    append(checkout, "EDITED = True")
    result = build(builder, checkout, "editable")
    assert result.returncode == 0, result.stderr
    name = compiled.MODULES[0]
    code = f"import {name} as module; print(module.EDITED, module.__file__)"
    is_edited, path = run(sys.executable, "-c", code, cwd=checkout).split()
    assert is_edited == "True" and path.startswith(str(checkout)) and path.endswith(".so")
    assert not older.exists()
