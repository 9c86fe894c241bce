from dataclasses import replace

from compat.behaviour.scenario import scenario
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.messages.describe_log_dirs import DescribeLogDirsRequest
from kbroker.protocol.records import Record, build_batch
from tests.support.requests import produce


@scenario(version=Api.DESCRIBE_LOG_DIRS.versions)
def sizes(client, version):
    def ours(folder):
        # The room on a disk changes from one moment to the next.
        return replace(
            folder,
            topics=[each for each in folder.topics if client.owns(each.name)],
            total_bytes=min(folder.total_bytes, 1),
            usable_bytes=min(folder.usable_bytes, 1),
        )

    def view(response):
        return replace(response, results=[ours(each) for each in response.results])

    written, untouched = client.topic(3), client.topic()
    produce(client, written, build_batch([Record(value=b"v", timestamp=client.time_ms)]), 1)
    for topics in (
        None,
        [],
        [NamedPartitions(written, [1, 1, 9, -1]), NamedPartitions(written, [0])],
        [NamedPartitions(untouched, []), NamedPartitions(client.name(), [0])],
    ):
        client.call(DescribeLogDirsRequest(topics), version, view=view)
