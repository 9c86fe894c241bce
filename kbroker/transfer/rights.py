"""Users, ACLs and quotas in a copy."""

import logging
from collections.abc import Awaitable
from typing import Any, TypeVar

from kbroker.client import access
from kbroker.client.cluster import Cluster
from kbroker.client.errors import RefusedError
from kbroker.controller.records import AccessRecord, AclSet, CredentialSet, QuotasSet, to_json
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.security.acls import AclFilter
from kbroker.security.quotas import CLIENT, FETCHED, PRODUCED, USER

logger = logging.getLogger(__name__)

T = TypeVar("T")


async def survey_rights(cluster: Cluster) -> list[dict[str, Any]]:
    """As records of the metadata. What the source keeps from this user is left out, and said."""
    offered, records = (await cluster.any_broker()).versions, list[AccessRecord]()
    if Api.DESCRIBE_ACLS in offered:
        acls = await _if_given(access.acls(cluster, AclFilter()), "ACLs")
        records += [AclSet(list(acl), True) for acl in acls or ()]
    if Api.DESCRIBE_USER_SCRAM_CREDENTIALS in offered:
        users = await _if_given(access.users(cluster), "users")
        stored = await _if_given(access.stored_credentials(cluster), "users") if users else None
        records += [CredentialSet(*each) for each in stored or ()]
    if Api.DESCRIBE_CLIENT_QUOTAS in offered:
        for entity, rates in await _if_given(access.quotas(cluster), "quotas") or ():
            known = {key: rate for key, rate in rates.items() if key in (PRODUCED, FETCHED)}
            if known != rates:
                logger.warning("%s of %r is left out", ", ".join(rates.keys() - known), entity)
            records += (
                [QuotasSet(entity, known)] if known and entity.keys() <= {USER, CLIENT} else []
            )
    return list(map(to_json, records))


async def _if_given(reading: Awaitable[T], kind: str) -> T | None:
    try:
        return await reading
    except RefusedError as error:
        if error.code == Error.CLUSTER_AUTHORIZATION_FAILED:
            logger.warning("the copy has no %s: it takes a super user to read them", kind)
        elif error.code == Error.INVALID_REQUEST:
            logger.warning("the copy has no %s: Kafka does not give out their secrets", kind)
        elif error.code != Error.SECURITY_DISABLED:
            raise
        return None
