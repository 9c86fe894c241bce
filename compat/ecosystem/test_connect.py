"""A distributed Kafka Connect worker copies a file to a topic, and the topic to a file."""

from pathlib import Path

from compat.ecosystem.connect_worker import Worker
from compat.ecosystem.topics import admin, read

PLUGIN_POM = Path(__file__).with_name("file_connectors.pom.xml")


class Files:
    def __init__(self, folder):
        self.source, self.sink = folder / "source.txt", folder / "sink.txt"
        self.lines = []
        self.sink.touch()

    def append(self, count):
        lines = [f"line {n}" for n in range(len(self.lines), len(self.lines) + count)]
        with open(self.source, "a") as source:
            source.writelines(f"{line}\n" for line in lines)
        self.lines += lines

    def assert_copied(self, worker):
        worker.wait_until(lambda: self.sink.read_text().endswith(f"{self.lines[-1]}\n"))
        assert self.sink.read_text().splitlines() == self.lines


def test_source_and_sink_through_a_broker_kill_and_a_worker_restart(broker, tmp_path):
    files, worker = Files(tmp_path), Worker(broker, tmp_path, PLUGIN_POM)
    source = {
        "connector.class": "FileStreamSource",
        "file": str(files.source),
        "topic": "lines",
        "exactly.once.support": "required",
        # A starved Java producer can send EndTxn before a short transaction's batches, because it
        # looks for those outside its lock. Any broker refuses that commit, which ends the task.
        "batch.size": "500",
    }
    sink = {"connector.class": "FileStreamSink", "file": str(files.sink), "topics": "lines"}

    with worker:
        files.append(1000)
        worker.call("PUT", "/connectors/source/config", source)
        worker.call("PUT", "/connectors/sink/config", sink)
        files.assert_copied(worker)

        broker.kill()
        files.append(1000)
        broker.start()
        files.assert_copied(worker)
        assert worker.task_states("source") == worker.task_states("sink") == ["RUNNING"]
        # A sink is at-least-once, so only a clean stop keeps its file free of repeats.
        worker.stop()

    # The new worker has only the broker's topics to learn its connectors and their places from.
    files.append(1000)
    with worker:
        files.assert_copied(worker)
        [place] = worker.call("GET", "/connectors/source/offsets")["offsets"]
        assert place["offset"] == {"position": files.source.stat().st_size}
        worker.call("DELETE", "/connectors/source")
        assert worker.call("GET", "/connectors") == ["sink"]

    assert [value for _, value in read(broker, "lines")] == files.lines
    with admin(broker) as client:
        [transactions] = client.list_transactions().values()
    assert "workers-source-0" in {each.transactional_id for each in transactions}
