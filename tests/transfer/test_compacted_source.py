"""Reading up to a fixed end, while compaction replaces every value with one past that end."""

import asyncio

import pytest

from kbroker.api.table import OWN
from kbroker.client import offsets
from kbroker.client import search as finding
from kbroker.client.consumer import Consumer, last_messages
from kbroker.extensions.search import log_search
from kbroker.protocol.apis import Api
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.testing import EmbeddedBroker
from kbroker.transfer import copies
from tests.support.cluster import Replicated
from tests.support.compacted_topic import CompactedTopic
from tests.support.waiting import wait_until

KEYS = [b"a", b"b", b"c"]


@pytest.fixture
def topic(tmp_path):
    with CompactedTopic(tmp_path, durability="os") as topic:
        for value in b"old", b"cut":
            update(topic, value)
        yield topic


def update(topic, value):
    topic.put_segment(*((key, value) for key in KEYS))
    topic.compact()


def run(address, work):
    async def connected():
        cluster = ClusterClient(address)
        try:
            return await work(cluster)
        finally:
            await cluster.close()

    return asyncio.run(connected())


def after_each_metadata_read(*actions):
    """A progress display that runs the next action whenever a copy has fixed its ends."""
    remaining = list(actions)

    def progress(step):
        if step == "copying" and remaining:
            remaining.pop(0)()
        return lambda done, total: None

    return progress


def served(folder):
    with EmbeddedBroker(data_dir=folder) as broker:
        return {each.key: each.value for each in broker.read("t")}


def back_up_and_restore(address, folder, *actions):
    file, progress = str(folder / "backup"), after_each_metadata_read(*actions)
    run(address, lambda cluster: copies.back_up(cluster, None, file, progress))
    asyncio.run(copies.restore(file, str(folder / "new"), 1, after_each_metadata_read()))
    return served(folder / "new")


def imported(topic, folder, *actions):
    place = str(folder / "new"), 1, after_each_metadata_read(*actions)
    run(topic.node.address, lambda cluster: copies.import_cluster(cluster, None, *place))
    return served(folder / "new")


def warnings_in(caplog):
    return [
        each.getMessage() for each in caplog.records if each.name.startswith("kbroker.transfer")
    ]


def test_a_backup_keeps_its_cut_and_compaction_goes_on_afterwards(topic, tmp_path, caplog):
    restored = back_up_and_restore(topic.node.address, tmp_path, lambda: update(topic, b"later"))
    assert (restored, warnings_in(caplog)) == (dict.fromkeys(KEYS, b"cut"), [])
    topic.compact()
    assert topic.pairs() == [(key, b"later") for key in KEYS]


def test_a_pass_that_is_already_running_takes_nothing_from_the_cut(topic, tmp_path, caplog):
    topic.put_segment((b"a", b"newer"))
    running = topic.compacting(held_at=2)
    assert running.__enter__()

    def write_and_let_it_finish():
        topic.put_segment(*((key, b"later") for key in KEYS))
        running.__exit__(None, None, None)
        assert (b"a", b"cut") not in topic.pairs()

    restored = back_up_and_restore(topic.node.address, tmp_path, write_and_let_it_finish)
    assert (restored, warnings_in(caplog)) == ({b"a": b"newer", b"b": b"cut", b"c": b"cut"}, [])


def test_a_backup_whose_end_is_stale_starts_again(topic, tmp_path, monkeypatch):
    """A deposed leader may still answer ListOffsets, after its successor has compacted."""
    current_ends = offsets.ends
    stale = [run(topic.node.address, lambda cluster: current_ends(cluster, [("t", 0)]))]
    update(topic, b"later")

    async def ends(cluster, keys, **options):
        return stale.pop() if stale else await current_ends(cluster, keys, **options)

    monkeypatch.setattr(offsets, "ends", ends)
    assert back_up_and_restore(topic.node.address, tmp_path) == dict.fromkeys(KEYS, b"later")


