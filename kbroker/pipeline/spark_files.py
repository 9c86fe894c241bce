"""Files at any Hadoop URI, as the CSV reader's `Files`. One task reads each, from its start."""

import importlib
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter
from typing import Any
from urllib.parse import unquote

from pyspark import RDD, StorageLevel, cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kbroker.files.csv_files import CheckedFiles, Scan, T
from kbroker.files.errors import FileError
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.file_sources import ORDER, place_in_input
from kbroker.pipeline.hadoop_paths import HadoopPath

_CHUNK_BYTES = 1024 * 1024
_TASKS_PER_CORE = 4
_MESSAGES = "key STRING, value STRING, _file STRING, _split LONG, _row LONG"

Task = Callable[[Iterable[Any]], Iterator[Any]]


class SparkFiles:
    """Spark reads the files once, and keeps their bytes on the executors' disks until `stack`
    ends. So what is sent is what was checked."""

    def __init__(self, spark: SparkSession, files: list[HadoopPath], stack: ExitStack) -> None:
        self._spark, self._stack = spark, stack
        self._files = {str(file): file for file in files}
        self.names = list(self._files)
        # The text source is the one that streams and decompresses. It leaves the bytes alone.
        lines = spark.read.text([file.literal for file in files], lineSep="\n")
        tasks = min(len(files), _TASKS_PER_CORE * spark.sparkContext.defaultParallelism)
        ordered = (
            lines.select(F.col("value").cast("binary"), *place_in_input())
            .repartition(tasks, "_file")
            .sortWithinPartitions(*ORDER)
            .select("_file", "value")
        )
        names = {_path_of(file.uri): name for name, file in self._files.items()}
        self._chunks = _run(ordered.rdd, lambda rows: _in_chunks(rows, names))
        stack.callback(self._chunks.persist(StorageLevel.DISK_ONLY).unpersist)

    def head(self, name: str, max_bytes: int) -> bytes:
        return self._files[name].read(max_bytes)

    def scan(self, scans: Mapping[str, Scan[T]]) -> dict[str, T]:
        def task(chunks: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, T | None, str | None]]:
            for name, own in _by_file(chunks):
                try:
                    if name in scans:
                        yield name, scans[name](own), None
                except FileError as error:
                    yield name, None, str(error)

        outcomes = _run(self._chunks, task).collect() if scans else []
        if faults := sorted((name, fault) for name, _, fault in outcomes if fault):
            raise FileError(faults[0][1])
        results = {name: result for name, result, _ in outcomes}
        if unread := scans.keys() - results.keys():
            raise PipelineError(
                f"Spark does not read {min(unread)}: give it a name that starts with a letter"
            )
        return results

    def messages(self, checked: CheckedFiles) -> DataFrame:
        """The records, with their place in the input."""
        readers = checked.readers

        def task(chunks: Iterable[tuple[str, bytes]]) -> Iterator[tuple[object, ...]]:
            for name, own in _by_file(chunks):
                for batch in readers[name](own) if name in readers else ():
                    yield from ((key, value, name, 0, line) for line, key, value in batch)

        rows = self._spark.createDataFrame(_run(self._chunks, task), _MESSAGES, verifySchema=False)
        self._stack.callback(rows.persist(StorageLevel.DISK_ONLY).unpersist)
        return rows


def shipped(task: Task) -> bytes:
    """The function with all of kbroker's code that it calls, so that executors need none."""
    names = [name for name in sys.modules if name.startswith("kbroker.files.")]
    pickler: Any = cloudpickle
    with ExitStack() as stack:
        for module in map(importlib.import_module, ["kbroker.errors", __name__, *names]):
            pickler.register_pickle_by_value(module)
            stack.callback(pickler.unregister_pickle_by_value, module)
        return bytes(pickler.dumps(task))


def _run(rows: "RDD[Any]", task: Task) -> "RDD[Any]":
    code = shipped(task)
    return rows.mapPartitions(lambda part: pickle.loads(code)(part))


def _in_chunks(
    lines: Iterable[tuple[str, bytes]], names: Mapping[str, str]
) -> Iterator[tuple[str, bytes]]:
    """Puts the LFs back."""
    for uri, own in groupby(lines, itemgetter(0)):
        name, chunk, sent = names[_path_of(unquote(uri))], bytearray(), 0
        for _, line in own:
            if len(chunk) > _CHUNK_BYTES:
                yield name, bytes(chunk)
                chunk, sent = bytearray(), sent + len(chunk)
            chunk += line
            chunk += b"\n"
        # Spark does not say whether an LF ends the file. Only big-endian UTF-16 or 32 needs it.
        is_needed = chunk.endswith(b"\0\n") and (sent + len(chunk)) % 2 == 0
        yield name, bytes(chunk if is_needed else chunk[:-1])


def _by_file(chunks: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, Iterator[bytes]]]:
    for name, own in groupby(chunks, itemgetter(0)):
        yield name, map(itemgetter(1), own)


def _path_of(uri: str) -> str:
    """Hadoop writes file:/a where Spark may write file:///a."""
    return re.sub(r"^[^:/]+:/*", "", uri)
