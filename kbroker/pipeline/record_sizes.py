"""Fits a job's producer to its topic's size limit, and refuses a larger record beforehand."""

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from kbroker.pipeline.broker_link import BrokerLink
from kbroker.pipeline.errors import PipelineError
from kbroker.protocol.batch import HEADER_BYTES

_JAVA_REQUEST_BYTES, _JAVA_BUFFER_BYTES, _JAVA_BATCH_BYTES = 2**20, 2**25, 2**14
_JAVA_ESTIMATE_BYTES = 17  # By how much the Java producer may overestimate a record.


def batch_bytes(*, has_headers: bool = False) -> Column:
    """The size of a batch that holds only this row's record. The topic's limit applies to that."""
    size = 3 + _field_bytes(F.col("key")) + _field_bytes(F.col("value"))
    if has_headers:
        headers = F.aggregate(
            "headers",
            _varint_bytes(F.size("headers")),
            lambda total, each: total + _field_bytes(each["key"]) + _field_bytes(each["value"]),
        )
        size += F.coalesce(headers, F.lit(1))
    else:
        size += 1
    return HEADER_BYTES + _varint_bytes(size) + size


def checked_limit(link: BrokerLink, topic: str, largest: int, what: str) -> int | None:
    """The topic's limit, if the user may read it. Only the broker can judge a compressed record."""
    found = link.size_limit(topic)
    if found and largest > found[1] and link.settings.get("compression.type", "none") == "none":
        raise PipelineError(
            f"{what} is too large: it takes {largest:,} bytes, and topic {topic!r} allows "
            f"{found[1]:,}; give the topic a higher {found[0]}"
        )
    return found[1] if found else None


def sink_options(
    link: BrokerLink, topic: str, messages: DataFrame, what: str, defaults: Mapping[str, str]
) -> dict[str, str]:
    """The options of Spark's Kafka sink for these keys and values. `what` names one of them."""
    start = F.substring(F.col("value"), 1, 60).alias("start")
    found = messages.agg(F.max(F.struct(batch_bytes().alias("bytes"), start))).collect()[0][0]
    largest, what = (found.bytes, f"{what}, {found.start!r},") if found else (0, what)
    limit = checked_limit(link, topic, largest, what)
    needed = largest + _JAVA_ESTIMATE_BYTES
    options = {
        "kafka.max.request.size": str(max(_JAVA_REQUEST_BYTES, needed)),
        "kafka.buffer.memory": str(max(_JAVA_BUFFER_BYTES, 2 * needed)),
    }
    for name in "max.request.size", "buffer.memory":
        if (given := link.settings.get(name, "").strip()).isdecimal() and int(given) < needed:
            raise PipelineError(
                f"{what} needs a {name} of {needed:,}: raise or remove that setting"
            )
    options |= {**defaults, **link.write_options}
    batch = options.get("kafka.batch.size", str(_JAVA_BATCH_BYTES))
    if limit is not None and batch.isdecimal() and int(batch) > limit:
        options["kafka.batch.size"] = str(limit)
    return options


def _field_bytes(data: Column) -> Column:
    size = F.coalesce(F.octet_length(data), F.lit(0))
    return _varint_bytes(size) + size


def _varint_bytes(number: Column) -> Column:
    return sum(((number >= 2**bits).cast("int") for bits in (6, 13, 20, 27)), F.lit(1))
