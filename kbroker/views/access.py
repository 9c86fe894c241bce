"""ACLs and quotas, in the words that the commands and the HTTP API share."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, TypeVar

from kbroker.client import security
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.security.acls import (
    CHANNEL_PREFIX,
    CLUSTER_NAME,
    SUBJECT_PREFIX,
    WILDCARD,
    Acl,
    Operation,
    PatternType,
    Permission,
    Resource,
)
from kbroker.security.quotas import CLIENT, FETCHED, PRODUCED, USER

Code = TypeVar("Code", bound=IntEnum)

TOPIC_PREFIXES = {"channel": CHANNEL_PREFIX, "subject": SUBJECT_PREFIX}
ENTITY_TYPES = {"user": USER, "client_id": CLIENT}
RATE_KEYS = {"produce": PRODUCED, "fetch": FETCHED}


def word(code: IntEnum) -> str:
    return code.name.lower().replace("_", "-")


def code_of(kind: type[Code], text: str) -> Code:
    return kind[text.upper().replace("-", "_")]


def resource_named(kind: str, name: str) -> tuple[Resource, str]:
    """All channels, or all subjects, are named by their prefix alone."""
    if kind in TOPIC_PREFIXES:
        return Resource.TOPIC, TOPIC_PREFIXES[kind] + name * (name != WILDCARD)
    resource = code_of(Resource, kind)
    return resource, CLUSTER_NAME if resource is Resource.CLUSTER else name


def stored_words(acl: Acl) -> dict[str, str]:
    """The ACL as Kafka's tools see it, to which a channel or a subject is a topic."""
    return {
        "principal": acl.principal,
        "permission": word(Permission(acl.permission)),
        "operation": word(Operation(acl.operation)),
        "resource": word(Resource(acl.resource)),
        "name": acl.name,
        "pattern": word(PatternType(acl.pattern)),
        "host": acl.host,
    }


def acl_words(acl: Acl) -> dict[str, str]:
    """Names channels and subjects as such, wherever `acl_from` then returns this very ACL."""
    words = stored_words(acl)
    for kind, prefix in TOPIC_PREFIXES.items():
        if acl.name.startswith(prefix):
            name = acl.name.removeprefix(prefix)
            named = {"name": name} if name else {"name": WILDCARD, "pattern": "literal"}
            if acl_from(friendly := words | named | {"resource": kind}) == acl:
                return friendly
    return words


def acl_from(words: Mapping[str, str]) -> Acl:
    is_all = words["resource"] in TOPIC_PREFIXES and words["name"] == WILDCARD
    return Acl(
        *resource_named(words["resource"], words["name"]),
        PatternType.PREFIXED if is_all else code_of(PatternType, words["pattern"]),
        words["principal"],
        words["host"],
        code_of(Operation, words["operation"]),
        code_of(Permission, words["permission"]),
    )


async def quota_list(cluster: ClusterClient) -> list[dict[str, Any]]:
    """A `user` or `client_id` is absent if the quota ignores it, and None for the default."""
    return [
        {name: entity[kind] for name, kind in ENTITY_TYPES.items() if kind in entity}
        | {name: int(rates[key]) if key in rates else None for name, key in RATE_KEYS.items()}
        for entity, rates in await security.quotas(cluster)
        if entity.keys() <= {USER, CLIENT}
    ]
