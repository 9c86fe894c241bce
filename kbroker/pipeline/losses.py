"""The offsets that a broker removed before they were archived."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from kbroker.pipeline.archive_folder import ArchiveFolder, ArchiveManifest, OffsetRange
from kbroker.pipeline.broker_link import BrokerLink, Offsets
from kbroker.pipeline.errors import PipelineError

RANGE_COLUMNS = "topic STRING, partition INT, start BIGINT, stop BIGINT"


def check_same_logs(link: BrokerLink, manifest: ArchiveManifest, ends: Offsets) -> None:
    """Spark would take a new log for the old one, skipping some offsets and repeating others."""
    live_ids = link.topic_ids(topic for topic, _ in ends)
    if recreated := manifest.recreated(live_ids):
        raise PipelineError(
            f"Topic {recreated[0]!r} is not the one that was archived, as it was created again or "
            "is on another cluster: check the address, or archive it to a new folder"
        )
    for (topic, partition), end in ends.items():
        if end < (archived := manifest.ends.get((topic, partition), 0)):
            raise PipelineError(
                f"{topic}-{partition} ends at offset {end} and was archived up to {archived}, so "
                "the broker has lost records and will reuse their offsets: archive to a new folder"
            )
    manifest.topic_ids |= live_ids


def newly_lost(
    link: BrokerLink, folder: ArchiveFolder, manifest: ArchiveManifest, ends: Offsets
) -> list[OffsetRange]:
    """The lost offsets between the manifest's ends and `ends`. Whatever the log still holds was
    read, so only offsets below the log's start are looked for in the archive."""
    existing = link.topics()
    moved = [key for key, end in ends.items() if end != manifest.ends.get(key, 0)]
    earliest = link.earliest([key for key in moved if key[0] in existing])
    suspect = []
    for key in moved:
        start, end = manifest.ends.get(key, 0), ends[key]
        if (stop := min(end, earliest.get(key, end))) > start:
            suspect.append((*key, start, stop))
    return holes(folder.records(), suspect) if suspect else []


def holes(records: DataFrame, ranges: list[tuple[str, int, int, int]]) -> list[OffsetRange]:
    """The offsets in `ranges`, which have RANGE_COLUMNS, that `records` lacks."""
    key = ["topic", "partition"]
    bounds = records.sparkSession.createDataFrame(ranges, RANGE_COLUMNS)
    present = (
        records.where(F.col("offset") >= min(start for _, _, start, _ in ranges))
        .join(F.broadcast(bounds), key)
        .where("offset >= start AND offset < stop")
    )
    fenced = present.select(*key, "offset").union(
        bounds.select(*key, F.explode(F.array(F.col("start") - 1, "stop")))
    )
    following = F.lead("offset").over(Window.partitionBy(*key).orderBy("offset"))
    gaps = fenced.select(*key, (F.col("offset") + 1).alias("first"), (following - 1).alias("last"))
    return sorted(OffsetRange(*row) for row in gaps.where("first <= last").collect())
