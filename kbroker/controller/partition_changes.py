"""Applies one change to every partition, and returns a record for each that differs afterwards."""

from collections.abc import Callable, Set

from kbroker.config.broker import BrokerConfig
from kbroker.config.description import topic_config
from kbroker.controller.config_rules import broker_layers
from kbroker.controller.elections import ElectionPolicy, settle
from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.records import MetadataRecord, PartitionRecord
from kbroker.system.steps import Steps

Change = Callable[[TopicImage, PartitionRecord, ElectionPolicy], PartitionRecord]


class ElectionPolicies(dict[TopicImage, ElectionPolicy]):
    """Caches each topic's election policy during one decision."""

    def __init__(self, image: MetadataImage, config: BrokerConfig) -> None:
        self._layers = broker_layers(image, config)
        self._by_settings: dict[frozenset[tuple[str, str]], ElectionPolicy] = {}

    def __missing__(self, topic: TopicImage) -> ElectionPolicy:
        settings = frozenset(topic.configs.items())
        if settings not in self._by_settings:
            config = topic_config(topic.configs, self._layers)
            self._by_settings[settings] = ElectionPolicy.of(config)
        self[topic] = self._by_settings[settings]
        return self[topic]


def change_all(
    image: MetadataImage,
    config: BrokerConfig,
    live: Set[int],
    change: Change = lambda _, state, __: state,
) -> Steps[list[MetadataRecord]]:
    """Changes each partition, and then settles its ISR and leader among the `live` brokers."""
    policies, records = ElectionPolicies(image, config), list[MetadataRecord]()
    for topic in image.topics.values():
        policy = policies[topic]
        for state in topic.partitions:
            changed = settle(change(topic, state, policy), live, policy)
            if changed is not state and changed != state:
                records.append(changed)
            yield None
    return records
