"""Plants known faults in the broker, one at a time, and looks for a seed that catches each.

A fault is a small edit of the source, made in this process only. See docs/simulation.md.
"""

import argparse
import inspect
import os
import pkgutil
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count, islice
from types import CodeType
from typing import NamedTuple

from tests.simulation.run import Plan, Simulation, simulate
from tests.simulation.workloads import choose_workloads

_MAX_SEEDS = 40
# These would show a mistake in the edit, and say nothing about the checks.
_BROKEN_EDIT = "AttributeError", "NameError", "TypeError", "UnboundLocalError"


class Edit(NamedTuple):
    """Replaces `old` with `new` in the source of the function `target`."""

    target: str
    old: str
    new: str

    def function(self):
        found = pkgutil.resolve_name(f"kbroker.{self.target}")
        return found.fget if isinstance(found, property) else found

    @contextmanager
    def applied(self):
        """Swaps the function's code, so that modules which have imported it follow."""
        function = self.function()
        original, source = function.__code__, inspect.getsource(function)
        if (times := source.count(self.old)) != 1:
            raise LookupError(f"{self.target} has {self.old!r} {times} times, not once")
        edited = textwrap.dedent(source.replace(self.old, self.new))
        module = compile(
            "\n" * (original.co_firstlineno - 1) + edited, original.co_filename, "exec"
        )
        (function.__code__,) = (each for each in module.co_consts if isinstance(each, CodeType))
        try:
            yield
        finally:
            function.__code__ = original


class PlantedFault:
    """A seed is worth running if it has one of the `workloads` and one of the `kinds` of fault. An
    empty list asks for nothing."""

    def __init__(self, *edits, workloads=(), kinds=()):
        self.edits, self.workloads, self.kinds = edits, workloads, kinds

    @contextmanager
    def applied(self):
        with ExitStack() as stack:
            for each in self.edits:
                stack.enter_context(each.applied())
            yield

    def may_show_in(self, plan):
        if self.kinds and not any(each.kind in self.kinds for each in plan.faults.values()):
            return False
        workloads = choose_workloads(Simulation(plan))
        return not self.workloads or any(each.name in self.workloads for each in workloads)


_TRANSACTIONAL = "transactions", "compaction", "retention"
_CRASHES = "kill", "power_cut", "power_cut_of_all", "power_cut_after_acknowledgement", "torn_write"
_RECOVERY_MUST_REACH_THE_END = Edit(
    "replication.offline_log_recovery:OfflineLogRecovery._required_end",
    "partition.storage.recoverable_offset",
    "partition.log.end_offset",
)

