"""A data directory after a power cut, with records that only its journal has. It may never be
made anew.

The files of `t` are lost, and a barrier voids the entry of an earlier topic of that name. The
segment of `u` has its first batch, and lacks the second.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import groups, requests
from tests.support.clock import FakeClock
from tests.support.commands import Commands
from tests.support.node import RunningNode
from tests.support.transactional import committed_values

kbroker = Commands()


@pytest.fixture
def data(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-3.tar.gz"), tmp_path)
    assert not any(tmp_path.glob("data/t-0/*"))
    return tmp_path / "data"


def assert_is_whole(data):
    with RunningNode(data, clock=FakeClock()) as node:
        wire = node.connect()
        assert committed_values(wire) == [b"plain", b"committed"]
        assert [each.value[:4] for each in requests.read_all(wire, "u")] == [b"LLLL", b"tail"]
        assert groups.committed(wire, "g", "t").committed_offset == 1


def assert_has_no_journal(data):
    assert json.loads((data / "kbroker.json").read_text())["format"] == 1
    assert not (data / "journal").exists()


def test_it_opens_whole(data):
    assert_is_whole(data)
    assert_has_no_journal(data)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("log verify", "5 partitions: no damage"),
        ("log repair", "Repaired 0 places"),
        ("log dump --records", "committed"),
        ("metadata show --data-dir", "topics"),
    ],
)
def test_an_offline_tool_replays_the_journal_first(data, command, words):
    assert words in kbroker(*command.split(), data)
    assert_has_no_journal(data)
    assert_is_whole(data)


def test_a_tool_that_is_given_one_partition_replays_it_too(data):
    assert "tail" in kbroker("log", "dump", "--records", data / "u-0")


def test_a_restore_replays_the_journal_first(data, tmp_path):
    with RunningNode(tmp_path / "other") as node:
        wire = node.connect()
        requests.create_topic(wire, "t")
        Commands(node.address)("backup", tmp_path / "file")
    assert "holds data" in kbroker.error("restore", tmp_path / "file", "--data-dir", data)
    assert_has_no_journal(data)
    assert_is_whole(data)


def test_a_tool_refuses_a_journal_that_it_cannot_replay(data):
    (data / "journal" / "1.barriers").write_bytes(b"damaged")
    assert "1.barriers is damaged" in kbroker.error("log", "verify", data)
    assert any(data.glob("journal/*.journal"))
