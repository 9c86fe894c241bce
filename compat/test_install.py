"""kbroker as a stranger gets it: no checkout, no extras, none of the development packages."""

import re
import sys
import venv
import zipfile

import pytest

from compat.harness.packages import CHECKOUT, NO_COMPILER, InstalledKbroker, run
from compat.harness.programs import require
from kbroker.compiled import MODULES
from tests.clients.record import Record, values
from tests.clients.stock import CONFLUENT, KAFKA_PYTHON


def test_wheel_holds_the_package_with_its_type_marker_and_nothing_else(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    console = {
        str(each.relative_to(CHECKOUT))
        for each in CHECKOUT.glob("kbroker/extensions/http/console/*")
    }
    assert {"kbroker/py.typed", "kbroker/extensions/http/console/index.html", *console} <= set(
        names
    )
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"kbroker"}


def test_only_the_compiled_wheel_is_tied_to_a_platform(wheel, pure_wheel):
    assert f"-cp3{sys.version_info.minor}-" in wheel.name
    assert pure_wheel.name.endswith("-py3-none-any.whl")


@pytest.mark.parametrize(
    ("source", "has_compiler", "form"),
    [
        ("wheel", False, "compiled"),  # It was built with one.
        ("pure_wheel", False, "pure Python"),
        pytest.param("git_url", True, "compiled", marks=pytest.mark.release),
        ("git_url", False, "pure Python"),
    ],
)
def test_installed_without_extras_it_serves(
    source, has_compiler, form, request, tmp_path, monkeypatch
):
    if has_compiler:
        require("gcc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "venv", symlinks=True)
    programs = tmp_path / "venv" / "bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    environment = {} if has_compiler else NO_COMPILER
    run(*pip, "install", "--no-compile", request.getfixturevalue(source), environment=environment)
    assert re.findall(r"(\S+)==", run(*pip, "list", "--format=freeze")) == ["crc32c", "kbroker"]
    assert run(programs / "kbroker", "--version").endswith(f" ({form})\n")
    for module in MODULES:
        path = run(programs / "python", "-c", f"import {module}; print({module}.__file__, end='')")
        assert path.startswith(str(tmp_path)) and path.endswith(".so") == (form == "compiled")

    with InstalledKbroker(programs / "kbroker") as broker:
        sent = [Record(b"compressible " * 1000), Record(b"second")]
        CONFLUENT.produce(broker.bootstrap_servers, "orders", sent, {"compression.type": "lz4"})
        received = KAFKA_PYTHON.read(broker.bootstrap_servers, "orders", "readers", len(sent))
        assert values(received) == values(sent)
        assert broker.stop() == 0
        [segment] = (broker.data_dir / "orders-0").glob("*.log")
        assert 0 < segment.stat().st_size < 1000, "the batch is not stored compressed"
        assert "codecs" in broker.log()
        assert broker.log().count("install a C compiler") == (form == "pure Python")
        assert "Traceback" not in broker.log()
