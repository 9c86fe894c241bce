"""Runs one seed, or many on all cores. See docs/simulation.md."""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.simulation.run import Plan, simulate
from tests.simulation.shrink import describe, shrink, write_timeline

_SEEDS_PER_PROGRESS_LINE = 100
_SEEDS_FOR_EVERY_PATH = 300


def seed_range(text):
    first, end = map(int, text.split(":"))
    if end <= first:
        raise ValueError(text)
    return range(first, end)


def fault_numbers(text):
    return [] if text == "none" else sorted(map(int, text.split(",")))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    add, which = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--seed", type=int)
    which.add_argument("--seeds", type=seed_range, metavar="FIRST:END", help="END is left out")
    add("--only", type=fault_numbers, metavar="N,N", help="only these faults of --seed, or 'none'")
    add("--no-shrink", action="store_true", help="report a failure with its whole schedule")
    add("--jobs", type=int, default=os.cpu_count(), help="processes for --seeds")
    add("--folder", type=Path, default=Path(".cache/simulation"), help="where timelines go")
    options = parser.parse_args()
    if options.seeds:
        if options.only is not None:
            parser.error("--only needs --seed")
        return run_many(options)
    plan = Plan.of(options.seed)
    if options.only is not None:
        if not set(options.only) <= set(plan.faults):
            parser.error(f"seed {plan.seed} has the faults 0 to {len(plan.faults) - 1}")
        plan = plan.only(options.only)
    outcome = simulate(plan)
    print_counts(+outcome.counts)
    report(outcome, options)
    print(f"digest {outcome.digest}")
    return bool(outcome.failure)


def run_many(options):
    counts, failed, operations, began_s = Counter(), [], 0, time.monotonic()
    with ProcessPoolExecutor(options.jobs, initializer=take_over_collections) as pool:
        for done, outcome in enumerate(pool.map(simulate_seed, options.seeds), 1):
            counts.update({name: min(times, 1) for name, times in outcome.counts.items()})
            operations += outcome.operations
            if outcome.failure:
                failed.append(outcome.plan.seed)
                report(outcome, options)
            rate = done * 3600 / (time.monotonic() - began_s)
            if not done % _SEEDS_PER_PROGRESS_LINE:
                progress = f"{done} of {len(options.seeds)} seeds, {rate:.0f} an hour"
                print(f"{progress}, failed so far: {failed or 'none'}", flush=True)
    print("the number of seeds that reached each rare path:")
    print_counts(counts)
    print(f"{len(options.seeds)} seeds, {operations} operations, {rate:.0f} seeds an hour")
    print(f"failed: {failed}" if failed else "all passed")
    if missed := missed_paths(counts, len(options.seeds)):
        print(f"FAILED: no seed reached these paths: {'; '.join(missed)}")
    return bool(failed or missed)


def missed_paths(counts, seed_count):
    """A short run may miss a path by chance."""
    is_long = seed_count >= _SEEDS_FOR_EVERY_PATH
    return sorted(name for name, times in counts.items() if is_long and not times)


def take_over_collections():
    """One collection between two seeds visits each object of a run only once."""
    gc.disable()
    gc.freeze()


def simulate_seed(seed):
    gc.collect()
    outcome = simulate(Plan.of(seed))
    return outcome if outcome.failure else outcome._replace(lines=[])


def report(outcome, options):
    print(describe(outcome), flush=True)
    if outcome.failure and not options.no_shrink:
        outcome = shrink(outcome)
        print(f"shrunk to {describe(outcome)}")
    print(f"  timeline: {write_timeline(outcome, options.folder)}", flush=True)


def print_counts(counts):
    for name, number in sorted(counts.items()):
        print(f"{number:8}  {name}")


if __name__ == "__main__":
    sys.exit(main())
