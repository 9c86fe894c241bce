"""Records that confluent-kafka's serializers write, and commands that run in this process."""

import json

from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from kbroker.cli.main import main


def avro_record(name, **fields):
    listed = [
        {"name": field} | (kind if isinstance(kind, dict) and "default" in kind else {"type": kind})
        for field, kind in fields.items()
    ]
    return json.dumps({"type": "record", "name": name, "fields": listed})


ORDER = avro_record("Order", id="long", item="string")


class Stock:
    def __init__(self, broker):
        self.url, self._broker = broker.schema_registry_url, broker
        self.registry = SchemaRegistryClient({"url": self.url})

    def register(self, subject, text, kind="AVRO", references=()):
        return self.registry.register_schema(subject, Schema(text, kind, list(references)))

    def avro(self, schema, **conf):
        return AvroSerializer(self.registry, schema, conf=conf)

    def write(self, topic, *pairs, key_by=None, value_by=None):
        """Each pair is a key and a value. Without a serializer, they are bytes."""
        producer = Producer({"bootstrap.servers": self._broker.bootstrap_servers})
        for key, value in pairs:
            headers = []
            if key_by:
                key = key_by(key, SerializationContext(topic, "key", headers))
            if value_by:
                value = value_by(value, SerializationContext(topic, "value", headers))
            producer.produce(topic, value, key, headers=headers)
        assert producer.flush(30) == 0


class InProcess:
    """The commands of one test then share the schema workers, which are slow to start."""

    def __init__(self, capsys, folder, *common):
        self._capsys, self._input, self._common = capsys, folder / "input", common

    def run(self, *arguments, stdin=None):
        """The exit code, standard output and standard error."""
        if stdin is not None:
            self._input.write_text(stdin)
            arguments += "--file", self._input
        code = main([*map(str, arguments), *self._common])
        return code, *self._capsys.readouterr()

    def __call__(self, *arguments, stdin=None):
        code, output, errors = self.run(*arguments, stdin=stdin)
        assert code == 0, output + errors
        return output

    def json(self, *arguments):
        return [json.loads(line) for line in self(*arguments, "--json").splitlines()]

    def error(self, *arguments, stdin=None, code=1):
        ended, _, errors = self.run(*arguments, stdin=stdin)
        assert ended == code, errors
        [line] = errors.splitlines()
        return line
