"""The schema registry: a lookup beside a bare aiohttp handler, loading, and a fresh test broker."""

import json
import random
import re
import socket
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from compat.bench.row import expect, scaled
from compat.bench.usage import Meter, rss_mb
from compat.harness.broker_process import HOST, BrokerProcess
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from kbroker.testing import EmbeddedBroker

TITLE = "Schema registry"
SCHEMAS, LOOKUPS, FRESH_BROKERS = 10_000, 20_000, 50
_TIMEOUT_S = 60
_TURN = 100


class Bare(BrokerProcess):
    name = "aiohttp"
    ready_pattern = re.compile(rb"^ready$")

    def __init__(self, bodies_file):
        super().__init__()
        (self.port,), self._bodies_file = free_ports(1), bodies_file

    def _prepare(self):
        program = Path(__file__).with_name("lookup.py")
        return [sys.executable, str(program), str(self.port), str(self._bodies_file)]


def _connect(port):
    return closing(HTTPConnection(HOST, port, timeout=_TIMEOUT_S))


def _ask(connection, path, body=None):
    method = "POST" if body else "GET"
    connection.request(
        method, path, body and json.dumps(body), {"Content-Type": "application/json"}
    )
    with connection.getresponse() as reply:
        expect(reply.status, 200, f"the status of {path}")
        return reply.read().decode()


def register(port, count):
    """Returns the body of each schema's lookup, by id."""
    bodies = {}
    with _connect(port) as connection:
        for number in range(count):
            fields = [{"name": f"field_{each}", "type": "string"} for each in range(10)]
            schema = {"type": "record", "name": f"Record{number}", "fields": fields}
            path = f"/subjects/topic-{number}-value/versions"
            schema_id = json.loads(_ask(connection, path, {"schema": json.dumps(schema)}))["id"]
            bodies[schema_id] = _ask(connection, f"/schemas/ids/{schema_id}")
            expect(json.loads(json.loads(bodies[schema_id])["schema"]), schema, "a schema")
    return bodies


def look_up(peer, schema_id, body):
    """Returns the seconds. On a raw socket, since a client library would take most of them."""
    request = f"GET /schemas/ids/{schema_id} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()
    began_s, reply = time.perf_counter(), b""
    peer.sendall(request)
    while not reply.endswith(b"}"):
        reply += (more := peer.recv(65536))
        expect(bool(more), True, "an open connection")
    elapsed_s = time.perf_counter() - began_s
    expect(reply.partition(b"\r\n\r\n")[2].decode(), body, "a lookup")
    return elapsed_s


def compare_lookups(ports, bodies, count):
    """The servers take short turns, so that the machine's noise reaches them alike."""
    wanted = random.Random(0).choices(list(bodies.items()), k=count)
    times_s = {server: [] for server in ports}
    with ExitStack() as stack:
        peers = {
            server: stack.enter_context(socket.create_connection((HOST, port), _TIMEOUT_S))
            for server, port in ports.items()
        }
        meters = {server: stack.enter_context(Meter(server)) for server in ports}
        for first in range(0, count, _TURN):
            for server, peer in peers.items():
                times_s[server] += [look_up(peer, *each) for each in wanted[first : first + _TURN]]
    return {
        server.name: {
            "Lookup by id, p50 (µs)": statistics.median(times_s[server]) * 1e6,
            "CPU per lookup by id (µs)": meters[server].cpu_s / count * 1e6,
        }
        for server in ports
    }


def restart(broker, port, path):
    """The seconds from a start until `path` is answered, and the RSS then."""
    broker.stop()
    began_s = time.perf_counter()
    broker.start()
    with _connect(port) as connection:
        _ask(connection, path)
    return time.perf_counter() - began_s, rss_mb(broker)


def fresh_broker_ms(count):
    times_ms = []
    for _ in range(1 + count):
        began_s = time.perf_counter()
        with EmbeddedBroker() as broker, _connect(urlsplit(broker.schema_registry_url).port) as api:
            expect(_ask(api, "/subjects"), "[]", "a fresh registry's subjects")
        times_ms.append((time.perf_counter() - began_s) * 1e3)
    return statistics.median(times_ms[1:])  # The first imports the modules.


def measure(scale, rounds):
    """Each figure's values, by title and server."""
    found, (port,) = {}, free_ports(1)

    def note(name, figures):
        for title, value in figures.items():
            found.setdefault(title, {}).setdefault(name, []).append(value)

    settings = {"durability": "os", "schema.registry.listener": f"{HOST}:{port}"}
    with KbrokerProcess(settings) as broker, tempfile.TemporaryDirectory() as folder:
        empty_s, empty_mb = min(restart(broker, port, "/subjects") for _ in range(3))
        bodies = register(port, scaled(SCHEMAS, scale))
        (bodies_file := Path(folder, "bodies.json")).write_text(json.dumps(bodies))
        for _ in range(rounds):
            loaded_s, loaded_mb = restart(broker, port, f"/schemas/ids/{max(bodies)}")
            with Bare(bodies_file) as bare:
                ports = {broker: port, bare: bare.port}
                compare_lookups(ports, bodies, scaled(LOOKUPS // 10, scale))
                for name, figures in compare_lookups(ports, bodies, scaled(LOOKUPS, scale)).items():
                    note(name, figures)
            fresh_ms = fresh_broker_ms(scaled(FRESH_BROKERS, scale))
            figures = {
                f"Loading {len(bodies):,} schemas (s)": loaded_s - empty_s,
                "RSS that they add (MB)": loaded_mb - empty_mb,
                "A fresh test broker with its registry (ms)": fresh_ms,
            }
            note(broker.name, figures)
    return found
