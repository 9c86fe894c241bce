"""What is etcd's own: its limits, its members, TLS, and answers that are lost."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from compat.harness.etcd import Etcd, key_range
from compat.harness.ports import free_ports
from kbroker.config.broker import BrokerConfig
from kbroker.controller.etcd_gateway import EtcdGateway, parse_reply
from kbroker.controller.etcd_store import EtcdStore
from kbroker.controller.records import ClusterRecord
from kbroker.controller.store import StoreReplacedError, StoreUnavailableError
from kbroker.system.scheduler import Pacer
from tests.controller.test_shared_store import count_up, following
from tests.support.certificates import Authority
from tests.support.waiting import wait_until

pytestmark = pytest.mark.asyncio


@asynccontextmanager
async def store_at(urls, prefix, settings=None):
    place = {"etcd.endpoints": ",".join(urls), "etcd.prefix": prefix}
    store = EtcdStore(BrokerConfig(place | (settings or {})))
    try:
        await store.begin("c", "h", 1, [ClusterRecord("c", "h")])
        yield store
    finally:
        await store.close()


async def test_keys_and_revisions_stay_bounded(etcd, monkeypatch):
    monkeypatch.setattr("kbroker.controller.etcd_store.MAX_ENTRIES_BEFORE_SNAPSHOT", 10)
    async with store_at(etcd.urls, "/bounded") as store, store_at(etcd.urls, "/bounded") as other:
        writer, reader = await following(store), await following(other)
        await other.changed()
        revision = etcd.call("kv/range", **key_range("/"))["header"]["revision"]
        for _ in range(100):
            await writer.commit(count_up)
        assert len(etcd.keys("/bounded/")) < 25
        with pytest.raises(OSError, match="400"):  # That revision is compacted.
            etcd.call("kv/range", **key_range("/"), revision=revision)
        await other.changed()
        await reader.catch_up()
        assert reader.image.next_producer_id == 100


async def test_a_write_whose_answer_is_lost_counts_once(etcd, monkeypatch):
    lost = []

    def lose_the_first_answer(status, content, endpoint):
        reply = parse_reply(status, content, endpoint)
        if b"response_put" in content and not lost:
            lost.append(reply)
            raise TimeoutError
        return reply

    async with store_at(etcd.urls, "/lost-answer") as store:
        controller = await following(store)
        monkeypatch.setattr("kbroker.controller.etcd_gateway.parse_reply", lose_the_first_answer)
        await controller.commit(count_up)
        await controller.catch_up()
    assert lost[0]["succeeded"]
    assert controller.image.next_producer_id == 1


async def test_a_session_ends_unless_it_is_kept(etcd):
    async with store_at(etcd.urls, "/leases", {"broker.session.timeout.ms": "2000"}) as store:
        kept, left = await store.open_session(), await store.open_session()
        keeping = asyncio.create_task(store.keep_session(kept, 0.1))
        async with asyncio.timeout(30):
            while left in await store.sessions():
                await asyncio.sleep(0.1)
            await store.keep_session(left, 0.1)
        assert (await store.sessions(), keeping.done()) == ({kept}, False)
        keeping.cancel()


def session_exists(etcd, prefix):
    return bool(etcd.keys(f"{prefix}/state/sessions/"))


async def test_a_session_outlasts_a_turn_of_short_slices_but_not_a_stuck_loop(etcd):
    async def take_a_slice(until_s):
        pacer, end_s = Pacer(), min(until_s, time.monotonic() + 0.002)
        while time.monotonic() < end_s:
            pass
        await pacer.breathe()

    async with store_at(etcd.urls, "/busy", {"broker.session.timeout.ms": "2000"}) as store:
        keeping = asyncio.create_task(store.keep_session(await store.open_session(), 0.3))
        until_s = time.monotonic() + 4
        await asyncio.gather(*(take_a_slice(until_s) for _ in range(2000)))  # All in one turn.
        assert session_exists(etcd, "/busy")
        wait_until(lambda: not session_exists(etcd, "/busy"), pause_s=0.1)  # It blocks the loop.
        await keeping


async def test_a_session_is_overdue_before_it_ends(etcd):
    async with store_at(etcd.urls, "/overdue", {"broker.session.timeout.ms": "6000"}) as store:
        session = await store.open_session()
        async with asyncio.timeout(30):
            while not await store.is_overdue(session):
                await asyncio.sleep(0.1)
            keeping = asyncio.create_task(store.keep_session(session, 0.1))
            while await store.is_overdue(session):
                await asyncio.sleep(0.1)
        assert session in await store.sessions()
        keeping.cancel()


async def test_prefixes_are_apart_and_a_refilled_one_is_noticed(etcd):
    async with store_at(etcd.urls, "/a") as first, store_at(etcd.urls, "/a2") as second:
        await (controller := await following(first)).commit(count_up)
        assert (await following(second)).image.next_producer_id == 0
        etcd.call("kv/deleterange", **key_range("/a/"))
        with pytest.raises(StoreUnavailableError, match="is empty"):
            await controller.catch_up()
        await second.begin("c", "other", 1, [])  # Taken: it changes nothing.
        assert (await second.read_head()).history == "h"
        async with store_at(etcd.urls, "/a"):
            with pytest.raises(StoreReplacedError, match="A lost etcd"):
                await controller.catch_up()


async def test_a_member_that_is_down_is_passed_over_and_a_watch_outlives_a_restart():
    with Etcd() as etcd:
        urls = [f"http://127.0.0.1:{free_ports(1)[0]}", *etcd.urls]
        async with store_at(urls, "/k") as store, store_at(urls, "/k") as other:
            writer, reader = await following(store), await following(other)
            await other.changed()
            etcd.kill()
            etcd.start()
            async with asyncio.timeout(30):
                for count in 1, 2, 3:
                    await writer.commit(count_up)
                    while reader.image.next_producer_id < count:
                        await other.changed()
                        await reader.catch_up()
            assert reader.image.position == writer.image.position


async def test_tls_checks_both_ends(tmp_path):
    authority, stranger = Authority(tmp_path), Authority(tmp_path, "stranger")
    server, client = authority.issue("etcd"), authority.issue("broker")
    flags = {"cert-file": server, "key-file": server, "trusted-ca-file": authority.path}
    right = {"etcd.ssl.ca.location": authority.path, "etcd.ssl.certificate.location": client}
    with Etcd(flags=flags | {"client-cert-auth": "true"}) as etcd:
        async with store_at(etcd.urls, "/k", {k: str(v) for k, v in right.items()}) as store:
            await (await following(store)).commit(count_up)
            await store.changed()
        for name, path in zip(right, [stranger.path, stranger.issue("other")], strict=True):
            wrong = {k: str(v) for k, v in (right | {name: path}).items()}
            gateway = EtcdGateway(BrokerConfig({"etcd.endpoints": etcd.urls[0], **wrong}))
            with pytest.raises(StoreUnavailableError, match=f"etcd cannot be used .*check {name}"):
                await gateway.call("/v3/kv/range", key_range("/k"), retry_for_s=0)
            await gateway.close()
