"""100,000 jobs on one partition and 8 workers, while workers and the broker are killed."""

import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from math import inf
from pathlib import Path

import pytest

from compat.harness.kafka_jars import java_command, kafka_jars
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.programs import require
from compat.queues import journal
from compat.queues.worker import POISON, REJECTED
from tests.support import requests, stock
from tests.support.sharing import FROM_THE_START, configure, start_and_lag
from tests.support.waiting import wait_until
from tests.support.wire import Wire

HERE = Path(__file__).parent
JOBS, WORKERS, LOCK_MS = 100_000, 8, 4000
FAULTS = ["worker"] * 4 + ["broker"] * 2 + ["both", "freeze"]
GROUP = FROM_THE_START | {
    "errors.deadletterqueue.topic.name": "dlq.jobs",
    "errors.deadletterqueue.copy.record.enable": "true",
}


def now_ms():
    return int(time.time() * 1000)


class Crew(ExitStack):
    def __init__(self, command, folder):
        super().__init__()
        self._command, self._folder = command, folder
        self.running, self._lives = [], {}

    def hire(self):
        path, started_ms = self._folder / f"worker-{len(self._lives)}", now_ms()
        with open(path, "w") as output:
            worker = self.enter_context(subprocess.Popen(self._command, stdout=output))
        self.callback(worker.kill)
        self._lives[worker] = [path, started_ms, inf]
        self.running.append(worker)

    def kill(self, worker):
        self._lives[worker][2] = now_ms()
        worker.kill()
        self.running.remove(worker)

    def at_work(self):
        """One that has records and has not acknowledged them yet."""
        texts = {each: self._lives[each][0].read_text() for each in self.running}
        return next((each for each, text in texts.items() if ":" in text[-10:]), None)

    def deliveries(self):
        lives = self._lives.values()
        return [each for path, *times in lives for each in journal.read(path.read_text(), *times)]


def command_for(client, address, folder):
    if client == "confluent-kafka":
        return [sys.executable, HERE / "worker.py", address]
    compiling = [require("javac"), "-cp", f"{kafka_jars()}/*", "-d", folder, HERE / "Worker.java"]
    subprocess.run(compiling, check=True)
    command = java_command("Worker", address, log_level="OFF")
    command[command.index("-cp") + 1] += f":{folder}"
    return command


@pytest.mark.parametrize(
    "client", ["confluent-kafka", pytest.param("java", marks=pytest.mark.release)]
)
def test_every_job_ends_and_none_comes_back_too_soon(client, tmp_path):
    chance, broker_kills_ms = random.Random(client), []
    with KbrokerProcess({"group.share.record.lock.duration.ms": LOCK_MS}) as broker:
        address = broker.bootstrap_servers

        def start_and_depth():
            with Wire(address) as wire:
                return start_and_lag(wire, "workers")

        with Wire(address) as wire:
            requests.create_topic(wire, "jobs")
            requests.create_topic(
                wire, "dlq.jobs", 1, {"errors.deadletterqueue.group.enable": "true"}
            )
            assert not configure(wire, "workers", GROUP).error_code
        producer = stock.producer(address, enable_idempotence=True, batch_num_messages=100)
        with Crew(command_for(client, address, tmp_path), tmp_path) as crew:
            for number, fault in enumerate(chance.sample(FAULTS, len(FAULTS))):
                while len(crew.running) < WORKERS:
                    crew.hire()
                for job in range(number * JOBS // len(FAULTS), (number + 1) * JOBS // len(FAULTS)):
                    producer.produce("jobs", b"%d" % job)
                assert producer.flush(60) == 0
                victim = wait_until(crew.at_work, 120)
                if fault == "freeze":
                    victim.send_signal(signal.SIGSTOP)
                    wait_until(lambda: start_and_depth()[1] == 0, 120, 0.05)
                    victim.send_signal(signal.SIGCONT)
                if fault in ("worker", "both"):
                    crew.kill(victim)
                if fault in ("broker", "both"):
                    broker_kills_ms.append(now_ms())
                    broker.kill()
                    broker.start()
                wait_until(lambda: 0 <= start_and_depth()[1] < 5000, 120, 0.05)
            wait_until(lambda: start_and_depth() == (JOBS, 0), 120, 0.05)
            deliveries = crew.deliveries()
        dead = set(map(int, stock.values(address, "dlq.jobs")))
        assert "Traceback" not in broker.log()

    sent = (each for each in deliveries if each.sent_ms < inf)
    accepted = {
        job for each in sent for job, verdict in each.verdicts.items() if verdict == "ACCEPT"
    }
    assert accepted | dead == set(range(JOBS))
    assert dead >= {job for job in range(JOBS) if job % 1000 in (POISON, REJECTED)}
    assert len(dead) < JOBS // 200
    assert journal.faults(deliveries, broker_kills_ms, LOCK_MS) == []


@pytest.mark.parametrize(
    "first",
    [
        "10 got 7:ACCEPT\n",
        "10 got 7:RELEASE\n900 sending\n",
        "1 got 7:ACCEPT\n2 sending\n3 confirmed\n",
    ],
)
def test_the_check_sees_a_record_that_comes_back_too_soon(first):
    deliveries = journal.read(first, 0) + journal.read("500 got 7:ACCEPT\n", 400)
    assert journal.faults(deliveries, [100] if "confirmed" in first else [], 1000) == [7]
