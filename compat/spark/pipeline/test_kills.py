"""An archive holds each record once, whatever is killed while it is written."""

import signal
import subprocess

from compat.spark.pipeline import programs
from compat.spark.pipeline.topics import Topic, by_partition, messages_in, numbered
from kbroker import pipeline
from tests.support.waiting import wait_until

RECORDS, BATCH = 120_000, 10_000
JOB_KILLS = 3


def test_kills_in_mid_batch(spark, broker, orders, tmp_path):
    messages = numbered(RECORDS, 3)
    orders.create(3).write(messages)
    arguments = ["--topics", orders.name, "--to", tmp_path, "--max-batch-records", BATCH]
    job = programs.command("archive", orders, *arguments, "--interval", "0s", "--group", "lag")

    def wait_for(condition, process):
        wait_until(lambda: process.poll() is not None or condition(), programs.JVM_TIMEOUT_S, 0.01)
        assert process.poll() is None

    def count(pattern):
        return len(list(tmp_path.glob(pattern)))

    def wait_for_mid_batch(process):
        """Until a batch is committed, and the next one has a file that is not."""
        committed = count("_checkpoint/commits/[0-9]*")
        wait_for(lambda: count("_checkpoint/commits/[0-9]*") > committed, process)
        files = count("topic=*/*/*.parquet")
        wait_for(lambda: count("topic=*/*/*.parquet") > files, process)

    written = set()
    for _ in range(JOB_KILLS):
        with programs.running(job) as process:
            wait_for_mid_batch(process)
        written.update(tmp_path.glob("topic=*/*/*.parquet"))
    with programs.running(job, stdout=subprocess.PIPE) as process:
        wait_for_mid_batch(process)
        broker.kill()
        broker.start()
        wait_for(lambda: sum(orders.committed("lag")) == RECORDS, process)
        process.send_signal(signal.SIGTERM)
        assert process.stdout.read().startswith("Archived ")
        assert process.wait() == 0

    archived = spark.read.parquet(str(tmp_path))
    assert not all(file.exists() for file in written), "no kill was in mid-batch"
    assert count("topic=*/*/*.parquet") == len(archived.inputFiles())
    assert messages_in(archived) == by_partition(messages)
    copy = Topic(broker)
    pipeline.replay(spark, tmp_path, to_topic=copy.name, **copy.at)
    assert copy.read() == by_partition(messages)
