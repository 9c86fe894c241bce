"""`kbroker produce`: write a record for each line of the input."""

import asyncio
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from itertools import chain
from stat import S_ISREG
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

from kbroker.cli import schema_options
from kbroker.cli.csv_options import given_csv_flags
from kbroker.cli.lines import line_groups
from kbroker.cli.output import counted, report
from kbroker.cli.progress import ProgressLine
from kbroker.cli.run_client import Options, connected
from kbroker.client.producer import TopicProducer, batch_bytes
from kbroker.errors import ConfigError, KbrokerError
from kbroker.protocol.records import Record
from kbroker.rpc.errors import ClientError
from kbroker.rpc.partitioners import PARTITIONERS
from kbroker.views import exact_json, record_json

if TYPE_CHECKING:
    from kbroker.cli.schema_input import InputEncoder

Placed = list[tuple[int | None, Record]]

# A record seldom has more than this many times its line's bytes, even as Avro with a key.
_MAX_GROWTH = 8


def produce(options: Options) -> None:
    _check_flags(options)
    with ExitStack() as stack:
        file = _input(options.file, stack)
        runner, cluster = stack.enter_context(connected(options))
        encoder = runner.run(schema_options.encoder(options))  # A refusal creates no topic.
        if encoder and encoder.encodes_lines:
            options.format = "jsonl"
        if file.isatty():
            print("Type one record on each line, and end with Ctrl-D.", file=sys.stderr)
        rows = None
        if options.format == "csv":
            from kbroker.cli.produce_csv import CsvRecords

            runner.run(cluster.metadata([]))  # A wrong address is named before a long check.
            rows = CsvRecords(options, file, runner, encoder, stack)
        writer = runner.run(
            TopicProducer.open(cluster, options.topic, PARTITIONERS[options.partitioner])
        )
        writer.check_partition(options.partition)
        lines = _Lines(options, runner, encoder, writer, runner.run(writer.size_limit()))
        progress = stack.enter_context(ProgressLine())
        try:
            if rows is None:
                batches = lines.records(file)
            elif excess := lines.excess(rows.largest_bytes):
                raise KbrokerError(f"{rows.largest_place}: {excess}")
            else:
                batches = ([(options.partition, each) for each in batch] for batch in rows)
            for batch in batches:
                runner.run(writer.write(batch))
                if not file.isatty():
                    progress.show(f"{counted(writer.written, 'record')} written")
        except KbrokerError as error:
            raise KbrokerError(f"{error}. Written so far: {writer.written:,}") from None
    outcome = {"topic": options.topic, "records": writer.written}
    report(options, outcome, f"Wrote {counted(writer.written, 'record')} to {options.topic}.")


def _check_flags(options: Options) -> None:
    if options.key_field is not None and options.format is None:
        options.format = "jsonl"
    if options.key_field is not None and options.format not in ("jsonl", "csv"):
        raise ConfigError("--key-field needs --format jsonl or csv")
    if options.key_separator is not None and (options.format or "lines") != "lines":
        raise ConfigError("--key-separator needs --format lines")
    if options.key_separator == "":
        raise ConfigError("--key-separator must not be empty")
    if options.format != "csv" and (given := given_csv_flags(options)):
        raise ConfigError(f"--{min(given).replace('_', '-')} needs --format csv")


