"""A Delta table that knows its topic and its progress. Both of a job's tables are of this kind."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.hadoop_paths import PathLike
from kbroker.pipeline.tables.delta_log import LOG_FOLDER, DeltaFolder, Transaction
from kbroker.pipeline.tables.job_lock import LOCK_FILE, another_job
from kbroker.pipeline.tables.maintenance_policy import retention_properties
from kbroker.pipeline.tables.progress import SEQUENCE, Progress

FORMAT = 1
_FORMAT = "kbroker.format"
_IDENTITY = "kbroker.topic", "kbroker.topicId", "kbroker.mode"
# Delta adds this version to the commit of a MERGE, and skips a MERGE whose version it has.
_COMMAND_NAME = "spark.databricks.delta.write.txnAppId"
_COMMAND_VERSION = "spark.databricks.delta.write.txnVersion"


class Identity(NamedTuple):
    topic: str
    topic_id: str
    mode: str


class TrackedTable:
    """`identity` and `progress` are set once `load` has found the table, or `create` made it."""

    identity: Identity
    progress: Progress
    loaded_version: int  # Of the Delta log, when `load` read the progress.

    def __init__(self, spark: SparkSession, path: PathLike) -> None:
        self.spark = spark
        self.folder = DeltaFolder(spark, path)
        self.place = self.folder.place
        self._sequence = 0

    def load(self) -> bool:
        """Returns whether the table exists. Raises if the folder holds anything else."""
        names = set(self.place.names())
        transaction = self.folder.begin() if LOG_FOLDER in names else None
        if transaction is None or not transaction.exists:
            if names - {LOG_FOLDER, LOCK_FILE}:
                raise PipelineError(f"{self.place} holds other files: choose a new or empty folder")
            return False
        properties, self.loaded_version = transaction.properties, transaction.snapshot.version()
        if _FORMAT not in properties:
            raise PipelineError(
                f"{self.place} is a Delta table that kbroker did not make: choose another folder"
            )
        try:
            if int(properties[_FORMAT]) > FORMAT:
                raise PipelineError(f"{self.place} was written by a newer kbroker: upgrade")
            self.identity = Identity(*(properties[name] for name in _IDENTITY))
            self.progress = Progress.from_versions(self.identity.topic, transaction.versions)
            self._sequence = transaction.versions[SEQUENCE]
        except (KeyError, ValueError):
            raise PipelineError(
                f"kbroker's entries in the log of {self.place} were changed or removed: restore "
                "the table from a copy, or choose another folder"
            ) from None
        return True

    def create(self, identity: Identity, schema: StructType, progress: Progress) -> None:
        transaction = self.folder.begin()
        if transaction.exists:
            raise another_job(self.place)
        named = dict(zip(_IDENTITY, identity, strict=True))
        transaction.describe(schema, {_FORMAT: str(FORMAT), **named, **retention_properties()})
        self.identity = identity
        self.commit(transaction, progress)

    def check_identity(self, wanted: Identity) -> None:
        topic, topic_id, mode = self.identity
        if topic != wanted.topic:
            raise PipelineError(f"{self.place} is of topic {topic!r}: choose another folder")
        if mode != wanted.mode:
            raise PipelineError(
                f"{self.place} was begun in mode {mode}: keep that mode, or choose another folder"
            )
        if topic_id != wanted.topic_id:
            raise PipelineError(
                f"Topic {topic!r} is not the one in {self.place}, as it was created again or is "
                "on another cluster: check the address, or choose another folder"
            )

    def read(self) -> DataFrame:
        return self.folder.read()

    def begin(self) -> Transaction:
        transaction = self.folder.begin()
        if not transaction.exists:
            raise PipelineError(f"{self.place} was moved or removed while the job ran")
        if transaction.versions.get(SEQUENCE) != self._sequence:
            raise another_job(self.place)
        return transaction

    def commit(self, transaction: Transaction, progress: Progress) -> None:
        self._commit(transaction, progress.versions(), self._next_odd() + 1)
        self.progress = progress

    @contextmanager
    def committing(self, transaction: Transaction, progress: Progress) -> Iterator[None]:
        """For one Delta command on `self.spark` that makes its own commit, such as MERGE.

        `transaction` is committed first, and announces the progress. That counts only from the
        command's commit, which makes the sequence even again."""
        self._commit(transaction, progress.announcement(self.progress), self._next_odd())
        self.spark.conf.set(_COMMAND_NAME, SEQUENCE)
        self.spark.conf.set(_COMMAND_VERSION, self._sequence + 1)
        try:
            yield
        finally:
            self.spark.conf.unset(_COMMAND_NAME)
            self.spark.conf.unset(_COMMAND_VERSION)
        if self.folder.begin().versions.get(SEQUENCE) == self._sequence + 1:
            self._sequence += 1
            self.progress = progress
        else:  # The command had nothing to commit, or another job was first.
            self.commit(self.begin(), progress)

    def replace_rows(
        self, rows: DataFrame, progress: Progress, schema: StructType | None = None
    ) -> None:
        transaction = self.begin()
        if schema is not None:
            transaction.describe(schema)
        transaction.remove_old_files()
        transaction.write_files(rows)
        self.commit(transaction, progress)

    def _next_odd(self) -> int:
        # It passes over the even number that an interrupted command may still commit.
        return self._sequence + 1 + self._sequence % 2

    def _commit(self, transaction: Transaction, versions: Mapping[str, int], sequence: int) -> None:
        try:
            transaction.commit({**versions, SEQUENCE: sequence}, guard=SEQUENCE)
        except (Py4JError, PySparkException) as error:
            if "DELTA_CONCURRENT_TRANSACTION" in str(error):
                raise another_job(self.place) from error
            raise
        self._sequence = sequence
