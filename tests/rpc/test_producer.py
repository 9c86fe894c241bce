"""The producer that the CLI, channels, delays and dead letters share."""

import asyncio

from kbroker.client import offsets, topics
from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.producer import Producer

SMALL, LARGE = [Record(value=b"v")], [Record(value=bytes(2000))]


def send_each(broker, sends, *, is_idempotent):
    """Returns each send's error codes, and then the two partitions' end offsets."""

    async def run():
        cluster = ClusterClient(broker.bootstrap_servers)
        try:
            await topics.create(cluster, "t", 2, configs={"max.message.bytes": "1000"})
            producer = Producer(cluster)
            if is_idempotent:
                await cluster.retrying(producer.init_producer_id)
            codes = [[p.error_code for p in await producer.send("t", each)] for each in sends]
            return codes, list((await offsets.ends(cluster, [("t", 0), ("t", 1)])).values())
        finally:
            await cluster.close()

    return asyncio.run(run())


def test_repeating_a_send_that_failed_in_part_stores_nothing_twice(kafka_broker):
    sends = [{0: SMALL, 1: LARGE}, {0: SMALL, 1: SMALL}, {0: SMALL}]
    codes, ends = send_each(kafka_broker, sends, is_idempotent=True)
    assert codes == [[0, Error.MESSAGE_TOO_LARGE], [0, 0], [0]]
    assert ends == [2, 1]


def test_without_a_producer_id_every_send_is_stored(kafka_broker):
    sends = [{0: SMALL, 1: LARGE}, {0: SMALL, 1: SMALL}]
    assert send_each(kafka_broker, sends, is_idempotent=False)[1] == [2, 1]
