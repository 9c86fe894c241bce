"""A distributed Kafka Connect worker copies a file to a topic, and the topic to a file."""

import json
import re
import shutil
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from compat.ecosystem.application import TIMEOUT_S, Application
from compat.ecosystem.topics import admin, read
from compat.harness.broker_process import HOST
from compat.harness.kafka_jars import kafka_jars

PLUGIN_POM = Path(__file__).with_name("file_connectors.pom.xml")
CONVERTER = "org.apache.kafka.connect.storage.StringConverter"
WORKER_SETTINGS = {
    "group.id": "workers",
    "listeners": f"http://{HOST}:0",
    "exactly.once.source.support": "enabled",
    "consumer.isolation.level": "read_committed",
    "key.converter": CONVERTER,
    "value.converter": CONVERTER,
    "config.storage.topic": "connect-configs",
    "offset.storage.topic": "connect-offsets",
    "status.storage.topic": "connect-statuses",
    "config.storage.replication.factor": 1,
    "offset.storage.replication.factor": 1,
    "status.storage.replication.factor": 1,
    # The default scans every class of every jar.
    "plugin.discovery": "service_load",
}


class Worker(Application):
    def __init__(self, broker, folder):
        plugins = folder / "plugins"
        shutil.copytree(kafka_jars(PLUGIN_POM), plugins / "file")
        settings = {
            **WORKER_SETTINGS,
            "bootstrap.servers": broker.bootstrap_servers,
            "plugin.path": plugins,
        }
        properties = folder / "worker.properties"
        properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
        super().__init__(folder, main_class, properties, log_level="INFO")

    def call(self, method, path, body=None):
        """The REST API's answer. A worker that is starting or rebalancing is asked again."""
        self.wait_until(lambda: "Kafka Connect started" in self.log())
        port = int(re.search(r"REST server listening at http://[\d.]+:(\d+)", self.log())[1])

        def answer():
            with closing(HTTPConnection(HOST, port, timeout=TIMEOUT_S)) as connection:
                headers = {"Content-Type": "application/json"}
                connection.request(method, path, body and json.dumps(body), headers)
                response = connection.getresponse()
                return response.status != HTTPStatus.CONFLICT and (response.status, response.read())

        status, content = self.wait_until(answer)
        assert status < HTTPStatus.MULTIPLE_CHOICES, f"{method} {path}: {status} {content}"
        return json.loads(content or "null")

    def task_states(self, connector):
        tasks = self.call("GET", f"/connectors/{connector}/status")["tasks"]
        return [task["state"] for task in tasks]


class Files:
    def __init__(self, folder):
        self.source, self.sink = folder / "source.txt", folder / "sink.txt"
        self.lines = []
        self.sink.touch()

    def append(self, count):
        lines = [f"line {n}" for n in range(len(self.lines), len(self.lines) + count)]
        with open(self.source, "a") as source:
            source.writelines(f"{line}\n" for line in lines)
        self.lines += lines

    def assert_copied(self, worker):
        worker.wait_until(lambda: self.sink.read_text().endswith(f"{self.lines[-1]}\n"))
        assert self.sink.read_text().splitlines() == self.lines


def test_source_and_sink_through_a_broker_kill_and_a_worker_restart(broker, tmp_path):
    files, worker = Files(tmp_path), Worker(broker, tmp_path)
    source = {
        "connector.class": "FileStreamSource",
        "file": str(files.source),
        "topic": "lines",
        "exactly.once.support": "required",
        # A starved Java producer can send EndTxn before a short transaction's batches, because it
        # looks for those outside its lock. Any broker refuses that commit, which ends the task.
        "batch.size": "500",
    }
    sink = {"connector.class": "FileStreamSink", "file": str(files.sink), "topics": "lines"}

    with worker:
        files.append(1000)
        worker.call("PUT", "/connectors/source/config", source)
        worker.call("PUT", "/connectors/sink/config", sink)
        files.assert_copied(worker)

        broker.kill()
        files.append(1000)
        broker.start()
        files.assert_copied(worker)
        assert worker.task_states("source") == worker.task_states("sink") == ["RUNNING"]
        # A sink is at-least-once, so only a clean stop keeps its file free of repeats.
        worker.stop()

    # The new worker has only the broker's topics to learn its connectors and their places from.
    files.append(1000)
    with worker:
        files.assert_copied(worker)
        [place] = worker.call("GET", "/connectors/source/offsets")["offsets"]
        assert place["offset"] == {"position": files.source.stat().st_size}
        worker.call("DELETE", "/connectors/source")
        assert worker.call("GET", "/connectors") == ["sink"]

    assert [value for _, value in read(broker, "lines")] == files.lines
    with admin(broker) as client:
        [transactions] = client.list_transactions().values()
    assert "workers-source-0" in {each.transactional_id for each in transactions}
