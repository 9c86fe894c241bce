"""DeleteRecords (KIP-107): raises log start offsets, and waits until the followers have too."""

from functools import partial
from math import ceil

from kbroker.api.acl_rules import on_topic, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, in_task
from kbroker.controller.image import INTERNAL_TOPICS
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsPartitionResult,
    DeleteRecordsRequest,
    DeleteRecordsResponse,
    DeleteRecordsTopicResult,
)
from kbroker.replication.delayed_fetch import DelayedFetch
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import checkpoint_each
from kbroker.security.acls import Operation
from kbroker.system.bulk import distinct_in_steps, filter_in_steps, group_in_steps, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced

_HIGH_WATERMARK = -1
_Deleted = dict[Partition, DeleteRecordsPartitionResult]


@in_task
async def handle(request: DeleteRecordsRequest, call: Call) -> DeleteRecordsResponse:
    deleted: _Deleted = {}
    response = await paced(_delete_all(request, deleted, call), call.threads)
    await checkpoint_each(deleted)
    await _await_followers(deleted, request.timeout_ms, call)
    await paced(_note_outcomes(deleted), call.threads)
    return response


def error_response(
    request: DeleteRecordsRequest, error: ApiError, call: Call
) -> Steps[DeleteRecordsResponse]:
    response = DeleteRecordsResponse()
    for topic in request.topics:
        results = yield from list_in_steps(
            map(partial(_error_result, error=error), topic.partitions)
        )
        response.topics.append(DeleteRecordsTopicResult(topic.name, results))
        yield None
    return response


def _delete_all(
    request: DeleteRecordsRequest, deleted: _Deleted, call: Call
) -> Steps[DeleteRecordsResponse]:
    response = DeleteRecordsResponse()
    named = yield from filter_in_steps(lambda topic: topic.partitions, request.topics)
    for same_name in (yield from group_in_steps(named, lambda topic: topic.name)):
        name, results = same_name[0].name, []
        asked = (wanted for topic in same_name for wanted in topic.partitions)
        # If a partition is named twice, its last offset counts.
        for wanted in (yield from distinct_in_steps(asked, lambda wanted: wanted.partition_index)):
            try:
                partition = _delete(name, wanted, call)
                deleted[partition] = DeleteRecordsPartitionResult(
                    wanted.partition_index, partition.log.start_offset
                )
                results.append(deleted[partition])
            except ApiError as error:
                results.append(_error_result(wanted, error))
            yield None
        response.topics.append(DeleteRecordsTopicResult(name, results))
    return response


def _note_outcomes(deleted: _Deleted) -> Steps[None]:
    for partition, result in deleted.items():
        if partition.error:
            result.low_watermark, result.error_code = -1, partition.error
        elif _awaits_followers(partition, result):
            result.error_code = Error.REQUEST_TIMED_OUT
        yield None


async def _await_followers(deleted: _Deleted, timeout_ms: int, call: Call) -> None:
    """Until the followers have deleted the records too, a new leader could bring them back."""
    scheduler, pacer = call.scheduler, Pacer()
    deadline_ms = scheduler.clock.monotonic_ms() + timeout_ms

    def attempt(partition: Partition, time_is_up: bool) -> bool | None:
        return time_is_up or not _awaits_followers(partition, deleted[partition]) or None

    for partition in deleted:
        left_ms = ceil(deadline_ms - scheduler.clock.monotonic_ms())
        if not attempt(partition, left_ms <= 0):
            await DelayedFetch([partition], left_ms, partial(attempt, partition), scheduler).future
        await pacer.breathe()


def _awaits_followers(partition: Partition, result: DeleteRecordsPartitionResult) -> bool:
    followers, wanted = partition.followers, result.low_watermark
    return followers is not None and followers.low_watermark(wanted) < wanted


def _delete(topic: str, wanted: DeleteRecordsPartition, call: Call) -> Partition:
    partition = call.replicas.leading(topic, wanted.partition_index)
    if topic in INTERNAL_TOPICS:
        raise ApiError(Error.INVALID_TOPIC_EXCEPTION)
    config = partition.log.config
    if config.is_compacted and "delete" not in config.cleanup_policy:
        raise ApiError(Error.POLICY_VIOLATION)
    offset = partition.high_watermark if wanted.offset == _HIGH_WATERMARK else wanted.offset
    if not 0 <= offset <= partition.high_watermark:
        raise ApiError(Error.OFFSET_OUT_OF_RANGE)
    partition.delete_before(offset)
    return partition


def _error_result(wanted: DeleteRecordsPartition, error: ApiError) -> DeleteRecordsPartitionResult:
    return DeleteRecordsPartitionResult(wanted.partition_index, -1, error.code)


HANDLER = ApiHandler[DeleteRecordsRequest, DeleteRecordsResponse](
    handle,
    error_response,
    acl=per_item(
        error_response, lambda r: r.topics, lambda r: r.topics, on_topic(Operation.DELETE)
    ),
    is_audited=always,
)