def test_a_backup_whose_lease_lapses_starts_again(topic, tmp_path, caplog):
    def lapse():
        topic.advance(61_000)
        update(topic, b"second cut")

    actions = lapse, lambda: update(topic, b"later")
    assert back_up_and_restore(topic.node.address, tmp_path, *actions) == dict.fromkeys(
        KEYS, b"second cut"
    )
    assert [each[-23:] for each in warnings_in(caplog)] == ["the backup starts again"]


def test_a_backup_that_keeps_losing_its_hold_reads_on(topic, tmp_path, caplog):
    def lapse():
        topic.advance(61_000)
        update(topic, b"later")

    restored = back_up_and_restore(topic.node.address, tmp_path, *[lapse] * 3)
    assert restored == dict.fromkeys(KEYS, b"later")
    assert "t-0 was copied up to offset 15 instead of 12" in warnings_in(caplog)[-1]


def test_a_topic_that_becomes_compacted_during_a_backup_loses_no_key(topic, tmp_path):
    topic.configure({"cleanup.policy": "delete"})

    def begin_compacting():
        topic.configure({"cleanup.policy": "compact"})
        update(topic, b"later")

    restored = back_up_and_restore(topic.node.address, tmp_path, begin_compacting)
    assert restored == dict.fromkeys(KEYS, b"later")


@pytest.fixture
def without_holds(monkeypatch):
    """The broker offers the APIs of 0.1.0."""
    older = tuple(api for api in OWN if api.key <= Api.DESCRIBE_QUEUES.key)
    monkeypatch.setattr("kbroker.api.router.OWN", older)


@pytest.mark.usefixtures("without_holds")
def test_without_a_hold_a_backup_reads_on_and_warns(topic, tmp_path, caplog):
    restored = back_up_and_restore(topic.node.address, tmp_path, lambda: update(topic, b"later"))
    assert restored == dict.fromkeys(KEYS, b"later")
    [warning] = warnings_in(caplog)
    assert "t-0 was copied up to offset 9 instead of 6" in warning


@pytest.mark.usefixtures("without_holds")
def test_without_a_hold_a_copy_that_outlasts_tombstones_warns(topic, tmp_path, caplog):
    topic.configure({"delete.retention.ms": 0})
    back_up_and_restore(topic.node.address, tmp_path)
    [warning] = warnings_in(caplog)
    assert "may show deleted or aborted records" in warning


@pytest.mark.usefixtures("without_holds")
def test_without_a_hold_an_import_reads_on_and_can_be_run_again(topic, tmp_path):
    assert imported(topic, tmp_path, lambda: update(topic, b"later")) == dict.fromkeys(
        KEYS, b"later"
    )
    update(topic, b"last")
    assert imported(topic, tmp_path) == dict.fromkeys(KEYS, b"last")


def test_an_import_from_kbroker_keeps_its_cut(topic, tmp_path, caplog):
    assert imported(topic, tmp_path, lambda: update(topic, b"later")) == dict.fromkeys(KEYS, b"cut")
    assert warnings_in(caplog) == []


def test_a_rerun_that_may_have_missed_a_tombstone_warns(topic, tmp_path, caplog):
    topic.configure({"delete.retention.ms": 0})
    imported(topic, tmp_path)
    assert warnings_in(caplog) == []
    for pair in (b"a", None), (b"b", b"later"):
        topic.put_segment(pair)
        topic.compact()
    assert b"a" in imported(topic, tmp_path).keys() - dict(topic.pairs()).keys()
    [warning] = warnings_in(caplog)
    assert "may show deleted or aborted records" in warning


EAGER = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "max.compaction.lag.ms": 1}


