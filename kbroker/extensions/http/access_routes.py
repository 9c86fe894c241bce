"""The routes for users, ACLs and quotas. Names travel in the body, where any name fits."""

from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import ip_network

from kbroker.client import security
from kbroker.config.broker import BrokerConfig
from kbroker.extensions.http import access_warnings
from kbroker.extensions.http.access_openapi import ACL_CHOICES
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.request_context import RequestContext, checked
from kbroker.extensions.http.router import RouteHandler
from kbroker.security.acls import WILDCARD, Acl, AclFilter, Operation, Resource
from kbroker.security.authorizer import operations_for
from kbroker.security.listeners import ListenerSecurity
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import paced
from kbroker.views import access

_DONE = {"executed": True}
_ACL_DEFAULTS = {"name": "", "host": WILDCARD, "pattern": "literal", "permission": "allow"}
_ACL_FIELDS = dict.fromkeys(["principal", "name", "host", *ACL_CHOICES], str)


@dataclass
class AccessRoutes:
    _config: BrokerConfig
    _listeners: Collection[ListenerSecurity]

    def table(self) -> dict[tuple[str, str], RouteHandler]:
        return {
            ("GET", "/v1/access"): self.protection,
            ("GET", "/v1/users"): list_users,
            ("POST", "/v1/users"): self.set_user,
            ("POST", "/v1/users/delete"): self.delete_user,
            ("GET", "/v1/acls"): list_acls,
            ("POST", "/v1/acls"): self.add_acl,
            ("POST", "/v1/acls/delete"): self.delete_acl,
            ("GET", "/v1/quotas"): list_quotas,
            ("POST", "/v1/quotas"): set_quota,
        }

    async def protection(self, context: RequestContext) -> object:
        authorizer, listeners = context.authorizer, self._listeners
        rights = [
            op for op in operations_for(Resource.CLUSTER) if authorizer.may(op, Resource.CLUSTER)
        ]
        open_listeners = [each.listener.name for each in listeners if not each.authenticates]
        return {
            "user": authorizer.user,
            "is_super_user": bool(self._config.authorizer) and not authorizer.is_checked,
            "cluster_rights": list(map(access.word, rights)),
            "has_logins": any(each.authenticates for each in listeners),
            "takes_passwords": any(each.takes_passwords for each in listeners),
            "open_listeners": open_listeners if Operation.DESCRIBE in rights else None,
            "has_acls": bool(self._config.authorizer),
            "allows_unlisted": bool(self._config.authorizer) and self._config.allows_unlisted,
        }

    async def set_user(self, context: RequestContext) -> object:
        body = await context.body(user=str, password=str, dry_run=bool)
        user, password = checked(body.get("user"), str, "user"), body.get("password", "").encode()
        if body.get("dry_run"):
            return self._preview_user(context, user, is_deleted=False)
        if not security.is_usable_password(password):
            most = security.MAX_PASSWORD_BYTES
            raise HttpError(400, f"a password has 1 to {most} bytes, and no NUL character")
        await security.set_password(context.cluster, user, password)
        return _DONE

    async def delete_user(self, context: RequestContext) -> object:
        body = await context.body(user=str, dry_run=bool)
        user = checked(body.get("user"), str, "user")
        if body.get("dry_run"):
            return self._preview_user(context, user, is_deleted=True)
        if not await security.delete_user(context.cluster, user):
            raise HttpError(404, "there is no such user")
        return _DONE

    async def add_acl(self, context: RequestContext) -> object:
        acl, is_dry_run = await _acl_change(context)
        if acl.principal.endswith(":") or not acl.principal.startswith("User:"):
            raise HttpError(400, "the principal must have the form User:NAME")
        try:
            if acl.host != WILDCARD:
                ip_network(acl.host, strict=False)
        except ValueError:  # Any other host would match no client, and so deny nothing.
            raise HttpError(400, "the host must be an IP address, a network or *") from None
        if is_dry_run:
            return await self._preview_acl(context, acl, is_deleted=False)
        await security.add_acls(context.cluster, [acl])
        return _DONE

    async def delete_acl(self, context: RequestContext) -> object:
        acl, is_dry_run = await _acl_change(context)
        if is_dry_run:
            return await self._preview_acl(context, acl, is_deleted=True)
        if not await security.remove_acls(context.cluster, [AclFilter(*acl)]):
            raise HttpError(404, "there is no such ACL")
        return _DONE

    def _preview_user(self, context: RequestContext, user: str, *, is_deleted: bool) -> object:
        context.authorizer.require(Operation.ALTER, Resource.CLUSTER)
        warnings = access_warnings.about_user(
            context, self._config, self._listeners, user, is_deleted=is_deleted
        )
        return {"executed": False, "warnings": warnings}

    async def _preview_acl(self, context: RequestContext, acl: Acl, *, is_deleted: bool) -> object:
        context.authorizer.require(Operation.ALTER, Resource.CLUSTER)
        if not self._config.authorizer:
            raise HttpError(409, "ACLs are off: the broker has no authorizer.class.name")
        found = await access_warnings.about_acl(context, self._config, acl, is_deleted=is_deleted)
        return {"executed": False, "warnings": found}


async def list_users(context: RequestContext) -> object:
    found = await security.users(context.cluster)
    return {"users": [{"user": user, "mechanisms": each} for user, each in found.items()]}


async def list_acls(context: RequestContext) -> object:
    found = await security.acls(context.cluster, AclFilter())
    return {"acls": await paced(list_in_steps(map(access.acl_words, found)))}


async def list_quotas(context: RequestContext) -> object:
    return {"quotas": await access.quota_list(context.cluster)}


async def set_quota(context: RequestContext) -> object:
    body = await context.body(user=object, client_id=object, produce=object, fetch=object)
    entity = {
        kind: None if body[name] is None else checked(body[name], str, name)
        for name, kind in access.ENTITY_TYPES.items()
        if name in body
    }
    rates = {
        key: None if body[name] is None else checked(body[name], int, name)
        for name, key in access.RATE_KEYS.items()
        if name in body
    }
    if not entity:
        raise HttpError(400, "name a user, a client id or both")
    if not rates or 0 in rates.values():
        raise HttpError(400, "give a produce or a fetch rate, of at least 1 byte a second")
    await security.set_quotas(context.cluster, entity, rates)
    return _DONE


async def _acl_change(context: RequestContext) -> tuple[Acl, bool]:
    """The ACL in the body, and whether this is a dry run."""
    words = _ACL_DEFAULTS | await context.body(**_ACL_FIELDS, dry_run=bool)
    checked(words.get("principal"), str, "principal")
    for name, choices in ACL_CHOICES.items():
        if words.get(name) not in choices:
            raise HttpError(400, f"the {name} must be one of {', '.join(choices)}")
    if not words["name"] and words["resource"] != "cluster":
        raise HttpError(400, "give a name, or * for all")
    acl = access.acl_from(words)
    checked(acl.name, str, "the name")  # A channel's has grown by its prefix.
    return acl, bool(words.get("dry_run"))