PLANTED = {
    # Replication
    "replica-misses-a-compaction": PlantedFault(
        Edit(
            "replication.follower_states:FollowerStates.can_resume",
            "position.fetch_offset >= removed_below or _is_empty(position)",
            "True",
        ),
        workloads=["compaction"],
        kinds=["long_absence", "days_away"],
    ),
    "leader-misses-delete-records": PlantedFault(
        Edit(
            "replication.fetch_pass:_admit_follower",
            "partition.adopt_start_offset(position.log_start_offset)",
            "pass",
        ),
        workloads=["retention"],
        kinds=["replicas_leave_in_turn"],
    ),
    "replica-stays-offline-after-a-full-disk": PlantedFault(
        Edit("log.log:Log.begin_at", "self.start_offset = self.end_offset = 0", "pass"),
        _RECOVERY_MUST_REACH_THE_END,
        workloads=["retention"],
        kinds=["full_disk_after_absence"],
    ),
    "gap-stays-offline-after-a-full-disk": PlantedFault(
        _RECOVERY_MUST_REACH_THE_END,
        workloads=["compaction", "backup"],
        kinds=["full_disk_after_absence"],
    ),
    "high-watermark-ignores-a-follower": PlantedFault(
        Edit(
            "replication.follower_states:FollowerStates.committed_end",
            "in self._counted:",
            "in sorted(self._counted, key=lambda each: each.end_offset)[1:]:",
        ),
        kinds=["failover_to_lagging_follower"],
    ),
    "high-watermark-ignores-a-proposed-isr": PlantedFault(
        Edit(
            "replication.follower_states:FollowerStates.recount",
            " or follower.is_joining or node in self._proposed",
            "",
        ),
        kinds=["failover_amid_isr_change"],
    ),
    "follower-keeps-a-diverging-tail": PlantedFault(
        Edit(
            "replication.fetch_pass:_divergence", "return DivergingEpoch(epoch, end_offset)", "pass"
        ),
        kinds=["failover_to_lagging_follower", "deposed_leader"],
    ),
    "duplicate-is-stored-again": PlantedFault(
        Edit(
            "log.producer_state:ProducerStateManager.find_duplicate", "return batch", "return None"
        ),
        workloads=["idempotent"],
    ),
    # Recovery
    "write-is-acknowledged-before-its-sync": PlantedFault(
        Edit(
            "log.durable_log:DurableLog.durable_offset",
            "safe_offset if safe_offset < self._must_sync_below else ",
            "",
        ),
        kinds=["power_cut_after_acknowledgement"],
    ),
    "failed-sync-is-ignored": PlantedFault(
        Edit("log.syncer:Syncer.finish", "if error:", "if False:"),
        kinds=["failed_segment_sync"],
    ),
    "recovery-trusts-a-torn-batch": PlantedFault(
        Edit(
            "log.recovery:_intact_batches",
            "segment.checked_batches(position)",
            "((at, each, segment.read(at, each.size)) for at, each in segment.walk(position))",
        ),
        kinds=["torn_write"],
    ),
    "recovery-forgets-the-last-producers": PlantedFault(
        Edit("log.recovery:_check_tail", "if header.producer_id >= 0:", "if False:"),
        workloads=["idempotent"],
        kinds=_CRASHES,
    ),
    "recovery-loses-an-abort-index-entry": PlantedFault(
        Edit(
            "log.recovery:_check_tail",
            "log.note_producer(segment, header, header.base_offset, batch)",
            "log.producers.replay(header, lambda: batch)",
        ),
        workloads=["transactions"],
        kinds=_CRASHES,
    ),
    # The journal
    "entry-passes-an-unsynced-large-batch": PlantedFault(
        Edit("log.syncer:Syncer.take_entry", "self._entry_start > self.safe_offset or ", ""),
        workloads=["pipelined"],
        kinds=["power_cut_before_segment_sync"],
    ),
    "recovery-point-follows-the-safe-offset": PlantedFault(
        Edit("log.durable_log:DurableLog.begin_checkpoint", ".synced_offset <", ".safe_offset <"),
        kinds=["power_cut_after_checkpoint"],
    ),
    "journal-file-is-freed-before-its-segments-are-synced": PlantedFault(
        Edit(
            "log.journal:Journal._sync_each",
            "await writer.until_synced(offset)",
            "self.files.release(folder, offset)",
        ),
        kinds=["power_cut_in_replay", "power_cut_in_journal_write", *_CRASHES[1:]],
    ),
    "replay-ignores-a-barrier": PlantedFault(
        Edit("log.journal_files:JournalFiles._reading", "sequence >= barriers[key]", "True"),
        kinds=["crash_after_truncation"],
    ),
    "reused-journal-file-keeps-its-generation": PlantedFault(
        Edit("log.journal_files:JournalFiles.advance", "self._generation += 1", "pass"),
        kinds=["crash_after_truncation"],
    ),
    "replay-trusts-an-unsynced-frame": PlantedFault(
        Edit("log.journal_files:JournalFiles._reading", "frame is not frames[-1]", "True"),
        kinds=["kill_in_journal_write"],
    ),
    "failed-journal-sync-is-ignored": PlantedFault(
        Edit("log.journal:Journal._end_commit", "end_commit(error)", "end_commit(None)"),
        kinds=["failed_journal_sync"],
    ),
    # Transactions
    "fetch-omits-an-aborted-transaction": PlantedFault(
        Edit(
            "log.aborted_transactions:aborted_between",
            "if aborted.first_offset < end_offset:",
            "if start_offset <= aborted.first_offset < end_offset:",
        ),
        workloads=_TRANSACTIONAL,
    ),
    "next-coordinator-writes-no-markers": PlantedFault(
        Edit(
            "transactions.shard:TransactionShard.on_loaded",
            "self._schedule_next_step(transactional_id)",
            "if (txn := self.transactions[transactional_id]).status.is_prepared:\n"
            "                self.transactions[transactional_id] = transitions.complete(txn, 0)\n"
            "            self._schedule_next_step(transactional_id)",
        ),
        workloads=_TRANSACTIONAL,
        kinds=["kill_of_committing_coordinator"],
    ),
    "zombie-is-not-fenced": PlantedFault(
        Edit(
            "transactions.shard:TransactionShard._time_out",
            "transitions.fence(txn, self.now_ms())",
            "transitions.end(txn, txn.producer, False, self.now_ms())",
        ),
        workloads=_TRANSACTIONAL,
    ),
    # Compaction
    "compaction-drops-the-newest-value": PlantedFault(
        Edit(
            "log.compaction_filter:CompactionFilter._is_replaced",
            "keys.has_latest(first, end)",
            "keys.has_latest(first, first + 1)",
        ),
        workloads=["compaction"],
    ),
    "compaction-passes-an-open-transaction": PlantedFault(
        Edit(
            "replication.log_cleaner:LogCleaner._need",
            "partition.last_stable_offset",
            "partition.high_watermark",
        ),
        workloads=["compaction"],
    ),
    "backup-trusts-a-deposed-leaders-end": PlantedFault(
        Edit(
            "client.compaction_hold:CompactionHold.held_below",
            "end is None or reply.compacted_below <= end",
            "True",
        ),
        workloads=["backup"],
        kinds=["deposed_leader"],
    ),
    # The schema registry
    "registry-answers-before-the-commit": PlantedFault(
        Edit(
            "extensions.registry.writer:SchemaWriter._execute",
            "await _committed(partition)\n            return response",
            "return response",
        ),
        workloads=["registry"],
    ),
    "registry-repeats-a-retried-delete": PlantedFault(
        Edit(
            "extensions.registry.receipts:Receipts.reply_to", "found[1] if found else None", "None"
        ),
        workloads=["registry"],
        kinds=["lost_responses"],
    ),
}
# The simulator does not catch these within the bound, so they run only when they are named.
_KNOWN_MISSES = ("backup-trusts-a-deposed-leaders-end",)


