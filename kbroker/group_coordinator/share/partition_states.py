"""The stored state of share partitions (KIP-932), which their leaders read and write."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.group_coordinator.records import GroupRecord, encode_group_record
from kbroker.group_coordinator.share.metadata import ShareGroupMetadata
from kbroker.group_coordinator.share_records import StateBlockKey, StateHeadKey
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.queue_state import QueueHead, QueueStateRequest, QueueStateResponse
from kbroker.replication.state_log import BatchDraft
from kbroker.system import seams
from kbroker.system.bulk import WorkCounter
from kbroker.system.steps import Steps, unpaced


def claim_or_store(group: ShareGroupMetadata, request: QueueStateRequest) -> QueueStateResponse:
    """A leader without a token claims the state and fences earlier ones. With it, it writes."""
    key, given = (request.topic_id, request.partition), request.head
    if (stored := group.heads.get(key)) is None:
        raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, "The group does not read it.")
    blocks = group.blocks.get(key, {})
    if not given.token:
        if given.leader_epoch < stored.leader_epoch:
            raise ApiError(Error.FENCED_LEADER_EPOCH)
        # Random, since a count would start again after the state is deleted.
        token = int.from_bytes(seams.random_bytes(7)) + 1
        claimed = replace(stored, token=token, sequence=0, leader_epoch=given.leader_epoch)
        group.host.write([(StateHeadKey(group.id, *key), claimed)])
        return QueueStateResponse(head=claimed, blocks=list(blocks.values()))
    if given.token != stored.token or given.sequence <= stored.sequence:
        raise ApiError(Error.FENCED_STATE_EPOCH)
    changed: list[GroupRecord] = [
        (StateBlockKey(group.id, *key, block.number), block if block.runs else None)
        for block in request.blocks
        if block.runs or block.number in blocks
    ]
    group.host.write([*changed, (StateHeadKey(group.id, *key), given)])
    return QueueStateResponse()


def set_start_offsets(group: ShareGroupMetadata, starts: Mapping[PartitionId, int]) -> None:
    unpaced(replace_partition_states(group, starts.__contains__, starts))


def replace_partition_states(
    group: ShareGroupMetadata,
    is_dropped: Callable[[PartitionId], bool],
    starts: Mapping[PartitionId, int],
    draft: BatchDraft | None = None,
    last: Sequence[GroupRecord] = (),
) -> Steps[None]:
    """Drops some partition states of an empty group and starts others, in one batch between `draft`
    and `last`. A leader that still has an old state in memory is fenced."""
    _require_empty(group)
    draft, work = draft or BatchDraft(), WorkCounter()
    dropped: dict[PartitionId, set[int]] = {}  # With the numbers of their blocks.

    def drop(key: PartitionId) -> None:
        numbers = group.blocks.get(key, {}).keys() - dropped.get(key, ())
        records: list[GroupRecord] = [(StateBlockKey(group.id, *key, n), None) for n in numbers]
        if key not in dropped and key not in starts:
            records.append((StateHeadKey(group.id, *key), None))
        dropped.setdefault(key, set()).update(numbers)
        for record in records:
            draft.add(encode_group_record(record))

    change_count = group.change_count
    for key in list(group.heads):
        if is_dropped(key):
            drop(key)
        if work.fills_chunk(1 + len(group.blocks.get(key, ()))):
            yield None
    heads = {}
    for key, start in starts.items():
        head = heads[key] = QueueHead(start_offset=start, end_offset=start)
        draft.add(encode_group_record((StateHeadKey(group.id, *key), head)))
        if work.fills_chunk():
            yield None
    _require_empty(group)
    if group.change_count != change_count:
        left = {*(group.heads.keys() - dropped.keys()), *group.blocks}
        for key in sorted(filter(is_dropped, left)):
            drop(key)
    known = group.host.image.topics_by_id
    gone = [key for key in heads if key[0] not in known]
    for key in dropped:
        group.heads.pop(key, None)
        group.blocks.pop(key, None)
    group.heads |= heads
    group.change_count += 1
    group.reset_count += 1
    group.host.write_draft(draft, [*group.state_tombstones(gone), *last])


def _require_empty(group: ShareGroupMetadata) -> None:
    if group.is_deleted:
        raise ApiError(Error.GROUP_ID_NOT_FOUND, "There is no such group.")
    group.require_empty()


def lag_of(head: QueueHead, high_watermark: int) -> int:
    return head.unsettled + max(0, high_watermark - head.end_offset)
