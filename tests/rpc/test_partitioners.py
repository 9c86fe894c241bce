import random

import pytest

from kbroker.rpc.partitioners import PARTITIONERS
from tests.support import stock

PARTITIONS = 7


@pytest.mark.parametrize(("ours", "theirs"), [("murmur2", "murmur2"), ("crc32", "consistent")])
def test_a_key_goes_where_a_stock_producer_puts_it(kafka_broker, ours, theirs):
    kafka_broker.create_topic("t", PARTITIONS)
    writer = stock.producer(kafka_broker.bootstrap_servers, partitioner=theirs)
    for size in range(1, 60):
        writer.produce("t", key=random.Random(size).randbytes(size))
    writer.flush()
    found = kafka_broker.read("t", 59)
    assert [PARTITIONERS[ours](m.key) % PARTITIONS for m in found] == [m.partition for m in found]
