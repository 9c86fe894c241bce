"""OffsetForLeaderEpoch gives the end offset of a leader epoch (KIP-101, KIP-320)."""

from collections.abc import Callable
from functools import partial

from kbroker.api.acl_rules import per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.offset_for_leader_epoch import (
    EpochEnd,
    EpochPartition,
    EpochTopic,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    TopicEpochEnds,
)
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps


def handle(request: OffsetForLeaderEpochRequest, call: Call) -> Steps[OffsetForLeaderEpochResponse]:
    def answer(topic: str, wanted: EpochPartition) -> EpochEnd:
        try:
            partition = call.replicas.leading(topic, wanted.partition)
            partition.check_epoch(wanted.current_leader_epoch)
        except ApiError as error:
            return EpochEnd(error.code, wanted.partition)
        log = partition.log
        epoch, end_offset = log.epochs.end_of(wanted.leader_epoch, log.end_offset)
        if end_offset >= 0:
            end_offset = max(end_offset, log.start_offset)  # An emptied log knows one offset more.
        return EpochEnd(Error.NONE, wanted.partition, epoch, end_offset)

    return _respond(request, answer)


def error_response(
    request: OffsetForLeaderEpochRequest, error: ApiError, call: Call
) -> Steps[OffsetForLeaderEpochResponse]:
    return _respond(request, lambda _, wanted: EpochEnd(error.code, wanted.partition))


def _respond(
    request: OffsetForLeaderEpochRequest, answer: Callable[[str, EpochPartition], EpochEnd]
) -> Steps[OffsetForLeaderEpochResponse]:
    response = OffsetForLeaderEpochResponse()
    for topic in request.topics:
        ends = yield from list_in_steps(map(partial(answer, topic.topic), topic.partitions))
        response.topics.append(TopicEpochEnds(topic.topic, ends))
        yield None
    return response


def _authorize_topic(topic: EpochTopic, call: Call) -> None:
    if not call.authorizer.may(Operation.CLUSTER_ACTION, Resource.CLUSTER):
        call.require(Operation.DESCRIBE, Resource.TOPIC, topic.topic)


HANDLER = ApiHandler[OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse](
    handle,
    error_response,
    acl=per_item(error_response, lambda r: r.topics, lambda r: r.topics, _authorize_topic),
)
