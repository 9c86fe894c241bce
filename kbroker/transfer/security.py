"""Reads a source's SCRAM users, ACLs and client quotas as metadata records."""

import logging
from collections.abc import Awaitable, Sequence
from typing import Any, TypeVar

from kbroker.client import security
from kbroker.controller.record_serde import STORED_TYPES, to_json
from kbroker.controller.records import (
    AccessControlEntryRecord,
    ClientQuotaRecord,
    SecurityRecord,
    UserScramCredentialRecord,
)
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError
from kbroker.security.acls import AclFilter
from kbroker.security.quotas import CLIENT, FETCHED, PRODUCED, USER

logger = logging.getLogger(__name__)

T = TypeVar("T")


async def read_security(cluster: ClusterClient) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns the records, and the record types that were read in full. Whatever the source hides
    from this user is left out, with a warning."""
    offered = (await cluster.any_broker()).versions
    found: dict[type, Sequence[SecurityRecord] | None] = {}
    if Api.DESCRIBE_ACLS in offered:
        found[AccessControlEntryRecord] = await _if_readable(_acls(cluster), "ACLs")
    if Api.DESCRIBE_USER_SCRAM_CREDENTIALS in offered:
        found[UserScramCredentialRecord] = await _if_readable(_credentials(cluster), "users")
    if Api.DESCRIBE_CLIENT_QUOTAS in offered:
        found[ClientQuotaRecord] = await _if_readable(_quotas(cluster), "quotas")
    whole = [STORED_TYPES[cls] for cls, records in found.items() if records is not None]
    return [to_json(each) for records in found.values() for each in records or ()], whole


async def _acls(cluster: ClusterClient) -> list[AccessControlEntryRecord]:
    acls = await security.acls(cluster, AclFilter())
    return [AccessControlEntryRecord(list(acl), True) for acl in acls]


async def _credentials(cluster: ClusterClient) -> list[UserScramCredentialRecord] | None:
    users = await security.users(cluster)
    try:
        return [
            UserScramCredentialRecord(*each) for each in await security.stored_credentials(cluster)
        ]
    except BrokerError:
        if users:
            raise
        return None


async def _quotas(cluster: ClusterClient) -> list[ClientQuotaRecord]:
    records = []
    for entity, rates in await security.quotas(cluster):
        known = {key: rate for key, rate in rates.items() if key in (PRODUCED, FETCHED)}
        if known != rates:
            logger.warning("%s of %r is left out", ", ".join(rates.keys() - known), entity)
        if known and entity.keys() <= {USER, CLIENT}:
            records.append(ClientQuotaRecord(entity, known))
    return records


async def _if_readable(reading: Awaitable[T], kind: str) -> T | None:
    try:
        return await reading
    except BrokerError as error:
        if error.code == Error.CLUSTER_AUTHORIZATION_FAILED:
            logger.warning("the copy has no %s: it takes a super user to read them", kind)
        elif error.code == Error.INVALID_REQUEST:
            logger.warning("the copy has no %s: Kafka does not give out their secrets", kind)
        elif error.code != Error.SECURITY_DISABLED:
            raise
        return None
