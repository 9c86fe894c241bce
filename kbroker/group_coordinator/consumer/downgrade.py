"""Online downgrade (KIP-848): a consumer group with only classic members becomes classic again."""

import logging

from kbroker.group_coordinator.classic.group import ClassicGroup
from kbroker.group_coordinator.classic.members import ClassicMember
from kbroker.group_coordinator.consumer.classic_protocol import write_assignment
from kbroker.group_coordinator.consumer.metadata import ConsumerGroupMetadata, ConsumerMember
from kbroker.group_coordinator.group import ClientInfo
from kbroker.group_coordinator.host import GroupHost
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL

logger = logging.getLogger(__name__)


def can_downgrade(group: ConsumerGroupMetadata) -> bool:
    config = group.host.config
    return (
        config.migration_policy in ("bidirectional", "downgrade")
        and 0 < len(group.members) <= config.max_group_size
        and all(member.metadata.classic for member in group.members.values())
    )


def downgrade_if_all_classic(group: ConsumerGroupMetadata, generation: int) -> None:
    """Members that are not at `generation` are fenced, and cannot commit what they have read."""
    if not can_downgrade(group):
        return
    host, members = group.host, list(group.members.values())
    is_settled = group.epoch == generation and group.state == "Stable"
    classic = ClassicGroup(group.id, host)
    for member in members:
        group.cancel_timers(member)
    classic.adopt(CONSUMER_PROTOCOL, generation, [_as_classic(each, host) for each in members])
    if not is_settled:
        classic.members.leader_id = None  # In the record, this marks a pending rebalance.
    host.write([*group.tombstones(), classic.record()])
    host.groups[group.id] = classic
    logger.info("group %r moves back to the classic protocol", group.id)
    if not is_settled:
        classic.rebalance("its last KIP-848 member left")


def _as_classic(member: ConsumerMember, host: GroupHost) -> ClassicMember:
    metadata = member.metadata
    assert metadata.classic
    subscription = metadata.classic.protocols[0].metadata
    return ClassicMember(
        member.id,
        metadata.instance_id,
        ClientInfo(metadata.client_id, metadata.client_host),
        metadata.classic.session_timeout_ms,
        metadata.rebalance_timeout_ms,
        {protocol.name: protocol.metadata for protocol in metadata.classic.protocols},
        write_assignment(member.current.assigned, subscription, host.image),
    )
