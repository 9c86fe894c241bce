"""`kbroker log`: verify, repair and dump the logs of a stopped broker."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from kbroker.cli.output import counted, print_json, report
from kbroker.cli.record_text import long_line
from kbroker.cli.run_client import Options
from kbroker.client.consumer import Message
from kbroker.errors import KbrokerError
from kbroker.log import file_names
from kbroker.log.data_directory import DataDirectory
from kbroker.log.inspection import (
    LogGap,
    LogInspector,
    MalformedBatch,
    ValidBatch,
    mapped,
    problem_in,
)
from kbroker.log.journal_files import empty_journal
from kbroker.log.repair import drop_adjacent_empty_batches, repair_front, repair_segment
from kbroker.log.segment_swap import finish_interrupted_swap
from kbroker.protocol.batch import CONTROL, TRANSACTIONAL
from kbroker.protocol.errors import ApiError
from kbroker.protocol.records import read_records
from kbroker.system.disk import Disk
from kbroker.system.printable import printable
from kbroker.views.record_json import as_json


def verify(options: Options) -> int:
    """A malformed batch does not count as damage, because it is stored as it was acknowledged."""
    holes, malformed = list[LogGap](), list[MalformedBatch]()
    with _partitions(options.folder, locked=True) as folders:
        for folder in folders:
            holes += [hole for _, hole in _holes_in(folder, malformed.append)]
    damage = sum(not hole.is_torn_write for hole in holes)
    verdict = (
        f"{counted(damage, 'damaged place')}; see 'kbroker log repair'" if damage else "no damage"
    )
    if malformed:
        verdict += f"; stored as sent, but malformed: {len(malformed)} of the batches"
    outcome = {
        "partitions": len(folders),
        "findings": [hole._asdict() for hole in holes],
        "malformed": [each._asdict() for each in malformed],
    }
    summary = f"{counted(len(folders), 'partition')}: {verdict}."
    report(options, outcome, *map(str, [*holes, *malformed]), summary)
    return int(damage > 0)


def repair(options: Options) -> None:
    disk, mended, copies = Disk(), [], []
    with _partitions(options.folder, locked=True) as folders:
        for folder in folders:
            if folder.is_mid_swap:
                finish_interrupted_swap(disk, folder.path)
                folder = LogInspector(folder.path)
            found = [(base, hole) for base, hole in _holes_in(folder) if not hole.is_torn_write]
            mended += [hole for _, hole in found]
            for base, hole in dict(found).items():
                if base is None:
                    repair_front(disk, folder, hole)
                else:
                    copies += repair_segment(disk, folder, base)
            if found:
                drop_adjacent_empty_batches(disk, LogInspector(folder.path))
    report(
        options,
        {"repaired": [hole._asdict() for hole in mended], "copies": copies},
        *map(str, mended),
        *(f"The removed bytes are in {path}" for path in copies),
        f"Repaired {counted(len(mended), 'place')}.",
    )


def dump(options: Options) -> None:
    is_segment = options.folder.endswith(file_names.LOG) and os.path.isfile(options.folder)
    path = os.path.dirname(os.path.abspath(options.folder)) if is_segment else options.folder
    with _partitions(path, locked=False) as folders:
        for folder, base in ((each, base) for each in folders for base in each.bases):
            segment = folder.segment_path(base)
            if is_segment and not os.path.samefile(segment, options.folder):
                continue
            if not options.json:
                print(printable(segment))
            with mapped(segment) as content:
                for found in folder.scan(base, content):
                    if isinstance(found, LogGap):
                        report(options, {"damage": found._asdict()}, f"damage: {found}")
                    elif found.header.last_offset >= options.offset:
                        batch = content[found.position : found.position + found.header.size]
                        _print_batch(segment, found, batch, options)


def _print_batch(segment: str, found: ValidBatch, batch: bytes, options: Options) -> None:
    header, place = found.header, DataDirectory.partition_in(os.path.dirname(segment))
    kind = (
        "marker"
        if header.attributes & CONTROL
        else "transactional"
        if header.attributes & TRANSACTIONAL
        else "batch"
    )
    messages, problem = [], None
    try:
        for each in read_records(batch) if options.records else ():
            headers = [(name.decode(errors="replace"), value) for name, value in each.headers]
            messages.append(
                Message(*place, each.offset, each.timestamp, each.key, each.value, headers)
            )
    except ApiError as error:
        problem = error.message
    if options.json:
        content = (
            {"records": list(map(as_json, messages)), "problem": problem} if options.records else {}
        )
        print_json({"path": segment, "position": found.position, **header._asdict(), **content})
        return
    producer = f", producer {header.producer_id}" if header.producer_id >= 0 else ""
    print(
        f"{kind} {header.base_offset}-{header.last_offset} at {found.position}: "
        f"{counted(header.record_count, 'record')}, {header.size} bytes, "
        f"epoch {header.leader_epoch}{producer}"
    )
    for line in [*map(long_line, messages), *filter(None, [problem])]:
        print(f"  {printable(line)}")


def _holes_in(
    folder: LogInspector, on_malformed: Callable[[MalformedBatch], None] | None = None
) -> Iterator[tuple[int | None, LogGap]]:
    """Each damaged range comes with its segment's base offset."""
    if folder.is_mid_swap:
        raise KbrokerError(
            f"compaction was cut short in {folder.path}; start the broker once, or repair"
        )
    if front := folder.lost_front():
        yield None, front
    for base in folder.bases:
        with mapped(folder.segment_path(base)) as content:
            for found in folder.scan(base, content):
                if isinstance(found, LogGap):
                    yield base, found
                elif on_malformed and (problem := problem_in(content, found)):
                    path, offset = folder.segment_path(base), found.header.base_offset
                    on_malformed(MalformedBatch(path, found.position, offset, problem))


@contextmanager
def _partitions(path: str, *, locked: bool) -> Iterator[list[LogInspector]]:
    """The partitions of the data directory at `path`, or the single partition there."""
    directory = DataDirectory(Disk(), path)
    try:
        with ExitStack() as on_exit:
            single = None
            if not (directory.partition_folders() or directory.is_formatted):
                single = directory.path
                directory = DataDirectory(Disk(), os.path.dirname(single))
                if single not in directory.partition_folders():
                    raise KbrokerError(
                        f"{path} is neither a data directory nor a partition's folder"
                    )
            if directory.is_formatted and (locked or directory.has_abandoned_journal()):
                on_exit.callback(directory.close)
                directory.open(None, for_copy=True)
                empty_journal(directory, Disk())
            paths = [single] if single else directory.partition_folders()
            yield [LogInspector(each) for each in paths if os.path.isdir(each)]
    except BrokenPipeError:
        raise
    except OSError as error:
        raise KbrokerError(
            f"cannot use {error.filename or path}: {error.strerror or error}"
        ) from None
