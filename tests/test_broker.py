"""`Broker` in the caller's own loop."""

import asyncio

import pytest

import kbroker
from kbroker.protocol.apis import Api
from kbroker.protocol.codec import decode_response, encode_request
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.scheduler import Scheduler
from kbroker.testing import EmbeddedBroker
from tests.support.requests import create_topic, produce, read_all
from tests.support.wire import Wire
from tests.testing.host import leaking_nothing, process_settings


@pytest.fixture
def broker(tmp_path):
    return kbroker.Broker({"listeners": ["PLAINTEXT://127.0.0.1:0"], "log.dirs": tmp_path})


def run(work):
    async def checked():
        await work
        assert asyncio.all_tasks() == {asyncio.current_task()}

    with leaking_nothing():
        asyncio.run(checked())


async def cluster_id_of(broker):
    reader, writer = await asyncio.open_connection(*broker.bootstrap_servers.split(":"))
    writer.write(encode_request(MetadataRequest(), 12, 1))
    frame = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
    writer.close()
    await writer.wait_closed()
    return decode_response(Api.METADATA, 12, frame)[1].cluster_id


def test_serves_on_the_callers_loop_and_again_on_another(broker):
    ids = []

    async def use():
        before = process_settings()
        async with broker:
            ids.append(await cluster_id_of(broker))
            assert process_settings() == before

    run(use())
    run(use())
    assert ids[0] and ids[0] == ids[1]


def test_start_that_fails_late_frees_everything(broker, monkeypatch):
    async def full_disk(*_):
        raise OSError(28, "No space left on device")

    async def use():
        with monkeypatch.context() as patch:
            patch.setattr(ReplicaManager, "open", full_disk)
            with pytest.raises(kbroker.StartupError, match="No space"):
                await broker.start()
        async with broker:
            assert await cluster_id_of(broker)

    run(use())


@pytest.mark.parametrize("step", ["start", "stop"])
@pytest.mark.parametrize("turns", [1, 2, 3, 5, 8, 13])
def test_cancelled_step_frees_everything_and_keeps_the_data(broker, tmp_path, step, turns):
    with EmbeddedBroker(data_dir=tmp_path) as earlier, Wire(earlier.bootstrap_servers) as wire:
        create_topic(wire, "t")
        produce(wire, "t", build_batch([Record(value=b"kept")]))

    async def use():
        if step == "stop":
            await broker.start()
        task = asyncio.create_task(getattr(broker, step)())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        await broker.stop()

    run(use())
    with EmbeddedBroker(data_dir=tmp_path) as later, Wire(later.bootstrap_servers) as wire:
        assert [record.value for record in read_all(wire, "t")] == [b"kept"]


def test_stop_during_the_start_is_not_lost(broker):
    async def use():
        await asyncio.gather(broker.start(), broker.stop())
        with pytest.raises(kbroker.KbrokerError, match="not running"):
            _ = broker.bootstrap_servers

    run(use())


@pytest.fixture
def schedulers(monkeypatch):
    """Every scheduler that is made from now on."""
    made, initialise = [], Scheduler.__init__

    def note(scheduler, *arguments):
        initialise(scheduler, *arguments)
        made.append(scheduler)

    monkeypatch.setattr(Scheduler, "__init__", note)
    return made


def test_internal_error_ends_serving_and_reaches_the_caller(broker, schedulers):
    async def use():
        await broker.start()
        schedulers[0].run(lambda: 1 / 0)
        with pytest.raises(ConnectionRefusedError):
            await cluster_id_of(broker)
        with pytest.raises(kbroker.KbrokerError, match="internal error") as error:
            await broker.stop()
        assert isinstance(error.value.__cause__, ZeroDivisionError)

    run(use())


def test_internal_error_during_the_start_fails_it(broker, schedulers, monkeypatch):
    async def recover(replicas, _):
        schedulers[0].run(lambda: 1 / 0)

    async def use():
        with pytest.raises(kbroker.StartupError, match="internal error"):
            await broker.start()

    monkeypatch.setattr(ReplicaManager, "open", recover)
    run(use())
