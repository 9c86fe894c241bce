"""librdkafka's share consumer, which always asks for whole batches."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from confluent_kafka import ShareConsumer

from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.node import RunningNode
from tests.support.sharing import FROM_THE_START, configure, start_and_lag
from tests.support.waiting import wait_until

JOBS = 35


def test_two_workers_share_one_batch_under_a_record_limit(tmp_path):
    with RunningNode(tmp_path, {"offsets.topic.num.partitions": 1}) as node:
        requests.create_topic(wire := node.connect(), "jobs")
        limited = FROM_THE_START | {"share.acquire.mode": "record_limit"}
        assert not configure(wire, "g", limited).error_code
        now_ms = node.clock.now_ms()
        requests.produce(wire, "jobs", build_batch([Record(None, b"job", now_ms)] * JOBS))
        polls, is_over = ([], []), Event()

        def work(own):
            settings = {"bootstrap.servers": node.address, "group.id": "g", "max.poll.records": 2}
            worker = ShareConsumer(settings)
            worker.subscribe(["jobs"])
            while not is_over.is_set():
                if jobs := worker.poll(0.1):
                    own.append([(job.offset(), job.delivery_count()) for job in jobs])
                    wait_until(lambda: all(polls))  # A job lasts until the other has one too.
                    worker.commit_sync()
            worker.close()

        with ThreadPoolExecutor(2) as pool:
            workers = [pool.submit(work, own) for own in polls]
            try:
                wait_until(lambda: all(polls) and start_and_lag(wire, "g") == (JOBS, 0))
            finally:
                is_over.set()
        for each in workers:
            each.result()
    every_poll = [*polls[0], *polls[1]]
    assert max(map(len, every_poll)) == 2
    assert sorted(job for poll in every_poll for job in poll) == [(n, 1) for n in range(JOBS)]
