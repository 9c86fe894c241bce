"""A folder that a stream fills with Parquet files by topic and date: an archive or its quarantine.

Spark's own reader follows the absolute paths in `_spark_metadata`, which in a copy lead to the
original. This one reads the folder's own files.
"""

from collections.abc import Collection

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.file_log import FileLog, name_within
from kbroker.pipeline.hadoop_paths import HadoopPath
from kbroker.pipeline.streams import CHECKPOINT

_PARTS = "topic=*/date=*/part-*.parquet"
_CHECKED = {"parquet.page.verify-checksum.enabled": "true"}


class ParquetSink:
    def __init__(self, spark: SparkSession, place: HadoopPath) -> None:
        self.place = place
        self.log = FileLog(place / "_spark_metadata", place)
        self._spark = spark

    def parts(self) -> set[str]:
        """The data files that are there, committed or not."""
        return self.place.matches(_PARTS)

    def last_batch(self, stage: str) -> int:
        """The last batch that has begun ("offsets") or ended ("commits"), or -1."""
        names = (self.place / CHECKPOINT / stage).names()
        return max((int(name) for name in names if name.isdigit()), default=-1)

    def check_resumable(self) -> None:
        """Spark would skip or repeat batches in a folder that was copied only in part. Each step
        of a batch is looked at before the step that precedes it, as a job may be running."""
        ended, has_files = self.last_batch("commits"), bool(self.parts())
        listed = self.log.read().last_batch
        begun = self.last_batch("offsets")
        if not ended <= listed <= begun or (has_files and begun < 0):
            raise PipelineError(
                f"{self.place} is incomplete, as its {CHECKPOINT} and _spark_metadata do not fit "
                "its files: copy the whole folder while no job writes to it, or choose a new one"
            )

    def committed(self, schema: str | StructType) -> DataFrame:
        """Reading fails if a file is missing."""
        if self.log.place.exists() and self.log.read().is_in_place:
            return self._spark.read.schema(schema).parquet(self.place.uri)
        whole, broken = self.by_size()
        if broken:
            raise PipelineError(
                f"{self.place / min(broken)} is missing or damaged: restore it from a copy"
            )
        return self.read(whole, schema)

    def by_size(self) -> tuple[set[str], set[str]]:
        """The committed files that have their listed size, and the other committed files."""
        if not self.log.place.exists():
            return set(self.place.sizes("topic=*/date=*/[^_.]*")), set()
        listed = self.log.read().sizes
        found = self.place.sizes(_PARTS)
        whole = {name for name, size in listed.items() if found.get(name) == size}
        return whole, listed.keys() - whole

    def read(
        self, names: Collection[str], schema: str | StructType, *, skip_damaged: bool = False
    ) -> DataFrame:
        if not names:
            return self._spark.createDataFrame([], schema)
        reader = self._spark.read.schema(schema).options(**_CHECKED)
        reader = reader.options(basePath=self.place.uri, ignoreCorruptFiles=skip_damaged)
        return reader.parquet(*(self.place.literal_of(name) for name in sorted(names)))

    def undamaged(self, names: Collection[str], schema: str | StructType) -> set[str]:
        """The files of which as many rows can be read, in every column, as their footers state."""
        rows = self.read(names, schema, skip_damaged=True)
        stated = count_by_file(rows, F.lit(0))
        # Spark cannot hash a map, which `data` may hold.
        columns = [F.to_json(F.struct(n)) if n == "data" else F.col(n) for n in rows.columns]
        read = count_by_file(rows, F.hash(*columns))
        return {name for name, count in stated.items() if read.get(name) == count}


def count_by_file(rows: DataFrame, needed: Column) -> dict[str, int]:
    """Spark reads only the columns from which `needed` is computed."""
    marked = rows.select(F.input_file_name().alias("file"), needed.alias("needed"))
    counts = marked.groupBy("file").agg(F.count(F.lit(1)), F.max("needed"))
    return {name_within(url): count for url, count, _ in counts.collect()}
