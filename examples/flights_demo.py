"""A year of flights goes through kbroker and Spark: load, archive, stats, verify and table.

Run it with `make demo`. Only the start of the broker would differ with real Kafka.
"""

import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import flights_data
from deltalake import DeltaTable

from kbroker import KbrokerError, pipeline

TOPIC = "flights"
PARTITIONS = 4
CENTURY_S = 100 * 365 * 86_400  # One window for all.
SPARK_SETTINGS = {
    "spark.log.level": "ERROR",
    "spark.sql.shuffle.partitions": PARTITIONS,
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
}


def main():
    with step("Fetching the nycflights13 data set"):
        flights = flights_data.data_file("flights.csv")
    with step("Starting Spark (the first run downloads its Kafka connector and Delta Lake)"):
        spark = pipeline.spark_session(SPARK_SETTINGS, delta=True)
    with spark, broker() as address, tempfile.TemporaryDirectory() as folder:
        print(f"kbroker is listening on {address}")
        archive, kafka = f"{folder}/archive", {"bootstrap_servers": address}
        all_of_topic = {"topics": TOPIC, "once": True, **kafka}
        with step("load: the CSV file into a topic, keyed by aircraft"):
            loaded = pipeline.load(spark, flights, TOPIC, key="tailnum", null="NA", **kafka)
        with step("archive: the topic's raw records into Parquet"):
            archived = pipeline.archive(spark, archive, **all_of_topic)
        with step("stats: the topic's keys and sizes"):
            measured = pipeline.stats(spark, f"{folder}/stats", window_s=CENTURY_S, **all_of_topic)
        with step("verify: the archive against the topic"):
            verified = pipeline.verify(spark, archive, **kafka)
        with step("table: the topic into a Delta table, with a column for each field"):
            written = pipeline.table(spark, f"{folder}/flights", topic=TOPIC, once=True, **kafka)
        spark.stop()
        with step("Spark is stopped; querying the table with deltalake and pyarrow"):
            carriers = delays_by_carrier(f"{folder}/flights")
    print_table(carriers, flights_data.airline_names())
    summary = measured.topics[TOPIC]
    print(
        f"\n{summary.most_distinct_keys:,} aircraft; the busiest, {summary.hottest_key}, "
        f"flew {summary.hottest_key_records} times\n"
        f"{loaded.records:,} flights loaded, {archived.records:,} archived, "
        f"{summary.records:,} measured, {verified.same:,} verified, "
        f"{written.records:,} in the table"
    )
    if verified.findings:
        sys.exit(f"The archive differs from the topic: {verified.findings}")


@contextmanager
def broker():
    """Run `kbroker serve` with its defaults, so each acknowledged flight is on disk."""
    with tempfile.TemporaryDirectory() as data_dir, tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-m", "kbroker", "serve", "--data-dir", data_dir]
        command += ["--listen", "127.0.0.1:0", "--topic", f"{TOPIC}:{PARTITIONS}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
            try:
                ready_line = process.stdout.readline()
                if not ready_line:
                    log.seek(0)
                    sys.exit(log.read())
                yield ready_line.split()[-1]
            finally:
                process.terminate()


def delays_by_carrier(path):
    flights = DeltaTable(path).to_pyarrow_dataset().to_table(["carrier", "dep_delay", "arr_delay"])
    measures = [([], "count_all"), ("dep_delay", "mean"), ("arr_delay", "mean")]
    return flights.group_by("carrier").aggregate(measures).sort_by("arr_delay_mean").to_pylist()


def print_table(carriers, airlines):
    print("\nMean delay in minutes, New York City, 2013\n")
    print(f"{'Carrier':<32}{'Flights':>9}{'Departure':>11}{'Arrival':>9}")
    for row in carriers:
        name = f"{row['carrier']}  {airlines[row['carrier']]}"
        departure, arrival = row["dep_delay_mean"], row["arr_delay_mean"]
        print(f"{name:<32}{row['count_all']:>9,}{departure:>11.2f}{arrival:>9.2f}")


@contextmanager
def step(title):
    print(f"{title} ... ", end="", flush=True)
    started = time.monotonic()
    try:
        yield
    except BaseException:
        print(flush=True)
        raise
    print(f"{time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    # So that `kill` also stops the broker and removes its folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KbrokerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
