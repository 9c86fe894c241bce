"""Delta Lake's own transactions, through its JVM classes. Its DataFrame API takes one application
version per commit, and cannot write files first and decide afterwards whether to commit them."""

import json
import re
from collections.abc import Mapping
from typing import Any, cast

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from kbroker.pipeline.hadoop_paths import HadoopPath, PathLike

LOG_FOLDER = "_delta_log"
_LOCAL_TIMESTAMP = re.compile(r'"(type|elementType|valueType)":"timestamp_ntz"')


class DeltaFolder:
    def __init__(self, spark: SparkSession, path: PathLike) -> None:
        self.spark = spark
        self.place = HadoopPath(spark, path)
        java = cast(Any, spark._jvm)
        self._logs = java.org.apache.spark.sql.delta.DeltaLog
        self._path = java.org.apache.hadoop.fs.Path(self.place.uri)
        # This JVM may remember another table that was at this path.
        self._logs.invalidateCache(spark._jsparkSession, self._path)

    def begin(self) -> "Transaction":
        log = self._logs.forTable(self.spark._jsparkSession, self._path)
        return Transaction(self.spark, log, log.startTransaction())

    def read(self) -> DataFrame:
        return self.spark.read.format("delta").load(self.place.uri)


class Transaction:
    """Nothing that it does is visible before `commit`."""

    def __init__(self, spark: SparkSession, log: Any, transaction: Any) -> None:
        self._spark = spark
        self._java = cast(Any, spark._jvm)
        self._delta = self._java.org.apache.spark.sql.delta
        self._log = log
        self._transaction = transaction
        self._added: list[Any] = []
        self._removed: list[Any] = []
        self.exists: bool = transaction.readVersion() >= 0
        self._metadata = json.loads(transaction.metadata().json())["metaData"]
        self.snapshot = transaction.snapshot()
        # Delta's checksum file has the totals of its version. Any other source costs a Spark job.
        self._totals = self._from_java(self.snapshot.checksumOpt()) or {}
        listed = self._totals.get("setTransactions")
        if listed is None:
            listed = self._from_java(self.snapshot.setTransactions()) if self.exists else []
        self.versions: dict[str, int] = {each["appId"]: each["version"] for each in listed}

    @property
    def file_count(self) -> int:
        return int(self._totals["numFiles"] if self._totals else self.snapshot.numOfFiles())

    @property
    def properties(self) -> dict[str, str]:
        return dict(self._metadata["configuration"])

    @property
    def schema(self) -> StructType:
        return StructType.fromJson(json.loads(self._metadata["schemaString"]))

    def describe(self, schema: StructType, properties: Mapping[str, str] | None = None) -> None:
        """Sets the table's schema and adds properties: at most once, and before `write_files`."""
        self._metadata["schemaString"] = schema.json()
        self._metadata["configuration"] |= properties or {}
        # Only a new table gets this feature from its schema alone.
        if _LOCAL_TIMESTAMP.search(self._metadata["schemaString"]):
            self._metadata["configuration"]["delta.feature.timestampNtz"] = "supported"
        # True ignores the session's default properties, which may turn on what readers lack.
        self._transaction.updateMetadata(self._action("metaData", self._metadata), True)

    def write_files(self, rows: DataFrame) -> None:
        self._added += self._list(self._transaction.writeFiles(rows._jdf))

    def written_rows(self) -> DataFrame:
        paths = [each.literal for each in self._written_paths()]
        if not paths:
            return self._spark.createDataFrame([], self.schema)
        return self._spark.read.schema(self.schema).parquet(*paths)

    def delete_written_files(self) -> None:
        for each in self._written_paths():
            each.remove()
        self._added = []

    def remove_old_files(self) -> None:
        self._removed = [each.remove() for each in self._list(self._transaction.filterFiles())]

    def commit(self, versions: Mapping[str, int], *, guard: str) -> None:
        """Delta refuses the commit if another one has set the version `guard` meanwhile."""
        self._transaction.readTxn().addOne(guard)
        changed = [
            self._action("txn", {"appId": name, "version": version})
            for name, version in versions.items()
            if self.versions.get(name) != version
        ]
        modes = self._java.org.apache.spark.sql.streaming.OutputMode
        operation = getattr(self._delta, "DeltaOperations$StreamingUpdate")(
            modes.Complete() if self._removed else modes.Append(),
            guard,
            versions[guard],
            self._java.scala.Option.empty(),
        )
        actions = self._java.PythonUtils.toSeq(changed + self._added + self._removed)
        self._transaction.commit(actions, operation)

    def _written_paths(self) -> list[HadoopPath]:
        paths = (each.absolutePath(self._log).toString() for each in self._added)
        return [HadoopPath(self._spark, each) for each in paths]

    def _action(self, kind: str, content: Mapping[str, object]) -> Any:
        return self._delta.actions.Action.fromJson(json.dumps({kind: content}))

    def _from_java(self, value: object) -> Any:
        return json.loads(self._delta.util.JsonUtils.mapper().writeValueAsString(value))

    def _list(self, sequence: Any) -> list[Any]:
        return list(self._java.scala.jdk.javaapi.CollectionConverters.asJava(sequence))
