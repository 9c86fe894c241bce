"""Where a command connects, shifting offsets, and `kbroker groups` on share groups."""

import json
from argparse import Namespace

import pytest

from kbroker.cli.main import main
from kbroker.cli.options import resolve_bootstrap
from kbroker.client.groups import MemberDescription
from kbroker.client.lag import Lag
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.views.lag_diagnosis import progress_reasons
from tests.support.sharing import ACCEPT, EXACT, FROM_THE_START, WireShareConsumer
from tests.support.wire import Wire

pytestmark = pytest.mark.kafka_broker({"offsets.topic.num.partitions": 1}, topics={"t": 1})


@pytest.fixture
def groups(kafka_broker, capsys):
    """Returns the output, or the complaint if the exit code is as expected."""

    def run(*arguments, code=0):
        assert main(["groups", *map(str, arguments), "-b", kafka_broker.bootstrap_servers]) == code
        out, error = capsys.readouterr()
        return error if code else json.loads(out) if "--json" in arguments else out

    return run


@pytest.mark.parametrize(
    ("flag", "variable", "in_file", "target", "note"),
    [
        ("a:1", "b:1", "c:1", "a:1", ""),
        (None, "b:1", "c:1", "b:1", "kbroker: using b:1 from $KBROKER_BOOTSTRAP, not from f\n"),
        (None, "b:1", "b:1", "b:1", ""),
        (None, "", "c:1 ", "c:1", "kbroker: using c:1 from bootstrap.servers in f\n"),
        (None, "", "localhost:9092", "localhost:9092", ""),
        (None, "", "", "localhost:9092", ""),
    ],
)
def test_precedence_of_addresses(monkeypatch, capsys, flag, variable, in_file, target, note):
    monkeypatch.setenv("KBROKER_BOOTSTRAP", variable)
    options = Namespace(bootstrap=flag, command_config="f")
    resolve_bootstrap(options, {"bootstrap.servers": in_file})
    assert (options.bootstrap, capsys.readouterr().err) == (target, note)


def test_each_way_to_name_the_broker(kafka_broker, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("KBROKER_BOOTSTRAP", raising=False)
    address, file = kafka_broker.bootstrap_servers, tmp_path / "client.properties"
    file.write_text(f"bootstrap.servers={address}\n")
    for flag in ["--bootstrap-server", address], ["-b", address], ["--command-config", str(file)]:
        assert main(["ping", *flag]) == main(["queues", *flag, "list"]) == 0
        assert address in capsys.readouterr().out


def test_a_shift_starts_at_the_commit_and_stays_within_the_log(kafka_broker, groups):
    kafka_broker.produce("t", *range(10))
    assert "no offset in t-0" in groups("reset", "g", "--topic", "t", "--shift-by", 1, code=1)
    groups("reset", "g", "--topic", "t", "--to-offset", 5, "--execute")
    for shift, offset in (-2, 3), (0, 3), ("+4", 7), (99, 10), (-99, 0):
        groups("reset", "g", "--shift-by", shift, "--execute")
        assert groups("describe", "g", "--json")["partitions"][0]["committed"] == offset


def test_a_share_group_is_listed_described_explained_and_reset(kafka_broker, groups):
    kafka_broker.alter_group("g", FROM_THE_START)
    kafka_broker.produce("t", *range(10))
    with Wire(kafka_broker.bootstrap_servers) as wire:
        topic_id = wire.call(MetadataRequest([WantedTopic(name="t")])).topics[0].topic_id
        ann = WireShareConsumer(wire, "g", "ann", "t", topic_id).enter()
        (unread,) = groups("describe", "g", "--json")["partitions"]
        assert (unread["committed"], unread["lag"]) == (None, 10)
        assert ann.take(6, **EXACT) == [(0, 5, 1)]
        assert not ann.settle((0, 1, ACCEPT), (3, 3, ACCEPT))
        assert groups("list", "--json") == [
            {"group": "g", "state": "Stable", "members": 1, "lag": 7, "topics": ["t"]}
        ]
        table = [line.split()[:5] for line in groups("describe", "g").splitlines()[2:]]
        assert table == [["TOPIC", "PARTITION", "START", "END", "LAG"], ["t", "0", "2", "10", "7"]]
        why = groups("why", "g", "--watch", "1ms")
        assert "hold 3 of the records" in why
        assert "first unsettled record is 0:2 of t" in why
        with pytest.raises(TimeoutError, match="lags in t-0"):
            kafka_broker.wait_for_zero_lag("g", timeout=0)
        assert "has members" in groups("reset", "g", "--to-latest", "--execute", code=1)
        ann.leave()
    assert "It has no members" in groups("why", "g")
    (moved,) = groups("reset", "g", "--shift-by", 6, "--execute", "--json")["partitions"]
    assert (moved["old"], moved["new"], groups("list", "--json")[0]["lag"]) == (2, 8, 2)
    groups("reset", "g", "--to-latest", "--execute")
    kafka_broker.wait_for_zero_lag("g")


def test_a_share_group_that_settles_past_its_start_is_not_stuck():
    ann = MemberDescription("ann", "ann", "127.0.0.1", [("t", 0)])
    earlier, later = Lag("t", 0, 2, 100, 90, ann), Lag("t", 0, 2, 100, 40, ann)
    assert [each.cause for each in progress_reasons([earlier], [later], 1, True)] == ["catching_up"]
