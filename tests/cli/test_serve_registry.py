"""`kbroker serve --schema-registry`."""

import re
import signal
import socket

import pytest

from tests.support.registry_port import STRING, RegistryPort

LIBRARIES = {"avro", "fastavro", "jsonschema", "grpc_tools", "google", "prometheus_client"}


def registries(program, count=1):
    program.ready()
    urls = []
    while len(urls) < count:
        urls += re.findall(r"registry is on (http://\S+)", program.process.stderr.readline())
    return [RegistryPort(url) for url in urls]


def test_each_worker_serves_it_without_http(serve):
    program = serve("--workers", 2, "--schema-registry", "127.0.0.1:0")
    first, second = registries(program, 2)
    assert first("POST", "/subjects/a/versions", STRING)["id"] == 1
    assert second("POST", "/subjects/b/versions", {"schema": '"long"'})["id"] == 2
    assert first("GET", "/subjects") == second("GET", "/subjects") == ["a", "b"]
    assert program.finish(signal.SIGTERM)[0] == 0


def test_a_variable_turns_it_on_and_the_broker_loads_no_library_of_a_format(serve):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    program = serve(prelude=report, KAFKA_SCHEMA_REGISTRY_LISTENER="127.0.0.1:0")
    (registry,) = registries(program)
    assert registry("POST", "/subjects/a/versions", STRING)["id"] == 1
    code, modules, _ = program.finish(signal.SIGTERM)
    assert code == 0 and {*LIBRARIES, "aiohttp"} & set(modules.split()) == {"aiohttp"}


@pytest.mark.parametrize("library", ["aiohttp", "grpc_tools"])
def test_it_names_its_extra(serve, library, tmp_path):
    hidden = f"import sys; sys.modules['{library}'] = None"
    code, _, log = serve("--schema-registry", "127.0.0.1:0", prelude=hidden).finish()
    assert code == 1 and f"needs {library}: pip install 'kbroker[registry]'" in log
    assert not (tmp_path / "kbroker-data").exists()


def test_a_port_in_use_names_the_flag(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, log = serve("--schema-registry", f"127.0.0.1:{taken.getsockname()[1]}").finish()
    assert code == 1 and "choose another with --schema-registry" in log


def test_workers_need_room_between_the_ports(serve):
    ports = "--http", "localhost:8080", "--schema-registry", "localhost:8081"
    code, _, log = serve("--workers", 2, *ports).finish()
    assert code == 1 and "at least 2 apart" in log
