"""Another process registers under a broker's id while that broker starts."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from kbroker.controller.records import PartitionRecord, RegisterBrokerRecord
from kbroker.controller.shared_local_store import SharedLocalStore, SharedLocalStoreClient
from kbroker.errors import StartupError

RIVAL_SESSION = "rival"


@pytest.fixture
def rival(monkeypatch):
    """While `dies`, a start ends as it sends its registration. The store commits the first of
    those when a later start opens its session, and the rival's session ends once it is awaited."""
    rival = SimpleNamespace(dies=False, is_alive=False, is_foreign=False, sent=[], entries=[])
    append, open_session = SharedLocalStore.append, SharedLocalStoreClient.open_session

    async def append_or_die(store, end, records):
        if isinstance(records[0], RegisterBrokerRecord):
            if rival.dies:
                rival.store = store
                rival.sent.append((end, records[0]))
                raise StartupError("it dies")
            rival.entries.append(records)
        return await append(store, end, records)

    async def open_session_behind_rival(client):
        if rival.sent and not rival.dies:
            end, record = rival.sent[0]
            rival.sent.clear()
            incarnation = record.incarnation + "x" * rival.is_foreign
            record = replace(record, session=RIVAL_SESSION, incarnation=incarnation)
            rival.store.open_sessions.add(RIVAL_SESSION)
            assert await append(rival.store, end, [record])
        return await open_session(client)

    async def granted_time_s(client, session):
        if session == RIVAL_SESSION and not rival.is_alive:
            await client.close_session(session)
        return 0

    monkeypatch.setattr(SharedLocalStore, "append", append_or_die)
    monkeypatch.setattr(SharedLocalStoreClient, "open_session", open_session_behind_rival)
    monkeypatch.setattr(SharedLocalStoreClient, "granted_time_s", granted_time_s)
    return rival


def after_deaths_of_node_2(start_cluster, rival, deaths):
    cluster = start_cluster(2, {"broker.session.timeout.ms": 100})
    cluster.create([1, 2])
    cluster.write(b"a")
    cluster.stop_node(2)
    rival.dies = True
    for _ in range(deaths):
        with pytest.raises(StartupError, match="it dies"):
            cluster.start_node(2)
    rival.dies = False
    return cluster


@pytest.mark.parametrize(
    ("deaths", "is_foreign", "candidates"),
    [(1, False, [2]), (2, False, [2]), (1, True, [])],
    ids=["the last run", "the run before", "a run on another disk"],
)
def test_a_dead_rival_is_waited_for(start_cluster, rival, deaths, is_foreign, candidates):
    cluster = after_deaths_of_node_2(start_cluster, rival, deaths)
    rival.is_foreign = is_foreign
    cluster.start_node(2)
    (state,) = (each for each in rival.entries[-1] if isinstance(each, PartitionRecord))
    assert [*state.elr, *state.last_known_elr] == candidates
    cluster.await_alike()
    assert cluster.in_sync("t") == [1, 2]


def test_a_live_rival_keeps_the_id(start_cluster, rival):
    cluster = after_deaths_of_node_2(start_cluster, rival, 1)
    rival.is_alive = True
    with pytest.raises(StartupError, match="node id 2 is in use"):
        cluster.start_node(2)
