"""The ACLs, SCRAM credentials and client quotas in the metadata image."""

from collections.abc import Iterator

from kbroker.controller.records import (
    AccessControlEntryRecord,
    ClientQuotaRecord,
    SecurityRecord,
    UserScramCredentialRecord,
)
from kbroker.security.acls import Acl, AclIndex
from kbroker.security.quotas import Entity


class SecurityImage:
    def __init__(self) -> None:
        self.acls = AclIndex()
        self.credentials: dict[tuple[str, str], str] = {}  # By user and mechanism.
        self.quotas: dict[Entity, dict[str, float]] = {}

    def apply(self, record: SecurityRecord) -> None:
        if isinstance(record, AccessControlEntryRecord):
            self.acls.set(Acl(*record.acl), record.is_present)
        elif isinstance(record, UserScramCredentialRecord):
            self.credentials[key := (record.user, record.mechanism)] = record.keys
            if not record.keys:
                del self.credentials[key]
        else:
            self.quotas[entity := tuple(sorted(record.entity.items()))] = record.rates
            if not record.rates:
                del self.quotas[entity]

    def snapshot(self) -> Iterator[SecurityRecord]:
        yield from (AccessControlEntryRecord(list(acl), True) for acl in self.acls)
        yield from (UserScramCredentialRecord(*key, keys) for key, keys in self.credentials.items())
        yield from (ClientQuotaRecord(dict(entity), rates) for entity, rates in self.quotas.items())

    def removals_for(self, target: "SecurityImage") -> list[SecurityRecord]:
        """The records that remove whatever `target` lacks."""
        acls = (acl for acl in self.acls if acl not in target.acls)
        credentials = self.credentials.keys() - target.credentials
        return [
            *(AccessControlEntryRecord(list(acl), False) for acl in acls),
            *(UserScramCredentialRecord(*key, "") for key in credentials),
            *(ClientQuotaRecord(dict(entity), {}) for entity in self.quotas.keys() - target.quotas),
        ]
