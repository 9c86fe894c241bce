"""A broker as a job sees it: through Spark's connector, and through the Java admin client that
comes with it. Both take the same settings, so whatever secures one secures the other."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, cast

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.sql import DataFrame, SparkSession

from kbroker.config.oauth import TOKEN_URL
from kbroker.pipeline import oauth_settings
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import root_cause
from kbroker.pipeline.reachability import check_reachable

TopicPartition = tuple[str, int]
Offsets = dict[TopicPartition, int]

# After each poll the connector seeks, which throws away the rest of what was fetched. So one poll
# should take about a whole fetch: with 500 records, the broker sends the same bytes many times.
_BULK_READ = {"kafka.max.poll.records": "10000"}
_TIMEOUTS = {"request.timeout.ms": "10000", "default.api.timeout.ms": "15000"}
_ALLOWED_URLS = "org.apache.kafka.sasl.oauthbearer.allowed.urls"


def offsets_from_json(text: str) -> Offsets:
    """Parses the connector's JSON form of offsets."""
    topics = json.loads(text)
    return {(name, int(index)): at for name in topics for index, at in topics[name].items()}


def offsets_to_json(offsets: Offsets) -> str:
    topics: dict[str, dict[int, int]] = {}
    for (name, index), offset in offsets.items():
        topics.setdefault(name, {})[index] = offset
    return json.dumps(topics)


