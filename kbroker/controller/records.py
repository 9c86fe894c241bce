"""The only way in which metadata changes. Stored as JSON, under the classes' names.

A new record type or field must be listed in `metadata_version`, since older releases stop at it.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

NO_NODE = -1


class MetadataVersion(IntEnum):
    """Each is named after the first release that reads all that it allows."""

    V0_1 = 1  # No record states it, because that release had no versions.
    V0_2 = 2

    @property
    def release(self) -> str:
        return self.name.removeprefix("V").replace("_", ".")


@dataclass(frozen=True)
class ClusterRecord:
    cluster_id: str
    history: str = ""  # Names one filling of etcd, so that positions of two are never compared.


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
    # The rest is for brokers that share a store.
    incarnation: str = ""  # Names one run of the process, and the metadata version that it reads.
    session: str = ""  # Once it has ended it never returns, so that knowledge cannot go stale.
    epoch: int = 0  # Rises with each session.


@dataclass(frozen=True)
class FenceBrokerRecord:
    """It is down or cut off, until it registers again."""

    node_id: int


@dataclass(frozen=True)
class UnregisterBrokerRecord:
    node_id: int


@dataclass(frozen=True)
class ActiveControllerRecord:
    node_id: int


@dataclass(frozen=True)
class WorkersRecord:
    """The brokers that share one data directory. None, for a directory of a single broker."""

    node_ids: list[int]


@dataclass(frozen=True)
class LeaderEpochBumpRecord:
    """Each partition that the broker leads takes a new epoch, as after a restart."""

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
    # They left an ISR that was then too small to commit, so they have all that is committed.
    elr: list[int] = field(default_factory=list)
    # The same, but they have crashed since, and their disks are not taken at their word.
    last_known_elr: list[int] = field(default_factory=list)
    # While there is no leader: a replica's node, its last batch's epoch and its end offset.
    log_ends: list[list[int]] = field(default_factory=list)


@dataclass(frozen=True)
class RemoveTopicRecord:
    topic_id: str


@dataclass(frozen=True)
class ConfigRecord:
    """All overrides of one resource."""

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
    keys: str = field(repr=False)  # Empty, to remove it.


@dataclass(frozen=True)
class ClientQuotaRecord:
    """All quotas of one entity."""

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
