"""What each metadata version allows to be stored, as with Kafka's `metadata.version`.

An older release stops at a record type, a field or a setting that it does not know. Each new one is
therefore listed here, and the controller refuses it until the operator has upgraded the metadata
version. Until then, old and new brokers serve together, and any of them can be rolled back.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kbroker.config.security import is_store_setting
from kbroker.config.value_types import trim
from kbroker.controller.record_serde import STORED_TYPES
from kbroker.controller.records import (
    ClusterRecord,
    ConfigRecord,
    FeatureLevelRecord,
    MetadataRecord,
    MetadataVersion,
    TopicRecord,
)
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import ResourceType
from kbroker.system.ids import id_text, new_id
from kbroker.system.steps import Steps

LATEST = max(MetadataVersion)
_VERSION_MARK = ":"  # No id contains it.


class NewSetting(NamedTuple):
    resource_type: ResourceType
    name: str
    value: str | None = None  # None if the setting itself is new.


NEW_RECORDS: dict[type, MetadataVersion] = {FeatureLevelRecord: MetadataVersion.V0_2}
# By record type and field name. Such a field is optional, so it is not stored while it is empty.
NEW_FIELDS: dict[tuple[type, str], MetadataVersion] = {}
_SCHEMA_VALIDATION = (
    "confluent.key.schema.validation",
    "confluent.value.schema.validation",
    "confluent.key.subject.name.strategy",
    "confluent.value.subject.name.strategy",
    "confluent.schema.validation.context.name",
    "schema.validation.records",
)
NEW_SETTINGS = {
    NewSetting(ResourceType.TOPIC, "produce.validation", "headers"): MetadataVersion.V0_2,
    NewSetting(ResourceType.BROKER, "produce.validation", "headers"): MetadataVersion.V0_2,
    NewSetting(ResourceType.GROUP, "share.acquire.mode"): MetadataVersion.V0_2,
    NewSetting(ResourceType.GROUP, "errors.deadletterqueue.set.by"): MetadataVersion.V0_2,
    **{NewSetting(ResourceType.TOPIC, name): MetadataVersion.V0_2 for name in _SCHEMA_VALIDATION},
}
# Release 0.1.0 would ignore a listener's dynamic stores, and go back to the static ones.
_LISTENER_STORES = MetadataVersion.V0_2


def require(current: MetadataVersion, needed: MetadataVersion, what: str) -> None:
    if current < needed:
        raise ApiError(Error.UNSUPPORTED_VERSION, _too_old(current, needed, what))


def check_settings(
    current: MetadataVersion, resource_type: int, configs: Mapping[str, str]
) -> None:
    for (kind, name, value), needed in NEW_SETTINGS.items():
        is_set = kind == resource_type and name in configs and value in (None, trim(configs[name]))
        if is_set and current < needed:
            what = name if value is None else f"{name}={value}"
            raise ApiError(Error.INVALID_CONFIG, _too_old(current, needed, what))
    is_too_old = resource_type == ResourceType.BROKER and current < _LISTENER_STORES
    if is_too_old and any(map(is_store_setting, configs)):
        what = "A listener's dynamic key or trust store"
        raise ApiError(Error.INVALID_CONFIG, _too_old(current, _LISTENER_STORES, what))


def check_entry(current: MetadataVersion, records: Sequence[MetadataRecord]) -> Steps[None]:
    """Refuses an entry that the release of the current version could not read."""
    for record in records:
        if isinstance(record, FeatureLevelRecord):
            current = MetadataVersion(record.version)
        if current == LATEST:
            return
        _check_record(current, record)
        yield None


def new_cluster(cluster_id: str) -> list[MetadataRecord]:
    """A new cluster has no older release to go back to, so it begins at the latest version."""
    return [ClusterRecord(cluster_id), FeatureLevelRecord(LATEST)]


def new_incarnation() -> str:
    """An incarnation id ends with the latest version that its release reads. Release 0.1.0 could
    not read a new field in the registration, but it only compares incarnation ids."""
    return f"{id_text(new_id())}{_VERSION_MARK}{LATEST.value}"


def supported_by(incarnation: str) -> MetadataVersion:
    """The latest version that both this release and the given incarnation can read."""
    level = incarnation.partition(_VERSION_MARK)[2]
    return MetadataVersion(min(int(level), LATEST)) if level else MetadataVersion.V0_1


def _check_record(current: MetadataVersion, record: MetadataRecord) -> None:
    kind = type(record)
    if kind in NEW_RECORDS:
        require(current, NEW_RECORDS[kind], f"A {STORED_TYPES[kind]} record")
    for (owner, name), needed in NEW_FIELDS.items():
        if kind is owner and getattr(record, name):
            require(current, needed, f"The field {name} of a {STORED_TYPES[kind]} record")
    if isinstance(record, TopicRecord):
        check_settings(current, ResourceType.TOPIC, record.configs)
    elif isinstance(record, ConfigRecord):
        check_settings(current, record.resource_type, record.configs)


def _too_old(current: MetadataVersion, needed: MetadataVersion, what: str) -> str:
    return (
        f"{what} needs metadata.version {needed.release}, and the cluster is at {current.release}. "
        "Once every broker is upgraded, run 'kbroker features upgrade'."
    )
