"""OffsetForLeaderEpoch."""

from collections.abc import Callable
from functools import partial

from kbroker.api.call import Call
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.offset_for_leader_epoch import (
    EpochEnd,
    EpochPartition,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    TopicEpochEnds,
)
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps


def handle(request: OffsetForLeaderEpochRequest, call: Call) -> Steps[OffsetForLeaderEpochResponse]:
    def answer(topic: str, wanted: EpochPartition) -> EpochEnd:
        try:
            partition = call.services.replicas.leading(topic, wanted.partition)
            partition.check_epoch(wanted.current_leader_epoch)
        except ApiError as refusal:
            return EpochEnd(refusal.code, wanted.partition)
        end = partition.log.epochs.end_of(wanted.leader_epoch, partition.log.end_offset)
        return EpochEnd(Error.NONE, wanted.partition, *end)

    return _respond(request, answer)


def refuse(
    request: OffsetForLeaderEpochRequest, refusal: ApiError, call: Call
) -> Steps[OffsetForLeaderEpochResponse]:
    return _respond(request, lambda _, wanted: EpochEnd(refusal.code, wanted.partition))


def _respond(
    request: OffsetForLeaderEpochRequest, answer: Callable[[str, EpochPartition], EpochEnd]
) -> Steps[OffsetForLeaderEpochResponse]:
    response = OffsetForLeaderEpochResponse()
    for topic in request.topics:
        ends = yield from list_in_steps(map(partial(answer, topic.topic), topic.partitions))
        response.topics.append(TopicEpochEnds(topic.topic, ends))
        yield None
    return response
