import shutil

from kbroker.testing import EmbeddedBroker
from tests.support import stock
from tests.support.commands import Commands


def test_a_single_broker_is_rebuilt_from_its_folders(tmp_path):
    with EmbeddedBroker(data_dir=tmp_path, topics={"t": 3}) as broker:
        stock.open_transaction(broker.bootstrap_servers, "x", "t", b"a").commit_transaction()
        broker.produce("t", b"b", partition=0)
        stock.commit(broker.bootstrap_servers, "g", "t", 2)
        before = stock.contents(broker.bootstrap_servers, "t")
    shutil.rmtree(tmp_path / "metadata")
    kbroker, place = Commands(), ["--data-dir", tmp_path]
    assert "kbroker metadata rebuild" in kbroker.error("serve", "--listen", "127.0.0.1:0", *place)
    assert "has no folder" in kbroker.error("metadata", "rebuild", *place, "--topic", "other:2")
    assert "Found 3 topics" in kbroker("metadata", "rebuild", *place, "--topic", "t:3")
    assert kbroker.json("metadata", "show", *place)["topics"] == 3
    with EmbeddedBroker(data_dir=tmp_path) as broker:
        address = broker.bootstrap_servers
        assert "is locked" in kbroker.error("metadata", "rebuild", *place)
        assert stock.contents(address, "t") == before
        stock.open_transaction(address, "x", "t", b"c", partition=2).commit_transaction()
        with stock.consumer(address, "g") as reader:
            reader.subscribe(["t"])
            assert sorted(each.value() for each in stock.take(reader, 2)) == [b"b", b"c"]
