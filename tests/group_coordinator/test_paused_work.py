"""Large requests and assignments pause, and the state changes while they do."""

import asyncio
from collections import Counter
from inspect import isawaitable, isgenerator

import pytest

from kbroker.api.router import core_handler
from kbroker.controller.records import PartitionRecord
from kbroker.group_coordinator.consumer_records import MemberMetadata, MemberMetadataKey
from kbroker.group_coordinator.deletion import expire_groups
from kbroker.group_coordinator.share import assignment as share_assignment
from kbroker.network.receive_buffer import BufferPool, ReceiveBuffer
from kbroker.network.replies import DeferredResponse
from kbroker.network.server import ClientConnection
from kbroker.protocol.apis import Api
from kbroker.protocol.classic_consumer import Subscription
from kbroker.protocol.codec import encode
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest,
    NewStart,
    NewStarts,
)
from kbroker.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker.protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember
from kbroker.protocol.messages.list_groups import ListGroupsRequest
from kbroker.protocol.messages.offset_commit import (
    CommitPartition,
    CommitTopic,
    OffsetCommitRequest,
)
from kbroker.protocol.messages.offset_delete import (
    OffsetDeletePartition,
    OffsetDeleteRequest,
    OffsetDeleteTopic,
)
from kbroker.protocol.messages.offset_fetch import (
    OffsetFetchGroup,
    OffsetFetchRequest,
    OffsetFetchTopic,
)
from kbroker.protocol.messages.share_acknowledge import SharePartition, ShareTopic
from kbroker.protocol.messages.share_fetch import ShareFetchRequest
from kbroker.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.append_queue import AppendQueue
from kbroker.system.ids import id_text
from kbroker.system.steps import as_steps, unpaced
from tests.group_coordinator.simulation import GROUP, SESSION_MS, World
from tests.group_coordinator.test_consumer_walk import stored_state
from tests.support.groups import commit_request, join_request, sync_request
from tests.support.node import UNCHECKED
from tests.support.requests import produce_request

PARTITIONS, MEMBERS = 400, 120
WEEK_MS = 7 * 24 * 3600 * 1000


@pytest.fixture
def play(tmp_path):
    async def run(story):
        settings = {
            "group.consumer.assignment.interval.ms": "0",
            "group.initial.rebalance.delay.ms": "1000",
        }
        async with World(tmp_path, settings) as world:
            await world.create_topic("t", PARTITIONS)
            await story(world)

    return lambda story: asyncio.run(run(story))


def handle(world, request, version=None):
    api = Api.of(request)
    call = world.node.new_call(
        ClientConnection("127.0.0.1", "PLAINTEXT"),
        "test",
        version or api.versions[-1],
        UNCHECKED,
    )
    call.appends = AppendQueue(call.replicas)  # A connection gives a Produce these two.
    call.peer.receive_buffer = ReceiveBuffer(BufferPool(), 0)
    outcome = core_handler(api).handle(request, call)
    return future_in_steps(outcome) if isgenerator(outcome) else future_of(outcome)


def future_of(outcome):
    return outcome.future if isinstance(outcome, DeferredResponse) else outcome


def future_in_steps(steps):
    return future_of((yield from steps))


def paused(steps, count=2):
    for _ in range(count):
        next(steps)
    return steps


async def finish(steps):
    response = unpaced(steps)
    return await response if isawaitable(response) else response


async def until(condition):
    for _ in range(100_000):
        if condition():
            return
        await asyncio.sleep(0)
    pytest.fail("the loop turned, and it did not happen")


def commit_all(world, offset):
    partitions = [CommitPartition(index, offset) for index in range(PARTITIONS)]
    return handle(
        world, OffsetCommitRequest(GROUP, topics=[CommitTopic("t", partitions=partitions)]), 9
    )


def offsets(world):
    return Counter(each.offset for each in world.shard.offsets.of(GROUP).values())


def codes(response):
    return Counter(each.error_code for topic in response.topics for each in topic.partitions)


def beat(world, member_id, epoch=0, instance_id=None):
    request = ConsumerGroupHeartbeatRequest(GROUP, member_id, epoch, instance_id)
    if not epoch:
        request.rebalance_timeout_ms, request.topic_partitions = 30_000, []
        request.subscribed_topic_names = ["t"]
    return handle(world, request)


