"""The command line of `make bench`."""

import argparse
import compileall
import itertools
import signal
import sys
from pathlib import Path

import kbroker
from compat.bench import (
    channels,
    chart,
    delta_table,
    frames,
    growth,
    machine,
    neighbours,
    registry,
    schema_validation,
    stalls,
)
from compat.bench import options as costs
from compat.bench.publish import publish
from compat.bench.rows import AT_DEFAULTS, ON_REQUEST, RECORDS, ROWS
from compat.bench.runner import Runner
from compat.bench.table import own_table, tables
from kbroker import compiled

BOTH = ["kbroker", "Kafka"]
# These compare kbroker with itself, or with aiohttp.
WITHOUT_KAFKA = {
    "options": costs,
    "growth": growth,
    "neighbours": neighbours,
    "channels": channels,
    "registry": registry,
    "stalls": stalls,
    "schema-ids": schema_validation,
    "to-arrow": frames,
    "table": delta_table,
}
MAX_OWN_ROUNDS = 3
GROUPS = {"defaults": AT_DEFAULTS, "records": RECORDS}
CHART = Path(__file__).resolve().parents[2] / ".cache" / "bench.png"


def main():
    options = _parse()
    # Unwinding is what stops the brokers and removes their gigabytes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if machine.data_file_system() == "tmpfs":
        print("The data is on tmpfs, where a sync is free: set TMPDIR to a disk.", file=sys.stderr)

    if not compiled.is_compiled():
        print(f"kbroker runs as pure Python: {compiled.why_pure_python()}", file=sys.stderr)

    # As pip does at an install. Where Python may not cache bytecode, each start would compile.
    compileall.compile_dir(Path(kbroker.__file__).parent, quiet=1)
    rows = [row for row in ROWS + ON_REQUEST if row.name in options.only]
    results = []
    with Runner(options.brokers, options.rounds, options.scale) as runner:
        for setup, section in itertools.groupby(rows, lambda row: row.setup):
            found, notes = runner.run_table(setup, section)
            results += found
            table = "\n\n".join([tables(found)[setup.title], *notes])
            _report(options, setup.title, table, _rounds_of(found))

    if results and options.brokers == BOTH:
        print(f"{machine.describe()}.\n")
        if not options.publish:
            chart.draw(results, options.chart)
            print(f"Chart: {options.chart}\n")
    own_rounds = min(MAX_OWN_ROUNDS, options.rounds)
    for name, module in WITHOUT_KAFKA.items():
        if name in options.only and "kbroker" in options.brokers:
            table = own_table(module.TITLE, module.measure(options.scale, own_rounds))
            _report(options, module.TITLE, table, own_rounds)


def _rounds_of(results):
    counts = {len(rounds) for each in results for rounds in each.rounds.values()}
    return " or ".join(map(str, sorted(counts)))


def _report(options, title, table, rounds):
    print(f"\n{table}\n\nMedian (lowest to highest). Rounds: {rounds}.\n", flush=True)
    if options.publish:
        publish({title: (table, rounds)})  # At once, so that a later failure does not lose it.


def _parse():
    names = [*(row.name for row in ROWS + ON_REQUEST), *GROUPS, *WITHOUT_KAFKA]
    parser = argparse.ArgumentParser(
        "python -m compat.bench", description="Measure kbroker beside real Kafka."
    )
    add = parser.add_argument
    add("--only", action="append", choices=names, metavar="ROW", help=", ".join(names))
    add("--rounds", type=int, default=5, metavar="N", help="measured rounds of each row (5)")
    add("--scale", type=float, default=1, metavar="X", help="multiply the size of every load (1)")
    add("--chart", type=Path, default=CHART, metavar="FILE", help="where the chart goes")
    add("--publish", action="store_true", help="write the measured tables into docs/performance.md")
    alone = parser.add_mutually_exclusive_group()
    for name in BOTH:
        alone.add_argument(
            f"--{name.lower()}-only",
            dest="brokers",
            action="store_const",
            const=[name],
            default=BOTH,
            help=f"run {name} alone",
        )
    options = parser.parse_args()
    if options.rounds < 1 or options.scale <= 0:
        parser.error("--rounds and --scale must be above zero")
    options.only = options.only or [*(row.name for row in ROWS), *WITHOUT_KAFKA]
    options.only += [row.name for name in options.only for row in GROUPS.get(name, [])]
    if options.publish and (obstacle := _obstacle_to_publishing(options)):
        parser.error(f"--publish needs {obstacle}")
    return options


def _obstacle_to_publishing(options):
    rows = ROWS + ON_REQUEST
    setups = {row.setup for row in rows if row.name in options.only}
    if left := [row.name for row in rows if row.setup in setups and row.name not in options.only]:
        return f"every row of a table; add --only for each of {', '.join(left)}"
    if options.brokers != BOTH or options.scale < 1:
        return "both brokers and the full size"
    return None if compiled.is_compiled() else f"the compiled form: {compiled.why_pure_python()}"


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
