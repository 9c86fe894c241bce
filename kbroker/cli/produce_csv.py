"""`kbroker produce --format csv`: checks a whole file, and then writes a record for each row."""

import asyncio
import os
import pickle
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

from kbroker.cli.csv_options import given_csv_flags
from kbroker.cli.output import print_note
from kbroker.cli.run_client import Options
from kbroker.client.producer import batch_bytes
from kbroker.errors import KbrokerError
from kbroker.files.csv_files import check_files
from kbroker.files.local_file import LocalFile
from kbroker.files.options import CsvOptions
from kbroker.files.records import RowRecord
from kbroker.protocol.records import Record

if TYPE_CHECKING:
    from kbroker.cli.schema_input import InputEncoder


class CsvRecords:
    """A file's records, which wait in a temporary file until all of them are known to be good."""

    def __init__(
        self,
        options: Options,
        file: IO[bytes],
        runner: asyncio.Runner,
        encoder: "InputEncoder | None",
        stack: ExitStack,
    ) -> None:
        self._runner, self._encoder = runner, encoder
        self._name = "the input" if options.file in (None, "-") else options.file
        self._headers: Sequence[tuple[bytes, bytes | None]] = [
            (os.fsencode(name), os.fsencode(value)) for name, value in options.header
        ]
        self._batches = 0
        self.largest_bytes, self.largest_place = 0, ""
        key = options.key_field if options.key is None else options.key
        try:
            self._kept = stack.enter_context(TemporaryFile())  # noqa: SIM115
            local = LocalFile(self._name, file, stack)
            checked = check_files(
                local,
                CsvOptions(key, **given_csv_flags(options)),
                print_note,
                lambda names: runner.run(encoder.field_types(names)) if encoder else {},
            )
            local.scan({self._name: lambda chunks: self._keep(checked.readers[self._name](chunks))})
            self._kept.seek(0)
        except OSError as error:
            raise KbrokerError(
                f"cannot copy {self._name} to a temporary file: {error.strerror}; check $TMPDIR"
            ) from None

    def __iter__(self) -> Iterator[list[Record]]:
        for _ in range(self._batches):
            now_ms = time.time_ns() // 1_000_000
            rows = pickle.load(self._kept)
            yield [Record(key, value, now_ms, self._headers) for key, value in rows]

    def _keep(self, batches: Iterable[list[RowRecord]]) -> None:
        for rows in batches:
            records = [
                Record(None if key is None else key.encode(), value.encode(), 0, self._headers)
                for _, key, value in rows
            ]
            if self._encoder:
                records, misfit = self._runner.run(self._encoder.encode_rows(records))
                if misfit:
                    raise KbrokerError(f"{self._name}, line {rows[len(records)][0]}: {misfit}")
                self._headers = list(records[0].headers)  # Without an id that would overrule ours.
            size, line = max(zip(map(batch_bytes, records), (row[0] for row in rows), strict=True))
            if size > self.largest_bytes:
                self.largest_bytes, self.largest_place = size, f"{self._name}, line {line}"
            pickle.dump([(each.key, each.value) for each in records], self._kept)
            self._batches += 1
