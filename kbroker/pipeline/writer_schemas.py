"""Learns which schema each id in an archive's Avro records stands for."""

import logging
from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.errors import KbrokerError
from kbroker.pipeline import avro_decoding
from kbroker.pipeline.archive_folder import ArchiveManifest
from kbroker.pipeline.avro_decoding import Writers
from kbroker.pipeline.decoding import Decoding
from kbroker.pipeline.errors import PipelineError
from kbroker.schemas.formats import parse
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource, SchemaType

log = logging.getLogger("kbroker.pipeline")

MAX_SCHEMA_IDS = 200  # Each is a branch of the query.
_MAX_REASON_CHARS = 400
_CURE = "give --schema-registry, or the schema's --schema-id"


class WriterSchemas:
    """`known` is stored in the manifest. It is None while the records are left to show which id
    is the given schema's."""

    def __init__(
        self,
        decoding: Decoding,
        known: Mapping[str, str] | None,
        registry_url: str | None,
        own_ids: Iterable[int],
        settings: Mapping[str, str],
    ) -> None:
        self.known = None if known is None else dict(known)
        self.has_prefix = decoding.has_registry_prefix
        self._decoding = decoding
        self._schema_id = avro_decoding.id_column(self.has_prefix)
        self._registry = SchemaRegistryClient(registry_url, settings) if registry_url else None
        self._refusals: dict[str, str] = {}
        self._seen: set[str] = set()
        if own := dict.fromkeys(map(str, own_ids), decoding.schema):
            self.known = {k: v for k, v in (known or {}).items() if v != decoding.schema} | own
        if self._registry:
            # An earlier run may have taken an id for the given schema's.
            self._look_up(self._registry, list(self.known or ()))

    @property
    def writers(self) -> Writers:
        can_learn = (self._registry or self.known is None) and len(self._seen) < MAX_SCHEMA_IDS
        seen = self._seen if can_learn else None
        return Writers(self.known or {}, self._refusals, seen, self._registry is not None)

    def learn(self, records: DataFrame, archived: DataFrame | None = None) -> bool:
        """Returns whether `writers` has changed."""
        if self.writers.seen is None:
            return False
        seen_before = len(self._seen)
        if self._registry:
            self._look_up(self._registry, self._unseen(records))
        else:
            self._infer(records, archived)
        return len(self._seen) > seen_before or self.writers.seen is None

    def _unseen(self, records: DataFrame) -> list[str]:
        ids = records.where(self._decoding.payload.isNotNull()).select(self._schema_id.alias("id"))
        unseen = ids.dropna().where(~F.col("id").isin(list(self._seen)))
        by_use = unseen.groupBy("id").count().orderBy(F.desc("count"), "id")
        return [row.id for row in by_use.limit(MAX_SCHEMA_IDS - len(self._seen)).collect()]

    def _infer(self, records: DataFrame, archived: DataFrame | None) -> None:
        """The user says that the values have the given schema, which settles it if only one id can
        be meant. An id that the archive already has comes first."""
        fitting = [] if archived is None else self._fitting(archived)
        if not fitting:
            evidence = records.select("value", "headers")
            fitting = self._fitting(
                evidence if archived is None else evidence.union(archived.select(evidence.columns))
            )
        if len(fitting) == 1:
            log.warning("taking id %s for the given schema's; to be sure, %s", fitting[0], _CURE)
            self.known = {fitting[0]: self._decoding.schema}
        elif fitting:
            log.warning("the ids %s all fit the given schema: %s", ", ".join(fitting), _CURE)
            self.known = {}
        elif self._seen:
            log.warning("no schema id fits the given schema: %s", _CURE)

    def _fitting(self, records: DataFrame) -> list[str]:
        payload, schema = self._decoding.payload, self._decoding.schema
        ids = avro_decoding.fitting_ids(records, payload, self._schema_id, schema)
        rows = ids.orderBy(F.desc("fits")).limit(MAX_SCHEMA_IDS).collect()
        self._seen.update(row.id for row in rows)
        return sorted(row.id for row in rows if row.fits)

    def _look_up(self, registry: SchemaRegistryClient, ids: list[str]) -> None:
        known = self.known or {}
        for each in ids:
            self._seen.add(each)
            schema_id = avro_decoding.schema_id_of(each)
            try:
                if source := schema_id is not None and registry.source_of(schema_id):
                    known[each] = self._readable(source)
                elif each not in known:
                    self._refusals[each] = f"the schema registry has no schema {each}"
            except InvalidSchemaError as error:
                known.pop(each, None)
                reason = f"schema {each} cannot be read as this schema: {error}"
                self._refusals[each] = reason[:_MAX_REASON_CHARS]
            except KbrokerError as error:
                raise PipelineError(f"Looking up schema {each} failed: {error}") from error
            self.known = known

    def _readable(self, source: SchemaSource) -> str:
        """The text with its references. Spark alone would miss a changed scale or unit of time."""
        if source.type is not SchemaType.AVRO:
            raise InvalidSchemaError(f"its type is {source.type}")
        writer, reader = parse(source), parse(SchemaSource(SchemaType.AVRO, self._decoding.schema))
        for conflict in reader.incompatibilities(writer, "given", "writer's"):
            if "MISSING_ENUM_SYMBOLS" not in conflict:  # Only a record that has one fails.
                raise InvalidSchemaError(conflict)
        return writer.formatted("resolved") or source.text


def writer_schemas(
    manifest: ArchiveManifest,
    registry_url: str | None,
    own_ids: Iterable[int],
    kafka_options: Mapping[str, str] | None,
) -> WriterSchemas | None:
    """None unless the archive decodes Avro."""
    decoding, own_ids = manifest.decoding, list(own_ids)
    if decoding and decoding.format == "avro":
        known = manifest.writer_schemas
        return WriterSchemas(decoding, known, registry_url, own_ids, kafka_options or {})
    if own_ids:
        raise PipelineError("A schema id is of use only to an archive that decodes Avro")
    return None