@pytest.mark.parametrize(
    ("event", "expected"), [("handover", b"cut"), ("kill", b"cut"), ("restart", b"later")]
)
def test_a_backup_has_every_key_across_a_change_of_leader(tmp_path, event, expected):
    with Replicated(tmp_path, 3, {"durability": "os", "log.cleaner.backoff.ms": 10}) as cluster:

        def write(topic, value):
            for key in KEYS:
                cluster.produce(topic, value, key=key)

        def await_compaction(topic):
            def is_compacted():
                cluster.advance_clock(0.1)
                return len(cluster.read(topic)) == len(KEYS)

            wait_until(is_compacted)

        def change_leader_and_write():
            if event == "restart":
                cluster.stop_node(2)
                cluster.start_node(2)
            if event != "kill":
                cluster.move_leader("t", 0, 2)
            if event != "handover":  # As a follower, it would go on serving the backup.
                cluster.kill_node(1)
            write("t", b"later")
            if event == "restart":
                await_compaction("t")
            for value in b"1", b"2":  # The cleaners have had their turn when these are compacted.
                cluster.create_topic(name := f"unheld{value.decode()}", 1, EAGER)
                write(name, b"old")
                write(name, b"new")
                await_compaction(name)

        cluster.create(configs=EAGER)
        write("t", b"old")
        write("t", b"cut")
        await_compaction("t")
        restored = back_up_and_restore(cluster.address_of(3), tmp_path, change_leader_and_write)
    assert restored == dict.fromkeys(KEYS, expected)


@pytest.mark.parametrize("last", [None, 3], ids=["consume", "consume --last"])
def test_a_reader_goes_on_to_what_replaced_its_records(topic, last):
    async def read(cluster):
        ends = await offsets.ends(cluster, [("t", 0)], committed=True)
        update(topic, b"later")
        if last:
            found = await last_messages(cluster, ends, last, committed=True)
            assert ends == {("t", 0): 9}  # From there, --follow repeats nothing.
            return found
        return [each async for each in Consumer(cluster, {("t", 0): 0}, ends)]

    found = run(topic.node.address, read)
    assert [(each.key, each.value) for each in found] == [(key, b"later") for key in KEYS]


def test_a_reader_that_meets_no_gap_keeps_its_end(topic):
    async def read(cluster):
        topic.put((b"a", b"later"))
        return [each.value async for each in Consumer(cluster, {("t", 0): 3}, {("t", 0): 6})]

    assert run(topic.node.address, read) == [b"cut"] * 3


def test_a_reader_that_cannot_catch_up_with_compaction_says_so(topic, monkeypatch):
    monkeypatch.setattr("kbroker.client.read_end.MAX_ROUNDS", 3)

    async def read(cluster):
        reader = Consumer(cluster, {("t", 0): 0}, {("t", 0): 6})
        for _ in range(10):
            update(topic, b"replaced")
            update(topic, b"later")
            topic.put((b"a", b"unread"))
            list(await reader.poll())

    with pytest.raises(ClientError, match="compacted faster than it is read"):
        run(topic.node.address, read)


def test_the_newest_records_include_what_replaced_them_meanwhile(topic, monkeypatch):
    read_ends = offsets.ends

    async def read_ends_and_update(*arguments, **options):
        ends = await read_ends(*arguments, **options)
        update(topic, b"later")
        return ends

    monkeypatch.setattr(offsets, "ends", read_ends_and_update)
    query = finding.SearchQuery(newest=True, limit=3)
    found = run(topic.node.address, lambda cluster: finding.find(cluster, "t", query))
    assert [(each.key, each.value) for each in found.messages] == [(k, b"later") for k in KEYS]


def test_a_search_finds_the_record_that_replaced_its_key_during_a_pause(topic, monkeypatch):
    topic.put_segment((b"wanted", b"cut"))
    updates = [lambda: topic.put_segment((b"wanted", b"later")), topic.compact]

    class UpdatingPacer:
        is_due = True

        async def breathe(self):
            while updates:
                await asyncio.to_thread(updates.pop(0))

    monkeypatch.setattr(log_search, "Pacer", UpdatingPacer)
    query = finding.SearchQuery(key=b"wanted")
    found = run(topic.node.address, lambda cluster: finding.find(cluster, "t", query))
    assert [each.value for each in found.messages] == [b"later"]
