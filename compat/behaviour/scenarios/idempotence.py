"""InitProducerId without a transaction, sequences, and DescribeProducers."""

from compat.behaviour.data import Topic, batch, new_producer
from compat.behaviour.differences import FIRST_SEQUENCE, NO_OVERTAKING
from compat.behaviour.scenario import scenario
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.common import TopicIndexes
from kbroker.protocol.messages.describe_producers import DescribeProducersRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest

LAST_SEQUENCE = 2**31 - 1


def writer(topic, version=None):
    """A function that writes as one new producer."""
    producer_id = new_producer(topic.client)

    def write(sequence, count=1, epoch=0, partition=0):
        header = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
        return topic.produce(batch(topic.client, count, **header), version, partition=partition)

    return write


@scenario(version=Api.INIT_PRODUCER_ID.versions)
def ids_are_fresh(client, version):
    known = new_producer(client)
    for timeout_ms in 60_000, -1, 2**31 - 1:
        client.call(InitProducerIdRequest(None, timeout_ms), version)
    client.call(InitProducerIdRequest("", 60_000), version)
    for producer_id, epoch in (known, 0), (known, 9), (known, -1), (-1, 0):
        client.call(InitProducerIdRequest(None, 60_000, producer_id, epoch), version)


@scenario(version=[3, 8, 13])
def the_last_five_batches_can_be_resent(client, version):
    topic = Topic.create(client)
    write = writer(topic, version)
    for sequence in [*range(0, 14, 2)] * 2:
        write(sequence, 2)
    write(12, 1)
    write(13, 1)
    write(12, 3)
    topic.fetch()
    topic.producers()


@scenario(version=[3, 8, 13])
def gaps_and_epochs(client, version):
    topic = Topic.create(client)
    write = writer(topic, version)
    write(0)
    write(2)
    write(1, epoch=1)
    write(0, epoch=3)
    write(0, epoch=3)
    write(0, epoch=0)
    write(1, epoch=2)
    write(1, epoch=3)
    write(0, epoch=-1)
    topic.fetch()
    topic.producers()


@scenario
def an_unknown_producer_starts_anywhere(client):
    topic = Topic.create(client)
    topic.produce(batch(client))
    writer(topic)(17, epoch=4)
    write = writer(topic)
    write(LAST_SEQUENCE - 1, 4)
    write(LAST_SEQUENCE - 1, 4)
    write(2)
    write = writer(topic)
    write(LAST_SEQUENCE)
    write(1)
    write(0)
    topic.producers()


@scenario
def a_negative_epoch(client):
    topic = Topic.create(client)
    write = writer(topic)
    write(0, epoch=-1)
    write(1, epoch=-1)
    write(5, epoch=-1)
    topic.producers()


@scenario
def a_partition_that_was_never_written(client):
    write = writer(Topic.create(client))
    with client.differs(FIRST_SEQUENCE):
        write(5)


@scenario(version=[8, 13])
def a_producer_goes_on_in_a_topic_that_was_created_again(client, version):
    topic = Topic.create(client)
    write = writer(topic, version)
    write(0)
    topic.delete()
    topic.create_again()
    write(1)
    write(2)
    topic.fetch()
    topic.producers()


@scenario
def a_batch_behind_one_that_found_no_topic(client):
    topic = Topic.create(client)
    write = writer(topic, 8)
    write(0)
    topic.delete()
    with client.unrecorded():
        write(1)
    topic.create_again()
    with client.differs(NO_OVERTAKING):
        write(2)


@scenario
def state_is_per_partition_and_producer(client):
    topic = Topic.create(client, 3)
    ann, bob = writer(topic), writer(topic)
    ann(0, 2)
    bob(0, 3)
    ann(0, partition=1)
    ann(2)
    topic.producers(2, 0, 1, 0)


@scenario
def state_outlives_deleted_records(client):
    topic = Topic.create(client)
    write = writer(topic)
    write(0, 3)
    topic.delete_before(-1)
    topic.producers()
    write(0, 3)
    write(7)
    write(3)


@scenario
def a_resend_keeps_its_append_time(client):
    topic = Topic.create(client, configs={"message.timestamp.type": "LogAppendTime"})
    write = writer(topic)
    times = [write(0).responses[0].partition_responses[0].log_append_time_ms for _ in range(2)]
    client.note("the same time", times[0] == times[1])
    topic.producers()


@scenario
def producers_of_what_is_not_there(client):
    topic = Topic.create(client)
    topic.producers(0, 1, -1)
    for name in None, "a b", "":
        Topic.unknown(client, name).producers(0, 1)
    client.call(DescribeProducersRequest([]))
    client.call(DescribeProducersRequest([TopicIndexes(topic.name, [])]))
