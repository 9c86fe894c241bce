"""Each check passes a good history, and names the fault that is planted in it."""

import asyncio
import socket
from math import inf

import pytest

from kbroker.config.listeners import Address
from kbroker.extensions.channels.state import ChannelPosition
from tests.history.checker import transactions_of
from tests.simulation import checks
from tests.simulation.checks import ACCEPT, REJECT, RELEASE, Commit, Delivery, Takeover
from tests.simulation.client import NAME_HEADER, Entry, Log, StrictConnection

OLD, NEW = Entry(0, b"a", b"old"), Entry(1, b"a", b"new")
DOOMED = Entry(2, b"b", b"doomed")
TOMBSTONE = Entry(3, b"b", None, headers=((NAME_HEADER, b"tombstone"),))
ABORTED, IN_DOUBT = Entry(4, b"a", b"aborted"), Entry(5, b"a", b"in-doubt")


def assert_faults(faults, expected):
    faults = list(faults)
    assert bool(faults) == bool(expected), faults
    assert not expected or any(expected in each for each in faults), faults


def writes():
    events = []
    transactions = {ABORTED: "first", IN_DOUBT: "second"}
    for each in OLD, NEW, DOOMED, TOMBSTONE, ABORTED, IN_DOUBT:
        record = {"value": each.name, "topic": "t", "partition": 0}
        content = {"key": each.key, "is_tombstone": each.value is None}
        events.append({"kind": "sent", "transaction": transactions.get(each), **record, **content})
        events.append({"kind": "acknowledged", "offset": each.offset, **record})
    events.append({"kind": "aborted", "transaction": "first"})
    events.append({"kind": "commit_asked", "transaction": "second"})
    return {"producer": events}


def test_a_fault_fails_the_run():
    checks.require_none("topic", [])
    with pytest.raises(AssertionError, match="topic has 1 faults:\n  lost"):
        checks.require_none("topic", ["lost"])


@pytest.mark.parametrize(
    ("other", "is_compacted", "expected"),
    [
        (Log(0, 4, [OLD, NEW, DOOMED, TOMBSTONE]), False, None),
        (Log(2, 4, [DOOMED, TOMBSTONE]), False, None),
        (Log(0, 4, [NEW, DOOMED, TOMBSTONE]), False, "at offset 0"),
        (Log(0, 4, [OLD, NEW._replace(value=b"other"), DOOMED, TOMBSTONE]), False, "at offset 1"),
        (Log(0, 4, [NEW]), True, None),
        (Log(0, 4, [NEW, DOOMED]), True, "at offset 2"),
        (Log(0, 4, [OLD]), True, "at offset 1"),
    ],
)
def test_replicas_must_give_one_answer(other, is_compacted, expected):
    logs = {1: Log(0, 4, [OLD, NEW, DOOMED, TOMBSTONE]), 2: other}
    assert_faults(checks.replica_faults(logs, is_compacted, deletes=True), expected)


def test_a_replica_that_starts_at_its_end_hides_no_difference_between_the_others():
    logs = {1: Log(2, 2, []), 2: Log(0, 2, [OLD, NEW]), 3: Log(0, 2, [OLD])}
    assert_faults(checks.replica_faults(logs, False, deletes=True), "at offset 1, node 2")


@pytest.mark.parametrize(("deletes", "expected"), [(True, None), (False, "node 2 starts at 2")])
def test_a_log_starts_at_zero_unless_something_deletes(deletes, expected):
    logs = {1: Log(0, 2, [OLD, NEW]), 2: Log(2, 2, [])}
    assert_faults(checks.replica_faults(logs, False, deletes), expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (bytes([0, 0, 0, 1, 0]), "sends a bad reply"),
        (bytes([0, 0, 0, 14, 0, 0, 0, 9]) + bytes(10), "sends a bad reply"),
        (b"\xff" * 4, "too large"),
    ],
)
def test_a_bad_reply_is_not_taken_for_a_lost_connection(reply, expected):
    async def connect(link):
        await StrictConnection.open(Address("node", 9092), "client", link=link)

    ours, theirs = socket.socketpair()
    with ours, theirs, pytest.raises(AssertionError, match=expected):
        theirs.sendall(reply)
        asyncio.run(connect(ours))


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([OLD, NEW, DOOMED, TOMBSTONE], None),
        ([NEW], None),
        ([IN_DOUBT], None),
        ([OLD], "b'a' shows old"),
        ([], "b'a' shows None"),
        ([NEW, DOOMED], "b'b' shows doomed"),
        ([NEW, ABORTED, IN_DOUBT], "was aborted, but is seen"),
        ([NEW, NEW._replace(offset=9)], "new is at 9"),
    ],
)
def test_compaction_keeps_the_last_write_of_each_key(entries, expected):
    assert_faults(checks.compaction_faults(writes(), entries), expected)


def test_only_records_below_the_start_are_excused():
    (events,) = checks.without_deleted(writes(), {("t", 0): 4}).values()
    assert {each["value"] for each in events if "value" in each} == {"aborted", "in-doubt"}


