"""Messages that are large enough for the paced reader and writer to pause."""

import pytest

from kbroker.protocol.codec import encode
from kbroker.protocol.messages.metadata import MetadataPartition
from kbroker.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from kbroker.protocol.reader import paced_reader_for
from kbroker.protocol.writer import PLAIN_WRITER_ITEMS, paced_writer_for, writer_for
from kbroker.system.steps import unpaced


@pytest.mark.parametrize(("version", "flexible"), [(0, False), (5, True)])
@pytest.mark.parametrize(
    "assignments",
    [
        [MemberAssignment(str(n), b"x") for n in range(2000)],
        [MemberAssignment("é" * 15_000, b"x" * 20_000)] * 100,
        [MemberAssignment("m", bytes(range(251)) * 5000)] * 6,
    ],
    ids=["many items", "long values", "huge values"],
)
def test_large_message_takes_many_steps_and_stays_the_same(assignments, version, flexible):
    message, pieces = SyncGroupRequest("g", assignments=assignments), []
    data, layout = encode(message, version, flexible=flexible), (type(message), version, flexible)
    assert not writer_for(*layout)(message, [], PLAIN_WRITER_ITEMS)
    assert len(list(paced_writer_for(*layout)(message, pieces))) > 5
    assert b"".join(pieces) == data
    read = paced_reader_for(*layout)
    assert len(list(read(memoryview(data), 0))) > 5
    assert unpaced(read(memoryview(data), 0)) == (message, len(assignments))


def test_list_that_changes_in_a_pause_is_written_as_it_was():
    message, pieces = MetadataPartition(replica_nodes=list(range(2000))), []
    data = encode(message, 12, flexible=True)
    for _ in paced_writer_for(MetadataPartition, 12, True)(message, pieces):
        message.replica_nodes.pop()
    assert len(message.replica_nodes) < 2000
    assert b"".join(pieces) == data
