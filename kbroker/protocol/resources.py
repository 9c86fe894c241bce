"""Kafka's codes in requests about settings."""

from enum import IntEnum

# A type of kbroker's own, under which DescribeConfigs gives a backup the stored credentials.
CREDENTIALS = 107
# Another, under which the metadata notes the names of deleted topics. No request can name it.
DELETED_TOPIC = 108


class ResourceType(IntEnum):
    """Kafka's codes for what can have settings."""

    TOPIC = 2
    BROKER = 4
    BROKER_LOGGER = 8
    CLIENT_METRICS = 16
    GROUP = 32


class AlterConfigOp(IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


# With a delay topic's name, it is the group whose offsets say what has been delivered.
DELAY_PREFIX = "__delay-"
# With a share group's id, it is the group whose offsets say which dead letters were sent back.
REDRIVE_PREFIX = "__redrive-"