@pytest.mark.parametrize(
    ("takeover", "expected"),
    [
        (Takeover(0, "bob", 2, 10, 5), None),
        (Takeover(0, "bob", 2, 10, 3), None),  # A late copy of a retried commit.
        (Takeover(0, "bob", 2, 10, 7), None),  # Its outcome is unknown.
        (Takeover(0, "bob", 2, 10, 1), "missed"),
        (Takeover(0, "bob", 2, 10, -1), "missed"),
        (Takeover(0, "bob", 2, 10, 99), "nobody committed"),
        (Takeover(0, "bob", 1, 10, 5), "shares its partition with ann"),
        (Takeover(0, "eve", 3, 20, 11), None),
        (Takeover(0, "eve", 3, 20, 7), "missed"),  # The coordinator took a fenced member's commit.
    ],
)
def test_a_new_owner_finds_the_last_commit(takeover, expected):
    commits = [
        Commit(0, "ann", 1, 1, 2, may_repeat=False),
        Commit(0, "ann", 1, 3, 4, may_repeat=True),
        Commit(0, "ann", 1, 5, 6, may_repeat=False),
        Commit(0, "ann", 1, 7),
        Commit(0, "bob", 2, 11, 12, may_repeat=False),
    ]
    assert_faults(checks.group_faults(commits, [Takeover(0, "ann", 1, 0, -1), takeover]), expected)


@pytest.mark.parametrize(
    ("answers", "letters", "expected"),
    [
        ([(RELEASE, 1), (ACCEPT, 3)], [], None),
        ([(ACCEPT, inf), (ACCEPT, 3)], [], None),
        ([(REJECT, 1)], [(0, b"old"), (0, b"old")], None),
        ([(RELEASE, 1)], [], "neither accepted nor"),
        ([(ACCEPT, inf), (REJECT, 3)], [], "has no dead letter"),
        ([(REJECT, 1)], [(0, b"other")], "has b'other'"),
        ([(ACCEPT, 1), (ACCEPT, 3)], [], "settled twice"),
        ([(ACCEPT, 1), (None, inf)], [], "delivered again"),
    ],
)
def test_a_share_group_settles_each_record_once(answers, letters, expected):
    deliveries = [Delivery(0, 1, 2 * number, *each) for number, each in enumerate(answers)]
    assert_faults(checks.share_faults([OLD], deliveries, letters), expected)


@pytest.mark.parametrize(
    ("delivered", "expected"),
    [
        ([(b"a", 1500)], None),
        ([(b"a", 1499)], "1 ms early"),
        ([], "delivered 0 times"),
        ([(b"a", 1500), (b"a", 1600)], "delivered 2 times"),
        ([(b"a", 1500), (b"aborted", 1600)], "never committed"),
    ],
)
def test_a_delayed_record_is_delivered_once_when_due(delivered, expected):
    waiting = [Entry(0, None, b"a", 1000, ((checks.DELAY_HEADER, b"500"),))]
    entries = [Entry(offset, None, *each) for offset, each in enumerate(delivered)]
    assert_faults(checks.delay_faults(waiting, entries), expected)


def test_a_backup_must_not_lose_a_value_to_a_later_one():
    histories = checks.as_backed_up(writes(), ("t", 0), 1, set(), False)
    assert_faults(checks.compaction_faults(histories, [OLD]), None)
    assert_faults(checks.compaction_faults(histories, []), "shows None")


@pytest.mark.parametrize(
    ("end", "asked", "is_settled", "expected"),
    [
        (9, {"first", "second"}, True, ["committed", "committed"]),
        (9, {"first", "second"}, False, ["committed", "unknown"]),
        (9, {"first"}, False, ["committed", "aborted"]),
        (4, {"first", "second"}, False, ["committed", "aborted"]),
        (3, {"first", "second"}, False, ["unknown"]),
        (1, {"first", "second"}, False, ["aborted"]),
    ],
)
def test_a_backup_aborts_what_was_open_and_keeps_what_had_ended(end, asked, is_settled, expected):
    events = []
    for name, offsets in {"first": (0, 1), "second": (3, 4)}.items():
        for offset in offsets:
            record = {"value": f"producer-{offset}", "topic": "t", "partition": 0}
            events.append({"kind": "sent", "transaction": name, **record})
            events.append({"kind": "acknowledged", "offset": offset, **record})
        events += [{"kind": kind, "transaction": name} for kind in ("commit_asked", "committed")]
    histories = checks.as_backed_up({"producer": events}, ("t", 0), end, asked, is_settled)
    assert [each.outcome for each in transactions_of(histories).values()] == expected


@pytest.mark.parametrize(
    ("offset", "expected"), [(3, None), (7, None), (5, "is at 5"), (9, "is at 9 of 7")]
)
def test_a_restored_group_skips_nothing(offset, expected):
    assert_faults(checks.restored_offset_faults({0: offset}, {0: [3, 9]}, {0: 7}), expected)


@pytest.mark.parametrize(
    ("latest", "history", "expected"),
    [
        ((2, "epoch"), ["a", "b"], None),
        ((3, "epoch"), ["b", "unknown"], None),
        ((1, "epoch"), ["a"], "b was confirmed at 2, which has None"),
        ((2, "epoch"), ["b", "a"], "a was confirmed at 1, which has b"),
        ((3, "epoch"), ["a", "b", "b"], "2 times"),
        ((2, "other"), ["a", "b"], "begun again"),
    ],
)
def test_a_channel_keeps_each_publication_at_its_position(latest, history, expected):
    told = {"a": ChannelPosition(1, "epoch"), "b": ChannelPosition(2, "epoch"), "unknown": None}
    view = ChannelPosition(*latest), history
    assert_faults(checks.channel_faults(told, {1: view, 2: view}), expected)
    assert_faults(checks.channel_faults(told, {1: view, 2: (view[0], [])}), "and node 2 has")
