"""Each archive is a data directory as a release left it. None may ever be made anew."""

import shutil
from pathlib import Path
from types import SimpleNamespace

from kbroker.protocol.messages.metadata import MetadataRequest
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.transactional import Transactor, committed_values, stable_commit


def test_format_1_opens_whole(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.gz"), tmp_path)
    with RunningNode(tmp_path / "data", clock=FakeClock()) as node:
        host = SimpleNamespace(node=node, wire=node.connect())
        topics = host.wire.call(MetadataRequest(None, False)).topics
        assert {each.name: len(each.partitions) for each in topics}["t"] == 2
        assert node.node.image.topics["t"].configs == {"retention.ms": "123456789"}
        assert stable_commit(host.wire) == 2
        writer = Transactor(host)  # It aborts the transaction that was left open.
        writer.write(b"new")
        writer.commit()
        assert committed_values(host.wire) == [b"plain", b"committed", b"new"]
