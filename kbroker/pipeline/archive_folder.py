"""An archive's folder: its records, and the manifest (`_ledger`) of the offsets that it covers."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

from kbroker.pipeline.broker_link import Offsets, offsets_from_json, offsets_to_json
from kbroker.pipeline.decoding import Decoding
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.file_log import FileLog
from kbroker.pipeline.hadoop_paths import HadoopPath, PathLike
from kbroker.pipeline.parquet_sink import ParquetSink
from kbroker.pipeline.selection import TopicSelection
from kbroker.pipeline.streams import CHECKPOINT

FORMAT = 1
# The schema is explicit, or Spark would read a topic name such as "007" as a number.
RAW_COLUMNS = (
    "partition INT, offset BIGINT, timestamp TIMESTAMP, timestamp_type INT, key BINARY, "
    "value BINARY, headers ARRAY<STRUCT<key: STRING, value: BINARY>>, topic STRING, date DATE"
)
_MANIFEST_SUFFIX = ".json"


class OffsetRange(NamedTuple):
    topic: str
    partition: int
    first: int
    last: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition} offsets {self.first} to {self.last}"


@dataclass
class ArchiveManifest:
    selection: TopicSelection
    decoding: Decoding | None
    starts: Offsets = field(default_factory=dict)  # Where archiving began. Otherwise at 0.
    ends: Offsets = field(default_factory=dict)  # Below these, all is archived or in `lost`.
    lost: list[OffsetRange] = field(default_factory=list)
    topic_ids: dict[str, str] = field(default_factory=dict)
    writer_schemas: dict[str, str] | None = None  # Of Avro, by id. See `WriterSchemas.known`.

    def recreated(self, live_ids: dict[str, str]) -> list[str]:
        """The topics whose offsets now name other records than the archived ones."""
        known = self.topic_ids
        return sorted(name for name, live in live_ids.items() if known.get(name, live) != live)


class ArchiveFolder:
    def __init__(self, spark: SparkSession, path: PathLike) -> None:
        self.spark = spark
        self.place = HadoopPath(spark, path)
        self.checkpoint = self.place / CHECKPOINT
        self.sink = ParquetSink(spark, self.place)
        self.quarantine = ParquetSink(spark, self.place / "_quarantine")
        self._manifests = self.place / "_ledger"

    def check_exists(self) -> None:
        if not any(name == "_ledger" or name.startswith("topic=") for name in self.place.names()):
            raise PipelineError(f"There is no archive at {self.place}: check the path")

    def records(self) -> DataFrame:
        """The records of the micro-batches that Spark has committed."""
        self.check_exists()
        return self.sink.committed(RAW_COLUMNS)

    def prepare_to_write(self) -> None:
        """Takes up a folder that was moved or copied here, or refuses it before any change."""
        self.sink.check_resumable()
        self.quarantine.check_resumable()
        # The files that the quarantine's stream has read. It would take moved ones for new.
        FileLog(self.quarantine.place / CHECKPOINT / "sources/0", self.place).relocate()
        self.quarantine.log.relocate()
        self.sink.log.relocate()

    def read_manifest(self) -> ArchiveManifest | None:
        if not (names := self._manifest_names()):
            return None
        file = self._manifests / names[-1]
        try:
            content = json.loads(file.read())
            if content["format"] > FORMAT:
                raise PipelineError(f"{self.place} was written by a newer kbroker: upgrade")
            return ArchiveManifest(
                TopicSelection(*content["selection"]),
                content["decoding"] and Decoding(*content["decoding"]),
                offsets_from_json(json.dumps(content["starts"])),
                offsets_from_json(json.dumps(content["ends"])),
                [OffsetRange(*each) for each in content["lost"]],
                content.get("topic_ids", {}),
                content.get("writer_schemas"),
            )
        except (ValueError, KeyError, TypeError):
            raise PipelineError(f"{file} is damaged: restore it from a copy") from None

    def write_manifest(self, manifest: ArchiveManifest) -> None:
        """Writes under a new name each time, since not every file system can replace a file."""
        content: dict[str, Any] = {"format": FORMAT, **asdict(manifest)}
        for name in "starts", "ends":
            content[name] = json.loads(offsets_to_json(content[name]))
        older = self._manifest_names()
        number = int(older[-1].removesuffix(_MANIFEST_SUFFIX)) + 1 if older else 0
        (self._manifests / f"{number:012d}{_MANIFEST_SUFFIX}").write(json.dumps(content).encode())
        for name in older:
            (self._manifests / name).remove()

    def _manifest_names(self) -> list[str]:
        return [name for name in self._manifests.names() if name.endswith(_MANIFEST_SUFFIX)]