def test_a_large_commit_takes_effect_at_once_and_after_one_that_came_meanwhile(play):
    async def story(world):
        commit = paused(commit_all(world, 5))
        assert not offsets(world)
        await finish(handle(world, commit_request(GROUP, "t", 7), 9))
        assert codes(await finish(commit)) == {Error.NONE: PARTITIONS}
        assert offsets(world) == {5: PARTITIONS}
        await world.restart()
        assert offsets(world) == {5: PARTITIONS}

    play(story)


def test_a_paused_commit_stores_nothing_for_a_topic_that_was_deleted(play):
    async def story(world):
        commit = paused(commit_all(world, 5))
        await world.call(DeleteTopicsRequest([TopicToDelete("t")]))
        assert codes(await finish(commit)) == {Error.UNKNOWN_TOPIC_OR_PARTITION: PARTITIONS}
        assert not offsets(world)

    play(story)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda world: beat(world, "ann"), Error.UNKNOWN_MEMBER_ID),
        (lambda world: world.shard.close(), Error.NOT_COORDINATOR),
    ],
)
def test_a_paused_commit_is_judged_at_its_end(play, change, error):
    async def story(world):
        shard, commit = world.shard, paused(commit_all(world, 5))
        change(world)
        with pytest.raises(ApiError) as refusal:
            await finish(commit)
        assert refusal.value.code == error
        assert not shard.offsets.of(GROUP)

    play(story)


@pytest.mark.parametrize(
    "topics", [None, [OffsetFetchTopic("t", partition_indexes=[*range(PARTITIONS)])]]
)
def test_a_paused_fetch_shows_no_part_of_a_later_commit(play, topics):
    async def story(world):
        await finish(commit_all(world, 5))
        request = OffsetFetchRequest(groups=[OffsetFetchGroup(GROUP, topics=topics)])
        fetch = paused(handle(world, request, 9))
        await finish(commit_all(world, 6))
        (topic,) = (await finish(fetch)).groups[0].topics
        assert Counter(each.committed_offset for each in topic.partitions) == {5: PARTITIONS}

    play(story)


def test_a_paused_deletion_takes_the_offsets_that_came_meanwhile(play):
    async def story(world):
        await world.create_topic("other", 1)
        await finish(commit_all(world, 5))
        deletion = paused(handle(world, DeleteGroupsRequest([GROUP])))
        assert offsets(world) == {5: PARTITIONS}
        await finish(handle(world, commit_request(GROUP, "other", 7), 9))
        assert (await finish(deletion)).results[0].error_code == Error.NONE
        assert not offsets(world)
        await world.restart()
        assert world.group is None

    play(story)


def test_paused_deletions_spare_the_offsets_of_a_member_that_joins(play):
    async def story(world):
        await finish(commit_all(world, 5))
        topics = [OffsetDeleteTopic("t", [*map(OffsetDeletePartition, range(PARTITIONS))])]
        of_offsets = paused(handle(world, OffsetDeleteRequest(GROUP, topics)))
        of_group = paused(handle(world, DeleteGroupsRequest([GROUP])))
        beat(world, "ann")
        assert codes(await finish(of_offsets)) == {Error.GROUP_SUBSCRIBED_TO_TOPIC: PARTITIONS}
        assert (await finish(of_group)).results[0].error_code == Error.NON_EMPTY_GROUP
        assert offsets(world) == {5: PARTITIONS}

    play(story)


def test_a_paused_expiry_spares_offsets_that_were_committed_again(play):
    async def story(world):
        await finish(commit_all(world, 5))
        for stored in world.shard.offsets.of(GROUP).values():
            stored.commit_timestamp -= 2 * WEEK_MS
        expiry = paused(expire_groups(world.shard), 3)
        assert 0 < offsets(world)[5] < PARTITIONS
        await finish(handle(world, commit_request(GROUP, "t", 7, PARTITIONS - 1), 9))
        unpaced(expiry)
        assert offsets(world) == {7: 1}

    play(story)


def test_a_paused_listing_survives_changes_and_fails_if_its_shard_is_lost(play):
    async def story(world):
        names = [f"g{number}" for number in range(300)]
        for name in names:
            await finish(handle(world, commit_request(name, "t", 1), 9))
        listing, doomed = (paused(handle(world, ListGroupsRequest()), 1) for _ in range(2))
        await world.call(DeleteGroupsRequest(names[-1:]))
        assert [each.group_id for each in (await finish(listing)).groups] == names[:-1]
        world.shard.close()
        with pytest.raises(ApiError) as refusal:
            await finish(doomed)
        assert refusal.value.code == Error.NOT_COORDINATOR

    play(story)


