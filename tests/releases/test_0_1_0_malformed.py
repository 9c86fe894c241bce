"""A data directory in which 0.1.0 had acknowledged malformed batches when it was killed. It may
never be made anew.

Past the recovery point of `t-0` lie five of them, each followed by a good batch: gzip whose header
says 1 record and whose body has 3, bytes that do not decompress, a key longer than its record,
offset deltas out of step, and a wrong maximum timestamp.
"""

import shutil
from pathlib import Path

import pytest

from kbroker.protocol.batch import split_batches
from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.cluster import Replicated
from tests.support.commands import Commands
from tests.support.node import RunningNode
from tests.support.replica_files import batches_in
from tests.support.waiting import wait_until

ARCHIVE = Path(__file__).with_name("0.1.0-malformed.tar.gz")
BASE_OFFSETS, END_OFFSET = [0, 1, 2, 3, 5, 6, 7, 8, 11, 12, 15], 16


@pytest.fixture
def data(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return tmp_path / "data"


@pytest.fixture
def stored(data):
    assert [each.stem for each in data.glob("t-0/*.snapshot")] == [f"{1:020d}"]
    return b"".join(batches_in(data / "t-0"))


def assert_serves(data_dir, stored):
    with RunningNode(data_dir) as node:
        fetched = requests.fetch(node.connect(), "t", 0)
    assert (fetched.high_watermark, bytes(fetched.records)) == (END_OFFSET, stored)


def test_it_opens_whole_and_knows_the_producer_behind_them(data, stored):
    assert [header.base_offset for header, _ in split_batches(stored)] == BASE_OFFSETS
    assert_serves(data, stored)
    resent = build_batch(
        [Record(None, b"good-4")], producer_id=7, producer_epoch=0, base_sequence=4
    )
    with RunningNode(data) as node:
        assert requests.produce(node.connect(), "t", resent).base_offset == 15


def test_a_follower_copies_it_byte_for_byte(data, stored, tmp_path):
    with Replicated(tmp_path / "cluster", 2, {"min.insync.replicas": 1}) as cluster:
        cluster.create([1], {"retention.ms": -1})
        cluster.stop_node(1)
        folder = cluster.data_dir(1) / "t-0"
        shutil.copytree(data / "t-0", folder, ignore=shutil.ignore_patterns("partition.metadata"))
        cluster.start_node(1)
        wait_until(lambda: cluster.leader("t") == 1)
        assert not cluster.move([1, 2])
        wait_until(lambda: sorted(cluster.in_sync("t")) == [1, 2])
        assert b"".join(batches_in(cluster.data_dir(2) / "t-0")) == stored


def test_backup_restore_and_import_carry_it(data, stored, tmp_path):
    with RunningNode(data) as node:
        Commands(node.address)("backup", tmp_path / "file")
        Commands(node.address)("import-kafka", "--data-dir", tmp_path / "imported")
    Commands()("restore", tmp_path / "file", "--data-dir", tmp_path / "restored")
    assert_serves(tmp_path / "restored", stored)
    assert_serves(tmp_path / "imported", stored)
