import csv
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

from examples import flights_data

DEMO = Path(flights_data.__file__).with_name("flights_demo.py")
TABLE_ROW = re.compile(r"^(\w\w)  .*? ([\d,]+) +(-?\d+\.\d\d) +(-?\d+\.\d\d)$", re.MULTILINE)


def table_from_the_csv():
    delays = defaultdict(list)
    with open(flights_data.data_file("flights.csv"), newline="") as file:
        for row in csv.DictReader(file):
            delays[row["carrier"]].append((row["dep_delay"], row["arr_delay"]))
    return {
        carrier: (f"{len(pairs):,}", *map(mean_text, zip(*pairs, strict=True)))
        for carrier, pairs in delays.items()
    }


def mean_text(column):
    return f"{fmean(int(text) for text in column if text != 'NA'):.2f}"


def test_demo_prints_the_figures_of_the_csv(monkeypatch):
    monkeypatch.delenv("KBROKER_SPARK_JARS_DIR")  # It finds the connector as it does for a user.
    demo = subprocess.run([sys.executable, DEMO], capture_output=True, text=True)
    assert demo.returncode == 0, demo.stderr
    printed = {carrier: tuple(rest) for carrier, *rest in TABLE_ROW.findall(demo.stdout)}
    assert printed == table_from_the_csv()
    aircraft = Counter(row["tailnum"] for row in flights_data.flights())
    total = f"{aircraft.total():,}"
    del aircraft["NA"]
    [(busiest, flights)] = aircraft.most_common(1)
    assert demo.stdout.splitlines()[-2:] == [
        f"{len(aircraft):,} aircraft; the busiest, {busiest}, flew {flights} times",
        f"{total} flights loaded, {total} archived, {total} measured, {total} verified, "
        f"{total} in the table",
    ]
    # Some Javas print a few warnings of their own; Spark unquieted prints scores of lines.
    assert demo.stderr.count("\n") < 10, demo.stderr