class _Lines(NamedTuple):
    options: Options
    runner: asyncio.Runner
    encoder: "InputEncoder | None"
    writer: TopicProducer
    limit: tuple[int, str] | None

    def records(self, file: BufferedReader) -> Iterator[Placed]:
        """Yields the records before the first faulty line, and then raises its error."""
        if self.limit and S_ISREG(os.fstat(file.fileno()).st_mode):
            self._check_long_lines(file)
        number = 1
        for lines in line_groups(file):
            records, fault, _ = self._read(lines, number)
            yield records
            if fault:
                raise KbrokerError(fault)
            number += len(lines)

    def excess(self, size: int) -> str | None:
        if self.limit is None or size <= self.limit[0]:
            return None
        return (
            f"its record takes {size:,} bytes, and the topic allows {self.limit[0]:,}; "
            f"raise the topic's {self.limit[1]}"
        )

    def _check_long_lines(self, file: BufferedReader) -> None:
        """A file, unlike a pipe, can be refused before any of it is sent."""
        start = file.tell()
        for number, line in enumerate(chain.from_iterable(line_groups(file)), start=1):
            if self.limit and len(line) * _MAX_GROWTH > self.limit[0]:
                _, fault, is_too_large = self._read([line], number)
                if is_too_large:
                    raise KbrokerError(fault)
        file.seek(start)

    def _read(self, lines: list[bytes], first_number: int) -> tuple[Placed, str | None, bool]:
        """The records before the first faulty line, its error, and whether that is its size."""
        records, numbers, fault = _parse_all(lines, first_number, self.options, self.writer)
        if self.encoder:
            given = [lines[each - first_number] for each in numbers]
            records, misfit = self.runner.run(self.encoder.encode(records, given))
            fault = f"line {numbers[len(records)]}: {misfit}" if misfit else fault
        for at, (_, record) in enumerate(records):
            if excess := self.excess(batch_bytes(record)):
                return records[:at], f"line {numbers[at]}: {excess}", True
        return records, fault, False


def _input(path: str | None, stack: ExitStack) -> BufferedReader:
    if path in (None, "-"):
        return cast(BufferedReader, sys.stdin.buffer)
    try:
        return stack.enter_context(open(path or "", "rb"))
    except OSError as error:
        raise KbrokerError(f"cannot read {path}: {error.strerror}; check the name") from None


def _parse_all(
    lines: list[bytes], first_number: int, options: Options, writer: TopicProducer
) -> tuple[list[tuple[int | None, Record]], list[int], str | None]:
    """Returns the records before the first faulty line, their lines' numbers, and its error."""
    numbers: list[int] = []
    records: list[tuple[int | None, Record]] = []
    now_ms = time.time_ns() // 1_000_000
    key = None if options.key is None else os.fsencode(options.key)
    headers = [(os.fsencode(name), os.fsencode(value)) for name, value in options.header]
    for number, line in enumerate(lines, start=first_number):
        if options.format in ("jsonl", "records") and not line.strip():
            continue
        try:
            index, record = _parse(line, now_ms, options)
            index = index if options.partition is None else options.partition
            writer.check_partition(index)
        except (ValueError, RecursionError, ClientError) as error:
            return records, numbers, f"line {number}: {error}"
        if key is not None:
            record = record._replace(key=key)
        if headers:
            record = record._replace(headers=[*record.headers, *headers])
        records.append((index, record))
        numbers.append(number)
    return records, numbers, None


def _parse(line: bytes, now_ms: int, options: Options) -> tuple[int | None, Record]:
    if options.format == "records":
        content = _json(line, numbers=exact_json.float_if_exact)
        return record_json.from_json(content, now_ms, "; for plain JSON Lines, use --format jsonl")
    key = None
    if options.format == "jsonl":
        content, field = _json(line, numbers=str), options.key_field
        if field is not None:
            if not isinstance(content, dict) or field not in content:
                raise ValueError(f"it has no field {field!r}; check --key-field")
            key = record_json.as_bytes(content[field])
    elif options.key_separator is not None:
        separator = os.fsencode(options.key_separator.replace("\\t", "\t"))
        key, found, line = line.partition(separator)
        if not found:
            raise ValueError(f"it has no {options.key_separator!r} after its key")
    return None, Record(key, line, now_ms)


def _json(line: bytes, numbers: Any) -> Any:
    def refuse(name: str) -> NoReturn:
        raise ValueError(f"{name} is not JSON; write null or a string")

    try:
        return json.loads(line.decode(), parse_float=numbers, parse_constant=refuse)
    except UnicodeError:
        raise ValueError("it is not UTF-8; save it so") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.lower()} at column {error.colno}"
        raise ValueError(f"it is not JSON ({cause}); put one whole value on each line") from None
