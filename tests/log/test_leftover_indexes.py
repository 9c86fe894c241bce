import pytest

from kbroker.log.transaction_index import AbortedTransaction
from kbroker.testing import EmbeddedBroker
from tests.support import stock


@pytest.mark.parametrize(
    "entry", [bytes(34), AbortedTransaction(0, 0, 1, 2).encode()], ids=["torn", "whole"]
)
def test_a_new_segment_does_not_adopt_a_lost_ones_aborts(tmp_path, entry):
    with EmbeddedBroker(data_dir=tmp_path, topics=["t"]):
        pass
    (tmp_path / "t-0").mkdir()
    (tmp_path / "t-0" / f"{0:020d}.txnindex").write_bytes(entry)
    with EmbeddedBroker(data_dir=tmp_path) as broker:
        stock.open_transaction(broker.bootstrap_servers, "a", "t", "kept").commit_transaction()
        stock.open_transaction(broker.bootstrap_servers, "a", "t", "gone").abort_transaction()
        assert [each.value for each in broker.read("t")] == [b"kept"]
