"""The cost of assigning a large KIP-848 group: `python -m compat.bench.assignment`.

It is not a row, since it times work inside a broker and has no figure of Kafka's beside it.
"""

import asyncio
import gc
import random
import tempfile
import time
from collections import Counter
from itertools import pairwise

from compat.bench.row import expect
from kbroker.api.handlers import consumer_group_heartbeat
from kbroker.config.broker import DEV_SETTINGS
from kbroker.config.sources import SettingsSource, merge
from kbroker.controller.records import PartitionRecord, TopicRecord
from kbroker.extensions.installed import EXTENSIONS
from kbroker.group_coordinator.consumer.assignors import ASSIGNORS
from kbroker.group_coordinator.consumer_records import MemberMetadata, MemberMetadataKey
from kbroker.network.server import ClientConnection
from kbroker.node import Node
from kbroker.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.system.ids import id_text, new_id
from tests.support.groups import find_coordinator
from tests.support.node import UNCHECKED
from tests.support.wire import Wire

MEMBERS, PARTITIONS = 1000, 10_000
GROUP = "group"
# The number of topics, and how many of them each member picks at random.
SHAPES = [(10, 10), (10, 5), (1000, 1000), (1000, 500)]


class LargeGroup:
    def __init__(self, broker, assignor):
        self._broker, self._assignor = broker, assignor
        self._call = broker.new_call(
            ClientConnection("127.0.0.1", "PLAINTEXT"), "bench", 1, UNCHECKED
        )

    @property
    def _group(self):
        return self._broker.groups.shard_of(GROUP).groups[GROUP]

    def gather(self, subscriptions):
        """Stores the members directly, since each join would compute an assignment."""
        self.join(next(iter(subscriptions)), [])
        self._group.host.write(
            [
                (
                    MemberMetadataKey(GROUP, member_id),
                    MemberMetadata(topic_names=topics, assignor=self._assignor),
                )
                for member_id, topics in subscriptions.items()
            ]
        )

    def join(self, member_id, topics):
        fields = {"subscribed_topic_names": topics, "server_assignor": self._assignor}
        self._send(member_id, 0, rebalance_timeout_ms=60_000, topic_partitions=[], **fields)

    def beat(self, member_id):
        self._send(member_id, self._group.members[member_id].current.epoch)

    def leave(self, member_id):
        self._send(member_id, -1)

    def declare(self, topics):
        """Assigning needs only the topics' metadata, so they get no logs."""
        for name in topics:
            topic_id = id_text(new_id())
            self._broker.image.apply(TopicRecord(topic_id, name, {}))
            for index in range(PARTITIONS // len(topics)):
                self._broker.image.apply(PartitionRecord(topic_id, index, [1], [1], 1, 0))

    async def measure(self, change):
        """The CPU milliseconds until the assignment for `change` is installed, those of the longest
        turn of the loop, and how many partitions it took from a member."""
        before = {each.id: each.target for each in self._group.members.values()}
        gc.collect()  # Or a collection of what the set-up made would be counted.
        times = [time.thread_time()]
        change()
        while self._group.is_assigning:
            times.append(time.thread_time())
            await asyncio.sleep(0)
        times.append(time.thread_time())
        cpu_ms = (times[-1] - times[0]) * 1000
        longest_ms = max(end - start for start, end in pairwise(times)) * 1000
        members = self._group.members.values()
        expect(self._group.target_epoch, self._group.epoch, "the assignment's epoch")
        owners = Counter(key for each in members for key in each.target)
        expect((len(owners), owners.total()), (PARTITIONS, PARTITIONS), "partitions assigned")
        return (
            cpu_ms,
            longest_ms,
            sum(len(before.get(each.id, set()) - each.target) for each in members),
        )

    def _send(self, member_id, epoch, **fields):
        request = ConsumerGroupHeartbeatRequest(GROUP, member_id, epoch, **fields)
        consumer_group_heartbeat.handle(request, self._call)


async def measure(group, topic_count, picked):
    rng = random.Random(0)
    topics = [f"topic-{number}" for number in range(topic_count)]
    group.gather({f"member-{n}": sorted(rng.sample(topics, picked)) for n in range(MEMBERS)})
    group.declare(topics)
    return [
        await group.measure(lambda: group.beat("member-0")),
        await group.measure(lambda: group.join("newcomer", rng.sample(topics, picked))),
        await group.measure(lambda: (group.leave("member-500"), group.beat("member-0"))),
    ]


async def run(assignor, topic_count, picked):
    with tempfile.TemporaryDirectory() as folder:
        settings = {**DEV_SETTINGS, "listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": folder}
        settings["log.cleaner.enable"] = "false"  # It would compact what the set-up wrote.
        node = Node(merge([SettingsSource("the benchmark", settings)]), Clock(), Disk(), EXTENSIONS)
        await node.start()
        try:
            with Wire(str(node.endpoint.advertised)) as wire:
                await asyncio.to_thread(find_coordinator, wire, GROUP)
            return await measure(LargeGroup(node, assignor), topic_count, picked)
        finally:
            await node.stop()


def main():
    print("| Assignor | Topics | Each reads | From nothing | One more | One fewer |")
    print("| --- | --- | --- | --- | --- | --- |")
    for assignor in ASSIGNORS:
        for shape in SHAPES:
            figures = asyncio.run(run(assignor, *shape))
            cells = [
                f"{cpu_ms:.0f} ms ({longest_ms:.1f}), {moved:,} moved"
                for cpu_ms, longest_ms, moved in figures
            ]
            print("|", " | ".join([assignor, *map(str, shape), *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
