"""Requests about topics and settings, as scenarios send them. A resource is a type and a name."""

import itertools
from dataclasses import replace

from kbroker.protocol.messages.alter_configs import (
    AlterConfigsRequest,
    ConfigValue,
    ResourceConfigs,
)
from kbroker.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsTopic,
    PartitionAssignment,
)
from kbroker.protocol.messages.create_topics import (
    CreateTopicsRequest,
    NewTopic,
    NewTopicConfig,
    ReplicaAssignment,
)
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.describe_configs import DescribeConfigsRequest, WantedConfigs
from kbroker.protocol.messages.describe_topic_partitions import (
    DescribeTopicPartitionsRequest,
    NamedTopic,
)
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.messages.metadata import MetadataRequest

TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP = 2, 4, 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
TIMEOUT_MS = 30_000
# `describe_configs.own_settings` holds that these are all.
OWN_TOPIC_SETTINGS = {"durability", "key.index.enable", "produce.validation"} | {
    "confluent.key.schema.validation",
    "confluent.key.subject.name.strategy",
    "confluent.schema.validation.context.name",
    "confluent.value.schema.validation",
    "confluent.value.subject.name.strategy",
    "delay.partitioner",
    "delay.target.topic",
    "retention.acked.groups",
    "schema.validation.records",
}
# Settings for the scenarios that need brokers of their own. One set, so that one pair serves all.
UNUSUAL = {
    "delete.topic.enable": False,
    "group.consumer.assignors": "range",
    "group.consumer.max.size": 2,
    "group.consumer.migration.policy": "disabled",
    "group.consumer.session.timeout.ms": 50_000,
    "group.max.size": 2,
    "log.retention.hours": 5,
    "log.roll.hours": 3,
    "log.segment.bytes": 5_000_000,
    "max.request.partition.size.limit": 2,
    "num.partitions": 3,
    "offset.metadata.max.bytes": 4,
}


class Admin:
    def __init__(self, client):
        self.client = client
        self._marker = None
        self._marks = itertools.count(1)

    @property
    def node_id(self):
        with self.client.unrecorded():
            return self.client.call(MetadataRequest([])).brokers[0].node_id

    def catch_up(self):
        """Kafka's broker hears of a change after its controller has answered, but in order."""
        self._marker = self._marker or self.client.topic()
        marker, mark = (TOPIC, self._marker), str(next(self._marks))
        with self.client.unrecorded():
            self.change((marker, [("flush.messages", SET, mark)]))
        self.client.until(lambda: self.value_of(marker, "flush.messages") == mark)

    def catch_up_with_broker_settings(self):
        """Kafka applies those last of a batch of changes, so a later batch must show too."""
        self.catch_up()
        self.catch_up()

    def value_of(self, resource, key):
        return self.describe(resource, keys=[key]).results[0].configs[0].value

    def create(self, *topics, version=None, validate_only=False):
        request = CreateTopicsRequest(list(topics), TIMEOUT_MS, validate_only)
        return self.client.call(request, version, view=_created)

    def delete(self, *names, version=None):
        request = DeleteTopicsRequest([TopicToDelete(n) for n in names], list(names), TIMEOUT_MS)
        return self.client.call(request, version)

    def grow(self, *growths, version=None, validate_only=False):
        request = CreatePartitionsRequest(list(growths), TIMEOUT_MS, validate_only)
        return self.client.call(request, version)

    def partitions(self, *names, limit=2000, cursor=None):
        topics = [NamedTopic(name) for name in names]
        return self.client.call(DescribeTopicPartitionsRequest(topics, limit, cursor))

    def describe(self, *resources, keys=None, version=None, synonyms=True):
        request = DescribeConfigsRequest([WantedConfigs(*r, keys) for r in resources], synonyms)
        return self.client.call(request, version, view=_described)

    def change(self, *entries, version=None, validate_only=False):
        """Each entry is a resource and its changes: a name, an operation and a value each."""
        resources = [
            ResourceChanges(*resource, [ConfigChange(*each) for each in changes])
            for resource, changes in entries
        ]
        return self.client.call(IncrementalAlterConfigsRequest(resources, validate_only), version)

    def replace(self, *entries, version=None, validate_only=False):
        """Each entry is a resource and its pairs of name and value."""
        resources = [
            ResourceConfigs(*resource, [ConfigValue(*each) for each in pairs])
            for resource, pairs in entries
        ]
        return self.client.call(AlterConfigsRequest(resources, validate_only), version)


def new_topic(name, partitions=1, factor=1, configs=(), assignments=()):
    placed = [ReplicaAssignment(*each) for each in assignments]
    return NewTopic(name, partitions, factor, placed, [NewTopicConfig(*each) for each in configs])


def growth(name, count, assignments=None):
    placed = None if assignments is None else [PartitionAssignment(each) for each in assignments]
    return CreatePartitionsTopic(name, count, placed)


def _created(response):
    return replace(response, topics=[_without_own_settings(each) for each in response.topics])


def _described(response):
    return replace(response, results=[_without_own_settings(each) for each in response.results])


def _without_own_settings(entry):
    shared = entry.configs and [c for c in entry.configs if c.name not in OWN_TOPIC_SETTINGS]
    return replace(entry, configs=shared)
