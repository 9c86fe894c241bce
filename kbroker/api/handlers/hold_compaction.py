"""HoldCompaction (kbroker's own) keeps compaction away from the records that a backup reads."""

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_and_message
from kbroker.protocol.messages.hold_compaction import HoldCompactionRequest, HoldCompactionResponse
from kbroker.protocol.schema import NO_UUID
from kbroker.replication.partition import Partition
from kbroker.security.acls import Operation, Resource
from kbroker.system.steps import Steps


def handle(request: HoldCompactionRequest, call: Call) -> Steps[HoldCompactionResponse]:
    replicas, hold_id = call.replicas, request.hold_id
    holds = replicas.compaction_holds
    if hold_id == NO_UUID:
        partitions = yield from _partitions_to_hold(request.topics, call)
        if not partitions:
            return HoldCompactionResponse()
        hold_id = yield from holds.grant(partitions, request.lease_ms)
    if not holds.renew(hold_id, request.lease_ms):
        return HoldCompactionResponse()
    response = HoldCompactionResponse(hold_id=hold_id)
    checked = replicas.of_topic(request.checked_topic)
    if 0 <= request.checked_partition < len(checked):
        partition = checked[request.checked_partition]
        if held_below := holds.held_below(hold_id, partition):
            response.held_below = held_below
            response.compacted_below = partition.log.marks.compacted_below
    return response


def _partitions_to_hold(topics: list[str], call: Call) -> Steps[list[Partition]]:
    """A hold needs the same ACLs as a backup of its topics. Only its owner knows its id."""
    partitions: list[Partition] = []
    seen: set[str] = set()
    for name in topics:
        call.require(Operation.READ, Resource.TOPIC, name)
        call.require(Operation.DESCRIBE_CONFIGS, Resource.TOPIC, name)
        if name not in seen and (found := call.replicas.of_topic(name)):
            seen.add(name)
            partitions += found
        yield None
    return partitions


HANDLER = ApiHandler[HoldCompactionRequest, HoldCompactionResponse](
    handle, code_and_message(HoldCompactionResponse), acl=checked_by_handler
)
