"""The guards that only one API needs."""

from functools import partial
from itertools import chain
from typing import Any

from kbroker.api.call import Call
from kbroker.api.guards import Amend, Check, cluster, each, named, showing, sort_out, topic, unless
from kbroker.api.handlers import add_partitions_to_txn, produce
from kbroker.config.topic import DELAY_TARGET
from kbroker.config.value_types import trim
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from kbroker.protocol.messages.common import PartitionError, TopicErrors
from kbroker.protocol.messages.describe_transactions import DescribeTransactionsResponse
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.offset_delete import OffsetDeleteRequest, OffsetDeleteResponse
from kbroker.protocol.messages.produce import ProduceRequest
from kbroker.protocol.resources import ResourceType
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import filter_in_steps, list_in_steps
from kbroker.system.steps import Steps, as_steps

_OWNERS: dict[int, Resource] = {
    ResourceType.TOPIC: Resource.TOPIC,
    ResourceType.GROUP: Resource.GROUP,
}
_BATCHED_COORDINATORS_SINCE = 4


def settings(operation: Operation) -> Check:
    def check(item: Any, call: Call) -> None:
        if resource := _OWNERS.get(item.resource_type):
            call.authorizer.require(operation, resource, item.resource_name)
        else:
            call.authorizer.require(operation, Resource.CLUSTER)

    return check


def new_topic(item: Any, call: Call) -> Steps[None]:
    unless(Operation.CREATE, topic(Operation.CREATE))(item, call)
    yield from _check_delay_target(item.name, item.configs, call)


def changed_settings(item: Any, call: Call) -> Steps[None]:
    """The handlers check a group's dead-letter settings, with `dead_letter_settings`."""
    settings(Operation.ALTER_CONFIGS)(item, call)
    yield from _check_delay_target(item.resource_name, item.configs, call)


def _check_delay_target(source: str, configs: list[Any], call: Call) -> Steps[None]:
    """The broker will copy records from the source to the target on this user's word."""
    for config in configs:
        if config.name == DELAY_TARGET and (target := trim(config.value or "")):
            call.authorizer.require(Operation.WRITE, Resource.TOPIC, target)
            call.authorizer.require(Operation.READ, Resource.TOPIC, source)
        yield None


def transactional_write(request: ProduceRequest, call: Call) -> Steps[None]:
    if (yield from produce.is_transactional(request)):
        call.authorizer.require(
            Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id or ""
        )


def coordinators(request: FindCoordinatorRequest, call: Call) -> Steps[Amend | None]:
    check = named(
        Operation.DESCRIBE, Resource.TRANSACTIONAL_ID if request.key_type else Resource.GROUP
    )
    if call.version >= _BATCHED_COORDINATORS_SINCE:
        guard = each("coordinator_keys", "coordinators", check)
        return (yield from as_steps(guard(request, call)))
    check(request.key, call)
    return None


def subscription(request: Any, call: Call) -> Steps[None]:
    for name in request.subscribed_topic_names or ():
        call.authorizer.require(Operation.DESCRIBE, Resource.TOPIC, name)
        yield None


def offsets_to_delete(request: OffsetDeleteRequest, call: Call) -> Steps[Amend]:
    request.topics, denied = yield from sort_out(request.topics, topic(Operation.READ), call)

    def amend(response: OffsetDeleteResponse) -> Steps[None]:
        refused = []
        while denied and not response.error_code:
            item, refusal = denied.popleft()
            errors = yield from list_in_steps(
                map(partial(_error_of, refusal.code), item.partitions)
            )
            refused.append(TopicErrors(item.name, errors))
            yield None
        response.topics[:0] = refused

    return amend


def _error_of(code: Error, partition: Any) -> PartitionError:
    return PartitionError(partition.partition_index, code)


def assignments(_: object, call: Call) -> Amend:
    """For KIP-848 groups and for share groups, whose members have no target."""

    def is_hidden(group: Any) -> Steps[bool]:
        for member in group.members:
            target = getattr(member, "target_assignment", member.assignment)
            for assigned in chain(member.assignment.topic_partitions, target.topic_partitions):
                if not call.authorizer.may_see(assigned.topic_name):
                    return True
                yield None
            yield None
        return False

    def amend(response: Any) -> Steps[None]:
        why = Error.TOPIC_AUTHORIZATION_FAILED, "The group has topics that you may not describe."
        for place, group in enumerate(response.groups):
            if (yield from is_hidden(group)):
                response.groups[place] = type(group)(*why, group.group_id)
            yield None

    return amend


def groups_listed(request: object, call: Call) -> Steps[Amend | None]:
    if call.authorizer.may(Operation.DESCRIBE, Resource.CLUSTER):
        return None
    return (yield from as_steps(showing("groups", Resource.GROUP, "group_id")(request, call)))


def new_producer(request: InitProducerIdRequest, call: Call) -> Steps[None]:
    if request.transactional_id is not None:
        call.authorizer.require(
            Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id
        )
    elif not (yield from call.authorizer.may_write_some_topic()):
        call.authorizer.require(Operation.IDEMPOTENT_WRITE, Resource.CLUSTER)


def partitions_to_add(request: AddPartitionsToTxnRequest, call: Call) -> None:
    """The handler checks the topics. Later versions come only from brokers."""
    if call.version >= add_partitions_to_txn.BATCHED_SINCE:
        cluster(Operation.CLUSTER_ACTION)(request, call)
    else:
        name = request.v3_and_below_transactional_id
        call.authorizer.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, name)


def transactions_topics(_: object, call: Call) -> Amend:
    def amend(response: DescribeTransactionsResponse) -> Steps[None]:
        for state in response.transaction_states:
            state.topics = yield from filter_in_steps(
                lambda each: call.authorizer.may_see(each.topic), state.topics
            )
            yield None

    return amend
