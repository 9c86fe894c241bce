"""What a topic's check of schema ids adds to the CPU of a write from librdkafka at its defaults."""

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from compat.bench.row import scaled
from compat.bench.stock_client import CheckedProducer, check_topic, numbered_values
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter
from compat.harness.broker_process import HOST
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from kbroker.schemas.framing import frame

TITLE = "What checking schema ids costs"
_TOPICS = {"No check": {}, "Ids checked": {"confluent.value.schema.validation": "true"}}
_FLUSH_EVERY = 100_000  # What the client's queue holds.


def measure(scale, rounds):
    found, address = {}, f"{HOST}:{free_ports(1)[0]}"
    for durability in "fsync", "os":
        settings = {"schema.registry.listener": address, "durability": durability}
        line = found[f"CPU per record of 105 bytes, `durability={durability}` (ns)"] = {}
        with (
            KbrokerProcess(settings) as broker,
            SchemaRegistryClient({"url": f"http://{address}"}) as registry,
        ):
            for name, configs in [*_TOPICS.items()] * rounds:
                cpu_ns = _cpu_per_record_ns(broker, registry, configs, scaled(500_000, scale))
                line.setdefault(name, []).append(cpu_ns)
    return found


def _cpu_per_record_ns(broker, registry, configs, count):
    with (
        temporary_topic(broker, configs=configs) as topic,
        CheckedProducer(broker, topic) as producer,
    ):
        fixed = Schema('{"type": "fixed", "name": "Digits", "size": 100}')
        schema_id = registry.register_schema(f"{topic.name}-value", fixed)
        values = [frame(schema_id, each) for each in numbered_values(count)]
        producer.produce(topic.name, values[0])
        producer.flush()
        with Meter(broker) as meter:
            for start in range(1, count, _FLUSH_EVERY):
                for value in values[start : start + _FLUSH_EVERY]:
                    producer.produce(topic.name, value)
                producer.flush()
        check_topic(broker, topic, values)
    return meter.cpu_s / (count - 1) * 1e9
