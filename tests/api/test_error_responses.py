"""Each API's error response, which some APIs reach only when a disk fails or access is denied."""

import dataclasses
import random

import pytest

from kbroker.api.route import Route
from kbroker.api.router import core_handler
from kbroker.api.table import SERVED
from kbroker.protocol.codec import decode_response
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from kbroker.protocol.messages.common import TopicPartitions
from kbroker.protocol.messages.offset_commit import OffsetCommitRequest
from kbroker.protocol.messages.txn_offset_commit import (
    TxnCommitPartition,
    TxnCommitTopic,
    TxnOffsetCommitRequest,
)
from kbroker.system.steps import as_steps, unpaced
from tests.api.random_requests import RandomRequests
from tests.support.groups import commit_request
from tests.support.node import UNCHECKED


def codes_in(value):
    if isinstance(value, list):
        return set().union(*map(codes_in, value))
    if not dataclasses.is_dataclass(value):
        return set()
    parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    own = {getattr(value, name, Error.NONE) for name in ("error_code", "partition_error_code")}
    return own | codes_in(parts)


@pytest.mark.parametrize("api", SERVED, ids=lambda api: api.title)
def test_refusal_reaches_the_client_at_each_version(node, topic, topic_id, api):
    requests, refusal = (
        RandomRequests(random.Random(0)),
        ApiError(Error.POLICY_VIOLATION, "No."),
    )
    for version in api.versions:
        route, call = (
            Route(api, version, core_handler(api)),
            node.node.new_call(None, "test", version, UNCHECKED),
        )
        codes = set()
        # Some random requests name nothing, which leaves no place for a code.
        for _ in range(20):
            request = requests.build(api.request_type, version)
            if isinstance(request, OffsetCommitRequest):
                request = commit_request("g", topic, 7)
                request.topics[0].topic_id = topic_id
            if isinstance(request, TxnOffsetCommitRequest):
                request.topics = [TxnCommitTopic(topic, topic_id, [TxnCommitPartition(0, 7)])]
            if isinstance(request, AddPartitionsToTxnRequest):
                request.v3_and_below_topics = [TopicPartitions(topic, [0])]
            if hasattr(request, "acks"):
                request.acks = 1
            frame = route.encode(unpaced(as_steps(route.error_response(request, refusal, call))), 7)
            codes |= codes_in(decode_response(api, version, frame[4:])[1])
        assert codes - {Error.NONE} == {refusal.code}, version