async def start_large_assignment(world):
    """Returns once the snapshot is taken. The group needs many turns, however fast the CPU."""
    beat(world, "static-1", instance_id="static")
    profiles = [
        (MemberMetadataKey(GROUP, f"m{n}"), MemberMetadata(topic_names=["t"]))
        for n in range(MEMBERS)
    ]
    world.shard.write(profiles)
    topic_id = id_text(world.image.topics["t"].id)
    for index in range(PARTITIONS, 5000):  # Assigning needs only their metadata.
        world.image.apply(PartitionRecord(topic_id, index, [1], [1], 1, 0))
    reply = beat(world, "newcomer")
    assert (reply.assignment.topic_partitions, reply.heartbeat_interval_ms) == ([], 500)
    await asyncio.sleep(0)
    assert world.group.is_assigning


def owners(world):
    return Counter(key for each in world.group.members.values() for key in each.target)


def test_a_target_leaves_out_who_left_and_follows_a_static_member(play):
    async def story(world):
        await start_large_assignment(world)
        group, epoch = world.group, world.group.epoch
        beat(world, "m0", -1)
        beat(world, "static-1", -2, "static")
        beat(world, "static-2", instance_id="static")
        await until(lambda: not group.is_assigning)
        assert epoch == group.target_epoch < group.epoch
        assert {"m0", "static-1"}.isdisjoint(group.members)
        assert {len(each.target) for each in group.members.values()} == {40, 41}
        assert set(owners(world).values()) == {1}
        beat(world, "newcomer")
        await until(lambda: group.target_epoch == group.epoch)
        assert (len(owners(world)), owners(world).total()) == (5000, 5000)
        before = stored_state(group)
        await world.restart()
        assert stored_state(world.group) == before

    play(story)


def test_a_group_that_changes_in_every_turn_still_gets_targets(play):
    async def story(world):
        await start_large_assignment(world)
        target_epochs = set()
        while len(target_epochs) < 3:
            assert world.group.epoch < 20_000
            target_epochs.add(world.group.target_epoch)
            beat(world, "visitor")
            beat(world, "visitor", -1)
            await asyncio.sleep(0)
        assert set(owners(world).values()) == {1}

    play(story)


def test_a_target_does_not_bring_back_a_deleted_group(play):
    async def story(world):
        await start_large_assignment(world)
        group = world.group
        unpaced(
            handle(world, LeaveGroupRequest(GROUP, members=[*map(LeavingMember, group.members)]))
        )
        unpaced(handle(world, DeleteGroupsRequest([GROUP])))
        await until(lambda: not group.is_assigning)
        assert world.group is None

    play(story)


def test_a_paused_description_shows_one_moment(play):
    async def story(world):
        await start_large_assignment(world)
        description = paused(handle(world, ConsumerGroupDescribeRequest([GROUP])))
        beat(world, "newcomer", -1)
        (group,) = (await finish(description)).groups
        assert [each.subscribed_topic_names for each in group.members] == [["t"]] * (MEMBERS + 2)

    play(story)


async def join_classic_members(world):
    protocols = {"range": encode(Subscription(0, ["t"]), 0, flexible=False)}
    joins = [handle(world, join_request(GROUP, protocols=protocols), 3) for _ in range(MEMBERS)]
    world.clock.advance(2000)
    assert 0 < sum(each.done() for each in joins) < MEMBERS
    return await asyncio.gather(*joins)


def test_a_large_round_is_answered_and_expires_over_several_turns(play):
    async def story(world):
        joined = await join_classic_members(world)
        assert {(each.error_code, each.generation_id) for each in joined} == {(Error.NONE, 1)}
        world.clock.advance(SESSION_MS)
        assert 0 < len(world.member_ids) < MEMBERS
        await until(lambda: not world.member_ids)

    play(story)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_every_sync_of_a_large_group_is_answered(play, is_interrupted):
    async def story(world):
        leader, *followers = await join_classic_members(world)
        syncs = [handle(world, sync_request(GROUP, each)) for each in followers]
        assignments = {each.member_id: each.member_id.encode() for each in followers}
        handle(world, sync_request(GROUP, leader, assignments))
        expected = [(Error.NONE, each) for each in assignments.values()]
        if is_interrupted:
            unpaced(
                handle(world, LeaveGroupRequest(GROUP, members=[LeavingMember(leader.member_id)]))
            )
            expected = [(Error.REBALANCE_IN_PROGRESS, b"")] * len(followers)
        await until(lambda: all(each.done() for each in syncs))
        assert [(each.result().error_code, each.result().assignment) for each in syncs] == expected

    play(story)


