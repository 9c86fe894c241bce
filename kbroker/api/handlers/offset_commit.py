"""OffsetCommit stores a group's offsets."""

from kbroker.api.acl_rules import all_of, on_group, on_topic, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.api.offset_commits import NEVER, OffsetCommits, unknown_first
from kbroker.group_coordinator.group import Committer
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.common import PartitionError
from kbroker.protocol.messages.offset_commit import (
    CommittedTopic,
    OffsetCommitRequest,
    OffsetCommitResponse,
)
from kbroker.security.acls import Operation
from kbroker.system.bulk import CHUNK_ITEMS
from kbroker.system.steps import Steps

_AUDIT_INTERVAL_MS = 60_000

_EPOCHS_SINCE = 9
_IDS_SINCE = 10
_DEFAULT_RETENTION = -1


def handle(request: OffsetCommitRequest, call: Call) -> Steps[Outcome[OffsetCommitResponse]]:
    commit = commit_of(request, call)
    yield from commit.read()
    while commit.is_outdated:
        yield from commit.read()
    if not commit.names_a_partition:
        return respond(request, commit.errors)
    shard = commit.store(committer_of(request, call))
    if len(commit.offsets) > CHUNK_ITEMS:
        yield None
    return call.defer(shard.log.reply(respond(request, commit.errors)))


def commit_of(request: OffsetCommitRequest, call: Call) -> OffsetCommits:
    expires_ms = NEVER
    if request.retention_time_ms != _DEFAULT_RETENTION:
        now_ms = call.scheduler.clock.now_ms()
        expires_ms = min(now_ms + request.retention_time_ms, 2**63 - 1)
    return OffsetCommits(
        request.group_id, request.topics, call.version >= _IDS_SINCE, call, expires_ms
    )


def committer_of(request: OffsetCommitRequest, call: Call) -> Committer:
    return Committer(
        request.member_id,
        request.group_instance_id,
        request.generation_id_or_member_epoch,
        knows_epochs=call.version >= _EPOCHS_SINCE,
    )


def error_response(
    request: OffsetCommitRequest, error: ApiError, call: Call
) -> Steps[OffsetCommitResponse]:
    commit = OffsetCommits(request.group_id, request.topics, call.version >= _IDS_SINCE, call)
    yield from commit.read(encodes=False)
    return respond(request, (yield from commit.fail_all(error.code)))


def respond(
    request: OffsetCommitRequest, errors: list[list[PartitionError]]
) -> OffsetCommitResponse:
    topics = [
        CommittedTopic(t.name, t.topic_id, e) for t, e in zip(request.topics, errors, strict=True)
    ]
    return OffsetCommitResponse(topics=unknown_first(topics))


def _is_audited(request: OffsetCommitRequest, call: Call) -> bool:
    """A commit from outside a group may reset offsets. Consumers that assign their own partitions
    send the same, so a connection's commits are audited only now and then."""
    if request.generation_id_or_member_epoch >= 0:
        return False
    now_ms = call.scheduler.clock.monotonic_ms()
    if now_ms < call.peer.audited_commit_ms + _AUDIT_INTERVAL_MS and not call.authorizer.via:
        return False
    call.peer.audited_commit_ms = now_ms
    return True


HANDLER = ApiHandler[OffsetCommitRequest, OffsetCommitResponse](
    handle,
    error_response,
    acl=all_of(
        on_group(Operation.READ),
        per_item(error_response, lambda r: r.topics, lambda r: r.topics, on_topic(Operation.READ)),
    ),
    is_pipelined=True,
    is_audited=_is_audited,
)
