"""Sees what a machine's journal is doing, to count its rare paths and to aim faults at them."""

import traceback

from kbroker.log.journal_replay import replay

JOURNAL = ".journal"


def is_replaying(machine):
    """Call within an operation on the machine's disk."""
    frames = () if machine.node else traceback.walk_stack(None)
    return any(frame.f_code is replay.__code__ for frame, _ in frames)


def is_syncing_frame(machine, operation, path):
    """Whether a frame has been written, and this operation is its sync."""
    current = machine.logs and machine.logs.journal.files.current
    return bool(operation == "sync" and current and current.path == path)


def is_reusing(machine):
    """Whether the frame under way is the first that overwrites a file's earlier use."""
    return bool(machine.logs.journal.files.current.overwritten)


def count_paths(machine, timeline, operation, path):
    if is_syncing_frame(machine, operation, path):
        if is_reusing(machine):
            timeline.count("journal file reused")
        files = machine.logs.journal.files.all
        if any(each.handle and each.needed and not each.is_reusable for each in files):
            timeline.count("journal file set aside with its entries")
    elif operation == "rename" and path.endswith(".barriers.tmp"):
        timeline.count("journal barrier stored")
    elif operation == "make_folder" and is_replaying(machine):
        timeline.count("replay made a folder again")
    elif operation == "create" and path.endswith(".log") and is_replaying(machine):
        timeline.count("replay made a segment again")
