"""A real producer for one Spark partition, since Spark's sink cannot set timestamps."""

from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from typing import Any

from kbroker.config.security import ListenerSettings
from kbroker.errors import ConfigError
from kbroker.pipeline import oauth_settings
from kbroker.pipeline.errors import PipelineError
from kbroker.security import key_stores
from kbroker.security.certificates import pem_lines
from kbroker.security.jaas import jaas_options

_INLINE_PEMS = {
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
}
_SAME_NAMES = {
    "bootstrap.servers",
    "client.id",
    "compression.type",
    "linger.ms",
    "sasl.mechanism",
    "security.protocol",
    "ssl.key.password",
}
_MAX_MESSAGE_BYTES = 100 * 1024 * 1024  # The topic's own limit is the one that should count.
MAX_BATCH_BYTES = 1_000_000  # librdkafka's default.


def partition_producer(
    java_settings: Mapping[str, str], batch_bytes: int = MAX_BATCH_BYTES
) -> Callable[[Iterable[Any]], None]:
    if find_spec("confluent_kafka") is None:
        raise PipelineError("Replay needs a producer: run pip install confluent-kafka")
    settings = librdkafka_settings(java_settings) | {"batch.size": batch_bytes}

    # Nested, so that Spark ships its code, and executors need only confluent-kafka.
    def send(rows: Iterable[Any]) -> None:
        from confluent_kafka import Producer

        errors: list[Any] = []
        reports = {"delivery.report.only.error": True, "on_delivery": lambda e, _: errors.append(e)}
        producer = Producer(settings | reports)
        for topic, partition, time_ms, key, value, headers in rows:
            pairs: Any = [
                (name, data if data is None else bytes(data)) for name, data in headers or ()
            ]
            key, value = (each if each is None else bytes(each) for each in (key, value))
            while not errors:
                try:
                    producer.produce(topic, value, key, partition, timestamp=time_ms, headers=pairs)
                    break
                except BufferError:
                    producer.poll(0.05)
            if errors:
                break
        producer.flush()
        if errors:
            raise RuntimeError(f"a record was refused: {errors[0].str()}")

    return send


def librdkafka_settings(java: Mapping[str, str]) -> dict[str, Any]:
    """Translates the Java client's connection settings to librdkafka's."""
    settings: dict[str, Any] = {
        "enable.idempotence": True,
        "message.max.bytes": _MAX_MESSAGE_BYTES,
        "queue.buffering.max.kbytes": 2 * _MAX_MESSAGE_BYTES // 1024,
        "log_level": 0,
    }
    settings |= {name: value for name, value in java.items() if name in _SAME_NAMES}
    login = jaas_options(java.get("sasl.jaas.config", ""))
    settings |= {f"sasl.{name}": login[name] for name in ("username", "password") if name in login}
    if oauth_settings.uses_oauth(java):
        settings |= oauth_settings.for_librdkafka(java)
    if java.get("ssl.endpoint.identification.algorithm") == "":
        settings["ssl.endpoint.identification.algorithm"] = "none"
    try:
        settings |= _store_settings(java)
    except (ConfigError, OSError) as error:
        raise PipelineError(str(error)) from None
    inline = {ours: java[theirs] for theirs, ours in _INLINE_PEMS.items() if java.get(theirs)}
    return settings | {name: pem_lines(text) for name, text in inline.items()}


def _store_settings(java: Mapping[str, str]) -> dict[str, str]:
    """librdkafka reads a PKCS 12 keystore, but only PEM authorities."""
    stores, settings = ListenerSettings(java), {}
    if key_stores.is_binary_store(content := key_stores.content_of(stores.truststore)):
        settings["ssl.ca.pem"] = key_stores.read_trust_store(content, stores)
    elif stores.truststore:
        settings["ssl.ca.location"] = stores.truststore
    if key_stores.is_binary_store(content := key_stores.content_of(stores.keystore)):
        key_stores.read_key_store(content, stores)  # A fault is named here, not in each executor.
        settings["ssl.keystore.location"] = stores.keystore
        settings["ssl.keystore.password"] = stores.keystore_password or stores.key_password
    elif stores.keystore:
        settings["ssl.certificate.location"] = settings["ssl.key.location"] = stores.keystore
    return settings
