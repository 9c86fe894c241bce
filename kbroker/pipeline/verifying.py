"""The verify job: compares an archive with the live log."""

import logging
from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kbroker.pipeline import delta_package
from kbroker.pipeline.archive_checks import check_files, misreads, topic_of
from kbroker.pipeline.archive_folder import ArchiveFolder, ArchiveManifest
from kbroker.pipeline.broker_link import BrokerLink, Offsets, unknown_topics
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained
from kbroker.pipeline.findings import Finding, VerifyResult
from kbroker.pipeline.hadoop_paths import HadoopPath, PathLike
from kbroker.pipeline.installation import find_installation
from kbroker.pipeline.selection import topic_list
from kbroker.pipeline.writer_schemas import writer_schemas

log = logging.getLogger("kbroker.pipeline")

_KEY = ["topic", "partition"]
_POSITION = [*_KEY, "offset"]
_BOUNDS = "topic STRING, partition INT, earliest BIGINT, latest BIGINT, is_compacted BOOLEAN"
# The hash passes over nulls, so whether a part is null is hashed too.
_DIGEST = "xxhash64(isnull(key), key, isnull(value), value, timestamp, to_json(headers))"
_OUTCOME = """CASE
    WHEN copies IS NULL THEN 'missing'
    WHEN copies > 1 THEN 'duplicate'
    WHEN archived = live THEN 'same'
    WHEN live IS NOT NULL THEN 'different'
    WHEN offset < earliest OR (is_compacted AND offset < latest) THEN 'gone'
    ELSE 'extra' END"""


def verify(
    spark: SparkSession,
    archive: PathLike,
    *,
    topics: str | Iterable[str] | None = None,
    schema_registry: str | None = None,
    schema_ids: Iterable[int] = (),
    bootstrap_servers: str = "localhost:9092",
    kafka_options: Mapping[str, str] | None = None,
) -> VerifyResult:
    """Compares each record, up to where the archive has come. Holes that the log has too, from
    markers, aborted transactions and compaction, are no findings. `archive` may be a table."""
    with explained("Verifying"):
        is_table = (HadoopPath(spark, archive) / "_delta_log").exists()
    if is_table:
        delta_package.check_installed(find_installation())
        from kbroker.pipeline.tables.verifying import verify_table

        connection = schema_registry, bootstrap_servers, kafka_options
        return verify_table(spark, archive, topic_list(topics), *connection)
    with explained("Verifying"), BrokerLink(spark, bootstrap_servers, kafka_options) as link:
        folder, wanted = ArchiveFolder(spark, archive), topic_list(topics)
        manifest = folder.read_manifest()  # First, so a running job's files are never behind it.
        decoding = manifest.decoding if manifest else None
        archived, unreadable = check_files(folder, decoding, wanted)
        starts, ends = _coverage(archived, manifest)
        keys = sorted(key for key in ends if not wanted or key[0] in wanted)
        names = {topic for topic, _ in keys}
        if missing := (names | set(wanted)) - link.topics():
            raise unknown_topics(missing, link)
        if manifest and (recreated := manifest.recreated(link.topic_ids(names))):
            raise PipelineError(
                f"Topic {recreated[0]!r} is not the one that was archived, as it was created again "
                "or is on another cluster: check the address, or verify only other topics"
            )
        log.info("comparing %d partitions with %s", len(keys), folder.place)
        result = _compare(link, archived, {key: starts.get(key, 0) for key in keys}, ends)
        for each in manifest.lost if manifest else []:
            if each.topic in names:
                count = each.last - each.first + 1
                result.findings.append(Finding("lost", *each[:2], count, each.first, each.last))
        if manifest and decoding and "data" in archived.columns:
            schemas = writer_schemas(manifest, schema_registry, schema_ids, kafka_options)
            groups = misreads(archived, decoding, schemas).collect()
            result.findings += sorted(Finding(*row) for row in groups if row.kind)
        result.unreadable_files = unreadable
        for topic in sorted(set(map(topic_of, unreadable))):
            result.findings.append(Finding("unreadable", topic, -1, 0, -1, -1))
        return result


def _coverage(archived: DataFrame, manifest: ArchiveManifest | None) -> tuple[Offsets, Offsets]:
    """The manifest also shows records that are missing at either end."""
    starts, ends = (dict(manifest.starts), dict(manifest.ends)) if manifest else ({}, {})
    spans = archived.groupBy(*_KEY).agg(F.min("offset"), F.max("offset"))
    for topic, partition, first, last in spans.collect():
        key = topic, partition
        ends[key] = max(ends.get(key, 0), last + 1)
        if manifest is None:
            starts[key] = first
    return starts, ends


def _compare(link: BrokerLink, archived: DataFrame, starts: Offsets, ends: Offsets) -> VerifyResult:
    result = VerifyResult()
    if not starts:
        return result
    names = {topic for topic, _ in starts}
    keys = [key for key in link.partitions(names) if key in starts]
    earliest, latest = link.earliest(keys), link.latest(keys)
    stops = {key: min(ends[key], latest[key]) for key in keys}
    firsts = {key: min(max(starts[key], earliest[key]), stops[key]) for key in keys}
    live = link.read(firsts, stops).select(*_POSITION, F.expr(_DIGEST).alias("live"))
    copies = archived.groupBy(*_POSITION).agg(
        F.count(F.lit(1)).alias("copies"), F.first(F.expr(_DIGEST)).alias("archived")
    )
    joined = copies.join(live, _POSITION, "full").cache()
    try:
        joined.count()
        earliest = link.earliest(keys)  # Retention may have gone on during the read.
        compacted = {
            name: "compact" in link.topic_setting(name, "cleanup.policy") for name in names
        }
        bounds = [(*key, earliest[key], latest[key], compacted[key[0]]) for key in keys]
        outcomes = (
            joined.join(F.broadcast(link.spark.createDataFrame(bounds, _BOUNDS)), _KEY, "left")
            .groupBy(F.expr(_OUTCOME), *_KEY)
            .agg(F.count(F.lit(1)), F.min("offset"), F.max("offset"))
        )
        for finding in sorted(Finding(*row) for row in outcomes.collect()):
            if finding.kind == "same":
                result.same += finding.offsets
            elif finding.kind == "gone":
                result.gone_from_log += finding.offsets
            else:
                result.findings.append(finding)
    finally:
        joined.unpersist()
    return result
