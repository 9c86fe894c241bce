"""Kafka's codes for config resources and for the operations of IncrementalAlterConfigs."""

from enum import IntEnum

# A type of kbroker's own, under which DescribeConfigs gives a backup the stored credentials.
CREDENTIALS = 107
# The type under which the metadata stores the names of deleted topics. No request can name it.
DELETED_TOPIC = 108
# The same for the mark that `sasl.scram.initial.users` has been applied.
INITIAL_USERS = 109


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


# This prefix and a share group's id form the group whose offsets track redriven dead letters.
REDRIVE_PREFIX = "__redrive-"
