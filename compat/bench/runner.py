"""Runs rows on each broker in alternating rounds."""

import contextlib
import gc
import math
import statistics
import sys
import time

from compat.bench import bare_sync, table
from compat.bench.row import INTERPRETED, Result
from compat.bench.slow_sync import SlowSyncKbroker
from compat.bench.usage import WARM_COMPILER_SHARE, Meter, await_quiet, compiler_cpu_s, cpu_s
from compat.bench.warm_up import warm_up
from compat.harness.kbroker_cluster import KbrokerWithEtcd
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.real_kafka import KafkaCluster, RealKafka

# Only saves waiting: no figure includes joining a group.
SHARED_SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.share.min.heartbeat.interval.ms": 100,
}
# Kafka would keep each round's deleted gigabyte on disk for a minute.
KAFKA_SETTINGS = {"log.segment.delete.delay.ms": 200, "log.initial.task.delay.ms": 200}


class Runner(contextlib.ExitStack):
    """Owns the brokers. Rows with the same settings share a process, so that the JVM stays warm."""

    def __init__(self, names, rounds, scale):
        super().__init__()
        self._names = names
        self._rounds = rounds
        self._scale = scale
        self._running = {}
        self._runs_clusters = False

    def run_table(self, setup, rows):
        """A Result for each of the rows' figures, and the sentences that go under their table."""
        results, syncs_us, still_compiling, notes = [], [], [], []
        for row in rows:
            found, compiling = self._run(row)
            results += found
            if compiling >= WARM_COMPILER_SHARE:
                still_compiling.append(f"{compiling:.0%} in `{row.name}`")
            if setup.shows_bare_sync:
                syncs_us.append(self._bare_sync_us(setup))
        if syncs_us:
            notes.append(f"A bare sync took {table.spread(syncs_us)} µs.")
        if still_compiling:
            shares = ", ".join(still_compiling)
            notes.append(f"The JIT compiler's share of Kafka's CPU was still {shares}.")
        return results, notes

    def _bare_sync_us(self, setup):
        if setup.has_slow_syncs and "kbroker" in self._names:
            return bare_sync.measure_us(self._warm_broker(*_recipe("kbroker", setup)).environment)
        return bare_sync.measure_us({})

    def _run(self, row):
        """The row's results, and the median share of Kafka's CPU that went to compiling."""
        if row.setup.is_cluster != self._runs_clusters:
            self.close()  # So many idle processes would not be quiet.
            self._running, self._runs_clusters = {}, row.setup.is_cluster
        names = list(self._names)
        if row.setup.has_interpreted and "kbroker" in names:
            names.append(INTERPRETED)
        results = [Result(row.setup, f, {name: [] for name in names}) for f in row.figures]
        shares = []
        for name in names:
            self._rehearse(row, name)
        for number in range(1, min(self._rounds, row.max_rounds) + 1):
            # Taking turns to go first spreads a drift in the machine's speed over both.
            for name in names if number % 2 else reversed(names):
                values, compiling = self._round(row, name, f"round {number}", row.measure)
                if name == "Kafka":
                    shares.append(compiling)
                for result, value in zip(results, values, strict=True):
                    result.rounds[name].append(value)
        return results, statistics.median(shares or [0])

    def _rehearse(self, row, name):
        """Run the load unrecorded: once, and again while a JVM is still compiling for it."""
        # A JVM compiles in bursts, so one calm run does not show that it is warm.
        previous = 1 if name == "Kafka" else 0
        for _ in range(math.ceil(row.max_rehearsals * min(self._scale, 1))):
            _, compiling = self._round(row, name, "warm-up", row.rehearsal or row.measure)
            if max(previous, compiling) < WARM_COMPILER_SHARE:
                return
            previous = compiling

    def _round(self, row, name, label, measure):
        """The row's values, and the share of the broker's CPU that went to compiling."""
        kind, settings = _recipe(name, row.setup)
        scale = self._scale * (row.interpreted_scale if name == INTERPRETED else 1)
        if row.cold:
            with contextlib.closing(kind(settings)) as broker:
                values, compiling = self._measure(measure, broker, scale), 0
        else:
            broker = self._warm_broker(kind, settings)
            compiler_before_s, all_before_s = compiler_cpu_s(broker), cpu_s(broker)
            Meter.finished.clear()
            values = self._measure(measure, broker, scale)
            compiler_s = compiler_cpu_s(broker) - compiler_before_s
            compiling = compiler_s / (cpu_s(broker) - all_before_s or 1)
            if meters := [each for each in Meter.finished if each.broker is broker]:
                # The code that makes, checks and deletes a topic need not be warm.
                compiling = max(meters, key=lambda meter: meter.cpu_s).compiler_share
        note = f" ({compiling:.0%} of its CPU went to compiling)" if compiling > 0 else ""
        _say(f"{row.name}, {label}, {name}: {'; '.join(map(table.number, values))}{note}")
        return values, compiling

    def _warm_broker(self, kind, settings):
        key = kind, frozenset(settings.items())
        if key not in self._running:
            broker = self._running[key] = self.enter_context(kind(settings))
            pids = ", ".join(str(each.pid) for each in broker.processes)
            _say(f"{broker.name} is process {pids}, on {broker.bootstrap_servers}")
            # kbroker has nothing to compile, and other loads would blur a profile of one row.
            if kind is RealKafka:
                warm_up(broker, self._scale)
        return self._running[key]

    def _measure(self, measure, broker, scale):
        for other in self._running.values():
            await_quiet(other)
        # A collection in the load generator would be charged to the broker's p99.
        gc.disable()
        try:
            return measure(broker, scale)
        finally:
            gc.enable()


class _InterpretedKbroker(KbrokerProcess):
    def __init__(self, settings):
        super().__init__(settings, interpreted=True)


def _recipe(name, setup):
    if name == INTERPRETED:
        return _InterpretedKbroker, SHARED_SETTINGS | setup.kbroker
    if name == "Kafka":
        kind = KafkaCluster if setup.is_cluster else RealKafka
        return kind, SHARED_SETTINGS | KAFKA_SETTINGS | setup.kafka
    if setup.has_slow_syncs:
        return SlowSyncKbroker, SHARED_SETTINGS | setup.kbroker
    return KbrokerWithEtcd if setup.is_cluster else KbrokerProcess, SHARED_SETTINGS | setup.kbroker


def _say(line):
    print(time.strftime("%X"), line, file=sys.stderr, flush=True)