class Search(NamedTuple):
    tried: int
    seed: int | None = None
    check: str = ""

    def __str__(self):
        if self.seed is None:
            return f"NOT CAUGHT in {self.tried} seeds"
        return f"caught by seed {self.seed}, after {self.tried} tried\n    {self.check}"


def search(fault, max_seeds=_MAX_SEEDS):
    """Returns the first seed that fails with the fault, and passes without it."""
    plans = islice(filter(fault.may_show_in, map(Plan.of, count())), max_seeds)
    for tried, plan in enumerate(plans, 1):
        with fault.applied():
            failure = simulate(plan).failure
        if failure and simulate(plan).failure:
            print(f"seed {plan.seed} fails without a planted fault too", file=sys.stderr)
        elif failure and failure.summary.startswith(_BROKEN_EDIT):
            raise RuntimeError(f"an edit is broken:\n{failure.traceback}")
        elif failure:
            return Search(tried, plan.seed, _first_finding(failure))
    return Search(max_seeds)


def _first_finding(failure):
    """A check that finds several faults lists them below its summary."""
    _, _, rest = failure.traceback.rpartition(failure.summary)
    return " ".join([failure.summary, *rest.strip().splitlines()[:1]])[:200]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation.planted", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(PLANTED)}")
    add("--max-seeds", type=int, default=_MAX_SEEDS, help="how many to run for each fault")
    add("--jobs", type=int, default=os.cpu_count(), help="processes")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in PLANTED]:
        parser.error(f"there is no fault {unknown[0]!r}; --help lists them")
    names, missed = options.names or [name for name in PLANTED if name not in _KNOWN_MISSES], []
    if not options.names:
        print(f"not run, because the simulator is known to miss it: {', '.join(_KNOWN_MISSES)}")
    with ProcessPoolExecutor(options.jobs) as pool:
        faults, bounds = [PLANTED[name] for name in names], [options.max_seeds] * len(names)
        for name, found in zip(names, pool.map(search, faults, bounds), strict=True):
            print(f"{name}: {found}", flush=True)
            missed += [name] if found.seed is None else []
    print(f"not caught: {', '.join(missed)}" if missed else f"all {len(names)} were caught")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
