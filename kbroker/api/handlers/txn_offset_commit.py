"""TxnOffsetCommit stores offsets that take effect if the producer's transaction commits."""

from kbroker.api.acl_rules import all_of, on_group, on_topic, on_transactional_id, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task
from kbroker.api.offset_commits import OffsetCommits, unknown_first
from kbroker.api.transaction_errors import for_write
from kbroker.group_coordinator.group import Committer
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.common import PartitionError
from kbroker.protocol.messages.txn_offset_commit import (
    TxnCommittedTopic,
    TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
)
from kbroker.security.acls import Operation
from kbroker.system.steps import Steps, paced
from kbroker.transactions.metadata import ProducerIdAndEpoch
from kbroker.transactions.verification import NO_VERDICTS

_ABORTABLE_SINCE = 4
_ADDS_ITSELF_SINCE = 5
_IDS_SINCE = 6


@in_task
async def handle(request: TxnOffsetCommitRequest, call: Call) -> TxnOffsetCommitResponse:
    by_id = call.version >= _IDS_SINCE
    commit = OffsetCommits(request.group_id, request.topics, by_id, call)
    await paced(commit.read(), call.threads)
    if not commit.names_a_partition:
        return _respond(request, commit.errors)
    producer = ProducerIdAndEpoch(request.producer_id, request.producer_epoch)
    transactions, adds = call.transactions, call.version >= _ADDS_ITSELF_SINCE
    partition = call.groups.shard_of(request.group_id).log.partition
    verdicts = NO_VERDICTS
    if pending := transactions.prepare_writes(
        request.transactional_id, producer, [partition], adds=adds
    ):
        verdicts = await pending()
    while commit.is_outdated:
        await paced(commit.read(), call.threads)
    try:
        transactions.check_write(request.transactional_id, producer, partition, verdicts)
    except ApiError as error:
        knows_abortable = call.version >= _ABORTABLE_SINCE
        busy = Error.COORDINATOR_LOAD_IN_PROGRESS
        raise for_write(error, adds=adds, knows_abortable=knows_abortable, busy=busy) from None
    committer = Committer(
        request.member_id,
        request.group_instance_id,
        request.generation_id_or_member_epoch,
        knows_epochs=call.version >= _IDS_SINCE,
        is_transactional=True,
    )
    await commit.store(committer, producer).log.committed()
    return _respond(request, commit.errors)


def error_response(
    request: TxnOffsetCommitRequest, error: ApiError, call: Call
) -> Steps[TxnOffsetCommitResponse]:
    commit = OffsetCommits(request.group_id, request.topics, call.version >= _IDS_SINCE, call)
    yield from commit.read(encodes=False)
    return _respond(request, (yield from commit.fail_all(error.code)))


def _respond(
    request: TxnOffsetCommitRequest, errors: list[list[PartitionError]]
) -> TxnOffsetCommitResponse:
    topics = zip(request.topics, errors, strict=True)
    return TxnOffsetCommitResponse(
        topics=unknown_first([TxnCommittedTopic(t.name, t.topic_id, e) for t, e in topics])
    )


HANDLER = ApiHandler[TxnOffsetCommitRequest, TxnOffsetCommitResponse](
    handle,
    error_response,
    acl=all_of(
        on_transactional_id(Operation.WRITE),
        on_group(Operation.READ),
        per_item(error_response, lambda r: r.topics, lambda r: r.topics, on_topic(Operation.READ)),
    ),
)
