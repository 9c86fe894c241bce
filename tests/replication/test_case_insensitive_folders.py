"""Topics whose names differ only in case, on a file system that ignores it."""

import asyncio
import shutil
from itertools import cycle

import pytest

from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.metadata_version import LATEST
from kbroker.log.data_directory import DataDirectory
from kbroker.log.topic_id_file import write_topic_id
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.folder_chooser import FolderChooser
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.system.disk import Disk
from kbroker.testing import EmbeddedBroker, EmbeddedCluster, host
from kbroker.transfer import copies, destination
from tests.support import requests
from tests.support.case_insensitive_disk import CaseInsensitiveDisk
from tests.support.commands import Commands
from tests.support.node import RunningNode

NAMES = "orders", "Orders", "ORDERS"


@pytest.fixture
def mac(tmp_path):
    return RunningNode(tmp_path / "data", disk=CaseInsensitiveDisk())


def create(node, *names):
    return [requests.create_topic(node.connect(), name) for name in names]


def write(node, *names):
    """Each topic gets its own name as a record."""
    for name in names:
        batch = build_batch([Record(None, name.encode())])
        assert not requests.produce(node.connect(), name, batch).error_code


def delete(node, name):
    (deleted,) = node.connect().call(DeleteTopicsRequest([TopicToDelete(name)])).responses
    assert not deleted.error_code


def values(node, name):
    return [record.value.decode() for record in requests.read_all(node.connect(), name)]


def assert_each_has_its_own(node, names, count=1):
    assert [values(node, name) for name in names] == [[name] * count for name in names]


def folders(node):
    return sorted(each.name for each in node.data_dir.glob("*-0"))


@pytest.mark.parametrize("names", [NAMES, NAMES[::-1], ("x" * 248 + "y", "x" * 248 + "Y")])
@pytest.mark.parametrize("first_is_written", [False, True])
def test_each_spelling_keeps_its_records(mac, names, first_is_written, caplog):
    with mac:
        create(mac, names[0])
        write(mac, *names[:first_is_written])
        create(mac, *names[1:])
        write(mac, *reversed(names[first_is_written:]))
        assert_each_has_its_own(mac, names)
        mac.restart()
        write(mac, *names)
        assert_each_has_its_own(mac, names, 2)
    assert f"{names[0]}-0" in folders(mac)
    assert not caplog.records


def test_topics_that_are_empty_at_a_restart_stay_apart(mac):
    with mac:
        create(mac, *NAMES)
        mac.restart()
        write(mac, *NAMES)
        mac.restart()
        assert_each_has_its_own(mac, NAMES)


def test_topics_that_are_made_at_first_use_stay_apart(monkeypatch):
    monkeypatch.setattr(host, "ScratchDisk", CaseInsensitiveDisk)
    with EmbeddedBroker() as broker:
        for name in NAMES:
            broker.produce(name, name)
        broker.restart()
        assert [[m.value.decode() for m in broker.read(n)] for n in NAMES] == [[n] for n in NAMES]


@pytest.mark.parametrize("deleted", NAMES[:2])
def test_deleting_one_spares_the_other(mac, deleted):
    (kept,) = set(NAMES[:2]) - {deleted}
    with mac:
        create(mac, *NAMES[:2])
        write(mac, *NAMES[:2])
        delete(mac, deleted)
        mac.restart()
        assert values(mac, kept) == [kept]
        assert len(folders(mac)) == 1
        create(mac, deleted)
        write(mac, deleted)
        mac.restart()
        assert_each_has_its_own(mac, NAMES[:2])


def test_another_spelling_right_after_a_deletion_gets_the_plain_name(mac):
    with mac:
        create(mac, "orders")
        write(mac, "orders")
        delete(mac, "orders")
        create(mac, "Orders")
        write(mac, "Orders")
        mac.restart()
        assert values(mac, "Orders") == ["Orders"]
    assert folders(mac) == ["Orders-0"]


def test_a_folder_without_its_id_stays_with_the_topic_that_made_it(mac):
    with mac:
        create(mac, *NAMES[:2])
        write(mac, "orders")
    (mac.data_dir / "orders-0" / "partition.metadata").unlink()
    with mac:
        assert [values(mac, name) for name in NAMES[:2]] == [["orders"], []]


