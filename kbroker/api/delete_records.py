"""DeleteRecords."""

from kbroker.api.call import Call
from kbroker.controller.image import INTERNAL_TOPICS
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.delete_records import (
    CutPartition,
    CutTopic,
    DeleteRecordsRequest,
    DeleteRecordsResponse,
    PartitionCut,
)
from kbroker.replication.parked_fetch import ParkedFetch
from kbroker.replication.partition import Partition
from kbroker.replication.replicas import checkpoint_each

_HIGH_WATERMARK = -1


async def handle(request: DeleteRecordsRequest, call: Call) -> DeleteRecordsResponse:
    topics: dict[str, dict[int, PartitionCut]] = {}
    for topic in request.topics:
        for cut in topic.partitions:
            topics.setdefault(topic.name, {})[cut.partition_index] = cut  # The last one counts.
    response = DeleteRecordsResponse()
    shortened: dict[Partition, CutPartition] = {}
    for name, cuts in topics.items():
        results = []
        for index, cut in cuts.items():
            try:
                partition = _cut(name, cut, call)
            except RefusalError as refusal:
                results.append(_refused(cut, refusal))
                continue
            shortened[partition] = CutPartition(index, partition.log.start_offset)
            results.append(shortened[partition])
        response.topics.append(CutTopic(name, results))
    await checkpoint_each(shortened)
    await _await_followers(shortened, request.timeout_ms, call)
    for partition, result in shortened.items():
        if partition.error:
            result.low_watermark, result.error_code = -1, partition.error
        elif _awaits_followers(partition, result):
            result.error_code = Error.REQUEST_TIMED_OUT
    return response


def refuse(
    request: DeleteRecordsRequest, refusal: RefusalError, call: Call
) -> DeleteRecordsResponse:
    return DeleteRecordsResponse(
        topics=[
            CutTopic(t.name, [_refused(p, refusal) for p in t.partitions]) for t in request.topics
        ]
    )


async def _await_followers(
    shortened: dict[Partition, CutPartition], timeout_ms: int, call: Call
) -> None:
    """Or the records could come back with a new leader."""

    def attempt(time_is_up: bool) -> bool | None:
        return time_is_up or not any(_awaits_followers(*each) for each in shortened.items()) or None

    if not attempt(timeout_ms <= 0):
        await ParkedFetch(shortened, timeout_ms, attempt, call.services.scheduler).future


def _awaits_followers(partition: Partition, result: CutPartition) -> bool:
    followers, wanted = partition.followers, result.low_watermark
    return followers is not None and followers.low_watermark(wanted) < wanted


def _cut(topic: str, cut: PartitionCut, call: Call) -> Partition:
    partition = call.services.replicas.leading(topic, cut.partition_index)
    if topic in INTERNAL_TOPICS:
        raise RefusalError(Error.INVALID_TOPIC_EXCEPTION)
    config = partition.log.config
    if config.is_compacted and "delete" not in config.cleanup_policy:
        raise RefusalError(Error.POLICY_VIOLATION)
    offset = partition.high_watermark if cut.offset == _HIGH_WATERMARK else cut.offset
    if not 0 <= offset <= partition.high_watermark:
        raise RefusalError(Error.OFFSET_OUT_OF_RANGE)
    partition.delete_before(offset)
    return partition


def _refused(cut: PartitionCut, refusal: RefusalError) -> CutPartition:
    return CutPartition(cut.partition_index, -1, refusal.code)
