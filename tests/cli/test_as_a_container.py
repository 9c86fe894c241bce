"""The example compose file's environment starts kbroker, here without a container engine."""

import os
import re
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.support import stock
from tests.support.commands import PROGRAM, Commands
from tests.support.image_examples import instruction

ROOT = Path(__file__).parents[2]


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def test_a_kafka_services_environment(tmp_path):
    compose = yaml.safe_load((ROOT / "examples/container/compose.yaml").read_text())
    inside, controller, outside = free_ports(3)
    # What a container has of its own: its name, its ports and its volume.
    own = {"kafka:29092": f"127.0.0.1:{inside}", "kafka:29093": f"127.0.0.1:{controller}"}
    own |= {"0.0.0.0:9092": f"127.0.0.1:{outside}", "localhost:9092": f"localhost:{outside}"}
    own |= {"/var/lib/kafka/data": str(tmp_path)}
    given = {
        name: re.sub("|".join(own), lambda found: own[found[0]], str(value))
        for name, value in compose["services"]["kafka"]["environment"].items()
    }
    environment = os.environ | given
    command = [*PROGRAM, *instruction("CMD")]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as broker:
        try:
            assert broker.stdout.readline().startswith(b"kbroker ready")
            _, *health_check = instruction("HEALTHCHECK")
            for port, advertised in (inside, "127.0.0.1"), (outside, "localhost"):
                answer = Commands(f"127.0.0.1:{port}").json(*health_check)
                assert answer["cluster_id"] == given["CLUSTER_ID"]
                assert answer["brokers"] == {"1": f"{advertised}:{port}"}
            stock.open_transaction(f"127.0.0.1:{inside}", "a", "t", "x").commit_transaction()
            assert stock.values(f"127.0.0.1:{outside}", "t") == [b"x"]
            assert (tmp_path / "t-0").is_dir()
        finally:
            broker.terminate()
    assert broker.returncode == 0
