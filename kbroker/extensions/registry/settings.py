"""The registry's broker setting, and those by which a topic holds its producers to schemas."""

from importlib.util import find_spec
from typing import NamedTuple

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address, parse_address
from kbroker.config.setting import Setting
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import BOOLEAN, TEXT, ConfigType, ValueType, one_of
from kbroker.controller.image import INTERNAL_TOPICS, MetadataImage
from kbroker.controller.topic_policies import RESERVED_TOPICS, PlannedConfigs, ReservedTopic
from kbroker.protocol.errors import ApiError, Error

SCHEMAS_TOPIC = "_schemas"
SCHEMAS_TOPIC_RULES = ReservedTopic(
    lambda config: config.offsets_replication_factor,
    {
        "cleanup.policy": "compact",
        "compression.type": "producer",  # So that a node without the codecs can read it.
        "segment.bytes": str(16 * 1024 * 1024),  # Every load reads the uncompacted segment.
        "unclean.leader.election.enable": "false",  # A lost record's id would be given out again.
    },
    f"The schema registry needs {SCHEMAS_TOPIC} to have one partition.",
    ("cleanup.policy",),
)
# Only child processes import most of these, so a missing one would show at the first schema.
LIBRARIES = "aiohttp", "avro", "grpc_tools", "jsonschema"
_PACKAGE = "io.confluent.kafka.serializers.subject."
TOPIC_NAME = f"{_PACKAGE}TopicNameStrategy"
RECORD_NAME = f"{_PACKAGE}RecordNameStrategy"
TOPIC_RECORD_NAME = f"{_PACKAGE}TopicRecordNameStrategy"
_STRATEGY = one_of(TOPIC_NAME, RECORD_NAME, TOPIC_RECORD_NAME)
_MAX_CONTEXT_CHARS = 255


def _parse_context(text: str) -> str:
    if ":" in text or len(text) > _MAX_CONTEXT_CHARS:
        raise ValueError
    return text


# fmt: off
LISTENER = Setting(
    "schema.registry.listener", TEXT, "",
    "`HOST:PORT` of the schema registry's REST API. It needs the `registry` extra.")

KEY_VALIDATION = Setting(
    "confluent.key.schema.validation", BOOLEAN, False,
    "A key must have the id of a "
    "[schema of its subject](schema-registry.md#validating-records-in-the-broker).")
VALUE_VALIDATION = Setting(
    "confluent.value.schema.validation", BOOLEAN, False,
    "The same for a value.")
RECORD_VALIDATION = Setting(
    "schema.validation.records", BOOLEAN, False,
    "Those keys and values must also decode. Set alone, it checks values. It needs the "
    "`registry` extra.")
KEY_STRATEGY = Setting(
    "confluent.key.subject.name.strategy", _STRATEGY, TOPIC_NAME,
    "What names a key's subject: this class, or `RecordNameStrategy` or "
    "`TopicRecordNameStrategy` of the same package.")
VALUE_STRATEGY = Setting(
    "confluent.value.subject.name.strategy", _STRATEGY, TOPIC_NAME,
    "The same for a value.")
CONTEXT = Setting(
    "confluent.schema.validation.context.name",
    ValueType(ConfigType.STRING, "a context's name without colons, such as .dev", _parse_context),
    "default",
    "The registry's context that holds these subjects.")
# fmt: on
OF_TOPICS = (
    KEY_VALIDATION,
    VALUE_VALIDATION,
    RECORD_VALIDATION,
    KEY_STRATEGY,
    VALUE_STRATEGY,
    CONTEXT,
)


class Strategies(NamedTuple):
    """None for a part of the record that is not checked."""

    key: str | None
    value: str | None


def registry_address(config: BrokerConfig) -> Address | None:
    if not config[LISTENER]:
        return None
    return parse_address(config[LISTENER], f"--schema-registry ({LISTENER.name})")


def schemas_topic_rules(config: BrokerConfig) -> ReservedTopic | None:
    """Without them, a client that only asks for the topic would create one that is unfit."""
    return SCHEMAS_TOPIC_RULES if config[LISTENER] else None


def is_validated(config: TopicConfig) -> bool:
    return config[KEY_VALIDATION] or config[VALUE_VALIDATION] or config[RECORD_VALIDATION]


def strategies_of(config: TopicConfig) -> Strategies:
    checks_keys = config[KEY_VALIDATION]
    checks_values = config[VALUE_VALIDATION] or (config[RECORD_VALIDATION] and not checks_keys)
    return Strategies(
        config[KEY_STRATEGY] if checks_keys else None,
        config[VALUE_STRATEGY] if checks_values else None,
    )


def context_of(config: TopicConfig) -> str:
    """As the registry writes it: with a leading dot, which alone is the default context."""
    name = config[CONTEXT]
    return "." if name == CONTEXT.default else "." + name.removeprefix(".")


def force_decoding(config: TopicConfig) -> None:
    if is_validated(config):
        config.forces_decoding = True


def check_validation(
    name: str, config: TopicConfig, image: MetadataImage, planned: PlannedConfigs
) -> None:
    if not is_validated(config):
        return
    if name in (SCHEMAS_TOPIC, *INTERNAL_TOPICS, *RESERVED_TOPICS):
        message = f"The broker's own records in {name} have no schema, so it cannot be validated."
        raise ApiError(Error.INVALID_CONFIG, message)
    reads_names = not {*strategies_of(config)} <= {None, TOPIC_NAME}
    if (config[RECORD_VALIDATION] or reads_names) and not all(map(find_spec, LIBRARIES)):
        what = RECORD_VALIDATION.name if config[RECORD_VALIDATION] else "This subject name strategy"
        message = f"{what} needs an extra on each broker: pip install 'kbroker[registry]'"
        raise ApiError(Error.INVALID_CONFIG, message)