class BrokerLink:
    def __init__(
        self, spark: SparkSession, bootstrap_servers: str, settings: Mapping[str, str] | None
    ) -> None:
        check_reachable(bootstrap_servers)
        given = {name.removeprefix("kafka."): str(v) for name, v in (settings or {}).items()}
        self.spark = spark
        self.settings = oauth_settings.for_java(given) | {"bootstrap.servers": bootstrap_servers}
        self._java = cast(Any, spark._jvm)
        self._kafka = self._java.org.apache.kafka
        if url := self.settings.get(TOKEN_URL):
            self._allow_token_url(url.strip())
        try:
            self._admin = self._kafka.clients.admin.AdminClient.create(_TIMEOUTS | self.settings)
        except TypeError:  # py4j takes a class that it cannot find for a package.
            raise PipelineError(
                "This SparkSession lacks the Kafka connector: get it from spark_session()"
            ) from None
        except Py4JError as error:
            raise PipelineError(f"The Kafka settings are refused: {root_cause(error)}") from error

    def _allow_token_url(self, url: str) -> None:
        """Since Kafka 4.0, the Java client asks only the URLs that its JVM lists."""
        system = self._java.java.lang.System
        allowed = filter(None, system.getProperty(_ALLOWED_URLS, "").split(","))
        system.setProperty(_ALLOWED_URLS, ",".join(dict.fromkeys([*allowed, url])))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._admin.close(self._java.java.time.Duration.ofSeconds(1))

    @property
    def write_options(self) -> dict[str, str]:
        return {f"kafka.{name}": value for name, value in self.settings.items()}

    @property
    def read_options(self) -> dict[str, str]:
        """The job handles lost offsets itself, since Spark can only fail or ignore them."""
        fixed = {"includeHeaders": "true", "failOnDataLoss": "false"}
        return _BULK_READ | self.write_options | fixed | {"kafka.isolation.level": "read_committed"}

    def read(self, starts: Offsets, ends: Offsets, **options: str) -> DataFrame:
        assigned: dict[str, list[int]] = {}
        for name, index in starts:
            assigned.setdefault(name, []).append(index)
        return self.spark.read.options(**self.read_options, **options).load(
            format="kafka",
            assign=json.dumps(assigned),
            startingOffsets=offsets_to_json(starts),
            endingOffsets=offsets_to_json({key: ends[key] for key in starts}),
        )

    def topics(self) -> set[str]:
        return set(self._result(self._admin.listTopics().names()))

    def matching(self, pattern: str) -> list[str]:
        """Matches topic names by Java's rules, as the connector does."""
        try:
            compiled = self._java.java.util.regex.Pattern.compile(pattern)
        except Exception as error:  # PySpark turns it into a class of its own.
            raise PipelineError(f"The pattern is not valid: {root_cause(error)}") from error
        return sorted(name for name in self.topics() if compiled.matcher(name).matches())

    def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        found = self._result(self._admin.describeTopics(list(topics)).allTopicNames())
        return {name: found[name].partitions().size() for name in found}

    def topic_ids(self, topics: Iterable[str]) -> dict[str, str]:
        """The ids of the topics that exist. A re-created topic has a new id."""
        existing = list(self.topics() & set(topics))
        found = self._result(self._admin.describeTopics(existing).allTopicNames())
        return {name: found[name].topicId().toString() for name in found}

    def partitions(self, topics: Iterable[str]) -> list[TopicPartition]:
        counts = self.partition_counts(topics)
        return [(name, index) for name in sorted(counts) for index in range(counts[name])]

    def earliest(self, partitions: Sequence[TopicPartition]) -> Offsets:
        return self._offsets(partitions, self._kafka.clients.admin.OffsetSpec.earliest())

    def latest(self, partitions: Sequence[TopicPartition]) -> Offsets:
        """The last stable offsets, where a reader of committed records stops."""
        return self._offsets(partitions, self._kafka.clients.admin.OffsetSpec.latest())

    def topic_setting(self, topic: str, name: str) -> str:
        return self._setting("TOPIC", topic, name)

    def size_limit(self, topic: str) -> tuple[str, int] | None:
        """The setting that bounds a batch of the topic, or of a new one, and its value. Returns
        None to a user who may not read settings, as one who may only write."""
        try:
            if topic in self.topics():
                names = "max.message.bytes", "segment.bytes"
                limits = {name: int(self.topic_setting(topic, name)) for name in names}
                return min(limits.items(), key=lambda each: each[1])
            return "max.message.bytes", int(self._broker_setting("message.max.bytes"))
        except PipelineError as error:
            if "AuthorizationException" in str(error):
                return None
            raise

    def ensure_topic(self, topic: str, partitions: int | None, configs: Mapping[str, str]) -> bool:
        """Creates a missing topic if the broker would for a producer. Returns whether it did."""
        if topic in self.topics():
            return False
        if self._broker_setting("auto.create.topics.enable") != "true":
            raise unknown_topics([topic], self)
        optional = self._java.java.util.Optional
        new = self._kafka.clients.admin.NewTopic(
            topic, optional.ofNullable(partitions), optional.empty()
        )
        self._result(self._admin.createTopics([new.configs(dict(configs))]).all())
        return True

    def commit(self, group: str, offsets: Offsets) -> None:
        commits = self._java.java.util.HashMap()
        for key, offset in offsets.items():
            position = self._kafka.clients.consumer.OffsetAndMetadata(offset)
            commits.put(self._kafka.common.TopicPartition(*key), position)
        self._result(self._admin.alterConsumerGroupOffsets(group, commits).all())

    def _offsets(self, partitions: Sequence[TopicPartition], spec: object) -> Offsets:
        keys = {each: self._kafka.common.TopicPartition(*each) for each in partitions}
        wanted = self._java.java.util.HashMap()
        for key in keys.values():
            wanted.put(key, spec)
        committed = self._kafka.common.IsolationLevel.READ_COMMITTED
        options = self._kafka.clients.admin.ListOffsetsOptions(committed)
        found = self._result(self._admin.listOffsets(wanted, options).all())
        return {each: found.get(key).offset() for each, key in keys.items()}

    def _broker_setting(self, name: str) -> str:
        node = self._result(self._admin.describeCluster().nodes()).iterator().next()
        return self._setting("BROKER", node.idString(), name)

    def _setting(self, kind: str, owner: str, name: str) -> str:
        resources = self._kafka.common.config.ConfigResource
        resource = resources(resources.Type.valueOf(kind), owner)
        found = self._result(self._admin.describeConfigs([resource]).all())
        return str(found.get(resource).get(name).value())

    def _result(self, future: Any) -> Any:
        try:
            return future.get()
        except Py4JJavaError as error:
            address, cause = self.settings["bootstrap.servers"], root_cause(error)
            if "TimeoutException" in cause:
                raise PipelineError(
                    f"{address} does not answer as a Kafka broker: check the port, the address "
                    "that the broker advertises, and security.protocol"
                ) from error
            raise PipelineError(f"The broker at {address} refuses: {cause}") from error


def unknown_topics(names: Iterable[str], link: BrokerLink) -> PipelineError:
    return PipelineError(
        f"There is no topic {', '.join(map(repr, sorted(names)))} at "
        f"{link.settings['bootstrap.servers']}: check the name, or create it"
    )