def test_a_paused_upgrade_starts_again_if_a_member_leaves(play):
    async def story(world):
        first, *others = await join_classic_members(world)
        upgrade = paused(world.shard.upgrade_in_steps(GROUP), 2 * MEMBERS)
        assert world.group.type == "classic"
        await world.call(LeaveGroupRequest(GROUP, members=[LeavingMember(first.member_id)]))
        unpaced(upgrade)
        assert (world.group.type, world.member_ids) == ("consumer", {m.member_id for m in others})
        before = stored_state(world.group)
        await world.restart()
        assert stored_state(world.group) == before

    play(story)


def test_a_member_that_joins_a_large_classic_group_converts_it(play):
    async def story(world):
        await join_classic_members(world)
        assert (await beat(world, "modern")).error_code == Error.NONE
        assert (world.group.type, len(world.member_ids)) == ("consumer", MEMBERS + 1)
        await until(lambda: world.shard.timer_count == MEMBERS + 1)

    play(story)


def share_beat(world, epoch=0):
    names = None if epoch else ["t"]
    return handle(
        world, ShareGroupHeartbeatRequest(GROUP, "ann", epoch, subscribed_topic_names=names)
    )


def start_all_at(world, offset):
    starts = [NewStart(index, offset) for index in range(PARTITIONS)]
    return handle(world, AlterShareGroupOffsetsRequest(GROUP, [NewStarts("t", starts)]))


def test_a_share_assignment_keeps_the_offsets_that_were_set_meanwhile(play):
    async def story(world):
        share_beat(world)
        group = world.shard.share_groups[GROUP]
        assignment = paused(share_assignment.assign(group, is_epoch_new=False))
        share_beat(world, -1)
        unpaced(start_all_at(world, 3))
        unpaced(assignment)
        assert Counter(head.start_offset for head in group.heads.values()) == {3: PARTITIONS}

    play(story)


def test_offsets_of_a_share_group_are_not_altered_if_a_member_joins_meanwhile(play):
    async def story(world):
        alteration = paused(start_all_at(world, 3), PARTITIONS + 2)
        share_beat(world)
        with pytest.raises(ApiError) as refusal:
            await finish(alteration)
        assert refusal.value.code == Error.NON_EMPTY_GROUP
        assert not world.shard.share_groups[GROUP].heads

    play(story)


def test_a_large_share_group_is_assigned_and_its_waiting_fetch_is_woken(play):
    async def story(world):
        await finish(start_all_at(world, 0))
        epoch, group = share_beat(world).member_epoch, world.shard.share_groups[GROUP]
        await until(lambda: not group.is_assigning)
        (topic,) = share_beat(world, epoch).assignment.topic_partitions
        assert topic.partitions == [*range(PARTITIONS)]
        request = ShareFetchRequest(GROUP, "ann", 0, max_wait_ms=1000, min_bytes=1, max_records=9)
        request.topics = [ShareTopic(topic.topic_id, [*map(SharePartition, topic.partitions)])]
        fetch = unpaced(handle(world, request))
        await until(lambda: all(each.is_serving for each in world.node.shares()))
        assert not fetch.done()
        produced = produce_request("t", build_batch([Record(None, b"job", 1)]), PARTITIONS - 1)
        await finish(as_steps(handle(world, produced, 12)))
        await until(fetch.done)
        entries = fetch.result().responses[0].partitions
        assert [each.partition_index for each in entries if each.records] == [PARTITIONS - 1]
        assert (len(entries), {each.error_code for each in entries}) == (PARTITIONS, {Error.NONE})

    play(story)


def test_a_large_transaction_completes_if_a_topic_goes_between_its_markers(play):
    async def story(world):
        await world.create_topic("kept", 20)
        await world.call(FindCoordinatorRequest(key_type=1, coordinator_keys=["tx"]))
        transactions = world.node.transactions
        producer = await transactions.init_producer("tx", 60_000, None)
        doomed, kept = map(world.node.replicas.of_topic, ("t", "kept"))
        await transactions.add_partitions(
            "tx", producer, {(p.topic, p.index) for p in [*doomed, *kept]}
        )
        ending = asyncio.create_task(transactions.end("tx", producer, True, with_new_epoch=False))
        await until(lambda: any(each.log.end_offset for each in doomed))
        assert not all(each.log.end_offset for each in doomed)
        await world.call(DeleteTopicsRequest([TopicToDelete("t")]))
        await ending
        assert [each.log.end_offset for each in kept] == [1] * 20
        assert transactions.shard_of("tx").transactions["tx"].status.title == "CompleteCommit"

    play(story)
