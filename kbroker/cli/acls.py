"""`kbroker acls`: list, add and remove ACLs."""

from collections.abc import Iterable

from kbroker.cli.output import print_rows
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import security
from kbroker.errors import ConfigError
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.security.acls import (
    ANY,
    CHANNEL_PREFIX,
    CLUSTER_NAME,
    MATCH,
    SUBJECT_PREFIX,
    WILDCARD,
    Acl,
    AclFilter,
    Operation,
    PatternType,
    Permission,
    Resource,
)
from kbroker.views.access import code_of, resource_named, stored_words

# What a producer and a consumer need of each kind of resource.
_PRODUCER = {Resource.TOPIC: Operation.WRITE, Resource.TRANSACTIONAL_ID: Operation.WRITE}
_CONSUMER = {Resource.TOPIC: Operation.READ, Resource.GROUP: Operation.READ}


@with_cluster
async def list_all(cluster: ClusterClient, options: Options) -> None:
    principal = options.user and _principal(options.user)
    filters = [AclFilter(*each, MATCH, principal) for each in _resources(options)]
    found = [
        await security.acls(cluster, each) for each in filters or [AclFilter(principal=principal)]
    ]
    _print(options, sorted({acl for acls in found for acl in acls}))


@with_cluster
async def add(cluster: ClusterClient, options: Options) -> None:
    acls = _acls(options)
    await security.add_acls(cluster, acls)
    _print(options, acls)


@with_cluster
async def remove(cluster: ClusterClient, options: Options) -> None:
    filters = [AclFilter(principal=_principal(options.user))]
    if not options.all:
        filters = [AclFilter(*acl) for acl in _acls(options)]
    elif _resources(options):
        filters = [AclFilter(*each, ANY, filters[0].principal) for each in _resources(options)]
    if not (removed := await security.remove_acls(cluster, filters)):
        raise ClientError("no ACL is exactly that; see 'kbroker acls list'")
    _print(options, removed)


def _acls(options: Options) -> list[Acl]:
    if not (resources := _resources(options)):
        raise ConfigError(
            "name a --topic, --group, --transactional-id, --channel, --subject or --cluster"
        )
    permission, acls = Permission.DENY if options.deny else Permission.ALLOW, []
    roles = [_PRODUCER] * options.producer + [_CONSUMER] * options.consumer
    for resource, name in resources:
        operations = {code_of(Operation, each) for each in options.operation}
        operations |= {role[resource] for role in roles if resource in role}
        if not operations:
            raise ConfigError(
                f"say what may be done with {name!r}: --operation, --producer or --consumer"
            )
        is_prefix = options.prefixed and resource is not Resource.CLUSTER
        is_prefix |= resource is Resource.TOPIC and name in (CHANNEL_PREFIX, SUBJECT_PREFIX)  # All.
        named = resource, name, PatternType.PREFIXED if is_prefix else PatternType.LITERAL
        who = _principal(options.user), options.host or WILDCARD
        acls += [Acl(*named, *who, operation, permission) for operation in sorted(operations)]
    return acls


def _resources(options: Options) -> list[tuple[Resource, str]]:
    names = {
        "topic": options.topic,
        "group": options.group,
        "transactional-id": options.transactional_id,
        "channel": options.channel,
        "subject": options.subject,
        "cluster": [CLUSTER_NAME] * options.cluster,
    }
    return [resource_named(kind, name) for kind, given in names.items() for name in given]


def _principal(user: str) -> str:
    return user if user.startswith("User:") else f"User:{user}"


def _print(options: Options, acls: Iterable[Acl]) -> None:
    rows = (list(stored_words(acl).values()) for acl in acls)
    headings = ["principal", "permission", "operation", "resource", "name", "pattern", "host"]
    print_rows(options, headings, rows)
