"""The values that each topic setting takes, and how it reads them back."""

from compat.behaviour.admin_requests import OWN_TOPIC_SETTINGS, TIMEOUT_MS, TOPIC, Admin, new_topic
from compat.behaviour.scenario import scenario
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import ConfigType
from kbroker.protocol.messages.create_topics import CreateTopicsRequest

# Each bound that any setting has, with its neighbours.
_BOUNDS = [-(2**63), -(2**31), -131072, -2, 1, 4, 9, 17, 22, 2**20, 2**31 - 9, 2**31 - 1, 2**63 - 1]
WHOLE = [str(bound + step) for bound in _BOUNDS for step in (-1, 0, 1)]
WHOLE += ["+5", " 5 ", "05", "5.0", "1e3", "1_0", "0x5", "5L", "\t5\n", "5\u00a0"]
VALUES = {
    ConfigType.INT: WHOLE,
    ConfigType.LONG: WHOLE,
    ConfigType.BOOLEAN: ["true", "FALSE", " True ", "1", "yes"],
    ConfigType.DOUBLE: [
        *("0", "1", "1.01", "-0.1", "-0.0", ".5", "5e-1", "0.001", "0.0001", "1.5e-7"),
        *("0.5f", "0.5d", "0.2_5", "nan", "Infinity"),
    ],
    ConfigType.STRING: [
        *("producer", "uncompressed", "none", "gzip", "GZIP", " zstd ", "lz4", "snappy"),
        *("CreateTime", "LogAppendTime", "createtime"),
    ],
    ConfigType.LIST: [
        *("compact", "delete , compact", "delete,delete", "delete,", ",", "Compact", "[delete]"),
        *("*", "0:1", "0:1, 1:2", "0:1,0:1", "0:1,", "0:1,*", "0", ":", "a:b", "-1:1"),
    ],
}
SHARED = sorted(set(TopicConfig.declared) - OWN_TOPIC_SETTINGS)


def try_each(client, candidates):
    """Records the error code for each set of settings, and their values as read back."""
    named = {client.name(): configs for configs in candidates}
    topics = [new_topic(name, configs=configs.items()) for name, configs in named.items()]

    def outcomes(response):
        return {
            repr(named[topic.name]): (
                topic.error_code,
                *(each.value for each in topic.configs or [] if each.name in named[topic.name]),
            )
            for topic in response.topics
        }

    client.call(CreateTopicsRequest(topics, TIMEOUT_MS, validate_only=True), view=outcomes)


@scenario(name=SHARED)
def values(client, name):
    candidates = [*VALUES[TopicConfig.declared[name].kind.type], "", " ", "nonsense"]
    try_each(client, [{name: value} for value in candidates])


@scenario
def values_are_described_in_one_spelling(client):
    spellings = {
        "min.cleanable.dirty.ratio": ["0", "1", ".5f", "0.001", "0.0001", "1.25e-7"],
        "cleanup.policy": ["delete , compact", "delete,delete", " "],
        "leader.replication.throttled.replicas": ["0:1, 1:2", "0:1,0:1", "0:1,", " * "],
        "preallocate": [" FALSE "],
    }
    for name, texts in spellings.items():
        topics = [(TOPIC, client.topic(1, {name: text})) for text in texts]
        Admin(client).describe(*topics, keys=[name])


@scenario
def values_together(client):
    pairs = [
        ("min.compaction.lag.ms", "max.compaction.lag.ms"),
        ("local.retention.ms", "retention.ms"),
        ("local.retention.bytes", "retention.bytes"),
        ("remote.copy.lag.ms", "local.retention.ms"),
        ("segment.jitter.ms", "segment.ms"),
    ]
    try_each(client, [{a: value, b: "5"} for a, b in pairs for value in ("4", "5", "6")])


@scenario
def names_that_are_not_topic_settings(client):
    names = ["", "log.retention.ms", "Retention.ms", " retention.ms", "message.format.version"]
    names += ["message.timestamp.difference.max.ms", "message.downconversion.enable"]
    try_each(client, [{name: "1"} for name in names])
