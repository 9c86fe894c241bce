"""Metadata records, as in KRaft (KIP-631): the only way in which the metadata changes.

A new record type needs a stored name in `record_serde`. A new type or field must also be listed in
`metadata_version`, because an older release cannot read past it.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

NO_NODE = -1


class MetadataVersion(IntEnum):
    """A version is named after the first release that can read everything it allows."""

    V0_1 = 1  # No record states it, because that release had no versions.
    V0_2 = 2

    @property
    def release(self) -> str:
        return self.name.removeprefix("V").replace("_", ".")


@dataclass(frozen=True)
class ClusterRecord:
    cluster_id: str
    history: str = ""  # Changes when etcd is seeded anew. Positions compare only within one.


@dataclass(frozen=True)
class FeatureLevelRecord:
    """Every snapshot repeats it, so a release that does not know the version never starts."""

    version: int

    def __post_init__(self) -> None:
        if self.version not in list(MetadataVersion):
            raise KeyError(self.version)


@dataclass(frozen=True)
class RegisterBrokerRecord:
    node_id: int
    rack: str | None
    endpoints: dict[str, tuple[str, int]]  # Host and port, by listener name.
    # The remaining fields are set only by brokers that share a store.
    incarnation: str = ""  # Names one run of the process, and the metadata version that it reads.
    session: str = ""  # An ended session never resumes, so seeing its end is final.
    epoch: int = 0  # The broker epoch, which rises with each session.


@dataclass(frozen=True)
class FenceBrokerRecord:
    """The broker is down or unreachable until it registers again."""

    node_id: int


@dataclass(frozen=True)
class UnregisterBrokerRecord:
    node_id: int


@dataclass(frozen=True)
class ActiveControllerRecord:
    node_id: int


@dataclass(frozen=True)
class WorkersRecord:
    """The workers that share one data directory. The list is empty for a single broker."""

    node_ids: list[int]


@dataclass(frozen=True)
class LeaderEpochBumpRecord:
    """Raises the leader epoch of each partition that the broker leads, as after a restart."""

    node_id: int


@dataclass(frozen=True)
class TopicRecord:
    topic_id: str
    name: str
    configs: dict[str, str]


@dataclass(frozen=True)
class PartitionRecord:
    """A new partition, or the new state of one."""

    topic_id: str
    index: int
    replicas: list[int]
    isr: list[int]
    leader: int
    leader_epoch: int
    # Of `replicas`, those that a reassignment brings in and those that it will take out.
    adding_replicas: list[int] = field(default_factory=list)
    removing_replicas: list[int] = field(default_factory=list)
    # Eligible leader replicas (KIP-966) left an ISR too small to commit, so they lack no commit.
    elr: list[int] = field(default_factory=list)
    # Former ELR members that have crashed since, so their logs may have lost records.
    last_known_elr: list[int] = field(default_factory=list)
    # While there is no leader: a replica's node, its last batch's epoch and its end offset.
    log_ends: list[list[int]] = field(default_factory=list)


@dataclass(frozen=True)
class RemoveTopicRecord:
    topic_id: str


@dataclass(frozen=True)
class ConfigRecord:
    """Replaces all overrides of one resource."""

    resource_type: int
    name: str
    configs: dict[str, str]


@dataclass(frozen=True)
class ProducerIdsRecord:
    next_producer_id: int


@dataclass(frozen=True)
class AccessControlEntryRecord:
    acl: list[Any]  # The fields of an `Acl`.
    is_present: bool


@dataclass(frozen=True)
class UserScramCredentialRecord:
    user: str
    mechanism: str
    keys: str = field(repr=False)  # An empty string removes the credential.


@dataclass(frozen=True)
class ClientQuotaRecord:
    """Replaces all quotas of one entity."""

    entity: dict[str, str | None]
    rates: dict[str, float]


SecurityRecord = AccessControlEntryRecord | UserScramCredentialRecord | ClientQuotaRecord
MetadataRecord = (
    ClusterRecord
    | FeatureLevelRecord
    | RegisterBrokerRecord
    | FenceBrokerRecord
    | UnregisterBrokerRecord
    | ActiveControllerRecord
    | WorkersRecord
    | LeaderEpochBumpRecord
    | TopicRecord
    | PartitionRecord
    | RemoveTopicRecord
    | ConfigRecord
    | ProducerIdsRecord
    | SecurityRecord
)
