"""What an administrator should know before a change to a user or an ACL."""

from collections.abc import Collection, Iterable

from kbroker.config.broker import BrokerConfig
from kbroker.controller.access_rules import matching_acls
from kbroker.extensions.http.request_context import RequestContext
from kbroker.security.acls import (
    MATCH,
    WILDCARD,
    Acl,
    AclFilter,
    AclIndex,
    Operation,
    PatternType,
    Resource,
)
from kbroker.security.authorizer import Authorizer, operations_for
from kbroker.security.credentials import SCRAM_CODES
from kbroker.security.listeners import ListenerSecurity
from kbroker.system.steps import paced
from kbroker.views.access import word


def about_user(
    context: RequestContext,
    config: BrokerConfig,
    listeners: Collection[ListenerSecurity],
    user: str,
    *,
    is_deleted: bool,
) -> list[str]:
    is_stored = any((user, each) in context.image.security.credentials for each in SCRAM_CODES)
    is_configured = any(user in each.plain_users for each in listeners)
    is_super, warnings = f"User:{user}" in config.super_users, []
    if is_stored and not is_deleted:
        warnings.append("This user exists, and its password is replaced.")
    if is_configured:
        warnings.append(
            "The broker's settings also give this user a password, which stays valid for PLAIN "
            "and for the console."
        )
    elif is_stored and user == context.authorizer.user:
        warnings.append(
            "This locks you out: it is the user that you are logged in as."
            if is_deleted
            else "You are logged in as this user, and must log in again with the new password."
        )
    if is_super and is_stored:
        warnings.append("It is a super user. Brokers that log in with its old password will fail.")
    elif is_super:
        warnings.append("It is a super user, and may do anything.")
    return warnings


async def about_acl(
    context: RequestContext, config: BrokerConfig, acl: Acl, *, is_deleted: bool
) -> list[str]:
    """An ACL for many names is judged by a name that no narrower ACL covers."""
    is_prefix = acl.pattern == PatternType.PREFIXED
    name = acl.name + "\0" * (is_prefix or acl.name == WILDCARD)
    covering = matching_acls(AclFilter(acl.resource, name, MATCH), context.image.security)
    before = set(await paced(covering))
    after = before - {acl} if is_deleted else before | {acl}
    warnings = _lost_rights(context.authorizer, Resource(acl.resource), name, before, after)
    if config.allows_unlisted and not before:
        warnings.append(
            "This ends allow-all: what it names is open to every user while no ACL covers it. "
            "Afterwards it is closed to all but super users and those whom an ACL allows."
        )
    if config.allows_unlisted and before and not after:
        warnings.append(
            "This returns to allow-all: what it names becomes open to every user, wherever no "
            "other ACL covers it."
        )
    if not is_deleted:
        if acl in before:
            warnings.append("This ACL exists already.")
        if acl.principal in config.super_users:
            warnings.append("That user is a super user, to whom no ACL applies.")
        if is_prefix and acl.name.endswith(WILDCARD):
            warnings.append("In a prefix, * is an ordinary character and no wildcard.")
    return warnings


def _lost_rights(
    authorizer: Authorizer, resource: Resource, name: str, before: set[Acl], after: set[Acl]
) -> list[str]:
    def rights(acls: Iterable[Acl]) -> set[Operation]:
        index = AclIndex()
        for each in acls:
            index.set(each, True)
        supposed = authorizer.supposing(index)
        return {each for each in operations_for(resource) if supposed.may(each, resource, name)}

    lost = rights(before) - rights(after)
    if resource is Resource.CLUSTER and Operation.ALTER in lost:
        return ["This locks you out: you could no longer change users or ACLs, or undo this."]
    return [f"You yourself lose these rights: {', '.join(map(word, sorted(lost)))}."] * bool(lost)
