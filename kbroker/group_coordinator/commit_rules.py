"""Who may commit or read a group's offsets."""

from collections.abc import Iterable
from typing import NamedTuple

from kbroker.group_coordinator.classic import requests
from kbroker.group_coordinator.classic.group import ClassicGroup
from kbroker.group_coordinator.consumer.group import ConsumerGroup, ConsumerMember
from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.protocol.errors import ApiError, Error


class Committer(NamedTuple):
    member_id: str
    instance_id: str | None
    epoch: int  # Or the generation, for a classic member.
    knows_epochs: bool  # Whether the request's version has KIP-848's errors.
    is_transactional: bool = False


def check_commit(
    group: ClassicGroup | ConsumerGroup, committer: Committer, partitions: Iterable[PartitionId]
) -> None:
    member_id, instance_id, epoch, knows_epochs, is_transactional = committer
    if is_transactional and epoch < 0 and not member_id and instance_id is None:
        return  # An old client, which relies on its transactional id to fence others.
    if isinstance(group, ClassicGroup):
        if not is_transactional:
            requests.check_commit(group, member_id, instance_id, epoch)
        elif epoch >= 0 or not group.is_empty:
            requests.current_member(group, member_id, instance_id, epoch)
        return
    if epoch < 0 and group.is_empty:
        return
    member = group.require(member_id)
    if not (knows_epochs or is_transactional or member.profile.classic):
        raise ApiError(Error.UNSUPPORTED_VERSION)
    holding = member.holding
    # An older epoch will do for partitions that the member has held without a break since then.
    held = (holding.assigned.get(key, holding.revoking.get(key)) for key in partitions)
    if epoch > holding.epoch or (
        epoch < holding.epoch and any(e is None or e > epoch for e in held)
    ):
        raise _stale(member, knows_epochs)


def check_read(
    group: ClassicGroup | ConsumerGroup | None, member_id: str | None, epoch: int
) -> None:
    if isinstance(group, ConsumerGroup) and (member_id is not None or epoch >= 0):
        member = group.require(member_id or "")
        if epoch != member.holding.epoch:
            raise _stale(member, knows_epochs=True)


def _stale(member: ConsumerMember, knows_epochs: bool) -> ApiError:
    is_classic = member.profile.classic or not knows_epochs
    return ApiError(Error.ILLEGAL_GENERATION if is_classic else Error.STALE_MEMBER_EPOCH)
