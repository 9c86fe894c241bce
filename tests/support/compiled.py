"""Both forms of the modules that mypyc compiles.

    scanner = both_forms("kbroker.protocol.record_scanner")  # a fixture: each test runs twice

    def test_keys(form):  # after `from tests.support.compiled import form`
        scanner, key_map = form("kbroker.protocol.record_scanner"), form("kbroker.log.offset_map")

A whole process runs the interpreted form with `INTERPRETED` in its environment.
"""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location

import pytest

from kbroker import compiled

INTERPRETED = {compiled.PURE_PYTHON_VARIABLE: "1"}
FORMS = "compiled", "interpreted"


def require_compiled():
    """Skips the test without the compiled form. In CI, where a skip would go unseen, it fails."""
    if not compiled.is_compiled():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"kbroker runs as pure Python: {compiled.why_pure_python()}")


def load(name, form):
    assert name in compiled.MODULES, f"{name} is not a compiled module"
    if form == "interpreted":
        return _interpreted_modules()[name]
    require_compiled()
    return import_module(name)


def both_forms(name):
    """A fixture that gives the module in each form."""
    return pytest.fixture(scope="module", params=FORMS)(lambda request: load(name, request.param))


@pytest.fixture(scope="module", params=FORMS)
def form(request):
    """Loads modules by name, all in one form."""
    return lambda name: load(name, request.param)


@cache
def _interpreted_modules():
    """Copies that import each other. The rest of kbroker keeps the modules that it has."""
    for name in compiled.MODULES:
        import_module(name)
    copies = {}
    with pytest.MonkeyPatch.context() as patch:
        for name in compiled.MODULES:
            spec = spec_from_file_location(name, compiled.source_path(name))
            copies[name] = module_from_spec(spec)
            package, _, attribute = name.rpartition(".")
            patch.setitem(sys.modules, name, copies[name])
            patch.setattr(sys.modules[package], attribute, copies[name], raising=False)
            spec.loader.exec_module(copies[name])
    return copies
