"""Debezium's PostgreSQL connector in a Kafka Connect worker, with Connect's default converters."""

from pathlib import Path

from compat.ecosystem.connect_worker import Worker
from compat.harness.broker_process import HOST
from compat.harness.postgres import USER

PREFIX = "shop"
_POM = Path(__file__).with_name("debezium.pom.xml")
_JSON = "org.apache.kafka.connect.json.JsonConverter"
_WORKER_SETTINGS = {
    "key.converter": _JSON,
    "value.converter": _JSON,
    # The default, with which a killed worker sends events again.
    "exactly.once.source.support": "disabled",
    # A killed worker's successor would otherwise wait minutes for it to come back.
    "scheduled.rebalance.max.delay.ms": 0,
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 1000,
    "offset.flush.interval.ms": 2000,
    "offset.storage.partitions": 1,
    "status.storage.partitions": 1,
}


class Debezium(Worker):
    def __init__(self, broker, folder):
        folder.mkdir()
        super().__init__(broker, folder, _POM, _WORKER_SETTINGS)

    def capture(self, database, settings=()):
        """Each table's events go to the topic PREFIX.public.TABLE."""
        connector = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": HOST,
            "database.port": database.port,
            "database.user": USER,
            "database.password": "unused",
            "database.dbname": "postgres",
            "topic.prefix": PREFIX,
            "skipped.operations": "none",  # The default leaves out truncates.
        }
        self.call("PUT", "/connectors/source/config", connector | dict(settings))

    def is_past_snapshot(self):
        """Whether Connect has stored a position after the snapshot."""
        stored = self.call("GET", "/connectors/source/offsets")["offsets"]
        return bool(stored) and "snapshot" not in stored[0]["offset"]
