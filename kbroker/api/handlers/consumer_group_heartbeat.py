"""ConsumerGroupHeartbeat."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from kbroker.api.acl_rules import check_subscription
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_and_message
from kbroker.config.value_types import trim
from kbroker.group_coordinator.consumer.group import AWAY, Found
from kbroker.group_coordinator.consumer.heartbeat import (
    JOINING,
    UNCHANGED_TIMEOUT,
    heartbeat,
    known_member,
)
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from kbroker.security.acls import Operation, Resource
from kbroker.system.ids import id_text, new_id
from kbroker.system.steps import Steps, paced

_OWN_MEMBER_ID_SINCE = 1


def handle(
    request: ConsumerGroupHeartbeatRequest, call: Call
) -> ConsumerGroupHeartbeatResponse | Awaitable[ConsumerGroupHeartbeatResponse]:
    if request.member_epoch == JOINING and call.version < _OWN_MEMBER_ID_SINCE:
        request.member_id = request.member_id or id_text(new_id())
    if fault := _fault_in(request, call.version):
        raise ApiError(Error.INVALID_REQUEST, fault)
    offered = call.config.consumer_assignors
    if request.server_assignor not in (None, *offered):
        raise ApiError(Error.UNSUPPORTED_ASSIGNOR, f"The assignors are {', '.join(offered)}.")
    pattern = request.subscribed_topic_regex if request.member_epoch >= JOINING else None
    if pattern and request.member_epoch != JOINING:  # A stranger's pattern is never run.
        shard = call.groups.shard_of(request.group_id)
        known_member(shard.consumer_group(request.group_id, create=False), request)
    apply = _convert_and_apply if request.member_epoch == JOINING else _apply
    return call.groups.with_matches(
        request.group_id, pattern, call.authorizer.may_see, partial(apply, request, call)
    )


def _convert_and_apply(
    request: ConsumerGroupHeartbeatRequest, call: Call, found: Found
) -> ConsumerGroupHeartbeatResponse | Awaitable[ConsumerGroupHeartbeatResponse]:
    shard = call.groups.shard_of(request.group_id)
    if not shard.is_large_classic_group(request.group_id):
        return _apply(request, call, found)

    async def in_steps() -> ConsumerGroupHeartbeatResponse:
        await paced(shard.upgrade_in_steps(request.group_id), call.threads)
        outcome = _apply(request, call, found)
        return await outcome if isinstance(outcome, asyncio.Future) else outcome

    return in_steps()


def _apply(
    request: ConsumerGroupHeartbeatRequest, call: Call, found: Found
) -> ConsumerGroupHeartbeatResponse | asyncio.Future[ConsumerGroupHeartbeatResponse]:
    shard = call.groups.shard_of(request.group_id)
    group = shard.consumer_group(request.group_id, create=request.member_epoch == JOINING)
    with group.using(found):
        return shard.log.reply(heartbeat(group, request, call.client))


def _fault_in(request: ConsumerGroupHeartbeatRequest, version: int) -> str | None:
    names = [request.group_id, request.instance_id, request.rack_id]
    if version >= _OWN_MEMBER_ID_SINCE or request.member_epoch not in (JOINING, AWAY):
        names.append(request.member_id)
    if any(name is not None and not trim(name) for name in names):
        return "The group, member, instance and rack ids may not be empty."
    if request.member_epoch < AWAY or (request.member_epoch == AWAY and not request.instance_id):
        return "A member's epoch is negative only to leave, and -2 only with an instance id."
    if request.member_epoch != JOINING:
        return None
    if request.rebalance_timeout_ms == UNCHANGED_TIMEOUT or request.topic_partitions != []:
        return "A member that joins needs a rebalance timeout and an empty list of partitions."
    if request.subscribed_topic_names is None and request.subscribed_topic_regex is None:
        return "A member that joins needs topic names or a regular expression."
    return None


def _authorize(request: ConsumerGroupHeartbeatRequest, call: Call) -> Steps[None]:
    call.require(Operation.READ, Resource.GROUP, request.group_id)
    yield from check_subscription(request.subscribed_topic_names, call)


HANDLER = ApiHandler[ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse](
    handle, code_and_message(ConsumerGroupHeartbeatResponse), acl=_authorize
)
