"""A member of a share group, request by request."""

from dataclasses import replace

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest,
    NewStart,
    NewStarts,
)
from kbroker.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    WantedShareGroup,
)
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.messages.share_acknowledge import (
    Acknowledgement,
    ShareAcknowledgeRequest,
    SharePartition,
    ShareTopic,
)
from kbroker.protocol.messages.share_fetch import ShareFetchRequest
from kbroker.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from kbroker.protocol.resources import AlterConfigOp, ResourceType
from tests.support.groups import find_coordinator
from tests.support.requests import records_in
from tests.support.waiting import wait_until

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
EXACT = {"share_acquire_mode": 1}
FROM_THE_START = {"share.auto.offset.reset": "earliest"}


def configure(wire, name, settings, kind=ResourceType.GROUP):
    changes = [
        ConfigChange(
            key, AlterConfigOp.DELETE if value is None else AlterConfigOp.SET, value and str(value)
        )
        for key, value in settings.items()
    ]
    request = IncrementalAlterConfigsRequest([ResourceChanges(kind, name, changes)])
    return wire.call(request).responses[0]


def acks(*batches):
    """Each is a first offset, a last offset, and one type or one for each."""
    return [Acknowledgement(first, last, list(types)) for first, last, *types in batches]


def runs_in(response):
    """Each run's first offset, last offset and delivery count."""
    entries = (each for topic in response.responses for each in topic.partitions)
    return [
        (r.first_offset, r.last_offset, r.delivery_count)
        for e in entries
        for r in e.acquired_records
    ]


def delivered(entry):
    """The records that a client hands out."""
    runs = entry.acquired_records
    return [
        r
        for r in records_in(entry.records)
        if any(a.first_offset <= r.offset <= a.last_offset for a in runs)
    ]


def starts(wire, group, topics=None, version=None):
    request = DescribeShareGroupOffsetsRequest([WantedShareGroup(group, topics)])
    return wire.call(request, version).groups[0]


def start_and_lag(wire, group):
    (first, *_) = starts(wire, group).topics[0].partitions
    return first.start_offset, first.lag


def restart_at(wire, group, topic, offset, index=0):
    return wire.call(
        AlterShareGroupOffsetsRequest(group, [NewStarts(topic, [NewStart(index, offset)])])
    )


class WireShareConsumer:
    """It reads partition 0 of one topic."""

    def __init__(self, wire, group, name, topic, topic_id, version=None):
        self.wire, self.group, self.id, self.version = wire, group, name, version
        self.topic, self.topic_id = topic, topic_id
        self.epoch = self.session_epoch = 0
        self.assigned = []

    def beat(self, view=None, **fields):
        request = replace(ShareGroupHeartbeatRequest(self.group, self.id, self.epoch), **fields)
        reply = self.wire.call(request, **{"view": view} if view else {})
        if not reply.error_code:
            self.epoch = reply.member_epoch
            if reply.assignment:
                self.assigned = [n for t in reply.assignment.topic_partitions for n in t.partitions]
        return reply

    def join(self, **fields):
        return self.beat(**{"member_epoch": 0, "subscribed_topic_names": [self.topic]} | fields)

    def enter(self):
        find_coordinator(self.wire, self.group)
        wait_until(lambda: not self.join().error_code)
        return self

    def leave(self):
        return self.beat(member_epoch=-1)

    def topics(self, *batches, index=0):
        return [ShareTopic(self.topic_id, [SharePartition(index, acks(*batches))])]

    def fetch_request(self, *batches, **fields):
        request = ShareFetchRequest(self.group, self.id, self.session_epoch, min_bytes=1)
        request.max_records, request.batch_size, request.topics = 500, 500, self.topics(*batches)
        return replace(request, **fields)

    def fetch(self, *batches, **fields):
        return self.call(self.fetch_request(*batches, **fields))

    def take(self, count=500, **fields):
        response = self.fetch(max_records=count, **fields)
        assert not response.error_code, response
        assert not any(p.error_code for t in response.responses for p in t.partitions), response
        return runs_in(response)

    def acknowledge(self, *batches, **fields):
        request = ShareAcknowledgeRequest(self.group, self.id, self.session_epoch)
        request.is_renew_ack = any(RENEW in batch[2:] for batch in batches)
        return self.call(replace(request, **{"topics": self.topics(*batches)} | fields))

    def settle(self, *batches):
        response = self.acknowledge(*batches)
        return Error(response.error_code or response.responses[0].partitions[0].error_code)

    def call(self, request):
        response = self.wire.call(request, self.version)
        if not response.error_code:
            self.session_epoch = request.share_session_epoch + 1
        return response
