"""The rules that extensions add for topics, much as Kafka's CreateTopicPolicy does (KIP-108).

Like settings, they are declared once for the process, so that offline tools follow them too.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from kbroker.config.broker import BrokerConfig
from kbroker.config.topic import TopicConfig
from kbroker.controller.image import MetadataImage
from kbroker.security.authorizer import Authorizer

# Returns the settings of the other topics that the same request creates or changes.
PlannedConfigs = Callable[[], Mapping[str, Mapping[str, str]]]


class ReservedTopic(NamedTuple):
    """A topic of one partition that an extension keeps. It gains replicas as brokers join, and
    brokers fetch it without a quota. Clients may write to it, so it is not internal."""

    replication_factor: Callable[[BrokerConfig], int]
    default_configs: Mapping[str, str]
    partitions_error: str  # The answer to a request for more partitions.
    required_configs: tuple[str, ...] = ()  # A new topic must keep these defaults.


RESERVED_TOPICS: dict[str, ReservedTopic] = {}
# Topics that some brokers create and grow by such rules. To the others they are ordinary topics.
OPTIONALLY_RESERVED_TOPICS: dict[str, Callable[[BrokerConfig], ReservedTopic | None]] = {}
# Each gets a topic's name and its new settings, and rejects them with `ApiError`.
CONFIG_POLICIES: list[Callable[[str, TopicConfig, MetadataImage, PlannedConfigs], None]] = []
# The further ACLs that a setting takes, by its name. Each check gets the topic and the value.
CONFIG_ACLS: dict[str, Callable[[str, str, Authorizer], None]] = {}


def reservation_of(name: str, config: BrokerConfig) -> ReservedTopic | None:
    if optional := OPTIONALLY_RESERVED_TOPICS.get(name):
        return optional(config)
    return RESERVED_TOPICS.get(name)
