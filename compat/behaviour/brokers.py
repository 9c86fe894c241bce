"""The brokers that scenarios run against."""

from contextlib import ExitStack

from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.real_kafka import ShortLivedKafka

# For both brokers. These only shorten waits.
TUNING = {
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.min.heartbeat.interval.ms": 10,
    "group.consumer.min.session.timeout.ms": 100,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 100,
    "group.share.min.heartbeat.interval.ms": 10,
    "group.share.min.record.lock.duration.ms": 1000,
    "group.share.min.session.timeout.ms": 100,
    "errors.deadletterqueue.topic.name.prefix": "compat-",
    "log.retention.check.interval.ms": 200,
    "log.cleaner.backoff.ms": 100,
}
KAFKA_ONLY = {
    "group.share.assignment.interval.ms": 0,
    "group.share.assignor.offload.enable": False,
    "share.coordinator.state.topic.num.partitions": 1,
    "log.initial.task.delay.ms": 0,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
}


def kafka(settings=()):
    return ShortLivedKafka(TUNING | KAFKA_ONLY | dict(settings))


def kbroker(settings=(), kind=KbrokerProcess, **options):
    own = {k: v for k, v in dict(settings).items() if k not in KAFKA_ONLY}
    return kind(TUNING | own, **options)


class OnDemand(ExitStack):
    """One running broker, which is replaced when other settings are asked for."""

    def __init__(self, make):
        super().__init__()
        self._make = make
        self._settings = self.broker = None

    def address(self, settings=()):
        if settings != self._settings:
            self.close()
            self._settings = None
            self.broker = self.enter_context(self._make(settings))
            self._settings = settings
        return self.broker.bootstrap_servers
