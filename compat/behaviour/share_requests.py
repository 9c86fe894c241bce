"""A share group on one topic, as scenarios drive it."""

from dataclasses import replace

from compat.behaviour.consumer_requests import ConsumerGroup, known_topic
from compat.behaviour.data import Topic, batch
from kbroker.protocol.messages.share_group_describe import ShareGroupDescribeRequest
from tests.support.sharing import FROM_THE_START, WireShareConsumer

WAIT_MS = 10_000  # For records that are sure to come.
BRIEF_MS = 100  # For records that must not.


def without_epochs(reply):
    """Kafka spends an epoch on each step of `differences.SHARES_AT_ONCE`."""
    if hasattr(reply, "groups"):
        return replace(reply, groups=[_described(each) for each in reply.groups])
    return replace(reply, member_epoch=min(reply.member_epoch, 1))


def _described(group):
    members = [without_epochs(each) for each in group.members]
    epochs = {name: min(getattr(group, name), 1) for name in ("group_epoch", "assignment_epoch")}
    return replace(group, members=members, **epochs)


class ShareGroup(ConsumerGroup):
    def __init__(self, client, settings=FROM_THE_START, partitions=1, version=None):
        super().__init__(client)
        name = known_topic(client, partitions)
        self.topic, self.version = Topic(client, name, client.topic_id(name)), version
        if settings:
            with client.unrecorded():
                self.configure(settings)

    def outsider(self, name):
        wire = self.client.connect()
        return WireShareConsumer(wire, self.id, name, self.topic.name, self.topic.id, self.version)

    def worker(self, name):
        """One that has joined, and has its partitions."""
        worker = self.outsider(name)
        self.client.until(lambda: not worker.join().error_code)
        self.client.until(lambda: worker.beat() and worker.assigned)
        return worker

    def fill(self, *counts, partition=0):
        with self.client.unrecorded():
            for count in counts:
                self.topic.produce(batch(self.client, count), partition=partition)

    def inspect(self, *ids, operations=False):
        request = ShareGroupDescribeRequest(list(ids or [self.id]), operations)
        return self.client.call(request, view=without_epochs).groups[0]
