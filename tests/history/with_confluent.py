"""confluent-kafka behind the calls that workers make."""

import os
import threading

import confluent_kafka
from confluent_kafka import KafkaException, TopicPartition

from tests.history import tuning


def settings(bootstrap):
    return {
        "bootstrap.servers": bootstrap,
        "reconnect.backoff.ms": tuning.BACKOFF_MS,
        "reconnect.backoff.max.ms": tuning.MAX_BACKOFF_MS,
        "retry.backoff.ms": tuning.BACKOFF_MS,
        "retry.backoff.max.ms": tuning.MAX_BACKOFF_MS,
        "log_level": 3,
    }


class Producer:
    def __init__(self, bootstrap, transactional_id=None):
        own = {"enable.idempotence": True, "linger.ms": 0}
        if transactional_id:
            own["transactional.id"] = transactional_id
            # By default librdkafka drops its brokers when all are down, but keeps one as the
            # group's coordinator, and then hangs in send_offsets. It does so on Kafka too.
            own["metadata.recovery.strategy"] = "none"
        self._producer = confluent_kafka.Producer(settings(bootstrap) | own)
        if transactional_id:
            self._producer.init_transactions(tuning.TIMEOUT_S)
        self.begin = self._producer.begin_transaction
        self.commit = self._producer.commit_transaction
        self.abort = self._producer.abort_transaction
        self.flush = self._producer.flush

    def learn(self, topic):
        self._producer.list_topics(topic, tuning.TIMEOUT_S)

    def send(self, topic, partition, value, on_stored, on_error):
        def report(error, message):
            if error:
                on_error(error)
            else:
                on_stored(message.partition(), message.offset())

        self._producer.produce(topic, value, partition=partition, on_delivery=report)

    def send_offsets(self, offsets, consumer):
        # It hangs, past any timeout, if the group's coordinator has left the cluster. It does so
        # on Kafka too, and only a new producer helps.
        watchdog = threading.Timer(tuning.HANG_S, os._exit, [1])
        watchdog.start()
        self._producer.send_offsets_to_transaction(_partitions(offsets), consumer.metadata())
        watchdog.cancel()


class Consumer:
    def __init__(self, bootstrap, group, isolation, instance=None):
        own = {
            "group.id": group,
            "isolation.level": isolation,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": tuning.POLL_MS,
            "fetch.error.backoff.ms": tuning.BACKOFF_MS,
            "session.timeout.ms": tuning.SESSION_TIMEOUT_MS,
        }
        if instance:
            own["group.instance.id"] = instance
        self._consumer = confluent_kafka.Consumer(settings(bootstrap) | own)
        self.metadata = self._consumer.consumer_group_metadata

    def subscribe(self, topic):
        self._consumer.subscribe([topic])

    def assign(self, partitions):
        self._consumer.assign([TopicPartition(*at, 0) for at in partitions])

    def poll(self, limit):
        messages = self._consumer.consume(limit, tuning.POLL_MS / 1000)
        for message in messages:
            if message.error():
                raise KafkaException(message.error())
        return [(m.topic(), m.partition(), m.offset(), m.value()) for m in messages]

    def seek(self, topic, partition, offset):
        self._consumer.seek(TopicPartition(topic, partition, offset))

    def commit(self, offsets):
        try:
            results = self._consumer.commit(offsets=_partitions(offsets), asynchronous=False)
        except KafkaException:
            return False
        return not any(result.error for result in results)


def _partitions(offsets):
    return [TopicPartition(*each) for each in offsets]
