"""Huge transaction requests are refused in many steps, with the reply that a small one gets."""

from types import SimpleNamespace

from kbroker.api.handlers import add_partitions_to_txn, write_txn_markers
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from kbroker.protocol.messages.common import TopicIndexes, TopicPartitions
from kbroker.protocol.messages.write_txn_markers import MarkerToWrite, WriteTxnMarkersRequest

INDEXES = list(range(5000))
TOPICS = [("b", INDEXES[::-1]), *[("empty", [])] * 5000, ("a", [7]), ("b", [3, 5000])]
CODE = Error.CLUSTER_AUTHORIZATION_FAILED


def refused(api, request):
    steps, pauses = api.error_response(request, ApiError(CODE), SimpleNamespace(version=1)), 0
    try:
        while True:
            next(steps)
            pauses += 1
    except StopIteration as end:
        assert pauses >= 100
        return end.value


def test_partitions_to_add_are_refused_in_the_requests_shape():
    request = AddPartitionsToTxnRequest(
        v3_and_below_topics=[TopicPartitions(*each) for each in TOPICS]
    )
    topics = refused(add_partitions_to_txn, request).results_by_topic_v3_and_below
    assert [
        (t.name, [(p.partition_index, p.partition_error_code) for p in t.results_by_partition])
        for t in topics
    ] == [(name, [(index, CODE) for index in indexes]) for name, indexes in TOPICS]


def test_markers_are_refused_once_for_each_producer_and_partition():
    def marker(producer_id, topics):
        return MarkerToWrite(producer_id, topics=[TopicIndexes(*each) for each in topics])

    request = WriteTxnMarkersRequest([marker(2, TOPICS), marker(1, []), marker(2, [("a", [6, 7])])])
    first, second = refused(write_txn_markers, request).markers
    assert (first.producer_id, second.producer_id, second.topics) == (2, 1, [])
    assert [(t.name, [p.partition_index for p in t.partitions]) for t in first.topics] == [
        ("a", [6, 7]),
        ("b", [*INDEXES, 5000]),
    ]
    assert {p.error_code for t in first.topics for p in t.partitions} == {CODE}
