import resource
from contextlib import ExitStack

from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.wire import Wire

PARTITIONS = 10_000
LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))"


def test_ten_thousand_partitions_under_a_limit_of_1024_and_a_flood_of_connections(serve):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (max(2048, resource.getrlimit(resource.RLIMIT_NOFILE)[0]), hard)
    )
    address = serve("--topic", f"t:{PARTITIONS}", "--set=durability=os", prelude=LIMIT).ready()
    # More than can stay open are large enough for `sendfile`.
    values = [bytes(40_000 if index < 1100 else 1) for index in range(PARTITIONS)]
    with Wire(address, timeout_s=120) as wire, ExitStack() as flood:
        *_, last = (flood.enter_context(Wire(address)) for _ in range(1100))
        assert last.is_closed_by_peer()
        data = [ProducePartition(i, build_batch([Record(None, v)])) for i, v in enumerate(values)]
        (written,) = wire.call(
            ProduceRequest(None, -1, 30_000, [ProduceTopic("t", partition_data=data)]), 12
        ).responses
        assert {each.error_code for each in written.partition_responses} == {0}
        wanted = [FetchPartition(index, partition_max_bytes=1 << 20) for index in range(PARTITIONS)]
        (fetched,) = wire.call(
            FetchRequest(topics=[FetchTopic("t", partitions=wanted)]), 12
        ).responses
        assert {each.error_code for each in fetched.partitions} == {0}
        assert [requests.records_in(each.records)[0].value for each in fetched.partitions] == values
