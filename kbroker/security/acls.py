"""ACLs, their filters, and an index by resource pattern (KIP-290)."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

CLUSTER_NAME = "kafka-cluster"
WILDCARD = "*"
# Kafka's tools know no other kinds of resource, so a channel is a topic with an illegal name.
CHANNEL_PREFIX = "#"
SUBJECT_PREFIX = "@"  # And so is a subject of the schema registry.
ANY = 1  # In a filter, for each of the codes below.
MATCH = 2  # In a filter, for every pattern that covers the name.


class Resource(IntEnum):
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


class PatternType(IntEnum):
    LITERAL = 3
    PREFIXED = 4


class Operation(IntEnum):
    ALL = 2
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


class Permission(IntEnum):
    DENY = 2
    ALLOW = 3


class Acl(NamedTuple):
    resource: int
    name: str
    pattern: int
    principal: str
    host: str
    operation: int
    permission: int

    def covers(self, name: str) -> bool:
        if self.pattern == PatternType.PREFIXED:
            return name.startswith(self.name)
        return self.name in (name, WILDCARD)


class AclFilter(NamedTuple):
    resource: int = ANY
    name: str | None = None
    pattern: int = ANY
    principal: str | None = None
    host: str | None = None
    operation: int = ANY
    permission: int = ANY

    def matches(self, acl: Acl) -> bool:
        if self.pattern == MATCH:
            is_named = self.name is None or acl.covers(self.name)
        else:
            is_named = self.name in (None, acl.name) and self.pattern in (ANY, acl.pattern)
        return (
            is_named
            and self.resource in (ANY, acl.resource)
            and self.principal in (None, acl.principal)
            and self.host in (None, acl.host)
            and self.operation in (ANY, acl.operation)
            and self.permission in (ANY, acl.permission)
        )


class AclIndex:
    def __init__(self) -> None:
        self.version = 0  # Rises with each change.
        self._all: dict[Acl, None] = {}
        # Indexed by principal too, so that a decision skips the ACLs of other users.
        self._by_pattern: dict[tuple[int, str, int], dict[str, dict[Acl, None]]] = {}
        self._prefix_lengths: Counter[int] = Counter()

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[Acl]:
        return iter(self._all)

    def __contains__(self, acl: Acl) -> bool:
        return acl in self._all

    def set(self, acl: Acl, is_present: bool) -> None:
        if (acl in self) == is_present:
            return
        by_principal = self._by_pattern.setdefault(acl[:3], {})
        acls = by_principal.setdefault(acl.principal, {})
        if is_present:
            acls[acl] = self._all[acl] = None
        else:
            del acls[acl], self._all[acl]
        if not acls:
            del by_principal[acl.principal]
        if not by_principal:
            del self._by_pattern[acl[:3]]
        if acl.pattern == PatternType.PREFIXED:
            self._prefix_lengths[len(acl.name)] += 1 if is_present else -1
            if not self._prefix_lengths[len(acl.name)]:
                del self._prefix_lengths[len(acl.name)]
        self.version += 1

    def covering(self, resource: int, name: str, principals: Iterable[str]) -> list[Acl] | None:
        """The ACLs of these principals, or None if the resource has no ACL for anyone."""
        keys = {(resource, each, PatternType.LITERAL) for each in (name, WILDCARD)}
        keys |= {(resource, name[:length], PatternType.PREFIXED) for length in self._prefix_lengths}
        found = [self._by_pattern[key] for key in keys if key in self._by_pattern]
        if not found:
            return None
        return [acl for each in found for who in principals for acl in each.get(who, ())]
