"""A broker with a topic `t`, whose registry is changed without HTTP."""

from kbroker.extensions.registry.extension import RegistryExtension
from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record
from kbroker.protocol.resources import ResourceType
from kbroker.schemas.framing import frame
from tests.queues.queue_broker import QueueBroker


def value(schema_id, payload=b"\2", **fields):
    return Record(value=frame(schema_id, payload), **fields)


class ValidatingBroker(QueueBroker):
    @property
    def store(self):
        return self.node.on_loop(self.node.extension(RegistryExtension).store)

    def register(self, subject, schema='"int"', schema_type="AVRO"):
        fields = {"subject": subject, "schema": schema, "schemaType": schema_type}
        return self.submit(operation="register", **fields)["id"]

    def submit(self, **command):
        return self.node.run(self.store.submit(command))

    def set(self, settings, topic="t"):
        self.configure(settings, topic, kind=ResourceType.TOPIC)

    def faults(self, *records, **options):
        """The messages by record, of a batch that must be refused whole."""
        before = len(self.read("t"))
        outcome = self.attempt(*records, **options)
        assert Error(outcome.error_code) == Error.INVALID_RECORD
        assert len(self.read("t")) == before
        return {each.batch_index: each.batch_index_error_message for each in outcome.record_errors}
