"""Admin calls for SCRAM users, ACLs and client quotas."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import astuple

from kbroker.protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    QuotaChange,
    QuotaChanges,
)
from kbroker.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    CredentialToDelete,
    NewCredential,
)
from kbroker.protocol.messages.create_acls import CreateAclsRequest, NewAcl
from kbroker.protocol.messages.delete_acls import AclsToDelete, DeleteAclsRequest
from kbroker.protocol.messages.describe_acls import DescribeAclsRequest
from kbroker.protocol.messages.describe_client_quotas import DescribeClientQuotasRequest, EntityPart
from kbroker.protocol.messages.describe_configs import DescribeConfigsRequest, WantedConfigs
from kbroker.protocol.messages.describe_user_scram_credentials import (
    DescribeUserScramCredentialsRequest,
)
from kbroker.protocol.resources import CREDENTIALS
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import check
from kbroker.security.acls import Acl, AclFilter
from kbroker.security.credentials import (
    MIN_ITERATIONS,
    SALT_BYTES,
    SCRAM_CODES,
    SCRAM_NAMES,
    salted,
)
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import paced

Entity = dict[str, str | None]

MAX_PASSWORD_BYTES = 4096


async def users(cluster: ClusterClient) -> dict[str, list[str]]:
    """Each user's SCRAM mechanisms."""
    reply = await cluster.call(DescribeUserScramCredentialsRequest(None))
    check(reply.error_code, "list the users", reply.error_message)
    found = {r.user: [SCRAM_NAMES[c.mechanism] for c in r.credential_infos] for r in reply.results}
    return dict(sorted(found.items()))


def is_usable_password(password: bytes) -> bool:
    """PLAIN parts its fields with NUL."""
    return 0 < len(password) <= MAX_PASSWORD_BYTES and b"\0" not in password


async def set_password(cluster: ClusterClient, user: str, password: bytes) -> None:
    for mechanism in SCRAM_CODES:
        await _set_credential(cluster, user, mechanism, password)


async def delete_user(cluster: ClusterClient, user: str) -> bool:
    """Returns whether there was such a user."""
    mechanisms = (await users(cluster)).get(user, [])
    for mechanism in mechanisms:
        await _set_credential(cluster, user, mechanism, None)
    return bool(mechanisms)


async def _set_credential(
    cluster: ClusterClient, user: str, mechanism: str, password: bytes | None
) -> None:
    """A password of None removes the credential."""
    request, code = AlterUserScramCredentialsRequest(), SCRAM_CODES[mechanism]
    if password is None:
        request.deletions.append(CredentialToDelete(user, code))
    else:
        secret = salted(mechanism, password, salt := os.urandom(SALT_BYTES), MIN_ITERATIONS)
        request.upsertions.append(NewCredential(user, code, MIN_ITERATIONS, salt, secret))
    (outcome,) = (await cluster.call(request)).results
    check(outcome.error_code, f"change user {user!r}", outcome.error_message)


async def stored_credentials(cluster: ClusterClient) -> list[tuple[str, str, str]]:
    """Each credential's user, mechanism and keys. Only kbroker returns them."""
    request = DescribeConfigsRequest([WantedConfigs(CREDENTIALS, "", None)])
    (found,) = (await cluster.call(request)).results
    check(found.error_code, "read the users' credentials", found.error_message)
    named = ((each.name.partition(" "), each.value) for each in found.configs)
    return [(user, mechanism, keys) for (mechanism, _, user), keys in named]


async def acls(cluster: ClusterClient, wanted: AclFilter) -> list[Acl]:
    reply = await cluster.call(DescribeAclsRequest(*wanted))
    check(reply.error_code, "list the ACLs", reply.error_message)
    found = (
        Acl(each.resource_type, each.resource_name, each.pattern_type, *astuple(rule))
        for each in reply.resources
        for rule in each.acls
    )
    return sorted(await paced(list_in_steps(found)))  # The HTTP API asks from the broker's loop.


async def add_acls(cluster: ClusterClient, added: Sequence[Acl]) -> None:
    for outcome in (await cluster.call(CreateAclsRequest([NewAcl(*acl) for acl in added]))).results:
        check(outcome.error_code, "add an ACL", outcome.error_message)


async def remove_acls(cluster: ClusterClient, wanted: Sequence[AclFilter]) -> list[Acl]:
    reply = await cluster.call(DeleteAclsRequest([AclsToDelete(*each) for each in wanted]))
    for outcome in reply.filter_results:
        check(outcome.error_code, "remove ACLs", outcome.error_message)
    return sorted(
        {Acl(*astuple(acl)[2:]) for each in reply.filter_results for acl in each.matching_acls}
    )


async def quotas(cluster: ClusterClient) -> list[tuple[Entity, dict[str, float]]]:
    reply = await cluster.call(DescribeClientQuotasRequest())
    check(reply.error_code, "list the quotas", reply.error_message)
    return [
        ({p.entity_type: p.entity_name for p in each.entity}, {v.key: v.value for v in each.values})
        for each in reply.entries
    ]


async def set_quotas(
    cluster: ClusterClient, entity: Entity, rates: Mapping[str, int | None]
) -> None:
    """A rate of None removes that quota."""
    changes = [QuotaChange(key, rate or 0, rate is None) for key, rate in rates.items()]
    parts = [EntityPart(*each) for each in entity.items()]
    (outcome,) = (
        await cluster.call(AlterClientQuotasRequest([QuotaChanges(parts, changes)]))
    ).entries
    check(outcome.error_code, "change the quotas", outcome.error_message)
