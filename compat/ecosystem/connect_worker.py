"""A distributed Kafka Connect worker with one plugin."""

import json
import re
import shutil
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection

from compat.ecosystem.application import TIMEOUT_S, Application
from compat.harness.broker_process import HOST
from compat.harness.kafka_jars import kafka_jars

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
    def __init__(self, broker, folder, plugin_pom, settings=()):
        plugins = folder / "plugins"
        shutil.copytree(kafka_jars(plugin_pom), plugins / "plugin")
        settings = {
            **WORKER_SETTINGS,
            **dict(settings),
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
