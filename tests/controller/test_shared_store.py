"""What controllers need of a store that they share. compat/cluster runs these on etcd too."""

import asyncio
import random

import pytest
import pytest_asyncio

from kbroker.controller.controller import Controller
from kbroker.controller.local_store import LocalStore
from kbroker.controller.records import (
    ClusterRecord,
    ConfigRecord,
    PartitionRecord,
    ProducerIdsRecord,
    RemoveTopicRecord,
    TopicRecord,
)
from kbroker.controller.shared_local_store import SharedLocalStore, SharedLocalStoreClient
from kbroker.protocol.resources import ResourceType
from kbroker.system.disk import Disk
from kbroker.system.ids import id_text, new_id


@pytest_asyncio.fixture
async def open_store(tmp_path):
    disk = Disk()
    shared = SharedLocalStore(LocalStore(disk, str(tmp_path)))
    await shared.open()
    await shared.append(0, [ClusterRecord("c", "h")])
    yield lambda: SharedLocalStoreClient(shared)
    await disk.threads.close()


async def following(store):
    async def ignore(_):
        pass

    controller = Controller(store)
    await controller.catch_up()
    controller.subscribe(ignore)
    return controller


def count_up(image):
    return [ProducerIdsRecord(image.next_producer_id + 1)]


def new_topic(name):
    topic_id = id_text(new_id())
    return [TopicRecord(topic_id, name, {}), PartitionRecord(topic_id, 0, [1], [1], 1, 0)]


def noise(seed, size):
    value = random.Random(seed).randbytes(size // 2).hex()
    return [ConfigRecord(ResourceType.GROUP, "g", {"noise": value})]


@pytest.mark.asyncio
async def test_racing_controllers_lose_no_decision(open_store):
    controllers = [await following(open_store()) for _ in range(3)]
    await asyncio.gather(*(each.commit(count_up) for each in controllers for _ in range(15)))
    assert (await following(open_store())).image.next_producer_id == 45


@pytest.mark.asyncio
@pytest.mark.parametrize("missed", [1, 12], ids=["a moment", "past trimming"])
async def test_a_paused_writer_is_fenced(open_store, missed):
    paused = await following(store := open_store())
    active = await following(open_store())
    for seed in range(missed):
        await active.commit(lambda _, seed=seed: noise(seed, 400_000))
    try:
        assert not await store.append(paused.image.position, [ProducerIdsRecord(99)])
    except OSError as error:
        assert "trimmed" in str(error)  # It cannot tell, which is as safe.
    await store.save_snapshot(paused.image.position, paused.image.snapshot())
    assert (await following(open_store())).image.snapshot() == active.image.snapshot()


@pytest.mark.asyncio
async def test_a_reader_far_behind_gets_a_snapshot_and_hears_of_deletions(open_store):
    writer = await following(open_store())
    await writer.commit(lambda _: new_topic("kept") + new_topic("replaced"))
    reader = await following(store := open_store())
    kept, replaced = reader.image.topics.values()
    await writer.commit(lambda _: [RemoveTopicRecord(id_text(replaced.id)), *new_topic("replaced")])
    for seed in range(12):
        await writer.commit(lambda _, seed=seed: noise(seed, 400_000))
    assert (await store.read_from(reader.image.position)).starts_with_snapshot
    assert replaced in await reader.catch_up()
    assert reader.image.snapshot() == writer.image.snapshot()
    assert reader.image.topics["kept"] is kept


@pytest.mark.asyncio
async def test_an_entry_may_be_larger_than_a_request_to_etcd(open_store):
    writer = await following(open_store())
    await writer.commit(lambda _: noise(0, 4_000_000))
    assert (await following(open_store())).image.snapshot() == writer.image.snapshot()


@pytest.mark.asyncio
async def test_a_closed_session_is_gone_for_all(open_store):
    own, other = open_store(), open_store()
    first, second = await own.open_session(), await own.open_session()
    assert await other.sessions() == {first, second}
    await own.close_session(first)
    assert await other.sessions() == {second}
    keeping = asyncio.create_task(own.keep_session(second, 0.01))
    await own.keep_session(first, 0.01)
    assert not keeping.done()
    await own.close_session(second)
    await keeping


@pytest.mark.asyncio
async def test_each_entry_wakes_the_others(open_store):
    writer, reader = await following(open_store()), await following(store := open_store())
    async with asyncio.timeout(30):
        for count in range(1, 4):
            await writer.commit(count_up)
            while reader.image.next_producer_id < count:
                await store.changed()
                await reader.catch_up()
    assert reader.image.position == writer.image.position