def test_a_folder_that_two_topics_have_shared_goes_to_the_one_whose_id_it_has(mac, caplog):
    """As 0.1.0 left it: `orders` made the folder, and `Orders` then wrote over its content."""
    with RunningNode(mac.data_dir) as node:
        _, second_id = create(node, *NAMES[:2])
        write(node, "Orders")
    (mac.data_dir / "Orders-0").rename(mac.data_dir / "orders-0")
    write_topic_id(Disk(), str(mac.data_dir / "orders-0"), second_id)
    with mac:
        assert "topics orders and Orders have shared" in caplog.text
        write(mac, "orders")
        mac.restart()
        assert_each_has_its_own(mac, NAMES[:2])
    assert not list(mac.data_dir.glob("*.stray"))


def test_where_case_counts_both_have_plain_names(tmp_path):
    with RunningNode(tmp_path) as node:
        create(node, *NAMES)
        write(node, *NAMES)
        assert_each_has_its_own(node, NAMES)
    assert folders(node) == ["ORDERS-0", "Orders-0", "orders-0"]


def test_the_directory_opens_where_case_counts_and_its_metadata_can_be_rebuilt(mac):
    with mac:
        create(mac, *NAMES)
        write(mac, *NAMES)
    shutil.rmtree(mac.data_dir / "metadata")
    Commands()("metadata", "rebuild", "--data-dir", mac.data_dir)
    with RunningNode(mac.data_dir) as node:
        topics = node.connect().call(MetadataRequest(None)).topics
        assert {each.name for each in topics} == set(NAMES)
        assert_each_has_its_own(node, NAMES)


def test_a_cluster_may_mix_file_systems(tmp_path, monkeypatch):
    kinds = cycle([Disk, Disk, CaseInsensitiveDisk, Disk])  # The metadata's, then each node's.
    monkeypatch.setattr(host, "Disk", lambda: next(kinds)())
    with EmbeddedCluster(3, data_dir=tmp_path, topics=NAMES) as cluster:
        for name in NAMES:
            cluster.produce(name, name)
        cluster.restart()
        for name in NAMES:
            cluster.move_leader(name, 0, 2)
            assert [each.value.decode() for each in cluster.read(name, 1)] == [name]
        cluster.wait_for_in_sync()
    assert len({each.name.lower() for each in (tmp_path / "node2").glob("*-0")}) == len(NAMES)


@pytest.mark.parametrize("kind", ["restore", "import"])
def test_a_copy_keeps_them_apart(mac, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(destination, "Disk", CaseInsensitiveDisk)
    file, folder = str(tmp_path / "backup"), str(mac.data_dir)

    def progress(_):
        return lambda *_: None

    async def copy(address):
        cluster = ClusterClient(address, "test")
        if kind == "import":
            await copies.import_cluster(cluster, None, folder, 1, progress)
        else:
            await copies.back_up(cluster, None, file, progress)
            await copies.restore(file, folder, 1, progress)
        await cluster.close()

    with RunningNode(tmp_path / "source") as source:
        create(source, *NAMES)
        write(source, *NAMES)
        asyncio.run(copy(source.address))
    with mac:
        assert_each_has_its_own(mac, NAMES)


@pytest.mark.parametrize("names", [NAMES[:2], NAMES[1::-1], NAMES[1:]])
def test_workers_that_each_know_one_spelling_choose_different_folders(mac, names):
    """One worker has yet to hear that its topic is deleted, and another has the next already."""
    with mac:
        chosen = set()
        for name in names:
            image = MetadataImage()
            image.workers, image.metadata_version = [1, 2], LATEST
            chooser = FolderChooser(DataDirectory(mac.disk, mac.data_dir), mac.disk, image)
            chooser.open()
            chosen.add(chooser.choose(TopicImage(name.encode(), name, {}), 0).lower())
    assert len(chosen) == len(names)


def test_until_an_upgrade_is_finalised_workers_use_the_names_that_0_1_0_finds(mac):
    with mac:
        image = MetadataImage()
        image.workers = [1, 2]
        chooser = FolderChooser(DataDirectory(mac.disk, mac.data_dir), mac.disk, image)
        chooser.open()
        first, namesake = (chooser.choose(TopicImage(n.encode(), n, {}), 0) for n in NAMES[1:])
    assert first == str(mac.data_dir / "Orders-0")
    assert namesake.lower() != first.lower()
